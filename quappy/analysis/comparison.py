"""Several posteriors side by side: compared, tabulated and averaged."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy.analysis.criteria import CROSS_VALIDATE, FEWEST_PSIS_DRAWS, PSIS, WAIC, Score, Var, psis_score, waic_score
from quappy.analysis.leave_one_out import LeftOut, can_finish, leave_one_out
from quappy.analysis.prediction import link, sim
from quappy.arrays import Array, Seed, quietly
from quappy.errors import DataError, QuappyError, listing, warn
from quappy.options import brief, check_count, check_output, generator, plain_seed
from quappy.posterior.base import Posterior, as_posterior, model_of
from quappy.posterior.partition_questions import refuse_partitions
from quappy.predictive.observations import Observations, observations_of
from quappy.predictive.outcomes import Outcome, outcome_named
from quappy.predictive.pointwise import LARGE_PENALTY
from quappy.predictive.rows import Groups, Rows, checked_groups
from quappy.predictive.selection import Pars, pick
from quappy.predictive.targets import has_linear_model

_CHOICE_STREAM = 3
_MISLEADING_GAP = 4  # Smaller differences of deviance are not usually read as evidence.


@quietly
def compare(
    fits: Mapping[str, Posterior],
    func: Callable[..., Any] = WAIC,
    *,
    n: int = 1000,
    var: Var = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """Rank models of the same outcome by `WAIC` or `PSIS`, best first.

    The columns are the criterion, its standard error, the difference from the best and its standard error,
    the penalty, and the Akaike weight. It warns where WAIC favours a model that leave-one-out would not.

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [0.1, 2.2, 3.9, 6.1]}
    >>> level = qp.quap("y ~ normal(a, 0.5); a ~ normal(0, 5)", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 0.5); c(a, b) ~ normal(0, 5)", data)
    >>> qp.compare({"level": level, "line": line})["weight"].round(2).to_dict()
    {'line': 1.0, 'level': 0.0}
    """
    models = {label: model_of(fit, "compare")[1] for label, fit in _named(fits, "compare").items()}
    if func is not WAIC and func is not PSIS:
        raise QuappyError(f"func cannot be {brief(func)}.", remedy="Pass func=qp.WAIC or func=qp.PSIS.")
    for fit in fits.values():
        refuse_partitions(fit, "compare", "Call qp.WAIC on each fit, which reads the partitions.")
    observed = {label: observations_of(Rows(model), var) for label, model in models.items()}
    (first, expected), *others = observed.items()
    for label, observations in others:
        _check_comparable(f"{first!r}", expected, f"{label!r}", observations)
    scores = [
        waic_score(fit, observed[label], n, seed)
        if func is WAIC
        else psis_score(fit, observed[label], n, seed, f" of {label!r}")
        for label, fit in fits.items()
    ]
    name = func.__name__
    totals = np.array([score.total(score.deviance) for score in scores])
    best = totals.argmin()
    if not np.isfinite(totals[best]):
        raise QuappyError(
            f"The {name} of {list(fits)[best]!r} is not finite: some of its draws make a row impossible.",
            remedy="Compare fits and not vague priors, or use a likelihood that allows every row.",
        )
    if func is WAIC and len(scores) > 1:
        _warn_if_misled(dict(zip(fits, scores, strict=True)), n, seed)
    columns = {
        name: totals,
        "SE": [score.error for score in scores],
        f"d{name}": totals - totals[best],
        "dSE": [score.error_against(scores[best]) for score in scores],
        f"p{name}": [score.total(score.penalty) for score in scores],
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

    There is no ``"link"`` if a model has no single linear model, as a mixture has not.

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
    seed = plain_seed(seed)
    weights = compare(_named(fits, "ensemble"), func, var=var, seed=seed)["weight"]
    groups = checked_groups([column for fit in fits.values() for column in fit.levels], groups)
    places = (np.arange(n) + 0.5) / n
    chosen = generator(seed, _CHOICE_STREAM).permutation(np.searchsorted(np.cumsum(weights.to_numpy())[:-1], places))
    used = [(fits[name], rows) for at, name in enumerate(weights.index) if len(rows := np.flatnonzero(chosen == at))]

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

    if not all(has_linear_model(outcome_named(fit.model, var)) for fit in fits.values()):
        return {"sim": averaged(sim)}
    _warn_of_mixed_scales([outcome_named(fit.model, var) for fit, _ in used])
    return {"link": averaged(link), "sim": averaged(sim)}


def _warn_if_misled(scores: Mapping[str, Score], n: int, seed: Seed) -> None:
    """WAIC estimates leave-one-out, and falls short of it where single rows sway the posterior."""
    found = {label: _left_out(score, n, seed) for label, score in scores.items() if _is_doubtful(score)}
    shortfalls = dict.fromkeys(scores, 0.0)
    for label, own in found.items():
        shortfalls[label] = scores[label].total(-2 * own.log_density - scores[label].deviance)
    worst = max(shortfalls, key=shortfalls.__getitem__)
    if shortfalls[worst] - min(shortfalls.values()) > _MISLEADING_GAP:
        psis_helps = all(
            can_finish(own, scores[label].posterior, scores[label].observations) for label, own in found.items()
        )
        warn(
            f"WAIC flatters {worst!r} by about {shortfalls[worst]:.0f}, against leave-one-out: "
            "single rows sway its posterior.",
            remedy="Compare with func=qp.PSIS." if psis_helps else f"PSIS is unreliable here too. {CROSS_VALIDATE}",
        )


def _is_doubtful(score: Score) -> bool:
    doubtful = score.total(np.where(score.penalty > LARGE_PENALTY, score.penalty, 0))
    return _MISLEADING_GAP / 2 < doubtful < np.inf


def _left_out(score: Score, n: int, seed: Seed) -> LeftOut:
    return leave_one_out(score.posterior, score.observations, max(n, FEWEST_PSIS_DRAWS), seed, is_thorough=False)


def _warn_of_mixed_scales(outcomes: list[Outcome]) -> None:
    families = sorted({name for outcome in outcomes for name in outcome.families})
    if len({outcome.families for outcome in outcomes}) > 1 and not all(each.links_to_its_mean for each in outcomes):
        warn(
            f'"link" mixes the main arguments of {listing(families)}, which do not mean the same.',
            remedy='Use "sim", which is on the scale of the outcome.',
        )


def _named(fits: Any, function: str) -> dict[str, Posterior]:
    if not isinstance(fits, Mapping) or not fits:
        raise QuappyError(
            f"{function} needs posteriors by name.", remedy=f'Write qp.{function}({{"m1": m1, "m2": m2}}).'
        )
    return {name: as_posterior(fit, function) for name, fit in fits.items()}


def _check_comparable(first: str, ours: Observations, second: str, theirs: Observations) -> None:
    expected, values = ours.values(), theirs.values()
    if len(values) != len(expected):
        raise DataError(
            f"{first} and {second} score different numbers of outcomes together, so they cannot be compared.",
            remedy="List the same outcomes in var=.",
        )
    if values.shape != expected.shape:
        raise DataError(
            f"{first} was fitted to {expected.shape[1]:,} rows and {second} to {values.shape[1]:,}, "
            "so they cannot be compared.",
            remedy="Drop the rows that any of the models lacks, and fit them all to the rest.",
        )

    def first_of(rows: Array) -> str:
        return theirs.prepared.reader.table.row_name(int(rows.argmax()))

    if (differs := ours.weights != theirs.weights).any():
        raise DataError(
            f"{first} and {second} count {first_of(differs)} a different number of times, so they cannot be compared.",
            remedy="Give both the same weights, and likelihoods that cover the same rows.",
        )
    counts = ours.weights > 0
    is_numeric = object not in (values.dtype, expected.dtype)
    agree = np.isclose(values, expected, rtol=1e-12, atol=0) if is_numeric else values == expected
    if (differs := counts & ~(agree | (pd.isna(values) & pd.isna(expected))).all(axis=0)).any():
        raise DataError(
            f"The outcome values of {first} and {second} differ, first in {first_of(differs)}, "
            "so they cannot be compared.",
            remedy="Fit them to the same outcome, in the same order and units. For log(y), use y ~ lognormal(...).",
        )
    excess = ours.are_probabilities() - theirs.are_probabilities()
    if (differs := counts & (np.abs(excess) > 0).any(axis=0)).any():
        discrete, continuous = (first, second) if np.nanmax(excess[:, differs.argmax()]) > 0 else (second, first)
        raise DataError(
            f"{discrete} gives {first_of(differs)} a probability, and {continuous} gives it a density, "
            "which depends on the units. They cannot be compared.",
            remedy="Compare counts with counts, and amounts with amounts that have the same censoring and exact zeros.",
        )
