"""A family's probabilities as nodes, at any value: inside its support or not, whole or not, finite or not."""

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.distributions.family import Family
from quappy.graph.codegen import Program, generate
from quappy.graph.functions import equal, less, log1mexp, log_difference, where
from quappy.graph.node import ONE, ZERO, Node, apply, constant, lift, variable

INFINITY = constant(math.inf)
IMPOSSIBLE = constant(-math.inf)
"""The log of no probability."""
UNUSED = constant(math.nan)
"""Stands for a value on the rows that take another branch. Special functions pass it over at no cost."""


def ends(family: Family, *arguments: Any) -> tuple[Node, Node]:
    low, high = family.limits(*arguments) if family.limits else (family.support.lower, family.support.upper)
    return lift(low), lift(high)


def is_within(x: Node, low: Node, high: Node) -> Node:
    return apply("both", apply("less_equal", low, x), apply("less_equal", x, high))


def is_possible(family: Family, x: Any, *arguments: Any) -> Node:
    """1 where x is in the support."""
    support = family.support
    if not support.is_bounded and not family.limits:
        return ONE
    inside = is_within(x, *ends(family, *arguments))
    if support.whole:
        return inside * equal(x, apply("floor", x))
    return inside if support.closed else inside * less(support.lower, x) * less(x, support.upper)


def log_density_anywhere(family: Family, x: Any, *arguments: Any) -> Node:
    inside = is_possible(family, x, *arguments)
    # Counts index a table, so they need a valid stand-in.
    valid = where(inside, x, ZERO) if family.support.whole else x
    return where(inside, family.log_density_at(valid, *arguments), IMPOSSIBLE)


def log_cdf(family: Family, x: Node, *arguments: Any) -> Node:
    """log P(X <= x)."""
    return log_tail(family, x, -1, *arguments)


def log_ccdf(family: Family, x: Node, *arguments: Any) -> Node:
    """log P(X > x)."""
    return log_tail(family, x, 1, *arguments)


@lru_cache(maxsize=256)  # Each level of a combination asks the one inside it for the same tails several times.
def log_tail(family: Family, x: Node, side: int, *arguments: Any) -> Node:
    assert family.log_tail is not None
    if x is INFINITY or x is IMPOSSIBLE:
        return ZERO if side * x.value < 0 else IMPOSSIBLE
    low, high = ends(family, *arguments)
    if family.support.whole:
        x = apply("floor", x)
    is_under = less(x, low) if family.support.whole or family.has_zero_mass else apply("less_equal", x, low)
    is_over = apply("less_equal", high, x)
    is_outside = apply("either", is_under, is_over)
    inside = family.log_tail(where(is_outside, UNUSED, x), side, *arguments)
    return where(is_outside, where(is_under if side < 0 else is_over, IMPOSSIBLE, ZERO), inside)


def just_below(family: Family, x: Node) -> Node:
    """The value v for which X <= v is X < x."""
    if family.support.whole:
        return -apply("floor", -x) - 1
    return where(equal(x, 0), constant(-sys.float_info.min), x) if family.has_zero_mass else x


def just_above(family: Family, x: Node) -> Node:
    """The value v for which X >= v is X > x."""
    return -just_below(family, -x)


def log_mass(family: Family, low: Node, high: Node, *arguments: Any) -> Node:
    """log P(low <= X <= high)."""
    below = just_below(family, low)
    if low is IMPOSSIBLE:
        return log_cdf(family, high, *arguments)
    if high is INFINITY and low is ONE and family.support.whole:
        return log1mexp(-log_density_anywhere(family, ZERO, *arguments))
    if high is INFINITY:
        return log_ccdf(family, below, *arguments)
    up_to, onward = log_cdf(family, high, *arguments), log_ccdf(family, below, *arguments)
    # Of F(high) - F(low) and S(low) - S(high), the one with the smaller terms loses fewer digits.
    is_low = less(up_to, onward)
    larger = where(is_low, up_to, onward)
    smaller = where(is_low, log_cdf(family, below, *arguments), log_ccdf(family, high, *arguments))
    return where(equal(larger, IMPOSSIBLE), IMPOSSIBLE, log_difference(larger, smaller))


def on_arrays(function: Callable[..., Node], family: Family, *values: Any) -> Array:
    """``function(family, *nodes)``, computed on arrays. A vector argument is a tuple of them."""
    lengths = tuple(len(value) if isinstance(value, tuple | list) else None for value in values)
    flat = [item for value in values for item in (value if isinstance(value, tuple | list) else [value])]
    with np.errstate(all="ignore"):
        return _program(function, family, lengths)()(*(np.asarray(item, float)[()] for item in flat))[0]


@lru_cache(maxsize=256)
def _program(function: Callable[..., Node], family: Family, lengths: tuple[int | None, ...]) -> Program:
    leaves = [tuple(variable((position, k)) for k in range(length or 1)) for position, length in enumerate(lengths)]
    values = [group if length else group[0] for group, length in zip(leaves, lengths, strict=True)]
    return generate([function(family, *values)], [], [leaf for group in leaves for leaf in group])
