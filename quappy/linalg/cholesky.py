"""A square root of a covariance, held in the form that block elimination gives.

With the curvature split as [[D, C], [C', E]], D block-diagonal, a draw is

    rest  = root @ z_rest                         root root' = (E - C' inv(D) C)^-1
    local = block_roots @ z_local - inv(D) C rest
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks


@dataclass(frozen=True)
class Elimination:
    local: Array
    """Blocks x width: the elements that were eliminated."""
    rest: Array
    block_roots: Array
    regression: Any
    """inv(D) C, dense or sparse."""

    @cached_property
    def block_covariances(self) -> Array:
        return self.block_roots @ self.block_roots.swapaxes(1, 2)


@dataclass(frozen=True)
class Cholesky:
    root: Array
    log_volume: float
    """1/2 log det of the covariance."""
    elimination: Elimination | None = None
    rising: Array | None = None
    """A direction in which the density curves upward, one sd long."""
    flat: Array | None = None
    """The elements that move along directions with no curvature."""
    remeasured: bool = False
    """Whether the curvature was too ill-conditioned to be used as assembled."""

    @property
    def is_definite(self) -> bool:
        return self.rising is None and self.flat is None

    @property
    def rank(self) -> int:
        """How many standard normals make a draw."""
        return int(self.root.shape[1] + (self.elimination.local.size if self.elimination else 0))

    def solve(self, vectors: Array) -> Array:
        """The covariance times each vector on the last axis."""
        if (e := self.elimination) is None:
            return vectors @ self.root @ self.root.T
        local = vectors[..., e.local.ravel()]
        rest = (vectors[..., e.rest] - local @ e.regression) @ self.root @ self.root.T
        return self.join(rest, per_block(e.block_covariances, local))

    def unwhiten(self, noise: Array) -> Array:
        """Turn `rank` standard normals on the last axis into a draw."""
        split = self.root.shape[1]
        rest = noise[..., :split] @ self.root.T
        e = self.elimination
        return rest if e is None else self.join(rest, per_block(e.block_roots, noise[..., split:]))

    def whiten(self, offset: Array) -> Array:
        """The inverse of `colour`."""
        if (e := self.elimination) is None:
            return np.linalg.solve(self.root, offset)
        local = offset[e.local.ravel()] + e.regression @ offset[e.rest]
        return np.concatenate(
            [np.linalg.solve(self.root, offset[e.rest]), per_block(np.linalg.inv(e.block_roots), local)]
        )

    def whiten_gradient(self, gradient: Array) -> Array:
        """The transpose of `colour`."""
        if (e := self.elimination) is None:
            return gradient @ self.root
        local = gradient[e.local.ravel()]
        rest = (gradient[e.rest] - local @ e.regression) @ self.root
        return np.concatenate([rest, per_block(e.block_roots.swapaxes(1, 2), local)])

    def join(self, rest: Array, local: Array | float = 0.0) -> Array:
        """The full vector in which the eliminated elements follow `rest`, and depart from that by `local`."""
        if (e := self.elimination) is None:
            return rest
        joined = np.empty((*rest.shape[:-1], e.local.size + len(e.rest)))
        joined[..., e.rest] = rest
        joined[..., e.local.ravel()] = local - rest @ e.regression.T
        return joined

    @cached_property
    def conditional_variances(self) -> Array:
        """Variances, but for eliminated elements given the rest, which is much cheaper."""
        rest: Array = np.vecdot(self.root, self.root)
        if (e := self.elimination) is None:
            return rest
        conditional_variances = np.empty(e.local.size + len(rest))
        conditional_variances[e.rest], conditional_variances[e.local] = rest, np.square(e.block_roots).sum(axis=2)
        return conditional_variances

    @cached_property
    def variances(self) -> Array:
        variances = self.conditional_variances.copy()
        if (e := self.elimination) is not None:
            local = e.local.ravel()
            for rows in blocks(len(local), 32 * BLOCK_CELLS // max(len(e.rest), 1)):
                variances[local[rows]] += np.square(e.regression[rows] @ self.root).sum(axis=1)
        return variances

    def dense_root(self) -> Array:
        return self.root if self.elimination is None else self.unwhiten(np.eye(self.rank)).T

    def covariance(self) -> Array:
        root = self.dense_root()
        return root @ root.T


def per_block(matrices: Array, vectors: Array) -> Array:
    """A block-diagonal matrix times each vector on the last axis."""
    if matrices.shape[1] == 1:
        return vectors * matrices[:, 0, 0]
    stacked = vectors.reshape(-1, *matrices.shape[:2]).transpose(1, 2, 0)
    return (matrices @ stacked).transpose(2, 0, 1).reshape(vectors.shape)
