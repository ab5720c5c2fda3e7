"""Bounds on single elements. Each coordinate is on its own, so second orders are given as diagonals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from quappy.arrays import Array
from quappy.graph.primitives import softplus
from quappy.transforms.transform import Transform

# How near a bound a value can be told from it: as a share of the bound, and at a bound of 0, where its square
# and its inverse square must be finite.
_RESOLUTION, _SMALLEST = 1e-11, 1e-130


def _log_nearest(bound: Array) -> Array:
    return np.log(np.maximum(_RESOLUTION * np.abs(bound), _SMALLEST))


@dataclass(frozen=True, eq=False)
class OneBound(Transform):
    """x = bound + sign exp(u)."""

    bound: Array
    sign: Array
    kind = "one bound"

    def forward(self, u: Array) -> Array:
        return self.bound + self.sign * np.exp(u)

    def inverse(self, x: Array) -> Array:
        return np.log(self.sign * (x - self.bound))

    @property
    def representable(self) -> tuple[Array, Array]:
        """The range of u in which x is not lost in rounding."""
        return _log_nearest(self.bound), np.full(len(self.bound), np.inf)

    def log_slopes(self, u: Array) -> Array:
        return u

    def log_jacobian(self, u: Array) -> Array:
        return u.sum(axis=-1)

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        return self.second_order(u, gradient, jacobian)[0]

    def second_order(self, u: Array, gradient: Array, jacobian: bool) -> tuple[Array, Array, Array]:
        slope = self.sign * np.exp(u)
        pulled = gradient * slope
        return pulled + 1 if jacobian else pulled, slope, pulled


@dataclass(frozen=True, eq=False)
class TwoBounds(Transform):
    """x = lower + (upper - lower) expit(u)."""

    lower: Array
    upper: Array
    kind = "two bounds"

    def forward(self, u: Array) -> Array:
        lower, upper = self.lower, self.upper
        x = lower * expit(-u) + upper * expit(u)
        if (lower * upper).min() >= 0:
            return x
        # Near the middle of a range around 0, that sum cancels.
        return np.where(np.abs(u) < 1, (lower + upper) / 2 + (upper - lower) / 2 * np.tanh(u / 2), x)

    def inverse(self, x: Array) -> Array:
        return np.log((x - self.lower) / (self.upper - x))

    @property
    def representable(self) -> tuple[Array, Array]:
        log_width = np.log(self.upper - self.lower)
        return _log_nearest(self.lower) - log_width, log_width - _log_nearest(self.upper)

    def log_slopes(self, u: Array) -> Array:
        return np.log(self.upper - self.lower) + u - 2 * softplus(u)

    def log_jacobian(self, u: Array) -> Array:
        return self.log_slopes(u).sum(axis=-1)

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        return self.second_order(u, gradient, jacobian)[0]

    def second_order(self, u: Array, gradient: Array, jacobian: bool) -> tuple[Array, Array, Array]:
        p, q = expit(u), expit(-u)
        slope = (self.upper - self.lower) * p * q
        pulled = gradient * slope
        second = pulled * (q - p)
        return (pulled + (q - p), slope, second - 2 * p * q) if jacobian else (pulled, slope, second)
