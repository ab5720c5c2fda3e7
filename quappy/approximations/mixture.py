"""A mixture of skewed bell curves in unconstrained coordinates: the form of a nested posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.linalg.block_diagonal import per_block
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints


@dataclass(frozen=True)
class Mixture:
    weights: Array
    centres: Array
    """Components x elements."""
    factors: Sequence[Cholesky]
    """The spread of the latent elements in each component."""
    skews: Array
    """Components x eliminated elements: the skewness of the noise that each block's root multiplies."""
    spreads: Array
    """Components x outer x elements: the spread of the outer elements, and the latent ones' response to it."""

    @cached_property
    def sds(self) -> Array:
        return np.sqrt([factor.variances for factor in self.factors] + np.square(self.spreads).sum(axis=1))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        chosen, split = rng.choice(len(self.weights), count, p=self.weights), self.factors[0].root.shape[1]
        latent = rng.standard_normal((count, self.factors[0].rank))
        outer = rng.standard_normal((count, self.spreads.shape[1]))
        if self.skews.any():
            latent[:, split:] = skewed(latent[:, split:], self.skews[chosen])
        draws: Array = self.centres[chosen]
        for component in np.unique(chosen):
            own = np.flatnonzero(chosen == component)
            draws[own] += self.factors[component].unwhiten(latent[own]) + outer[own] @ self.spreads[component]
        return draws

    def outer_draws(self, rng: np.random.Generator, count: int, elements: Array) -> Array:
        """Draws of some outer elements alone, which costs nothing for the latent ones."""
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        noise = rng.standard_normal((count, self.spreads.shape[1]))
        return self.centres[:, elements][chosen] + np.einsum("sd,sde->se", noise, self.spreads[..., elements][chosen])

    def moments(self, constraints: Constraints) -> tuple[Array, Array]:
        """Means and sds of elements that `space` transforms one by one."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        values = [constraints.constrain(self.centres + skewed(node, self._skewness) * self.sds) for node in nodes]
        mean = self.weights @ np.average(values, axis=0, weights=weights)
        return mean, np.sqrt(self.weights @ np.average(np.square(values - mean), axis=0, weights=weights))

    def quantile(self, probability: Array) -> Array:
        each = self.centres + skewed(special.ndtri(probability), self._skewness) * self.sds
        low, high = each.min(axis=0), each.max(axis=0)
        for _ in range(20 if len(self.weights) > 1 else 0):
            middle = (low + high) / 2
            is_below = (
                self.weights @ special.ndtr(unskewed((middle - self.centres) / self.sds, self._skewness)) < probability
            )
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return (low + high) / 2

    @cached_property
    def _skewness(self) -> Array:
        """Of each element in each component."""
        third = np.zeros_like(self.centres)
        for own, factor, skews in zip(third, self.factors, self.skews, strict=True):
            if (e := factor.elimination) is not None:
                own[e.local.ravel()] = per_block(e.block_roots**3, skews)
        return third / self.sds**3

    def covariance(self, constraints: Constraints) -> Array:
        """With the transforms taken as linear within each component."""
        centres = constraints.constrain(self.centres)
        offsets = centres - self.weights @ centres
        total: Array = offsets.T * self.weights @ offsets
        for weight, centre, factor, spread in zip(self.weights, self.centres, self.factors, self.spreads, strict=True):
            _, scale, _, mixing = constraints.pull_back(centre, np.zeros(constraints.size), 0)
            root = np.hstack([factor.dense_root(), spread.T]) * scale[:, None]
            for elements, jacobian, _ in mixing:
                root[elements] = jacobian @ root[elements]
            total += weight * (root @ root.T)
        return total


def skewed(z: Array, skewness: Array) -> Array:
    """Standard normals as shifted lognormals, with mean 0, variance 1 and about this skewness."""
    bend, unit = _shape(skewness)
    return np.expm1(bend * z - bend**2 / 2) / unit


def unskewed(x: Array, skewness: Array) -> Array:
    bend, unit = _shape(skewness)
    return np.log1p(np.maximum(x * unit, -1)) / bend + bend / 2


def _shape(skewness: Array) -> tuple[Array, Array]:
    bend = np.where(skewness == 0, 1e-12, np.arcsinh(skewness / 3))
    return bend, np.copysign(np.sqrt(np.expm1(bend**2)), bend)
