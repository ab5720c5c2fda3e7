"""Adaptive importance sampling from fixed, heavy-tailed, quasi-random points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from quappy.arrays import Array
from quappy.density.objective import GroupedObjective, Problem
from quappy.density.unconstrained import Surface
from quappy.inference.importance import pareto
from quappy.inference.optimize.newton import End, Summit, climb, is_near
from quappy.inference.optimize.probing import misfit
from quappy.inference.optimize.search import Mode, interior_points
from quappy.transforms.constraints import Space

_PIECES = 7
_LARGEST_SHARE = 0.06
_BLOCK_POINTS = 2048
_FEWEST_EFFECTIVE = 200


@dataclass(frozen=True)
class Cloud:
    """Weighted points that stand for a posterior."""

    points: Array
    weights: Array
    k: float
    ess: float
    log_evidence: float

    @property
    def is_reliable(self) -> bool:
        # Weights that are nearly level can have any k, and need no tail at all.
        is_level = self.weights.max() * len(self.weights) < 50 and self.ess > len(self.weights) / 3
        return self.ess >= _FEWEST_EFFECTIVE and (is_level or self.k <= pareto.k_threshold(len(self.weights)))

    def unsteady(self) -> Array:
        """The elements whose variance rests on single points far out in a tail."""
        shares = self.weights[:, None] * np.square(self.points - self.weights @ self.points)
        return np.flatnonzero(shares.max(axis=0) > _LARGEST_SHARE * shares.sum(axis=0))

    def constrained(self, space: Space) -> "Cloud":
        """On the model's own scale, and fit to summarise."""
        weights = self.weights
        # A handful of points would give sds near 0. Flatter weights fall back toward the proposal instead.
        for _ in range(20):
            if not weights.any() or _effective(weights) >= _FEWEST_EFFECTIVE / 2:
                break
            weights = np.sqrt(weights)
        # A point with no weight may be infinite.
        points = np.where(weights[:, None] > 0, self.points, self.points[weights.argmax()])
        return replace(self, points=space.constrain(points), weights=weights / weights.sum())


@dataclass(frozen=True)
class Proposal:
    """A multivariate t."""

    centre: Array
    root: Array
    """Any square root of the scale matrix."""
    freedom: float

    def points(self, count: int, stream: int = 0) -> Array:
        return self.centre + _t_points(len(self.centre), count, self.freedom, stream) @ self.root.T

    def log_density(self, us: Array) -> Array:
        size, nu = len(self.centre), self.freedom
        triangle = np.linalg.qr(self.root.T).R
        distances = np.square(solve_triangular(triangle, (us - self.centre).T, trans="T", check_finite=False)).sum(
            axis=0
        )
        height = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
        return height - np.log(np.abs(triangle.diagonal())).sum() - (nu + size) / 2 * np.log1p(distances / nu)

    def adapted(self, us: Array, weights: Array) -> "Proposal":
        """Moved toward the moments of weighted points, as far as their effective number allows."""
        size, effective = len(self.centre), 1 / np.square(weights).sum()
        white = np.linalg.solve(self.root, (us - self.centre).T).T
        mean = weights @ white
        covariance = (white - mean).T * weights @ (white - mean)
        trust, full_trust = effective / (effective + 3), effective / (effective + size**2 / 4)
        covariance = full_trust * covariance + (1 - full_trust) * np.diag(covariance.diagonal())
        root = np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(size))
        return replace(self, centre=self.centre + self.root @ (trust * mean), root=self.root @ root)


def heavy_tailed(centre: Array, root: Array) -> Proposal:
    # In many dimensions a t with few degrees of freedom spends its points at the wrong radius.
    return Proposal(centre, root, freedom=max(4.0, float(len(centre))))


def centres_of(problem: Problem, modes: Sequence[Mode]) -> list[Summit]:
    """The peaks of the density in unconstrained coordinates, which lie inside even when a mode is on a bound."""
    surface = Surface(problem.objective, problem.space, jacobian=True)
    starts, peaks = interior_points(modes), list[Summit]()
    if modes[0].end is not End.PEAK:
        starts += problem.first_starts()
    for start in starts:
        summit = _centre_from(problem, surface, problem.space.unconstrain(start))
        if summit is not None and not any(is_near(summit.u, peak, 0.5) for peak in peaks):
            peaks.append(summit)
    return peaks


def _centre_from(problem: Problem, surface: Surface, u: Array) -> Summit | None:
    if problem.softened(1.0) is None:
        summit = climb(surface, u, tolerance=1e-3)
        return summit if summit.end is End.PEAK else None
    # How far a kink must be rounded to show the posterior's width depends on the model's units.
    best, least = None, np.inf
    for objective in (problem.objective, *map(problem.softened, (1.0, 0.03, 1e-3, 1e-6))):
        assert objective is not None
        summit = climb(
            replace(surface, objective=objective),
            u,
            tolerance=1e-3,
            iterations=25 if objective is problem.objective else 100,
        )
        if summit.end is End.PEAK and summit.factor and (error := misfit(surface, summit.u, summit.factor)) <= least:
            best, least = summit, error
        if least < 4:
            break
    return best


