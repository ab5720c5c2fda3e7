"""The marginal density of a multilevel model's outer elements, theta, with the latent ones, u, integrated out.

By Laplace's method, with u^ the mode of the joint f given theta, and C the latent curvature there:

    log p(theta) = f(u^, theta) - 1/2 log det C + const
    E[u | theta] = u^ + inv(C) s,    s = the gradient in u of -1/2 log det C

Where each eliminated block is a group of its own, Gauss-Hermite quadrature can replace that.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import GroupedObjective
from quappy.density.unconstrained import Unconstrained
from quappy.inference.optimize.newton import End, Optimum, newton
from quappy.linalg.block_diagonal import BlockFactor, per_block
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints

_NODES_BY_WIDTH = {1: (9, 41), 2: (5, 11), 3: (3, 5)}  # Along each axis: usually, and where that is too few.
_PAIRS = 64


class NoConditionalMode(Exception):
    def __init__(self, optimum: Optimum) -> None:
        self.optimum = optimum


@dataclass(frozen=True)
class Marginal:
    objective: GroupedObjective
    constraints: Constraints
    outer: Array
    logs: Array
    """The latent elements that are logarithms of what the model names."""
    is_exact: bool = False
    """Whether to use quadrature, for which every latent element must be eliminated."""
    is_fine: bool = False

    @cached_property
    def unconstrained(self) -> Unconstrained:
        return Unconstrained(self.objective, self.constraints, jacobian=True)

    @cached_property
    def free(self) -> Array:
        free = np.ones(self.constraints.size, bool)
        free[self.outer] = False
        return free

    def at(self, u: Array, tolerance: float = 1e-4) -> "Conditional":
        """Hold `u`'s outer elements, and start the latent ones from it."""
        optimum = newton(
            self.unconstrained,
            u,
            free=self.free,
            tolerance=tolerance,
            iterations=100,
            is_quadratic=self.objective.is_gaussian,
        )
        if optimum.end is not End.PEAK or optimum.factor is None:
            raise NoConditionalMode(optimum)
        return Conditional(self, optimum, optimum.factor)


