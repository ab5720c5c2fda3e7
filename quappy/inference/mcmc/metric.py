"""The covariance that HMC is preconditioned with: a scale for each coordinate, and a few stretched directions.

It is the Σ that makes the draws and their gradients equally spread, Σ Cov(gradient) Σ = Cov(z), which minimises a
Fisher divergence (Seyboldt, Carlson and Carpenter). For a normal posterior that is its covariance exactly, from any
points at all, so few draws are enough and they need not have mixed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy.arrays import Array

_DIRECTIONS = 24  # How many of the widest directions are looked at, and how many of the stiffest.
_WORTH_STRETCHING = 1.25  # In sds. A milder stretch costs more in each step than it saves in steps.
_RIDGE = 1e-10
_WIDEST = 1e4  # As a multiple of the draws' spread.
_OUTLYING = 8  # In median absolute deviations.


@dataclass(frozen=True)
class Metric:
    """z = centre + scale (y + V (stretch - 1) V' y), for a standard normal y. Arrays are points x coordinates."""

    centre: Array
    scale: Array
    directions: Array
    """V: coordinates x some, orthonormal."""
    stretch: Array

    @classmethod
    def of(cls, z: Array, gradient: Array, *, has_walls: bool = False) -> "Metric":
        """Gradients do not show a wall, so where there is one no direction is wider than the draws are."""
        centre = z.mean(axis=0)
        z = z - centre
        gradient = gradient - gradient.mean(axis=0)
        scale = np.sqrt(z.std(axis=0) / gradient.std(axis=0))
        # Between its kinks a density may have one slope throughout.
        scale = np.where(
            np.isfinite(scale), np.minimum(scale, z.std(axis=0) * (1 if has_walls else _WIDEST)), z.std(axis=0)
        )
        scale = np.where(scale > 0, scale, 1.0)
        z, gradient = z / scale, gradient * scale
        basis = np.eye(len(scale)) if len(scale) <= 2 * _DIRECTIONS < len(z) // 2 else _subspace(z, gradient)
        covariance = _balanced(z @ basis, gradient @ basis)
        variances, vectors = np.linalg.eigh(_no_wider(covariance, z @ basis) if has_walls else covariance)
        stretch = np.sqrt(variances.clip(_RIDGE))
        kept = np.abs(np.log(stretch)) > np.log(_WORTH_STRETCHING)
        return cls(centre, scale, basis @ vectors[:, kept], stretch[kept])

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretch).sum())

    def unwhiten(self, y: Array) -> Array:
        return self.centre + self.scale * self._stretched(y, 1)

    def whiten(self, z: Array) -> Array:
        return self._stretched((z - self.centre) / self.scale, -1)

    def whiten_gradient(self, gradient: Array) -> Array:
        return self._stretched(gradient * self.scale, 1)

    def widest(self, z: Array) -> float:
        """The largest sd of these draws once they are whitened, and at least 1."""
        whitened = self.whiten(z)
        return float(np.fmax.reduce(np.hstack([whitened, whitened @ self.directions]).std(axis=0), initial=1.0))

    def momentum(self, noise: Array) -> Array:
        """Standard normals as draws with the covariance inv(Σ)."""
        return self._stretched(noise, -1) / self.scale

    def velocity(self, momentum: Array) -> Array:
        """Σ times each momentum."""
        return self.scale * self._stretched(momentum * self.scale, 2)

    def _stretched(self, y: Array, power: int) -> Array:
        if not len(self.stretch):
            return y
        return y + (self._stretches[power] @ (self.directions.T @ y.T)).T

    @cached_property
    def _stretches(self) -> dict[int, Array]:
        """V (stretch^power - 1)."""
        return {power: self.directions * (self.stretch**power - 1) for power in (-1, 1, 2)}


@dataclass(frozen=True)
class NearestMetrics:
    """For each chain, the metric of the mode that it is in."""

    modes: Sequence[Metric]
    nearest: Array

    @classmethod
    def of(cls, modes: Sequence[Metric], z: Array) -> "NearestMetrics":
        return cls(modes, np.argmin([np.square(mode.whiten(z)).sum(axis=1) for mode in modes], axis=0))

    def still_hold(self, z: Array) -> Array:
        """A move can be reversed only if it ends in the mode that it was meant for."""
        return self.of(self.modes, z).nearest == self.nearest

    def whiten(self, z: Array) -> Array:
        return self._own([mode.whiten(z) for mode in self.modes])

    def unwhiten(self, y: Array) -> Array:
        return self._own([mode.unwhiten(y) for mode in self.modes])

    def momentum(self, noise: Array) -> Array:
        return self._own([mode.momentum(noise) for mode in self.modes])

    def velocity(self, momentum: Array) -> Array:
        return self._own([mode.velocity(momentum) for mode in self.modes])

    def _own(self, by_mode: list[Array]) -> Array:
        return np.asfortranarray(np.array(by_mode)[self.nearest, np.arange(len(self.nearest))])


def typical_points(gradient: Array) -> Array:
    """Which points to learn from. One on a steep wall would decide every covariance."""
    deviations = np.abs(gradient - _quantile(gradient, 0.5))
    sizes = np.square(deviations / _quantile(deviations, 0.8).clip(1e-300)).mean(axis=1)
    return sizes <= _OUTLYING**2 * np.nanmedian(sizes)


def _quantile(values: Array, probability: float) -> Array:
    """Of each column. NaN counts as the highest."""
    return np.sort(values, axis=0)[int(probability * len(values))]


def _subspace(z: Array, gradient: Array) -> Array:
    """An orthonormal basis of the leading principal directions of both, by a randomised range finder."""
    count = min(_DIRECTIONS, max(len(z) // 8, 1))
    start = np.random.default_rng(0).standard_normal((z.shape[1], count))
    bases = []
    for values in (z, gradient):
        basis = start
        for _ in range(3):
            basis = np.linalg.qr(values.T @ (values @ basis)).Q
        bases.append(basis)
    return np.linalg.qr(np.hstack(bases)).Q


def _balanced(z: Array, gradient: Array) -> Array:
    """The geometric mean of Cov(z) and inv(Cov(gradient)). The ridge leaves 1 where the draws say nothing."""
    spread, stiffness = (each.T @ each / len(each) for each in (z, gradient))
    ridge = _RIDGE * np.trace(spread) * np.eye(len(spread))
    root = _power(stiffness + ridge, 0.5)
    inverse_root = _power(stiffness + ridge, -0.5)
    return inverse_root @ _power(root @ (spread + ridge) @ root, 0.5) @ inverse_root


def _no_wider(covariance: Array, z: Array) -> Array:
    """Narrowed to the draws' own covariance, in each direction in which that is the smaller."""
    white = z @ _power(covariance, -0.5)
    variances, vectors = np.linalg.eigh(white.T @ white / len(z))
    root = _power(covariance, 0.5) @ vectors
    return root * variances.clip(max=1) @ root.T


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-15 * values[-1] + 1e-300) ** power @ vectors.T
