"""Simulated regressions, each as quappy's text and as the arrays that its peers prefer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from workloads.models import Model

PHI = 3.0
LIKELIHOODS = {
    "normal": "y ~ normal(mu, sigma); sigma ~ exponential(1); mu",
    "binomial": "y ~ bernoulli(p); logit(p)",
    "poisson": "y ~ poisson(lambda); log(lambda)",
    "gamma_poisson": "y ~ gamma_poisson(mu, phi); phi ~ exponential(0.1); log(mu)",
}


@dataclass(frozen=True)
class Regression(Model):
    """An intercept and slopes under zero-mean normal priors. A normal outcome's sigma is exponential(1)."""

    family: str
    names: list[str]
    """Of the intercept and the slopes."""
    x: np.ndarray
    y: np.ndarray
    prior_sd: float | np.ndarray = 10.0
    trials: np.ndarray | None = None
    formula: str = ""

    def design(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.x)), self.x])


@dataclass(frozen=True)
class Labelled(Model):
    """A logistic regression with one slope and an intercept for each label, all under the same prior."""

    names: list[str]
    prior_sd: float


def true_coefficients(predictors: int) -> np.ndarray:
    """The intercept, and slopes that give the linear predictor the same spread however many they are."""
    return np.append(0.5, np.linspace(-1, 1, predictors) / np.sqrt(predictors))


def coefficient_names(predictors: int) -> list[str]:
    return ["a", *(f"b{j}" for j in range(1, predictors + 1))]


def in_columns(family: str, rows: int, predictors: int = 10) -> Regression:
    x, y = _simulate(family, rows, predictors)
    names, columns = coefficient_names(predictors), [f"x{j}" for j in range(1, predictors + 1)]
    terms = " + ".join(f"{slope}*{column}" for slope, column in zip(names[1:], columns, strict=True))
    text = f"{LIKELIHOODS[family]} = a + {terms}; c({', '.join(names)}) ~ normal(0, 10)"
    return Regression(text, pd.DataFrame({"y": y, **dict(zip(columns, x.T, strict=True))}), family, names, x, y)


def in_a_matrix(family: str, rows: int, predictors: int) -> Regression:
    x, y = _simulate(family, rows, predictors)
    text = f"{LIKELIHOODS[family]} = a + X @ w; a ~ normal(0, 10); w ~ normal(0, 10)"
    return Regression(text, {"y": y, "X": x}, family, ["a", *(f"w[{j}]" for j in range(1, predictors + 1))], x, y)


def with_labels(rows: int, labels: int) -> Labelled:
    text = "y ~ bernoulli(p); logit(p) = a[g] + b*x; a[g] ~ normal(0, 1.5); b ~ normal(0, 1.5)"
    return Labelled(text, grouped_trials(rows, labels), [*(f"a[{label}]" for label in range(labels)), "b"], 1.5)


GROUPED_TRUTH = pd.Series({"a_bar": -0.5, "b": 0.8, "sigma": 1.0})


def grouped_trials(rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    a_bar, b, sigma = GROUPED_TRUTH
    g, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    return pd.DataFrame({"y": rng.binomial(1, expit(rng.normal(a_bar, sigma, groups)[g] + b * x)), "x": x, "g": g})


def decay(rows: int) -> Model:
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, rows)
    text = """
        y ~ normal(base + height*exp(-rate*t), sigma)
        c(base, height) ~ normal(0, 10)
        c(rate, sigma) ~ exponential(1)
    """
    return Model(text, pd.DataFrame({"t": t, "y": rng.normal(2 + 5 * np.exp(-0.4 * t), 0.5)}))


def _simulate(family: str, rows: int, predictors: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, predictors))
    # Real predictors are correlated. Independent ones would make every gradient method as good as Newton's.
    x += 0.5 * rng.normal(size=(rows, 1))
    truth = true_coefficients(predictors)
    eta = truth[0] + x @ truth[1:]
    outcomes = {
        "normal": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "gamma_poisson": lambda: rng.poisson(rng.gamma(PHI, np.exp(eta) / PHI)),
    }
    return x, outcomes[family]()
