"""Find a posterior's modes: Newton's method from several starts, checked and ranked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Objective
from quappy.density.unconstrained import Unconstrained
from quappy.inference.optimize.lbfgs import lbfgs
from quappy.inference.optimize.newton import SAME_MODE, End, Optimum, is_near, newton
from quappy.inference.optimize.probing import checked, misfit
from quappy.inference.problem import Problem
from quappy.linalg.cholesky import Cholesky

MODES = (End.PEAK, End.BOUND, End.KINK)

# Comparing runs, in nats.
_TIE = 1e-5  # Equal but for the tolerance of Newton's method.
_REPEAT = 1e-4  # The same, for runs that did not converge.
_CLEARLY_HIGHER = 1e-3
_COMPARABLE = 10.0
_ENOUGH_REPEATS = 4  # For each distinct end. A basin as wide as the known one is then missed 1 time in 16.
_LONG_RUN = 20_000  # Steps. NIST's slowest valleys take a few thousand.
_STRAIGHT_STEPS = 15  # On its own scale a valley is straight, so a run that needs more has met a bound.

# Kinks and walls.
_ROUGH_STEPS = 25  # A run that needs more is hopping between kinks.
_SOFTENED_STEPS, _SOFTENED_TOLERANCE = 60, 1e-4  # Each stage is only the start of the next.
_SOFTNESS = (1.0, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
_WORST_MISFIT = 30  # A bell curve that misjudges the fall over one sd by this factor is of the prior alone.
_STIFFENING = 3.0  # Curvature that grows by this factor as kinks are sharpened belongs to a kink.

# Steps from a subsample's mode, in sds for each element.
_LONGEST_SAMPLING_ERROR = 100
_ALL_BUT_THERE = 3e-5  # Newton's method accepts a point so near the mode at its first Hessian.
_NEAR_ENOUGH = 10  # From here the full data needs no more steps than from the mode of the larger subsample.


@dataclass(frozen=True)
class Mode:
    """The end of a run, on the model's own scale."""

    end: End
    point: Array
    log_density: float
    gaussian: Cholesky | None
    """The inverse curvature, if it is a covariance."""
    suspects: Array

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the probability around this mode, unnormalised."""
        return (
            -np.inf
            if self.gaussian is None
            else self.log_density + self.gaussian.log_volume + 0.5 * len(self.point) * np.log(2 * np.pi)
        )


def find_modes(problem: Problem) -> list[Mode]:
    """The best end of all runs, followed by any other peaks, and modes of like height on a bound."""
    optima = None if problem.subsample_objective is None else _from_subsample(problem, problem.subsample_objective)
    if optima is None or optima[0].end not in MODES:
        optima = _explore(problem, problem.objective)
    return [_as_mode(problem, optimum) for optimum in optima]


def mode_from(problem: Problem, start: Array) -> Mode:
    return _as_mode(problem, _newton_once(problem, problem.objective, start, ()))


def _from_subsample(problem: Problem, subsample_objective: Objective) -> list[Optimum] | None:
    best, *others = _explore(problem, subsample_objective)
    if best.end not in MODES:
        return None
    is_clean = best.end is End.PEAK and not (best.is_doubtful or others or len(problem.straight))
    if problem.is_wide and is_clean and best.factor is not None:
        # Reach the peak on the stand-in's curvature, so that the dear one is computed once.
        unconstrained = Unconstrained(problem.objective, problem.constraints)
        best.u = lbfgs(unconstrained, best.u, best.factor, tolerance=_ALL_BUT_THERE)
        if (optimum := newton(unconstrained, best.u, iterations=1, is_quadratic=True)).end is End.PEAK:
            return [checked(unconstrained, optimum, problem.has_flat_prior)]
    elif is_clean and (larger := problem.larger_subsample) is not None:
        best.u = _nearer(Unconstrained(larger, problem.constraints), best.u)
    # The stand-in's log-densities are noisy, so every mode that it finds is followed up.
    starts = [problem.constraints.constrain(optimum.u) for optimum in (best, *others)]
    return _ranked(_newton_from(problem, problem.objective, starts, []))


def _nearer(unconstrained: Unconstrained, u: Array) -> Array:
    """Plain Newton steps on a larger sample, which save a pass over all the rows."""
    for _ in range(2):
        here = unconstrained.hessian(u)
        if not (here.is_finite and (factor := here.curvature.factor()).is_definite):
            break
        step = factor.solve(here.gradient)
        length = np.sqrt(here.gradient @ step / len(u))
        if length > _LONGEST_SAMPLING_ERROR:
            break
        u = u + step
        if length < _NEAR_ENOUGH:
            break
    return u


def _explore(problem: Problem, objective: Objective) -> list[Optimum]:
    optima = _newton_from(problem, objective, problem.first_starts(), [])
    best = _ranked(optima)[0]
    peak = problem.constraints.constrain(best.u) if best.end is End.PEAK else None
    optima = _newton_from(problem, objective, problem.further_starts(peak), optima)
    best, *others = _ranked(optima)
    if best.is_gaining:
        # A long curved valley takes thousands of steps, which only the best of all the starts is given.
        unconstrained = Unconstrained(objective, problem.constraints)
        onward = newton(unconstrained, best.u, iterations=_LONG_RUN)
        best, *others = _ranked([checked(unconstrained, onward, problem.has_flat_prior), *optima])
    return [best, *others]


def _newton_from(
    problem: Problem, objective: Objective, starts: Iterable[Array], found: list[Optimum]
) -> list[Optimum]:
    """Run from each start, until enough of them have found nothing new."""
    repeats = 0
    for start in starts:
        peaks = [optimum for optimum in found if optimum.end is End.PEAK]
        optimum = _newton_once(problem, objective, start, peaks)
        is_known = optimum.end is End.KNOWN or (
            optimum.end is End.PEAK and any(is_near(optimum.u, peak, SAME_MODE) for peak in peaks)
        )
        if is_known or any(_is_repeat(optimum, other) for other in found):
            repeats += 1
        if not is_known:
            found.append(optimum)
        if repeats >= _ENOUGH_REPEATS * _variety(found) > 0:
            break
    return found


def _is_repeat(optimum: Optimum, other: Optimum) -> bool:
    return optimum.end is other.end and abs(optimum.log_density - other.log_density) < _REPEAT


def _variety(optima: Sequence[Optimum]) -> int:
    """The more distinct ends a posterior has shown, the more it may still hide. A plateau hides most."""
    distinct = len({round(each.log_density, 2) for each in optima if each.end is not End.NO_DENSITY})
    return distinct + 2 if any(each.end is End.RIDGE for each in optima) else distinct


def _newton_once(problem: Problem, objective: Objective, start: Array, peaks: Sequence[Optimum]) -> Optimum:
    constraints = problem.constraints
    if len(problem.straight):
        straight = constraints.keeping_plain(problem.straight)
        optimum = newton(Unconstrained(objective, straight), straight.unconstrain(start), iterations=_STRAIGHT_STEPS)
        if optimum.end is End.PEAK and constraints.contains(point := straight.constrain(optimum.u)):
            optimum = checked(Unconstrained(objective, straight), optimum, problem.has_flat_prior)
            assert optimum.factor is not None
            # Only distances from other modes are judged by this factor, and they are fully unconstrained.
            u = constraints.unconstrain(point)
            stretch = constraints.second_order(u, point, False)[1] / straight.second_order(optimum.u, point, False)[1]
            optimum.expansion.natural = optimum.expansion.natural or optimum.expansion.curvature
            sds = np.sqrt(optimum.factor.conditional_variances / stretch**2)
            return replace(optimum, u=u, factor=Cholesky(sds[:, None], 0.0))
    unconstrained, u = Unconstrained(objective, constraints), constraints.unconstrain(start)
    if problem.softened(_SOFTNESS[0]) is None:
        return checked(unconstrained, newton(unconstrained, u, known=peaks), problem.has_flat_prior)
    optimum = _newton_rough(problem, unconstrained, u, peaks)
    if optimum.end in (End.PEAK, End.KNOWN, End.BOUND, End.NO_DENSITY):
        return optimum
    return _newton_smoothed(problem, Unconstrained(problem.objective, constraints), u) or optimum


def _newton_rough(problem: Problem, unconstrained: Unconstrained, u: Array, peaks: Sequence[Optimum]) -> Optimum:
    """Between its kinks a density can have only its prior's curvature, which is then no guide to its width."""
    optimum = checked(
        unconstrained, newton(unconstrained, u, known=peaks, iterations=_ROUGH_STEPS), problem.has_flat_prior
    )
    if (
        optimum.end is End.PEAK
        and optimum.factor
        and not misfit(unconstrained, optimum.u, optimum.factor) < _WORST_MISFIT
    ):
        return replace(optimum, end=End.STUCK)
    return optimum


