"""The Cholesky factor L of a band matrix, D = L L', and the entries of inv(D) within the band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from quappy.arrays import Array

# From this width on, a block is worth a Python step of its own, which takes half the arithmetic of doubling.
_WIDE = 24


@dataclass(frozen=True)
class BandRoot:
    """Vectors lie on the last of two axes."""

    columns: Array
    """Size x (bandwidth + 1): ``columns[j, k]`` is L[j + k, j]."""

    @classmethod
    def of(cls, columns: Array) -> "BandRoot":
        """From D, stored as L is. Raises LinAlgError if it is not positive definite."""
        root, failed = lapack.dpbtrf(columns.T, lower=True, overwrite_ab=True)
        if failed:
            raise np.linalg.LinAlgError
        return cls(root.T)

    @property
    def pivots(self) -> Array:
        return self.columns[:, 0]

    def forward(self, vectors: Array) -> Array:
        """inv(L) v."""
        return self._substitute(vectors, "N")

    def backward(self, vectors: Array) -> Array:
        """inv(L') v."""
        return self._substitute(vectors, "T")

    def solve(self, vectors: Array) -> Array:
        return self.backward(self.forward(vectors))

    def _substitute(self, vectors: Array, transpose: str) -> Array:
        if not len(vectors):
            return vectors
        return lapack.dtbtrs(self.columns.T, vectors.T, uplo="L", trans=transpose)[0].T

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """Entries of inv(D) on or below the diagonal, and within the band."""
        width = self._width
        block_starts = columns // width * width
        return self._inverse_panels().ravel()[2 * width * columns + rows - block_starts]

    @cached_property
    def _width(self) -> int:
        return max(int(self.columns.shape[1]) - 1, 1)

    def _panels(self) -> Array:
        """L' as blocks x width x 2 width. In blocks as wide as its band, it has a diagonal and one beside that."""
        size, stored = self.columns.shape
        width = self._width
        count = -(-size // width)
        padded = np.zeros((count * width, 2 * width + 1))
        padded[:size, :stored] = self.columns
        padded[size:, 0] = 1
        # Read with rows that are one shorter, each row begins one place further right than the one above.
        return padded.reshape(count, -1)[:, : 2 * width**2].reshape(count, width, 2 * width)

    def _inverse_panels(self) -> Array:
        """S = inv(D), laid out as `_panels`, by Takahashi's recursion from the last block to the first.

        With U = L' and G = inv(U[i, i]) U[i, i+1]:

            S[i, i]   = inv(U[i, i]) inv(U[i, i])' + G S[i+1, i+1] G'
            S[i, i+1] = -G S[i+1, i+1]
        """
        width = self._width
        panels = self._panels()
        if width < _WIDE:
            inverses = _triangular_inverses(panels[:, :, :width])
            gains = inverses @ panels[:, :, width:]
            diagonal = _by_doubling(inverses @ inverses.mT, gains)
            panels[:, :, :width] = diagonal
            panels[:-1, :, width:] = -gains[:-1] @ diagonal[1:]
            return panels
        following = np.zeros((width, width))
        for panel in panels[::-1]:
            inverse = lapack.dtrtri(panel[:, :width])[0]
            gain = inverse @ panel[:, width:]
            beside = gain @ following
            following = inverse @ inverse.T + beside @ gain.T
            panel[:, :width] = following
            panel[:, width:] = -beside
        return panels


def _by_doubling(offsets: Array, gains: Array) -> Array:
    """Solve X[i] = A[i] + G[i] X[i+1] G[i]'. Two steps in a row make one of the same form, which halves the length."""
    if len(offsets) == 1:
        return offsets
    pairs = len(offsets) // 2
    first = gains[: 2 * pairs : 2]
    merged_offsets = offsets[::2].copy()
    merged_gains = gains[::2].copy()
    merged_offsets[:pairs] += _sandwich(first, offsets[1::2])
    merged_gains[:pairs] = first @ gains[1::2]
    solution = offsets.copy()
    solution[::2] = even = _by_doubling(merged_offsets, merged_gains)
    solution[1:-1:2] += _sandwich(gains[1:-1:2], even[1:])
    return solution


def _triangular_inverses(uppers: Array) -> Array:
    """Back substitution, for all matrices at once. LAPACK would take them one by one."""
    inverses = np.zeros(uppers.shape)
    for row in reversed(range(uppers.shape[1])):
        inverses[:, row, row] = 1
        inverses[:, row] -= np.einsum("bk,bkj->bj", uppers[:, row, row + 1 :], inverses[:, row + 1 :])
        inverses[:, row] /= uppers[:, row, row, None]
    return inverses


def _sandwich(outer: Array, inner: Array) -> Array:
    return outer @ inner @ outer.mT
