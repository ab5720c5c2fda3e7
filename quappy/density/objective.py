"""What inference needs of a log-posterior."""

from dataclasses import dataclass
from math import isfinite
from typing import Protocol

from quappy.arrays import Array
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.curvature import Curvature


@dataclass(slots=True)
class Expansion:
    """A log-density to second order at one point."""

    value: float
    gradient: Array
    curvature: Curvature
    natural: Curvature | None = None
    """The curvature on the model's own scale, if `curvature` is in other coordinates."""

    @property
    def is_finite(self) -> bool:
        return isfinite(self.value + self.gradient.sum() + self.curvature.total())


class Objective(Protocol):
    """A log-posterior on the scale that the model is written in. Bounds are not its concern."""

    def log_density(self, points: Array) -> Array:
        """The log-density at each row of `points`."""

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """The log-density and its gradient at each row of `points`."""

    def hessian(self, point: Array) -> Expansion: ...


class GroupedObjective(Objective, Protocol):
    """What a nested approximation needs as well."""

    @property
    def local(self) -> Array | None:
        """Blocks x width: the elements that are eliminated."""

    @property
    def is_gaussian(self) -> bool:
        """Whether the log-density is quadratic in the latent elements."""

    @property
    def splits_into_blocks(self) -> bool:
        """Whether `block_log_densities` and `mixed_gradient` can be had."""

    def volume_gradient(self, point: Array, factor: Cholesky) -> Array:
        """The gradient of -1/2 log det of the latent curvature, given its `factor`."""

    def block_log_densities(self, points: Array) -> Array:
        """Points x blocks: the share of the log-density that involves each eliminated block."""

    def mixed_gradient(self, points: Array, weights: Array) -> Array:
        """The gradient averaged over `points`, with its own `weights` (points x blocks) for each block's share."""
