"""The negative Hessian, and its factorisation. Nothing here depends on the elements' units."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
from scipy.linalg import lapack

from quappy.arrays import Array, single_threaded_blas
from quappy.linalg.block_diagonal import ROUNDING, times_blocks, unit_scale
from quappy.linalg.cholesky import Cholesky, Elimination
from quappy.linalg.local import LocalMatrix

# Past this inflation of a variance by collinearity, rounding in the assembled matrix begins to show.
_WELL_CONDITIONED = 1e8
_FLAT = 1e-9
_NOTHING_ELIMINATED = Cholesky(np.empty((0, 0)), 0.0)


@dataclass(slots=True)
class Arrow:
    """The curvature among the local elements, and their coupling to the other elements."""

    local: Array
    rest: Array
    matrix: LocalMatrix
    coupling: Any


@dataclass(slots=True)
class Curvature:
    dense: Array
    arrow: Arrow | None = None
    along: Callable[[Array], Array] | None = None
    """Measures the curvature afresh between the rows of a basis, without the cancellation of assembly."""

    def total(self) -> float:
        return float(np.add.reduce(self.dense, None) + (self.arrow.matrix.total() if self.arrow else 0))

    def diagonal(self) -> Array:
        if (a := self.arrow) is None:
            return self.dense.diagonal()
        diagonal = np.empty(a.local.size + len(a.rest))
        diagonal[a.rest] = self.dense.diagonal()
        diagonal[a.local.ravel()] = a.matrix.diagonal()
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
            local = a.local.ravel()
            matrix, coupling = a.matrix, a.coupling
            if bend[local].any() or (scale[local] != 1).any():
                matrix = matrix.transformed(scale[local], bend[local])
                coupling = times_blocks(scale[local, None, None], coupling)
            coupling = coupling * own_scale
            a = Arrow(a.local, a.rest, matrix, _like(a.coupling, coupling if mixer is None else coupling @ mixer))

        def along(basis: Array) -> Array:
            assert self.along is not None
            moved, bent = basis * scale, (basis * bend) @ basis.T
            for elements, jacobian, block in mixing:
                moved[:, elements] = basis[:, elements] @ jacobian.T
                bent += basis[:, elements] @ block @ basis[:, elements].T
            return self.along(moved) + bent

        return Curvature(dense, a, along if self.along else None)

    def factor(self, free: Array | None = None) -> Cholesky:
        """Factorise over the `free` elements, holding the others fixed. An eliminated element is always free.

        Where the matrix is not positive definite, the signs of its eigenvalues are dropped, so that solving
        still gives a step uphill. The result says so, and is then no covariance.
        """
        schur = self.dense
        diagonal = self.dense.diagonal()
        local = _NOTHING_ELIMINATED
        if (a := self.arrow) is not None:
            local, explained = _eliminate(a)
            schur = self.dense - explained
        if free is not None:
            free = free if a is None else free[a.rest]
            schur, diagonal = schur[free][:, free], diagonal[free]
        root = _cholesky_root(schur)
        # The variances' inflations by collinearity, summed, and less the 1 that each has anyway.
        if root is None or not np.vecdot(root, root) @ diagonal < _WELL_CONDITIONED + len(root):
            return self._by_eigenvalues(schur, unit_scale(diagonal), free, local)
        volume = local.log_volume + sum(map(log, root.diagonal().tolist()))
        return Cholesky(_embedded(root, free), volume, local.elimination, local.rising, local.flat)

    def _by_eigenvalues(self, schur: Array, scale: Array, free: Array | None, local: Cholesky) -> Cholesky:
        def directions(root: Array) -> Array:
            return local.join(_embedded(root, free).T)

        values, vectors = np.linalg.eigh(schur * scale * scale[:, None])
        basis, rising, flat = scale[:, None] * vectors, local.rising, local.flat
        remeasure = self.along if np.abs(values).min() < 1 / _WELL_CONDITIONED else None
        if remeasure:
            basis = basis / np.sqrt(np.maximum(np.abs(values), ROUNDING))
            values, vectors = np.linalg.eigh(np.nan_to_num(remeasure(directions(basis))))
            basis = basis @ vectors
        is_flat = np.abs(values) < (_FLAT if remeasure else ROUNDING * 100)
        lengths = np.linalg.norm(basis / scale[:, None], axis=0)
        root = basis / np.where(is_flat, lengths, np.sqrt(np.abs(values)))
        if values[0] < 0 and not is_flat[0]:
            rising = directions(root[:, :1])[0]
        if is_flat.any():
            reach = np.abs(directions(root[:, is_flat])).max(axis=0) / unit_scale(self.diagonal())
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


def _eliminate(arrow: Arrow) -> tuple[Cholesky, Array]:
    """The factor of the local elements alone, and C' inv(D) C: what they take from the rest's curvature."""
    factor = arrow.matrix.factor()
    regression = factor.regression(arrow.coupling)
    local = arrow.local.ravel()
    rising = None
    if factor.rising is not None:
        rising = np.zeros(len(local) + len(arrow.rest))
        rising[local] = factor.rising
    flat = None if factor.flat is None else local[factor.flat]
    elimination = Elimination(arrow.local, arrow.rest, factor, regression)
    explained = _as_dense(arrow.coupling.T @ regression)
    return Cholesky(np.empty((0, 0)), factor.log_volume, elimination, rising, flat), explained


def _like(model: Any, matrix: Any) -> Any:
    return matrix if isinstance(model, np.ndarray) else type(model)(matrix)


def _as_dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
