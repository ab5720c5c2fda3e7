"""Variable projection (Golub and Pereyra): least squares for the elements that a curve is linear in.

With mean = offset(θ) + basis(θ) β, the best β follows from θ. That leaves fewer elements to guess, and straightens the
long valleys along which an amplitude trades off against a rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.graph.derivative import gradients
from quappy.graph.node import Node
from quappy.language.leaves import parameters_in
from quappy.model.model import Model
from quappy.starts.residuals import Residuals

_MOST_ELEMENTS = 16  # Of either kind. A step costs the product of the two counts in evaluations of the curve.
_RIDGE = 1e-13  # Keeps equal columns of unit length solvable.
_STEPS = 25
_DIFFERENCE = 1e-6  # Relative. Projected residuals are good to about the square of this.
_FIRST_DAMPING, _DAMPING_FACTOR = 1e-2, 8.0
_SETTLED = 1e-6  # A relative gain in the sum of squares that Newton's method can be left to make,
_UNDAMPED = 1e-9  # unless damping above this may be what keeps a step from following a narrow valley.


@dataclass(frozen=True)
class Projection:
    model: Model
    residuals: Residuals
    linear: Array
    nonlinear: Array

    def projected(self, points: Array) -> Array:
        """With the linear elements at their least-squares values, which may be out of bounds."""
        return self._solved(points)[0]

    def polished(self, points: Array) -> Array:
        """Levenberg-Marquardt steps on the projected residuals, for all points at once."""
        points, errors = self._solved(points)
        damping = np.full(len(points), _FIRST_DAMPING)
        active = np.arange(len(points))
        for _ in range(_STEPS):
            trials = points[active]
            trials[:, self.nonlinear] += _least_squares(
                self._jacobian(trials, errors[active]), -errors[active], damping[active, None, None]
            )
            trials, trial_errors = self._solved(trials)
            gain = 1 - np.vecdot(trial_errors, trial_errors) / np.vecdot(errors[active], errors[active])
            is_better = (gain > 0) & self.model.constraints.contains(trials)
            points[active[is_better]] = trials[is_better]
            errors[active[is_better]] = trial_errors[is_better]
            damping[active] *= np.where(is_better, 1 / _DAMPING_FACTOR, _DAMPING_FACTOR)
            is_held_back = is_better & (damping[active] > _UNDAMPED)
            active = active[is_held_back | ~(np.abs(gain) < _SETTLED)]
            if not len(active):
                break
        return points

    def _jacobian(self, points: Array, errors: Array) -> Array:
        """Points x nonlinear elements x rows, by forward differences."""
        count = len(self.nonlinear)
        steps = _DIFFERENCE * np.where(points == 0, 1.0, points)[:, self.nonlinear]
        moved = np.repeat(points[:, None], count, axis=1)
        moved[:, np.arange(count), self.nonlinear] += steps
        moved_errors = self._solved(moved.reshape(-1, points.shape[1]))[1].reshape(len(points), count, -1)
        return (moved_errors - errors[:, None]) / steps[..., None]

    def _solved(self, points: Array) -> tuple[Array, Array]:
        """The projected points, and points x rows of their residuals."""
        target, count = self.residuals.target, len(self.linear)
        points = points.copy()
        errors = np.empty((len(points), len(target)))
        for some in blocks(len(points), 4 * BLOCK_CELLS // ((count + 1) * max(len(target), points.shape[1]))):
            # The curve at β = 0 is the offset, and at each unit vector it adds one row of the basis.
            probes = np.repeat(points[some, None], count + 1, axis=1)
            probes[..., self.linear] = np.eye(count + 1, count, -1)
            curves = self.residuals.location(probes.reshape(-1, points.shape[1]))
            curves = np.broadcast_to(curves, (probes[..., 0].size, len(target))).reshape(len(probes), count + 1, -1)
            basis = curves[:, 1:] - curves[:, :1]
            unexplained = target - curves[:, 0]
            coefficients = _least_squares(basis, unexplained, 0.0)
            points[some, self.linear] = coefficients
            errors[some] = unexplained - (coefficients[:, None] @ basis)[:, 0]
        return points, errors


def projection_of(model: Model, residuals: Sequence[Residuals]) -> Projection | None:
    """For the first likelihood whose location is a curve with few elements."""
    for each in residuals:
        location = each.density.arguments[each.density.family.main]
        if not isinstance(location, Node) or location.degree <= 1 or len(each.target) == 1:
            continue
        is_linear = model.layout.mask(_linear_parameters(location))
        is_used = model.layout.mask(leaf.name for leaf in parameters_in([location]))
        for transform in model.constraints.all_joint:
            is_used[transform.elements] = False
        linear, nonlinear = np.flatnonzero(is_used & is_linear), np.flatnonzero(is_used & ~is_linear)
        if 0 < len(linear) <= _MOST_ELEMENTS and 0 < len(nonlinear) <= _MOST_ELEMENTS:
            return Projection(model, each, linear, nonlinear)
    return None


def _linear_parameters(location: Node) -> list[str]:
    """A set in which it is jointly linear: no derivative in one of them depends on any of them."""
    (derivatives,) = gradients([location])
    depends_on: dict[str, set[str]] = {}
    for variable, derivative in derivatives.items():
        for leaf in parameters_in([variable]):
            depends_on.setdefault(leaf.name, set()).update(other.name for other in parameters_in([derivative]))
    chosen: list[str] = []
    for name, others in depends_on.items():
        if others.isdisjoint([name, *chosen]):
            chosen.append(name)
    return chosen


def _least_squares(basis: Array, target: Array, damping: Array | float) -> Array:
    """For each point, β that minimises |target - β basis|² + damping |lengths β|². Overflowing rows get 0."""
    lengths = np.sqrt(np.vecdot(basis, basis))
    is_usable = np.isfinite(lengths) & (lengths > 0)
    lengths = np.where(is_usable, lengths, 1.0)
    unit = np.where(is_usable[..., None], basis, 0.0) / lengths[..., None]
    gram = unit @ unit.mT + (_RIDGE + damping) * np.eye(basis.shape[1])
    return np.linalg.solve(gram, unit @ target[..., None])[..., 0] / lengths
