"""Find a posterior's modes: several climbs, checked and ranked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Objective, Problem
from quappy.density.unconstrained import Surface
from quappy.inference.optimize.lbfgs import coast
from quappy.inference.optimize.newton import End, Summit, climb, is_near
from quappy.inference.optimize.probing import checked, misfit
from quappy.linalg.cholesky import Factor
from quappy.transforms.constraints import Space

MODES = (End.PEAK, End.BOUND, End.KINK)

_SOFTNESS = (1.0, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
_TIE = 1e-5
_WORST_MISFIT = 30
_ENOUGH_REPEATS = 4


@dataclass(frozen=True)
class Mode:
    """The end of a climb, on the model's own scale."""

    end: End
    point: Array
    height: float
    bell: Factor | None
    """The inverse curvature, if it is a covariance."""
    suspects: Array

    def is_improper(self, space: Space) -> bool:
        """Whether it shows that no method can integrate the density. A ridge between bounds still has finite mass."""
        is_open_ridge = self.end is End.RIDGE and not space.edge_above[self.suspects].all()
        return is_open_ridge or self.end in (End.RUNAWAY, End.NO_DENSITY)

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the probability around this mode, unnormalised."""
        return (
            -np.inf
            if self.bell is None
            else self.height + self.bell.log_volume + 0.5 * len(self.point) * np.log(2 * np.pi)
        )


def find_modes(problem: Problem) -> list[Mode]:
    """The best end of all climbs, followed by any other interior modes."""
    summits = None if problem.rehearsal is None else _after_rehearsal(problem, problem.rehearsal)
    if summits is None or summits[0].end not in MODES:
        summits = _explore(problem, problem.objective)
    return [_as_mode(problem, summit) for summit in summits]


def interior_points(modes: Sequence[Mode]) -> list[Array]:
    return [mode.point for mode in modes if mode.end in (End.PEAK, End.KINK)]


def _after_rehearsal(problem: Problem, rehearsal: Objective) -> list[Summit] | None:
    best, *others = _explore(problem, rehearsal)
    if best.end not in MODES:
        return None
    is_clean = best.end is End.PEAK and not (best.is_doubtful or others or len(problem.straight))
    if problem.is_wide and is_clean and best.factor is not None:
        # Reach the peak on the stand-in's curvature, so that the dear one is computed once.
        surface = Surface(problem.objective, problem.space)
        best.u = coast(surface, best.u, best.factor, tolerance=3e-5)
        if (summit := climb(surface, best.u, iterations=1, is_quadratic=True)).end is End.PEAK:
            return [checked(surface, summit, problem.has_flat_prior)]
    elif is_clean and (larger := problem.dress_rehearsal) is not None:
        best.u = _nearer(Surface(larger, problem.space), best.u)
    # The stand-in's heights are noisy, so every mode that it finds is followed up.
    starts = [problem.space.constrain(summit.u) for summit in (best, *others)]
    return _ranked(_climb_from(problem, problem.objective, starts, []))


def _nearer(surface: Surface, u: Array) -> Array:
    """Plain Newton steps on a larger sample, which save a pass over all the rows."""
    for _ in range(2):
        here = surface.expand(u)
        if not (here.is_finite and (factor := here.curvature.factor()).is_definite):
            break
        step = factor.solve(here.gradient)
        # In sds for each element. Sampling error alone does not explain a step of over 100.
        if (length := np.sqrt(here.gradient @ step / len(u))) > 100:
            break
        u = u + step
        if length < 10:
            break
    return u


def _explore(problem: Problem, objective: Objective) -> list[Summit]:
    summits = _climb_from(problem, objective, problem.first_starts(), [])
    best = _ranked(summits)[0]
    peak = problem.space.constrain(best.u) if best.end is End.PEAK else None
    best, *others = _ranked(summits := _climb_from(problem, objective, problem.further_starts(peak), summits))
    if best.end in (End.RUNAWAY, End.STUCK) and not problem.is_linear:
        # Along a curved ridge, rounding decides how a climb ends. Equal heights far apart show that it is level.
        level = np.array([summit.u for summit in summits if abs(summit.height - best.height) < 1e-8])
        if len(level) > 1 and len(moving := np.flatnonzero(np.ptp(level, axis=0) > 0.01 * np.abs(level).max(axis=0))):
            return [replace(best, end=End.RIDGE, suspects=moving)]
    return [best, *others]


def _climb_from(problem: Problem, objective: Objective, starts: Iterable[Array], found: list[Summit]) -> list[Summit]:
    """Climb from each start, until enough of them in a row have found nothing new."""
    repeats = 0
    for start in starts:
        peaks = [summit for summit in found if summit.end is End.PEAK]
        summit = _climb_once(problem, objective, start, peaks)
        is_known = summit.end is End.KNOWN or (summit.end is End.PEAK and any(is_near(summit.u, p, 0.2) for p in peaks))
        repeats += is_known or any(s.end is summit.end and abs(s.height - summit.height) < 1e-4 for s in found)
        if not is_known:
            found.append(summit)
        # The more kinds of end a posterior has shown, the more it may still hide. A plateau hides most.
        kinds = len({round(s.height, 2) for s in found if s.end is not End.NO_DENSITY})
        if repeats >= _ENOUGH_REPEATS * (kinds + 2 * any(s.end is End.RIDGE for s in found)) > 0:
            break
    return found


def _climb_once(problem: Problem, objective: Objective, start: Array, peaks: Sequence[Summit]) -> Summit:
    space = problem.space
    if len(problem.straight):
        straight = space.keeping_plain(problem.straight)
        summit = climb(Surface(objective, straight), straight.unconstrain(start), iterations=15)
        if summit.end is End.PEAK and space.contains(point := straight.constrain(summit.u)):
            summit = checked(Surface(objective, straight), summit, problem.has_flat_prior)
            assert summit.factor is not None
            # Only distances from other summits are judged by this factor, and they are in `space`'s coordinates.
            u = space.unconstrain(point)
            stretch = space.pull_back(u, point, 0)[1] / straight.pull_back(summit.u, point, 0)[1]
            summit.expansion.natural = summit.expansion.natural or summit.expansion.curvature
            return replace(summit, u=u, factor=Factor(np.sqrt(summit.factor.spreads / stretch**2)[:, None], 0.0))
    surface, u = Surface(objective, space), space.unconstrain(start)
    if problem.softened(_SOFTNESS[0]) is None:
        return checked(surface, climb(surface, u, known=peaks), problem.has_flat_prior)
    summit = _climb_roughly(problem, surface, u, peaks)
    if summit.end in (End.PEAK, End.KNOWN, End.BOUND, End.NO_DENSITY):
        return summit
    return _climb_softly(problem, Surface(problem.objective, space), u) or summit


def _climb_roughly(problem: Problem, surface: Surface, u: Array, peaks: Sequence[Summit]) -> Summit:
    """Between its kinks a density can have only its prior's curvature, which is then no guide to its width."""
    summit = checked(surface, climb(surface, u, known=peaks, iterations=25), problem.has_flat_prior)
    if summit.end is End.PEAK and summit.factor and not misfit(surface, summit.u, summit.factor) < _WORST_MISFIT:
        return replace(summit, end=End.STUCK)
    return summit


