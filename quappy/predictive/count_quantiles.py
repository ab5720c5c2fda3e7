"""Quantiles of a count whose log rate, or log-odds, is normal.

With G(a) a gamma variable of shape a, and η the log rate or log-odds,

    Poisson ≤ k        exactly when    η < T(k) = log G(k + 1)
    binomial(n) ≤ k    exactly when    η < T(k) = log G(k + 1) − log G(n − k)

If η = m + sZ, the count's p-quantile is the least k for which m is at most the (1 − p)-quantile of T(k) − sZ. That is a
sum of independent variables, so its cumulants add, and Cornish and Fisher's expansion gives its quantile:

    mean + z √V + (z² − 1) κ₃ / 6V − (2z³ − 5z) κ₃² / 36V^2.5 + c₄ / V^1.5

Each log-gamma's c₄ is chosen so that this is exact for it alone.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy import special

from quappy.arrays import BLOCK_CELLS, Array, blocks

_OfRows: TypeAlias = Callable[[Array, Array], Array]

_BINS = 2048
_LOOKED_UP = 256  # Larger counts lie closer together than bins do.
_TABULATED = 1024  # From this shape on, the cumulants' leading terms place a quantile to a millionth of an sd.
_NOISELESS = 1e12  # A Poisson count this large equals its rate, to six digits.
_LARGEST_COUNT = 1e15  # Not far beyond, floats skip whole numbers and bisection would never end.


def poisson_quantile(probability: float, mean: Array, variance: Array) -> Array:
    """`mean` and `variance` are those of the log rate."""
    z = special.ndtri(probability)

    def threshold(k: Array, variance: Array) -> Array:
        return _threshold(-z, _log_gamma(k + 1, 1 - probability), variance)

    def searched(mean: Array, variance: Array) -> Array:
        limit = mean + z * np.sqrt(variance)
        is_huge = limit > np.log(_NOISELESS)
        mean = np.where(is_huge, -np.inf, mean)
        rate = np.exp(np.minimum(mean, np.log(_NOISELESS)))
        guess = _rounded_quantile(z, rate, rate * (1 + rate * variance), 1.0)
        counts = _least(lambda k, rows: mean[rows] <= threshold(k, variance[rows]), guess)
        return np.where(is_huge, np.rint(np.exp(limit)), counts)

    return _looked_up(threshold, searched, mean, variance)


def binomial_quantile(probability: float, mean: Array, variance: Array, trials: Array) -> Array:
    """`mean` and `variance` are those of the log-odds."""
    z = special.ndtri(probability)

    def threshold(k: Array, variance: Array, trials: Array = trials) -> Array:
        # Subtracting a variable changes the sign of its mean and skew, and so the tail that c₄ was chosen for.
        subtracted = _log_gamma(np.maximum(trials - k, 1), probability) * np.array([[-1], [1], [-1], [-1]])
        return np.where(k < trials, _threshold(-z, _log_gamma(k + 1, 1 - probability) + subtracted, variance), np.inf)

    def searched(mean: Array, variance: Array) -> Array:
        n = np.broadcast_to(trials, mean.shape)
        p = special.expit(mean)
        spread = n * p * (1 - p)
        guess = np.minimum(_rounded_quantile(z, n * p, spread * (1 + spread * variance), 1 - 2 * p), n)
        return _least(lambda k, rows: mean[rows] <= threshold(k, variance[rows], n[rows]), guess)

    return searched(mean, variance) if np.ndim(trials) else _looked_up(threshold, searched, mean, variance)


def _looked_up(threshold: _OfRows, searched: _OfRows, mean: Array, variance: Array) -> Array:
    """What `searched` gives, sooner. Most bins of the mean have one answer, whichever of these variances a row has."""
    if len(mean) < 2 * _BINS:
        return searched(mean, variance)
    first, widest = mean.min(), variance.max()
    width = (mean.max() - first) / _BINS
    if not 0 < width < np.inf or not np.isfinite(widest):
        return searched(mean, variance)
    counts = np.arange(_LOOKED_UP)
    thresholds = threshold(counts, np.linspace(variance.min(), widest, 5)[:, None])
    # A margin of one step covers the variances in between.
    margin = np.nan_to_num(np.abs(np.diff(thresholds, axis=0)).max(axis=0)) + 1e-9
    lowest = np.maximum.accumulate(thresholds.min(axis=0) - margin)
    highest = np.maximum.accumulate(thresholds.max(axis=0) + margin)
    edges = first + width * np.arange(_BINS + 2)
    least, most = highest.searchsorted(edges[:-1]), lowest.searchsorted(edges[1:])
    answers = np.where((least == most) & (most < _LOOKED_UP), least, -1.0)
    found = np.empty(len(mean))
    for some in blocks(len(mean), BLOCK_CELLS):
        answers.take(((mean[some] - first) * (1 / width)).astype(np.intp), out=found[some], mode="clip")
    rows = np.flatnonzero(found < 0)
    found[rows] = searched(mean[rows], variance[rows])
    return found


def _rounded_quantile(z: float, mean: Array, variance: Array, skew: Array) -> Array:
    return np.rint((mean + z * np.sqrt(variance) + skew * ((z * z - 1) / 6)).clip(0, _NOISELESS))


def _threshold(z: float, terms: Array, added_variance: Array) -> Array:
    mean, variance, third, fourth = terms
    variance = variance + added_variance
    sd = np.sqrt(variance)
    skew = third / variance
    return mean + z * sd + (z * z - 1) / 6 * skew + (fourth / variance - (2 * z**3 - 5 * z) / 36 * skew**2) / sd


def _log_gamma(shapes: Array, probability: float) -> Array:
    """The mean, variance, κ₃ and c₄ of log G at each whole shape, for its quantile at `probability`."""
    terms = _tabulated(probability).take(shapes.astype(np.intp), axis=1, mode="clip")
    if len(large := np.flatnonzero(shapes >= _TABULATED)):
        variance = 1 / (shapes[large] - 0.5)
        z = special.ndtri(probability)
        terms[:, large] = -np.log(variance), variance, -(variance**2), (z**3 - 3 * z) / 12 * variance**3
    return terms


@lru_cache(maxsize=16)
def _tabulated(probability: float) -> Array:
    shapes = np.arange(_TABULATED).clip(1)
    terms = np.array([*(special.polygamma(order, shapes) for order in range(3)), np.zeros(_TABULATED)])
    exact = np.log(special.gammaincinv(shapes, probability))
    terms[3] = (exact - _threshold(special.ndtri(probability), terms, 0)) * terms[1] ** 1.5
    return terms


def _least(suffices: Callable[[Array, Array | slice], Array], guess: Array) -> Array:
    """For each row, the least count that suffices. Where the guess is wrong, steps double and are then bisected."""
    is_enough = suffices(guess, slice(None))
    is_too_high = (guess > 0) & suffices(np.maximum(guess - 1, 0), slice(None))
    rows = np.flatnonzero(is_too_high | ~is_enough)
    # The answer is above `low`, and at most `high`.
    low = np.where(is_enough[rows], -1, guess[rows])
    high = np.where(is_enough[rows], guess[rows] - 1, np.inf)
    step = 1.0
    while len(rows):
        guess[rows] = high
        is_open = high - low > 1
        rows, low, high = rows[is_open], low[is_open], high[is_open]
        trial = np.where(np.isinf(high), low + step, np.maximum(high - step, np.floor((low + high) / 2)))
        is_enough = suffices(trial, rows) | (trial > _LARGEST_COUNT)
        low, high = np.where(is_enough, low, trial), np.where(is_enough, trial, high)
        step *= 2
    return guess
