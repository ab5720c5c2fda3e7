"""Random models whose exact posterior is known, from a closed form or from a log-density written out here.

Sizes are spread evenly in logs, so that the bell curve runs from useless to excellent.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness.answers import Answer
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, gammaln, log_expit

from workloads.models import Model
from workloads.quadrature import POSITIVE, REAL, UNIT, LogDensity, Support, exact_moments


@dataclass(frozen=True)
class Solved(Model):
    exact: Answer | None
    """None if the quadrature did not settle."""


def _closed_form(text: str, data: dict[str, np.ndarray], names: list[str], posterior: stats.rv_continuous) -> Solved:
    return Solved(text, data, Answer(pd.Series(posterior.mean(), names), pd.Series(posterior.std(), names)))


def _integrated(text: str, data: dict[str, np.ndarray], log_density: LogDensity, **supports: Support) -> Solved:
    moments = exact_moments(log_density, list(supports.values()))
    return Solved(text, data, moments and Answer(*(pd.Series(moment, list(supports)) for moment in moments)))


def _size(rng: Generator, least: int, most: int) -> int:
    return round(np.exp(rng.uniform(np.log(least), np.log(most))))


def _total(by_row: np.ndarray) -> np.ndarray:
    return by_row.sum(axis=-1)


def _normal(x: np.ndarray, mu: np.ndarray | float, sigma: np.ndarray | float) -> np.ndarray:
    return _total(-0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma))


def proportion(rng: Generator) -> Solved:
    n = np.array([_size(rng, 3, 500)])
    k = rng.binomial(n, rng.uniform(0.02, 0.5))
    text = "k ~ binomial(n, p); p ~ beta(1.5, 1.5)"
    return _closed_form(text, {"k": k, "n": n}, ["p"], stats.beta(k + 1.5, n - k + 1.5))


def rates_of_many_groups(rng: Generator) -> Solved:
    groups, rows = _size(rng, 2, 40), _size(rng, 1, 100)
    y = rng.poisson(rng.gamma(4, 0.5, groups), (rows, groups))
    data = {"y": y.ravel(), "g": np.tile(np.arange(groups), rows)}
    posterior = stats.gamma(2 + y.sum(axis=0), scale=1 / (1 + rows))
    return _closed_form("y ~ poisson(r[g]); r[g] ~ gamma(2, 1)", data, [f"r[{g}]" for g in range(groups)], posterior)


def linear_with_many_predictors(rng: Generator) -> Solved:
    """Under flat priors, the slopes are Student's t and the variance is inverse gamma."""
    columns = _size(rng, 2, 25)
    rows = columns + _size(rng, 8, 2000)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = rng.normal(x @ rng.normal(size=columns))
    slopes, [squares], *_ = np.linalg.lstsq(x, y)
    shape = (rows - columns - 1) / 2
    variance = squares / 2 / (shape - 1)
    sigma = np.sqrt(squares / 2) * np.exp(gammaln(shape - 0.5) - gammaln(shape))
    covariance = np.diag(np.append(variance * np.diag(np.linalg.inv(x.T @ x)), variance - sigma**2))
    exact = Answer.of([*(f"w[{j + 1}]" for j in range(columns)), "sigma"], np.append(slopes, sigma), covariance)
    return Solved("y ~ normal(X @ w, sigma); w ~ flat(); sigma ~ flat()", {"y": y, "X": x}, exact)


