"""Local elements with a sparse curvature D, of which some sets may be held to a sum of 0.

D need be positive definite only where those sums are 0. So one element of each set is pinned, which gives
D + P P' = L L', and the pins are taken out again afterwards. With the k sets as the columns of A, and

    inv(L) [A, P] = Q [[T, *], [0, U], [0, 0]],

the coordinates Q' L' x are independent standard normals, but for the first k, which are 0, and the next k, whose
precision is I - U U'. Only draws need Q. The triangle is also the Cholesky factor of [A, P]' G, with
G = inv(L L') [A, P], and the covariance is inv(L L') + G C G' for a matrix C of size 2k.
All that holds within each part of D that no other touches.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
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
from quappy.linalg.sparse_root import Root, factorise
from quappy.linalg.sparse_sums import ZeroSums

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
        members = np.flatnonzero(sums >= 0)
        pinned = np.empty(sums.max() + 1, np.intp)
        pinned[sums[members]] = self.places[members]
        self.rank = size - len(pinned)
        self.zero_sums = ZeroSums.of(sums[self.order.elements], pinned, *self.ordered_cells)
        self._recent: deque[ref[SparseMatrix]] = deque()
        cells = self.order.cells + 2 * size * self.zero_sums.pinned.shape[1]
        self._most_recent = max(_REMEMBERED_CELLS // (cells + self.length), 1)
        if cells > _MOST_CELLS:
            raise ModelError(
                f"The model's {size:,} group effects need a factorisation of {cells:,} numbers, "
                f"and the limit is {_MOST_CELLS:,}.",
                remedy="Merge rare labels of one of the crossed indices, or fit fewer series at a time.",
            )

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
        """Parts x slots: P P', on the diagonal."""
        sums = self.storage.zero_sums
        return np.where(sums.is_used, np.abs(self.values[self.storage.order.elements[sums.pinned]]) / sums.sizes, 0.0)

    @property
    def root(self) -> Root:
        """L. Raises LinAlgError if there is none."""
        return self.storage.remembered(self, "root", self._factorised)

    def _factorised(self) -> Root:
        storage = self.storage
        values = self.values.copy()
        np.add.at(values, storage.order.elements[storage.zero_sums.pinned], self.pins)
        root = factorise(storage.order, *storage.ordered_cells, values)
        if not (np.square(root.pivots) > _LEAST_PIVOT * values[storage.order.elements]).all():
            raise np.linalg.LinAlgError
        return root

    @property
    def directions(self) -> Array:
        """[A, P]', in the order of elimination."""
        sums = self.storage.zero_sums
        pins = np.zeros(sums.levels.shape)
        pins[sums.is_used.nonzero()[1], sums.pinned[sums.is_used]] = np.sqrt(self.pins[sums.is_used])
        return np.vstack([sums.levels, pins])

    @property
    def responses(self) -> Array:
        """G'."""
        return self.storage.remembered(self, "responses", lambda: self.root.solve(self.directions))

    @property
    def reflections(self) -> list[tuple[Array, Array]]:
        """Each part's Q, as LAPACK's Householder vectors and their factors."""
        return self.storage.remembered(self, "reflections", self._reflected)

    def _reflected(self) -> list[tuple[Array, Array]]:
        whitened = self.root.forward(self.directions).reshape(2, -1, self.storage.size)
        return [
            lapack.dgeqrf(whitened[:, :count].take(elements, 2).reshape(2 * count, -1).T, _WORKSPACE * 2 * count)[:2]
            for elements, count in self.storage.zero_sums.members
        ]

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
    """For each part: a root of inv(I - U U'), where U has a positive diagonal."""
    correction: Array
    """For each part: C."""
    log_volume: float
    rising: Array | None = None
    flat: Array | None = None

    @classmethod
    def of(cls, matrix: SparseMatrix) -> "SparseFactor":
        """Raises LinAlgError unless the matrix is positive definite where the sums are 0."""
        sums = matrix.storage.zero_sums
        parts, slots = sums.pinned.shape
        log_volume = -float(np.log(matrix.root.pivots).sum())
        if not slots:
            return cls(matrix, np.empty(0), np.empty(0), log_volume)
        responses = matrix.responses.T
        along_levels = (sums.separate_levels.T @ responses).reshape(parts, slots, -1)
        at_pins = responses[sums.pinned] * np.sqrt(matrix.pins)[..., None]
        padding = np.eye(2 * slots) * np.tile(~sums.is_used, 2)[:, None]
        triangle = np.linalg.cholesky(np.concatenate([along_levels, at_pins], axis=1) + padding)
        lower = (triangle - padding)[:, slots:, slots:]
        remaining = np.linalg.cholesky(np.eye(slots) - lower.mT @ lower)
        pivots = remaining.diagonal(axis1=1, axis2=2)
        if not pivots.min() ** 2 > _LEAST_PIVOT:
            raise np.linalg.LinAlgError
        log_volume -= np.log(triangle.diagonal(axis1=1, axis2=2)[:, :slots] * pivots).sum()
        release = np.linalg.inv(remaining).mT
        # The first 2k coordinates lose the unit covariance that the pinned matrix gives them, and get their own.
        loadings = np.linalg.inv(triangle)
        released = release.mT @ loadings[:, slots:]
        return cls(matrix, release, released.mT @ released - loadings.mT @ loadings, log_volume)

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
        return self.matrix.storage.rank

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
            responses = storage.zero_sums.separated(matrix.responses)
            pulls = (ordered @ responses).reshape(len(ordered), *self.correction.shape[:2]).swapaxes(0, 1)
            solved += (pulls @ self.correction).swapaxes(0, 1).reshape(-1, responses.shape[1]) @ responses.T
            # The two terms cancel along each level, where their rounding errors would be left as a sum.
            levels = storage.zero_sums.separate_levels
            solved -= levels.dot((solved @ levels).T).T
        return solved.take(storage.places, 1).reshape(vectors.shape)

    def unwhiten(self, noise: Array) -> Array:
        storage = self.matrix.storage
        rotated = np.zeros((noise.size // self.rank, storage.size))
        rotated[:, storage.zero_sums.is_free] = noise.reshape(-1, self.rank)
        for elements, released, release, reflections in self._rotations():
            own = rotated.take(elements, 1)
            own[:, released] = own[:, released] @ release.T
            rotated[:, elements] = _rotate(reflections, own, "N")
        return self.matrix.root.backward(rotated).take(storage.places, 1).reshape(*noise.shape[:-1], storage.size)

    def whiten_gradient(self, gradients: Array) -> Array:
        storage = self.matrix.storage
        whitened = self.matrix.root.forward(gradients.reshape(-1, storage.size).take(storage.order.elements, 1))
        for elements, released, release, reflections in self._rotations():
            own = _rotate(reflections, whitened.take(elements, 1), "T")
            own[:, released] = own[:, released] @ release
            whitened[:, elements] = own
        return whitened.compress(storage.zero_sums.is_free, 1).reshape(*gradients.shape[:-1], self.rank)

    def _rotations(self) -> Iterator[tuple[Array, slice, Array, tuple[Array, Array]]]:
        """For each part: its elements, which of their coordinates are released, by what, and Q."""
        if not len(self.release):
            return
        parts = zip(self.matrix.storage.zero_sums.members, self.release, self.matrix.reflections, strict=True)
        for (elements, count), release, reflections in parts:
            # Reflections give the diagonal of U any signs.
            signs = np.sign(reflections[0].diagonal()[count:])
            yield elements, slice(count, 2 * count), signs[:, None] * release[:count, :count] * signs, reflections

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
            corrected = storage.zero_sums.separated(responses) @ self.correction.reshape(-1, len(responses))
            for left, right in zip(np.ascontiguousarray(corrected.T), responses, strict=True):
                entries += left.take(rows) * right.take(columns)
        return entries


def _rotate(reflections: tuple[Array, Array], vectors: Array, transpose: str) -> Array:
    """Q v, or Q' v."""
    if not len(vectors):
        return vectors
    workspace = _WORKSPACE * (len(vectors) + _WORKSPACE + 1)
    return lapack.dormqr("L", transpose, *reflections, vectors.T, workspace)[0].T


def factor_of(matrix: Any, sums: Array) -> SparseFactor:
    """For one of SciPy's sparse matrices. Raises LinAlgError unless it is positive definite where the sums are 0."""
    lower = sparse.tril(matrix)
    storage = SparseStorage(sums, np.empty(0, np.intp), lower.row.astype(np.intp), lower.col.astype(np.intp))
    return SparseFactor.of(SparseMatrix(storage, np.bincount(storage.positions, lower.data, storage.length)))
