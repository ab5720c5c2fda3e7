"""A mixture of skewed Gaussians in unconstrained coordinates: the form of a nested posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from quappy.approximations.approximation import Approximation
from quappy.approximations.skewed import natural_moments, skewed, skewness_of, unskewed
from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import NO_ELEMENTS, Constraints

_JOINT_DRAWS = 4096  # Stratified, they give a mean to about 0.005 sd.
_QUANTILE_TOLERANCE = 1e-3  # Of the probability in the tail.
_MOST_STEPS = 40
_STRAY = 5.0  # In sds.


@dataclass(frozen=True, eq=False)
class Mixture(Approximation):
    """A draw from component j is ``constrain(centres[j] + factors[j].unwhiten(skewed noise) + noise @ spreads[j])``."""

    weights: Array
    centres: Array
    """Components x elements."""
    factors: Sequence[Cholesky]
    """The spread of the latent elements in each component."""
    skews: Array
    """Components x eliminated elements: the skewness of the noise that each block's root multiplies."""
    spreads: Array
    """Components x axes x elements: the spread of the hyperparameters, and the latent elements' response to it."""
    constraints: Constraints
    """Only hyperparameters are transformed jointly."""
    kind = "mixture"

    def description(self) -> str:
        return "Nested Laplace approximation"

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        latent = rng.standard_normal((count, self.factors[0].rank))
        hyper = rng.standard_normal((count, self.spreads.shape[1]))
        if self.skews.any():
            split = self.factors[0].root.shape[1]
            latent[:, split:] = skewed(latent[:, split:], self.skews[chosen])
        draws: Array = self.centres[chosen]
        for component in np.unique(chosen):
            own = np.flatnonzero(chosen == component)
            draws[own] += self.factors[component].unwhiten(latent[own]) + hyper[own] @ self.spreads[component]
        return self.constraints.constrain(draws)

    @cached_property
    def _sds(self) -> Array:
        """Components x coordinates."""
        return np.sqrt([factor.variances for factor in self.factors] + np.square(self.spreads).sum(axis=1))

    @cached_property
    def _skewness(self) -> Array:
        if not self.skews.any():
            return np.zeros_like(self.centres)
        return np.array([*map(skewness_of, self.factors, self.skews, self._sds)])

    def largest_stray_share(self, among: Array) -> float:
        """The most of a chosen coordinate's variance that one component supplies, if it lies far out in it."""
        squares = (np.square(self.centres - self.weights @ self.centres) + np.square(self._sds))[:, among]
        relative = squares / (self.weights @ squares)
        return float((np.where(relative > _STRAY**2, relative, 0) * self.weights[:, None]).max())

    @cached_property
    def _joint_draws(self) -> tuple[Array, Array]:
        """The elements that are transformed jointly, and draws of them alone."""
        joint = self.constraints.joint
        elements = np.concatenate([NO_ELEMENTS, *(transform.elements for transform in joint)])
        if not joint:
            return elements, np.empty((1, 0))
        strata = (np.arange(_JOINT_DRAWS // 2) + 0.5) / (_JOINT_DRAWS // 2)
        centres = self.centres[:, elements][np.searchsorted(self.weights.cumsum(), strata)]
        noise = np.random.default_rng(0).standard_normal((len(centres), self.spreads.shape[1]))
        # Every component spreads the hyperparameters alike.
        offsets = np.linalg.qr(noise).Q @ self.spreads[0][:, elements] * np.sqrt(len(noise))
        draws = np.vstack([centres + offsets, centres - offsets])
        return elements, np.hstack([each.forward(draws[:, each.within(elements).elements]) for each in joint])

    def moments(self) -> tuple[Array, Array]:
        means, sds = natural_moments(self.constraints, self.centres, self._sds, self._skewness)
        mean = self.weights @ means
        sd = np.sqrt(self.weights @ (np.square(sds) + np.square(means - mean)))
        elements, draws = self._joint_draws
        mean[elements] = draws.mean(axis=0)
        sd[elements] = draws.std(axis=0)
        return mean, sd

    def quantiles(self, probabilities: Array) -> Array:
        constraints = self.constraints
        levels = np.tile(probabilities[:, None], constraints.size)
        # A coordinate runs backwards where the only bound is an upper one.
        backwards = constraints.half[constraints.sign < 0]
        levels[:, backwards] = 1 - levels[:, backwards]
        some = blocks(constraints.size, BLOCK_CELLS // len(self.weights))
        ends = constraints.constrain(np.hstack([self._quantiles(levels[:, at], at) for at in some]))
        elements, draws = self._joint_draws
        ends[:, elements] = np.quantile(draws, probabilities, axis=0)
        return ends

    def _quantiles(self, levels: Array, at: slice) -> Array:
        """By Newton's method, inside the bracket that the components' own quantiles give."""
        centres, sds, skewness = self.centres[:, at], self._sds[:, at], self._skewness[:, at]
        each = centres + skewed(special.ndtri(levels)[:, None], skewness) * sds
        low, high = each.min(axis=1), each.max(axis=1)
        guess = self.weights @ each
        for _ in range(_MOST_STEPS):
            z = (guess[:, None] - centres) / sds
            z = unskewed(z, skewness) if skewness.any() else z
            excess = self.weights @ special.ndtr(z) - levels
            is_open = np.abs(excess) > _QUANTILE_TOLERANCE * np.minimum(levels, 1 - levels)
            if not is_open.any():
                break
            low, high = np.where(excess < 0, guess, low), np.where(excess < 0, high, guess)
            stepped = guess - excess * np.sqrt(2 * np.pi) / (self.weights @ (np.exp(-z * z / 2) / sds))
            guess = np.where(is_open, np.where((stepped > low) & (stepped < high), stepped, (low + high) / 2), guess)
        return guess

    def covariance(self) -> Array:
        """Correlations take the transforms as linear within each component."""
        centres = self.constraints.constrain(self.centres)
        offsets = centres - self.weights @ centres
        total: Array = offsets.T * self.weights @ offsets
        for weight, centre, factor, spread in zip(self.weights, self.centres, self.factors, self.spreads, strict=True):
            _, slopes, _, mixing = self.constraints.second_order(centre, np.zeros(len(centre)), False)
            root = np.hstack([factor.dense_root(), spread.T]) * slopes[:, None]
            for elements, jacobian, _ in mixing:
                root[elements] = jacobian @ root[elements]
            total += weight * (root @ root.T)
        stretch = self.moments()[1] / np.sqrt(total.diagonal())
        return total * stretch * stretch[:, None]

    def to_arrays(self) -> dict[str, Array]:
        """The fields, and ``plain``: the elements whose coordinates are their own values, whatever their constraints.

        Each array of `Cholesky.to_arrays` is ``factor_NAME``, with those of all components joined along the first axis.
        ``ends_NAME`` says where each component's ends.
        """
        arrays = {"weights": self.weights, "centres": self.centres, "skews": self.skews, "spreads": self.spreads}
        factors = [factor.to_arrays() for factor in self.factors]
        for name in factors[0]:
            parts = [np.atleast_1d(factor[name]) for factor in factors]
            arrays[f"factor_{name}"] = np.concatenate(parts)
            arrays[f"ends_{name}"] = np.cumsum([len(part) for part in parts])
        return arrays | {"plain": self.constraints.plain}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], constraints: Constraints) -> Self:
        names = [name.removeprefix("factor_") for name in arrays if name.startswith("factor_")]
        parts = [np.split(arrays[f"factor_{name}"], arrays[f"ends_{name}"][:-1]) for name in names]
        factors = [Cholesky.from_arrays(dict(zip(names, own, strict=True))) for own in zip(*parts, strict=True)]
        weights, centres, skews, spreads = (arrays[name] for name in ("weights", "centres", "skews", "spreads"))
        shape = (len(factors), constraints.size)
        fits = (
            centres.shape == spreads.shape[::2] == shape
            and weights.shape == shape[:1]
            and all(factor.size == constraints.size for factor in factors)
            and skews.shape == (len(factors), factors[0].rank - factors[0].root.shape[1])
        )
        if not fits:
            raise ValueError("the parts of a mixture differ in size")
        return cls(weights, centres, factors, skews, spreads, constraints.keeping_plain(arrays["plain"]))
