"""The negative Hessian, and its factorisation. Nothing here depends on the elements' units."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
from scipy.linalg import lapack

from quappy.arrays import Array, single_threaded_blas
from quappy.linalg.cholesky import Cholesky, Elimination

# Past this inflation of a variance by collinearity, rounding in the assembled matrix begins to show.
_WELL_CONDITIONED = 1e8
_ROUNDING = 1e-14
_FLAT = 1e-9
_NOTHING_ELIMINATED = Cholesky(np.empty((0, 0)), 0.0)


@dataclass(slots=True)
class Arrow:
    """The block-diagonal part of a curvature, and its coupling to the other elements."""

    local: Array
    rest: Array
    blocks: Array
    coupling: Any


@dataclass(slots=True)
class Curvature:
    dense: Array
    arrow: Arrow | None = None
    along: Callable[[Array], Array] | None = None
    """Measures the curvature afresh between the rows of a basis, without the cancellation of assembly."""

    def total(self) -> float:
        return float(np.add.reduce(self.dense, None) + (self.arrow.blocks.sum() if self.arrow else 0))

    def diagonal(self) -> Array:
        if (a := self.arrow) is None:
            return self.dense.diagonal()
        diagonal = np.empty(a.local.size + len(a.rest))
        diagonal[a.rest], diagonal[a.local] = self.dense.diagonal(), a.blocks.diagonal(axis1=1, axis2=2)
        return diagonal

    def columns(self, elements: Array) -> Array:
        """Whole columns, as rows, for elements that are not eliminated."""
        if (a := self.arrow) is None:
            return self.dense[elements]
        positions = np.searchsorted(a.rest, elements)
        columns = np.empty((len(elements), a.local.size + len(a.rest)))
        coupled = a.coupling[:, positions]
        columns[:, a.rest] = self.dense[positions]
        columns[:, a.local.ravel()] = (coupled if isinstance(coupled, np.ndarray) else coupled.toarray()).T
        return columns

    def transformed(self, scale: Array, bend: Array, mixing: Sequence[tuple[Array, Array, Array]]) -> "Curvature":
        """J'CJ + B. J and B are diagonal (`scale`, `bend`) but for the (elements, J, B) blocks of `mixing`."""
        a = self.arrow
        own_scale, own_bend = (scale, bend) if a is None else (scale[a.rest], bend[a.rest])
        dense = self.dense * own_scale * own_scale[:, None]
        dense.flat[:: len(dense) + 1] += own_bend
        mixer = np.eye(len(dense)) if mixing else None
        if mixer is not None:
            extra = np.zeros_like(dense)
            for elements, jacobian, block in mixing:
                at = elements if a is None else np.searchsorted(a.rest, elements)
                mixer[at[:, None], at], extra[at[:, None], at] = jacobian, block
            dense = mixer.T @ dense @ mixer + extra
        if a is not None:
            local = scale[a.local]
            blocks = a.blocks * local[:, :, None] * local[:, None, :] + bend[a.local, None] * np.eye(local.shape[1])
            coupling = _times_blocks(local.reshape(-1, 1, 1), a.coupling) * own_scale
            a = Arrow(a.local, a.rest, blocks, _like(a.coupling, coupling if mixer is None else coupling @ mixer))

        def along(basis: Array) -> Array:
            assert self.along is not None
            moved, bent = basis * scale, (basis * bend) @ basis.T
            for elements, jacobian, block in mixing:
                moved[:, elements] = basis[:, elements] @ jacobian.T
                bent += basis[:, elements] @ block @ basis[:, elements].T
            return self.along(moved) + bent

        return Curvature(dense, a, along if self.along else None)

    def factor(self, free: Array | None = None) -> Cholesky:
        """Factorise over the `free` elements, holding the others fixed.

        Where the matrix is not positive definite, the signs of its eigenvalues are dropped, so that solving
        still gives a step uphill. The result says so, and is then no covariance.
        """
        schur, diagonal, local = self.dense, self.dense.diagonal(), _NOTHING_ELIMINATED
        if (a := self.arrow) is not None:
            local, explained = _eliminate(a)
            schur = self.dense - explained
        if free is not None:
            free = free if a is None else free[a.rest]
            schur, diagonal = schur[free][:, free], diagonal[free]
        root = _cholesky_root(schur)
        # The variances' inflations by collinearity, summed, and less the 1 that each has anyway.
        if root is None or not np.vecdot(root, root) @ diagonal < _WELL_CONDITIONED + len(root):
            return self._by_eigenvalues(schur, _unit_scale(diagonal), free, local)
        volume = local.log_volume + sum(map(log, root.diagonal().tolist()))
        return Cholesky(_embedded(root, free), volume, local.elimination, local.rising, local.flat)

    def _by_eigenvalues(self, schur: Array, scale: Array, free: Array | None, local: Cholesky) -> Cholesky:
        def directions(root: Array) -> Array:
            return local.join(_embedded(root, free).T)

        values, vectors = np.linalg.eigh(schur * scale * scale[:, None])
        basis, rising, flat = scale[:, None] * vectors, local.rising, local.flat
        remeasure = self.along if np.abs(values).min() < 1 / _WELL_CONDITIONED else None
        if remeasure:
            basis = basis / np.sqrt(np.maximum(np.abs(values), _ROUNDING))
            values, vectors = np.linalg.eigh(np.nan_to_num(remeasure(directions(basis))))
            basis = basis @ vectors
        is_flat = np.abs(values) < (_FLAT if remeasure else _ROUNDING * 100)
        lengths = np.linalg.norm(basis / scale[:, None], axis=0)
        root = basis / np.where(is_flat, lengths, np.sqrt(np.abs(values)))
        if values[0] < 0 and not is_flat[0]:
            rising = directions(root[:, :1])[0]
        if is_flat.any():
            reach = np.abs(directions(root[:, is_flat])).max(axis=0) / _unit_scale(self.diagonal())
            flat = np.union1d(np.flatnonzero(reach > 1e-3 * reach.max()), [] if flat is None else flat).astype(np.intp)
        volume = local.log_volume + np.linalg.slogdet(root)[1]
        return Cholesky(_embedded(root, free), volume, local.elimination, rising, flat, remeasure is not None)