def _climb_softly(problem: Problem, surface: Surface, u: Array) -> Summit | None:
    """Follow the mode while the kinks and walls are sharpened."""
    path = []
    for softness in _SOFTNESS:
        softened = problem.softened(softness)
        assert softened is not None
        summit = climb(replace(surface, objective=softened), u, tolerance=1e-4, iterations=60)
        if summit.end in (End.PEAK, End.BOUND):
            path.append(summit)
            u = summit.u
    if not path:
        return None
    exact = _climb_roughly(problem, surface, u, ())
    if exact.end in (End.PEAK, End.BOUND):
        return exact
    sharpest, here = path[-1], surface.expand(u)
    stiffening = np.abs(sharpest.expansion.curvature.diagonal() / path[0].expansion.curvature.diagonal())
    suspects = np.flatnonzero(stiffening >= min(3.0, np.nanmax(stiffening)))
    is_misleading = not here.is_finite or not misfit(surface, u, here.curvature.factor()) < _WORST_MISFIT
    height = here.value if np.isfinite(here.value) else sharpest.height
    return Summit(End.KINK, u, height, here, None, suspects, is_doubtful=is_misleading)


def _ranked(summits: Sequence[Summit]) -> list[Summit]:
    """The highest end first, with ties going to the earlier start. An infinite spike outranks nothing sound."""
    modes = [summit for summit in summits if summit.end in MODES]
    best = None
    for summit in modes:
        if best is None or summit.height > best.height + _TIE:
            best = summit
    failures = [summit for summit in summits if summit.end in (End.RIDGE, End.RUNAWAY, End.STUCK)]
    if best is None:
        spikes = [summit for summit in summits if summit.end is End.SPIKE]
        failures.sort(key=lambda summit: -summit.height + 1e-3 * (summit.end is End.STUCK))
        return [(spikes or failures or summits)[0]]
    for failure in failures:
        # A climb that was merely slow can end beside the best mode. One that ends above it has seen something better.
        if failure.height > best.height + 1e-3:
            return [failure]
    return [best, *(summit for summit in modes if summit is not best and summit.end is End.PEAK)]


def _as_mode(problem: Problem, summit: Summit) -> Mode:
    bell, expansion = None, summit.expansion
    if summit.end is End.PEAK and expansion.natural is None:
        bell = summit.factor
    elif summit.end in MODES and expansion.is_finite and not (summit.end is End.KINK and summit.is_doubtful):
        bell = (expansion.natural or expansion.curvature).factor()
    point = problem.space.constrain(summit.u)
    if summit.end is End.PEAK and bell is not None and bell.flat is not None:
        # A transform can bend a ridge into a peak.
        return Mode(End.RIDGE, point, summit.height, None, bell.flat)
    if summit.end is End.RUNAWAY and problem.space.edge_above[summit.suspects].all():
        return Mode(End.RIDGE, point, summit.height, None, summit.suspects)
    return Mode(summit.end, point, summit.height, bell if bell and bell.is_definite else None, summit.suspects)
