"""`WAIC` and `expected(average=...)` on a Dask DataFrame: the sums that each partition adds to them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.options import check_output, generator
from quappy.posterior.base import Posterior
from quappy.posterior.partition_questions import EVERY_ELEMENT, PartitionedRows, in_label_order
from quappy.predictive.averages import row_weights, sums_by_label
from quappy.predictive.forecast import forecast_of
from quappy.predictive.noise import independent_noise
from quappy.predictive.observations import observations_of
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.pointwise import LARGE_PENALTY, by_observation, waic_terms
from quappy.predictive.rows import Rows

_WAIC_COLUMNS = ["WAIC", "lppd", "penalty"]
_FIRST_NOISE_STREAM = 100  # Each partition has its own, clear of those that draws and effects use.


class WaicSums(NamedTuple):
    rows: Array
    swaying: Array
    """The rows whose penalty is large."""
    weight: Array
    lppd: Array
    penalty: Array
    squares: Array
    """Of the rows' deviances, about their mean."""

    @property
    def deviance(self) -> Array:
        return -2 * (self.lppd - self.penalty)

    @property
    def error(self) -> float:
        return float(np.sqrt(self.squares)) if np.isfinite(self.squares) else np.inf


def waic_sums(rows: PartitionedRows, var: Any, n: int, seed: int | None) -> WaicSums:
    return rows.reduce(partial(_waic_sums, var, n, seed), _merged_waic)


def waic_report(rows: PartitionedRows, sums: WaicSums, var: Any, n: int, seed: int | None, *, pointwise: bool) -> Any:
    if pointwise:
        return rows.lazily(partial(_waic_by_row, var, n, seed), _WAIC_COLUMNS).assign(std_err=sums.error)
    return pd.Series([sums.deviance, sums.lppd, sums.penalty, sums.error], [*_WAIC_COLUMNS, "std_err"], float)


def _waic_terms(var: Any, n: int, seed: int | None, posterior: Posterior, rows: Rows) -> tuple[Array, Array, Any]:
    """The deviance, lppd and penalty of one observation of each row, its weight, and its label."""
    observations = observations_of(rows, var)
    lppd, penalty = by_observation(observations, waic_terms, posterior.points_for(EVERY_ELEMENT, n, seed), seed)
    terms = np.where(observations.weights > 0, [-2 * (lppd - penalty), lppd, penalty], 0.0)
    return terms, observations.weights, observations.prepared.index


def _waic_by_row(var: Any, n: int, seed: int | None, posterior: Posterior, rows: Rows, _: int) -> pd.DataFrame:
    terms, weights, index = _waic_terms(var, n, seed, posterior, rows)
    return pd.DataFrame((terms * weights).T, index, _WAIC_COLUMNS)


def _waic_sums(var: Any, n: int, seed: int | None, posterior: Posterior, rows: Rows, _: int) -> WaicSums:
    (deviance, lppd, penalty), weights, _ = _waic_terms(var, n, seed, posterior, rows)
    counted, swaying = np.count_nonzero(weights), np.count_nonzero(penalty > LARGE_PENALTY)
    squares = _squares(deviance, weights)
    return WaicSums(counted, swaying, weights.sum(), weights @ lppd, weights @ penalty, squares)


def _merged_waic(parts: Sequence[WaicSums]) -> WaicSums:
    each = WaicSums(*np.transpose(parts))
    total = WaicSums(*np.sum(parts, axis=0))
    between = _squares(np.where(each.weight > 0, each.deviance / each.weight, 0.0), each.weight)
    return total._replace(squares=total.squares + between)


def _squares(values: Array, weights: Array) -> Array:
    return weights @ np.square(values - weights @ values / weights.sum()) if weights.any() else 0.0


def averaged_over_partitions(rows: PartitionedRows, column: str | None, var: Any, n: int, seed: int | None) -> Any:
    """Draws of the mean over all rows, or a DataFrame of draws x the labels of `column`."""
    sums = rows.reduce(partial(_expected_sums, column, var, n, seed), _merged_by_label)
    means = sums["total"] / sums["count"]
    if column is None:
        return means.to_numpy()[0]
    return means.loc[in_label_order(rows, column, means.index.tolist())].T.rename_axis(columns=column)


def _expected_sums(
    column: str | None, var: Any, n: int, seed: int | None, posterior: Posterior, rows: Rows, number: int
) -> pd.DataFrame:
    outcome = outcome_named(rows.model, var)
    codes, labels = (np.zeros(1, np.intp), [0]) if column is None else rows.labels(column)
    check_output(n, len(labels), "Use fewer draws, or a column with fewer labels.")
    points = posterior.points_for(EVERY_ELEMENT, n, seed)
    noise = independent_noise(generator(seed, _FIRST_NOISE_STREAM + number))
    totals, counts = sums_by_label(forecast_of(rows, outcome), codes, row_weights(outcome, rows), points, seed, noise)
    sums = {"total": totals, "count": np.broadcast_to(counts, totals.shape)}
    return pd.concat({name: pd.DataFrame(values, labels) for name, values in sums.items()}, axis=1)


def _merged_by_label(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=0, sort=False).sum(min_count=1)
