"""What fitting, simulation and prediction ask of a Gaussian field with mean 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from quappy.arrays import Array
from quappy.distributions.family import Family


class Field(Protocol):
    """Values are elements x draws, and each of the `arguments` broadcasts to that.

    A site is the place of an element: a series and a time, a position in a matrix, or coordinates.
    """

    @property
    def sums(self) -> Array:
        """For each element, the number of its set that sums to 0, or -1."""

    def sample(self, rng: np.random.Generator, arguments: Sequence[Any], draws: int) -> Array: ...

    def conditional(
        self, sites: Array, known: Callable[[Array], Array], arguments: Sequence[Any], noise: Array, *, is_joint: bool
    ) -> Array:
        """Values at distinct new `sites`, given that the elements at any positions are `known`.

        `noise` has a standard normal for each site and draw. Unless the result `is_joint`, a site's value is its own
        mean plus its own sd times its own noise, whatever other sites there are.
        """


@dataclass(frozen=True)
class Links:
    """Rows of a sparse field's log-density, each of an element and at most one neighbour.

    The family's log-density takes the element, the structure's arguments, the neighbour, and then the `inputs`.
    """

    family: Family
    elements: Array
    neighbours: Array | None
    inputs: tuple[Array, ...] = ()


def fresh_noise(rng: np.random.Generator, size: int, draws: int) -> Array:
    """Size x draws, in which the first draws do not depend on how many follow."""
    return rng.standard_normal((draws, size)).T
