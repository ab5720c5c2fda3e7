"""Draws of a posterior with very many elements, each element made only when it is asked for.

Given the few elements that all rows share, each label's effects are independent of the others'. Their noise is a hash
of the element and the draw, in place of the next number of a stream, so an element is the same alone as with all.
The elements of a field depend on one another, so they are all made once any is asked for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.mixture import Mixture
from quappy.approximations.skewed import skewed
from quappy.approximations.truncation import expected_violations
from quappy.approximations.weighted_draws import WeightedDraws, resample
from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.linalg.block_diagonal import BlockFactor
from quappy.linalg.cholesky import Elimination
from quappy.model.model import Model
from quappy.options import check_output
from quappy.transforms.constraints import Constraints
from quappy.transforms.transform import JointTransform

_FEWEST_ELEMENTS = 500  # With fewer, ten thousand whole draws take a moment.
_FEWEST_STORED = 4000  # Draws that exist already are only copied, which with fewer elements takes under 32 MB.
MOST_SHARED = 2000  # The elements that all rows share are drawn whole, and kept.
_MOST_VIOLATIONS = 0.5  # Of a bell curve's bounds. Rejection then keeps at least half of the draws.
_FIELD_CELLS = 2**19  # Enough draws at once to repay a pass through a sparse factor.
_BATCH = 1000  # Fixed, so that draw i does not depend on how many are wanted.


class OnDemand(Protocol):
    """Stands in for an array of elements x draws that is only indexed by elements."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def __getitem__(self, elements: Array) -> Array: ...

    def during(self, draws: slice) -> Self: ...


def drawing_on_demand(
    approximation: Approximation, model: Model
) -> Callable[[np.random.Generator, int], OnDemand] | None:
    """A function from a generator and a number of draws to those draws, where that is possible and worthwhile."""
    if model.layout.size < _FEWEST_ELEMENTS:
        return None
    match approximation if model.layout.size >= _FEWEST_STORED else None:
        case WeightedDraws(points=points, weights=weights):
            return lambda rng, n: _Stored(points.T, _resampled(rng, weights, n))
        case Chains(points=points):
            return lambda rng, n: _Stored(points, _resampled(rng, np.ones(points.shape[1]), n))
    if any(density.risks for density in (*model.spec.likelihoods, *model.spec.priors)):
        return None
    mixture = _as_mixture(approximation)
    return _Blocks(mixture).draws if mixture is not None and _can_wait(mixture) else None


@dataclass(frozen=True)
class _Stored:
    points: Array
    order: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.points), len(self.order)

    def __getitem__(self, elements: Array) -> Array:
        return self.points[_positions(elements, len(self.points))[..., None], self.order]

    def during(self, draws: slice) -> Self:
        return replace(self, order=self.order[draws])


def _positions(elements: Array | slice, size: int) -> Array:
    return np.arange(*elements.indices(size)) if isinstance(elements, slice) else np.asarray(elements)


def _resampled(rng: np.random.Generator, weights: Array, n: int) -> Array:
    return np.concatenate([resample(rng, weights, _BATCH) for _ in blocks(n, _BATCH)])[:n]


def _as_mixture(approximation: Approximation) -> Mixture | None:
    if not isinstance(approximation, Gaussian):
        return approximation if isinstance(approximation, Mixture) else None
    mean, cholesky, constraints = approximation.mean, approximation.cholesky, approximation.constraints
    if constraints.with_spares or expected_violations(mean, cholesky, constraints) > _MOST_VIOLATIONS:
        return None
    skews = np.zeros((1, cholesky.rank - cholesky.root.shape[1]))
    plain = constraints.keeping_plain(np.arange(len(mean)))
    return Mixture(np.ones(1), mean[None], [cholesky], skews, np.zeros((1, 0, len(mean))), plain)