@dataclass(frozen=True)
class Conditional:
    """The latent elements given one theta."""

    marginal: Marginal
    optimum: Optimum
    laplace: Cholesky

    @property
    def theta(self) -> Array:
        return self.optimum.u[self.marginal.outer]

    @property
    def log_density(self) -> float:
        laplace = self.optimum.log_density + self.laplace.log_volume + self.laplace.rank / 2 * math.log(math.tau)
        return laplace + self.correction if self.marginal.is_exact else laplace

    @cached_property
    def slopes(self) -> Array:
        """Outer x all elements: how the mode moves with theta."""
        outer = self.marginal.outer
        slopes = -self.laplace.solve(self.optimum.expansion.curvature.columns(outer))
        slopes[np.arange(len(outer)), outer] = 1
        return slopes

    def moved(self, step: Array, tolerance: float = 1e-4) -> "Conditional | None":
        predicted, held = self.optimum.u + step @ self.slopes, self.optimum.u.copy()
        held[self.marginal.outer] += step
        for start in (predicted, held):
            try:
                return self.marginal.at(start, tolerance)
            except NoConditionalMode:
                continue
        return None

    @cached_property
    def _volume_gradient(self) -> Array:
        constraints, u = self.marginal.constraints, self.optimum.u
        return constraints.pull_back(
            u, self.marginal.objective.volume_gradient(constraints.constrain(u), self.laplace), 0
        )[0]

    @cached_property
    def gradient(self) -> Array:
        if not self.marginal.is_exact:
            return self.slopes @ (self.optimum.expansion.gradient + self._volume_gradient)
        points, weights, _ = self._quadrature
        natural = self.marginal.objective.mixed_gradient(points, weights)
        return self.marginal.constraints.pull_back(self.optimum.u, natural, 1)[0][self.marginal.outer]

    @property
    def correction(self) -> float:
        """What quadrature over the eliminated blocks adds to Laplace's log-density."""
        if not self.can_correct:
            return 0.0
        if self.marginal.is_exact:
            return self._quadrature[2]
        # With the blocks integrated, the other latent elements gain this much by moving to their new best.
        pull = self.laplace.whiten_gradient(self._volume_gradient)[: self.laplace.root.shape[1]]
        return self._quadrature[2] + float(pull @ pull) / 2

    @cached_property
    def finer(self) -> "Conditional":
        return replace(self, marginal=replace(self.marginal, is_fine=True))

    @property
    def widening(self) -> Array:
        """For each eliminated element, its sd by quadrature over its sd by Laplace's method."""
        e, (points, weights, _) = self.laplace.elimination, self._quadrature
        assert e is not None
        values = points[:, e.local] - np.einsum("qg,qgi->gi", weights, points[:, e.local])
        return np.sqrt(np.einsum("qg,qgi->gi", weights, values**2) / np.square(e.block_roots).sum(axis=2)).ravel()

    @cached_property
    def sampled_correction(self) -> tuple[float, float]:
        """What importance sampling adds to Laplace's log-density, and the effective share of its points.

        Every theta uses the same noise, so the error is nearly a constant, which does not matter.
        """
        (mean, factor), noise = self.moments, _mirrored_noise(self.laplace.rank)
        log_densities = self.marginal.unconstrained.log_density(mean + factor.unwhiten(noise))
        log_weights = log_densities - self.optimum.log_density + 0.5 * np.vecdot(noise, noise)
        weights = np.exp(log_weights - log_weights.max())
        return float(log_weights.max() + np.log(weights.mean())), float(weights.mean() ** 2 / np.square(weights).mean())

    @property
    def can_correct(self) -> bool:
        e = self.laplace.elimination
        return e is not None and e.local.shape[1] in _NODES_BY_WIDTH and not self.marginal.objective.is_gaussian

    @cached_property
    def _quadrature(self) -> tuple[Array, Array, float]:
        """The nodes as points, each block's weights on them, and the correction."""
        e = self.laplace.elimination
        assert e is not None
        nodes, log_weights = _gauss_hermite(e.local.shape[1], self.marginal.is_fine)
        points = np.tile(self.marginal.constraints.constrain(self.optimum.u), (len(nodes), 1))
        points[:, e.local] += np.einsum("gij,qj->qgi", e.block_roots, nodes)
        log_densities = np.nan_to_num(self.marginal.objective.block_log_densities(points), nan=-np.inf, neginf=-np.inf)
        weights = np.exp(log_densities - log_densities[len(nodes) // 2] + log_weights[:, None])
        totals = weights.sum(axis=0)
        return points, weights / totals, float(np.log(totals).sum())

    @property
    def skews(self) -> Array:
        """For the eliminated blocks, whitened. A mean lies about half the skewness beyond the mode, in sds."""
        mean, factor = self.moments
        if (e := factor.elimination) is None or self.marginal.objective.is_gaussian:
            return np.zeros(0 if e is None else e.local.size)
        if self.marginal.is_exact:
            shift = np.linalg.solve(e.block_roots, (mean - self.optimum.u)[e.local, None]).ravel()
        else:
            shift = per_block(e.block_roots.swapaxes(1, 2), self._volume_gradient[e.local.ravel()])
        return np.where(np.isin(e.local.ravel(), self.marginal.logs), 0, np.clip(2 * shift, -2, 2))

    @cached_property
    def moments(self) -> tuple[Array, Cholesky]:
        """The mean, and a root of the covariance."""
        u, factor = self.optimum.u, self.laplace
        if self.marginal.objective.is_gaussian:
            return u, factor
        if not self.marginal.is_exact:
            return u + factor.solve(self._volume_gradient), factor
        e, (points, weights, _) = factor.elimination, self._quadrature
        assert e is not None
        mean, values = u.copy(), points[:, e.local]
        mean[e.local] = np.einsum("qg,qgi->gi", weights, values)
        values = values - mean[e.local]
        covariances = np.einsum("qg,qgi,qgj->gij", weights, values, values) + 1e-9 * e.block_roots @ e.block_roots.mT
        roots = np.sqrt(covariances) if e.local.shape[1] == 1 else np.linalg.cholesky(covariances)
        if (is_log := np.isin(e.local, self.marginal.logs)).any():
            # Match the mean and variance of the quantity itself, and not those of its logarithm.
            first, second = (np.log(np.einsum("qg,qgi->gi", weights, np.exp(power * values))) for power in (1, 2))
            variances = np.where(is_log, np.maximum(second - 2 * first, 1e-300), covariances.diagonal(axis1=1, axis2=2))
            mean[e.local] += np.where(is_log, first - variances / 2, 0)
            roots = roots * np.sqrt(variances / covariances.diagonal(axis1=1, axis2=2))[:, :, None]
        return mean, replace(factor, elimination=replace(e, factor=BlockFactor.of_roots(roots)))


@lru_cache(maxsize=4)
def _mirrored_noise(size: int) -> Array:
    noise = np.random.default_rng(0).standard_normal((_PAIRS, size))
    noise /= np.sqrt(np.square(noise).mean(axis=0))
    return np.vstack([noise, -noise])


@cache
def _gauss_hermite(width: int, is_fine: bool) -> tuple[Array, Array]:
    """Nodes with the origin in the middle, and log weights that make a standard normal's kernel sum to 1."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES_BY_WIDTH[width][is_fine])
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    return np.array(list(product(nodes, repeat=width))), np.sum(list(product(log_weights, repeat=width)), axis=1)