def _newton_smoothed(problem: Problem, unconstrained: Unconstrained, u: Array) -> Optimum | None:
    """Follow the mode while the kinks and walls are sharpened."""
    path = []
    for softness in _SOFTNESS:
        softened = problem.softened(softness)
        assert softened is not None
        smooth = replace(unconstrained, objective=softened)
        optimum = newton(smooth, u, tolerance=_SOFTENED_TOLERANCE, iterations=_SOFTENED_STEPS)
        if optimum.end in (End.PEAK, End.BOUND):
            path.append(optimum)
            u = optimum.u
    if not path:
        return None
    exact = _newton_rough(problem, unconstrained, u, ())
    if exact.end in (End.PEAK, End.BOUND):
        return exact
    sharpest, here = path[-1], unconstrained.hessian(u)
    stiffening = np.abs(sharpest.expansion.curvature.diagonal() / path[0].expansion.curvature.diagonal())
    suspects = np.flatnonzero(stiffening >= min(_STIFFENING, np.nanmax(stiffening)))
    is_misleading = not here.is_finite or not misfit(unconstrained, u, here.curvature.factor()) < _WORST_MISFIT
    log_density = here.value if np.isfinite(here.value) else sharpest.log_density
    return Optimum(End.KINK, u, log_density, here, None, suspects, is_doubtful=is_misleading)


