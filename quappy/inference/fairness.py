"""Whether the bell curve at an interior mode is a fair sketch. Each test gives the elements at fault."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from quappy.approximations.approximation import Approximation
from quappy.approximations.gaussian import Gaussian
from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.objective import GroupedObjective, Objective
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import NO_ELEMENTS

_Z = float(special.ndtri(0.945))
_FALL = _Z**2 / 2  # That of a bell curve, at the ends of its 89% interval.

# In nats under the bell curve. The book's quap models reach 7, and a group of ten zero counts 17.
_EMPTY = 10.0
# Falls, in nats. In the book's quap models a scale falls by 0.77 or more, and any other element by 0.84.
_GENTLE, _VERY_GENTLE, _LEVEL = 0.8, 0.7, 0.4
_WIDEST = 1.4  # The true interval, as a multiple of the bell curve's. Those models' elements reach 1.25.
_DRAWS = 1000
# On large data a line is probed only if a point that moves every element at once is off by this many nats.
_SUSPICIOUS = 3.0
_CHEAP_CELLS = 2**19

_MANY = 10  # Elements.
_WEAKLY_KNOWN = 20  # Rows for each element.
_FAR, _VERY_FAR = 1.0, 2.0  # In sds: how far a mode may be from the mean, among weakly known elements and among any.
_PAIRS = 2


def crossing_bounds(gaussian: Gaussian) -> Array:
    """Those whose 89% interval crosses a bound."""
    constraints, at = gaussian.constraints, gaussian.constraints.bounded
    if not len(at):
        return at
    slack = np.minimum(gaussian.mean - constraints.lower, constraints.upper - gaussian.mean)
    return at[(slack < _Z * gaussian.sds)[at]]


@dataclass(frozen=True)
class IntervalEnds:
    elements: Array
    falls: Array
    """2 x elements: the log-density's fall to each end of the interval, with the others on their regression line."""

    @property
    def empty(self) -> Array:
        """Those with an end where the posterior has next to no density."""
        return self.elements[~(self.falls < _FALL + _EMPTY).all(axis=0)]

    @property
    def gentle(self) -> Array:
        """Those that may have a long tail."""
        return self.elements[self.falls.min(axis=0) < _GENTLE]

    @property
    def very_gentle(self) -> Array:
        return self.elements[self.falls.min(axis=0) < _VERY_GENTLE]

    @property
    def level(self) -> Array:
        """Those whose curvature may be that of a kink."""
        return self.elements[self.falls.max(axis=0) < _LEVEL]


def interval_ends(objective: Objective, gaussian: Gaussian, at_mode: float, rows: int) -> IntervalEnds:
    """Of the elements that are not eliminated. None are probed if that is dear, and nothing is suspicious."""
    cholesky = gaussian.cholesky
    elements = np.arange(len(gaussian.mean)) if cholesky.elimination is None else cholesky.elimination.rest
    if len(elements) * rows > _CHEAP_CELLS and not _is_suspicious(objective, gaussian, at_mode):
        elements = NO_ELEMENTS
    falls = np.empty((2, len(elements)))
    for some in blocks(len(elements), 32 * BLOCK_CELLS // len(gaussian.mean)):
        lines = gaussian.covariances_with(elements[some]) * (_Z / gaussian.sds[elements[some], None])
        falls[:, some] = at_mode - objective.log_density(gaussian.mean + np.concatenate([lines, -lines])).reshape(2, -1)
    return IntervalEnds(elements, falls)


def too_narrow(gaussian: Gaussian, posterior: Approximation, elements: Array) -> Array:
    """Those of the `elements` whose true 89% interval is much wider."""
    draws = posterior.sample(np.random.default_rng(0), _DRAWS)[:, elements]
    low, high = np.quantile(draws, special.ndtr([-_Z, _Z]), axis=0)
    return elements[high - low > _WIDEST * 2 * _Z * gaussian.sds[elements]]


def oblique_offsets(cholesky: Cholesky) -> Array:
    """Two opposite offsets that go two sds along every axis at once."""
    offset = cholesky.join(2 * _signs(cholesky.root.shape[1], 1) @ cholesky.root.T)
    return np.concatenate([offset, -offset])


def _is_suspicious(objective: Objective, gaussian: Gaussian, at_mode: float) -> bool:
    falls = at_mode - objective.log_density(gaussian.mean + gaussian.completed(oblique_offsets(gaussian.cholesky)))
    return not falls.max() < 2 * gaussian.cholesky.root.shape[1] + _SUSPICIOUS


def empty_ends_of_blocks(objective: GroupedObjective, gaussian: Gaussian) -> Array:
    """As `IntervalEnds.empty` for the eliminated elements, given the others. All labels are probed in one pass."""
    elimination = gaussian.cholesky.elimination
    if elimination is None:
        return NO_ELEMENTS
    local, roots = elimination.local, elimination.block_roots
    lines = _Z * (roots @ roots.mT) / np.linalg.norm(roots, axis=2, keepdims=True)
    points = np.tile(gaussian.mean, (1 + 2 * local.shape[1], 1))
    points[1:, local] += np.concatenate([lines, -lines], axis=1).swapaxes(0, 1)
    at_mode, *at_ends = objective.block_log_densities(points)
    is_fair = (at_mode - np.array(at_ends) < _FALL + _EMPTY).reshape(2, -1, len(local)).all(axis=0)
    return np.sort(local[~is_fair.T])


def pulled_modes(objective: Objective, gaussian: Gaussian, rows: int) -> Array:
    """Those whose mode many other elements pull far from their mean.

    To second order the mean is the mode plus Σ E[gradient], under the bell curve. Opposite points cancel the
    gradient's linear part, and over many elements a few pairs give the mean of its quadratic part.
    """
    size = len(gaussian.mean)
    is_weakly_known = size * _WEAKLY_KNOWN > rows
    # A scale's mode is about size / sqrt(2 rows) sds too low.
    if size < _MANY or not (is_weakly_known or size > _VERY_FAR * math.sqrt(rows)):
        return NO_ELEMENTS
    cholesky, step = gaussian.cholesky, 0.25
    offsets = gaussian.completed(cholesky.unwhiten(step * _signs(cholesky.rank, _PAIRS)))
    points = gaussian.mean + np.concatenate([offsets, -offsets, np.zeros((1, size))])
    *gradients, at_mode = (objective.gradient(point[None])[1][0] for point in points)
    expected = (np.mean(gradients, axis=0) - at_mode) / step**2
    for simplex in gaussian.constraints.with_spares:
        expected[simplex.elements] -= expected[simplex.elements[-1]]
    shifts = np.abs(gaussian.completed(cholesky.solve(expected))) / gaussian.sds
    if cholesky.elimination is not None:
        # A label's own shift rests on few others, so these few pairs do not measure it.
        shifts[cholesky.elimination.local] = 0
    return np.flatnonzero(~(shifts < (_FAR if is_weakly_known else _VERY_FAR)))


def _signs(size: int, count: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, size))
