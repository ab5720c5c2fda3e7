"""The book's small helpers. A Series or DataFrame keeps its labels, and a missing value stays missing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy.arrays import Array, quietly
from quappy.errors import DataError
from quappy.options import as_numbers


def standardize(x: Any) -> Any:
    """Centre on the mean, and divide by the sd (with n - 1), column by column.

    Inside a model, write ``standardize(x)`` in the text, so that new data gets the same mean and sd.

    Examples
    --------
    >>> qp.standardize([1, 2, 3])
    array([-1.,  0.,  1.])
    """
    return _like(
        x, "standardize", lambda v: (v - np.nanmean(_varied(v, "standardize"), axis=0)) / np.nanstd(v, axis=0, ddof=1)
    )


def normalize(x: Any) -> Any:
    """Rescale to run from 0 to 1, column by column.

    Examples
    --------
    >>> qp.normalize([10, 15, 30])
    array([0.  , 0.25, 1.  ])
    """

    def rescaled(values: Array) -> Array:
        above = values - np.nanmin(_varied(values, "normalize"), axis=0)
        return above / np.nanmax(above, axis=0)

    return _like(x, "normalize", rescaled)


def logit(p: Any) -> Any:
    """The log-odds of a probability.

    Examples
    --------
    >>> print(qp.logit(0.5))
    0.0
    """

    def log_odds(values: Array) -> Array:
        if ((values < 0) | (values > 1)).any():
            raise DataError(
                "logit needs probabilities, between 0 and 1.", remedy="For log-odds to probabilities, use inv_logit."
            )
        return special.logit(values)

    return _like(p, "logit", log_odds)


def inv_logit(x: Any) -> Any:
    """The probability that has these log-odds.

    Examples
    --------
    >>> qp.inv_logit([0, 4]).round(2)
    array([0.5 , 0.98])
    """
    return _like(x, "inv_logit", special.expit)


def _varied(values: Array, function: str) -> Array:
    column = np.atleast_1d(values)
    if np.isinf(column).any() or not (np.fmax.reduce(column) > np.fmin.reduce(column)).all():
        raise DataError(f"{function} needs finite values that are not all the same.")
    return values


@quietly
def _like(x: Any, function: str, transform: Callable[[Array], Array]) -> Any:
    values = transform(as_numbers(x, function))
    if isinstance(x, pd.Series):
        return pd.Series(values, x.index, name=x.name)
    return pd.DataFrame(values, x.index, x.columns) if isinstance(x, pd.DataFrame) else values
