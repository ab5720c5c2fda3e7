"""Weighted points that stand for a posterior, as importance sampling leaves them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.arrays import Array
from quappy.transforms.constraints import Constraints

_LEAST = 1e-300  # The lowest quantile skips the points that have no weight.


@dataclass(frozen=True, eq=False)
class WeightedDraws(Approximation):
    points: Array
    """Points x elements."""
    weights: Array
    """They sum to 1."""
    k: float
    """The Pareto shape of the weights' tail."""
    ess: float
    kind = "weighted draws"

    def description(self) -> str:
        return f"Refined by importance sampling (k = {self.k:z.2f}, effective sample size {self.ess:,.0f})"

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self.points[resample(rng, self.weights, count)]

    def sift(self, draws: Array, allows: Callable[[Array], Array]) -> Array:
        # A point that the model forbids has no weight.
        return np.ones(len(draws), bool)

    def moments(self) -> tuple[Array, Array]:
        mean = self.weights @ self.points
        return mean, np.sqrt(self.weights @ np.square(self.points - mean))

    def quantiles(self, probabilities: Array) -> Array:
        if np.ptp(self.weights) == 0:
            return np.quantile(self.points, probabilities, axis=0)
        # As NumPy's inverted_cdf, which takes twice as long.
        quantiles = []
        for values in np.ascontiguousarray(self.points.T):
            order = values.argsort()
            masses = self.weights[order].cumsum()
            quantiles.append(values[order[masses.searchsorted(np.maximum(probabilities, _LEAST) * masses[-1])]])
        return np.transpose(quantiles)

    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.points.T, aweights=self.weights, ddof=0))

    def to_arrays(self) -> dict[str, Array]:
        return {"points": self.points, "weights": self.weights, "k": np.array(self.k), "ess": np.array(self.ess)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        return cls(arrays["points"], arrays["weights"], float(arrays["k"]), float(arrays["ess"]))


def resample(rng: np.random.Generator, weights: Array, count: int) -> Array:
    """Positions in random order, each as near its expected number of times as can be."""
    cumulative = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) * (cumulative[-1] / count)
    return rng.permutation(np.searchsorted(cumulative, marks))
