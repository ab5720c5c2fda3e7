"""One step of an explicit method, and one of a method for stiff systems. The last axis of every array is the lanes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from quappy.arrays import Array
from quappy.ode.sensitivities import Augmented

_FEW_LANES = 3  # Up to here, arithmetic on scalars is quicker than on arrays.
_SUBSTEPS = np.arange(2, 9)


@dataclass(frozen=True)
class Lanes:
    """The equations, with each lane's starting time and inputs."""

    equations: Augmented
    start: Array
    inputs: Array

    def take(self, lanes: Array | slice) -> "Lanes":
        return Lanes(self.equations, self.start[lanes], self.inputs[:, lanes])

    def times(self, elapsed: Array, step: Array, fractions: Array) -> Array:
        """Fractions x lanes. They stay just inside the step, at whose ends a rate may jump."""
        begin = self.start + elapsed
        times = begin + fractions[:, None] * step
        if not self.equations.system.uses_time:
            return times
        margin = 4 * np.spacing(np.abs(self.start) + elapsed + step)
        return np.clip(times, begin + margin, begin + step - margin)

    def rates(self) -> Callable[[Array, Array, Array], None]:
        """The function of (time, y, out) that writes the rates into `out`."""
        function = self.equations.rates
        if len(self.start) <= _FEW_LANES:
            inputs_by_lane = [tuple(inputs) for inputs in self.inputs.T]

            def lane_by_lane(time: Array, y: Array, out: Array) -> None:
                for lane, inputs in enumerate(inputs_by_lane):
                    out[:, lane] = function(time[lane], *inputs, *y[:, lane].flat)

            return lane_by_lane
        inputs = tuple(self.inputs)

        def all_at_once(time: Array, y: Array, out: Array) -> None:
            for component, rate in enumerate(function(time, *inputs, *y)):
                out[component] = rate

        return all_at_once

    def jacobian(self, elapsed: Array, y: Array, step: Array) -> Array:
        """Lanes x states x states, at the beginning of a step. It only steers, so an undefined entry may count as 0."""
        states = self.equations.states
        (time,) = self.times(elapsed, step, np.zeros(1))
        entries = stacked(self.equations.jacobian(time, *self.inputs, *y[:states]), len(time))
        return np.where(np.isfinite(entries), entries, 0.0).T.reshape(-1, states, states)


def stacked(values: tuple[Array, ...], lanes: int) -> Array:
    """Values x lanes, where some values are the same for all lanes."""
    out = np.empty((len(values), lanes))
    for row, value in enumerate(values):
        out[row] = value
    return out


class Stepper(NamedTuple):
    step: Callable[[Lanes, Array, Array, Array], tuple[Array, Array]]
    """From (lanes, elapsed time, y, step size) to the new y and the size of its error."""
    order: int
    """The error goes as the step size to this power."""


@cache
def _tableau() -> tuple[list[Array], Array, Array]:
    """Weights on (y, h k1, h k2, ...) for each stage; the stages' times; and weights for the result and two errors."""
    from scipy.integrate import DOP853

    stages = [np.append(1.0, row[:number]) for number, row in enumerate(DOP853.A)]
    return stages, DOP853.C, np.array([[1.0, *DOP853.B], [0.0, *DOP853.E5[:-1]], [0.0, *DOP853.E3[:-1]]])


def _dormand_prince(lanes: Lanes, elapsed: Array, y: Array, step: Array) -> tuple[Array, Array]:
    """The Runge-Kutta method of order 8. SciPy has its coefficients, but would give all lanes one step size."""
    stages, fractions, results = _tableau()
    rates = lanes.rates()
    terms = np.empty((1 + len(stages), *y.shape))
    terms[0] = y
    flat = terms.reshape(len(terms), -1)
    for weights, time, out in zip(stages, lanes.times(elapsed, step, fractions), terms[1:], strict=True):
        rates(time, weights.dot(flat[: len(weights)]).reshape(y.shape), out)
        out *= step
    combined = results.dot(flat).reshape(-1, *y.shape)
    fifth, third = np.abs(combined[1:])
    # Estimates of order h^6 and h^4 make one of order h^8.
    return combined[0], fifth * (fifth / (fifth + 0.1 * third + 1e-300))


def _extrapolated_euler(lanes: Lanes, elapsed: Array, y: Array, step: Array) -> tuple[Array, Array]:
    """Linearly implicit Euler steps, y += (I - hJ)⁻¹ h f, of several sizes h, extrapolated to h = 0.

    Its order holds for any matrix J, so the states' own Jacobian serves their sensitivities too.
    """
    states = lanes.equations.states
    rates = lanes.rates()
    sizes = (step / _SUBSTEPS[:, None])[..., None, None]
    matrices = np.eye(states) - sizes * lanes.jacobian(elapsed, y, step)
    # One singular matrix would raise for all lanes. With NaN, its own lane tries a shorter step.
    is_regular = (np.abs(np.linalg.det(matrices)) > 0)[..., None, None]
    solvers = np.linalg.inv(np.where(is_regular, matrices, np.eye(states))) * np.where(is_regular, sizes, np.nan)
    changes = np.zeros((len(_SUBSTEPS), *y.shape))
    out = np.empty(y.shape)
    for count, solver, change in zip(_SUBSTEPS, solvers, changes, strict=True):
        for time in lanes.times(elapsed, step, np.arange(1, count + 1) / count):
            rates(time, y + change, out)
            change += np.einsum("lij,djl->dil", solver, out.reshape(-1, states, len(step))).reshape(y.shape)
    best, error = np.tensordot(_extrapolation(), changes, 1)
    return y + best, np.abs(error)


@cache
def _extrapolation() -> Array:
    """Lagrange's weights for h = 0, and how they differ from those that leave out the largest h."""

    def weights(counts: Array) -> list[float]:
        return [float(np.prod(count / (count - counts[counts != count]))) for count in counts]

    best = np.array(weights(_SUBSTEPS))
    return np.array([best, best - [0.0, *weights(_SUBSTEPS[1:])]])


EXPLICIT = Stepper(_dormand_prince, 8)
STIFF = Stepper(_extrapolated_euler, len(_SUBSTEPS))
