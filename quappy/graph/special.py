"""Tails of the gamma, beta and beta-binomial distributions as nodes, with their derivatives.

`incomplete` has the mathematics. A `side` is -1 for log P(X <= x), and 1 for log P(X > x).
"""

from collections.abc import Callable, Sequence
from functools import partial

from quappy.graph.cumulants import Orders, moments_of, orders_within
from quappy.graph.functions import exp, less, lgamma, log, log1mexp, log_beta, rewrite, softplus, where
from quappy.graph.incomplete import BETA, BETA_BINOMIAL, GAMMA
from quappy.graph.node import ONE, ZERO, Node, apply, constant, walk

_USUAL_ORDER = 3  # The second and third derivatives share one table.


def log_gamma_tail(log_x: Node, side: int, shape: Node) -> Node:
    """Of a gamma distribution with scale 1."""
    return _either_side(less(log_x, log(shape)), side, GAMMA, log_x, shape, ZERO, ZERO)


def log_beta_tail(logit_x: Node, side: int, a: Node, b: Node) -> Node:
    return _either_side(less(logit_x, log(a) - log(b)), side, BETA, logit_x, a, b, ZERO)


def log_beta_binomial_tail(count: Node, side: int, size: Node, a: Node, b: Node) -> Node:
    return apply("tail", constant(BETA_BINOMIAL), count, constant(side), a, b, size)


def _either_side(is_below_mode: Node, side: int, kind: int, u: Node, *shapes: Node) -> Node:
    """Only the tail that leads away from the mode is computed. The other is its complement."""
    outer = apply("tail", constant(kind), u, where(is_below_mode, -ONE, ONE), *shapes)
    inner = log1mexp(-outer)
    return where(is_below_mode, outer, inner) if side < 0 else where(is_below_mode, inner, outer)


def _cumulant(orders: Orders, *operands: Node) -> Node:
    """A derivative in the shapes of the log tail without its normaliser."""
    table = apply("tail_table", constant(1 if sum(orders) == 1 else max(sum(orders), _USUAL_ORDER)), *operands)
    return apply("tail_cumulant", *map(constant, orders), table, *operands)


def with_shared_tables(roots: Sequence[Node]) -> list[Node]:
    """Where a table of higher derivatives is computed anyway, read the first ones from it too."""
    tables = sorted((node for node in walk(roots) if node.op == "tail_table"), key=lambda node: node.args[0].value)
    fullest = {table.args[1:]: table for table in tables}
    return rewrite(roots, lambda node: fullest.get(node.args[1:], node) if node.op == "tail_table" else node)


def _slope_in_u(kind: Node, u: Node, side: Node, a: Node, b: Node, size: Node) -> Node:
    """The density of u over the tail's mass, with the sign of the side."""
    if kind.value == GAMMA:
        log_density = a * u - exp(u) - lgamma(a)
    else:
        log_density = -(a * softplus(-u)) - b * softplus(u) - log_beta(a, b)
    return -side * exp(log_density - apply("tail", kind, u, side, a, b, size))


def _normaliser_slope(kind: Node, own: Node, total: Node, size: Node) -> Node:
    if kind.value == BETA_BINOMIAL:
        return apply("rising", total, size, ZERO)
    digamma = apply("polygamma", own, ZERO)
    return digamma if kind.value == GAMMA else digamma - apply("polygamma", total, ZERO)


def _tail_in_shape(orders: Orders, y: Node, d: Node, *operands: Node) -> Node:
    kind, _, _, a, b, size = operands
    return d * (_cumulant(orders, *operands) - _normaliser_slope(kind, a if orders[0] else b, a + b, size))


def _cumulant_in_u(_: Node, d: Node, i: Node, j: Node, table: Node, *operands: Node) -> Node:
    """The same derivative in the shapes, of the slope in u. That slope is exp(h - log tail), but for its sign."""
    kind, u = operands[:2]
    wanted = int(i.value), int(j.value)
    of_h = {(1, 0): u} if kind.value == GAMMA else {(1, 0): -softplus(-u), (0, 1): -softplus(u)}
    of_log = {each: of_h.get(each, ZERO) - _cumulant(each, *operands) for each in orders_within(*wanted, sum(wanted))}
    return d * (_slope_in_u(*operands) * moments_of(of_log)[wanted])  # type: ignore[no-any-return]


def _cumulant_in_shape(step: Orders, _: Node, d: Node, i: Node, j: Node, table: Node, *operands: Node) -> Node:
    return d * _cumulant((int(i.value) + step[0], int(j.value) + step[1]), *operands)


def _flat(*_: Node) -> Node:
    return ZERO


TAIL_RULES: dict[str, tuple[Callable[..., Node], ...]] = {
    "tail": (
        _flat,
        lambda y, d, *operands: d * _slope_in_u(*operands),
        _flat,
        partial(_tail_in_shape, (1, 0)),
        partial(_tail_in_shape, (0, 1)),
    ),
    "tail_cumulant": (
        *[_flat] * 4,
        _cumulant_in_u,
        _flat,
        partial(_cumulant_in_shape, (1, 0)),
        partial(_cumulant_in_shape, (0, 1)),
    ),
    "tail_table": (),
}
