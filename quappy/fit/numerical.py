"""A log-density that is a Python function. This is the one place where derivatives are numerical."""

from collections.abc import Callable, Iterator

import numpy as np

from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.density.objective import Expansion
from quappy.linalg.curvature import Curvature
from quappy.transforms.constraints import NO_ELEMENTS, Constraints

Function = Callable[[Array], float]

# Steps are as long as lowers the log-density by this much, whatever the units: about a tenth of an sd.
_FALL = 0.01
_FIRST_STEP = 1e-2  # Of the start value, or of 1.
_ROUNDING = 1e-7  # Of the log-density: a smaller fall would leave a second difference too few digits.
_LEEWAY = 4  # A fall within this factor of the one that is wanted will do.
_RETREAT = 8  # By this factor, from a step that leaves the function's domain.
_MOST_TRIALS = 30  # Each changes a step up to tenfold, which covers any units.
_FORWARD_SHARE = 1e-2  # Of a step. A forward difference is then off by a thousandth of the slope at one sd.
_SCATTERED, _MOST_STARTS = 64, 4
_BACKWARD_SHARE = 0.05  # Of the way back to the mode: short enough to stay on the far side of a valley.
_FARTHEST_DRAW = 6  # In sds.


def densities(function: Function, points: Array) -> Array:
    return np.array([function(point) for point in points])


def has_density(function: Function, points: Array) -> Array:
    return np.isfinite(densities(function, points))


def nears_an_edge(function: Function, gaussian: Gaussian) -> bool:
    """A function has no stated bounds, and is too slow to ask about every draw without a reason."""
    reach = _FARTHEST_DRAW * np.vstack([gaussian.cholesky.root.T, gaussian.covariance() / gaussian.sds[:, None]])
    return not has_density(function, gaussian.mean + np.vstack([reach, -reach])).all()


class NumericalProblem:
    """It is its own objective."""

    subsample_objective = larger_subsample = None
    straight, is_linear, is_wide = NO_ELEMENTS, False, True
    cost = 2**15  # A Python call is as dear as many rows.

    def __init__(self, function: Function, constraints: Constraints, start: Array) -> None:
        self.function = function
        self.constraints = constraints
        self.start = start
        self.objective = self
        self.has_flat_prior = np.ones(constraints.size, bool)
        self._steps = _FIRST_STEP * np.where(start == 0, 1.0, np.abs(start))

    def first_starts(self) -> Iterator[Array]:
        yield self.start

    def further_starts(self, peak: Array | None) -> Iterator[Array]:
        if peak is None and np.isfinite(self.function(self.start)):
            from scipy.optimize import minimize

            # A simplex needs no derivatives, so it gets past edges that stop Newton's method.
            yield minimize(lambda x: np.nan_to_num(-self.function(x), nan=np.inf), self.start, method="Nelder-Mead").x
        elif peak is not None:
            yield from self._across_valleys(peak)

    def _across_valleys(self, peak: Array) -> Iterator[Array]:
        """The highest of many scattered points from which the density falls on the way back to the peak."""
        rng = np.random.default_rng(0)
        shape = (_SCATTERED, len(peak))
        # From a few sds to several times the values themselves.
        sds = self._steps / np.sqrt(_FALL)
        widths = np.geomspace(3 * sds, 3 * (np.abs(peak) + np.abs(self.start) + 10 * sds), _SCATTERED)
        is_moved = rng.random(shape) < np.where(rng.random((_SCATTERED, 1)) < 0.5, 1.0, 1 / len(peak))
        points = np.vstack([-peak, peak + is_moved * widths * rng.standard_normal(shape)])
        values = np.nan_to_num(self.log_density(points), nan=-np.inf, neginf=-np.inf)
        order = np.argsort(-values)[: np.isfinite(values).sum()]
        nearer = self.log_density(points[order] + _BACKWARD_SHARE * (peak - points[order]))
        halfway = self.log_density((points[order] + peak) / 2)
        yield from points[order[np.minimum(nearer, halfway) < values[order] - 1e-6][:_MOST_STARTS]]

    def softened(self, softness: float) -> None:
        return None

    def independent_blocks(self) -> None:
        return None

    def collapsed(self, point: Array) -> Array:
        return NO_ELEMENTS

    def log_density(self, points: Array) -> Array:
        return densities(self.function, points)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """By forward differences. A sampler is exact with any gradient, and only slower with a rough one."""
        values = self.log_density(points)
        steps = _FORWARD_SHARE * self._steps
        moved = [self.log_density(points + step) for step in np.diag(steps)]
        return values, np.nan_to_num((np.transpose(moved) - values[:, None]) / steps, posinf=0, neginf=0)

    def hessian(self, point: Array) -> Expansion:
        from scipy.differentiate import hessian, jacobian

        value, size = self.function(point), len(point)
        if not np.isfinite(value):
            return Expansion(value, np.zeros(size), Curvature(np.eye(size)))
        steps = self._steps = np.array([self._step(point, value, element) for element in range(size)])
        known: dict[bytes, float] = {}

        def scaled(offsets: Array) -> Array:
            def one(offset: Array) -> float:
                if (key := offset.tobytes()) not in known:
                    known[key] = self.function(point + steps * offset) - value
                return known[key]

            return np.apply_along_axis(one, 0, offsets)

        gradient = jacobian(scaled, np.zeros(size), maxiter=1, order=4, initial_step=0.5).df / steps
        curvature = -hessian(scaled, np.zeros(size), maxiter=1, order=4, initial_step=0.5).ddf / steps / steps[:, None]
        return Expansion(value, gradient, Curvature((curvature + curvature.T) / 2))

    def _step(self, point: Array, value: float, element: int) -> float:
        wanted = max(_FALL, _ROUNDING * abs(value))
        step = float(self._steps[element])
        longest = np.inf
        for _ in range(_MOST_TRIALS):
            offset = np.where(np.arange(len(point)) == element, step, 0.0)
            fall = abs(2 * value - self.function(point + offset) - self.function(point - offset))
            if not np.isfinite(fall):
                step = longest = step / _RETREAT
            elif fall > _LEEWAY * wanted or (fall < wanted / _LEEWAY and step < longest):
                step = min(step * float(np.clip(np.sqrt(wanted / max(fall, 1e-300)), 0.1, 10)), longest)
            else:
                break
        return step