def _can_wait(mixture: Mixture) -> bool:
    """Whether no constraint could refuse a whole draw for the sake of an eliminated element."""
    elimination, constraints = mixture.factors[0].elimination, mixture.constraints
    if elimination is None or len(elimination.rest) > MOST_SHARED:
        return False
    joint = _joint_beside(elimination, constraints)
    checked = [np.intersect1d(constraints.bounded, constraints.plain), *(each.elements for each in joint)]
    return bool(np.isin(np.concatenate(checked), elimination.rest).all())


def _joint_beside(elimination: Elimination, constraints: Constraints) -> list[JointTransform]:
    """All the joint constraints but the sums of an eliminated field, which its factor keeps at 0."""
    return [t for t in constraints.all_joint if t.kind != "sum_to_zero" or t.elements[0] in elimination.rest]


class _Blocks:
    """A mixture with eliminated elements: a block of them for each label, or a field."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.eliminations: Sequence[Elimination] = [f.elimination for f in mixture.factors if f.elimination is not None]
        local, self.rest = self.eliminations[0].local, self.eliminations[0].rest
        self.local = local.ravel()
        self.width = local.shape[1] if isinstance(self.eliminations[0].factor, BlockFactor) else None
        self.places = np.empty(mixture.constraints.size, np.intp)
        """Each element's position among the eliminated ones, or the complement of its position among the rest."""
        self.places[local.ravel()] = np.arange(local.size)
        self.places[self.rest] = ~np.arange(len(self.rest))
        whole = mixture.constraints
        joint = [transform.within(self.rest) for transform in _joint_beside(self.eliminations[0], whole)]
        plain = np.flatnonzero(np.isin(self.rest, whole.plain))
        self.constraints = Constraints(whole.lower[self.rest], whole.upper[self.rest], joint, plain)
        self.is_bounded = bool(np.isin(local, whole.bounded).any())
        self.is_skewed = bool(mixture.skews.any())

    def draws(self, rng: np.random.Generator, n: int) -> "_Drawn":
        key = rng.integers(2**64, dtype=np.uint64)
        batches: list[tuple[Array, ...]] = []
        while sum(len(batch[0]) for batch in batches) < n:
            batches.append(self._shared(rng))
        return _Drawn(self, key, np.arange(n), *(np.concatenate(parts)[:n] for parts in zip(*batches, strict=True)))

    def _shared(self, rng: np.random.Generator) -> tuple[Array, ...]:
        mixture = self.mixture
        chosen = rng.choice(len(mixture.weights), _BATCH, p=mixture.weights)
        hyper = rng.standard_normal((_BATCH, mixture.spreads.shape[1]))
        noise = rng.standard_normal((_BATCH, mixture.factors[0].root.shape[1]))
        offsets = np.empty((_BATCH, len(self.rest)))
        for component in np.unique(chosen):
            offsets[chosen == component] = noise[chosen == component] @ mixture.factors[component].root.T
        values = self.constraints.constrain(self.centres(self.rest, chosen, hyper).T + offsets)
        is_allowed = self.constraints.contains(values)
        return chosen[is_allowed], hyper[is_allowed], offsets[is_allowed], values[is_allowed]

    def centres(self, elements: Array, chosen: Array, hyper: Array) -> Array:
        """Elements x draws, given each draw's component and hyperparameters."""
        centres = self.mixture.centres[:, elements].T[:, chosen]
        for axis, noise in enumerate(hyper.T):
            centres += self.mixture.spreads[:, axis, elements].T[:, chosen] * noise
        return centres


