"""Several posteriors side by side: compared, tabulated and averaged."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy.analysis.criteria import PSIS, WAIC, psis_of, standard_error
from quappy.analysis.prediction import link, sim
from quappy.arrays import Array, Seed, quietly
from quappy.distributions.family import Family
from quappy.errors import DataError, QuappyError, listing, warn
from quappy.inference.importance.sampler import resample
from quappy.language.spec import flatten
from quappy.options import brief, check_count, check_output, generator
from quappy.posterior.base import Posterior, as_posterior, model_of
from quappy.predictive.outcomes import likelihood_named, outcome_named
from quappy.predictive.prepared_rows import Groups, checked_groups
from quappy.predictive.selection import Pars, pick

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
    for fit in _named(fits, "compare").values():
        model_of(fit, "compare")
    if func is not WAIC and func is not PSIS:
        raise QuappyError(f"func cannot be {brief(func)}.", remedy="Pass func=qp.WAIC or func=qp.PSIS.")
    _check_same_outcome(fits, var)
    name, options = func.__name__, dict[str, Any](n=n, pointwise=True, var=var, seed=seed)
    tables = [
        WAIC(fit, **options) if func is WAIC else psis_of(fit, f" of {label!r}", **options)
        for label, fit in fits.items()
    ]
    pointwise = [table[name].to_numpy() for table in tables]
    totals = np.sum(pointwise, axis=1)
    best = totals.argmin()
    if not np.isfinite(totals[best]):
        raise QuappyError(
            f"The {name} of {list(fits)[best]!r} is not finite: some of its draws make a row impossible.",
            remedy="Compare fits and not vague priors, or use a likelihood that allows every row.",
        )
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


@quietly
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
    n = check_count("n", n)
    check_output(n, 1, "Ask for fewer draws with n=.")
    # With one int for both, draw i of "sim" has the parameters of draw i of "link".
    seed = int(seed.integers(2**62)) if isinstance(seed, np.random.Generator) else seed
    weights = compare(_named(fits, "ensemble"), func, var=var, seed=seed)["weight"]
    groups = checked_groups([column for fit in fits.values() for column in fit.levels], groups)
    chosen = resample(generator(seed, _CHOICE_STREAM), weights.to_numpy(), n)
    used = [(fits[name], rows) for at, name in enumerate(weights.index) if len(rows := np.flatnonzero(chosen == at))]
    _warn_of_mixed_scales({outcome_named(fit.model, var)[0].family for fit, _ in used})

    def averaged(function: Callable[..., Array]) -> Array:
        whole = None
        for fit, rows in used:
            own = {column: choice for column, choice in groups.items() if column in fit.levels}
            if whole is None:
                one = function(fit, data, var=var, n=1, seed=seed, groups=own)
                check_output(n, 2 * one.shape[1], "Use fewer draws or rows.")
                whole = np.empty((n, one.shape[1]), one.dtype)
            whole[rows] = function(fit, data, var=var, n=len(rows), seed=seed, groups=own)
        return whole

    return {"link": averaged(link), "sim": averaged(sim)}


def _warn_of_mixed_scales(families: set[Family]) -> None:
    if len(families) > 1 and not all(map(_links_to_its_mean, families)):
        warn(
            f'"link" mixes the main arguments of {listing(sorted(family.name for family in families))}, '
            "which do not mean the same.",
            remedy='Use "sim", which is on the scale of the outcome.',
        )


def _links_to_its_mean(family: Family) -> bool:
    """Found by trying a value, with one trial where there are trials."""
    if family.mean is None or any(argument.shape != "scalar" for argument in family.arguments):
        return family.mean is None
    others = [1.0 if each.domain.whole else 0.5 if each.domain.upper == 1 else 3.0 for each in family.arguments]
    return bool(family.mean(*others[: family.main], 0.25, *others[family.main + 1 :]) == 0.25)


def _named(fits: Any, function: str) -> dict[str, Posterior]:
    if not isinstance(fits, Mapping) or not fits:
        raise QuappyError(
            f"{function} needs posteriors by name.", remedy=f'Write qp.{function}({{"m1": m1, "m2": m2}}).'
        )
    return {name: as_posterior(fit, function) for name, fit in fits.items()}


def _check_same_outcome(fits: Mapping[str, Posterior], var: str | None) -> None:
    (first, expected), *others = ((name, observed(fit, var)) for name, fit in fits.items())
    for name, values in others:
        if len(values) != len(expected):
            raise DataError(
                f"{first!r} and {name!r} score different numbers of outcomes together, so they cannot be compared.",
                remedy="Give both the same names on the left of multi_normal.",
            )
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
    likelihood, reader = likelihood_named(model, var), model.reader()
    if absent := [column for column in likelihood.columns if column not in model.table]:
        raise DataError(f"This needs the column {absent[0]!r}.", likelihood.span, "Pass data that has it.")
    values = [np.broadcast_to(reader.value(node), model.rows_of(likelihood)) for node in flatten([likelihood.outcome])]
    return np.array([reader.outcome_values(name, each) for name, each in zip(likelihood.names, values, strict=True)])
