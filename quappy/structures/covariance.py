"""A field with a dense covariance K. With Q = inv(K), a = Q x, and K_s the derivative of K in a scalar s:

    log p = -1/2 (x'a + log det K + n log 2 pi)
    d log p / dx = -a
    d log p / ds = 1/2 (a' K_s a - tr(Q K_s))

Where K is not positive definite, everything is NaN.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.graph.functions import LOG_SQRT_TAU
from quappy.linalg import block_diagonal
from quappy.structures.field import fresh_noise
from quappy.structures.formula import Formula

_SMALL = 12  # Up to this size, a step for each column of all matrices beats a call of LAPACK for each matrix.


@dataclass(frozen=True)
class Precision:
    """Q at one value of the scalars, with what its derivatives need."""

    matrix: Array
    log_constant: float
    slopes: Sequence[Array]
    """Each K_s."""

    @cached_property
    def traces(self) -> Array:
        return np.array([np.vdot(self.matrix, slope) for slope in self.slopes])


@dataclass(frozen=True, eq=False)
class Covariance:
    formula: Formula
    sites: Array
    measure: Callable[[Array, Array], list[Array]]
    """The identity and the formula's matrices, between two arrays of sites that broadcast together."""

    @property
    def size(self) -> int:
        return len(self.sites)

    @property
    def sums(self) -> Array:
        return np.full(self.size, -1)

    @cached_property
    def _matrices(self) -> list[Array]:
        return self.measure(self.sites[:, None], self.sites[None])

    @cached_property
    def value(self) -> Callable[..., tuple[Array, ...]]:
        """The scalars to K alone."""
        return self.formula.value(*self._matrices)

    @cached_property
    def first_order(self) -> Callable[..., tuple[Array, ...]]:
        """The scalars to K and each K_s."""
        return self.formula.first_order(*self._matrices)

    @cached_property
    def second_order(self) -> Callable[..., tuple[Array, ...]]:
        return self.formula.second_order(*self._matrices)

    @cached_property
    def separated(self) -> tuple[Callable[..., tuple[Array, ...]], Array] | None:
        """If K is a scale times a fixed matrix: the scalars to that scale and its derivatives, and the matrix."""
        if self.formula.separated is None:
            return None
        scale, shape = self.formula.separated
        (matrix,) = shape.value(*self._matrices)()
        # A negative scale times a negative matrix is left to the general case.
        return (scale.first_order(*self._matrices), matrix) if matrix.diagonal().min() > 0 else None

    @cached_property
    def _fixed_whitener(self) -> Array:
        assert self.separated is not None
        return inverse_root(self.separated[1])

    def precision(self, scalars: Array) -> Precision:
        matrix, *slopes = self.first_order(*scalars)
        whitener = inverse_root(matrix)
        return Precision(
            whitener.T @ whitener, _log_constant(whitener), [np.broadcast_to(each, matrix.shape) for each in slopes]
        )

    def log_density(self, values: Array, scalars: Array) -> Array:
        """For points x elements and points x scalars."""
        if self.separated is not None or self.size <= _SMALL:
            return self.gradient(values, scalars)[0]
        log_densities = np.empty(len(values))
        for own, points in _alike(scalars):
            lower = root(self.value(*own)[0])
            whitened = _solve(lower, values[points].T)
            log_densities[points] = -0.5 * np.square(whitened).sum(axis=0) - np.log(lower.diagonal()).sum()
        return log_densities - self.size * LOG_SQRT_TAU

    def gradient(self, values: Array, scalars: Array) -> tuple[Array, Array, Array]:
        """`log_density`, and its gradients in the values and in the scalars."""
        if self.separated is not None:
            scale, *slopes = np.broadcast_arrays(*self.separated[0](*scalars.T), values[:, 0])[:-1]
            whitened = values @ self._fixed_whitener.T
            squares = np.vecdot(whitened, whitened) / scale
            return (
                _log_constant(self._fixed_whitener) - 0.5 * (squares + self.size * np.log(scale)),
                whitened @ self._fixed_whitener / -scale[:, None],
                (0.5 * (squares - self.size) / scale * np.reshape(slopes, scalars.T.shape)).T,
            )
        if (scalars == scalars[0]).all():
            precision = self.precision(scalars[0])
            weights = values @ precision.matrix
            squares = np.reshape([np.vecdot(weights @ slope, weights) for slope in precision.slopes], scalars.T.shape)
            return (
                precision.log_constant - 0.5 * np.vecdot(values, weights),
                -weights,
                0.5 * (squares.T - precision.traces),
            )
        log_densities = np.empty(len(values))
        in_values = np.empty(values.shape)
        in_scalars = np.empty(scalars.shape)
        for some in self.chunks(len(values)):
            matrices, *slopes = self.first_order(*scalars[some].T[..., None, None])
            whiteners = inverse_roots(matrices)
            whitened = whiteners @ values[some, :, None]
            weights = whiteners.mT @ whitened
            log_densities[some] = _log_constant(whiteners) - 0.5 * np.square(whitened).sum(axis=(1, 2))
            in_values[some] = -weights[..., 0]
            adjoint = 0.5 * (weights * weights.mT - whiteners.mT @ whiteners)
            in_scalars[some] = contract(adjoint, slopes)
        return log_densities, in_values, in_scalars

    def chunks(self, count: int) -> list[slice]:
        """Runs of points whose matrices fit in the cache together."""
        return blocks(count, BLOCK_CELLS // self.size**2)

    def sample(self, rng: np.random.Generator, arguments: Sequence[Any], draws: int) -> Array:
        values = fresh_noise(rng, self.size, draws)
        for own, at in self._by_scalars(arguments, draws):
            values[:, at] = self.root(own) @ values[:, at]
        return values

    def root(self, scalars: Array) -> Array:
        if self.separated is None:
            return root(self.value(*scalars)[0])
        return np.sqrt(self.separated[0](*scalars)[0]) * self._fixed_root

    @cached_property
    def _fixed_root(self) -> Array:
        assert self.separated is not None
        return root(self.separated[1])

    def conditional(
        self, sites: Array, known: Callable[[Array], Array], arguments: Sequence[Any], noise: Array, *, is_joint: bool
    ) -> Array:
        """With K = L L' and V = inv(L) K[old, new], the mean is V' inv(L) x and the covariance K[new, new] - V'V."""
        across = self.formula.value(*self.measure(self.sites[:, None], sites[None]))
        within = self.formula.value(*self.measure(sites[:, None] if is_joint else sites, sites))
        old = known(np.arange(self.size))
        values = np.empty(noise.shape)
        for own, at in self._by_scalars(arguments, noise.shape[1]):
            lower = self.root(own)
            loadings = _solve(lower, across(*own)[0])
            if is_joint:
                spread = root(within(*own)[0] - loadings.T @ loadings) @ noise[:, at]
            else:
                spread = np.sqrt(within(*own)[0] - np.square(loadings).sum(axis=0))[:, None] * noise[:, at]
            values[:, at] = loadings.T @ _solve(lower, old[:, at]) + spread
        return values

    def given_the_others(self, values: Array, arguments: Sequence[Any]) -> Array:
        """Each element's log-density given the others. Its variance is 1/Q[i, i], and its residual a[i] times that."""
        log_densities = np.empty(values.shape)
        for own, at in self._by_scalars(arguments, values.shape[1]):
            whitener = lapack.dtrtri(self.root(own), lower=True)[0]
            precisions = np.square(whitener).sum(axis=0)[:, None]
            weights = whitener.T @ (whitener @ values[:, at])
            log_densities[:, at] = 0.5 * (np.log(precisions) - weights**2 / precisions) - LOG_SQRT_TAU
        return log_densities

    def _by_scalars(self, arguments: Sequence[Any], draws: int) -> Iterator[tuple[Array, Array]]:
        rows = [np.broadcast_to(np.atleast_2d(each)[0], draws) for each in arguments]
        return _alike(np.reshape(rows, (len(rows), draws)).T)


def root(matrix: Array) -> Array:
    """The lower Cholesky factor."""
    lower, failed = lapack.dpotrf(matrix.T, lower=True)
    return np.full(matrix.shape, np.nan) if failed else lower


def inverse_root(matrix: Array) -> Array:
    return lapack.dtrtri(root(matrix), lower=True, overwrite_c=True)[0]


def inverse_roots(matrices: Array) -> Array:
    """Of a stack of matrices."""
    if matrices.shape[1] <= _SMALL and len(matrices) > matrices.shape[1]:
        return block_diagonal.inverse_roots(matrices).mT
    return np.array([inverse_root(matrix) for matrix in matrices])


def contract(adjoints: Array, slopes: Sequence[Array]) -> Array:
    """Points x scalars: a gradient in the scalars, given that in K for each point."""
    sums = [np.einsum("pij,pij->p", adjoints, np.broadcast_to(slope, adjoints.shape)) for slope in slopes]
    return np.reshape(sums, (len(slopes), len(adjoints))).T


def _solve(lower: Array, columns: Array) -> Array:
    return lapack.dtrtrs(lower, columns, lower=True)[0]


def _log_constant(whiteners: Array) -> Any:
    return np.log(whiteners.diagonal(axis1=-2, axis2=-1)).sum(axis=-1) - whiteners.shape[-1] * LOG_SQRT_TAU


def _alike(scalars: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row, and the rows that equal it. They share a factorisation."""
    order = np.lexsort(scalars.T) if scalars.shape[1] else np.arange(len(scalars))
    changes = np.flatnonzero((scalars[order[1:]] != scalars[order[:-1]]).any(axis=1))
    return ((scalars[rows[0]], rows) for rows in np.split(order, changes + 1))