@dataclass(frozen=True)
class _Drawn:
    """The shared part of each draw. Its arrays have the draws first."""

    blocks: _Blocks
    key: np.uint64
    numbers: Array
    chosen: Array
    hyper: Array
    offsets: Array
    """Of the elements that were not eliminated, from their centre."""
    rest: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks.places), len(self.numbers)

    def during(self, draws: slice) -> "_Drawn":
        arrays = (self.numbers, self.chosen, self.hyper, self.offsets, self.rest)
        return _Drawn(self.blocks, self.key, *(each[draws] for each in arrays))

    def __getitem__(self, elements: Array) -> Array:
        elements = _positions(elements, len(self.blocks.places))
        wanted = elements.ravel()
        places = self.blocks.places[wanted]
        values = np.empty((len(wanted), len(self.numbers)))
        values[places < 0] = self.rest[:, ~places[places < 0]].T
        local = np.flatnonzero(places >= 0)
        if self.blocks.width is None and len(local):
            values[local] = self._field[places[local]]
            return values.reshape(*elements.shape, len(self.numbers))
        for some in blocks(len(local), BLOCK_CELLS // len(self.numbers)):
            values[local[some]] = self._local(wanted[local[some]], places[local[some]])
        return values.reshape(*elements.shape, len(self.numbers))

    @cached_property
    def _components(self) -> tuple[Array, list[tuple[Elimination, Array, Array]]]:
        """Each draw's position among the components that occur, and for each of those its draws and their offsets."""
        present, positions = np.unique(self.chosen, return_inverse=True)
        draws = [np.flatnonzero(self.chosen == component) for component in present]
        eliminations = [self.blocks.eliminations[component] for component in present]
        return positions, [(each, own, self.offsets[own].T) for each, own in zip(eliminations, draws, strict=True)]

    @cached_property
    def _field(self) -> Array:
        """All the eliminated elements x draws."""
        mixture, elements = self.blocks.mixture, self.blocks.local
        check_output(len(self.numbers), len(elements), "Ask for fewer draws with n=.")
        values = np.empty((len(self.numbers), len(elements)))
        for elimination, own, offsets in self._components[1]:
            component = self.chosen[own[0]]
            centre, spreads = mixture.centres[component, elements], mixture.spreads[component][:, elements]
            for some in blocks(len(own), _FIELD_CELLS // len(elements)):
                noise = hashed_normals(self.key, np.arange(elimination.factor.rank), self.numbers[own[some]]).T
                if self.blocks.is_skewed:
                    noise = skewed(noise, mixture.skews[component])
                shared = self.hyper[own[some]] @ spreads - (elimination.regression @ offsets[:, some]).T
                values[own[some]] = self._bounded(elements, centre + shared + elimination.factor.unwhiten(noise))
        return values.T

    def _bounded(self, elements: Array, coordinates: Array) -> Array:
        """From draws x coordinates."""
        if not self.blocks.is_bounded:
            return coordinates
        constraints = self.blocks.mixture.constraints
        return Constraints(constraints.lower[elements], constraints.upper[elements]).constrain(coordinates)

    def _local(self, elements: Array, places: Array) -> Array:
        mixture, width = self.blocks.mixture, self.blocks.width
        assert width is not None
        positions, components = self._components
        values = self.blocks.centres(elements, self.chosen, self.hyper)
        for elimination, own, offsets in components:
            values[:, own] -= elimination.regression[places] @ offsets
        labels, within = np.divmod(places, width)
        roots = np.array([elimination.block_roots[labels, within] for elimination, _, _ in components])
        for column in range(width):
            cells = labels * width + column
            noise = hashed_normals(self.key, cells, self.numbers)
            if self.blocks.is_skewed:
                noise = skewed(noise, mixture.skews[:, cells].T[:, self.chosen])
            values += roots[:, :, column].T[:, positions] * noise
        return self._bounded(elements, values.T).T


def hashed_normals(key: np.uint64, cells: Array, draws: Array) -> Array:
    """Cells x draws of independent standard normals: SplitMix64 at a place of its stream, and then Box and Muller."""
    gamma = np.uint64(0x9E3779B97F4A7C15)
    bits = ((cells.astype(np.uint64) << 32) * gamma + key)[:, None] + draws.astype(np.uint64) * gamma
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    bits ^= bits >> 31
    # Single precision is ample for noise, and its cosine is several times as fast.
    radius, angle = (half.astype(np.uint32).astype(np.float32) for half in (bits >> 32, bits))
    return (np.sqrt(-2 * np.log((radius + 0.5) * 2.0**-32)) * np.cos(angle * (2 * np.pi * 2.0**-32))).astype(float)
