"""statsmodels, by formulas on small data and by arrays on large. It gives covariances."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer, Gap
from harness.contest import Contestant
from harness.timing import Measurement, measure
from workloads.models import renamed
from workloads.regressions import Regression

# It has no priors, and on 50 rows they matter.
WITHOUT_PRIORS = Gap(mean=0.6, sd=0.25)
METHODS = {
    "normal": ("pinv",),
    "binomial": ("newton", "lbfgs"),
    "poisson": ("newton", "lbfgs"),
    "gamma_poisson": ("newton", "bfgs"),
}

_entry = partial(Contestant, "statsmodels", needs="statsmodels")


def _fit_formula(family: str, formula: str, data: pd.DataFrame) -> Any:
    from statsmodels.formula.api import glm, ols
    from statsmodels.genmod.families import Binomial

    return (ols(formula, data) if family == "normal" else glm(formula, data, family=Binomial())).fit()


def _measure_formula(model: Regression) -> Measurement:
    def fit(formula: str, data: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
        result = _fit_formula(model.family, formula, data)
        return result.params, result.cov_params()

    fresh = partial(renamed, model.formula, model.data)
    fit(*fresh())
    return measure(fit, lambda peak: Answer.of(model.names, *peak), fresh=fresh)


def _measure_prediction(model: Regression) -> Measurement:
    result, row = _fit_formula(model.family, model.formula, model.data), model.data.head(1)
    trials = 1 if model.trials is None else model.trials[0]  # It predicts a proportion, and quappy a count.
    return measure(
        lambda: result.get_prediction(row).summary_frame(alpha=0.11),
        lambda frame: Answer.of(["prediction"], trials * frame["mean"], (trials * frame[["mean_se"]]) ** 2),
    )


def _measure_arrays(method: str, model: Regression) -> Measurement:
    import statsmodels.api as sm

    kinds = {"normal": sm.OLS, "binomial": sm.Logit, "poisson": sm.Poisson, "gamma_poisson": sm.NegativeBinomial}
    design, y = np.asfortranarray(model.design()), model.y.astype(float)
    is_linear = model.family == "normal"
    # Both checks cost a decomposition of the design.
    unchecked = {"hasconst": True} if is_linear else {"check_rank": False}
    search = {} if is_linear else {"disp": False, "maxiter": 200}

    def fit() -> tuple[np.ndarray, np.ndarray]:
        result = kinds[model.family](y, design, **unchecked).fit(method=method, **search)
        return result.params, result.cov_params()

    return measure(fit, lambda peak: Answer.of(model.names, *peak))


FORMULA = _entry(_measure_formula, "formula", tolerance=WITHOUT_PRIORS)
PREDICTION = _entry(_measure_prediction, "get_prediction", tolerance=WITHOUT_PRIORS)


def on_arrays(family: str) -> list[Contestant]:
    return [_entry(partial(_measure_arrays, method), method) for method in METHODS[family]]
