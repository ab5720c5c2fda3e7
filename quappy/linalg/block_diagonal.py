"""Local elements that fall into small blocks, one for each label, with no curvature between blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array

ROUNDING = 1e-14
"""An eigenvalue of a matrix with a unit diagonal that cannot be told from 0."""


@dataclass(frozen=True)
class BlockFactor:
    roots: Array
    """Blocks x width x width."""
    log_volume: float
    rising: Array | None = None
    flat: Array | None = None

    @classmethod
    def of_roots(cls, roots: Array) -> "BlockFactor":
        log_volumes = np.log(np.abs(roots)) if roots.shape[1] == 1 else np.linalg.slogdet(roots)[1]
        return cls(roots, float(log_volumes.sum()))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "BlockFactor":
        roots = arrays["block_roots"]
        if roots.ndim != 3 or roots.shape[1] != roots.shape[2]:
            raise ValueError("block_roots is not a stack of square matrices")
        return cls.of_roots(roots)

    def to_arrays(self) -> dict[str, Array]:
        return {"block_roots": self.roots}

    @property
    def rank(self) -> int:
        return int(self.roots.shape[0] * self.roots.shape[1])

    @cached_property
    def covariances(self) -> Array:
        return np.square(self.roots) if self.roots.shape[1] == 1 else self.roots @ self.roots.swapaxes(1, 2)

    @property
    def variances(self) -> Array:
        return self.covariances.diagonal(axis1=1, axis2=2).ravel()

    rough_variances = variances

    def solve(self, vectors: Array) -> Array:
        return per_block(self.covariances, vectors)

    def unwhiten(self, noise: Array) -> Array:
        return per_block(self.roots, noise)

    def whiten(self, offsets: Array) -> Array:
        return per_block(np.linalg.inv(self.roots), offsets)

    def whiten_gradient(self, gradients: Array) -> Array:
        return per_block(self.roots.swapaxes(1, 2), gradients)

    def regression(self, coupling: Any) -> Any:
        return times_blocks(self.covariances, coupling)

    def selected_inverse(self) -> Array:
        return self.covariances.ravel()


@dataclass(slots=True)
class BlockMatrix:
    blocks: Array

    def total(self) -> float:
        return float(self.blocks.sum())

    def diagonal(self) -> Array:
        return self.blocks.diagonal(axis1=1, axis2=2).ravel()

    def transformed(self, scale: Array, bend: Array) -> "BlockMatrix":
        count, width, _ = self.blocks.shape
        scale = scale.reshape(count, width, 1)
        return BlockMatrix(self.blocks * scale * scale.swapaxes(1, 2) + bend.reshape(count, width, 1) * np.eye(width))

    def factor(self) -> BlockFactor:
        if self.blocks.shape[1] == 1 and self.blocks.min() > 1e-300:
            return BlockFactor.of_roots(self.blocks**-0.5)
        with np.errstate(invalid="ignore", divide="ignore"):
            roots = inverse_roots(self.blocks)
        pivots = roots.diagonal(axis1=1, axis2=2)
        # A pivot's square times the diagonal is the inflation of a variance by collinearity.
        if (np.square(pivots) * self.blocks.diagonal(axis1=1, axis2=2)).max() < 0.01 / ROUNDING:
            return BlockFactor(roots, float(np.log(pivots).sum()))
        return self._by_eigenvalues()

    def _by_eigenvalues(self) -> BlockFactor:
        """The signs of the eigenvalues are dropped, so that solving still gives a step uphill."""
        count, width, _ = self.blocks.shape
        scale = unit_scale(self.blocks.diagonal(axis1=1, axis2=2))
        values, vectors = np.linalg.eigh(self.blocks * scale[:, :, None] * scale[:, None, :])
        is_flat = np.abs(values) < ROUNDING
        is_rising = values[:, :1] <= -ROUNDING
        values = np.where(is_flat, 1.0, np.abs(values))
        return BlockFactor(
            roots=scale[:, :, None] * vectors / np.sqrt(values)[:, None, :],
            log_volume=float(np.log(scale).sum() - 0.5 * np.log(values).sum()),
            rising=np.where(is_rising, scale * vectors[:, :, 0], 0.0).ravel() if is_rising.any() else None,
            flat=np.arange(count * width).reshape(count, width)[is_flat.any(axis=1)].ravel() if is_flat.any() else None,
        )


class BlockStorage:
    def __init__(self, count: int, width: int, rows: Array, columns: Array) -> None:
        self.shape = (count, width, width)
        self.positions = rows * width + columns % width
        self.length = count * width * width

    def unpack(self, cells: Array) -> BlockMatrix:
        return BlockMatrix(cells.reshape(self.shape))


def inverse_roots(matrices: Array) -> Array:
    """Upper triangular R with R R' = inv(A), for each matrix A on the last two axes. NaN where A is not definite.

    Gram-Schmidt in the inner product A, for all matrices at once. LAPACK would take them one by one.
    """
    width = matrices.shape[-1]
    remaining = np.moveaxis(matrices, (-2, -1), (0, 1)).copy()
    roots = np.zeros_like(remaining)
    roots[np.arange(width), np.arange(width)] = 1
    for k in range(width):
        scale = remaining[k, k] ** -0.5
        roots[: k + 1, k] *= scale
        row = remaining[k, k + 1 :] * scale
        roots[: k + 1, k + 1 :] -= roots[: k + 1, k, None] * row
        remaining[k + 1 :, k + 1 :] -= row[:, None] * row
    return np.ascontiguousarray(np.moveaxis(roots, (0, 1), (-2, -1)))


def unit_scale(diagonal: Array) -> Array:
    """What makes a matrix with this diagonal free of units."""
    return np.where(np.abs(diagonal) > 1e-300, np.abs(diagonal), 1.0) ** -0.5


def per_block(matrices: Array, vectors: Array) -> Array:
    """A block-diagonal matrix times each vector on the last axis."""
    if matrices.shape[1] == 1:
        return vectors * matrices[:, 0, 0]
    stacked = vectors.reshape(-1, *matrices.shape[:2]).transpose(1, 2, 0)
    return (matrices @ stacked).transpose(2, 0, 1).reshape(vectors.shape)


def times_blocks(blocks: Array, matrix: Any) -> Any:
    """A block-diagonal matrix times a dense or sparse one."""
    count, width, _ = blocks.shape
    if isinstance(matrix, np.ndarray):
        stacked = matrix.reshape(count, width, matrix.shape[1])
        return (blocks * stacked if width == 1 else blocks @ stacked).reshape(matrix.shape)
    from scipy import sparse

    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr() @ matrix
