"""What a search needs to know of a log-posterior's structure."""

from collections.abc import Iterable
from typing import Protocol

from quappy.arrays import Array
from quappy.density.objective import GroupedObjective, Objective
from quappy.transforms.constraints import Constraints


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
        """Whether the model is a generalised linear one, whose search needs no scattered starts."""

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