def mean_and_sd(rng: Generator) -> Solved:
    y = rng.normal(1, 2, _size(rng, 3, 300))

    def log_density(mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return _normal(y, mu, sigma) + _normal(mu, 0, 5) - _total(0.5 * sigma)

    text = "y ~ normal(mu, sigma); mu ~ normal(0, 5); sigma ~ exponential(0.5)"
    return _integrated(text, {"y": y}, log_density, mu=REAL, sigma=POSITIVE)


def dose_response(rng: Generator) -> Solved:
    x, n = np.linspace(-1, 1, 5), np.full(5, _size(rng, 2, 200))
    k = rng.binomial(n, expit(rng.normal() + rng.uniform(0, 4) * x))

    def log_density(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        eta = a + b * x
        return _total(k * eta + n * log_expit(-eta)) + _normal(a, 0, 10) + _normal(b, 0, 10)

    text = "k ~ binomial(n, p); logit(p) = a + b*x; c(a, b) ~ normal(0, 10)"
    return _integrated(text, {"k": k, "n": n, "x": x}, log_density, a=REAL, b=REAL)


def poisson_regression(rng: Generator) -> Solved:
    x = rng.normal(size=_size(rng, 4, 150))
    y = rng.poisson(np.exp(rng.normal(-0.5, 1) + 0.5 * x))

    def log_density(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _total(y * (a + b * x) - np.exp(a + b * x)) + _normal(a, 0, 3) + _normal(b, 0, 3)

    text = "y ~ poisson(m); log(m) = a + b*x; c(a, b) ~ normal(0, 3)"
    return _integrated(text, {"y": y, "x": x}, log_density, a=REAL, b=REAL)


def zero_inflated_counts(rng: Generator) -> Solved:
    rows = _size(rng, 10, 2000)
    y = rng.poisson(rng.uniform(0.7, 4), rows) * (rng.random(rows) > 0.3)
    zeros = np.count_nonzero(y == 0)

    def log_density(p: np.ndarray, m: np.ndarray) -> np.ndarray:
        counted = (rows - zeros) * (np.log1p(-p) - m) + y.sum() * np.log(m)
        return _total(zeros * np.log(p + (1 - p) * np.exp(-m)) + counted + np.log(p * (1 - p)) - 0.5 * m)

    text = "y ~ zero_inflated_poisson(p, m); p ~ beta(2, 2); m ~ exponential(0.5)"
    return _integrated(text, {"y": y}, log_density, p=UNIT, m=POSITIVE)


def cauchy_location(rng: Generator) -> Solved:
    """With few rows it often has several modes."""
    y = 2 * rng.standard_cauchy(_size(rng, 2, 40))

    def log_density(mu: np.ndarray) -> np.ndarray:
        return _total(-np.log1p((y - mu) ** 2)) + _normal(mu, 0, 10)

    return _integrated("y ~ cauchy(mu, 1); mu ~ normal(0, 10)", {"y": y}, log_density, mu=REAL)


def product_of_two(rng: Generator) -> Solved:
    """The data know only a*b, so the posterior is a curved ridge, and sometimes two."""
    y, prior_sd = rng.normal(1, 1, _size(rng, 1, 30)), round(rng.uniform(0.15, 1), 2)

    def log_density(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _normal(y, a * b, 1) + _normal(a, 1, prior_sd) + _normal(b, 1, prior_sd)

    return _integrated(f"y ~ normal(a*b, 1); c(a, b) ~ normal(1, {prior_sd})", {"y": y}, log_density, a=REAL, b=REAL)


def saturating_growth(rng: Generator) -> Solved:
    t = np.linspace(0.2, rng.uniform(1, 6), _size(rng, 5, 80))
    y = rng.normal(2 * -np.expm1(-t), 0.25)

    def log_density(top: np.ndarray, rate: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return _normal(y, top * -np.expm1(-rate * t), sigma) + _normal(top, 2, 1) - _total(rate + sigma)

    text = "y ~ normal(top*(1 - exp(-rate*t)), sigma); top ~ normal(2, 1); c(rate, sigma) ~ exponential(1)"
    return _integrated(text, {"y": y, "t": t}, log_density, top=REAL, rate=POSITIVE, sigma=POSITIVE)


def robust_regression(rng: Generator) -> Solved:
    x = rng.normal(size=_size(rng, 5, 100))
    y = 1 + x + rng.standard_t(2, len(x))

    def log_density(a: np.ndarray, b: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        by_row = -2 * np.log1p(((y - a - b * x) / sigma) ** 2 / 3) - np.log(sigma)
        return _total(by_row) + _normal(a, 0, 3) + _normal(b, 0, 3) - _total(sigma)

    text = "y ~ student_t(3, a + b*x, sigma); c(a, b) ~ normal(0, 3); sigma ~ exponential(1)"
    return _integrated(text, {"y": y, "x": x}, log_density, a=REAL, b=REAL, sigma=POSITIVE)


KINDS: list[Callable[[Generator], Solved]] = [
    proportion,
    rates_of_many_groups,
    linear_with_many_predictors,
    mean_and_sd,
    dose_response,
    poisson_regression,
    zero_inflated_counts,
    cauchy_location,
    product_of_two,
    saturating_growth,
    robust_regression,
]
