"""Adaptive Gauss-Hermite quadrature over each group's own effects, when nothing else is latent.

Given the hyperparameters the groups are then independent. With û and R R' a group's mode and Laplace covariance,

    ∫ exp f(u) du = Laplace's estimate x Σ w exp(f(û + R z) - f(û) + |z|²/2)

over the nodes z and weights w of a standard normal.
"""

from dataclasses import replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from quappy.approximations.skewed import natural_moments
from quappy.arrays import Array
from quappy.density.objective import GroupedObjective
from quappy.linalg.block_diagonal import BlockFactor
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints

NODES_BY_WIDTH = {1: (7, 13, 25, 49, 97), 2: (5, 9, 15, 25), 3: (3, 5, 9)}
"""Along each axis of a block. Each rule is checked against the next."""

_LARGEST_SKEW = 2.0  # Beyond this a shifted lognormal has a tail that is far too long.
_MATCHING_STEPS = 4


class BlockQuadrature:
    """The nodes are centred on `point`, which is on the objective's scale."""

    def __init__(self, objective: GroupedObjective, point: Array, laplace: Cholesky, nodes: int) -> None:
        assert laplace.elimination is not None
        self.objective = objective
        self.point = point
        self.laplace = laplace
        self.elimination = laplace.elimination
        self.local = laplace.elimination.local
        standard, log_weights = _gauss_hermite(self.local.shape[1], nodes)
        self.offsets = (self.elimination.block_roots @ standard.T).transpose(2, 0, 1)
        """Nodes x blocks x width."""
        self.points = np.tile(point, (len(standard), 1))
        self.points[:, self.local] += self.offsets
        log_densities = objective.block_log_densities(self.points)
        weights = np.exp(log_densities - log_densities[len(standard) // 2] + log_weights[:, None])
        weights[np.isnan(weights)] = 0
        totals = weights.sum(axis=0)
        self.weights = weights / totals
        self.correction = float(np.log(totals).sum())
        """What it adds to Laplace's log-density."""

    @cached_property
    def gradient(self) -> Array:
        """Fisher's identity: the marginal's gradient is the joint's, averaged over the effects."""
        return self.objective.mixed_gradient(self.points, self.weights)

    def _mean(self, values: Array) -> Array:
        return np.einsum("qg,qg...->g...", self.weights, values)

    def moments(self, mode: Array, natural: Constraints) -> tuple[Array, Cholesky, Array]:
        """The mean, a root of the covariance, and the skewness of the noise that the root multiplies."""
        shift = self._mean(self.offsets)
        centred = self.offsets - shift
        # Far out in θ's tail, one node can take all of a block's weight.
        floor = 1e-9 * self.elimination.block_roots @ self.elimination.block_roots.mT
        if self.local.shape[1] == 1:
            roots = np.sqrt(self._mean(centred * centred)[:, :, None] + floor)
            white = centred / roots[:, 0]
        else:
            by_block = centred.transpose(1, 2, 0)
            roots = np.linalg.cholesky((by_block * self.weights.T[:, None]) @ by_block.mT + floor)
            white = (np.linalg.inv(roots) @ by_block).transpose(2, 0, 1)
        skews = self._mean(white * white * white).clip(-_LARGEST_SKEW, _LARGEST_SKEW)
        mean = mode.copy()
        mean[self.local] += shift
        if natural.edge_below[self.local].any():
            # The exponential of a lognormal has no mean.
            skews = np.where(np.isin(self.local, natural.half), np.minimum(skews, 0), skews)
            roots = self._match_natural_moments(mean, roots, skews, natural)
        blocks = BlockFactor.of_roots(roots)
        log_volume = self.laplace.log_volume + blocks.log_volume - self.elimination.factor.log_volume
        factor = Cholesky(self.laplace.root, log_volume, replace(self.elimination, factor=blocks))
        return mean, factor, skews.ravel()

    def natural_moments(self, natural: Constraints) -> tuple[Array, Array]:
        """Blocks x width: the effects' means and sds on the model's own scale."""
        values = natural.constrain(self.points)[:, self.local]
        mean = self._mean(values)
        return mean, np.sqrt(self._mean(np.square(values - mean)))

    def _match_natural_moments(self, mean: Array, roots: Array, skews: Array, natural: Constraints) -> Array:
        """Move `mean` and rescale `roots` until bounded effects have the right mean and sd on their own scale."""
        target_mean, target_sd = self.natural_moments(natural)
        first_sds = np.linalg.norm(roots, axis=2)
        sds, skewness = np.zeros((2, len(mean)))
        sds[self.local] = first_sds
        skewness[self.local] = np.einsum("gij,gj->gi", roots**3, skews) / first_sds**3
        for _ in range(_MATCHING_STEPS):
            found_mean, found_sd = (each[self.local] for each in natural_moments(natural, mean, sds, skewness))
            # A shift of the coordinate changes the sd too, by about the same factor as it does the distance to a bound.
            before = natural.log_slopes(mean)[self.local]
            mean[self.local] += ((target_mean - found_mean) / found_sd).clip(-1, 1) * sds[self.local].clip(max=1)
            growth = np.exp(natural.log_slopes(mean)[self.local] - before)
            sds[self.local] *= (target_sd / (growth * found_sd)).clip(0.5, 2) ** (1 / np.maximum(sds[self.local], 1))
        return roots * (sds[self.local] / first_sds)[:, :, None]


@cache
def _gauss_hermite(width: int, count: int) -> tuple[Array, Array]:
    """Nodes with the origin in the middle, and for each log w + |z|²/2."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    return np.array(list(product(nodes, repeat=width))), np.sum(list(product(log_weights, repeat=width)), axis=1)
