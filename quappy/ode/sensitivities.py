"""A system together with the equations of its sensitivities, as generated code.

The sensitivity s = ∂y/∂θ obeys s' = (∂f/∂y) s + ∂f/∂θ. That is a rate like any other, so the same rule, applied again,
gives the sensitivities of every higher order.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

from quappy.graph.codegen import generate
from quappy.graph.derivative import gradients
from quappy.graph.node import ZERO, Node, add, walk
from quappy.ode.system import TIME, Derivative, System, input_slot, state_slot

Function = Callable[..., tuple[Any, ...]]


def with_lower_orders(derivatives: Iterable[Derivative]) -> tuple[Derivative, ...]:
    """These and all that their equations use, by rising order."""
    needed = {lower for each in derivatives for order in range(len(each) + 1) for lower in combinations(each, order)}
    return tuple(sorted(needed, key=lambda each: (len(each), each)))


class Augmented:
    """Its components are the states, then the states' sensitivities for each of `derivatives` after the first."""

    def __init__(self, system: System, derivatives: tuple[Derivative, ...]) -> None:
        self.system = system
        self.derivatives = derivatives
        self.states = len(system.rates)
        self._inputs = [input_slot(number) for number in range(system.inputs)]
        self._influences = _influences(system)
        components = [state_slot(number, each) for each in derivatives for number in range(self.states)]
        self.rates = _function(self._differentiated(system.rates), [TIME, *self._inputs, *components])
        self.initial = _function(self._differentiated(system.initial), self._inputs)
        self.landmarks = _function([node for pair in system.landmarks for node in pair], self._inputs)

    @cached_property
    def jacobian(self) -> Function:
        """∂f/∂y, row by row. It is also each diagonal block of the whole Jacobian, which is block triangular."""
        states = [state_slot(number) for number in range(self.states)]
        entries = [gradient.get(state, ZERO) for gradient in gradients(self.system.rates) for state in states]
        return _function(entries, [TIME, *self._inputs, *states])

    def _differentiated(self, nodes: Sequence[Node]) -> list[Node]:
        known: dict[Derivative, Sequence[Node]] = {(): nodes}
        partials: dict[Derivative, list[dict[Node, Node]]] = {}
        for derivative in self.derivatives[1:]:
            lower = derivative[:-1]
            if lower not in partials:
                partials[lower] = gradients(known[lower])
            known[derivative] = [self._total_derivative(each, derivative[-1]) for each in partials[lower]]
        return [node for derivative in self.derivatives for node in known[derivative]]

    def _total_derivative(self, partials: dict[Node, Node], input_number: int) -> Node:
        terms = [partials.get(input_slot(input_number), ZERO)]
        for leaf, partial in partials.items():
            match leaf.value:
                case ("state", number, derivative) if input_slot(input_number) in self._influences[number]:
                    sensitivity = state_slot(number, tuple(sorted((*derivative, input_number))))
                    terms.append(partial * sensitivity)
        return add(*terms)


def _influences(system: System) -> list[set[Node]]:
    """For each state, every node that can affect it. Its sensitivity to any other input stays 0."""
    found = [set(walk(pair)) for pair in zip(system.rates, system.initial, strict=True)]
    # Warshall's transitive closure.
    for number, through in enumerate(found):
        for own in found:
            if state_slot(number) in own:
                own |= through
    return found


def _function(outputs: Sequence[Node], variables: Sequence[Node]) -> Function:
    return generate(outputs, [], variables)()


augmented = lru_cache(maxsize=64)(Augmented)
