"""What every form of posterior offers. Everything is on the model's own scale, and elements are positions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np

from quappy.arrays import Array
from quappy.transforms.constraints import Constraints


class Approximation(ABC):
    """A summary that is None is not known exactly, and is then taken from draws."""

    kind: ClassVar[str]

    @abstractmethod
    def description(self) -> str:
        """How it was computed, in a line."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """About `count` draws x elements, for `sift` to sift."""

    def sift(self, draws: Array, allows: Callable[[Array], Array]) -> Array:
        """Which draws to keep, given the model's own test."""
        return allows(draws)

    def moments(self) -> tuple[Array, Array] | None:
        """Each element's mean and sd."""
        return None

    def quantiles(self, probabilities: Array) -> Array | None:
        """Probabilities x elements."""
        return None

    def covariance(self) -> Array | None:
        return None

    @abstractmethod
    def to_arrays(self) -> dict[str, Array]:
        """The names are part of the file format."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self: ...
