"""scikit-learn and glum, which share an interface. Neither is asked for a covariance.

Their default tolerances can stop short of the answer, and a tight one wastes time, so several are tried.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from harness.answers import Answer
from harness.contest import Contestant, Role
from harness.timing import Measurement, measure
from scipy import sparse
from workloads.regressions import PHI, Labelled, Regression

Settings = Sequence[tuple[str, float]]
"""Solvers, each with a tolerance."""

SKLEARN_SETTINGS = (("newton-cholesky", 1e-4), ("lbfgs", 1e-4), ("lbfgs", 1e-5))
GLUM_SETTINGS = (("irls-ls", 1e-3), ("irls-ls", 1e-4), ("lbfgs", 1e-4), ("lbfgs", 1e-5))


def _measure(estimator: Any, x: Any, y: np.ndarray, names: list[str]) -> Measurement:
    def read(fitted: Any) -> Answer:
        intercept = np.ravel(fitted.intercept_) if fitted.fit_intercept else []
        return Answer.of(names, np.append(intercept, fitted.coef_))

    return measure(partial(estimator.fit, x, y.astype(float)), read)


def _sklearn(solver: str, tolerance: float, model: Regression) -> Measurement:
    from sklearn import linear_model, set_config

    set_config(assume_finite=True)
    precision = model.prior_sd**-2
    kinds = {
        "normal": partial(linear_model.Ridge, alpha=precision),
        "binomial": partial(linear_model.LogisticRegression, C=1 / precision),
        "poisson": partial(linear_model.PoissonRegressor, alpha=precision / len(model.y)),
    }
    return _measure(kinds[model.family](solver=solver, tol=tolerance), model.x, model.y, model.names)


def _glum(solver: str, tolerance: float, model: Regression) -> Measurement:
    from glum import GeneralizedLinearRegressor, NegativeBinomialDistribution

    family = NegativeBinomialDistribution(1 / PHI) if model.family == "gamma_poisson" else model.family
    estimator = GeneralizedLinearRegressor(family=family, alpha=0, solver=solver, gradient_tol=tolerance)
    return _measure(estimator, np.asfortranarray(model.x), model.y, model.names)


def _sklearn_labelled(solver: str, tolerance: float, model: Labelled) -> Measurement:
    from sklearn.linear_model import LogisticRegression

    g, x, y = (model.data[column].to_numpy() for column in "gxy")
    indicators = sparse.csr_matrix((np.ones(len(g)), (np.arange(len(g)), g)))
    estimator = LogisticRegression(
        C=model.prior_sd**2, fit_intercept=False, solver=solver, tol=tolerance, max_iter=1000
    )
    return _measure(estimator, sparse.hstack([indicators, x[:, None]], format="csr"), y, model.names)


def _glum_labelled(solver: str, tolerance: float, model: Labelled) -> Measurement:
    import tabmat
    from glum import GeneralizedLinearRegressor

    y = model.data["y"].to_numpy()
    estimator = GeneralizedLinearRegressor(
        family="binomial",
        alpha=model.prior_sd**-2 / len(y),
        fit_intercept=False,
        solver=solver,
        gradient_tol=tolerance,
        max_iter=1000,
    )
    return _measure(estimator, tabmat.from_df(model.data[["g", "x"]].astype({"g": "category"})), y, model.names)


def _entries(name: str, run: Callable[..., Measurement], settings: Settings, **fields: Any) -> list[Contestant]:
    return [
        Contestant(name, partial(run, solver, tolerance), f"{solver}, {tolerance:.0e}", needs=name, **fields)
        for solver, tolerance in settings
    ]


def on_arrays(family: str) -> list[Contestant]:
    if family == "gamma_poisson":
        # glum cannot estimate phi. Told its true value, it has an easier task.
        run = partial(_glum, *GLUM_SETTINGS[1])
        return [Contestant("glum, given phi", run, GLUM_SETTINGS[1][0], Role.YARDSTICK, "glum")]
    sklearn_settings = (("cholesky", 1e-4), ("lsqr", 1e-6)) if family == "normal" else SKLEARN_SETTINGS
    return _entries("scikit-learn", _sklearn, sklearn_settings) + _entries("glum", _glum, GLUM_SETTINGS)


def on_labels() -> list[Contestant]:
    """Solvers that factor the Hessian are left out: they make it dense, and it has 1e8 cells."""
    return [
        *_entries("scikit-learn", _sklearn_labelled, (("newton-cg", 1e-6), ("newton-cg", 1e-7), ("lbfgs", 1e-7))),
        *_entries("glum", _glum_labelled, (("lbfgs", 1e-7),)),
    ]