def _embedded(root: Array, free: Array | None) -> Array:
    if free is None:
        return root
    whole = np.zeros((len(free), root.shape[1]))
    whole[free] = root
    return whole


def _cholesky_root(matrix: Array) -> Array | None:
    if not len(matrix):
        return matrix
    # SciPy's BLAS has threads of its own, which at these sizes only fight NumPy's.
    with single_threaded_blas() if 50 < len(matrix) < 2500 else nullcontext():
        upper, failed = lapack.dpotrf(matrix.T)
        return None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]


def _unit_scale(diagonal: Array) -> Array:
    return np.where(np.abs(diagonal) > 1e-300, np.abs(diagonal), 1.0) ** -0.5


def _eliminate(arrow: Arrow) -> tuple[Cholesky, Array]:
    """The factor of the blocks alone, and what they take from the rest's curvature."""
    scale = _unit_scale(arrow.blocks.diagonal(axis1=1, axis2=2))
    scaled = arrow.blocks * scale[:, :, None] * scale[:, None, :]
    values, vectors = (scaled[:, 0], np.ones_like(scaled)) if scaled.shape[1] == 1 else np.linalg.eigh(scaled)
    rising = flat = None
    if values.min() < _ROUNDING:
        is_flat = np.abs(values) < _ROUNDING
        if is_flat.any():
            flat = arrow.local[is_flat.any(axis=1)].ravel()
        if (upward := values[:, 0] <= -_ROUNDING).any():
            rising = np.zeros(arrow.local.size + len(arrow.rest))
            rising[arrow.local[upward]] = (scale * vectors[:, :, 0])[upward]
        values = np.where(is_flat, 1.0, np.abs(values))
    roots = scale[:, :, None] * vectors / np.sqrt(values)[:, None, :]
    regression = _times_blocks(roots @ roots.swapaxes(1, 2), arrow.coupling)
    volume = float(np.log(scale).sum() - 0.5 * np.log(values).sum())
    elimination = Elimination(arrow.local, arrow.rest, roots, regression)
    return Cholesky(np.empty((0, 0)), volume, elimination, rising, flat), _as_dense(arrow.coupling.T @ regression)


def _times_blocks(blocks: Array, matrix: Any) -> Any:
    """A block-diagonal matrix times a dense or sparse one."""
    count, width, _ = blocks.shape
    if isinstance(matrix, np.ndarray):
        stacked = matrix.reshape(count, width, matrix.shape[1])
        return (blocks * stacked if width == 1 else blocks @ stacked).reshape(matrix.shape)
    from scipy import sparse

    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr() @ matrix


def _like(model: Any, matrix: Any) -> Any:
    return matrix if isinstance(model, np.ndarray) else type(model)(matrix)


def _as_dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
