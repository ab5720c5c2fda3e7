"""An increasing vector: its first element, and the logs of its gaps. A bound adds a gap."""

from dataclasses import dataclass
from typing import Any, Self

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


@dataclass(frozen=True, eq=False)
class BoundedOrdered(Ordered):
    """x = lower + y / (1 + y / width), where y sums the exponentials of u. With only an upper bound, it is mirrored."""

    lower: float
    upper: float
    kind = "bounded ordered"

    @classmethod
    def of(cls, elements: Array, lower: Array, upper: Array) -> Self:
        return cls(elements, float(lower[elements[0]]), float(upper[elements[-1]]))

    @property
    def limits(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def sign(self) -> int:
        """The direction in which y grows."""
        return 1 if self.lower > -np.inf else -1

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.elements, self.elements[-1:] if self._width < np.inf else self.elements[:0]

    def forward(self, u: Array) -> Array:
        y = self._sums(u)
        return (self._origin + self.sign * y / (1 + y / self._width))[..., :: self.sign]

    def inverse(self, x: Array) -> Array:
        distances = self.sign * (x[..., :: self.sign] - self._origin)
        y = distances / (1 - distances / self._width)
        return np.log(np.diff(y, prepend=0))[..., :: self.sign]

    def log_jacobian(self, u: Array) -> Array:
        return (u - 2 * np.log1p(self._sums(u) / self._width)).sum(axis=-1)

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        squeeze = 1 / (1 + self._sums(u) / self._width)
        in_y = self.sign * gradient[..., :: self.sign] * squeeze**2
        if jacobian:
            in_y = in_y - 2 * squeeze / self._width
        return np.exp(u) * sum_after(in_y)[..., :: self.sign] + jacobian

    @property
    def _origin(self) -> float:
        return self.lower if self.sign > 0 else self.upper

    @property
    def _width(self) -> float:
        return self.upper - self.lower

    def _sums(self, u: Array) -> Array:
        return np.exp(u[..., :: self.sign]).cumsum(axis=-1)


def ordering(elements: Array, lower: Array, upper: Array) -> Ordered:
    bounded = BoundedOrdered.of(elements, lower, upper)
    return bounded if np.isfinite(bounded.limits).any() else Ordered(elements)
