"""Give each state of the differential equations its definition: the solution at the row's time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from quappy import limits
from quappy.errors import ModelError, Span, suggest
from quappy.graph.functions import rewrite
from quappy.graph.node import Node, given, variable, walk
from quappy.language.equations import Equation
from quappy.language.leaves import Column, Element, parameters_in, readings
from quappy.language.lowerer import Lowerer
from quappy.language.spec import Definition, Dynamics, Scope, Value, Vector
from quappy.ode.solution import is_state, solved

START = "\nstart"
"""In `Scope.spans`, where the starting time is written. No column can have this name."""


@contextmanager
def defining_states(equations: Sequence[Equation], lowerer: Lowerer) -> Iterator[None]:
    """The definitions are lowered inside. They may use the states, and the rates may use them."""
    scope = lowerer.scope
    stand_ins = [variable(Element(each.state.name)) for each in equations]
    for each, node in zip(equations, stand_ins, strict=True):
        scope.definitions[each.state.name] = Definition(each.rate.span, node)
    yield
    if not equations:
        return
    _refuse_other_roles(equations, stand_ins, scope)
    solutions = dict(zip(stand_ins, _solutions(equations, stand_ins, lowerer), strict=True))
    for name, definition in scope.definitions.items():
        scope.definitions[name] = replace(definition, value=_substituted(definition.value, solutions))
    for node in stand_ins:
        scope.spans.pop(node.value, None)


def _solutions(equations: Sequence[Equation], states: Sequence[Node], lowerer: Lowerer) -> list[Node]:
    time = _time(equations[0], lowerer)
    start = _start(equations, time, lowerer)
    rates = {each.rate.span: lowerer.node(each.rate.right) for each in equations}
    initial = {each.initial.span: lowerer.node(each.initial.right) for each in equations}
    for span, rate in rates.items():
        _refuse_effects_of_time(rate, time, span)
    for span, value in initial.items():
        _refuse_change(value, states, time, span)
    solutions = solved(states, list(rates.values()), list(initial.values()), given(time), start)
    _, _, *inputs = next(filter(is_state, walk(solutions))).args
    size = len(states) * sum(1 for node in inputs if node.degree) ** 2
    if size > limits.SENSITIVITIES:
        raise ModelError(
            f"The equations are too large: their states times the square of their unknown rates is {size:,}, "
            f"and the limit is {limits.SENSITIVITIES:,}.",
            equations[0].rate.span,
            "Merge states, or fix the rates that are known.",
        )
    lowerer.scope.dynamics = Dynamics(time.name, start, rates, initial)
    return solutions


def _refuse_other_roles(equations: Sequence[Equation], stand_ins: Sequence[Node], scope: Scope) -> None:
    for each, node in zip(equations, stand_ins, strict=True):
        name = each.state.name
        if name in scope.parameters:
            raise ModelError(
                f"{name!r} follows a differential equation, so it takes no distribution.",
                scope.parameters[name],
                "Give the prior to its starting value, or the likelihood to a column of the data.",
            )
        if scope.definitions[name].value is not node:
            raise ModelError(
                f"{name!r} has both a rate and a definition.", scope.definitions[name].span, "Keep one of them."
            )


def _time(equation: Equation, lowerer: Lowerer) -> Column:
    time = equation.time
    if not lowerer.is_column(time):
        raise ModelError(
            f"The time {time.name!r} is not a column of the data.",
            time.span,
            suggest(time.name, lowerer.scope.kinds, "Name the column that has each row's time."),
        )
    return Column(lowerer.column(time))


def _start(equations: Sequence[Equation], time: Column, lowerer: Lowerer) -> Node:
    first = equations[0]
    start = lowerer.node(first.start)
    if start.degree or (time.name, "numbers") in readings([start]):
        culprit = parameters_in([start])[0].name if start.degree else time.name
        raise ModelError(
            f"The starting time must be a fixed number, but this one uses {culprit!r}.",
            first.start.span,
            f"Write a number, or min({time.name}). If the start is unknown, fit the states' values at a known time.",
        )
    for each in equations[1:]:
        if lowerer.node(each.start) is not start:
            raise ModelError(
                f"{first.state.name!r} starts at {first.start.span.text}, and {each.state.name!r} at another time.",
                each.start.span,
                "Start all states at one time.",
            )
    lowerer.scope.spans[START] = first.initial.left.span
    return start


def _refuse_effects_of_time(rate: Node, time: Column, span: Span) -> None:
    """A spline of the time, or an effect for each time, has values only at the rows."""
    for leaf in walk([rate]):
        if leaf.op == "leaf" and leaf.value != time and any(name == time.name for name, _ in readings([leaf])):
            raise ModelError(
                f"A rate may use {time.name!r} in a formula, but not as an index or in a basis.",
                span,
                f"Write the change out, as in ifelse({time.name} < 10, b1, b2) or b*exp(-k*{time.name}).",
            )


def _refuse_change(value: Node, states: Sequence[Node], time: Column, span: Span) -> None:
    changing = [node.value.name for node in walk([value]) if node in states]
    changing += [name for name, _ in readings([value]) if name == time.name]
    if changing:
        raise ModelError(
            f"A starting value cannot use {changing[0]!r}, which changes with time.",
            span,
            "Write its value at the start, as in S(0) = N - I0.",
        )


def _substituted(value: Value, solutions: dict[Node, Node]) -> Value:
    def solution(node: Node) -> Node:
        return solutions.get(node, node)

    if isinstance(value, Vector):
        return replace(value, items=tuple(rewrite(value.items, solution)))
    return rewrite([value], solution)[0] if isinstance(value, Node) else value
