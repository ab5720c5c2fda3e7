"""Shares that sum to 1, by breaking a stick: x[k] takes the part expit(u[k]) of what is left.

K shares need K - 1 coordinates, and their density is that of the first K - 1. So that coordinates and elements keep
the same positions, there is a spare last coordinate, which moves nothing and has a standard normal density of its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.graph.functions import LOG_SQRT_TAU
from quappy.graph.primitives import expit, softplus
from quappy.transforms.transform import JointTransform, sum_after

_ROUNDING = 1e-6  # Loose enough for shares that a user has typed.


@dataclass(frozen=True, eq=False)
class Simplex(JointTransform):
    kind = "simplex"
    limits = (0.0, 1.0)

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.elements[:-1], self.elements[:-1]

    def contains(self, points: Array) -> Any:
        shares = points[..., self.elements]
        return (shares > 0).all(axis=-1) & (np.abs(shares.sum(axis=-1) - 1) < _ROUNDING)

    def forward(self, u: Array) -> Array:
        shares = np.ones_like(u)
        shares[..., :-1] = expit(u[..., :-1])
        shares[..., 1:] *= expit(-u[..., :-1]).cumprod(axis=-1)
        return shares

    def inverse(self, x: Array) -> Array:
        u = np.zeros_like(x)
        u[..., :-1] = np.log(x[..., :-1] / sum_after(x)[..., 1:])
        return u

    def log_jacobian(self, u: Array) -> Array:
        # The determinant is the product of all K shares.
        free = u[..., :-1]
        return (free - self._counts * softplus(free)).sum(axis=-1)

    def spare_log_density(self, u: Array) -> Array:
        return -0.5 * u[..., -1] ** 2 - LOG_SQRT_TAU

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        """The spare coordinate's density is included, with or without the Jacobian."""
        weighted = gradient * self.forward(u)
        taken = expit(u[..., :-1])
        pulled = -u
        pulled[..., :-1] = expit(-u[..., :-1]) * weighted[..., :-1] - taken * sum_after(weighted)[..., 1:]
        if jacobian:
            pulled[..., :-1] += 1 - self._counts * taken
        return pulled

    def tangent(self) -> tuple[Array, Array, Array]:
        """As a block of `Curvature.transformed`, for coordinates that are the first K - 1 shares and the spare one."""
        jacobian = np.eye(len(self.elements))
        jacobian[-1] = -1
        jacobian[-1, -1] = 0
        spare = np.zeros_like(jacobian)
        spare[-1, -1] = 1
        return self.elements, jacobian, spare

    @property
    def _counts(self) -> Array:
        """How many shares each free coordinate moves."""
        return np.arange(len(self.elements), 1, -1)
