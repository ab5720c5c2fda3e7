"""Elements that sum to 0: x = u - mean(u).

The coordinates' own level moves nothing. It is a spare direction, with a standard normal density of its own.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.graph.functions import LOG_SQRT_TAU
from quappy.transforms.simplex import Simplex
from quappy.transforms.transform import JointTransform

_ROUNDING = 1e-6  # Of the sum, as a share of the sum of sizes.


@dataclass(frozen=True, eq=False)
class SumToZero(JointTransform):
    kind = "sum_to_zero"

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.elements[:0], self.elements[:0]

    def contains(self, points: Array) -> Any:
        values = points.take(self.elements, -1)
        return np.abs(values.sum(axis=-1)) <= _ROUNDING * np.abs(values).sum(axis=-1)

    def forward(self, u: Array) -> Array:
        return u - u.mean(axis=-1, keepdims=True)

    def inverse(self, x: Array) -> Array:
        return x

    def log_jacobian(self, u: Array) -> Array:
        return np.zeros(u.shape[:-1])

    def spare_log_density(self, u: Array) -> Array:
        return -0.5 * u.sum(axis=-1) ** 2 / len(self.elements) - LOG_SQRT_TAU

    def second_order(self, u: Array, gradient: Array, jacobian: bool) -> tuple[Array, Array, Array]:
        level = np.full((len(u), len(u)), 1 / len(u))
        return self.pull_back(u, gradient, jacobian), np.eye(len(u)) - level, -level

    def tangent(self) -> tuple[Array, Array, Array]:
        """As for a simplex, whose sum is fixed too."""
        return Simplex(self.elements).tangent()

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        """The spare direction's density is included, with or without the Jacobian."""
        return self.forward(gradient) - u.mean(axis=-1, keepdims=True)
