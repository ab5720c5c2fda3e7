"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry), for many rows at once."""

import math

import numpy as np

from quappy.arrays import Array


def k_threshold(draws: int) -> float:
    """Above this k, so many draws cannot be trusted."""
    return min(1 - 1 / math.log10(max(draws, 11)), 0.7)


def tail_length(draws: int) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws)))


def smooth_tail(weights: Array) -> tuple[Array, Array]:
    """Replace the largest weights by quantiles of their generalised Pareto fit.

    `weights` is rows x draws, ascending in each row and scaled to end at 1. Returns the new tails, and each row's k.
    """
    length = tail_length(weights.shape[1])
    tail = weights[:, -length:]
    if length < 5:
        return tail, np.full(len(weights), np.inf)
    cutoff = weights[:, -length - 1, None]
    k, sigma = _fit_pareto(tail - cutoff)
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    smoothed = np.minimum(cutoff + sigma[:, None] * np.expm1(-k[:, None] * log_survival) / k[:, None], 1.0)
    fitted = np.isfinite(smoothed).all(axis=1)
    # With ties the fit is undefined. Either the weights are level, or a few of them are all that there is.
    unfitted = np.where(cutoff[:, 0] > 1e-3, -np.inf, np.inf)
    return np.where(fitted[:, None], smoothed, tail), np.where(fitted, k, unfitted)


def smooth(log_weights: Array) -> tuple[Array, float]:
    """Smoothed weights that sum to 1, in their original order, and k."""
    order = np.argsort(log_weights)
    weights = np.exp(log_weights - log_weights[order[-1]])
    (tail,), (k,) = smooth_tail(weights[order][None])
    weights[order[-len(tail) :]] = tail
    return weights / weights.sum(), float(k)


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' posterior mean over a grid of theta = -k/sigma, then k shrunk toward 1/2."""
    length = excess.shape[1]
    count = 30 + math.isqrt(length)
    quartile = excess[:, int(length / 4 + 0.5) - 1, None]
    thetas = 1 / excess[:, -1:] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    ks = _mean_log1p(-thetas, excess)
    profile = length * (np.log(-thetas / ks) - ks - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (weights * thetas).sum(axis=1) / weights.sum(axis=1)
    k = np.log1p(-theta[:, None] * excess).mean(axis=1)
    return (length * k + 5) / (length + 10), -k / theta


def _mean_log1p(slopes: Array, excess: Array) -> Array:
    """The mean of log(1 + slope * excess) for each slope. Four factors share a logarithm, which is the dear part."""
    length = excess.shape[1]
    padded = np.pad(excess, ((0, 0), (0, -length % 4))).reshape(len(excess), 4, 1, -1)
    product = 1 + slopes[:, :, None] * padded[:, 0]
    for quarter in range(1, 4):
        product *= 1 + slopes[:, :, None] * padded[:, quarter]
    return np.log(product).sum(axis=2) / length
