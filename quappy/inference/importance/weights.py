"""Importance weights, smoothed, and whether they can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array
from quappy.inference.importance import pareto

# No point has over this many times its even share. The variance is then bounded, whatever k says of the tail.
_LEVEL = 8.0
# Under the usual limit of 0.7, so that an estimate of k that is a little low does not pass a missed tail.
_LARGEST_K = 0.6


@dataclass(frozen=True)
class Weights:
    """For each of some independent blocks."""

    values: Array
    """Blocks x points. Each block's sum to 1."""
    k: Array
    ess: Array
    log_evidence: Array

    @classmethod
    def of(cls, log_weights: Array, *, smooth: bool = True) -> "Weights":
        """From blocks x points. A block with no density anywhere gets an effective size of 0."""
        highest = log_weights.max(axis=1, keepdims=True)
        values = np.nan_to_num(np.exp(log_weights - highest))
        means = values.mean(axis=1)
        k = np.full(len(values), -np.inf)
        # Among many blocks, smoothing those that are level would cost most of the time.
        uneven = np.flatnonzero((means * _LEVEL < 1) | (len(values) == 1))
        if smooth and len(uneven):
            order = values[uneven].argsort(axis=1)
            ordered = np.take_along_axis(values[uneven], order, axis=1)
            tail, k[uneven] = pareto.smooth_tail(ordered)
            length = tail.shape[1]
            values[np.c_[uneven], order[:, -length:]] = np.where(ordered[:, -length:] > 0, tail, 0)
        values /= values.sum(axis=1, keepdims=True).clip(1e-300)
        ess = np.where(means > 0, 1 / np.square(values).sum(axis=1), 0.0)
        return cls(values, k, ess, highest[:, 0] + np.log(means))

    @property
    def is_reliable(self) -> bool:
        is_level = self.values.max(axis=1) * self.values.shape[1] < _LEVEL
        largest_k = min(_LARGEST_K, pareto.k_threshold(self.values.shape[1]))
        return bool(((self.ess > 0) & (is_level | (self.k <= largest_k))).all())


def weighted(points: Array, log_weights: Array) -> tuple[WeightedDraws, float, bool]:
    """One block's points with their weights, the log of the mean weight, and whether they are reliable."""
    weights = Weights.of(log_weights[None])
    (values,) = weights.values
    # A point with no weight may be infinite.
    draws = WeightedDraws(points[values > 0], values[values > 0], float(weights.k[0]), float(weights.ess[0]))
    return draws, float(weights.log_evidence[0]), weights.is_reliable


def sd_error(draws: WeightedDraws) -> float:
    """The largest Monte Carlo standard error of an sd, as a share of it."""
    squares = np.square(draws.points - draws.weights @ draws.points)
    squares /= draws.weights @ squares
    return 0.5 * math.sqrt(np.nan_to_num(np.square(draws.weights) @ np.square(squares - 1)).max())
