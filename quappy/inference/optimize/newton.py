"""Climb from one start by damped Newton steps. Lengths are in posterior sds, so units do not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf, sqrt

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Expansion
from quappy.density.unconstrained import Surface
from quappy.linalg.cholesky import Factor
from quappy.transforms.constraints import NO_ELEMENTS

_IDLE = 1e-4  # A step this short gains nothing, however far it goes in the model's units.
_MOST_IDLE_STEPS = 60
_LONGEST_LOG_STEP = 4.0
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
class Summit:
    end: End
    u: Array
    height: float
    expansion: Expansion
    factor: Factor | None = None
    suspects: Array = field(default_factory=lambda: NO_ELEMENTS)
    is_doubtful: bool = False
    """Whether the curvature may mislead, as over flat ground, where rounding can pass for it."""


def climb(
    surface: Surface,
    u: Array,
    *,
    free: Array | None = None,
    known: Sequence[Summit] = (),
    tolerance: float = 1e-6,
    iterations: int = 300,
    is_quadratic: bool = False,
) -> Summit:
    """Maximise over the `free` elements. Give up on entering the basin of a `known` peak.

    If the density `is_quadratic`, its curvature is factorised once.
    """
    origin, here = u, surface.expand(u)
    if not here.is_finite:
        return Summit(End.NO_DENSITY, u, -np.inf, here)
    factor, last_length, last_spreads, idle, stalls = None, 0.0, None, 0, 0
    for _ in range(iterations):
        if factor is None or not is_quadratic:
            factor = here.curvature.factor(free)
        step = factor.solve(here.gradient)
        length, spreads = sqrt(max(float(here.gradient @ step), 0.0)), factor.spreads
        if factor.is_definite and length < 2:
            change = 0.0 if is_quadratic else _change(spreads, last_spreads)
            if change <= max(0.05, 30 * tolerance):
                stalls += last_length / 2 < length < 1e-2
                if stalls > 2 or _is_last_step(length, last_length, change, tolerance):
                    doubtful = idle > 0 or factor.remeasured or not (last_length or is_quadratic)
                    return Summit(End.PEAK, u + step, here.value + length**2 / 2, here, factor, is_doubtful=doubtful)
            if any(is_near(u + step, peak, 0.2) for peak in known):
                return Summit(End.KNOWN, u, here.value, here)

        moved = None
        if length < _IDLE:
            idle += 1
            if factor.rising is not None:
                moved = _leave_saddle(surface, u, here, factor.rising)
            if moved is None and (ending := _at_rest(surface, factor, step, last_spreads, idle)):
                return Summit(ending[0], u, here.value, here, factor, ending[1])
        moved = moved or _advance(surface, u, here, step, length, factor.is_definite)
        if moved is None:
            break
        u, here, was_newton = moved
        last_length, last_spreads = length if was_newton else 0.0, spreads
        if len(surface.space.curved) and len(spiking := _spiking(surface, u, origin)):
            return Summit(End.SPIKE, u, here.value, here, None, spiking)
    pull = np.abs(step) / np.sqrt(spreads + 1e-300)
    return Summit(End.STUCK, u, here.value, here, factor, np.flatnonzero(pull >= 0.3 * pull.max()))


def is_near(u: Array, peak: Summit, sds: float) -> bool:
    return peak.factor is not None and bool((np.square(u - peak.u) <= sds**2 * peak.factor.spreads).all())


def _change(spreads: Array, last: Array | None) -> float:
    """The largest relative change in a variance."""
    return inf if last is None else float((np.abs(spreads - last) / np.maximum(last, 1e-300)).max())


def _is_last_step(length: float, last_length: float, change: float, tolerance: float) -> bool:
    """Convergence is quadratic: a step leaves an error of length * ratio^2, and moves variances by change * ratio."""
    if length < max(tolerance, _IDLE):
        return True
    ratio = length / last_length if last_length else inf
    is_quick = ratio < 2 * sqrt(tolerance) and length < max(0.05, 10 * tolerance)
    return is_quick or (ratio < 0.02 and length < 0.2 and change * ratio < 1e-4)


def _at_rest(
    surface: Surface, factor: Factor, step: Array, last_spreads: Array | None, idle: int
) -> tuple[End, Array] | None:
    """Why the climb gains nothing although the curvature has not settled, if that is clear yet."""
    if idle < 2 or last_spreads is None:
        return None
    if (leaving := surface.space.heading_out(step)).any():
        return End.BOUND, np.flatnonzero(leaving)
    if factor.flat is not None:
        return End.RIDGE, factor.flat
    if idle > _MOST_IDLE_STEPS:
        return End.RUNAWAY, np.flatnonzero(
            (np.abs(factor.spreads - last_spreads) > 0.05 * last_spreads) | (factor.spreads == factor.spreads.max())
        )
    return None


def _spiking(surface: Surface, u: Array, origin: Array) -> Array:
    space = surface.space
    if np.abs(u[space.curved]).max() < _SPIKE_DEPTH["two bounds"]:
        return NO_ELEMENTS
    depth = np.where(space.edge_above & (space.lower != 0), _SPIKE_DEPTH["two bounds"], _SPIKE_DEPTH["one bound"])
    below = space.edge_below & (u < np.minimum(origin, 0) - depth)
    return np.flatnonzero(below | (space.edge_above & (u > _SPIKE_DEPTH["two bounds"])))


def _limited(surface: Surface, steps: Array) -> Array:
    """A long step in a logarithm could jump over a mode and into a spike at the bound."""
    curved = surface.space.curved
    if len(curved) and np.abs(steps.T[curved]).max() > _LONGEST_LOG_STEP:
        steps = steps.copy()
        steps[..., curved] = np.clip(steps[..., curved], -_LONGEST_LOG_STEP, _LONGEST_LOG_STEP)
    return steps


def _advance(
    surface: Surface, u: Array, here: Expansion, step: Array, length: float, is_definite: bool
) -> tuple[Array, Expansion, bool] | None:
    """The next point, and whether it is one plain Newton step on."""
    allowed = _limited(surface, step)
    there = surface.expand(u + allowed)
    gain, promised = there.value - here.value, length**2 / 2
    # Close to the top, rounding in the value can hide a real gain.
    if there.is_finite and (gain > 1e-3 * promised or (length < 1e-2 and gain > -1e-4)):
        if gain > 1.2 * promised and (length > 3 or (length > _IDLE and not is_definite)):
            return _best_of(surface, u, _LONGER[:, None] * step, there.value, first=True) or (u + allowed, there, False)
        return u + allowed, there, is_definite and allowed is step
    sizes = _SHORTER
    while (u + sizes[0] * step != u).any():
        if moved := _best_of(surface, u, sizes[:, None] * step, here.value):
            return moved
        if sizes[-1] * length < 1e-9 and np.isfinite(surface.heights(u[None] + sizes[-1] * step))[0] and length > 1e-2:
            break
        sizes = sizes[-1] * _SHORTER**2
    return None


def _best_of(
    surface: Surface, u: Array, steps: Array, floor: float, *, first: bool = False
) -> tuple[Array, Expansion, bool] | None:
    """The highest of several steps, or the `first` local maximum among them, if it is above `floor`."""
    trials = u + _limited(surface, steps)
    heights = surface.heights(trials)
    best = np.append(heights[1:] <= heights[:-1], True).argmax() if first else heights.argmax()
    if heights[best] > floor and (there := surface.expand(trials[best])).is_finite:
        return trials[best], there, False
    return None


def _leave_saddle(surface: Surface, u: Array, here: Expansion, rising: Array) -> tuple[Array, Expansion, bool] | None:
    sizes = 4.0 ** np.arange(-6, 2)
    rising = rising * np.sign(rising[np.abs(rising).argmax()])
    return _best_of(surface, u, np.concatenate([sizes, -sizes])[:, None] * rising, here.value + 1e-12 * abs(here.value))
