"""Where each entry of a curvature is stored, so that one `bincount` assembles it."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks, in_parallel
from quappy.linalg.block_diagonal import BlockStorage
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.curvature import Arrow, Curvature
from quappy.linalg.local import Arrangement


class Pattern:
    """Flat storage of [[D, C], [C', E]]: first E, then D, then C, and one cell that takes all of C'.

    `keys` are ``row * size + column`` for every contribution, mirror images included. `local` holds the elements of D,
    and may be None. It is blocks x width, unless another `storage` is given for D.
    """

    def __init__(self, size: int, keys: Array, local: Array | None, storage: Arrangement | None = None) -> None:
        self.local = local
        self.width = size
        self.positions = keys
        self.length = size * size
        if local is None:
            return
        is_local = np.zeros(size, bool)
        is_local[local] = True
        self.rest = np.flatnonzero(~is_local)
        self.width = len(self.rest)
        place = np.empty(size, np.intp)
        place[self.rest] = np.arange(self.width)
        place[local.ravel()] = np.arange(local.size)
        rows, columns = np.divmod(keys, size)
        local_row, local_column = is_local[rows], is_local[columns]
        rows, columns = place[rows], place[columns]
        self.positions = rows * self.width + columns

        within = local_row & local_column
        self._within = rows[within], columns[within]
        self.storage = (storage or partial(BlockStorage, len(local), local.shape[-1]))(*self._within)
        self.local_at = self.width**2
        self.positions[within] = self.local_at + self.storage.positions

        self.coupling_at = self.local_at + self.storage.length
        across = local_row & ~local_column
        cells = local.size * self.width
        self.occupied: tuple[Array, Array] | None = None
        if cells > max(BLOCK_CELLS, 8 * int(np.count_nonzero(across))):
            occupied, self.positions[across] = np.unique(self.positions[across], return_inverse=True)
            self.occupied = np.divmod(occupied, self.width)
            self.row_starts = np.searchsorted(self.occupied[0], np.arange(local.size + 1))
            cells = len(occupied)
        self.positions[across] += self.coupling_at
        self.length = self.coupling_at + cells + 1
        self.positions[local_column & ~local_row] = self.length - 1

    def unpack(self, flat: Array, along: Callable[[Array], Array] | None = None) -> Curvature:
        dense = flat[: self.width**2].reshape(self.width, self.width)
        if self.local is None:
            return Curvature(dense, None, along)
        values = flat[self.coupling_at : -1]
        shape = (self.local.size, self.width)
        if self.occupied is None:
            coupling = values.reshape(shape)
        else:
            from scipy import sparse

            coupling = sparse.csr_array((values, self.occupied[1], self.row_starts), shape)
        matrix = self.storage.unpack(flat[self.local_at : self.coupling_at])
        return Curvature(dense, Arrow(self.local, self.rest, matrix, coupling), along)

    def pack(self, factor: Cholesky) -> Array:
        """The selected inverse: the covariance on the stored cells. C's count twice, since those of C' are 0.

        With S = root root' and B = inv(D) C, it is [[inv(D) + B S B', -B S], [-S B', S]].
        """
        corner = factor.root @ factor.root.T
        if (e := factor.elimination) is None:
            return corner.ravel()
        cells, rows, columns = self._local_cells

        def of_rows(some: slice) -> tuple[Array, Array]:
            across = product = e.regression[some] @ corner
            if self.occupied is not None:
                own = slice(self.row_starts[some.start], self.row_starts[some.stop])
                across = product[self.occupied[0][own] - some.start, self.occupied[1][own]]
            own = slice(*np.searchsorted(rows, [some.start, some.stop]))
            partners = e.regression[columns[own]]
            partners = partners if isinstance(partners, np.ndarray) else partners.toarray()
            return np.einsum("ij,ij->i", product[rows[own] - some.start], partners), -2 * across.ravel()

        step = 8 * BLOCK_CELLS * e.local.size // max(len(cells) * self.width, 1)
        explained, across = zip(*in_parallel(of_rows, blocks(e.local.size, step)), strict=True)
        within = e.factor.selected_inverse().copy()
        within[cells] += np.concatenate(explained)
        return np.concatenate([corner.ravel(), within, *across, [0.0]])

    @cached_property
    def _local_cells(self) -> tuple[Array, Array, Array]:
        """The cells of D that are used, with the row and the column of each, in order of rows."""
        cells, first = np.unique(self.storage.positions, return_index=True)
        rows, columns = (each[first] for each in self._within)
        del self._within
        order = np.argsort(rows, kind="stable")
        return cells[order], rows[order], columns[order]
