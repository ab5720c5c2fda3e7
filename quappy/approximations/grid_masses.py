"""A posterior as the probability of each cell of a grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.approximations.weighted_draws import resample
from quappy.arrays import Array
from quappy.transforms.constraints import Constraints


@dataclass(frozen=True)
class Axis:
    values: Array
    edges: Array | None = None
    """The cells' walls. Without them, the values are the only ones allowed."""

    def within(self, cells: Array, rng: np.random.Generator) -> Array:
        if self.edges is None:
            return self.values[cells]
        return rng.uniform(self.edges[cells], self.edges[cells + 1])

    def quantiles(self, masses: Array, probabilities: Array) -> Array:
        if self.edges is None:
            return np.quantile(self.values, probabilities, weights=masses, method="inverted_cdf")
        from scipy.interpolate import PchipInterpolator

        # Straight lines between the walls of coarse cells would widen every interval.
        places = np.linspace(0, len(masses), 16 * len(masses) + 1)
        cumulative = PchipInterpolator(places[::16], np.append(0, np.cumsum(masses)))(places)
        return np.interp(np.interp(probabilities, cumulative, places), places[::16], self.edges)


@dataclass(frozen=True, eq=False)
class Grid(Approximation):
    axes: Sequence[Axis]
    masses: Array
    constraints: Constraints
    kind = "grid"

    def description(self) -> str:
        return f"Grid of {' x '.join(f'{length:,}' for length in self.masses.shape)} points"

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        places = np.unravel_index(resample(rng, self.masses.ravel(), count), self.masses.shape)
        return np.column_stack([axis.within(place, rng) for axis, place in zip(self.axes, places, strict=True)])

    def sift(self, draws: Array, allows: Callable[[Array], Array]) -> Array:
        # Given values may lie on a bound.
        if all(axis.edges is None for axis in self.axes):
            return np.ones(len(draws), bool)
        return allows(just_inside(draws, self.constraints))

    def moments(self) -> tuple[Array, Array]:
        return self._means(), np.sqrt(self.covariance().diagonal())

    def _means(self) -> Array:
        return np.array([marginal(self.masses, i) @ axis.values for i, axis in enumerate(self.axes)])

    def quantiles(self, probabilities: Array) -> Array:
        return np.column_stack(
            [axis.quantiles(marginal(self.masses, i), probabilities) for i, axis in enumerate(self.axes)]
        )

    def covariance(self) -> Array:
        offsets = np.ix_(*(axis.values - mean for axis, mean in zip(self.axes, self._means(), strict=True)))
        return np.array([[(self.masses * (a * b)).sum() for a in offsets] for b in offsets])

    def joint_density(self, first: int, second: int) -> tuple[Array, Array, Array]:
        masses = np.einsum(self.masses, range(self.masses.ndim), [first, second])
        return self.axes[first].values, self.axes[second].values, masses

    def to_arrays(self) -> dict[str, Array]:
        values = {f"values_{i}": axis.values for i, axis in enumerate(self.axes)}
        edges = {f"edges_{i}": axis.edges for i, axis in enumerate(self.axes) if axis.edges is not None}
        return {"masses": self.masses, **values, **edges}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        axes = [Axis(arrays[f"values_{i}"], arrays.get(f"edges_{i}")) for i in range(arrays["masses"].ndim)]
        return cls(axes, arrays["masses"], constraints)


def just_inside(points: Array, constraints: Constraints) -> Array:
    return np.clip(points, np.nextafter(constraints.lower, np.inf), np.nextafter(constraints.upper, -np.inf))


def marginal(masses: Array, axis: int) -> Array:
    return masses.sum(axis=tuple(other for other in range(masses.ndim) if other != axis))


def points_of(axes: Sequence[Axis], cells: Array) -> Array:
    places = np.unravel_index(cells, [len(axis.values) for axis in axes])
    return np.column_stack([axis.values[place] for axis, place in zip(axes, places, strict=True)])
