"""B-spline bases with knots at quantiles, as in the book."""

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.errors import DataError, Span


def quantile_knots(x: Array, count: int, span: Span | None = None) -> Array:
    knots: Array = np.quantile(x, np.linspace(0, 1, count))
    if not (np.diff(knots) > 0).all():
        raise DataError(
            f"The column has too few distinct values for {count} knots at its quantiles.", span, "Use fewer knots."
        )
    return knots


def basis(x: Array, knots: Array, degree: int) -> Array:
    """Rows x (knots + degree - 1). Beyond the outer knots, the end pieces continue."""
    from scipy.interpolate import BSpline

    if len(x) * (len(knots) + degree) > limits.OUTPUT_CELLS:
        raise DataError(
            f"A basis of {len(x):,} rows and {len(knots):,} knots is past the limit of {limits.OUTPUT_CELLS:,} "
            "numbers.",
            remedy="Use fewer knots.",
        )
    return BSpline.design_matrix(x, np.pad(knots, degree, "edge"), degree, extrapolate=True).toarray()
