"""Adaptive importance sampling from fixed, heavy-tailed, quasi-random points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from quappy.approximations.weighted_draws import resample as resample
from quappy.arrays import Array
from quappy.density.objective import GroupedObjective
from quappy.density.unconstrained import Unconstrained
from quappy.inference.importance import pareto
from quappy.inference.optimize.newton import End, Optimum, is_near, newton
from quappy.inference.optimize.probing import misfit
from quappy.inference.optimize.search import Mode, interior_points
from quappy.inference.problem import Problem
from quappy.transforms.constraints import Constraints

_PIECES = 7
_LARGEST_SHARE = 0.06
_BLOCK_POINTS = 2048
_FEWEST_EFFECTIVE = 200


@dataclass(frozen=True)
class WeightedDraws:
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

    def constrained(self, constraints: Constraints) -> "WeightedDraws":
        """On the model's own scale, and fit to summarise."""
        weights = self.weights
        # A handful of points would give sds near 0. Flatter weights fall back toward the proposal instead.
        for _ in range(20):
            if not weights.any() or _effective(weights) >= _FEWEST_EFFECTIVE / 2:
                break
            weights = np.sqrt(weights)
        # A point with no weight may be infinite.
        points = np.where(weights[:, None] > 0, self.points, self.points[weights.argmax()])
        return replace(self, points=constraints.constrain(points), weights=weights / weights.sum())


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


def centres_of(problem: Problem, modes: Sequence[Mode]) -> list[Optimum]:
    """The peaks of the density in unconstrained coordinates, which lie inside even when a mode is on a bound."""
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    starts, peaks = interior_points(modes), list[Optimum]()
    if modes[0].end is not End.PEAK:
        starts += problem.first_starts()
    for start in starts:
        optimum = _centre_from(problem, unconstrained, problem.constraints.unconstrain(start))
        if optimum is not None and not any(is_near(optimum.u, peak, 0.5) for peak in peaks):
            peaks.append(optimum)
    return peaks


def _centre_from(problem: Problem, unconstrained: Unconstrained, u: Array) -> Optimum | None:
    if problem.softened(1.0) is None:
        optimum = newton(unconstrained, u, tolerance=1e-3)
        return optimum if optimum.end is End.PEAK else None
    # How far a kink must be rounded to show the posterior's width depends on the model's units.
    best, least = None, np.inf
    for objective in (problem.objective, *map(problem.softened, (1.0, 0.03, 1e-3, 1e-6))):
        assert objective is not None
        optimum = newton(
            replace(unconstrained, objective=objective),
            u,
            tolerance=1e-3,
            iterations=25 if objective is problem.objective else 100,
        )
        if (
            optimum.end is End.PEAK
            and optimum.factor
            and (error := misfit(unconstrained, optimum.u, optimum.factor)) <= least
        ):
            best, least = optimum, error
        if least < 4:
            break
    return best


