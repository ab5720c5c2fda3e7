"""Pointwise log-likelihoods, and the information criteria that are built on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.errors import listing, warn
from quappy.inference.importance import pareto
from quappy.language.spec import Density
from quappy.model.validation import check_outcome
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.evaluator import Block
from quappy.predictive.outcomes import likelihood_named
from quappy.predictive.prepared_rows import Groups, PreparedRows, check_rows, prepare_rows

_LARGE_PENALTY, _LARGE_DISTORTION = 0.4, 1.5


@quietly
def log_lik(
    x: Posterior, data: Any = None, *, n: int = 1000, var: str | None = None, groups: Groups = None, seed: Seed = None
) -> Array:
    """Draws x rows of the log-likelihood. `data`, with its outcome, scores held-out rows.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(mu, 1); mu ~ normal(0, 5)", {"y": [1.2, 0.4, 2.1]})
    >>> qp.log_lik(fit, {"y": [0, 1]}, n=50).shape
    (50, 2)
    """
    posterior, likelihood, prepared = _observations(x, data, var, groups, "log_lik")
    check_output(
        check_count("n", n), prepared.size, "lppd, WAIC and PSIS take any number of rows. Otherwise use fewer draws."
    )
    points = posterior.points(n, seed)
    values = np.empty((prepared.size, points.shape[1]))

    def fill(block: Block, _: None) -> None:
        without_nan(block.log_density(likelihood), out=values[block.rows])

    list(prepared.run(fill, points, lambda block: None, seed))
    return values.T


@quietly
def lppd(
    x: Posterior, data: Any = None, *, n: int = 1000, var: str | None = None, groups: Groups = None, seed: Seed = None
) -> Array:
    """The log of each row's average likelihood. `data`, with its outcome, scores held-out rows.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 500})
    >>> np.exp(qp.lppd(fit, {"k": [1]})).round(2)
    array([0.5])
    """
    return _by_row(*_observations(x, data, var, groups, "lppd"), n, seed, lambda values: [_log_mean(values)])[0]


@quietly
def WAIC(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: str | None = None, seed: Seed = None) -> Any:
    """The widely applicable information criterion, -2 (lppd - penalty). Smaller predicts better.

    Returns
    -------
    A Series of `WAIC`, `lppd`, `penalty` and `std_err`. If `pointwise`, a DataFrame on the fit's index.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 50})
    >>> qp.WAIC(fit).round().to_dict()
    {'WAIC': 141.0, 'lppd': -69.0, 'penalty': 1.0, 'std_err': 0.0}
    """
    posterior, likelihood, prepared = _observations(x, None, var, None, "WAIC")
    fit, penalty = _by_row(posterior, likelihood, prepared, check_count("n", n, 2), seed, _waic_terms)
    _warn_if_distorted(posterior, penalty)
    return _report("WAIC", prepared, fit, penalty, {}, pointwise)


@quietly
def PSIS(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: str | None = None, seed: Seed = None) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, on the scale of `WAIC`.

    It warns once if the Pareto `k` of any row is too high to trust, and names the rows. Pointwise, it has `k`.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 50})
    >>> qp.PSIS(fit, pointwise=True).columns.tolist()
    ['PSIS', 'lppd', 'penalty', 'std_err', 'k']
    """
    return psis_of(x, "", n=n, pointwise=pointwise, var=var, seed=seed)


def psis_of(x: Posterior, whose: str, *, n: int, pointwise: bool, var: str | None, seed: Seed) -> Any:
    """`whose` names the model in the warning."""
    posterior, likelihood, prepared = _observations(x, None, var, None, "PSIS")
    n = check_count("n", n, 25)
    fit, penalty, k = _by_row(posterior, likelihood, prepared, n, seed, _psis_terms)
    if len(high := np.flatnonzero(~(k <= pareto.k_threshold(n)))):
        rows = prepared.index[high[np.argsort(-k[high])]].tolist()
        warn(
            f"Pareto k is above {pareto.k_threshold(n):.2f} in row{'s' * (len(rows) > 1)} {listing(rows, 8)}{whose} "
            f"(up to {k[high].max():.2f}), so PSIS is unreliable there.",
            remedy="Such rows sway the posterior. See PSIS(fit, pointwise=True), "
            "and try a likelihood with heavier tails.",
        )
    return _report("PSIS", prepared, fit, penalty, {"k": k}, pointwise)


