"""What inference needs of a log-posterior."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isfinite
from typing import Protocol

from quappy.arrays import Array
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.curvature import Curvature
from quappy.transforms.constraints import Constraints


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

    def gradient(self, point: Array) -> tuple[float, Array]:
        """The log-density and its gradient."""

    def hessian(self, point: Array) -> Expansion: ...


class GroupedObjective(Objective, Protocol):
    """What a nested approximation needs as well."""

    @property
    def local(self) -> Array | None:
        """Blocks x width: the elements that are eliminated."""

    @property
    def is_gaussian(self) -> bool:
        """Whether the log-density is quadratic in the latent elements."""

    def volume_gradient(self, point: Array, factor: Cholesky) -> Array:
        """The gradient of -1/2 log det of the latent curvature, given its `factor`."""

    def block_log_densities(self, points: Array) -> Array:
        """Points x blocks: the share of the log-density that involves each eliminated block."""

    def mixed_gradient(self, points: Array, weights: Array) -> Array:
        """The gradient averaged over `points`, with its own `weights` (points x blocks) for each block's share."""


class Problem(Protocol):
    """A log-posterior, and what its structure says about how to search it."""

    @property
    def objective(self) -> Objective: ...

    @property
    def constraints(self) -> Constraints: ...

    @property
    def subsample_objective(self) -> Objective | None:
        """A cheap stand-in with nearly the same modes, if the objective is dear."""

    @property
    def larger_subsample(self) -> Objective | None:
        """A closer stand-in, that is still several times cheaper."""

    @property
    def straight(self) -> Array:
        """The bounded elements in which valleys run straight, and would be bent by a transform."""

    @property
    def cost(self) -> int:
        """How many rows an evaluation visits."""

    @property
    def is_linear(self) -> bool:
        """Whether the model is a generalised linear one, whose ridges are straight."""

    @property
    def is_wide(self) -> bool:
        """Whether a Hessian costs many gradients."""

    @property
    def has_flat_prior(self) -> Array:
        """For each element, whether its prior lends it no curvature."""

    def collapsed(self, point: Array) -> Array:
        """The scales that have shrunk to rounding error, because the data is fitted exactly."""

    def independent_blocks(self) -> GroupedObjective | None:
        """The objective, if the posterior is a product of one small factor for each eliminated block."""

    def first_starts(self) -> Iterable[Array]: ...

    def further_starts(self, peak: Array | None) -> Iterable[Array]:
        """Where else to look, given the best interior mode so far."""

    def softened(self, softness: float) -> Objective | None:
        """The objective with its kinks rounded and its walls sloped. None if it has neither."""
