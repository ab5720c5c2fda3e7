"""Pointwise log-likelihoods, and the information criteria that are built on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.errors import listing, warn
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.observations import Observations, observations_of
from quappy.predictive.pointwise import by_observation, largest_k, log_mean, psis_terms, standard_error, waic_terms
from quappy.predictive.rows import Groups, Rows

Var = str | Sequence[str] | None

LARGE_PENALTY = 0.4  # A row's, above which WAIC's expansion fails (Vehtari, Gelman and Gabry).
_LARGE_DISTORTION = 1.5


@dataclass(frozen=True)
class Score:
    """A criterion's terms, for one observation of each row."""

    name: str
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
    return prepared.fill(lambda block: [observations.log_likelihood(block)], 1, posterior.points(n, seed), seed)[0].T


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
    (terms,) = by_observation(observations, lambda values: [log_mean(values)], posterior.points(n, seed), seed)
    return observations.counted(terms)


@quietly
def WAIC(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: Var = None, seed: Seed = None) -> Any:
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
    return waic_score(*_observations(x, None, var, None, "WAIC"), n, seed).report(pointwise)


@quietly
def PSIS(x: Posterior, *, n: int = 1000, pointwise: bool = False, var: Var = None, seed: Seed = None) -> Any:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling, on the scale of `WAIC`.

    It warns once if the Pareto `k` of any row is too high to trust, and names the rows. Pointwise, it has `k`.

    Examples
    --------
    >>> fit = qp.quap("k ~ bernoulli(p); p ~ beta(2, 2)", {"k": [0, 1] * 50})
    >>> qp.PSIS(fit, pointwise=True).columns.tolist()
    ['PSIS', 'lppd', 'penalty', 'std_err', 'k']
    """
    return psis_score(*_observations(x, None, var, None, "PSIS"), n, seed).report(pointwise)


def waic_score(posterior: Posterior, observations: Observations, n: int, seed: Seed) -> Score:
    points = posterior.points(check_count("n", n, 2), seed)
    fit, penalty = by_observation(observations, waic_terms, points, seed)
    if np.median(penalty) > LARGE_PENALTY and posterior.distortion() > _LARGE_DISTORTION:
        warn(
            "WAIC is unreliable here: each row sways the posterior, which is far from its bell curve.",
            remedy="Use WAIC(qp.refine(fit)), or qp.nuts.",
        )
    return Score("WAIC", observations, fit, penalty)


def psis_score(posterior: Posterior, observations: Observations, n: int, seed: Seed, whose: str = "") -> Score:
    """`whose` names the model in the warning."""
    n = check_count("n", n, 25)
    fit, left_out, k = by_observation(observations, psis_terms, posterior.points(n, seed), seed)
    k[observations.weights == 0] = np.nan
    if len(high := np.flatnonzero(~(k <= largest_k(n)) & (observations.weights > 0))):
        rows = observations.prepared.index[high[np.argsort(-k[high])]].tolist()
        warn(
            f"Pareto k is above {largest_k(n):.2f} in row{'s' * (len(rows) > 1)} {listing(rows, 8)}{whose} "
            f"(up to {k[high].max():.2f}), so PSIS is unreliable there.",
            remedy="Such rows sway the posterior. See PSIS(fit, pointwise=True), "
            "and try a likelihood with heavier tails.",
        )
    return Score("PSIS", observations, fit, np.where(np.isfinite(left_out), fit - left_out, np.inf), k)


def _observations(x: Any, data: Any, var: Var, groups: Groups, function: str) -> tuple[Posterior, Observations]:
    posterior, model = model_of(x, function)
    return posterior, observations_of(Rows(model, data, groups), var)