def without_nan(log_likelihoods: Array, out: Array | None = None) -> Array:
    """Where a vague prior makes an argument overflow, the formula is undefined and the likelihood is 0."""
    return np.fmax(log_likelihoods, -np.inf, out=out)


def standard_error(pointwise: Array) -> float:
    if not np.isfinite(pointwise).all():
        return np.inf
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=min(len(pointwise) - 1, 1))))


def _observations(
    x: Any, data: Any, var: str | None, groups: Groups, function: str
) -> tuple[Posterior, Density, PreparedRows]:
    posterior, model = model_of(x, function)
    likelihood = likelihood_named(model, var)
    prepared = prepare_rows(model, data, likelihood.nodes, groups=groups, can_simulate=False)
    if data is not None:
        check_rows(prepared, likelihood)
        check_outcome(likelihood, prepared.reader)
    return posterior, likelihood, prepared.first_rows(model.rows_of(likelihood, prepared.reader.table))


def _by_row(
    posterior: Posterior,
    likelihood: Density,
    prepared: PreparedRows,
    n: int,
    seed: Seed,
    terms: Callable[[Array], list[Array]],
) -> Array:
    def summarise(block: Block, _: None) -> list[Array]:
        found = terms(values := block.log_density(likelihood))
        return terms(without_nan(values)) if np.isnan(found[0]).any() else found

    return np.concatenate(list(prepared.run(summarise, posterior.points(n, seed), lambda _: None, seed)), axis=1)


def _warn_if_distorted(posterior: Posterior, penalty: Array) -> None:
    """With about a parameter to a row, the penalty hangs on tails that a bell curve gets wrong."""
    if np.median(penalty) > _LARGE_PENALTY and posterior.distortion() > _LARGE_DISTORTION:
        warn(
            "WAIC is unreliable here: each row sways the posterior, which is far from its bell curve.",
            remedy="Use WAIC(qp.refine(fit)), or qp.nuts.",
        )


def _log_mean(values: Array) -> Array:
    top = np.nan_to_num(values.max(axis=1, keepdims=True))
    shifted = values - top
    return top[:, 0] + np.log(np.exp(shifted, out=shifted).mean(axis=1))


def _waic_terms(values: Array) -> list[Array]:
    centred = values - values.mean(axis=1, keepdims=True)
    return [
        _log_mean(values),
        np.nan_to_num(np.vecdot(centred, centred) / (values.shape[1] - 1), nan=np.inf, posinf=np.inf),
    ]


def _psis_terms(values: Array) -> list[Array]:
    """A raw weight is one over the likelihood, so their product is level outside the smoothed tail."""
    fit, lowest = _log_mean(values), values.min(axis=1, keepdims=True)
    weights = np.exp(lowest - values)
    weights.sort(axis=1)
    tail, k = pareto.smooth_tail(weights)
    body, raw = weights[:, : -tail.shape[1]], weights[:, -tail.shape[1] :]
    total = body.shape[1] + np.where(raw > 0, tail / raw, 1.0).sum(axis=1)
    left_out = lowest[:, 0] + np.log(total / (body.sum(axis=1) + tail.sum(axis=1)))
    is_possible = np.isfinite(lowest[:, 0])
    return [fit, np.where(is_possible, fit - left_out, np.inf), np.where(is_possible, k, np.inf)]


def _report(
    name: str, prepared: PreparedRows, fit: Array, penalty: Array, more: dict[str, Array], pointwise: bool
) -> Any:
    deviance = -2 * (fit - penalty)
    columns, error = {name: deviance, "lppd": fit, "penalty": penalty}, standard_error(deviance)
    if pointwise:
        return pd.DataFrame({**columns, "std_err": error, **more}, prepared.index.copy())
    return pd.Series([*(values.sum() for values in columns.values()), error], [*columns, "std_err"])
