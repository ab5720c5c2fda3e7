"""Intervals and modes of draws."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.kernel_density import kernel_density
from quappy.analysis.samples import extract_samples, named_draws
from quappy.arrays import Array, quietly
from quappy.errors import DataError, QuappyError
from quappy.options import as_numbers, brief, tails_of
from quappy.posterior.base import Posterior

_WIDEST_ADJ = 1000  # The cost of smoothing grows with the bandwidth, and by here the density is level.


def PI(x: Any, prob: float = 0.89) -> Any:
    """The percentile interval: equal mass in each tail.

    It is taken along the first axis, and gives the lower end, then the upper. A DataFrame keeps its columns.

    Examples
    --------
    >>> qp.PI(range(101), 0.8).round()
    array([10., 90.])
    """
    tails = tails_of(prob)
    return _along_draws(x, "PI", lambda ordered: percentiles(ordered, tails), percent_labels(tails))


def HPDI(x: Any, prob: float = 0.89) -> Any:
    """The highest posterior density interval: the narrowest that holds `prob` of the draws. Shaped as `PI`.

    Examples
    --------
    >>> qp.HPDI([0, 1, 1, 2, 2, 3, 9, 20], 0.6)
    array([0., 3.])
    """
    tails_of(prob)
    return _along_draws(x, "HPDI", lambda ordered: narrowest(ordered, prob), ["lower", "upper"])


def chainmode(x: Any, adj: float = 1.0) -> Any:
    """The most probable value of some draws, along the first axis: the peak of their smoothed density.

    `adj` multiplies the bandwidth, as in R.

    Examples
    --------
    >>> print(qp.chainmode(np.random.default_rng(1).gamma(4, size=100_000)).round())
    3.0
    """
    if not isinstance(adj, numbers.Real) or not 0 < float(adj) <= _WIDEST_ADJ:
        raise QuappyError(f"adj must be a number above 0, and up to {_WIDEST_ADJ}, not {brief(adj)}.")
    return _along_draws(x, "chainmode", lambda ordered: np.array([_mode(each, adj) for each in ordered]), None)


def percent_labels(tails: tuple[float, float]) -> list[str]:
    return [f"{100 * tail:.10g}%" for tail in tails]


def percentiles(ordered: Array, tails: tuple[float, float]) -> Array:
    """2 x rows, from rows x sorted draws. Sorting first is several times faster than `np.quantile`."""
    ends = []
    for tail in tails:
        place = tail * (ordered.shape[1] - 1)
        below, above = ordered[:, math.floor(place)], ordered[:, math.ceil(place)]
        ends.append(
            np.where(np.isfinite(above - below), below + (place % 1) * (above - below), above if tail > 0.5 else below)
        )
    return np.array(ends)


def narrowest(ordered: Array, prob: float) -> Array:
    """As R's coda has it, the ends are round(prob * count) places apart."""
    count = ordered.shape[1]
    reach = min(max(round(prob * count), 1), count - 1)
    first = np.nan_to_num(ordered[:, reach:] - ordered[:, : count - reach], nan=np.inf, posinf=np.inf).argmin(axis=1)
    return ordered[np.arange(len(ordered)), [first, first + reach]]


def _mode(ordered: Array, adj: float) -> float:
    distinct, is_whole = 1 + np.count_nonzero(ordered[1:] != ordered[:-1]), (ordered == np.rint(ordered)).all()
    # Counts that seldom repeat are smoothed like any other numbers.
    if distinct <= (max(len(ordered) // 20, 20) if is_whole else max(len(ordered) // 50, 1)):
        values, counts = np.unique(ordered, return_counts=True)
        return float(values[counts.argmax()])
    places, density = kernel_density(ordered, adj, bins=256 if len(ordered) < 5000 else 1024)
    peak = places[density.argmax()]
    # Heavy tails make the bins so wide that a few of them hide the whole peak.
    if len(ordered) > len(near := ordered[np.abs(ordered - peak) < 2 * (places[1] - places[0])]) > len(ordered) / 4:
        return _mode(near, adj)
    return float(np.rint(peak) if is_whole else peak)


@quietly
def _along_draws(x: Any, function: str, summarise: Callable[[Array], Array], labels: list[str] | None) -> Any:
    def of_array(values: Array) -> Array:
        ordered = np.array(values.reshape(len(values), -1).T, order="C")
        ordered.sort(axis=1)
        if np.isnan(ordered[:, -1]).any():
            raise DataError(f"{function} was given missing values (NaN).", remedy="Drop them first, if that is meant.")
        result = summarise(ordered)
        return result.reshape(result.shape[:-1] + values.shape[1:])[()]

    if not isinstance(x, Posterior | Mapping | pd.DataFrame):
        return of_array(np.atleast_1d(as_numbers(x, function)))
    names, columns = zip(*named_draws(extract_samples(x) if isinstance(x, Posterior) else x, function), strict=True)
    results = np.array([*map(of_array, columns)])
    return pd.Series(results, list(names)) if labels is None else pd.DataFrame(results.T, labels, list(names))
