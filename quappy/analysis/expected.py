"""`expected`: draws of the mean of the outcome, for each row or averaged over rows."""

from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.partition_sums import averaged_over_partitions
from quappy.arrays import Array, Seed, quietly
from quappy.errors import QuappyError
from quappy.options import brief, check_count, check_output, plain_seed
from quappy.posterior.base import Posterior, model_of
from quappy.posterior.partition_questions import partitioned_rows
from quappy.predictive.averages import averaged, row_weights
from quappy.predictive.forecast import forecast_of
from quappy.predictive.noise import independent_noise
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.rows import Groups, Rows


@quietly
def expected(
    x: Posterior,
    data: Any = None,
    *,
    average: bool | str = False,
    var: str | None = None,
    n: int = 1000,
    groups: Groups = None,
    seed: Seed = None,
) -> Array | pd.DataFrame:
    """Draws x rows of the expected outcome. Draws line up, so subtract two results for a contrast.

    Parameters
    ----------
    average
        True gives draws of the mean over the rows. A column's name gives a DataFrame of draws x its labels.
        Either takes any number of rows, and counts a weighted row as the model does.

    Examples
    --------
    >>> data = pd.DataFrame({"dose": [0, 1] * 50, "y": [1, 3] * 50})
    >>> fit = qp.quap("y ~ poisson(exp(a + b*dose)); c(a, b) ~ normal(0, 5)", data)
    >>> treated, untreated = (qp.expected(fit, data.assign(dose=dose), average=True) for dose in (1, 0))
    >>> print((treated - untreated).mean().round(1))
    2.0
    """
    posterior, model = model_of(x, "expected")
    n = check_count("n", n)
    if not isinstance(average, bool | np.bool_ | str):
        raise QuappyError(f"average must be True, False or the name of a column, not {brief(average)}.")
    column = average if isinstance(average, str) else None
    if average and (partitioned := partitioned_rows(posterior, data, groups, also=[column] if column else [])):
        return averaged_over_partitions(partitioned, column, var, n, plain_seed(seed))
    rows = Rows(model, data, groups, are_independent=True)
    outcome = outcome_named(model, var)
    forecast = forecast_of(rows, outcome)
    size = forecast.prepared.size
    # An upstream outcome that is simulated has its own noise in each row, so that the noise averages out.
    noise = independent_noise(seed)
    if not isinstance(average, str) and not average:
        check_output(n, size, "predict and average= take any number of rows. Or use fewer draws.")
        points = posterior.points_for(size, n, seed)
        return forecast.prepared.fill(lambda block: [forecast.expected(block)], 1, points, seed, noise)[0].T
    codes, labels = rows.labels(average) if isinstance(average, str) else (np.zeros(1, np.intp), [None])
    check_output(n, len(labels), "Use fewer draws, or a column with fewer labels.")
    means = averaged(forecast, codes, row_weights(outcome, rows), posterior.points_for(size, n, seed), seed, noise)
    return pd.DataFrame(means.T, columns=pd.Index(labels, name=average)) if isinstance(average, str) else means[0]
