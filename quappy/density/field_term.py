"""The term of a field with a dense covariance: log N(r | 0, K(s)), where r and the scalars s are expressions.

With Q = inv(K), a = Q r, and K_s for a derivative of K, minus the second derivatives are

    in r and r:  Q
    in r and s:  -Q K_s a
    in s and t:  a' K_s Q K_t a - 1/2 tr(Q K_s Q K_t) + 1/2 tr((Q - a a') K_st)
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from quappy.arrays import Array
from quappy.density.design import Dense, Design, design_of
from quappy.density.form import split
from quappy.density.kernel import kernel_for
from quappy.distributions.continuous import FLAT
from quappy.graph.node import Node
from quappy.model.reader import Reader
from quappy.structures.covariance import Covariance, Precision

_WORTH_SPARSE = 2000  # Cells of a Jacobian.
# Its "density" is the expression, so that a kernel gives that and its derivatives.
_ITSELF = replace(FLAT, name="expression", log_density=lambda value: value)


class Expression:
    """An expression on some rows, as a function of x: the values of the elements that it uses."""

    def __init__(self, node: Node, reader: Reader, size: int, outer: Collection[str]) -> None:
        form = split((node,))
        self.size = size
        self.designs = [design_of(affine, reader, size) for affine in form.predictors]
        self.kernel = kernel_for(_ITSELF, form.skeleton, (None,), len(form.inputs), (True,) * len(form.predictors))
        self.inputs = [*map(reader.value, form.inputs), np.float64(0), np.float64(0)]
        self.is_latent = [any(leaf.name not in outer for leaf, _ in affine.terms) for affine in form.predictors]
        self.matrices: list[Any] = []
        self._first_order = self.kernel.first_order(*self.inputs)

    @property
    def elements(self) -> list[Array]:
        return [part.elements for design in self.designs for part in design.parts]

    def use(self, elements: Array) -> None:
        """Let x be these elements, which are sorted and include its own."""
        self.matrices = [_jacobian(design, self.size, elements) for design in self.designs]

    def first_order(self, x: Array) -> tuple[Array, Sequence[Any]]:
        """The values, with any leading axis of x, and their slopes in the predictors."""
        values, *slopes = self._first_order(*self._predictors(x))
        shape = (*x.shape[:-1], self.size)
        return values if np.shape(values) == shape else np.broadcast_to(values, shape), slopes

    def pull_back(self, slopes: Sequence[Any], gradient: Array) -> Any:
        return sum((slope * gradient) @ matrix for slope, matrix in zip(slopes, self.matrices, strict=True))

    def jacobian(self, slopes: Sequence[Any], width: int) -> Any:
        parts = [_scaled(matrix, slope) for slope, matrix in zip(slopes, self.matrices, strict=True)]
        return sum(parts[1:], parts[0]) if parts else np.zeros((self.size, width))

    def curvatures(self, x: Array) -> list[tuple[Any, Any, Any]]:
        """Minus its second derivatives in two predictors, with their matrices, in both orders."""
        if not self.kernel.curvatures:
            return []
        values = self.kernel.second_order(*self.inputs)(*self._predictors(x))[1 + len(self.designs) :]
        return [
            (value, self.matrices[first], self.matrices[second])
            for pair, value in zip(self.kernel.curvatures, values, strict=True)
            for first, second in dict.fromkeys([pair, pair[::-1]])
        ]

    def bend(self, x: Array, gradient: Array) -> Any:
        """Minus the Hessian of ``gradient . values``."""
        return sum(_dense(_scaled(left, value * gradient).T @ right) for value, left, right in self.curvatures(x))

    def bend_gradient(self, x: Array, gradient: Array, covariance: Array) -> Any:
        """The gradient of -1/2 tr(covariance bend), with `gradient` held fixed."""
        variances = [
            (1 if row == column else 2) * gradient * _row_dots(self.matrices[row] @ covariance, self.matrices[column])
            for row, column in self.kernel.latent_pairs
        ]
        slopes = self.kernel.third_order(*self.inputs, *variances)(*self._predictors(x))
        return self.pull_back(slopes, np.ones(self.size))

    def _predictors(self, x: Array) -> list[Array]:
        return [
            (matrix @ x.T).T + (0.0 if design.offset is None else design.offset)
            for design, matrix in zip(self.designs, self.matrices, strict=True)
        ]


class CovarianceTerm:
    """It is exact in the latent elements only if the scalars are all hyperparameters, as they are made to be."""

    is_rough = False

    def __init__(self, field: Covariance, residual: Expression, scalars: Sequence[Expression]) -> None:
        self.field = field
        self.residual = residual
        self.scalars = scalars
        used = [elements for each in (residual, *scalars) for elements in each.elements]
        self.elements = np.unique(np.concatenate([np.empty(0, np.intp), *used]))
        for each in (residual, *scalars):
            each.use(self.elements)
        self._last: tuple[bytes, Precision] | None = None

    @property
    def size(self) -> int:
        return self.field.size**2

    @property
    def is_gaussian(self) -> bool:
        is_latent = self.residual.is_latent
        is_bent = any(is_latent[row] and is_latent[column] for row, column in self.residual.kernel.curvatures)
        return not (is_bent or self._has_latent_scalars)

    @property
    def _has_latent_scalars(self) -> bool:
        return any(any(each.is_latent) for each in self.scalars)

    def cells(self, size: int) -> Array:
        return (self.elements[:, None] * size + self.elements).ravel()

    def scalars_at(self, points: Array) -> tuple[Array, list[Sequence[Any]]]:
        """Their values on the last axis, and what `pull_back_scalars` needs."""
        x = points[..., self.elements]
        expansions = [each.first_order(x) for each in self.scalars]
        values = np.concatenate([x[..., :0], *(values for values, _ in expansions)], axis=-1)
        return values, [slopes for _, slopes in expansions]

    def pull_back_scalars(self, slopes: Sequence[Sequence[Any]], gradient: Array) -> Any:
        """A gradient on `elements`, given that in the scalars."""
        return sum(each.pull_back(slopes[k], gradient[..., k, None]) for k, each in enumerate(self.scalars))

    def log_density(self, points: Array) -> Array:
        residuals = self.residual.first_order(points[:, self.elements])[0]
        scalars = self.scalars_at(points)[0]
        if len(points) == 1 and (precision := self._known_precision(scalars[0])) is not None:
            return precision.log_constant - 0.5 * np.vecdot(residuals @ precision.matrix, residuals)
        return self.field.log_density(residuals, scalars)

    def gradient(self, points: Array, total: Array) -> Array:
        residuals, slopes = self.residual.first_order(points[:, self.elements])
        scalars, scalar_slopes = self.scalars_at(points)
        values, in_residuals, in_scalars = self.field.gradient(residuals, scalars)
        total[:, self.elements] += self.residual.pull_back(slopes, in_residuals)
        total[:, self.elements] += self.pull_back_scalars(scalar_slopes, in_scalars)
        return values

    def hessian(self, point: Array) -> list[Array]:
        x = point[self.elements]
        residuals, slopes = self.residual.first_order(x)
        scalars, scalar_slopes = self.scalars_at(point)
        precision = self._precision(scalars)
        weights = precision.matrix @ residuals
        pushes = np.reshape([slope @ weights for slope in precision.slopes], (len(scalars), len(weights)))
        in_scalars = 0.5 * (pushes @ weights - precision.traces)
        jacobian = self.residual.jacobian(slopes, len(x))
        scalar_jacobian = np.zeros((len(scalars), len(x)))
        for k, each in enumerate(self.scalars):
            scalar_jacobian[k] = _dense(each.jacobian(scalar_slopes[k], len(x)))
        transposed = jacobian.T
        pulled = transposed @ precision.matrix
        across = -(pulled @ pushes.T) @ scalar_jacobian
        curvature = transposed @ pulled.T
        curvature += across
        curvature += across.T + self.residual.bend(x, -weights)
        if self._has_latent_scalars:
            curvature += scalar_jacobian.T @ self._among_scalars(scalars, precision, weights, pushes) @ scalar_jacobian
            curvature += sum(each.bend(x, in_scalars[k, None]) for k, each in enumerate(self.scalars))
        value = precision.log_constant - 0.5 * residuals @ weights
        return [np.array([value]), in_scalars @ scalar_jacobian - transposed @ weights, curvature.ravel()]

    def along(self, point: Array, basis: Array) -> Array:
        own = basis[:, self.elements]
        return own @ self.hessian(point)[2].reshape(len(self.elements), -1) @ own.T

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        """With J the residuals' Jacobian, the latent curvature is J'QJ and their own bend, weighted by -a."""
        x = point[self.elements]
        covariance = covariance.reshape(len(x), len(x))
        covariance = (covariance + covariance.T) / 2
        residuals, slopes = self.residual.first_order(x)
        scalars, scalar_slopes = self.scalars_at(point)
        precision = self._precision(scalars)
        jacobian = self.residual.jacobian(slopes, len(x))
        spread = precision.matrix @ (jacobian @ covariance)
        adjoint = 0.5 * precision.matrix @ (jacobian @ spread.T)
        gradient = np.zeros(len(x))
        if curvatures := self.residual.curvatures(x):
            weights = precision.matrix @ residuals
            traces = sum(value * _row_dots(left @ covariance, right) for value, left, right in curvatures)
            pulled = 0.5 * precision.matrix @ traces
            gradient += sum((value * _row_dots(spread, left)) @ right for value, left, right in curvatures)
            gradient += jacobian.T @ pulled + self.residual.bend_gradient(x, -weights, covariance)
            adjoint -= np.outer(pulled, weights)
        in_scalars = np.array([np.vdot(adjoint, slope) for slope in precision.slopes])
        return gradient + self.pull_back_scalars(scalar_slopes, in_scalars)

    def _among_scalars(self, scalars: Array, precision: Precision, weights: Array, pushes: Array) -> Array:
        products = [precision.matrix @ slope for slope in precision.slopes]
        curvature = pushes @ precision.matrix @ pushes.T
        misfit = precision.matrix - np.outer(weights, weights)
        for (s, t), second in zip(self.field.formula.pairs, self.field.second_order(*scalars), strict=True):
            curvature[s, t] += 0.5 * ((misfit * second).sum() - (products[s] * products[t].T).sum())
            curvature[t, s] = curvature[s, t]
        return curvature

    def _precision(self, scalars: Array) -> Precision:
        """A search for the latent elements asks again and again at the same scalars."""
        if (precision := self._known_precision(scalars)) is None:
            precision = self.field.precision(scalars)
            self._last = scalars.tobytes(), precision
        return precision

    def _known_precision(self, scalars: Array) -> Precision | None:
        last = self._last
        return last[1] if last and last[0] == scalars.tobytes() else None


def _jacobian(design: Design, size: int, elements: Array) -> Any:
    total = sparse.csr_array((size, len(elements)))
    for part in design.parts:
        places = np.searchsorted(elements, part.elements)
        if isinstance(part, Dense):
            cells = np.tile(np.arange(size), len(places)), places.repeat(size)
            total += sparse.csr_array((part.matrix.ravel(), cells), total.shape)
        else:
            cells = np.arange(size), places if part.codes is None else places[part.codes]
            total += sparse.csr_array((part.scaled(np.ones(size)), cells), total.shape)
    return total if size * len(elements) > max(_WORTH_SPARSE, 8 * total.nnz) else total.toarray()


def _scaled(matrix: Any, rows: Any) -> Any:
    if not np.ndim(rows):
        return matrix if rows == 1 else matrix * rows
    return matrix * rows[:, None] if isinstance(matrix, np.ndarray) else sparse.csr_array(matrix * rows[:, None])


def _row_dots(left: Array, right: Any) -> Array:
    return (right * left).sum(axis=1)


def _dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
