"""`bspline`: the basis that a model's text builds, as a plain matrix."""

from typing import Any

import numpy as np

from quappy import limits
from quappy.arrays import Array, quietly
from quappy.errors import DataError, QuappyError
from quappy.model import splines
from quappy.options import as_numbers, check_count


@quietly
def bspline(x: Any, knots: int = 15, degree: int = 3) -> Array:
    """A B-spline basis, rows x (knots + degree - 1), with the knots at evenly spaced quantiles of `x`.

    Inside a model, write ``bspline(x) @ w`` in the text, so that new data gets the same knots.

    Examples
    --------
    >>> qp.bspline(range(100)).shape
    (100, 17)
    """
    values = as_numbers(x, "bspline").squeeze()
    knots = check_count("knots", knots, 2)
    degree = check_count("degree", degree, 0)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise DataError("bspline needs one column of numbers, none of them missing or infinite.")
    if knots > limits.SPLINE_KNOTS or degree > 5:
        raise QuappyError(f"bspline takes up to {limits.SPLINE_KNOTS:,} knots, and a degree up to 5.")
    return splines.basis(values, splines.quantile_knots(values, knots), degree)
