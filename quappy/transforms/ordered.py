"""An increasing vector: its first element, and the logs of its gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.transforms.transform import JointTransform, sum_after


@dataclass(frozen=True, eq=False)
class Ordered(JointTransform):
    kind = "ordered"

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.elements[1:], self.elements[:0]

    def contains(self, points: Array) -> Any:
        return (np.diff(points[..., self.elements]) > 0).all(axis=-1)

    def forward(self, u: Array) -> Array:
        return np.concatenate([u[..., :1], np.exp(u[..., 1:])], axis=-1).cumsum(axis=-1)

    def inverse(self, x: Array) -> Array:
        return np.concatenate([x[..., :1], np.log(np.diff(x))], axis=-1)

    def log_jacobian(self, u: Array) -> Array:
        return u[..., 1:].sum(axis=-1)

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        slopes = np.exp(u)
        slopes[..., 0] = 1
        pulled = slopes * sum_after(gradient)
        if jacobian:
            pulled[..., 1:] += 1
        return pulled
