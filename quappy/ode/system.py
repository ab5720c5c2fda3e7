"""A system of equations y' = f(t, y, θ), cut loose from the model that it was written in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from quappy.graph.functions import exp, rebuild, where
from quappy.graph.node import ONE, ZERO, Node, add, variable, walk
from quappy.ode.landmarks import landmarks_of

TIME = variable("time")

# The inputs that a sensitivity is taken in, sorted. The state itself has none.
Derivative = tuple[int, ...]


def state_slot(number: int, derivative: Derivative = ()) -> Node:
    return variable(("state", number, derivative))


def input_slot(number: int) -> Node:
    return variable(("input", number))


@dataclass(frozen=True)
class System:
    rates: tuple[Node, ...]
    initial: tuple[Node, ...]
    inputs: int
    is_log: tuple[bool, ...]
    """Whether each state is a logarithm, whose error is already a relative one."""

    @cached_property
    def uses_time(self) -> bool:
        return TIME in walk(self.rates)

    @cached_property
    def landmarks(self) -> list[tuple[Node, Node]]:
        return landmarks_of(self.rates, TIME, [state_slot(number) for number in range(len(self.rates))])


def system_of(
    states: Sequence[Node], rates: Sequence[Node], initial: Sequence[Node], time: Node
) -> tuple[System, list[Node]]:
    """The system, and the model's expressions that are its inputs: the largest ones that do not change with time.

    A state whose rate is a multiple of itself, y' = y g, is solved as y = y(0) exp(z) with z' = g. It then keeps its
    sign and its digits however far it falls, as a population must if it is to recover.
    """
    growth = [_per_capita(rate, state) for rate, state in zip(rates, states, strict=True)]
    is_log = tuple(each is not None for each in growth)
    roots = [each or rate for each, rate in zip(growth, rates, strict=True)]
    inputs: dict[Node, Node] = {}
    moving = {time: TIME}

    def slot(node: Node) -> Node:
        if node in moving:
            return moving[node]
        return node if node.op == "constant" else inputs.setdefault(node, input_slot(len(inputs)))

    used = set(walk(roots))
    for number, state in enumerate(states):
        if state in used:
            moving[state] = slot(initial[number]) * exp(state_slot(number)) if is_log[number] else state_slot(number)
    for node in walk(roots):
        if not any(arg in moving for arg in node.args):
            continue
        args = node.args
        if node.op == "add":
            args = (add(*(arg for arg in args if arg not in moving)), *(arg for arg in args if arg in moving))
        moving[node] = rebuild(node, [slot(arg) for arg in args])
    slotted = tuple(slot(root) for root in roots)
    origin = tuple(ZERO if logged else slot(value) for logged, value in zip(is_log, initial, strict=True))
    return System(slotted, origin, len(inputs), is_log), list(inputs)


def _per_capita(rate: Node, state: Node) -> Node | None:
    """rate / state, if the state is a factor of every term."""
    quotients = {state: ONE, ZERO: ZERO}
    for node in walk([rate]):
        match node.op, [quotients.get(arg) for arg in node.args]:
            case (("add" | "negative"), parts) if None not in parts:
                quotients[node] = rebuild(node, [quotients[arg] for arg in node.args])
            case (("multiply" | "divide"), [Node() as first, _]):
                quotients[node] = rebuild(node, [first, node.args[1]])
            case "multiply", [None, Node() as second]:
                quotients[node] = node.args[0] * second
            case "where", [_, Node() as yes, Node() as no]:
                quotients[node] = where(node.args[0], yes, no)
    return quotients.get(rate)
