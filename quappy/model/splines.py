"""B-spline bases with knots at quantiles, as in the book."""

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.errors import DataError, Span


def quantile_knots(x: Array, count: int, span: Span | None = None) -> Array:
    """Where ties would make the quantiles collide, they are those of the distinct values."""
    shares = np.linspace(0, 1, count)
    knots: Array = np.quantile(x, shares)
    if not (np.diff(knots) > 0).all():
        knots = np.quantile(np.unique(x), shares)
    if not (np.diff(knots) > 0).all():
        raise DataError(
            f"A spline needs a column that varies, but this one is {x[0]:.15g} in every row.",
            span,
            "Leave the spline out.",
        )
    return knots


def greville(knots: Array, degree: int) -> Array:
    """The place of each weight: with these as its weights, the spline is x itself. Steps have their midpoints."""
    width = degree or 2
    return np.convolve(np.pad(knots, max(degree - 1, 0), "edge"), np.ones(width) / width, "valid")


def basis(x: Array, knots: Array, degree: int, ends: str | None = None) -> Array:
    """Rows x (knots + degree - 1). Beyond the outer knots, each function follows its tangent.

    A fit that was saved in format 1 has "polynomial" `ends`, and keeps them.
    """
    from scipy.interpolate import BSpline

    size = len(knots) + degree - 1
    if len(x) * size > limits.OUTPUT_CELLS:
        raise DataError(
            f"A basis of {len(x):,} rows and {len(knots):,} knots is past the limit of {limits.OUTPUT_CELLS:,} "
            "numbers.",
            remedy="Use fewer knots.",
        )
    is_straight = ends != "polynomial"
    within = np.clip(x, knots[0], knots[-1]) if is_straight else x
    # SciPy checks the range in a Python loop, unless it is allowed to extrapolate.
    values = BSpline.design_matrix(within, np.pad(knots, degree, "edge"), degree, extrapolate=True).toarray()
    if degree and is_straight:
        # At an outer knot, only the last two functions have a slope: ± degree / the width of the last interval.
        for end, inner in ((0, 1), (-1, -2)):
            rise = degree * np.maximum((x - knots[end]) / (knots[end] - knots[inner]), 0)
            values[:, end] += rise
            values[:, inner] -= rise
    return values
