"""The bell curve at a mode, cut to the constraints."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from quappy.approximations.approximation import Approximation
from quappy.approximations.truncation import cut_draws, expected_violations
from quappy.arrays import Array
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints

_MOST_VIOLATIONS = 1.5  # Beyond this, rejection keeps under a quarter of the draws.


@dataclass(frozen=True, eq=False)
class Gaussian(Approximation):
    mean: Array
    cholesky: Cholesky
    """Of the covariance. In place of a simplex's last share, which the others fix, it has the spare coordinate."""
    constraints: Constraints
    kind = "gaussian"

    def description(self) -> str:
        return "Quadratic approximation"

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        if self._violations > _MOST_VIOLATIONS:
            offsets = cut_draws(rng, count, self.mean, self.cholesky, self.constraints) - self.mean
        else:
            offsets = self.cholesky.unwhiten(rng.standard_normal((count, self.cholesky.rank)))
        return self.mean + self.completed(offsets)

    def completed(self, offsets: Array) -> Array:
        """Offsets from the mean, changed in place so that each simplex keeps its sum."""
        for simplex in self.constraints.with_spares:
            offsets[..., simplex.elements[-1]] = -offsets[..., simplex.elements[:-1]].sum(axis=-1)
        return offsets

    def covariances_with(self, elements: Array) -> Array:
        """Those rows of the covariance."""
        units = np.zeros((len(elements), len(self.mean)))
        units[np.arange(len(elements)), elements] = 1
        for simplex in self.constraints.with_spares:
            units[:, simplex.elements] -= units[:, simplex.elements[-1:]]
        return self.completed(self.cholesky.solve(units))

    @cached_property
    def sds(self) -> Array:
        sds = np.sqrt(self.cholesky.variances)
        for simplex in self.constraints.with_spares:
            last = simplex.elements[-1:]
            sds[last] = np.sqrt(self.covariances_with(last)[0, last])
        return sds

    @cached_property
    def _violations(self) -> float:
        return expected_violations(self.mean, self.cholesky, self.constraints)

    def moments(self) -> tuple[Array, Array]:
        return self.mean, self.sds

    def quantiles(self, probabilities: Array) -> Array:
        ends = self.mean + special.ndtri(probabilities)[:, None] * self.sds
        return np.clip(ends, self.constraints.lower, self.constraints.upper)

    def covariance(self) -> Array:
        if self.constraints.with_spares:
            return self.covariances_with(np.arange(len(self.mean)))
        return self.cholesky.covariance()

    def to_arrays(self) -> dict[str, Array]:
        return {"mean": self.mean, **self.cholesky.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        return cls(arrays["mean"], Cholesky.from_arrays(arrays), constraints)
