"""The draws of Markov chains, with their diagnostics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.arrays import Array
from quappy.transforms.constraints import Constraints


@dataclass(frozen=True, eq=False)
class Chains(Approximation):
    trace: Array
    """Elements x chains x draws."""
    diverging: Array
    """Chains x draws."""
    rhat: Array
    """For each element, and then for each element of the derived quantities."""
    ess: Array
    kind = "chains"

    @property
    def points(self) -> Array:
        """Elements x all draws."""
        return self.trace.reshape(len(self.trace), -1)

    def description(self) -> str:
        _, chains, draws = self.trace.shape
        return (
            f"MCMC, {chains} x {draws:,} draws (R-hat up to {np.nanmax(self.rhat):.3f}, effective sample size "
            f"from {np.nanmin(self.ess):,.0f}, {self.diverging.sum():,} divergences)"
        )

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        # Every draw is used once before any is used twice.
        return rng.permutation(self.points.T)

    def sift(self, draws: Array, allows: Callable[[Array], Array]) -> Array:
        return np.ones(len(draws), bool)

    def to_arrays(self) -> dict[str, Array]:
        return {"trace": self.trace, "diverging": self.diverging, "rhat": self.rhat, "ess": self.ess}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        return cls(arrays["trace"], arrays["diverging"], arrays["rhat"], arrays["ess"])
