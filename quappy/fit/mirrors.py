"""Mirror images of a mode, such as a flipped sign or swapped components. They predict alike, so they are one mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, islice

import numpy as np

from quappy.arrays import Array
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.fit.compiled_problem import CompiledProblem
from quappy.inference.mirror_side import Side
from quappy.starts.mixture_symmetry import Exchangeable, exchangeable

_SAMPLE_ROWS = 300
_ROUNDING = 1e-7
# The root of the summed squares of the rows' differences in log-likelihood. It is about a distance in sds.
_ALIKE = 1.0
_MOST_FLIP_CELLS = 2**21
_MOST_FLIPS = 2048


@dataclass(frozen=True)
class Mirrors:
    problem: CompiledProblem
    point: Array
    """Any point that has a density."""

    @cached_property
    def _terms(self) -> list[RowTerm]:
        return [subsample(term, _SAMPLE_ROWS) for term in self.problem.full_terms if isinstance(term, RowTerm)]

    def _distances(self, point: Array, others: Array) -> Array:
        """How differently the others predict."""
        points, total = np.vstack([point, others]), np.zeros(len(others))
        for term in self._terms:
            values = term.row_log_densities(points)
            total += np.square(values[1:] - values[0]) @ (np.ones(term.size) if term.weights is None else term.weights)
        return np.sqrt(total)

    def are_images(self, point: Array, other: Array) -> bool:
        """Whether two modes predict alike, though the data rules out the way between them."""
        to_other, to_middle = self._distances(point, np.array([other, (point + other) / 2]))
        return bool(to_other < _ALIKE and not to_middle < _ALIKE and not self._straddle(point, other))

    def _straddle(self, point: Array, other: Array) -> bool:
        """Whether they predict on opposite sides of the data, which a symmetric likelihood does not show."""
        for each in self.problem.residuals:
            first, second = np.broadcast_to(
                each.target - each.location(np.array([point, other])), (2, len(each.target))
            )
            if first @ second < -_ROUNDING * (each.target @ each.target):
                return True
        return False

    @cached_property
    def _flips(self) -> list[Array]:
        """The smallest sets of parameters whose signs can change together, with no change to a row or the prior."""
        layout, constraints = self.problem.model.layout, self.problem.constraints
        is_signed = constraints.lower == -constraints.upper
        names = [name for name, each in layout.parameters.items() if is_signed[each.elements].all()]
        if self.problem.is_linear or not names:
            return []
        sets = (chosen for count in range(1, len(names) + 1) for chosen in combinations(names, count))
        own = np.array([layout.mask([name]) for name in names])
        chosen = np.array([[name in each for name in names] for each in islice(sets, self._affordable_flips)])
        masks = chosen @ own
        # An element at 0 is its own image, so the test is made a little away from the mode.
        u = constraints.unconstrain(self.point)
        point = constraints.constrain(u + np.where(is_signed, 1e-3 * (np.abs(u) + 1e-3), 0))
        flipped = np.where(masks, -point, point)
        candidates = np.flatnonzero(self._distances(point, flipped) < _ROUNDING)
        if not len(candidates):
            return []
        at_point, *values = self.problem.objective.log_density(np.vstack([point, flipped[candidates]]))
        is_symmetric = np.abs(np.array(values) - at_point) < _ROUNDING * (1 + abs(at_point))
        # A parameter that no row depends on is merely symmetric, and keeps both its signs.
        matters = ~(self._distances(point, np.where(masks[candidates], point + 1, point)) < _ROUNDING)
        flips: list[Array] = []
        for mask, is_mirror in zip(masks[candidates[is_symmetric]], matters[is_symmetric], strict=True):
            if not any((mask & other).any() for other in flips):
                flips.append(mask if is_mirror else mask & False)
        return [mask for mask in flips if mask.any()]

    @property
    def _affordable_flips(self) -> int:
        return int(np.clip(_MOST_FLIP_CELLS // len(self.point), 8, _MOST_FLIPS))

    def _loadings(self, flip: Array) -> Array:
        """The flipped elements whose sign is reported: all but those of the longest parameter, its effects."""
        flipped = [each for each in self.problem.model.layout.parameters.values() if flip[each.start]]
        longest = max(reversed(flipped), key=lambda each: each.size)
        return np.concatenate([each.elements for each in flipped if each is not longest or len(flipped) == 1])

    @cached_property
    def _components(self) -> list[Exchangeable]:
        return exchangeable(self.problem.model, self.problem.objective, self.point)

    def folded(self, point: Array) -> Array:
        """The image in which a mixture's components increase, and the first loading of each flip is positive."""
        return self._folded(point, [np.arange(len(point)) == self._loadings(flip)[0] for flip in self._flips])

    def _folded(self, points: Array, positives: Sequence[Array]) -> Array:
        """`positives` has, for each flip, the weights of a sum that is to be positive."""
        for components in self._components:
            points = components.ordered(points)
        for flip, weights in zip(self._flips, positives, strict=True):
            points = np.where(flip & (points @ weights < 0)[..., None], -points, points)
        return points

    def kept_side(self, point: Array, variances: Array, images: Sequence[tuple[Array, Array]]) -> Side | None:
        """Around a folded mode. `images` are its other mirror images, with their variances."""
        if not (self._flips or self._components or images):
            return None
        # The first loading alone may be too near 0 to tell the images apart.
        positives = np.zeros((len(self._flips), len(point)))
        for weights, at in zip(positives, map(self._loadings, self._flips), strict=True):
            weights[at] = point[at] / variances[at] if point[at].any() else at == at[0]
        normals = np.reshape([(point - image) / (variances + own) for image, own in images], (-1, len(point)))
        middles = np.reshape([(point + image) / 2 for image, _ in images], normals.shape)
        return Side(partial(self._folded, positives=list(positives)), normals, np.vecdot(normals, middles))
