"""Where sampling starts: the peaks of the density in unconstrained coordinates, one of each set of mirror images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.mirrors import Mirrors
from quappy.inference.mirror_side import Side
from quappy.inference.nested.approximate import MOST_SEARCHED, first_modes_of
from quappy.inference.nested.hierarchical_problem import Hierarchy
from quappy.inference.optimize.newton import End, Optimum, is_near, newton
from quappy.inference.optimize.probing import misfit
from quappy.inference.optimize.search import MODES, Mode
from quappy.inference.problem import Problem
from quappy.linalg.cholesky import Cholesky

_NEGLIGIBLE = 12.0  # In nats of mass. With the scales held, masses are rough, and the margin grows with the size.
_MOST_PEAKS = 6
_MOST_HELD_STARTS = 8
_SOFTNESS = (1.0, 0.03, 1e-3, 1e-6)
_GOOD_FIT = 4.0  # The factor by which a bell curve may misjudge the fall over one sd, and still serve.
# Peaks are only starts. These are the tolerance and the most steps: for one, with the scales held, and among kinks.
_TO_A_PEAK, _WITH_SCALES_HELD, _AMONG_KINKS = (1e-3, 100), (0.05, 40), (1e-3, 25)
_STRAINED = 50.0  # The slope in a log scale. One effect that is seven sds out gives it.
_WORTH_WIDENING = 0.5  # In a log scale.
_MOST_WIDENINGS = 5
_SAME_PEAK = 0.5  # In sds.
_MOST_HALVINGS = 30
_EDGE = 15.0  # The coordinate at which a start that is on a bound is put.
_COLLAPSED = 1e-6  # As a share of the centre of its prior.
_LEVEL_SD = 3.0
_JITTER = 0.3  # For coordinates that have no bell curve.


@dataclass(frozen=True)
class Peak:
    u: Array
    log_density: float
    cholesky: Cholesky | None
    """None where there is only a point to start from."""

    @property
    def log_mass(self) -> float:
        return self.log_density + (self.cholesky.log_volume if self.cholesky else 0.0)

    @property
    def variances(self) -> Array:
        variances = self.cholesky.conditional_variances if self.cholesky else np.zeros(len(self.u))
        return np.where(variances > 0, variances, _JITTER**2)

    def offsets(self, rng: np.random.Generator, count: int) -> Array:
        jitter = _JITTER * rng.standard_normal((count, len(self.u)))
        if self.cholesky is None:
            return jitter
        offsets = self.cholesky.unwhiten(rng.standard_normal((count, self.cholesky.rank)))
        return np.where(offsets == 0, jitter, offsets)


def peaks_from_modes(problem: Problem, modes: Sequence[Mode]) -> list[Peak]:
    """With the Jacobian a peak lies inside the bounds, even when the mode is on one."""
    starts = [mode.point for mode in modes if mode.end in MODES]
    if not modes or modes[0].end is not End.PEAK:
        starts += problem.first_starts()
    return _peaks(problem, starts, None)


def are_peaks_affordable(problem: CompiledProblem) -> bool:
    """A search factorises its dense Hessian tens of times."""
    return problem.dense_size <= limits.DENSE_ELEMENTS // 5


def peaks_with_scales_held(problem: CompiledProblem, is_held: Array, is_reset: Array) -> list[Peak]:
    """A multilevel posterior has no joint peak, but it has one at any given scales."""
    # A start that was itself found by a search may have let a scale collapse.
    starts = [np.where(is_reset, problem.centre, start) for start in problem.first_starts()]
    for start in starts:
        # With more columns than rows, least squares leaves no noise.
        collapsed = problem.collapsed(start)
        start[collapsed] = problem.centre[collapsed]
    if not are_peaks_affordable(problem):
        return _as_points(problem, starts)
    peaks = _peaks(problem, starts, ~is_held)
    for _ in range(_MOST_WIDENINGS):
        if not peaks or (wider := _with_wider_scales(problem, peaks[0].u, is_held)) is None:
            break
        starts = [wider, *starts]
        peaks = _peaks(problem, [wider], ~is_held)
    if peaks and problem.is_linear:
        return peaks
    starts += islice(problem.further_starts(None), _MOST_HELD_STARTS)
    # Masses are comparable only at the same scales.
    held = problem.constraints.constrain(peaks[0].u) if peaks else starts[0]
    return _peaks(problem, [np.where(is_held, held, start) for start in starts], ~is_held)


def peaks_at_marginal_modes(problem: CompiledProblem, hierarchy: Hierarchy, is_held: Array) -> list[Peak]:
    """Each at scales of its own. Under heavy-tailed noise, a far group is an effect at one, and outliers at another."""
    marginal = hierarchy.marginal
    modes = first_modes_of(hierarchy) if len(marginal.hyper) <= MOST_SEARCHED else []
    notable = [mode.conditional.u for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]
    return [peak for u in notable for peak in _peaks(problem, [marginal.natural.constrain(u)], ~is_held)]


def _with_wider_scales(problem: CompiledProblem, u: Array, is_held: Array) -> Array | None:
    """A step of expectation-maximisation, for scales so tight that chains would spend their warm-up climbing."""
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    is_strained = is_held & (unconstrained.gradient(u[None])[1][0] > _STRAINED)
    if not is_strained.any():
        return None
    tolerance, iterations = _WITH_SCALES_HELD
    wider = newton(unconstrained, u, free=is_strained, tolerance=tolerance, iterations=iterations).u
    return problem.constraints.constrain(wider) if (wider - u).max() > _WORTH_WIDENING else None


def is_collapsed(problem: CompiledProblem, peak: Peak) -> bool:
    """Whether a scale has run down the neck of a funnel, where its logarithm is all but level."""
    is_level = peak.variances > _LEVEL_SD**2 if peak.cholesky else True
    is_tiny = problem.constraints.constrain(peak.u) < _COLLAPSED * problem.centre
    return bool((problem.is_spread & problem.constraints.edge_below & is_tiny & is_level).any())


def _peaks(problem: Problem, starts: Sequence[Array], free: Array | None) -> list[Peak]:
    """The weightiest first."""
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    found: list[Optimum] = []
    for start in starts:
        u = np.nan_to_num(problem.constraints.unconstrain(start), nan=np.nan, neginf=-_EDGE, posinf=_EDGE)
        optimum = _peak_from(problem, unconstrained, u, free)
        if optimum is not None and not any(is_near(optimum.u, other, _SAME_PEAK) for other in found):
            found.append(optimum)
    peaks = sorted((Peak(each.u, each.log_density, each.factor) for each in found), key=lambda peak: -peak.log_mass)
    margin = _NEGLIGIBLE + (0 if free is None else problem.constraints.size)
    return [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - margin] or _as_points(problem, starts)


def _as_points(problem: Problem, starts: Iterable[Array]) -> list[Peak]:
    """The best start that has a density. One on a bound, or at a 0/0, is moved a little."""
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    us = np.nan_to_num(problem.constraints.unconstrain(np.array(list(starts)))).clip(-1e150, 1e150)
    rng = np.random.default_rng(0)
    for spread in (0.0, 0.01, _JITTER, 1.0):
        tried = us if not spread else np.concatenate([us + spread * rng.standard_normal(us.shape) for _ in range(8)])
        values = unconstrained.log_density(tried)
        if np.isfinite(values.max()):
            return [Peak(tried[values.argmax()], float(values.max()), None)]
    return []


def _peak_from(problem: Problem, unconstrained: Unconstrained, u: Array, free: Array | None) -> Optimum | None:
    if problem.softened(1.0) is None or free is not None:
        smooth = replace(unconstrained, objective=problem.softened(_SOFTNESS[1]) or problem.objective)
        tolerance, iterations = _TO_A_PEAK if free is None else _WITH_SCALES_HELD
        optimum = newton(smooth, u, free=free, tolerance=tolerance, iterations=iterations)
        return optimum if optimum.end is End.PEAK else None
    # How far a kink must be rounded to show the posterior's width depends on the model's units.
    best, least = None, np.inf
    for objective in (problem.objective, *map(problem.softened, _SOFTNESS)):
        assert objective is not None
        tolerance, iterations = _AMONG_KINKS if objective is problem.objective else _TO_A_PEAK
        optimum = newton(replace(unconstrained, objective=objective), u, tolerance=tolerance, iterations=iterations)
        if optimum.end is End.PEAK and optimum.factor:
            error = misfit(unconstrained, optimum.u, optimum.factor)
            if error <= least:
                best, least = optimum, error
        if least < _GOOD_FIT:
            break
    return best


def one_of_each(problem: Problem, peaks: Sequence[Peak], free: Array | None) -> tuple[list[Peak], Side | None]:
    """The peaks that predict differently, and the side of their mirrors to stay on."""
    if not isinstance(problem, CompiledProblem) or problem.is_linear:
        return list(peaks[:_MOST_PEAKS]), None
    constraints = problem.constraints
    points = [constraints.constrain(peak.u) for peak in peaks]
    mirrors = Mirrors(problem, points[0])
    folded = [mirrors.folded(point) for point in points]
    if not np.array_equal(folded, points):
        peaks = _peaks(problem, folded, free)
    distinct: list[Peak] = []
    images: list[Peak] = []
    for peak in in_order_among_ties(peaks):
        point = constraints.constrain(peak.u)
        is_image = any(mirrors.are_images(constraints.constrain(other.u), point) for other in distinct)
        (images if is_image else distinct).append(peak)

    def natural(peak: Peak) -> tuple[Array, Array]:
        slopes = constraints.second_order(peak.u, np.zeros(len(peak.u)), False)[1]
        return constraints.constrain(peak.u), peak.variances * slopes**2

    # A wall halfway to an image could cut through a mode of another kind.
    walled = [natural(image) for image in images] if len(distinct) == 1 else []
    return distinct[:_MOST_PEAKS], mirrors.kept_side(*natural(distinct[0]), walled)


def in_order_among_ties(peaks: Sequence[Peak]) -> list[Peak]:
    """Of exact mirror images, the one whose first differing element is the smaller comes first."""
    sds = np.sqrt(peaks[0].variances)
    return sorted(
        peaks, key=lambda peak: (-round(peak.log_mass - peaks[0].log_mass, 2), *np.rint((peak.u - peaks[0].u) / sds))
    )


def population(
    unconstrained: Unconstrained, peaks: Sequence[Peak], side: Side | None, rng: np.random.Generator, count: int
) -> Array:
    """Draws of u around each peak in turn. One that has next to no density is drawn in toward its peak."""
    centres = np.array([peak.u for peak in peaks])[np.arange(count) % len(peaks)]
    offsets = np.stack([peak.offsets(rng, -(-count // len(peaks))) for peak in peaks], axis=1)
    offsets = offsets.reshape(-1, centres.shape[1])[:count]
    # A draw from a bell curve falls by half a nat for each coordinate. This allows six times that, and more.
    fall = _NEGLIGIBLE + 3 * centres.shape[1]
    floor = np.array([peak.log_density for peak in peaks])[np.arange(count) % len(peaks)] - fall
    pending = np.arange(count)
    for _ in range(_MOST_HALVINGS):
        us = centres[pending] + offsets[pending]
        is_sound = unconstrained.log_density(us) > floor[pending]
        if side is not None:
            is_sound &= side.contains(unconstrained.constraints.constrain(us))
        if not len(pending := pending[~is_sound]):
            break
        offsets[pending] *= -0.5
    return centres + offsets
