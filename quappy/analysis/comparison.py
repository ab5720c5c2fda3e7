"""Several posteriors side by side: compared, tabulated and averaged."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy.analysis.criteria import PSIS, WAIC, standard_error
from quappy.analysis.prediction import link, sim
from quappy.analysis.scene import Groups, model_of, outcome_named
from quappy.arrays import Array, Seed, quietly
from quappy.errors import DataError, QuappyError
from quappy.inference.importance import resample
from quappy.language.spec import flatten
from quappy.options import check_count, generator
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.selection import Pars, pick

_CHOICE_STREAM = 3


@quietly
def compare(
    fits: Mapping[str, Posterior],
    func: Callable[..., Any] = WAIC,
    *,
    n: int = 1000,
    var: str | None = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Rank models of the same outcome by `WAIC` or `PSIS`, best first.

    The columns are the criterion, its standard error, the difference from the best and its standard error,
    the penalty, and the Akaike weight.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [0.1, 2.2, 3.9, 6.1]}
    >>> level = qp.quap("y ~ normal(a, 0.5); a ~ normal(0, 5)", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 0.5); c(a, b) ~ normal(0, 5)", data)
    >>> qp.compare({"level": level, "line": line})["weight"].round(2).to_dict()
    {'line': 1.0, 'level': 0.0}
    """
    if func not in (WAIC, PSIS):
        raise QuappyError(f"func cannot be {func!r}.", remedy="Pass func=qp.WAIC or func=qp.PSIS.")
    _check_same_outcome(_named(fits, "compare"), var)
    name, tables = func.__name__, [func(fit, n=n, pointwise=True, var=var, seed=seed) for fit in fits.values()]
    pointwise = [table[name].to_numpy() for table in tables]
    totals = np.sum(pointwise, axis=1)
    best = totals.argmin()
    columns = {
        name: totals,
        "SE": [*map(standard_error, pointwise)],
        f"d{name}": totals - totals[best],
        "dSE": [standard_error(each - pointwise[best]) for each in pointwise],
        f"p{name}": [table["penalty"].sum() for table in tables],
        "weight": special.softmax(-totals / 2),
    }
    return pd.DataFrame(columns, list(fits)).sort_values(name, kind="stable")


def coeftab(fits: Mapping[str, Posterior], *, pars: Pars = None) -> pd.DataFrame:
    """The posterior means, with a column for each model. A model that lacks an element has NaN there.

    Examples
    --------
    >>> data = {"x": [0, 1, 2], "y": [1, 3, 5]}
    >>> level = qp.quap("y ~ normal(a, 1); a ~ flat()", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 1); c(a, b) ~ flat()", data)
    >>> qp.coeftab({"level": level, "line": line}).round(2)
       level  line
    a    3.0   1.0
    b    NaN   2.0
    """
    table = pd.concat({name: fit.coef for name, fit in _named(fits, "coeftab").items()}, axis=1, sort=False)
    return table.iloc[pick(list(table.index), pars)]


def ensemble(
    fits: Mapping[str, Posterior],
    data: Any = None,
    *,
    n: int = 1000,
    func: Callable[..., Any] = WAIC,
    var: str | None = None,
    groups: Groups = None,
    seed: Seed = None,
) -> dict[str, Array]:
    """Model-averaged ``"link"`` and ``"sim"``, draws x rows. Each model gives draws in proportion to its weight.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [0.1, 2.2, 3.9, 6.1]}
    >>> level = qp.quap("y ~ normal(a, 0.5); a ~ normal(0, 5)", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 0.5); c(a, b) ~ normal(0, 5)", data)
    >>> qp.ensemble({"level": level, "line": line}, {"x": [4]})["link"].mean(axis=0).round()
    array([8.])
    """
    weights = compare(fits, func, var=var, seed=seed)["weight"]
    chosen = resample(generator(seed, _CHOICE_STREAM), weights.to_numpy(), check_count("n", n))
    averaged = {}
    for function in (link, sim):
        shares = {name: np.count_nonzero(chosen == number) for number, name in enumerate(weights.index)}
        parts = [
            function(fits[name], data, var=var, n=share, seed=seed, groups=_own_groups(fits[name], groups))
            for name, share in shares.items()
            if share
        ]
        averaged[function.__name__] = np.concatenate(parts)[np.argsort(np.argsort(chosen, kind="stable"))]
    return averaged


def _own_groups(fit: Posterior, groups: Groups) -> Groups:
    return groups and {column: choice for column, choice in groups.items() if column in fit.levels}


def _named(fits: Any, function: str) -> dict[str, Posterior]:
    if not isinstance(fits, Mapping) or not fits:
        raise QuappyError(
            f"{function} needs posteriors by name.", remedy=f'Write qp.{function}({{"m1": m1, "m2": m2}}).'
        )
    return {name: as_posterior(fit, function) for name, fit in fits.items()}


def _check_same_outcome(fits: Mapping[str, Posterior], var: str | None) -> None:
    (first, expected), *others = ((name, observed(fit, var)) for name, fit in fits.items())
    for name, values in others:
        if values.shape != expected.shape:
            raise DataError(
                f"{first!r} was fitted to {expected.shape[1]:,} rows and {name!r} to {values.shape[1]:,}, "
                "so they cannot be compared.",
                remedy="Drop the rows that any of the models lacks, and fit them all to the rest.",
            )
        is_numeric = object not in (values.dtype, expected.dtype)
        agree = np.isclose(values, expected, rtol=1e-12, atol=0) if is_numeric else values == expected
        if not agree.all():
            row = fits[name].model.table.row_name(int(agree.all(axis=0).argmin()))
            raise DataError(
                f"The outcome values of {first!r} and {name!r} differ, first in {row}, so they cannot be compared.",
                remedy="Fit them to the same outcome, in the same order and units. For log(y), use y ~ lognormal(...).",
            )


def observed(fit: Posterior, var: str | None = None) -> Array:
    """The fitted values of an outcome, as components x rows."""
    _, model = model_of(fit, "This")
    likelihoods, reader = model.spec.likelihoods, model.reader()
    likelihood = likelihoods[0] if len(likelihoods) == 1 and var is None else outcome_named(model, var)[0]
    if absent := [column for column in likelihood.columns if column not in model.table]:
        raise DataError(f"This needs the column {absent[0]!r}.", likelihood.span, "Pass data that has it.")
    values = [np.broadcast_to(reader.value(node), model.rows_of(likelihood)) for node in flatten([likelihood.outcome])]
    return np.array([reader.outcome_values(name, each) for name, each in zip(likelihood.names, values, strict=True)])
