"""Local elements with a sparse curvature D, of which some sets may be held to a sum of 0.

D need be positive definite only where those sums are 0. So one element of each set is pinned, which gives
D + P P' = L L', and the pins are taken out again afterwards. With the k sets as the columns of A, and

    inv(L) [A, P] = Q [[T, *], [0, U], [0, 0]],

the coordinates Q' L' x are independent standard normals, but for the first k, which are 0, and the next k, whose
precision is I - U U'. Only draws need Q. The triangle is also the Cholesky factor of [A, P]' G, with
G = inv(L L') [A, P], and the covariance is inv(L L') + G C G' for a matrix C of size 2k.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar
from weakref import ref

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from quappy import limits
from quappy.arrays import Array
from quappy.errors import ModelError
from quappy.linalg.sparse_order import elimination_order
from quappy.linalg.sparse_root import DenseRoot, Root, factorise

_Part = TypeVar("_Part")

_LEAST_PIVOT = 1e-13  # A squared pivot that is a smaller share of its diagonal is rounding error.
_SHIFTS = 10.0 ** np.arange(-12, 20, 2)  # Shares of the diagonal to add, until a matrix is definite.
_NOTABLE = 1e-3  # The share of the largest move along a flat direction that makes an element a suspect.
_MOST_CELLS = 2 * limits.DENSE_ELEMENTS**2
_REMEMBERED_CELLS = 10**7  # Of the factors and inverses of all matrices that share a storage.
_WORKSPACE = 64  # LAPACK's largest block size.
_SAVED = ("rows", "columns", "values", "sums", "singles")


class SparseStorage:
    """The diagonal, then each cell below it.

    `sums` numbers from 0 the sets that sum to 0, and is -1 for other elements. `independent` lists elements that
    are thought not to touch each other.
    """

    def __init__(self, sums: Array, independent: Array, rows: Array, columns: Array) -> None:
        self.sums = sums
        self.size = size = len(sums)
        is_off = rows != columns
        high = np.maximum(rows[is_off], columns[is_off])
        low = np.minimum(rows[is_off], columns[is_off])
        codes, keys = pd.factorize(high * size + low)
        self.positions = rows.astype(np.int32)
        self.positions[is_off] = size + codes
        self.length = size + len(keys)
        high, low = np.divmod(keys, size)
        self.rows = np.append(np.arange(size), high).astype(np.int32)
        self.columns = np.append(np.arange(size), low).astype(np.int32)
        self.order = elimination_order(size, high, low, independent)
        self.places = np.argsort(self.order.elements)
        ends = self.places[self.rows], self.places[self.columns]
        self.ordered_cells = np.maximum(*ends), np.minimum(*ends)
        self.set_sizes = np.bincount(sums + 1)[1:]
        self.pinned = np.empty(len(self.set_sizes), np.intp)
        self.pinned[sums[sums >= 0]] = np.flatnonzero(sums >= 0)
        self._recent: deque[ref[SparseMatrix]] = deque()
        cells = self.order.cells + 2 * size * len(self.pinned)
        self._most_recent = max(_REMEMBERED_CELLS // (cells + self.length), 1)
        if cells > _MOST_CELLS:
            raise ModelError(
                f"The model's {size:,} group effects need a factorisation of {cells:,} numbers, "
                f"and the limit is {_MOST_CELLS:,}.",
                remedy="Merge rare labels of one of the crossed indices, or fit fewer series at a time.",
            )

    @cached_property
    def levels(self) -> Array:
        """A', in the order of elimination. Its rows are orthonormal."""
        is_member = self.sums[self.order.elements] == np.arange(len(self.pinned))[:, None]
        return is_member / np.sqrt(self.set_sizes)[:, None]

    def remembered(self, matrix: "SparseMatrix", name: str, compute: Callable[[], _Part]) -> _Part:
        """A mixture has hundreds of matrices, so only the latest keep what was computed from them."""
        part: _Part | None = matrix.known.get(name)
        if part is None:
            if name == "root":
                self._recent.append(ref(matrix))
                if len(self._recent) > self._most_recent and (oldest := self._recent.popleft()()) is not None:
                    oldest.known.clear()
            part = matrix.known[name] = compute()
        return part

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": deque()}

    def unpack(self, cells: Array) -> "SparseMatrix":
        """In place: a cell has received its mirror image too."""
        cells[self.size :] /= 2
        return SparseMatrix(self, cells)