def importance_sample(unconstrained: Unconstrained, peaks: Sequence[Optimum], count: int) -> WeightedDraws:
    """Sample around each peak, adapt, and weigh `count` fresh points. `count` is a power of 2."""
    gaussians = [(peak, peak.factor) for peak in peaks if peak.factor is not None]
    masses = np.array([peak.log_density + factor.log_volume for peak, factor in gaussians])
    proposals = [
        heavy_tailed(peak.u, factor.dense_root())
        for (peak, factor), mass in zip(gaussians, masses, strict=True)
        if mass > masses.max() - 12
    ]
    proposals = _adapted(unconstrained, proposals, count // 8, rounds=8)
    weighted_draws, _ = _weigh(unconstrained, proposals, count, 0)
    result = weighted_draws.constrained(unconstrained.constraints)
    if weighted_draws.ess > unconstrained.constraints.size / 2 and (
        not weighted_draws.is_reliable or len(result.unsteady())
    ):
        # A curved or long-tailed posterior wants several small bells, and a wide one for what they miss.
        wide = [replace(each, root=1.3 * each.root, freedom=each.freedom / 2) for each in proposals]
        main = max(
            proposals,
            key=lambda each: each.log_density(weighted_draws.points[weighted_draws.weights.argmax(), None])[0],
        )
        seeds = weighted_draws.points[resample(np.random.default_rng(0), np.sqrt(weighted_draws.weights), _PIECES)]
        pieces = [replace(main, centre=seed, root=0.8 * main.root) for seed in seeds]
        second, _ = _weigh(unconstrained, [*wide, *_adapted(unconstrained, pieces, count // 2, rounds=5)], 2 * count, 0)
        if (second.is_reliable, second.ess) > (weighted_draws.is_reliable, weighted_draws.ess / 2):
            return second.constrained(unconstrained.constraints)
    return result


def _adapted(unconstrained: Unconstrained, proposals: list[Proposal], count: int, rounds: int) -> list[Proposal]:
    """Expectation-maximisation on weighted points. The best round's proposals are kept."""
    best, best_ess = proposals, 0.0
    for stream in range(1, rounds + 1):
        weighted_draws, shares = _weigh(unconstrained, proposals, count, stream)
        has_settled = weighted_draws.ess < 1.1 * best_ess and best_ess > 0.2 * len(weighted_draws.weights)
        if weighted_draws.ess > best_ess:
            best, best_ess = proposals, weighted_draws.ess
        is_hopeless = stream > 2 and best_ess < unconstrained.constraints.size / 4
        if has_settled or is_hopeless or not weighted_draws.ess:
            break
        proposals = [
            proposal.adapted(weighted_draws.points, own / own.sum()) if own.sum() > 1e-9 else proposal
            for proposal, own in zip(proposals, shares * weighted_draws.weights, strict=True)
        ]
    return best


def sample_by_block(objective: GroupedObjective, constraints: Constraints, peak: Array) -> WeightedDraws:
    """For independent blocks: each is weighed and resampled on its own, so their number costs no accuracy."""
    local, rng = objective.local, np.random.default_rng(0)
    factor = Unconstrained(objective, constraints, jacobian=True).hessian(peak).curvature.factor()
    assert local is not None
    assert factor.elimination is not None
    standard = heavy_tailed(np.zeros(local.shape[1]), 1.3 * np.eye(local.shape[1]))
    noise = standard.points(_BLOCK_POINTS)
    us = np.empty((_BLOCK_POINTS, constraints.size))
    us[:, local] = peak[local] + np.einsum("gij,qj->qgi", factor.elimination.block_roots, noise)
    points = constraints.constrain(us)
    log_densities = objective.block_log_densities(points) + constraints.log_slopes(us)[:, local].sum(axis=2)
    is_inside = ((points > constraints.lower) & (points < constraints.upper))[:, local].all(axis=2) & np.isfinite(
        log_densities
    )
    log_weights = np.where(is_inside, log_densities, -np.inf) - standard.log_density(noise)[:, None]
    by_block = [weighted(points[:, block], own) for block, own in zip(local, log_weights.T, strict=True)]
    for block, weighted_draws in zip(local, by_block, strict=True):
        # In order of value, the resampling is stratified.
        order = np.argsort(weighted_draws.points[:, 0])
        points[:, block] = weighted_draws.points[order[resample(rng, weighted_draws.weights[order], _BLOCK_POINTS)]]
    weakest, log_evidence = (
        min(by_block, key=lambda c: c.ess),
        factor.log_volume + sum(c.log_evidence for c in by_block),
    )
    return WeightedDraws(points, np.full(_BLOCK_POINTS, 1 / _BLOCK_POINTS), weakest.k, weakest.ess, log_evidence)


def weighted(points: Array, log_weights: Array) -> WeightedDraws:
    top = log_weights.max()
    if not np.isfinite(top):
        return WeightedDraws(points, np.zeros(len(points)), np.inf, 0.0, -np.inf)
    weights, k = pareto.smooth(log_weights)
    weights[np.isneginf(log_weights)] = 0
    weights /= weights.sum()
    log_evidence = top + math.log(np.exp(log_weights - top).mean())
    return WeightedDraws(points, weights, k, _effective(weights), float(log_evidence))


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _weigh(
    unconstrained: Unconstrained, proposals: Sequence[Proposal], count: int, stream: int
) -> tuple[WeightedDraws, Array]:
    """The weighted points of an equal mixture, and each proposal's share of each point."""
    each = max(count >> (len(proposals) - 1).bit_length(), 256)
    us = np.concatenate([proposal.points(each, stream + 16 * number) for number, proposal in enumerate(proposals)])
    densities = np.array([proposal.log_density(us) for proposal in proposals])
    mixture = np.logaddexp.reduce(densities, axis=0)
    log_weights = unconstrained.log_density(us) - mixture + math.log(len(proposals))
    return weighted(us, log_weights), np.exp(densities - mixture)


@lru_cache(maxsize=64)
def _t_points(size: int, count: int, freedom: float, stream: int) -> Array:
    from scipy.stats import qmc

    uniform = qmc.Sobol(size + 1, rng=stream).random(count) + 2.0**-31
    return special.ndtri(uniform[:, 1:]) * np.sqrt(freedom / special.chdtri(freedom, uniform[:, :1]))
