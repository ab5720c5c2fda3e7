"""Censoring and mixtures, against the packages that were written for them."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from contestants import with_quappy
from contestants.with_r import survival_model
from harness.answers import Answer, Gap
from harness.contest import Comparison, Contestant, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from workloads.models import Model

ROWS = 500_000
PREDICTORS = 5
INTRODUCTION = """\
quappy goes from text and a DataFrame to the covariance, with no start values. `survreg` is timed once, after a small
fit. scikit-learn's `GaussianMixture` gives no covariance. Its default tolerance stops short of the answer, so the rival
is its loosest setting that comes within 0.1 sd of quappy's."""

QUAPPY = with_quappy.entry(with_quappy.first_fit)
SLOPES = [f"b{k}" for k in range(PREDICTORS)]


def censored_lifetimes(rows: int) -> Model:
    """About two in five are censored."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, PREDICTORS))
    lifetime = np.exp(3 + x @ np.linspace(-0.4, 0.4, PREDICTORS)) * rng.weibull(1.5, rows)
    followed = rng.exponential(35, rows)
    data = pd.DataFrame(x, columns=[f"x{k}" for k in range(PREDICTORS)])
    data = data.assign(time=np.minimum(lifetime, followed), died=(lifetime < followed).astype(int))
    text = f"""
        time ~ censored(weibull(shape, scale), right=(died == 0))
        log(scale) = a + {" + ".join(f"b{k}*x{k}" for k in range(PREDICTORS))}
        c(a, {", ".join(SLOPES)}) ~ normal(0, 10)
        shape ~ lognormal(0, 1)
    """
    return Model(text, data)


def two_normals(rows: int) -> Model:
    """The means are three sds apart."""
    rng = np.random.default_rng(1)
    y = np.where(rng.random(rows) < 0.35, rng.normal(-1, 0.8, rows), rng.normal(2, 1.2, rows))
    text = """
        y ~ mixture(p, normal(m1, s1), normal(m2, s2))
        c(m1, m2) ~ normal(0, 10)
        c(s1, s2) ~ exponential(1)
        p ~ beta(2, 2)
    """
    return Model(text, pd.DataFrame({"y": y}))


def _gaussian_mixture(tolerance: float, model: Model) -> Measurement:
    from sklearn.mixture import GaussianMixture

    def read(fitted: Any) -> Answer:
        order = fitted.means_[:, 0].argsort()
        estimates = [fitted.weights_[order[0]], *fitted.means_[order, 0], *np.sqrt(fitted.covariances_[order])]
        return Answer.of(["p", "m1", "m2", "s1", "s2"], estimates)

    estimator = GaussianMixture(2, covariance_type="spherical", tol=tolerance, max_iter=1000, random_state=0)
    return measure(partial(estimator.fit, np.asarray(model.data["y"])[:, None]), read)


def rows(options: Options) -> list[Row]:
    formula = "Surv(time, died) ~ " + " + ".join(f"x{k}" for k in range(PREDICTORS))
    survreg = survival_model(f"survreg({formula}, data = d)", ["a", *SLOPES, "shape"])
    mixtures = [
        Contestant("scikit-learn", partial(_gaussian_mixture, tolerance), f"tol={tolerance:g}", needs="scikit-learn")
        for tolerance in (1e-3, 1e-8, 1e-9)
    ]
    return [
        Row("Censored Weibull, 5e5 x 5", partial(censored_lifetimes, ROWS), [QUAPPY, survreg], [Comparison(2)]),
        Row(
            "Two normals, 5e5 rows",
            partial(two_normals, ROWS),
            [QUAPPY, *mixtures],
            [Comparison(2)],
            tolerance=Gap(mean=0.1, sd=None),
        ),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
