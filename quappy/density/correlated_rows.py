"""`multi_normal` as matrix algebra, where all rows share one covariance.

With R the residuals (components x rows), Σ = diag(σ) Ρ diag(σ), Λ its inverse, and n the rows' total weight,

    log p = -½ tr(Λ R R') - n/2 log det Σ - n K log √(2π)

R is affine in the elements, and so is φ, which lists Ρ's upper entries and then σ.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.design import Design
from quappy.density.shared_values import SharedValues
from quappy.density.stacking import stacked
from quappy.graph.functions import LOG_SQRT_TAU
from quappy.linalg.correlation_matrix import inverse_and_log_determinant, square_of


class CorrelatedRows:
    """A `Term`. If φ `is_held`, as hyperparameters are, its curvature with itself is left out."""

    is_rough = False

    def __init__(self, residuals: Sequence[Design], shared: SharedValues, weights: Array, *, is_held: bool) -> None:
        self.residuals = residuals
        self.shared = shared
        self.weights = weights
        self.is_gaussian = is_held
        self.width = len(residuals)
        self.rows = len(weights)
        self.size = self.width * self.rows
        self.upper = np.triu_indices(self.width, 1)
        self.offsets = np.array([np.broadcast_to(0.0 if d.offset is None else d.offset, self.rows) for d in residuals])

    @cached_property
    def _jacobian(self) -> tuple[Array, Any, Any]:
        """The elements that R uses, and the Jacobian of R's entries, and its transpose."""
        spans = [slice(k * self.rows, (k + 1) * self.rows) for k in range(self.width)]
        used, matrix = stacked(self.residuals, spans, may_be_dense=True)
        used = np.arange(used.start, used.stop) if isinstance(used, slice) else used
        return used, matrix, matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()

    @cached_property
    def _uses(self) -> tuple[Array, Array, Any]:
        """For each use of an element by a component: the element, the component, and its coefficient on each row."""
        from scipy import sparse

        used, matrix, _ = self._jacobian
        entries = sparse.coo_array(matrix)
        component, row = np.divmod(entries.row.astype(np.intp), self.rows)
        uses, use = np.unique(component * len(used) + entries.col, return_inverse=True)
        coefficients = sparse.csr_array((entries.data, (use, row)), (len(uses), self.rows))
        return used[uses % len(used)], uses // len(used), coefficients

    @cached_property
    def _gram(self) -> tuple[Array, Array, Array, Array]:
        """For each pair of uses that share a row: both uses, their entry of Λ, and what multiplies that entry."""
        _, components, coefficients = self._uses
        gram = (coefficients.multiply(self.weights) @ coefficients.T).tocoo()
        return gram.row, gram.col, components[gram.row] * self.width + components[gram.col], gram.data

    @cached_property
    def elements(self) -> Array:
        return np.concatenate([self._uses[0], self.shared.elements])

    def cells(self, size: int) -> Array:
        first, second, _, _ = self._gram
        own, shared = self._uses[0], self.shared.elements
        keys = [own[first] * size + own[second], own[:, None] * size + shared, shared * size + own[:, None]]
        if not self.is_gaussian:
            keys.append(shared[:, None] * size + shared)
        return np.concatenate([each.ravel() for each in keys])

    def _residuals_at(self, points: Array) -> Array:
        used, matrix, _ = self._jacobian
        moved = points[:, used] @ matrix.T if isinstance(matrix, np.ndarray) else (matrix @ points.T[used]).T
        return moved.reshape(len(points), self.width, self.rows) + self.offsets

    def _covariance_at(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """σ as a column, Ρ, Λ, and the log-density of a row whose residuals are 0."""
        values = self.shared.values(points)
        scales = values[..., -self.width :, None]
        correlations = square_of(values[..., : -self.width])
        inverse, log_determinant = inverse_and_log_determinant(correlations)
        level = -0.5 * log_determinant - np.log(scales).sum(axis=(-2, -1)) - self.width * LOG_SQRT_TAU
        return scales, correlations, inverse / (scales * scales.mT), level

    def row_log_densities(self, points: Array) -> Array:
        """Points x rows."""
        _, _, precision, level = self._covariance_at(points)
        residuals = self._residuals_at(points)
        return (level[:, None] - 0.5 * np.einsum("pkn,pkn->pn", precision @ residuals, residuals)) * self.weights

    def log_density(self, points: Array) -> Array:
        return np.concatenate([self.row_log_densities(points[some]).sum(axis=1) for some in self._chunks(points)])

    def _chunks(self, points: Array) -> list[slice]:
        return blocks(len(points), 4 * BLOCK_CELLS // self.size)

    def gradient(self, points: Array, total: Array) -> Array:
        return np.concatenate(
            [self._gradient(points[at], total[at], self.weights[None]) for at in self._chunks(points)]
        )

    def _gradient(self, points: Array, total: Array, weights: Array) -> Array:
        """`weights` is points x rows."""
        count = weights.sum(axis=1)
        scales, _, precision, level = self._covariance_at(points)
        residuals = self._residuals_at(points)
        pulls = precision @ residuals
        weighted = pulls * weights[:, None]
        squares = np.vecdot(weighted, residuals)
        used, _, transposed = self._jacobian
        total.T[used] -= transposed @ weighted.reshape(len(points), -1).T
        in_correlations = (weighted @ pulls.mT - count[:, None, None] * precision) * scales * scales.mT
        in_scales = (squares - count[:, None]) / scales[..., 0]
        self.shared.add_gradient(np.hstack([in_correlations[:, *self.upper], in_scales]), total)
        return count * level - 0.5 * squares.sum(axis=1)

    def _derivatives(self, scales: Array, correlations: Array) -> Array:
        """dΣ/dφ, with φ on the first axis."""
        halves = np.zeros((len(self.upper[0]) + self.width, self.width, self.width))
        halves[np.arange(len(self.upper[0])), *self.upper] = (scales * scales.T)[self.upper]
        halves[np.arange(-self.width, 0), np.arange(self.width)] = correlations * scales.T
        return halves + halves.mT

    def hessian(self, point: Array) -> list[Array]:
        _, components, coefficients = self._uses
        _, _, entries, gram = self._gram
        jacobian = self.shared.jacobian
        count = self.weights.sum()
        scales, correlations, precision, level = self._covariance_at(point)
        (residuals,) = self._residuals_at(point[None])
        weighted = residuals * self.weights
        scatter = weighted @ residuals.T
        sums = coefficients @ weighted.T
        changes = self._derivatives(scales, correlations)
        precision_changes = -precision @ changes @ precision
        in_covariance = (precision @ scatter @ precision - count * precision) / 2

        across = np.empty((len(components), len(changes)))
        ends = np.searchsorted(components, np.arange(self.width + 1))
        for k in range(self.width):
            across[ends[k] : ends[k + 1]] = sums[ends[k] : ends[k + 1]] @ precision_changes[:, k].T
        coupling = (across @ jacobian).ravel()
        results = [
            np.array([count * level - 0.5 * np.vdot(precision, scatter)]),
            -np.vecdot(sums, precision[components]),
            changes.reshape(len(changes), -1) @ in_covariance.ravel() @ jacobian,
            precision.take(entries) * gram,
            coupling,
            coupling,
        ]
        if self.is_gaussian:
            return results
        # ∂²/∂a∂b = tr(dΛ_b (R R' Λ - n/2) dΣ_a) + tr(∂/∂Σ d²Σ_ab)
        turned = precision_changes @ (scatter @ precision - count / 2 * np.eye(self.width))
        second = changes.reshape(len(changes), -1) @ turned.reshape(len(changes), -1).T
        second += self._bilinear_part(in_covariance, scales[:, 0], correlations)
        return [*results, -(jacobian.T @ second @ jacobian).ravel()]

    def _bilinear_part(self, in_covariance: Array, scales: Array, correlations: Array) -> Array:
        """tr(G d²Σ/dφ²), where Σ_ij = σ_i σ_j ρ_ij."""
        i, j = self.upper
        pairs = np.arange(len(i))
        half = np.zeros((len(i) + self.width,) * 2)
        half[pairs, len(i) + i] = 2 * in_covariance[i, j] * scales[j]
        half[pairs, len(i) + j] = 2 * in_covariance[i, j] * scales[i]
        half[len(i) :, len(i) :] = in_covariance * correlations
        return half + half.T

    def along(self, point: Array, basis: Array) -> Array:
        from scipy import sparse

        size = len(point)
        values = np.concatenate(self.hessian(point)[3:])
        return basis @ (sparse.csr_array((values, np.divmod(self.cells(size), size)), (size, size)) @ basis.T)

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        """Only Λ is in the latent curvature, and only φ moves that."""
        _, _, entries, gram = self._gram
        scales, correlations, precision, _ = self._covariance_at(point)
        spread = np.bincount(entries, covariance[: len(gram)] * gram, self.width**2).reshape(precision.shape)
        changes = self._derivatives(scales, correlations)
        in_shared = changes.reshape(len(changes), -1) @ (precision @ spread @ precision).ravel() / 2
        return np.concatenate([np.zeros(len(self._uses[0])), in_shared @ self.shared.jacobian])

    def _row_blocks(self, block_of: Array) -> Array:
        elements, _, coefficients = self._uses
        owners = np.full(self.rows, block_of.max())
        np.minimum.at(owners, coefficients.indices, block_of[elements].repeat(np.diff(coefficients.indptr)))
        return owners

    def block_log_densities(self, points: Array, block_of: Array, count: int) -> Array:
        owners = self._row_blocks(block_of)
        return np.array([np.bincount(owners, row, count) for row in self.row_log_densities(points)])

    def mixed_gradient(self, points: Array, weights: Array, block_of: Array) -> Array:
        total = np.zeros(points.shape, order="F")
        owners = self._row_blocks(block_of)
        for some in self._chunks(points):
            self._gradient(points[some], total[some], weights[some][:, owners] * self.weights)
        return total.sum(axis=0)
