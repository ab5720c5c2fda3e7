"""A square root of a covariance, held in the form that block elimination gives.

The curvature is split as [[D, C], [C', E]], where D is block-diagonal or sparse, and may be absent. A draw is

    rest  = root z_rest                   root root' = inv(E - C' inv(D) C)
    local = R z_local - inv(D) C rest     R R' = inv(D)

Vectors lie on the last axis, after any others.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.linalg.block_diagonal import BlockFactor
from quappy.linalg.local import LocalFactor
from quappy.linalg.sparse_factor import SparseFactor


@dataclass(frozen=True)
class Elimination:
    local: Array
    """The elements that were eliminated: blocks x width if D is block-diagonal."""
    rest: Array
    factor: LocalFactor
    regression: Any
    """inv(D) C, dense or sparse."""

    @property
    def block_roots(self) -> Array:
        assert isinstance(self.factor, BlockFactor)
        return self.factor.roots


@dataclass(frozen=True)
class Cholesky:
    root: Array
    """It has fewer columns than rows if elements were held fixed."""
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
    def size(self) -> int:
        e = self.elimination
        return len(self.root) if e is None else e.local.size + len(e.rest)

    @property
    def rank(self) -> int:
        """How many standard normals make a draw."""
        return int(self.root.shape[1] + (self.elimination.factor.rank if self.elimination else 0))

    def solve(self, vectors: Array) -> Array:
        """The covariance times each vector."""
        if (e := self.elimination) is None:
            return vectors @ self.root @ self.root.T
        local = vectors[..., e.local.ravel()]
        rest = (vectors[..., e.rest] - _times(local, e.regression)) @ self.root @ self.root.T
        return self.join(rest, e.factor.solve(local))

    def unwhiten(self, noise: Array) -> Array:
        """Turn `rank` standard normals into a draw."""
        split = self.root.shape[1]
        rest = noise[..., :split] @ self.root.T
        e = self.elimination
        return rest if e is None else self.join(rest, e.factor.unwhiten(noise[..., split:]))

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `unwhiten`."""
        if (e := self.elimination) is None:
            return offsets @ self._inverse_root.T
        rest = offsets[..., e.rest]
        local = offsets[..., e.local.ravel()] + _times(rest, e.regression.T)
        return np.concatenate([rest @ self._inverse_root.T, e.factor.whiten(local)], axis=-1)

    def whiten_gradient(self, gradients: Array) -> Array:
        """The transpose of `unwhiten`."""
        if (e := self.elimination) is None:
            return gradients @ self.root
        local = gradients[..., e.local.ravel()]
        rest = (gradients[..., e.rest] - _times(local, e.regression)) @ self.root
        return np.concatenate([rest, e.factor.whiten_gradient(local)], axis=-1)

    def join(self, rest: Array, local: Array | float = 0.0) -> Array:
        """The full vector in which the eliminated elements follow `rest`, and depart from that by `local`."""
        if (e := self.elimination) is None:
            return rest
        joined = np.empty((*rest.shape[:-1], self.size))
        joined[..., e.rest] = rest
        joined[..., e.local.ravel()] = local - _times(rest, e.regression.T)
        return joined

    @cached_property
    def _inverse_root(self) -> Array:
        moving = self.root.any(axis=1)
        inverse = np.zeros(self.root.shape[::-1])
        inverse[:, moving] = np.linalg.inv(self.root[moving])
        return inverse

    @cached_property
    def conditional_variances(self) -> Array:
        """Variances, but for eliminated elements given the rest, which is much cheaper."""
        return self._with_local(lambda factor: factor.variances)

    @property
    def rough_variances(self) -> Array:
        """Enough to see whether the curvature has changed, and far cheaper still for a sparse factor."""
        return self._with_local(lambda factor: factor.rough_variances)

    def _with_local(self, variances_of: Callable[[LocalFactor], Array]) -> Array:
        rest: Array = np.vecdot(self.root, self.root)
        if (e := self.elimination) is None:
            return rest
        variances = np.empty(self.size)
        variances[e.rest] = rest
        variances[e.local.ravel()] = variances_of(e.factor)
        return variances

    @cached_property
    def variances(self) -> Array:
        variances = self.conditional_variances.copy()
        if (e := self.elimination) is not None:
            local = e.local.ravel()
            for rows in blocks(len(local), 32 * BLOCK_CELLS // max(len(e.rest), 1)):
                loadings = e.regression[rows] @ self.root
                variances[local[rows]] += np.vecdot(loadings, loadings)
        return variances

    def dense_root(self) -> Array:
        return self.root if self.elimination is None else self.unwhiten(np.eye(self.rank)).T

    def covariance(self) -> Array:
        root = self.dense_root()
        return root @ root.T

    def to_arrays(self) -> dict[str, Array]:
        """With the names of the formulas above.

        Always ``root`` and ``log_volume``. After an elimination also ``local`` and ``rest``, the elements' positions;
        R, as ``block_roots``; and inv(D) C, as ``regression`` or in compressed sparse rows as ``regression_values``,
        ``regression_columns`` and ``regression_row_starts``.
        """
        arrays = {"root": self.root, "log_volume": np.array(self.log_volume)}
        if (e := self.elimination) is None:
            return arrays
        arrays |= {"local": e.local, "rest": e.rest, **e.factor.to_arrays()}
        if isinstance(e.regression, np.ndarray):
            return arrays | {"regression": e.regression}
        rows = e.regression.tocsr()
        return arrays | {
            "regression_values": rows.data,
            "regression_columns": rows.indices,
            "regression_row_starts": rows.indptr,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Cholesky":
        """Raises KeyError or ValueError if the arrays do not fit together."""
        root = arrays["root"]
        if root.ndim != 2:
            raise ValueError("root is not a matrix")
        log_volume = float(np.asarray(arrays["log_volume"]).item())
        if "local" not in arrays:
            return cls(root, log_volume)
        local = arrays["local"]
        rest = arrays["rest"]
        factor = SparseFactor.from_arrays(arrays) if "sparse_values" in arrays else BlockFactor.from_arrays(arrays)
        regression = _regression_from(arrays, (local.size, len(rest)))
        is_partition = np.array_equal(np.sort(np.append(local, rest)), np.arange(local.size + len(rest)))
        if not is_partition or regression.shape != (len(factor.variances), len(root)):
            raise ValueError("the parts of a factorisation differ in size")
        return cls(root, log_volume, Elimination(local, rest, factor, regression))


def _regression_from(arrays: Mapping[str, Array], shape: tuple[int, int]) -> Any:
    if "regression" in arrays:
        return arrays["regression"]
    from scipy import sparse

    parts = (arrays["regression_values"], arrays["regression_columns"], arrays["regression_row_starts"])
    regression = sparse.csr_array(parts, shape)
    # Compiled code trusts these indices.
    regression.check_format(full_check=True)
    return regression


def _times(vectors: Array, matrix: Any) -> Array:
    """A sparse product takes no more than two axes."""
    if vectors.ndim <= 2:
        return vectors @ matrix
    leading = vectors.shape[:-1]
    return (vectors.reshape(math.prod(leading), -1) @ matrix).reshape(*leading, matrix.shape[1])
