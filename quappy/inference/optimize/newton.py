"""Maximise from one start by damped Newton steps. Lengths are in posterior sds, so units do not matter."""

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

# Convergence. A step's length is the Newton decrement, sqrt(g' H⁻¹ g), and it promises a gain of length² / 2.
_IDLE = 1e-4  # A step this short gains nothing, however far it goes in the model's units.
_CLOSE = 1e-2  # Within this of a mode, rounding in the log-density can hide a real gain,
_ROUNDING = 1e-4  # of up to so many nats.
_QUADRATIC = 2.0  # Beyond this, the local quadratic says little of where the mode is.
_STEADY = 0.05  # The relative change in a variance under which the curvature has settled.
_STEADY_PER_TOLERANCE = 30  # Whoever asks for a rough mode gets a rough curvature too.
_SHORT = 0.05  # A last step may be this long if convergence is as quick as the tolerance asks,
_FAIRLY_SHORT = 0.2  # or this long,
_VERY_QUICK = 0.02  # if it is under this share of the one before,
_SETTLED = 1e-4  # and is expected to move no variance by this share.
_MOST_STALLS = 2  # Close steps that fail to halve, which shows that rounding sets their length.
_MOST_IDLE_STEPS = 60
SAME_MODE = 0.2  # In conditional sds.

# The line search.
_SUFFICIENT_GAIN = 1e-3  # Armijo's condition, as a share of the promised gain.
_SURPRISING_GAIN = 1.2  # More than a quadratic can give, as on an exponential slope, where longer steps pay,
_FAR = 3.0  # unless the mode is within this many sds.
_SHORTER = 0.5 ** np.arange(1, 9)
_LONGER = 2.0 ** np.arange(1, 7)
_SHORTEST = 1e-9
_OFF_A_SADDLE = 4.0 ** np.arange(-6, 2)

# Giving up.
_USUAL_STEPS = 300  # Most runs take under twenty. One that is still gaining can be continued.
_SPIKE_DEPTH = {"one bound": 70.0, "two bounds": 30.0}  # Further in, a logistic rounds to its upper end.
_REVIEW_STEPS = 40
_SPEED_UP = 10  # A run is dropped if even at this many times its pace it would end under a known mode,
_HOPELESS = 10.0  # by so many nats.
_SUSPECT_SHARE = 0.3  # Of the largest step, in sds, for an element to be named as unsettled.


class End(Enum):
    """How a run of Newton's method ended."""

    PEAK = auto()  # At an interior mode, with a definite Hessian.
    BOUND = auto()
    KINK = auto()  # At a mode where the density has no second derivative.
    SPIKE = auto()  # The density grows without limit toward a bound.
    RIDGE = auto()  # It is level in some direction.
    RUNAWAY = auto()  # It rises toward a limit at infinity.
    STUCK = auto()
    NO_DENSITY = auto()
    KNOWN = auto()  # In the basin of a mode that was found before.


@dataclass(slots=True)
class Optimum:
    end: End
    u: Array
    log_density: float
    expansion: Expansion
    factor: Cholesky | None = None
    suspects: Array = field(default_factory=lambda: NO_ELEMENTS)
    is_doubtful: bool = False
    """Whether the curvature may mislead, as on a plateau, where rounding can pass for it."""
    is_gaining: bool = False
    """Whether it ran out of steps while they still gained."""


