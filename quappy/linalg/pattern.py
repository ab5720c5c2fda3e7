"""Where each entry of a curvature is stored, so that one `bincount` assembles it."""

from collections.abc import Callable

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks, in_parallel
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.curvature import Arrow, Curvature


class Pattern:
    """Flat storage: the dense part, then the diagonal blocks, their coupling, and one cell for its mirror image.

    `keys` are ``row * size + column`` for every contribution, mirror images included.
    `local` (blocks x width) holds the elements to eliminate, and may be None.
    """

    def __init__(self, size: int, keys: Array, local: Array | None) -> None:
        self.local, self.width = local, size
        self.positions, self.length = keys, size * size
        if local is None:
            return
        is_local = np.zeros(size, bool)
        is_local[local] = True
        self.rest = np.flatnonzero(~is_local)
        self.width, block_width = len(self.rest), local.shape[1]
        place = np.empty(size, np.intp)
        place[self.rest], place[local.ravel()] = np.arange(self.width), np.arange(local.size)
        rows, columns = np.divmod(keys, size)
        local_row, local_column = is_local[rows], is_local[columns]
        rows, columns = place[rows], place[columns]
        self.positions = rows * self.width + columns

        self.blocks_at = self.width**2
        within = local_row & local_column
        self.positions[within] = self.blocks_at + rows[within] * block_width + columns[within] % block_width

        self.coupling_at = self.blocks_at + local.size * block_width
        across, cells = local_row & ~local_column, local.size * self.width
        self.occupied: tuple[Array, Array] | None = None
        if cells > max(BLOCK_CELLS, 8 * int(np.count_nonzero(across))):
            occupied, self.positions[across] = np.unique(self.positions[across], return_inverse=True)
            self.occupied, cells = np.divmod(occupied, self.width), len(occupied)
            self.row_starts = np.searchsorted(self.occupied[0], np.arange(local.size + 1))
        self.positions[across] += self.coupling_at
        self.length = self.coupling_at + cells + 1
        self.positions[local_column & ~local_row] = self.length - 1

    def unpack(self, flat: Array, along: Callable[[Array], Array]) -> Curvature:
        dense = flat[: self.width**2].reshape(self.width, self.width)
        if self.local is None:
            return Curvature(dense, None, along)
        diagonal_blocks = flat[self.blocks_at : self.coupling_at].reshape(*self.local.shape, -1)
        values, shape = flat[self.coupling_at : -1], (self.local.size, self.width)
        if self.occupied is None:
            coupling = values.reshape(shape)
        else:
            from scipy import sparse

            coupling = sparse.csr_array((values, self.occupied[1], self.row_starts), shape)
        return Curvature(dense, Arrow(self.local, self.rest, diagonal_blocks, coupling), along)

    def pack(self, factor: Cholesky) -> Array:
        """The covariance on the stored cells, such that its dot product with a stored curvature is the trace."""
        dense = factor.root @ factor.root.T
        if (e := factor.elimination) is None:
            return dense.ravel()
        count, width = e.local.shape

        def of_blocks(some: slice) -> tuple[Array, Array]:
            """Their covariances within, and with the rest."""
            rows, shape = slice(some.start * width, some.stop * width), (some.stop - some.start, width, self.width)
            regression = e.regression[rows]
            across = cross = regression @ dense
            if self.occupied is not None:
                cells = slice(self.row_starts[rows.start], self.row_starts[rows.stop])
                across, regression = (
                    cross[self.occupied[0][cells] - rows.start, self.occupied[1][cells]],
                    regression.toarray(),
                )
            explained = np.einsum("gir,gjr->gij", cross.reshape(shape), regression.reshape(shape))
            return (e.block_covariances[some] + explained).ravel(), -2 * across.ravel()

        within, across = zip(
            *in_parallel(of_blocks, blocks(count, 8 * BLOCK_CELLS // max(width * self.width, 1))), strict=True
        )
        return np.concatenate([dense.ravel(), *within, *across, [0.0]])