def _ranked(optima: Sequence[Optimum]) -> list[Optimum]:
    """The highest end first, with ties going to the earlier start. An infinite spike outranks nothing sound."""
    modes = [optimum for optimum in optima if optimum.end in MODES]
    best = None
    for optimum in modes:
        if best is None or optimum.log_density > best.log_density + _TIE:
            best = optimum
    failures = [optimum for optimum in optima if optimum.end in (End.RIDGE, End.RUNAWAY, End.STUCK)]
    if best is None:
        spikes = [optimum for optimum in optima if optimum.end is End.SPIKE]
        failures.sort(key=lambda optimum: -optimum.log_density + (_CLEARLY_HIGHER if optimum.end is End.STUCK else 0))
        return [(spikes or failures or optima)[0]]
    for failure in failures:
        # A run that was merely slow can end beside the best mode. One that ends above it has seen something better.
        if failure.log_density > best.log_density + _CLEARLY_HIGHER:
            return [failure]
    ranked = [best, *(optimum for optimum in modes if optimum is not best and optimum.end is End.PEAK)]
    for optimum in modes:
        is_rival = optimum.end is End.BOUND and optimum.log_density > best.log_density - _COMPARABLE
        if is_rival and not any(_is_repeat(optimum, other) for other in ranked):
            ranked.append(optimum)
    return ranked


def _as_mode(problem: Problem, optimum: Optimum) -> Mode:
    gaussian, expansion = None, optimum.expansion
    if optimum.end in MODES and expansion.natural is not None and problem.constraints.with_spares:
        ones = np.ones(problem.constraints.size)
        tangents = [simplex.tangent() for simplex in problem.constraints.with_spares]
        gaussian = expansion.natural.transformed(ones, 0 * ones, tangents).factor()
    elif optimum.end is End.PEAK and expansion.natural is None:
        gaussian = optimum.factor
    elif optimum.end in MODES and expansion.is_finite and not (optimum.end is End.KINK and optimum.is_doubtful):
        gaussian = (expansion.natural or expansion.curvature).factor()
    point = problem.constraints.constrain(optimum.u)
    if optimum.end is End.PEAK and gaussian is not None and gaussian.flat is not None:
        # A transform can bend a ridge into a peak.
        return Mode(End.RIDGE, point, optimum.log_density, None, gaussian.flat)
    if optimum.end is End.RUNAWAY and problem.constraints.edge_above[optimum.suspects].all():
        return Mode(End.RIDGE, point, optimum.log_density, None, optimum.suspects)
    return Mode(
        optimum.end,
        point,
        optimum.log_density,
        gaussian if gaussian and gaussian.is_definite else None,
        optimum.suspects,
    )
