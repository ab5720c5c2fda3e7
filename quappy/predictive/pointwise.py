"""Each row's terms in the information criteria, from its log-likelihoods: rows x draws."""

from collections.abc import Callable

import numpy as np

from quappy.arrays import Array, Seed
from quappy.inference.importance import pareto
from quappy.predictive.evaluator import Block
from quappy.predictive.observations import Observations, without_nan

_LOW_PEAK = 4  # With no weight over this many times the mean, at least a quarter of the draws count.
LARGE_PENALTY = 0.4  # A row's, above which WAIC's expansion fails (Vehtari, Gelman and Gabry).


def by_observation(
    observations: Observations, terms: Callable[[Array], list[Array]], points: Array, seed: Seed
) -> Array:
    """Terms x rows, for one observation of each row, in memory that does not grow as draws x rows."""

    def summarise(block: Block) -> list[Array]:
        values = observations.log_density(block)
        found = terms(values)
        return terms(without_nan(values)) if np.isnan(found[0]).any() else found

    return np.concatenate(list(observations.prepared.run(summarise, points, seed, is_joint=False)), axis=1)


def log_mean(values: Array) -> Array:
    top = np.nan_to_num(values.max(axis=1, keepdims=True))
    shifted = values - top
    return top[:, 0] + np.log(np.exp(shifted, out=shifted).mean(axis=1))


def waic_terms(values: Array) -> list[Array]:
    """The log of the mean likelihood, and the variance of the log-likelihood."""
    centred = values - values.mean(axis=1, keepdims=True)
    variance = np.vecdot(centred, centred) / (values.shape[1] - 1)
    return [log_mean(values), np.nan_to_num(variance, nan=np.inf, posinf=np.inf)]


def psis_terms(values: Array) -> list[Array]:
    """The log of the mean likelihood, the same with the row left out, the weights' Pareto k, and their peak.

    The peak is the largest weight over the mean. A raw weight is one over the likelihood, so their product
    is level outside the smoothed tail.
    """
    lowest = values.min(axis=1, keepdims=True)
    weights = np.exp(lowest - values)
    weights.sort(axis=1)
    tail, k = pareto.smooth_tail(weights)
    body, raw = np.split(weights, [-tail.shape[1]], axis=1)
    total = body.shape[1] + np.where(raw > 0, tail / raw, 1.0).sum(axis=1)
    left_out = lowest[:, 0] + np.log(total / (body.sum(axis=1) + tail.sum(axis=1)))
    is_possible = np.isfinite(lowest[:, 0])
    diagnostics = np.where(is_possible, [k, 1 / weights.mean(axis=1)], np.inf)
    return [log_mean(values), np.where(is_possible, left_out, -np.inf), *diagnostics]


def are_reliable(k: Array, peak: Array, draws: int) -> Array:
    """Weights that are nearly level, or take a few values, can have any k. Then no draw has much say."""
    return (k <= pareto.k_threshold(draws)) | (peak < _LOW_PEAK)


def standard_error(values: Array, weights: Array, ddof: int) -> float:
    """Of the sum of the values, each counted as often as its weight says."""
    values, weights = values[weights > 0], weights[weights > 0]
    if not np.isfinite(values).all():
        return np.inf
    count = weights.sum()
    squares = weights @ np.square(values - weights @ values / count)
    # Weights that sum to under 2 leave no degree of freedom to correct for.
    return float(np.sqrt(squares if count < 2 else squares * count / (count - ddof)))
