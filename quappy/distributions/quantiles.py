"""Quantiles, draws and means of a family between two limits, on arrays. All hold however far out the limits lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from quappy.arrays import Array, quietly
from quappy.distributions.family import Family
from quappy.distributions.tails import (
    IMPOSSIBLE,
    ends,
    just_below,
    log_ccdf,
    log_cdf,
    log_mass,
    on_arrays,
)
from quappy.graph.functions import exp, less, where
from quappy.graph.node import Node, apply

_NEWTON_STEPS = 20  # After these only bisection is tried, which ends within 64 more.
_TOLERANCE = 1e-13
_LARGEST_COUNT = 2.0**53
_SIGN_BIT = np.int64(-(2**63))
_LOGITS = np.linspace(-2.6, 2.6, 27)  # For a tanh-sinh rule over the quantiles, good to seven digits.


@quietly
def quantile_between(family: Family, share: Array, low: Array, high: Array, *arguments: Any) -> Array:
    """The value with `share` of the mass between the limits at or below it."""
    mass = on_arrays(log_mass, family, low, high, *arguments)
    below = np.logaddexp(on_arrays(_log_below, family, low, *arguments), np.log(share) + mass)
    above = np.logaddexp(on_arrays(log_ccdf, family, high, *arguments), np.log1p(-share) + mass)
    low = np.maximum(low, on_arrays(_lower_end, family, *arguments))
    high = np.minimum(high, on_arrays(_upper_end, family, *arguments))
    solve = _search_counts if family.support.whole else _search_amounts
    result = np.empty(np.shape(below))
    # The smaller tail is the one that is known to full precision.
    for side, target, at in ((-1, below, below < above), (1, above, ~(below < above))):
        if at.any():
            result[at] = solve(family, side, *_rows([target, low, high, *arguments], at))
    return result[()]


def sample_between(family: Family, rng: Any, size: Any, low: Array, high: Array, *arguments: Any) -> Array:
    """A plain draw that falls within the limits has the right distribution. Only the others need the slow quantile."""
    assert family.sample is not None
    # Both are drawn for every row, so that a row's random numbers do not depend on the others.
    share = rng.random(size)
    plain = family.sample(rng, size, *arguments)
    is_outside = ~(np.greater_equal(plain, low) & np.less_equal(plain, high))
    drawn = np.array(np.broadcast_to(plain, is_outside.shape), float)
    if is_outside.any():
        drawn[is_outside] = quantile_between(family, *_rows([share, low, high, *arguments], is_outside))
    return drawn[()]


def _rows(values: Sequence[Any], at: Array) -> list[Any]:
    return [
        tuple(_rows(value, at)) if isinstance(value, tuple | list) else np.broadcast_to(value, at.shape)[at]
        for value in values
    ]


def _search_counts(family: Family, side: int, target: Array, low: Array, high: Array, *arguments: Any) -> Array:
    """Strides that double from the lower limit, and then bisection."""
    low, high = np.ceil(low), np.floor(np.minimum(high, _LARGEST_COUNT))
    stride = 0.0
    while (is_open := low < high).any():
        probe = np.minimum(low + stride, low + (high - low) // 2)[is_open]
        tail = on_arrays(log_ccdf if side > 0 else log_cdf, family, probe, *_rows(arguments, is_open))
        is_short = side * (tail - target[is_open]) > 0
        low[is_open] = np.where(is_short, probe + 1, low[is_open])
        high[is_open] = np.where(is_short, high[is_open], probe)
        stride = 2 * stride + 1
    return low


def _search_amounts(family: Family, side: int, target: Array, low: Array, high: Array, *arguments: Any) -> Array:
    """Newton's method on the log tail. A step that leaves the bracket halves the floats in it instead."""
    centre = family.centre or family.mean
    assert centre is not None
    result, pending = np.empty(len(target)), np.arange(len(target))
    x = np.clip(centre(*arguments), low, high)
    x = np.where(np.isfinite(x), x, _halfway(low, high))
    step = 0
    while len(pending):
        tail = on_arrays(log_ccdf if side > 0 else log_cdf, family, x, *arguments)
        shortfall = side * (tail - target)
        low, high = np.where(shortfall > 0, x, low), np.where(shortfall > 0, high, x)
        halfway = _halfway(low, high)
        newton = x + shortfall * np.exp(tail - on_arrays(Family.log_density_at, family, x, *arguments))
        is_found = np.abs(shortfall) < _TOLERANCE * (1 - target)
        result[pending] = np.where(is_found, x, np.where(np.isfinite(high), high, low))
        x = np.where((low < newton) & (newton < high) & (step < _NEWTON_STEPS), newton, halfway)
        is_open = ~is_found & (low < halfway) & (halfway < high)
        pending, x, target, low, high, *arguments = _rows([pending, x, target, low, high, *arguments], is_open)  # type: ignore[assignment]
        step += 1
    return result


def _halfway(low: Array, high: Array) -> Array:
    """The float with as many floats between it and `low` as between it and `high`."""

    def rank(bits: Array) -> Array:
        return np.where(bits < 0, _SIGN_BIT - bits, bits)

    first, second = rank(low.view(np.int64)), rank(high.view(np.int64))
    return rank((first >> 1) + (second >> 1) + (first & second & 1)).view(float)


@quietly
def mean_between(family: Family, low: Array, high: Array, *arguments: Any) -> Array:
    """The mean given that the value lies between the limits, ends included. NaN where there is none."""
    if family.mean_between:
        return family.mean_between(low, high, *arguments)
    whole = family.mean(*arguments) if family.mean else np.nan
    mean = whole + on_arrays(_shift, family, low, high, *arguments) if family.log_excess else np.nan
    lower_end, upper_end = (on_arrays(end, family, *arguments) for end in (_lower_end, _upper_end))
    exists = np.isfinite(whole) | (np.isfinite(np.maximum(low, lower_end)) & np.isfinite(np.minimum(high, upper_end)))
    is_left = exists & ~np.isfinite(mean) & np.isfinite(on_arrays(log_mass, family, low, high, *arguments))
    if not is_left.any() or family.support.whole:
        return mean
    mean = np.array(np.broadcast_to(mean, is_left.shape))
    shares = special.expit(np.pi * np.sinh(_LOGITS))
    weights = shares * (1 - shares) * np.cosh(_LOGITS)
    mean[is_left] = weights @ quantile_between(family, shares[:, None], *_rows([low, high, *arguments], is_left))
    mean[is_left] /= weights.sum()
    return mean[()]


def _shift(family: Family, low: Node, high: Node, *arguments: Any) -> Node:
    """How far the limits move the mean."""
    mass = log_mass(family, low, high, *arguments)
    first, past = (just_below(family, low) + 1, apply("floor", high) + 1) if family.support.whole else (low, high)
    return exp(_log_excess(family, first, *arguments) - mass) - exp(_log_excess(family, past, *arguments) - mass)


def _log_excess(family: Family, x: Node, *arguments: Any) -> Node:
    """Over the whole support, or over none of it, deviations from the mean add up to nothing."""
    assert family.log_excess is not None
    low, high = ends(family, *arguments)
    inside = less(low, x) * less(x, high + 1 if family.support.whole else high)
    return where(inside, family.log_excess(where(inside, x, low), *arguments), IMPOSSIBLE)


def _log_below(family: Family, x: Node, *arguments: Any) -> Node:
    return log_cdf(family, just_below(family, x), *arguments)


def _lower_end(family: Family, *arguments: Any) -> Node:
    return ends(family, *arguments)[0]


def _upper_end(family: Family, *arguments: Any) -> Node:
    return ends(family, *arguments)[1]