def newton(
    unconstrained: Unconstrained,
    u: Array,
    *,
    free: Array | None = None,
    known: Sequence[Optimum] = (),
    tolerance: float = 1e-6,
    iterations: int = _USUAL_STEPS,
    is_quadratic: bool = False,
) -> Optimum:
    """Maximise over the `free` elements. Give up on entering the basin of a `known` mode, or on lagging far behind one.

    If the density `is_quadratic`, its curvature is factorised once.
    """
    origin = u
    here = unconstrained.hessian(u)
    if not here.is_finite:
        return Optimum(End.NO_DENSITY, u, -np.inf, here)
    factor = last_variances = None
    last_length = 0.0
    idle = stalls = 0
    reviewed = here.value
    to_beat = max((mode.log_density for mode in known), default=-inf)
    for iteration in range(1, iterations + 1):
        if factor is None or not is_quadratic:
            factor = here.curvature.factor(free)
        step = factor.solve(here.gradient)
        length = sqrt(max(float(here.gradient @ step), 0.0))
        variances = factor.rough_variances
        if factor.is_definite and length < _QUADRATIC:
            change = 0.0 if is_quadratic else _change(variances, last_variances)
            if change <= max(_STEADY, _STEADY_PER_TOLERANCE * tolerance):
                if last_length / 2 < length < _CLOSE:
                    stalls += 1
                if stalls > _MOST_STALLS or _is_last_step(length, last_length, change, tolerance):
                    doubtful = idle > 0 or factor.remeasured or not (last_length or is_quadratic)
                    return Optimum(End.PEAK, u + step, here.value + length**2 / 2, here, factor, is_doubtful=doubtful)
            if any(is_near(u + step, mode, SAME_MODE) for mode in known):
                return Optimum(End.KNOWN, u, here.value, here)

        moved = None
        if length < _IDLE:
            idle += 1
            if factor.rising is not None:
                moved = _leave_saddle(unconstrained, u, here, factor.rising)
            if moved is None and (ending := _at_rest(unconstrained, factor, step, last_variances, idle)):
                end, suspects = ending
                # Along a curved ridge, rounding can pass for a curvature that keeps changing.
                end = End.RIDGE if end is End.RUNAWAY and np.allclose(u + step, u, atol=0) else end
                return Optimum(end, u, here.value, here, factor, suspects)
        moved = moved or _advance(unconstrained, u, here, step, length, factor.is_definite)
        if moved is None:
            break
        u, here, was_newton = moved
        last_length = length if was_newton else 0.0
        last_variances = variances
        if len(unconstrained.constraints.curved) and len(spiking := _spiking(unconstrained, u, origin)):
            return Optimum(End.SPIKE, u, here.value, here, None, spiking)
        if iteration % _REVIEW_STEPS == 0:
            pace = (here.value - reviewed) / _REVIEW_STEPS
            if here.value + _SPEED_UP * pace * (iterations - iteration) < to_beat - _HOPELESS:
                break
            reviewed = here.value
    pull = np.abs(step) / np.sqrt(variances + 1e-300)
    suspects = np.flatnonzero(pull >= _SUSPECT_SHARE * pull.max())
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
    is_quick = ratio < 2 * sqrt(tolerance) and length < max(_SHORT, 10 * tolerance)
    is_very_quick = ratio < _VERY_QUICK and length < _FAIRLY_SHORT and change * ratio < _SETTLED
    return is_quick or is_very_quick


def _at_rest(
    unconstrained: Unconstrained, factor: Cholesky, step: Array, last_variances: Array | None, idle: int
) -> tuple[End, Array] | None:
    """Why the run gains nothing although the curvature has not settled, if that is clear yet."""
    if idle < 2 or last_variances is None:
        return None
    if (leaving := unconstrained.constraints.heading_out(step)).any():
        return End.BOUND, np.flatnonzero(leaving)
    if factor.flat is not None:
        return End.RIDGE, factor.flat
    if idle > _MOST_IDLE_STEPS:
        return End.RUNAWAY, np.flatnonzero(
            (np.abs(factor.rough_variances - last_variances) > _STEADY * last_variances)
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
    gain = there.value - here.value
    promised = length**2 / 2
    if there.is_finite and (gain > _SUFFICIENT_GAIN * promised or (length < _CLOSE and gain > -_ROUNDING)):
        if gain > _SURPRISING_GAIN * promised and (length > _FAR or (length > _IDLE and not is_definite)):
            longer = _best_of(unconstrained, u, _LONGER[:, None] * step, there.value, first=True)
            return longer or (u + allowed, there, False)
        return u + allowed, there, is_definite and allowed is step
    sizes = _SHORTER
    while (u + sizes[0] * step != u).any():
        if moved := _best_of(unconstrained, u, sizes[:, None] * step, here.value):
            return moved
        if (
            sizes[-1] * length < _SHORTEST
            and np.isfinite(unconstrained.log_density(u[None] + sizes[-1] * step))[0]
            and length > _CLOSE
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
    rising = rising * np.sign(rising[np.abs(rising).argmax()])
    steps = np.concatenate([_OFF_A_SADDLE, -_OFF_A_SADDLE])[:, None] * rising
    return _best_of(unconstrained, u, steps, floor=here.value + 1e-12 * abs(here.value))
