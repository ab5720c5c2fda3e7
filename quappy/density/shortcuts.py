"""Smaller terms with the same sum. Each applies only where the structure allows, and otherwise changes nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from quappy.arrays import Array
from quappy.density.design import Dense, Design
from quappy.density.row_term import Batch, RowTerm

_SAMPLE = 1000
_VARIED = 0.7  # With a larger share of distinct rows in the sample, counting them once would save little.
_LARGEST_INFLATION = 1e6  # Of a variance, by collinearity. Cross-products lose as many digits.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def collapse_repeats(term: RowTerm) -> RowTerm:
    """Count equal rows once, with a weight, if a sample shows that there are many."""
    if term.weights is not None:
        return term
    arrays = list(term.arrays())
    stride = term.size // min(_SAMPLE, term.size)
    sample = [values[::stride] for values in arrays]
    # One continuous column settles it, however many others there are.
    if not arrays or any(_is_varied(values) for values in sample) or _is_varied(_fingerprints(sample)):
        return term
    codes, distinct = pd.factorize(_fingerprints(arrays))
    first = np.empty(len(distinct), np.intp)
    first[codes] = np.arange(term.size)
    if not all(np.array_equal(values[first][codes], values) for values in arrays):
        return term
    return term.take(first, np.bincount(codes).astype(float))


def _is_varied(values: Array) -> bool:
    return len(pd.unique(values)) > _VARIED * len(values)


def _fingerprints(arrays: list[Array]) -> Array:
    total = np.zeros(len(arrays[0]), np.uint64)
    for values in arrays:
        total ^= np.ascontiguousarray(values, float).view(np.uint64)
        total *= _MULTIPLIER
        total ^= total >> np.uint64(29)
    return total


def reduce_linear_gaussian(term: RowTerm, mean: int) -> RowTerm:
    """Replace the rows of ``y ~ normal(X b, sigma)`` by a few that have the same cross-products.

    The outcome is input 0, and the mean is predictor `mean`. Everything else must be the same on all rows.
    """
    design, *_ = others = [term.designs[mean], *term.designs[:mean], *term.designs[mean + 1 :]]
    if term.size < 4 * term.width or not all(isinstance(part, Dense) for _, part in term.parts):
        return term
    rest = replace(term, designs=others[1:], inputs=term.inputs[1:])
    if next(rest.arrays(), None) is not None:
        return term
    elements = np.concatenate([part.elements for part in design.parts])
    pieces = [piece for part in design.parts if isinstance(part, Dense) for piece in part.pieces]
    target = term.inputs[0] if design.offset is None else term.inputs[0] - design.offset
    stacked = Dense(np.arange(len(elements) + 2), [*pieces, target, np.float64(1)], term.size)
    # Centring on one row's values keeps the digits of years and timestamps, and makes constant columns exactly 0.
    origin = np.append(stacked.take(slice(0, 1), 1).matrix[:-1, 0], 0.0)

    def cross_products(batch: Batch) -> list[Array]:
        matrix = stacked.take(batch.rows or slice(None), batch.term.size).matrix
        matrix -= origin[:, None]
        return [(matrix @ matrix.T).ravel()]

    gram = term.total(cross_products)[0].reshape(len(origin), -1)
    means = gram[:-1, -1] / term.size
    centred = gram[:-1, :-1] - term.size * np.outer(means, means)
    varying = np.flatnonzero(gram.diagonal()[:-1])
    upper, failed = lapack.dpotrf(centred[np.ix_(varying, varying)]) if len(varying) else (centred, True)
    if (
        failed
        or not (np.square(lapack.dtrtri(upper)[0]).sum(axis=1) * gram.diagonal()[varying]).max() < _LARGEST_INFLATION
    ):
        return term
    size = len(varying) + 1
    rows = np.zeros((len(means), size))
    rows[varying, :-1], rows[:, -1] = upper.T, np.sqrt(term.size) * (means + origin[:-1])
    rows *= np.sqrt(size / term.size)
    designs = [each.take(slice(0, size), size) for each in term.designs]
    designs[mean] = Design(None, [Dense(elements, [rows[:-1]], size)])
    return RowTerm(term.kernel, designs, [rows[-1], *term.inputs[1:]], size, np.full(size, term.size / size))


def subsample(term: RowTerm, size: int) -> RowTerm:
    """Scattered rows that stand for all. The choice is fixed, and follows no period that the data might have."""
    if term.size <= size:
        return term
    # One row from each stretch of the data, at a place that the golden ratio moves.
    stretches = np.arange(size)
    rows = ((stretches + np.modf(stretches * 0.6180339887498949)[0]) * (term.size / size)).astype(np.intp)
    weights = np.ones(size) if term.weights is None else term.weights[rows]
    return term.take(rows, weights * (term.size / size))