@dataclass(frozen=True)
class SparseMatrix:
    storage: SparseStorage
    values: Array
    known: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def pins(self) -> Array:
        """P P', on the diagonal."""
        return np.abs(self.values[self.storage.pinned]) / self.storage.set_sizes

    @property
    def root(self) -> Root:
        """L. Raises LinAlgError if there is none."""
        return self.storage.remembered(self, "root", self._factorised)

    def _factorised(self) -> Root:
        storage = self.storage
        values = self.values.copy()
        values[storage.pinned] += self.pins
        root = factorise(storage.order, *storage.ordered_cells, values)
        if not (np.square(root.pivots) > _LEAST_PIVOT * values[storage.order.elements]).all():
            raise np.linalg.LinAlgError
        return root

    @property
    def directions(self) -> Array:
        """[A, P]', in the order of elimination."""
        storage = self.storage
        pins = np.zeros(storage.levels.shape)
        pins[np.arange(len(pins)), storage.places[storage.pinned]] = np.sqrt(self.pins)
        return np.vstack([storage.levels, pins])

    @property
    def responses(self) -> Array:
        """G'."""
        return self.storage.remembered(self, "responses", lambda: self.root.solve(self.directions))

    @property
    def reflections(self) -> tuple[Array, Array]:
        """Q, as LAPACK's Householder vectors and their factors."""
        return self.storage.remembered(self, "reflections", self._reflected)

    def _reflected(self) -> tuple[Array, Array]:
        whitened = self.root.forward(self.directions)
        vectors, factors, _, _ = lapack.dgeqrf(whitened.T, lwork=_WORKSPACE * len(whitened))
        return vectors, factors

    def total(self) -> float:
        return float(self.values.sum())

    def diagonal(self) -> Array:
        return self.values[: self.storage.size]

    def transformed(self, scale: Array, bend: Array) -> "SparseMatrix":
        scaled = replace(self, values=self.values * scale[self.storage.rows] * scale[self.storage.columns])
        return scaled.shifted(bend)

    def shifted(self, diagonal: Array) -> "SparseMatrix":
        values = self.values.copy()
        values[: len(diagonal)] += diagonal
        return replace(self, values=values)

    def times(self, vectors: Array) -> Array:
        storage = self.storage
        lower = sparse.csr_array((self.values, (storage.rows, storage.columns)), (storage.size, storage.size))
        return vectors @ lower + vectors @ lower.T - vectors * self.diagonal()

    def factor(self) -> "SparseFactor":
        try:
            return SparseFactor.of(self)
        except np.linalg.LinAlgError:
            pass
        scale = np.where(self.diagonal() == 0, 1.0, np.abs(self.diagonal()))
        for shift in _SHIFTS:
            try:
                SparseFactor.of(self.shifted(shift * scale))
            except np.linalg.LinAlgError:
                continue
            # The least shift that works may leave the matrix all but singular, and a step endless.
            factor = SparseFactor.of(self.shifted(2 * shift * scale))
            break
        else:
            factor = SparseFactor.of(replace(self, values=np.zeros_like(self.values)).shifted(np.ones(len(scale))))
        # One step of inverse iteration finds the directions that lack curvature.
        weakest = factor.solve(np.sqrt(scale) * np.random.default_rng(0).standard_normal(len(scale)))
        reach = np.abs(weakest) * np.sqrt(scale)
        if shift > _SHIFTS[1]:
            return replace(factor, rising=weakest / reach.max())
        return replace(factor, flat=np.flatnonzero(reach > _NOTABLE * reach.max()))


