"""The times that no step may cross, read off the rates' formulas.

A step across a short dose might never see it. So steps end where a rate jumps or kinks, as in ifelse(t < 2, ...), and
where a smooth pulse would have its peak, as exp(-((t - 50)/w)^2) or sin(t)^100 has.
"""

import math
from collections.abc import Collection, Iterator, Sequence

from quappy.graph.derivative import gradients
from quappy.graph.functions import exp, rewrite
from quappy.graph.node import ZERO, Node, constant, variable, walk

_COMPARISONS = ("less", "less_equal", "maximum")
_PERIODIC = ("sin", "cos")
_LOG_TIME = variable("log time")


def landmarks_of(rates: Sequence[Node], time: Node, states: Collection[Node]) -> list[tuple[Node, Node]]:
    """Each with the interval at which it recurs, or 0."""
    if time not in walk(rates):
        return []
    found = list(_along(rates, time, states))
    for node in walk(rates):
        if node.op == "log" and (line := _line(node.args[0], time, states)):
            intercept, slope = line
            logged = _along(_replaced(rates, node, _LOG_TIME), _LOG_TIME, [time, *states])
            found += [((exp(place) - intercept) / slope, ZERO) for place, _ in logged]
    return list(dict.fromkeys(found))


def _along(rates: Sequence[Node], clock: Node, moving: Collection[Node]) -> Iterator[tuple[Node, Node]]:
    """Where each largest straight line in the `clock` is 0."""
    for node in walk(rates):
        if _line(node, clock, moving):
            continue
        arguments = [node.args[0] - node.args[1]] if node.op in _COMPARISONS else node.args
        for intercept, slope in filter(None, (_line(each, clock, moving) for each in arguments)):
            yield -intercept / slope, constant(math.pi / 2) / slope if node.op in _PERIODIC else ZERO
            if node.op == "exp":
                # The peak of t exp(-k t).
                yield -(intercept + 1) / slope, ZERO


def _line(node: Node, clock: Node, moving: Collection[Node]) -> tuple[Node, Node] | None:
    """Its intercept and slope, if it is a straight line in the `clock`, and has nothing else that is `moving`."""
    parts = set(walk([node]))
    if clock not in parts or not parts.isdisjoint(moving):
        return None
    slope = gradients([node])[0].get(clock)
    if slope is None or clock in walk([slope]):
        return None
    return _replaced([node], clock, ZERO)[0], slope


def _replaced(roots: Sequence[Node], old: Node, new: Node) -> list[Node]:
    return rewrite(roots, lambda node: new if node is old else node)
