"""A correlation matrix, held as its entries above the diagonal, row by row.

tanh(u) are its canonical partial correlations z (Lewandowski, Kurowicka and Joe). Its Cholesky factor is

    L[i, j] = z[i, j] r[i, j],    L[i, i] = r[i, i],    r[i, j] = the product over k < j of sqrt(1 - z[i, k]²)
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.graph.primitives import softplus
from quappy.transforms.transform import JointTransform, sum_after


@dataclass(frozen=True, eq=False)
class Correlation(JointTransform):
    kind = "correlation"
    limits = (-1.0, 1.0)

    @cached_property
    def dimension(self) -> int:
        return (1 + math.isqrt(1 + 8 * len(self.elements))) // 2

    @cached_property
    def _below(self) -> tuple[Array, Array]:
        """Each entry's row and column in the lower triangle."""
        columns, rows = np.triu_indices(self.dimension, 1)
        return rows, columns

    @property
    def edges(self) -> tuple[Array, Array]:
        return self.elements, self.elements

    def contains(self, points: Array) -> Any:
        return self.cholesky_of(points[..., self.elements])[..., -1, -1] > 0

    def forward(self, u: Array) -> Array:
        if self.dimension == 2:
            return np.tanh(u)
        cholesky, _ = self.cholesky(u)
        return (cholesky @ cholesky.mT)[..., *self._below]

    def inverse(self, x: Array) -> Array:
        cholesky = self.cholesky_of(x)
        return np.arctanh((cholesky / np.sqrt(sum_after(cholesky**2).clip(1e-300)))[..., *self._below])

    def log_jacobian(self, u: Array) -> Array:
        log_sech = math.log(2) + u - softplus(2 * u)
        return log_sech @ (self.dimension - self._below[1])

    def pull_back(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        if self.dimension == 2:
            pulled = gradient / np.cosh(u) ** 2
        else:
            cholesky, _ = self.cholesky(u)
            entries = self._lower(gradient)
            pulled = self.pull_back_cholesky(u, (entries + entries.mT) @ cholesky)
        return pulled - (self.dimension - self._below[1]) * np.tanh(u) if jacobian else pulled

    def cholesky(self, u: Array) -> tuple[Array, Array]:
        """L and r. One gradient asks for them several times, so the last are kept."""
        key = u.shape, u.tobytes()
        last = self.__dict__.get("_last")
        if last is None or last[0] != key:
            last = self.__dict__["_last"] = key, self._factored(u)
        factors: tuple[Array, Array] = last[1]
        return factors

    def _factored(self, u: Array) -> tuple[Array, Array]:
        square = self._lower(u)
        sech = 1 / np.cosh(square)
        remaining = sech.cumprod(axis=-1) / sech
        return (np.tanh(square) + np.eye(self.dimension)) * remaining, remaining

    def pull_back_cholesky(self, u: Array, gradient: Array) -> Array:
        """The gradient in u, given that in L. u[i, j] moves L[i, j], and shrinks the rest of row i."""
        cholesky, remaining = self.cholesky(u)
        shares = gradient * cholesky
        later = (sum_after(shares) - shares)[..., *self._below]
        return (gradient * remaining)[..., *self._below] / np.cosh(u) ** 2 - np.tanh(u) * later

    def cholesky_of(self, x: Array) -> Array:
        """L from the entries. Unlike LAPACK's, it is NaN only for the matrices that are not positive definite."""
        lower = self._lower(x) + np.eye(self.dimension)
        for j in range(self.dimension):
            column = lower[..., j:, j] - np.vecdot(lower[..., j:, :j], lower[..., j, None, :j])
            lower[..., j:, j] = column / np.sqrt(column[..., :1])
        return lower

    def _lower(self, entries: Array) -> Array:
        square = np.zeros((*entries.shape[:-1], self.dimension, self.dimension), entries.dtype)
        square[..., *self._below] = entries
        return square