@dataclass(frozen=True)
class SparseFactor:
    matrix: SparseMatrix
    release: Array
    """A root of inv(I - U U'), where U has a positive diagonal."""
    correction: Array
    """C."""
    log_volume: float
    rising: Array | None = None
    flat: Array | None = None

    @classmethod
    def of(cls, matrix: SparseMatrix) -> "SparseFactor":
        """Raises LinAlgError unless the matrix is positive definite where the sums are 0."""
        storage = matrix.storage
        count = len(storage.pinned)
        log_volume = -float(np.log(matrix.root.pivots).sum())
        if not count:
            return cls(matrix, np.empty((0, 0)), np.empty((0, 0)), log_volume)
        responses = matrix.responses
        at_pins = responses[:, storage.places[storage.pinned]] * np.sqrt(matrix.pins)
        triangle = DenseRoot.of(np.hstack([responses @ storage.levels.T, at_pins]))
        upper = triangle.lower[count:, count:].T
        remaining = DenseRoot.of(np.eye(count) - upper @ upper.T)
        if not remaining.pivots.min() ** 2 > _LEAST_PIVOT:
            raise np.linalg.LinAlgError
        log_volume -= np.log(triangle.pivots[:count] * remaining.pivots).sum()
        release = remaining.backward(np.eye(count)).T
        # The first 2k coordinates lose the unit covariance that the pinned matrix gives them, and get their own.
        loadings = triangle.backward(np.eye(2 * count))
        released = release.T @ loadings[count:]
        return cls(matrix, release, released.T @ released - loadings.T @ loadings, log_volume)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "SparseFactor":
        """Raises ValueError if the arrays do not make a positive definite matrix."""
        rows, columns, values, sums, singles = (arrays[f"sparse_{name}"] for name in _SAVED)
        size = len(sums)
        is_within = all(((each >= 0) & (each < size)).all() for each in (rows, columns, singles, np.maximum(sums, 0)))
        if not (is_within and size and sums.min() >= -1 and rows.shape == columns.shape == values.shape):
            raise ValueError("the cells of a sparse matrix do not fit its size")
        if (np.bincount(sums + 1)[1:] < 2).any():
            raise ValueError("a set that sums to 0 has fewer than two elements")
        storage = SparseStorage(sums, singles, rows.astype(np.intp), columns.astype(np.intp))
        return cls.of(SparseMatrix(storage, np.bincount(storage.positions, values, storage.length)))

    def to_arrays(self) -> dict[str, Array]:
        """D on and below its diagonal, which is far smaller than its factor, and how it is to be factorised."""
        storage = self.matrix.storage
        singles = storage.order.elements[: storage.order.singles]
        arrays = (storage.rows, storage.columns, self.matrix.values, storage.sums, singles)
        return {f"sparse_{name}": array for name, array in zip(_SAVED, arrays, strict=True)}

    @property
    def rank(self) -> int:
        return self.matrix.storage.size - len(self.release)

    @cached_property
    def variances(self) -> Array:
        return self.selected_inverse()[: self.matrix.storage.size].copy()

    @property
    def rough_variances(self) -> Array:
        """Each element's, given those that are eliminated after it."""
        return self.matrix.root.pivots[self.matrix.storage.places] ** -2

    def solve(self, vectors: Array) -> Array:
        matrix, storage = self.matrix, self.matrix.storage
        ordered = vectors.reshape(-1, storage.size).take(storage.order.elements, 1)
        solved = matrix.root.solve(ordered)
        if len(self.release):
            solved += ordered @ matrix.responses.T @ self.correction @ matrix.responses
            # The two terms cancel along each level, where their rounding errors would be left as a sum.
            solved -= np.dot(solved @ storage.levels.T, storage.levels)
        return solved.take(storage.places, 1).reshape(vectors.shape)

    def unwhiten(self, noise: Array) -> Array:
        storage = self.matrix.storage
        count = len(self.release)
        rotated = noise.reshape(-1, self.rank)
        if count:
            released = rotated[:, :count] @ self._signed_release.T
            rotated = self._rotate(np.hstack([np.zeros_like(released), released, rotated[:, count:]]), "N")
        return self.matrix.root.backward(rotated).take(storage.places, 1).reshape(*noise.shape[:-1], storage.size)

    def whiten_gradient(self, gradients: Array) -> Array:
        storage = self.matrix.storage
        count = len(self.release)
        whitened = self.matrix.root.forward(gradients.reshape(-1, storage.size).take(storage.order.elements, 1))
        if count:
            whitened = self._rotate(whitened, "T")[:, count:]
            whitened[:, :count] = whitened[:, :count] @ self._signed_release
        return whitened.reshape(*gradients.shape[:-1], self.rank)

    def whiten(self, offsets: Array) -> Array:
        # R' D R = I.
        pulled = self.matrix.times(offsets.reshape(-1, offsets.shape[-1]))
        return self.whiten_gradient(pulled.reshape(offsets.shape))

    def regression(self, coupling: Any) -> Array:
        return self.solve((coupling if isinstance(coupling, np.ndarray) else coupling.toarray()).T).T

    def selected_inverse(self) -> Array:
        return self.matrix.storage.remembered(self.matrix, "inverse", self._selected_inverse)

    def _selected_inverse(self) -> Array:
        storage = self.matrix.storage
        entries = self.matrix.root.inverse_at(*storage.ordered_cells)
        if len(self.release):
            rows, columns = storage.ordered_cells
            responses = self.matrix.responses
            for left, right in zip(self.correction @ responses, responses, strict=True):
                entries += left.take(rows) * right.take(columns)
        return entries

    @cached_property
    def _signed_release(self) -> Array:
        """For the signs that the reflections give the diagonal of U."""
        signs = np.sign(self.matrix.reflections[0].diagonal()[len(self.release) :])
        return signs[:, None] * self.release * signs

    def _rotate(self, vectors: Array, transpose: str) -> Array:
        """Q v, or Q' v."""
        if not len(vectors):
            return vectors
        return lapack.dormqr(
            "L", transpose, *self.matrix.reflections, vectors.T, _WORKSPACE * (len(vectors) + _WORKSPACE + 1)
        )[0].T


def factor_of(matrix: Any, sums: Array) -> SparseFactor:
    """For one of SciPy's sparse matrices. Raises LinAlgError unless it is positive definite where the sums are 0."""
    lower = sparse.tril(matrix)
    storage = SparseStorage(sums, np.empty(0, np.intp), lower.row.astype(np.intp), lower.col.astype(np.intp))
    return SparseFactor.of(SparseMatrix(storage, np.bincount(storage.positions, lower.data, storage.length)))
