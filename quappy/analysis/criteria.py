"""Pointwise log-likelihoods, and the information criteria that are built on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.leave_one_out import LeftOut, leave_one_out
from quappy.analysis.partition_sums import waic_report, waic_sums
from quappy.arrays import Array, Seed, quietly
from quappy.errors import listing, warn
from quappy.options import check_count, check_output, plain_seed
from quappy.posterior.base import Posterior, model_of
from quappy.posterior.fitting import refine
from quappy.posterior.partition_questions import PartitionedRows, partitioned_rows, refuse_partitions
from quappy.predictive.observations import Observations, observations_of
from quappy.predictive.pointwise import LARGE_PENALTY, by_observation, log_mean, standard_error, waic_terms
from quappy.predictive.rows import Groups, Rows

Var = str | Sequence[str] | None

FEWEST_PSIS_DRAWS = 25  # With fewer, the tail is too short to fit.
CROSS_VALIDATE = (
    "Cross-validate instead: split the rows into ten folds, and add up qp.lppd(fit.refit(other_rows), fold) over them."
)
_LARGEST_K = 0.7  # The limit with many draws. With few it is lower.
_LARGE_DISTORTION = 0.5  # The sd of a bell curve's error in log-density. The book's tadpole tanks have 1.2.
_MOST_ROWS_AN_ELEMENT = 10  # Penalties sum to about the number of elements, so with more rows few can be large.


@dataclass(frozen=True)
class Score:
    """A criterion's terms, for one observation of each row."""

    name: str
    posterior: Posterior
    """Whose draws were used: the one that was given, or its refinement."""
    observations: Observations
    lppd: Array
    penalty: Array
    k: Array | None = None

    @property
    def deviance(self) -> Array:
        return -2 * (self.lppd - self.penalty)

    def total(self, values: Array) -> float:
        return float(self.observations.counted(values).sum())

    @property
    def error(self) -> float:
        """As in R, the variance divides by n for WAIC, and by n - 1 for anything else."""
        return standard_error(self.deviance, self.observations.weights, ddof=0 if self.name == "WAIC" else 1)

    def error_against(self, other: "Score") -> float:
        return standard_error(self.deviance - other.deviance, self.observations.weights, ddof=1)

    def report(self, pointwise: bool) -> Any:
        columns = {self.name: self.deviance, "lppd": self.lppd, "penalty": self.penalty}
        error = {"std_err": self.error}
        if not pointwise:
            return pd.Series({name: self.total(values) for name, values in columns.items()} | error)
        counted = {name: self.observations.counted(values) for name, values in columns.items()}
        diagnostic = {} if self.k is None else {"k": self.k}
        return pd.DataFrame(counted | error | diagnostic, self.observations.prepared.index.copy())


@quietly
def log_lik(
    x: Posterior, data: Any = None, *, n: int = 1000, var: Var = None, groups: Groups = None, seed: Seed = None
) -> Array:
    """Draws x rows of the log-likelihood. `data`, with its outcome, scores held-out rows.

    A list in `var` scores several outcomes together. A weighted row has its weight times its log-likelihood.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(mu, 1); mu ~ normal(0, 5)", {"y": [1.2, 0.4, 2.1]})
    >>> qp.log_lik(fit, {"y": [0, 1]}, n=50).shape
    (50, 2)
    """
    posterior, observations = _observations(x, data, var, groups, "log_lik")
    prepared = observations.prepared
    remedy = "lppd, WAIC and PSIS take any number of rows. Otherwise use fewer draws."
    check_output(check_count("n", n), prepared.size, remedy)
    points = posterior.points_for(prepared.size, n, seed)
    return prepared.fill(lambda block: [observations.log_likelihood(block)], 1, points, seed)[0].T


@quietly
def lppd(
    x: Posterior, data: Any = None, *, n: int = 1000, var: Var = None, groups: Groups = None, seed: Seed = None
) -> Array:
    """The log of each row's average likelihood. `data`, with its outcome, scores held-out rows.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 500})
    >>> np.exp(qp.lppd(fit, {"k": [1]})).round(2)
    array([0.5])
    """
    posterior, observations = _observations(x, data, var, groups, "lppd")
    points = posterior.points_for(observations.prepared.size, n, seed)
    (terms,) = by_observation(observations, lambda values: [log_mean(values)], points, seed)
    return observations.counted(terms)


