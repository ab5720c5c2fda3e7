"""What a method leaves: an approximation, and the few facts about it that are not numbers of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.arrays import Array
from quappy.errors import FitError
from quappy.model.model import Model
from quappy.predictive.prior_draws import draw_prior
from quappy.transforms.constraints import Constraints


@dataclass(frozen=True, eq=False)
class Result:
    method: str
    """One of "laplace", "nested", "refined", "sampled", "nuts", "grid" or "prior"."""
    approximation: Approximation
    mode: Array | None = None
    log_mass: float | None = None
    """The log of the integral of prior times likelihood, as they are written."""
    integrated: tuple[str, ...] = ()
    """The group effects."""


class NotConverged(FitError):
    """Sampling spent its budget. The layer above gives the user the attempt as a posterior."""

    def __init__(self, cause: str, remedy: str, attempt: Result) -> None:
        super().__init__(cause, remedy=remedy)
        self.attempt = attempt


@dataclass(frozen=True, eq=False)
class PriorDraws(Approximation):
    """It has no arrays: the model is all that there is to save."""

    model: Model
    kind = "prior"

    def description(self) -> str:
        return "Prior, summarised from draws"

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return draw_prior(self.model, rng, count)

    def to_arrays(self) -> dict[str, Array]:
        return {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        raise TypeError("A prior is made from its model.")