def importance_sample(surface: Surface, peaks: Sequence[Summit], count: int) -> Cloud:
    """Sample around each peak, adapt, and weigh `count` fresh points. `count` is a power of 2."""
    bells = [(peak, peak.factor) for peak in peaks if peak.factor is not None]
    masses = np.array([peak.height + factor.log_volume for peak, factor in bells])
    proposals = [
        heavy_tailed(peak.u, factor.dense_root())
        for (peak, factor), mass in zip(bells, masses, strict=True)
        if mass > masses.max() - 12
    ]
    proposals = _adapted(surface, proposals, count // 8, rounds=8)
    cloud, _ = _weigh(surface, proposals, count, 0)
    result = cloud.constrained(surface.space)
    if cloud.ess > surface.space.size / 2 and (not cloud.is_reliable or len(result.unsteady())):
        # A curved or long-tailed posterior wants several small bells, and a wide one for what they miss.
        wide = [replace(each, root=1.3 * each.root, freedom=each.freedom / 2) for each in proposals]
        main = max(proposals, key=lambda each: each.log_density(cloud.points[cloud.weights.argmax(), None])[0])
        seeds = cloud.points[resample(np.random.default_rng(0), np.sqrt(cloud.weights), _PIECES)]
        pieces = [replace(main, centre=seed, root=0.8 * main.root) for seed in seeds]
        second, _ = _weigh(surface, [*wide, *_adapted(surface, pieces, count // 2, rounds=5)], 2 * count, 0)
        if (second.is_reliable, second.ess) > (cloud.is_reliable, cloud.ess / 2):
            return second.constrained(surface.space)
    return result


def _adapted(surface: Surface, proposals: list[Proposal], count: int, rounds: int) -> list[Proposal]:
    """Expectation-maximisation on weighted points. The best round's proposals are kept."""
    best, best_ess = proposals, 0.0
    for stream in range(1, rounds + 1):
        cloud, shares = _weigh(surface, proposals, count, stream)
        has_settled = cloud.ess < 1.1 * best_ess and best_ess > 0.2 * len(cloud.weights)
        if cloud.ess > best_ess:
            best, best_ess = proposals, cloud.ess
        is_hopeless = stream > 2 and best_ess < surface.space.size / 4
        if has_settled or is_hopeless or not cloud.ess:
            break
        proposals = [
            proposal.adapted(cloud.points, own / own.sum()) if own.sum() > 1e-9 else proposal
            for proposal, own in zip(proposals, shares * cloud.weights, strict=True)
        ]
    return best


def sample_by_block(objective: GroupedObjective, space: Space, peak: Array) -> Cloud:
    """For independent blocks: each is weighed and resampled on its own, so their number costs no accuracy."""
    local, rng = objective.local, np.random.default_rng(0)
    factor = Surface(objective, space, jacobian=True).expand(peak).curvature.factor()
    assert local is not None
    assert factor.elimination is not None
    standard = heavy_tailed(np.zeros(local.shape[1]), 1.3 * np.eye(local.shape[1]))
    noise = standard.points(_BLOCK_POINTS)
    us = np.empty((_BLOCK_POINTS, space.size))
    us[:, local] = peak[local] + np.einsum("gij,qj->qgi", factor.elimination.block_roots, noise)
    points = space.constrain(us)
    heights = objective.group_heights(points) + space.log_slopes(us)[:, local].sum(axis=2)
    is_inside = ((points > space.lower) & (points < space.upper))[:, local].all(axis=2) & np.isfinite(heights)
    log_weights = np.where(is_inside, heights, -np.inf) - standard.log_density(noise)[:, None]
    clouds = [weighted(points[:, block], own) for block, own in zip(local, log_weights.T, strict=True)]
    for block, cloud in zip(local, clouds, strict=True):
        # In order of value, the resampling is stratified.
        order = np.argsort(cloud.points[:, 0])
        points[:, block] = cloud.points[order[resample(rng, cloud.weights[order], _BLOCK_POINTS)]]
    weakest, log_evidence = min(clouds, key=lambda c: c.ess), factor.log_volume + sum(c.log_evidence for c in clouds)
    return Cloud(points, np.full(_BLOCK_POINTS, 1 / _BLOCK_POINTS), weakest.k, weakest.ess, log_evidence)


def weighted(points: Array, log_weights: Array) -> Cloud:
    top = log_weights.max()
    if not np.isfinite(top):
        return Cloud(points, np.zeros(len(points)), np.inf, 0.0, -np.inf)
    weights, k = pareto.smooth(log_weights)
    weights[np.isneginf(log_weights)] = 0
    weights /= weights.sum()
    log_evidence = top + math.log(np.exp(log_weights - top).mean())
    return Cloud(points, weights, k, _effective(weights), float(log_evidence))


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())


def resample(rng: np.random.Generator, weights: Array, count: int) -> Array:
    """Positions in random order, each as near its expected number of times as can be."""
    cumulative = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) * (cumulative[-1] / count)
    return rng.permutation(np.searchsorted(cumulative, marks))


def _weigh(surface: Surface, proposals: Sequence[Proposal], count: int, stream: int) -> tuple[Cloud, Array]:
    """The weighted points of an equal mixture, and each proposal's share of each point."""
    each = max(count >> (len(proposals) - 1).bit_length(), 256)
    us = np.concatenate([proposal.points(each, stream + 16 * number) for number, proposal in enumerate(proposals)])
    densities = np.array([proposal.log_density(us) for proposal in proposals])
    mixture = np.logaddexp.reduce(densities, axis=0)
    log_weights = surface.heights(us) - mixture + math.log(len(proposals))
    return weighted(us, log_weights), np.exp(densities - mixture)


@lru_cache(maxsize=64)
def _t_points(size: int, count: int, freedom: float, stream: int) -> Array:
    from scipy.stats import qmc

    uniform = qmc.Sobol(size + 1, rng=stream).random(count) + 2.0**-31
    return special.ndtri(uniform[:, 1:]) * np.sqrt(freedom / special.chdtri(freedom, uniform[:, :1]))
