"""A mixture of Gaussians in unconstrained coordinates: the form of a nested posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.inference.factor import Factor
from quappy.inference.space import Space


@dataclass(frozen=True)
class Mixture:
    weights: Array
    centres: Array
    """Components x elements."""
    factors: Sequence[Factor]
    """The spread of the latent elements in each component."""
    spreads: Array
    """Components x outer x elements: the spread of the outer elements, and the latent ones' response to it."""

    @cached_property
    def sds(self) -> Array:
        return np.sqrt([factor.variances for factor in self.factors] + np.square(self.spreads).sum(axis=1))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        latent, outer = (
            rng.standard_normal((count, self.factors[0].rank)),
            rng.standard_normal((count, self.spreads.shape[1])),
        )
        draws: Array = self.centres[chosen]
        for component in np.unique(chosen):
            own = np.flatnonzero(chosen == component)
            draws[own] += self.factors[component].colour(latent[own]) + outer[own] @ self.spreads[component]
        return draws

    def outer_draws(self, rng: np.random.Generator, count: int, elements: Array) -> Array:
        """Draws of some outer elements alone, which costs nothing for the latent ones."""
        chosen, noise = (
            rng.choice(len(self.weights), count, p=self.weights),
            rng.standard_normal((count, self.spreads.shape[1])),
        )
        return self.centres[:, elements][chosen] + np.einsum("sd,sde->se", noise, self.spreads[..., elements][chosen])

    def moments(self, space: Space) -> tuple[Array, Array]:
        """Means and sds of elements that `space` transforms one by one."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        values = [space.constrain(self.centres + node * self.sds) for node in nodes]
        mean = self.weights @ np.average(values, axis=0, weights=weights)
        return mean, np.sqrt(self.weights @ np.average(np.square(values - mean), axis=0, weights=weights))

    def quantile(self, probability: Array) -> Array:
        each = self.centres + special.ndtri(probability) * self.sds
        low, high = each.min(axis=0), each.max(axis=0)
        for _ in range(24 if len(self.weights) > 1 else 0):
            middle = (low + high) / 2
            is_below = self.weights @ special.ndtr((middle - self.centres) / self.sds) < probability
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return (low + high) / 2

    def covariance(self) -> Array:
        offsets = self.centres - self.weights @ self.centres
        total: Array = offsets.T * self.weights @ offsets
        for weight, factor, spread in zip(self.weights, self.factors, self.spreads, strict=True):
            total += weight * (factor.covariance() + spread.T @ spread)
        return total
