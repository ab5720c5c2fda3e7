"""`precis`: the table of means, sds and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.intervals import narrowest, percent_labels, percentiles
from quappy.analysis.samples import named_draws
from quappy.arrays import Array, quietly
from quappy.errors import listing, warn
from quappy.options import check_choice, tails_of
from quappy.posterior.base import Posterior
from quappy.predictive.selection import Pars, pick, select

_LARGEST_SHARE = 0.1  # Of the sum of squares, that one draw may hold.


@quietly
def precis(
    x: Any, prob: float = 0.89, *, pars: Pars = None, depth: int | None = None, interval: str = "PI"
) -> pd.DataFrame:
    """Summarise a posterior, a mapping of draws, or a DataFrame's numeric columns.

    Parameters
    ----------
    prob
        The mass inside the interval.
    pars
        The names to show. A vector's name stands for all its elements.
    depth
        1 leaves out the elements of vectors.
    interval
        ``"PI"`` or ``"HPDI"``.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(mu, 2); mu ~ flat()", {"y": [3, 4, 5, 8]})
    >>> qp.precis(fit, 0.95).round(2)
        mean   sd  2.5%  97.5%
    mu   5.0  1.0  3.04   6.96
    """
    check_choice("interval", interval, ("PI", "HPDI"))
    labels = percent_labels(tails_of(prob))
    columns = ["mean", "sd", *(labels if interval == "PI" else ["lower", "upper"])]
    if isinstance(x, Posterior):
        return _of_posterior(x, prob, pars, depth, interval, columns)
    named = named_draws(x, "precis")
    named = [named[at] for at in pick([str(name) for name, _ in named], pars, depth)]
    if isinstance(x, pd.DataFrame) and (gappy := [name for name, values in named if np.isnan(values).any()]):
        warn(f"The missing values of {listing(gappy)} are left out of this summary.")
    rows = np.reshape([_of_draws(values[None], prob, interval) for _, values in named], (-1, 4))
    return pd.DataFrame(rows, [name for name, _ in named], columns)


def _of_posterior(
    posterior: Posterior, prob: float, pars: Pars, depth: int | None, interval: str, columns: list[str]
) -> pd.DataFrame:
    selection = select(posterior.model, pars, depth)
    positions, rows = selection.positions, np.empty((len(selection.names), 4))
    is_element = positions < posterior.model.layout.size
    is_drawn = ~is_element | (interval == "HPDI")
    if is_drawn.any():
        drawn = selection.only(is_drawn)
        values = drawn.values(posterior.summary_points())
        rows[is_drawn] = _of_draws(values, prob, interval)
        _warn_if_unstable(drawn.names, values, ~is_element[is_drawn])
    at = positions[is_element]
    rows[is_element, 0], rows[is_element, 1] = (moment[at] for moment in posterior.moments)
    if interval == "PI" and len(at):
        rows[is_element, 2:] = posterior.quantiles(np.array(tails_of(prob))).T[at]
    diagnostics = posterior.diagnostics(positions)
    rows = np.column_stack([rows, *diagnostics.values()])
    return pd.DataFrame(rows, selection.names, [*columns, *diagnostics], copy=False)


def _of_draws(values: Array, prob: float, interval: str) -> Array:
    """Rows of mean, sd, lower and upper, without the draws that are NaN."""
    if np.isnan(values).any():
        present = [row[~np.isnan(row)] for row in values]
        return np.array([_of_draws(row[None], prob, interval)[0] if len(row) else [np.nan] * 4 for row in present])
    ordered = np.sort(np.ascontiguousarray(values), axis=1)
    ends = percentiles(ordered, tails_of(prob)) if interval == "PI" else narrowest(ordered, prob)
    sds = ordered.std(axis=1, ddof=min(ordered.shape[1] - 1, 1))
    return np.column_stack([ordered.mean(axis=1), np.where(np.isnan(sds), np.inf, sds), *ends])


def _warn_if_unstable(names: list[str], values: Array, is_derived: Array) -> None:
    squares = np.square(values - values.mean(axis=1, keepdims=True))
    is_steady = squares.max(axis=1) <= max(_LARGEST_SHARE, 100 / values.shape[1]) * squares.sum(axis=1)
    is_undefined = np.isnan(values).any(axis=1)
    if len(undefined := np.flatnonzero(is_derived & is_undefined)):
        warn(
            f"{listing([names[i] for i in undefined])} is undefined for some draws, which this summary leaves out.",
            remedy="Look for the log or root of a quantity that can be negative.",
        )
    if len(wild := np.flatnonzero(is_derived & ~is_undefined & ~is_steady)):
        warn(
            f"The mean and sd of {listing([names[i] for i in wild])} are unstable: a few extreme draws decide them.",
            remedy="This is usual for a ratio whose denominator can be near 0. Report the interval and the median.",
        )
