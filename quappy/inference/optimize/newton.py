"""Climb from one start by damped Newton steps. Lengths are in posterior sds, so units do not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf, sqrt

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Expansion
from quappy.density.unconstrained import Unconstrained
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import NO_ELEMENTS

_IDLE = 1e-4  # A step this short gains nothing, however far it goes in the model's units.
_MOST_IDLE_STEPS = 60
_SHORTER = 0.5 ** np.arange(1, 9)
_LONGER = 2.0 ** np.arange(1, 7)
_SPIKE_DEPTH = {"one bound": 70.0, "two bounds": 30.0}  # Further in, a logistic rounds to its upper end.


class End(Enum):
    """How a climb ended."""

    PEAK = auto()
    BOUND = auto()
    KINK = auto()
    SPIKE = auto()
    RIDGE = auto()
    RUNAWAY = auto()
    STUCK = auto()
    NO_DENSITY = auto()
    KNOWN = auto()


@dataclass(slots=True)
class Optimum:
    end: End
    u: Array
    log_density: float
    expansion: Expansion
    factor: Cholesky | None = None
    suspects: Array = field(default_factory=lambda: NO_ELEMENTS)
    is_doubtful: bool = False
    """Whether the curvature may mislead, as over flat ground, where rounding can pass for it."""
    is_gaining: bool = False
    """Whether it ran out of steps while they still gained."""


def newton(
    unconstrained: Unconstrained,
    u: Array,
    *,
    free: Array | None = None,
    known: Sequence[Optimum] = (),
    tolerance: float = 1e-6,
    iterations: int = 300,
    is_quadratic: bool = False,
) -> Optimum:
    """Maximise over the `free` elements. Give up on entering the basin of a `known` peak.

    If the density `is_quadratic`, its curvature is factorised once.
    """
    origin, here = u, unconstrained.hessian(u)
    if not here.is_finite:
        return Optimum(End.NO_DENSITY, u, -np.inf, here)
    factor, last_length, last_variances, idle, stalls = None, 0.0, None, 0, 0
    for _ in range(iterations):
        if factor is None or not is_quadratic:
            factor = here.curvature.factor(free)
        step = factor.solve(here.gradient)
        length, variances = sqrt(max(float(here.gradient @ step), 0.0)), factor.rough_variances
        if factor.is_definite and length < 2:
            change = 0.0 if is_quadratic else _change(variances, last_variances)
            if change <= max(0.05, 30 * tolerance):
                stalls += last_length / 2 < length < 1e-2
                if stalls > 2 or _is_last_step(length, last_length, change, tolerance):
                    doubtful = idle > 0 or factor.remeasured or not (last_length or is_quadratic)
                    return Optimum(End.PEAK, u + step, here.value + length**2 / 2, here, factor, is_doubtful=doubtful)
            if any(is_near(u + step, peak, 0.2) for peak in known):
                return Optimum(End.KNOWN, u, here.value, here)

        moved = None
        if length < _IDLE:
            idle += 1
            if factor.rising is not None:
                moved = _leave_saddle(unconstrained, u, here, factor.rising)
            if moved is None and (ending := _at_rest(unconstrained, factor, step, last_variances, idle)):
                return Optimum(ending[0], u, here.value, here, factor, ending[1])
        moved = moved or _advance(unconstrained, u, here, step, length, factor.is_definite)
        if moved is None:
            break
        u, here, was_newton = moved
        last_length, last_variances = length if was_newton else 0.0, variances
        if len(unconstrained.constraints.curved) and len(spiking := _spiking(unconstrained, u, origin)):
            return Optimum(End.SPIKE, u, here.value, here, None, spiking)
    pull = np.abs(step) / np.sqrt(variances + 1e-300)
    suspects = np.flatnonzero(pull >= 0.3 * pull.max())
    return Optimum(End.STUCK, u, here.value, here, factor, suspects, is_gaining=moved is not None and length > _IDLE)


def is_near(u: Array, peak: Optimum, sds: float) -> bool:
    return peak.factor is not None and bool((np.square(u - peak.u) <= sds**2 * peak.factor.conditional_variances).all())


def _change(variances: Array, last: Array | None) -> float:
    """The largest relative change in a variance."""
    return inf if last is None else float((np.abs(variances - last) / np.maximum(last, 1e-300)).max())


def _is_last_step(length: float, last_length: float, change: float, tolerance: float) -> bool:
    """Convergence is quadratic: a step leaves an error of length * ratio^2, and moves variances by change * ratio."""
    if length < max(tolerance, _IDLE):
        return True
    ratio = length / last_length if last_length else inf
    is_quick = ratio < 2 * sqrt(tolerance) and length < max(0.05, 10 * tolerance)
    return is_quick or (ratio < 0.02 and length < 0.2 and change * ratio < 1e-4)


def _at_rest(
    unconstrained: Unconstrained, factor: Cholesky, step: Array, last_variances: Array | None, idle: int
) -> tuple[End, Array] | None:
    """Why the climb gains nothing although the curvature has not settled, if that is clear yet."""
    if idle < 2 or last_variances is None:
        return None
    if (leaving := unconstrained.constraints.heading_out(step)).any():
        return End.BOUND, np.flatnonzero(leaving)
    if factor.flat is not None:
        return End.RIDGE, factor.flat
    if idle > _MOST_IDLE_STEPS:
        return End.RUNAWAY, np.flatnonzero(
            (np.abs(factor.rough_variances - last_variances) > 0.05 * last_variances)
            | (factor.rough_variances == factor.rough_variances.max())
        )
    return None


def _spiking(unconstrained: Unconstrained, u: Array, origin: Array) -> Array:
    constraints = unconstrained.constraints
    if np.abs(u[constraints.curved]).max() < _SPIKE_DEPTH["two bounds"]:
        return NO_ELEMENTS
    depth = np.where(
        constraints.edge_above & (constraints.lower != 0), _SPIKE_DEPTH["two bounds"], _SPIKE_DEPTH["one bound"]
    )
    below = constraints.edge_below & (u < np.minimum(origin, 0) - depth)
    return np.flatnonzero(below | (constraints.edge_above & (u > _SPIKE_DEPTH["two bounds"])))


def _limited(unconstrained: Unconstrained, steps: Array) -> Array:
    """A long step in a logarithm could jump over a mode and into a spike at the bound."""
    curved = unconstrained.constraints.curved
    longest = unconstrained.longest_log_step
    if len(curved) and np.abs(steps.T[curved]).max() > longest:
        steps = steps.copy()
        steps[..., curved] = np.clip(steps[..., curved], -longest, longest)
    return steps


def _advance(
    unconstrained: Unconstrained, u: Array, here: Expansion, step: Array, length: float, is_definite: bool
) -> tuple[Array, Expansion, bool] | None:
    """The next point, and whether it is one plain Newton step on."""
    allowed = _limited(unconstrained, step)
    there = unconstrained.hessian(u + allowed)
    gain, promised = there.value - here.value, length**2 / 2
    # Close to the top, rounding in the value can hide a real gain.
    if there.is_finite and (gain > 1e-3 * promised or (length < 1e-2 and gain > -1e-4)):
        if gain > 1.2 * promised and (length > 3 or (length > _IDLE and not is_definite)):
            return _best_of(unconstrained, u, _LONGER[:, None] * step, there.value, first=True) or (
                u + allowed,
                there,
                False,
            )
        return u + allowed, there, is_definite and allowed is step
    sizes = _SHORTER
    while (u + sizes[0] * step != u).any():
        if moved := _best_of(unconstrained, u, sizes[:, None] * step, here.value):
            return moved
        if (
            sizes[-1] * length < 1e-9
            and np.isfinite(unconstrained.log_density(u[None] + sizes[-1] * step))[0]
            and length > 1e-2
        ):
            break
        sizes = sizes[-1] * _SHORTER**2
    return None


def _best_of(
    unconstrained: Unconstrained, u: Array, steps: Array, floor: float, *, first: bool = False
) -> tuple[Array, Expansion, bool] | None:
    """The highest of several steps, or the `first` local maximum among them, if it is above `floor`."""
    trials = u + _limited(unconstrained, steps)
    log_densities = unconstrained.log_density(trials)
    best = np.append(log_densities[1:] <= log_densities[:-1], True).argmax() if first else log_densities.argmax()
    if log_densities[best] > floor and (there := unconstrained.hessian(trials[best])).is_finite:
        return trials[best], there, False
    return None


def _leave_saddle(
    unconstrained: Unconstrained, u: Array, here: Expansion, rising: Array
) -> tuple[Array, Expansion, bool] | None:
    sizes = 4.0 ** np.arange(-6, 2)
    rising = rising * np.sign(rising[np.abs(rising).argmax()])
    return _best_of(
        unconstrained, u, np.concatenate([sizes, -sizes])[:, None] * rising, here.value + 1e-12 * abs(here.value)
    )
