"""`predict`: a summary for each row, in memory that does not grow with draws x rows."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.intervals import percentiles
from quappy.arrays import Array, Seed, quietly
from quappy.options import check_choice, check_count, check_seed, plain_seed, tails_of
from quappy.posterior.base import Posterior, model_of
from quappy.posterior.partition_questions import EVERY_ELEMENT, partitioned_rows
from quappy.predictive.closed_form import closed_form
from quappy.predictive.evaluator import Block
from quappy.predictive.forecast import Forecast, forecast_of
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.rows import Groups, Rows

_COLUMNS = pd.Index(["mean", "lower", "upper", "sim_lower", "sim_upper"])


@quietly
def predict(
    x: Posterior,
    data: Any = None,
    *,
    var: str | None = None,
    prob: float = 0.89,
    n: int = 1000,
    missing: str = "raise",
    groups: Groups = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """A row for each row of `data`, on its index. For a Dask DataFrame, it is a lazy one.

    `mean`, `lower` and `upper` describe the expected outcome, and `sim_lower` and `sim_upper` a new one.
    A row gets the same numbers alone as in any batch. ``missing="nan"`` leaves incomplete rows blank.
    If `data` has no column of trials, a binomial outcome has one trial a row, so `mean` is the probability.

    Under a bell curve, a normal, Poisson or binomial regression needs no draws, and `n` and `seed` change nothing.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a + b*x, 10); c(a, b) ~ flat()", {"x": [0, 1] * 500, "y": [100, 200] * 500})
    >>> qp.predict(fit, {"x": [0.5]}).round()
        mean  lower  upper  sim_lower  sim_upper
    0  150.0  149.0  151.0      134.0      166.0
    """
    check_choice("missing", missing, ("raise", "nan"))
    posterior, model = model_of(x, "predict")
    tails = tails_of(prob)
    check_count("n", n)
    check_seed(seed)
    if (partitioned := partitioned_rows(posterior, data, groups)) is not None:
        outcome_named(model, var)
        return partitioned.lazily(partial(_of_partition, var, missing, tails, n, plain_seed(seed)), list(_COLUMNS))
    forecast = forecast_of(Rows(model, data, groups), outcome_named(model, var), missing)
    return _summaries(posterior, forecast, forecast.prepared.size, tails, n, seed)


def _of_partition(
    var: str | None,
    missing: str,
    tails: tuple[float, float],
    n: int,
    seed: Seed,
    posterior: Posterior,
    rows: Rows,
    _: int,
) -> pd.DataFrame:
    forecast = forecast_of(rows, outcome_named(rows.model, var), missing)
    return _summaries(posterior, forecast, EVERY_ELEMENT, tails, n, seed)


def _summaries(
    posterior: Posterior, forecast: Forecast, reads: int, tails: tuple[float, float], n: int, seed: Seed
) -> pd.DataFrame:
    table = closed_form(posterior.approximation, forecast, tails)
    if table is None:
        table = _from_draws(forecast, posterior.points_for(reads, n, seed), tails, seed)
    prepared = forecast.prepared
    return pd.DataFrame(prepared.with_blanks(table).T, prepared.index.copy(), _COLUMNS.copy(), copy=False)


def _from_draws(forecast: Forecast, points: Array, tails: tuple[float, float], seed: Seed) -> Array:
    table = np.empty((len(_COLUMNS), forecast.prepared.size))
    # Order statistics, so that the ends for a count are counts.
    ranks = [max(math.ceil(round(tail * points.shape[1], 6)) - 1, 0) for tail in tails]

    def summarise(block: Block) -> None:
        expected, simulated = (_sorted(values, block) for values in forecast.expected_and_simulated(block))
        table[0, block.rows] = expected.mean(axis=1)
        table[1:3, block.rows] = percentiles(expected, tails)
        table[3:, block.rows] = simulated[:, ranks].T
        # A row that no likelihood covers in some draws has no summary. NaN sorts last.
        table[:, block.numbers[np.isnan(simulated[:, -1])]] = np.nan

    list(forecast.prepared.run(summarise, points, seed, is_joint=False))
    return table


def _sorted(values: Any, block: Block) -> Array:
    ordered = np.empty(block.shape)
    ordered[:] = values
    ordered.sort(axis=1)
    return ordered
