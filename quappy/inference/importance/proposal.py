"""A multivariate t to draw importance samples from. Leading axes of its centre and root are independent blocks."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.inference.importance.quasi_random import t_points


@dataclass(frozen=True)
class Proposal:
    centre: Array
    root: Array
    """Any square root of the scale matrix."""
    freedom: float

    @classmethod
    def around(cls, centre: Array, root: Array) -> "Proposal":
        # In many dimensions a t with few degrees of freedom spends its points at the wrong radius.
        return cls(centre, root, freedom=max(4.0, 1.5 * centre.shape[-1]))

    def points(self, count: int, stream: int = 0) -> Array:
        """The points are the first axis."""
        standard = t_points(self.centre.shape[-1], count, self.freedom, stream)
        return self.centre + np.tensordot(standard, self.root, (1, -1))

    def log_density(self, us: Array) -> Array:
        size, nu = self.centre.shape[-1], self.freedom
        white = self._whitened(us)
        constant = math.lgamma((nu + size) / 2) - math.lgamma(nu / 2) - size / 2 * math.log(nu * math.pi)
        squares = np.einsum("...i,...i->...", white, white)
        return constant - self._inverse[1] - (nu + size) / 2 * np.log1p(squares / nu)

    def adapted(self, us: Array, weights: Array) -> "Proposal":
        """Moved toward the moments of weighted points, as far as their effective number allows."""
        size = self.centre.shape[-1]
        effective = 1 / np.square(weights).sum(axis=0)[..., None, None]
        white = np.moveaxis(self._whitened(us), 0, -1)
        weights = np.moveaxis(weights, 0, -1)[..., None, :]
        mean = white @ weights.mT
        covariance = (white - mean) * weights @ (white - mean).mT
        # A mean or a variance is learned from a few points, and the correlations from about size²/4.
        trust = effective / (effective + 3)
        full_trust = effective / (effective + size**2 / 4)
        covariance = covariance * np.where(np.eye(size, dtype=bool), 1, full_trust)
        root = np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(size))
        return replace(self, centre=self.centre + (self.root @ (trust * mean))[..., 0], root=self.root @ root)

    def _whitened(self, us: Array) -> Array:
        inverse = self._inverse[0]
        if inverse.shape[-1] == 1:
            return (us - self.centre) * inverse[..., 0]
        return np.moveaxis(inverse @ np.moveaxis(us - self.centre, 0, -1), -1, 0)

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        """That of the root, and the root's log determinant. Rows are scaled first, since their units differ."""
        lengths = np.linalg.norm(self.root, axis=-1, keepdims=True)
        unit = self.root / lengths
        return np.linalg.inv(unit) / lengths.mT, np.linalg.slogdet(unit)[1] + np.log(lengths).sum(axis=(-2, -1))
