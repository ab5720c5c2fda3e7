"""Gaussian processes: their kernels, and the points at which one is held.

A process is held at each distinct input, which is exact, or on a regular grid, between whose points it is cubic.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from quappy import limits
from quappy.arrays import Array
from quappy.distributions.family import POSITIVE, Argument
from quappy.errors import DataError
from quappy.graph.functions import exp, expm1
from quappy.graph.node import Node
from quappy.structures.covariance import Covariance
from quappy.structures.field import Field
from quappy.structures.formula import IDENTITY, Formula, matrix_slot, scalar_slot
from quappy.structures.markov import Markov, Transition

ARGUMENTS = (Argument("sigma", POSITIVE), Argument("length", POSITIVE))

# The share of the variance that is white noise. Without it, a smooth kernel's matrix is singular to rounding error.
JITTER = 1e-8

_STENCIL = 4
_FEW_SITES = 100


def _matern(smoothness: int, polynomial: Callable[[Node], Node]) -> Callable[[Node, Node], Node]:
    def correlation(distance: Node, length: Node) -> Node:
        scaled = distance * (math.sqrt(smoothness) / length)
        return polynomial(scaled) * exp(-scaled)

    return correlation


KERNELS: dict[str, Callable[[Node, Node], Node]] = {
    "rbf": lambda distance, length: exp(distance**2 * (-0.5 / length**2)),
    "matern12": lambda distance, length: exp(distance * (-1 / length)),
    "matern32": _matern(3, lambda scaled: 1 + scaled),
    "matern52": _matern(5, lambda scaled: 1 + scaled + scaled**2 / 3),
}

# On a line, matern12 is the Ornstein-Uhlenbeck process.
_ORNSTEIN_UHLENBECK = Transition(
    ARGUMENTS,
    variance=lambda sigma, length: sigma**2,
    step=lambda gap, sigma, length: (exp(-gap / length), sigma**2 * (JITTER**1.5 - expm1(-2 * gap / length))),
)


def is_markov(kernel: str, dimensions: int) -> bool:
    return kernel == "matern12" and dimensions == 1


def process_field(kernel: str, points: Array) -> Covariance | Markov:
    if is_markov(kernel, points.shape[1]):
        return Markov(on_one_series(points), _ORNSTEIN_UHLENBECK)
    return Covariance(kernel_formula(kernel), points, distances)


def on_one_series(points: Array) -> Array:
    return np.column_stack([np.zeros(len(points)), points])


@cache
def kernel_formula(kernel: str) -> Formula:
    sigma, length = scalar_slot(0), scalar_slot(1)
    return Formula(sigma**2 * (KERNELS[kernel](matrix_slot(0), length) + JITTER * IDENTITY), 1, 2)


def distances(left: Array, right: Array) -> list[Array]:
    distance = np.linalg.norm(left - right, axis=-1)
    return [distance == 0, distance]


@dataclass(frozen=True)
class Stencil:
    """Row i has the sum over k of ``weights[k, i]`` times the point ``codes[k, i]``. Or it has one point."""

    codes: Array
    weights: Array | None
    is_covered: Array
    """Other rows are new points, and their codes mean nothing."""


@dataclass(frozen=True)
class Points:
    coordinates: Array
    """Points x dimensions. A grid runs through its last dimension first."""
    counts: tuple[int, ...] = ()
    """The size of each dimension of a grid."""

    @classmethod
    def grid(cls, inputs: Array, spacing: float) -> "Points":
        """It reaches a step beyond the inputs, so that each has two points on either side."""
        axes = []
        for low, high in zip(inputs.min(axis=0), inputs.max(axis=0), strict=True):
            steps = grid_count(high - low, spacing) - (_STENCIL - 1)
            axes.append((low + high) / 2 + spacing * (np.arange(steps + _STENCIL - 1) - (steps + _STENCIL - 2) / 2))
        coordinates = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return cls(coordinates.reshape(-1, len(axes)), coordinates.shape[:-1])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Points":
        return cls(arrays["coordinates"], tuple(arrays["counts"]))

    def to_arrays(self) -> dict[str, Any]:
        return {"coordinates": self.coordinates, "counts": list(self.counts)}

    @property
    def spacing(self) -> float:
        return float((self.coordinates[-1, 0] - self.coordinates[0, 0]) / (self.counts[0] - 1))

    def stencil(self, inputs: Array) -> Stencil:
        if not self.counts:
            codes = pd.MultiIndex.from_arrays(self.coordinates.T).get_indexer(pd.MultiIndex.from_arrays(inputs.T))
            return Stencil(codes[None], None, codes >= 0)
        places = (inputs - self.coordinates[0]) / self.spacing
        counts = np.array(self.counts)
        first = np.clip(np.floor(places) - 1, 0, counts - _STENCIL).astype(np.intp)
        along = _lagrange(places - first)
        corners = list(product(range(_STENCIL), repeat=len(counts)))
        return Stencil(
            np.array([np.ravel_multi_index(tuple((first + corner).T), self.counts) for corner in corners]),
            np.array([reduce(np.multiply, (along[k][:, axis] for axis, k in enumerate(each))) for each in corners]),
            ((places >= 0) & (places <= counts - 1)).all(axis=1),
        )


def grid_count(extent: float, spacing: float) -> int:
    return max(math.ceil(extent / spacing), 1) + _STENCIL - 1


def interpolation_error(kernel: str, dimensions: int, spacing: float, lengths: Array) -> Array:
    """The sd of the process less its interpolation, in the middle of a cell of a grid, as a share of sigma."""
    middle = np.zeros((1, dimensions))
    cell = Points.grid(middle, spacing)
    stencil = cell.stencil(middle)
    assert stencil.weights is not None
    sites = np.vstack([cell.coordinates[stencil.codes[:, 0]], middle])
    contrast = np.append(stencil.weights[:, 0], -1)
    distance = distances(sites[:, None], sites[None])[1]
    (matrix,) = kernel_formula(kernel).value(0.0, distance)(1.0, np.asarray(lengths)[..., None, None])
    return np.sqrt(np.maximum(contrast @ matrix @ contrast, 0.0))


def conditional_process(
    field: Field,
    kernel: str,
    sites: Array,
    known: Callable[[Array], Array],
    arguments: Sequence[Any],
    noise: Callable[[Array], Array],
    *,
    is_joint: bool,
) -> Array:
    """As `Field.conditional`. A joint draw costs the cube of its sites, so many are read off a fine enough grid."""
    if not isinstance(field, Covariance):
        return field.conditional(on_one_series(sites), known, arguments, noise(sites), is_joint=is_joint)
    grid = _fine_grid(kernel, sites, float(np.min(arguments[1]))) if is_joint and len(sites) > _FEW_SITES else None
    if grid is None and is_joint and len(sites) > limits.DENSE_FIELD:
        raise DataError(
            f"A joint draw of a gp at {len(sites):,} new points is too large for memory: "
            f"the limit is {limits.DENSE_FIELD:,}.",
            remedy="Use fewer points at a time, or predict, which takes each row alone.",
        )
    if grid is None:
        return field.conditional(sites, known, arguments, noise(sites), is_joint=is_joint)
    positions = Points(field.sites).stencil(grid.coordinates)
    fresh = grid.coordinates[~positions.is_covered]
    values = known(np.maximum(positions.codes[0], 0))
    values[~positions.is_covered] = field.conditional(fresh, known, arguments, noise(fresh), is_joint=True)
    stencil = grid.stencil(sites)
    assert stencil.weights is not None
    return sum(values[codes] * weights[:, None] for codes, weights in zip(stencil.codes, stencil.weights, strict=True))


def _fine_grid(kernel: str, sites: Array, length: float) -> Points | None:
    """One that has under half as many points, and an error like the jitter's own."""
    extents = np.ptp(sites, axis=0)
    spacing = length / 4
    while math.prod(grid_count(extent, spacing) for extent in extents) < min(len(sites) / 2, limits.DENSE_FIELD):
        if interpolation_error(kernel, len(extents), spacing, length) < 2 * math.sqrt(JITTER):
            return Points.grid(sites, spacing)
        spacing /= 1.5
    return None


def _lagrange(places: Array) -> list[Array]:
    """The weights of the values at 0, 1, 2 and 3 in the cubic through them."""
    nodes = range(_STENCIL)
    return [reduce(np.multiply, [(places - j) / (k - j) for j in nodes if j != k]) for k in nodes]
