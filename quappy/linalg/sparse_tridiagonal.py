"""The Cholesky factor L of a tridiagonal matrix, D = L L', as a first-order series has.

LAPACK's routines for it take a third of the time of those for a band. They offer only inv(D), which gives the rest:
inv(L) = L' inv(D), and inv(L') = inv(D) L.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from quappy.arrays import Array


@dataclass(frozen=True)
class TridiagonalRoot:
    """L = (I + E) diag(pivots), where E lies just below the diagonal. Vectors lie on the last of two axes."""

    squared_pivots: Array
    multipliers: Array
    """The entries of E."""

    @classmethod
    def of(cls, columns: Array) -> "TridiagonalRoot":
        """From D, stored as a band. Raises LinAlgError if it is not positive definite."""
        squared_pivots, multipliers, failed = lapack.dpttrf(columns[:, 0], columns[:-1, 1])
        if failed:
            raise np.linalg.LinAlgError
        return cls(squared_pivots, multipliers)

    @cached_property
    def pivots(self) -> Array:
        return np.sqrt(self.squared_pivots)

    def solve(self, vectors: Array) -> Array:
        return lapack.dpttrs(self.squared_pivots, self.multipliers, vectors.T)[0].T if len(vectors) else vectors

    def forward(self, vectors: Array) -> Array:
        solved = self.solve(vectors)
        solved[:, :-1] += self.multipliers * solved[:, 1:]
        return solved * self.pivots

    def backward(self, vectors: Array) -> Array:
        scaled = vectors * self.pivots
        scaled[:, 1:] += self.multipliers * scaled[:, :-1]
        return self.solve(scaled)

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """By Takahashi's recursion: S[i, i] = 1/pivots[i]² + E[i]² S[i+1, i+1], and S[i+1, i] = -E[i] S[i+1, i+1]."""
        # The first is a back substitution with a factor whose multipliers are -E².
        recursion = TridiagonalRoot(np.ones(len(self.squared_pivots)), -np.square(self.multipliers))
        (diagonal,) = recursion.backward(1 / self.squared_pivots[None])
        interleaved = np.empty(2 * len(diagonal) - 1)
        interleaved[::2] = diagonal
        interleaved[1::2] = -self.multipliers * diagonal[1:]
        return interleaved[rows + columns]