@quietly
def WAIC(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: Var = None, seed: Seed = None) -> Any:
    """The widely applicable information criterion, -2 (lppd - penalty). Smaller predicts better.

    Where most rows sway a posterior that is far from its bell curve, the draws come from `refine`.

    Returns
    -------
    A Series of `WAIC`, `lppd`, `penalty` and `std_err`. If `pointwise`, a DataFrame on the fit's index.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 50})
    >>> qp.WAIC(fit).round().to_dict()
    {'WAIC': 141.0, 'lppd': -69.0, 'penalty': 1.0, 'std_err': 0.0}
    """
    if (partitioned := partitioned_rows(model_of(x, "WAIC")[0], None)) is not None:
        return _partitioned_waic(x, partitioned, var, check_count("n", n, 2), plain_seed(seed), pointwise)
    return waic_score(*_observations(x, None, var, None, "WAIC"), n, seed).report(pointwise)


@quietly
def PSIS(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: Var = None, seed: Seed = None) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, on the scale of `WAIC`.

    A row whose Pareto `k` is too high is scored by integrating out what it sways, or by refitting without it.
    If that is not affordable, it warns once and names the rows. Pointwise, it has `k`, from before any such remedy.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 50})
    >>> qp.PSIS(fit, pointwise=True).columns.tolist()
    ['PSIS', 'lppd', 'penalty', 'std_err', 'k']
    """
    refuse_partitions(x, "PSIS", "Use qp.WAIC, which reads the partitions.")
    return psis_score(*_observations(x, None, var, None, "PSIS"), n, seed).report(pointwise)


def waic_score(posterior: Posterior, observations: Observations, n: int, seed: Seed) -> Score:
    n = check_count("n", n, 2)
    fit, penalty = by_observation(observations, waic_terms, posterior.points(n, seed), seed)
    if _is_distorted(posterior, observations, penalty):
        posterior = refine(posterior)
        fit, penalty = by_observation(observations, waic_terms, posterior.points(n, seed), seed)
    return Score("WAIC", posterior, observations, fit, penalty)


def _partitioned_waic(x: Posterior, rows: PartitionedRows, var: Var, n: int, seed: int | None, pointwise: bool) -> Any:
    sums = waic_sums(rows, var, n, seed)
    if sums.swaying > sums.rows / 2 and x.distortion() > _LARGE_DISTORTION:
        rows = replace(rows, posterior=refine(x).without_rows())
        sums = waic_sums(rows, var, n, seed)
    return waic_report(rows, sums, var, n, seed, pointwise=pointwise)


def psis_score(posterior: Posterior, observations: Observations, n: int, seed: Seed, whose: str = "") -> Score:
    """`whose` names the model in the warning."""
    n = check_count("n", n, FEWEST_PSIS_DRAWS)
    if observations.prepared.size < _MOST_ROWS_AN_ELEMENT * posterior.model.layout.size:
        posterior = waic_score(posterior, observations, n, seed).posterior
    found = leave_one_out(posterior, observations, n, seed, is_thorough=True)
    if len(high := np.flatnonzero(found.is_unreliable)):
        rows = observations.prepared.index[high[np.argsort(-found.k[high])]].tolist()
        least = min(found.k[high].min() - 0.005, _LARGEST_K)
        warn(
            f"Pareto k is above {least:.2f} in row{'s' * (len(rows) > 1)} "
            f"{listing(rows, 8)}{whose} (up to {found.k[high].max():.2f}), so PSIS is unreliable there.",
            remedy=_remedy(found, posterior),
        )
    penalty = np.where(np.isfinite(found.log_density), found.lppd - found.log_density, np.inf)
    return Score("PSIS", posterior, observations, found.lppd, penalty, found.k)


def _remedy(found: LeftOut, posterior: Posterior) -> str:
    if posterior.method == "prior":
        return "This is a prior, which has seen no row. Fit the model first, or score the prior with qp.lppd."
    if found.is_indispensable[found.is_unreliable].all():
        return "The model could not be fitted without such a row. Give tighter, proper priors to what it alone informs."
    return CROSS_VALIDATE


def _is_distorted(posterior: Posterior, observations: Observations, penalty: Array) -> bool:
    """With about a parameter to a row, the penalty hangs on tails that a bell curve gets wrong."""
    counted = penalty[observations.weights > 0]
    return bool(len(counted) and np.median(counted) > LARGE_PENALTY and posterior.distortion() > _LARGE_DISTORTION)


def _observations(x: Any, data: Any, var: Var, groups: Groups, function: str) -> tuple[Posterior, Observations]:
    posterior, model = model_of(x, function)
    return posterior, observations_of(Rows(model, data, groups), var)
