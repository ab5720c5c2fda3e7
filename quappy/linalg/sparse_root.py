"""The Cholesky factor L of a sparse matrix, D = L L', in the three stages of an `Order`.

Each stage splits D as [[A, C], [C', E]]. Then L = [[L1, 0], [Y', L2]], with Y = inv(L1) C and L2 L2' = E - Y'Y.
Vectors lie on the last of two axes.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.linalg.banded import BandRoot
from quappy.linalg.sparse_order import Order
from quappy.linalg.sparse_tridiagonal import TridiagonalRoot


class Root(Protocol):
    @property
    def pivots(self) -> Array:
        """The diagonal of L."""

    def forward(self, vectors: Array) -> Array:
        """inv(L) v."""

    def backward(self, vectors: Array) -> Array:
        """inv(L') v."""

    def solve(self, vectors: Array) -> Array:
        """inv(D) v."""

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """Entries of inv(D) on or below the diagonal, in cells where L may be other than 0."""


@dataclass(frozen=True)
class DiagonalRoot:
    pivots: Array

    def forward(self, vectors: Array) -> Array:
        return vectors / self.pivots

    backward = forward

    def solve(self, vectors: Array) -> Array:
        return vectors / self.pivots**2

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        return self.pivots[rows] ** -2


@dataclass(frozen=True)
class DenseRoot:
    lower: Array

    @classmethod
    def of(cls, matrix: Array) -> "DenseRoot":
        """From the lower triangle. Raises LinAlgError if the matrix is not positive definite."""
        lower, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError
        return cls(lower)

    @property
    def pivots(self) -> Array:
        return self.lower.diagonal()

    def forward(self, vectors: Array) -> Array:
        return lapack.dtrtrs(self.lower, vectors.T, lower=True)[0].T if len(vectors) else vectors

    def backward(self, vectors: Array) -> Array:
        return lapack.dtrtrs(self.lower, vectors.T, lower=True, trans=1)[0].T if len(vectors) else vectors

    def solve(self, vectors: Array) -> Array:
        return lapack.dpotrs(self.lower, vectors.T, lower=True)[0].T if len(vectors) else vectors

    def inverse(self) -> Array:
        inverse_root = lapack.dtrtri(self.lower, lower=True)[0]
        return inverse_root.T @ inverse_root

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        return self.inverse()[rows, columns]


@dataclass(frozen=True)
class SplitRoot:
    first: Root
    coupling: Any
    """Y. It is sparse after a diagonal, and otherwise dense."""
    last: Root

    @property
    def pivots(self) -> Array:
        return np.concatenate([self.first.pivots, self.last.pivots])

    def forward(self, vectors: Array) -> Array:
        split = self.coupling.shape[0]
        first = self.first.forward(vectors[:, :split])
        return np.hstack([first, self.last.forward(vectors[:, split:] - first @ self.coupling)])

    def backward(self, vectors: Array) -> Array:
        split = self.coupling.shape[0]
        last = self.last.backward(vectors[:, split:])
        return np.hstack([self.first.backward(vectors[:, :split] - last @ self.coupling.T), last])

    def solve(self, vectors: Array) -> Array:
        return self.backward(self.forward(vectors))

    def inverse_at(self, rows: Array, columns: Array) -> Array:
        """With B = inv(A) C and S = inv(L2 L2'), the inverse is [[inv(A) + B S B', -B S], [-S B', S]]."""
        split = self.coupling.shape[0]
        is_first = rows < split
        is_last = columns >= split
        is_across = ~(is_first | is_last)
        first_cells = rows[is_first], columns[is_first]
        last_cells = rows[is_last] - split, columns[is_last] - split
        entries = np.empty(len(rows))
        if isinstance(self.last, DenseRoot) and isinstance(self.coupling, np.ndarray):
            inverse = self.last.inverse()
            regression = np.ascontiguousarray(self.first.backward(self.coupling.T).T)
            product = regression @ inverse
            entries[is_last] = inverse[last_cells]
            explained = _dots(product, regression, *first_cells)
        else:
            regression = sparse.diags_array(1 / self.first.pivots) @ self.coupling
            entries[is_last], inverse = self._last_inverse(*last_cells)
            product = regression @ inverse
            product.sort_indices()
            explained = (product * regression).sum(axis=1)[first_cells[0]]
        entries[is_first] = self.first.inverse_at(*first_cells) + explained
        if is_across.any():
            entries[is_across] = -product[columns[is_across], rows[is_across] - split]
        return entries

    def _last_inverse(self, rows: Array, columns: Array) -> tuple[Array, Any]:
        """S in these cells, and as a sparse matrix on the cells that the first stage has joined."""
        touched = self.coupling.copy()
        touched.data[:] = 1
        joined = (touched.T @ touched).tocoo()
        entries = self.last.inverse_at(
            np.append(rows, np.maximum(joined.row, joined.col)), np.append(columns, np.minimum(joined.row, joined.col))
        )
        return entries[: len(rows)], sparse.csr_array((entries[len(rows) :], joined.coords), joined.shape)


def _dots(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """Some cells of left @ right.T."""
    dots = np.empty(len(rows))
    for some in blocks(len(rows), 4 * BLOCK_CELLS // left.shape[1]):
        dots[some] = np.einsum("ij,ij->i", left[rows[some]], right[columns[some]])
    return dots


def factorise(order: Order, rows: Array, columns: Array, values: Array) -> Root:
    """From the cells on and below the diagonal, numbered in `order`. Raises LinAlgError unless D is definite."""
    split = order.singles
    if not split:
        return _band_and_border(order, rows, columns, values)
    is_first = rows < split
    is_last = columns >= split
    is_across = ~(is_first | is_last)
    diagonal = np.bincount(rows[is_first], values[is_first], split)
    if not diagonal.min() > 0:
        raise np.linalg.LinAlgError
    pivots = np.sqrt(diagonal)
    owners = columns[is_across]
    coupling = sparse.csr_array(
        (values[is_across] / pivots[owners], (owners, rows[is_across] - split)), (split, order.band + order.border)
    )
    explained = sparse.tril(coupling.T @ coupling)
    last = _band_and_border(
        order,
        np.append(rows[is_last] - split, explained.row),
        np.append(columns[is_last] - split, explained.col),
        np.append(values[is_last], -explained.data),
    )
    return SplitRoot(DiagonalRoot(pivots), coupling, last)


def _band_and_border(order: Order, rows: Array, columns: Array, values: Array) -> Root:
    band, border = order.band, order.border
    band_cells = band * (order.bandwidth + 1)
    places = columns * order.bandwidth + rows
    if border:
        places = np.where(rows < band, places, band_cells + (rows - band) * (band + border) + columns)
    flat = np.bincount(places, values, order.cells)
    border_rows = flat[band_cells:].reshape(border, band + border)
    if not band:
        return DenseRoot.of(border_rows)
    stored = flat[:band_cells].reshape(band, -1)
    first = TridiagonalRoot.of(stored) if order.bandwidth == 1 else BandRoot.of(stored)
    if not border:
        return first
    coupling = first.forward(border_rows[:, :band]).T
    return SplitRoot(first, coupling, DenseRoot.of(border_rows[:, band:] - coupling.T @ coupling))
