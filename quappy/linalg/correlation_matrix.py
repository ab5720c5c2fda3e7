"""Stacks of correlation matrices, which are held as their entries above the diagonal, row by row."""

from functools import cache

import numpy as np

from quappy.arrays import Array
from quappy.distributions.correlated import dimension_of
from quappy.linalg.block_diagonal import inverse_roots


def square_of(entries: Array) -> Array:
    padded = np.concatenate([entries, np.ones((*entries.shape[:-1], 1))], axis=-1)
    return padded[..., _positions(entries.shape[-1])]


@cache
def _positions(count: int) -> Array:
    width = dimension_of(count)
    positions = np.full((width, width), count)
    rows, columns = np.triu_indices(width, 1)
    positions[rows, columns] = positions[columns, rows] = np.arange(count)
    return positions


def inverse_and_log_determinant(matrices: Array) -> tuple[Array, Array]:
    """Both are NaN for a matrix that is not positive definite."""
    try:
        # LAPACK is quicker, but refuses the whole stack for one bad matrix.
        log_pivots = np.log(np.linalg.cholesky(matrices).diagonal(axis1=-2, axis2=-1))
        return np.linalg.inv(matrices), 2 * log_pivots.sum(axis=-1)
    except np.linalg.LinAlgError:
        roots = inverse_roots(matrices)
        return roots @ roots.mT, -2 * np.log(roots.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)
