"""What every transform from unconstrained coordinates u to elements x offers. Arrays have any leading axes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from quappy.arrays import Array

_COMPLEX_STEP = 1e-100


@dataclass(frozen=True, eq=False)
class Transform(ABC):
    """Its methods see only its own coordinates, one for each of its `elements`."""

    elements: Array
    kind: ClassVar[str]

    @abstractmethod
    def forward(self, u: Array) -> Array: ...

    @abstractmethod
    def inverse(self, x: Array) -> Array: ...

    @abstractmethod
    def log_jacobian(self, u: Array) -> Array:
        """log |det dx/du|."""

    @abstractmethod
    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        """The gradient in u of f(x), given that in x. With `jacobian`, of f(x) + log |det dx/du|."""

    @abstractmethod
    def second_order(self, u: Array, gradient: Array, jacobian: bool) -> tuple[Array, Array, Array]:
        """At one point: `pull_back`, dx/du, and the derivative of `pull_back` in u with `gradient` held fixed."""


@dataclass(frozen=True, eq=False)
class JointTransform(Transform):
    """A transform of elements that constrain each other. Its second order is in whole matrices."""

    @classmethod
    def of(cls, elements: Array, lower: Array, upper: Array) -> Self:
        """Given the bounds of the whole parameter vector."""
        return cls(elements)

    @property
    def limits(self) -> tuple[float, float]:
        """Every element that it gives lies between these."""
        return -np.inf, np.inf

    @abstractmethod
    def contains(self, points: Array) -> Any:
        """Whether each whole parameter vector obeys the constraint."""

    @property
    @abstractmethod
    def edges(self) -> tuple[Array, Array]:
        """The elements whose coordinate reaches a finite edge at -inf, and those that do at +inf."""

    def within(self, elements: Array) -> Self:
        """The same transform, for vectors that hold only `elements`."""
        return replace(self, elements=(elements == self.elements[:, None]).argmax(axis=1))

    def second_order(self, u: Array, gradient: Array, jacobian: bool) -> tuple[Array, Array, Array]:
        # f(u + ih) = f(u) + ih f'(u) + O(h²). Nothing is subtracted, so a tiny h gives f' to rounding error.
        stepped = u + 1j * _COMPLEX_STEP * np.eye(len(u))
        pulled = self.pull_back(stepped, gradient, jacobian)
        return pulled[0].real, self.forward(stepped).imag.T / _COMPLEX_STEP, pulled.imag / _COMPLEX_STEP


def sum_after(values: Array) -> Array:
    """Along the last axis, the sum of each value and those after it."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
