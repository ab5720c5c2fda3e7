"""The tails that have no closed form, and their derivatives in the shapes.

With u the log of a gamma variate, or the logit of a beta variate, the density is exp(h(u)) over a normaliser, where

    gamma:  h = a u - exp(u)
    beta:   h = a log expit(u) + b log expit(-u).

h is linear in the shapes. So the derivatives of log(integral of exp h over a tail) in the shapes are the cumulants,
within that tail, of what the shapes multiply. h is also concave, so beyond its mode a fixed quadrature rule will do.
The beta-binomial's tail is a finite sum, and its u is the count.

Every function takes ``(kind, u, side, a, b, size)``, where `side` is -1 for the lower tail and 1 for the upper.
A row whose u is NaN costs nothing.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
from scipy import special

from quappy.arrays import BLOCK_CELLS, Array, blocks, quietly
from quappy.graph.cumulants import Orders, cumulants_of, moments_of, orders_within
from quappy.graph.gamma_functions import rising

GAMMA, BETA, BETA_BINOMIAL = range(3)

_NODES = 40  # Enough for nine digits with shapes from 1e-3 to 1e6.
_NEGLIGIBLE_DROP = 40.0  # exp(-40) is below rounding error.
_BEND = 3.0  # h bends over about this distance, and is nearly straight beyond, where nodes may thin out.
_UNDERFLOW = 1e-280
_NEAR_ONE = 10.0  # A logit beyond which 1 - expit(u) has lost digits.


@quietly
def log_tail(kind: Any, u: Any, side: Any, a: Any, b: Any, size: Any) -> Any:
    if kind == BETA_BINOMIAL:
        return tail_table(0, kind, u, side, a, b, size)[0, 0] - rising(a + b, size, -1)
    u, side, a, b = np.broadcast_arrays(u, side, a, b)
    share = np.empty(u.shape)
    for at, function in ((side < 0, _lower_share), (side > 0, _upper_share)):
        share[at] = function(kind, u[at], a[at], b[at])
    result = np.log(share, out=np.empty(u.shape))
    far = (share < _UNDERFLOW) & np.isfinite(u)
    if far.any():
        normaliser = special.gammaln(a[far]) if kind == GAMMA else special.betaln(a[far], b[far])
        result[far] = tail_table(0, kind, u[far], side[far], a[far], b[far], size)[0, 0] - normaliser
    return result[()]


def _lower_share(kind: Any, u: Array, a: Array, b: Array) -> Array:
    if kind == GAMMA:
        return special.gammainc(a, np.exp(u))
    share = special.betainc(a, b, special.expit(u))
    high = u > _NEAR_ONE
    share[high] = special.betaincc(b[high], a[high], special.expit(-u[high]))
    return share


def _upper_share(kind: Any, u: Array, a: Array, b: Array) -> Array:
    return special.gammaincc(a, np.exp(u)) if kind == GAMMA else _lower_share(kind, -u, b, a)


@quietly
def tail_table(order: Any, kind: Any, u: Any, side: Any, a: Any, b: Any, size: Any) -> dict[Orders, Any]:
    """The log of a tail without its normaliser, and its derivatives up to `order`, keyed by their orders in a and b."""
    wanted = orders_within(int(order), 0 if kind == GAMMA else int(order), int(order))
    operands = np.broadcast_arrays(u, side, a, b, size)
    shape = operands[0].shape
    rows = np.flatnonzero(np.isfinite(operands[0]))
    columns = [operand.ravel()[rows, None] for operand in operands]
    table = {orders: np.full(operands[0].size, np.nan) for orders in [(0, 0), *wanted]}
    width = int(columns[-1].max(initial=0)) + 1 if kind == BETA_BINOMIAL else _NODES
    for block in blocks(len(rows), BLOCK_CELLS // width):
        for orders, values in _TABLES[int(kind)](wanted, *(column[block] for column in columns)).items():
            table[orders][rows[block]] = values.ravel()
    return {orders: values.reshape(shape)[()] for orders, values in table.items()}


def _gamma_table(wanted: list[Orders], u: Array, side: Array, a: Array, *_: Array) -> dict[Orders, Array]:
    x = np.exp(u)

    def change(distance: Array) -> tuple[Array, ...]:
        step = side * distance
        return a * step - x * np.expm1(step), step

    return _integrate(wanted, change, a * u - x, u)


def _beta_table(wanted: list[Orders], u: Array, side: Array, a: Array, b: Array, _: Array) -> dict[Orders, Array]:
    # `near` is the variate or its complement, whichever shrinks along the tail.
    is_lower = side < 0
    rest = special.expit(side * u)

    def change(distance: Array) -> tuple[Array, ...]:
        capped = np.minimum(distance, 700.0)
        near = capped - distance - np.log1p(rest * np.expm1(capped))
        far = near + distance
        first, second = np.where(is_lower, near, far), np.where(is_lower, far, near)
        return a * first + b * second, first, second

    log_x, log_rest = special.log_expit(u), special.log_expit(-u)
    return _integrate(wanted, change, a * log_x + b * log_rest, log_x, log_rest)


def _integrate(
    wanted: list[Orders], change: Callable[[Array], tuple[Array, ...]], height: Array, *statistics: Array
) -> dict[Orders, Array]:
    """`change` says how far h and the statistics have moved, at a distance into the tail, from the values given."""
    nodes, weights = _gauss_legendre()
    length = np.arcsinh(_reach(change, height.shape) / _BEND)
    drop, *moved = change(_BEND * np.sinh(length * nodes))
    mass = np.exp(drop) * np.cosh(length * nodes) * weights
    total = mass.sum(axis=1, keepdims=True)
    table = {(0, 0): height + np.log(_BEND * length * total)}
    weighted = {(0, 0): mass / total}
    for i, j in wanted:
        weighted[i, j] = weighted[i - 1, j] * moved[0] if i else weighted[0, j - 1] * moved[1]
    table |= cumulants_of({orders: weighted[orders].sum(axis=1, keepdims=True) for orders in wanted})
    for orders, statistic in zip([(1, 0), (0, 1)], statistics if wanted else (), strict=False):
        table[orders] = table[orders] + statistic
    return table


def _reach(change: Callable[[Array], tuple[Array, ...]], shape: tuple[int, ...]) -> Array:
    """The distance beyond which the tail holds nothing, to within 2%, by bisection of its logarithm."""
    beyond = np.full(shape, 40.0)
    for step in 2.0 ** np.arange(6, -7, -1):
        beyond = np.where(change(np.exp(beyond - step))[0] > -_NEGLIGIBLE_DROP, beyond, beyond - step)
    return np.exp(beyond)


@cache
def _gauss_legendre() -> tuple[Array, Array]:
    return special.roots_sh_legendre(_NODES)  # type: ignore[no-any-return]


def _beta_binomial_table(
    wanted: list[Orders], count: Array, side: Array, a: Array, b: Array, size: Array
) -> dict[Orders, Array]:
    """The terms are choose(size, k) times the rising factorials of a over k, and of b over size - k."""
    k = np.arange(size.max() + 1)
    is_inside = np.where(side < 0, k <= count, k > count) & (k <= size)
    failures = np.maximum(size - k, 0)
    log_choose = -special.betaln(k + 1, failures + 1) - np.log1p(size)
    terms = np.where(is_inside, log_choose + rising(a, k, -1) + rising(b, failures, -1), -np.inf)
    peak = terms.max(axis=1, keepdims=True)
    mass = np.exp(terms - peak)
    total = mass.sum(axis=1, keepdims=True)
    in_a = moments_of({(i, 0): rising(a, k, i - 1) for i, j in wanted if not j})
    in_b = moments_of({(0, j): rising(b, failures, j - 1) for i, j in wanted if not i})
    moments = {
        (i, j): reduce(np.multiply, [in_a.get((i, 0), 1), in_b.get((0, j), 1), mass]).sum(axis=1, keepdims=True) / total
        for i, j in wanted
    }
    return {(0, 0): peak + np.log(total), **cumulants_of(moments)}


_TABLES = (_gamma_table, _beta_table, _beta_binomial_table)
