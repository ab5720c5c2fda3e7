"""Imputation: gaps in amounts and in categories, in several columns, and beside group effects."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.calibration.simulation import Simulation, correlated, half_normal, lkj, unbalanced

_IMPUTE = {"missing": "impute"}


def _gaps(rng: Generator, rows: int, share: float) -> np.ndarray:
    return rng.permutation(rows) < share * rows


def _hidden(values: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    return np.where(is_gap, np.nan, values)


def one_predictor(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + b*x, sigma)
        x ~ normal(nu, tau)
        c(a, b, nu) ~ normal(0, 1)
        c(sigma, tau) ~ exponential(1)
    """
    a, b, nu = rng.normal(size=3)
    sigma, tau = rng.exponential(1, 2)
    x = rng.normal(nu, tau, 30)
    y = rng.normal(a + b * x, sigma)
    is_gap = y > np.quantile(y, 0.65)  # At random, given the outcome.
    truth = {"sigma": sigma, "tau": tau, "a": a, "b": b, "nu": nu, "x_impute": x[is_gap]}
    return Simulation(text, {"y": y, "x": _hidden(x, is_gap)}, truth, _IMPUTE)


def correlated_predictors(rng: Generator) -> Simulation:
    text = """
        y ~ bernoulli(inv_logit(a + b*x + c*z))
        c(x, z) ~ multi_normal(0, Rho, tau)
        c(a, b, c) ~ normal(0, 1)
        tau ~ lognormal(0, 0.5)
        Rho ~ lkj_corr(2)
    """
    a, b, c = rng.normal(size=3)
    tau = rng.lognormal(0, 0.5, 2)
    rho = lkj(rng, 2, 2)
    x, z = correlated(rng, rho, tau, 80)
    in_x = _gaps(rng, 80, 0.3)
    in_z = _gaps(rng, 80, 0.2)
    data = {"y": rng.binomial(1, expit(a + b * x + c * z)), "x": _hidden(x, in_x), "z": _hidden(z, in_z)}
    truth = {"tau": tau, "Rho[1,2]": rho[0, 1], "b": b, "c": c, "x_impute": x[in_x], "z_impute": z[in_z]}
    return Simulation(text, data, truth, _IMPUTE)


def positive_predictor(rng: Generator) -> Simulation:
    text = """
        y ~ poisson(exp(a + b*log(x)))
        x ~ gamma(2, rate)
        a ~ normal(1, 0.5)
        b ~ normal(0, 0.7)
        rate ~ lognormal(0, 0.5)
    """
    a = rng.normal(1, 0.5)
    b = rng.normal(0, 0.7)
    rate = rng.lognormal(0, 0.5)
    x = rng.gamma(2, 1 / rate, 50)
    is_gap = _gaps(rng, 50, 0.4)
    data = {"y": rng.poisson(np.exp(a) * x**b), "x": _hidden(x, is_gap)}
    return Simulation(text, data, {"rate": rate, "a": a, "b": b, "x_impute": x[is_gap]}, _IMPUTE)


def beside_group_effects(rng: Generator) -> Simulation:
    text = """
        y ~ normal(u[g] + b*x + c*smoker, sigma)
        x ~ normal(smoker, 1)
        smoker ~ bernoulli(p)
        u ~ normal(0, tau)
        c(b, c) ~ normal(0, 1)
        sigma ~ lognormal(0, 0.5)
        tau ~ half_normal(1)
        p ~ beta(2, 2)
    """
    g = unbalanced(rng, 15, 6)
    b, c = rng.normal(size=2)
    sigma = rng.lognormal(0, 0.5)
    tau = half_normal(rng, 1)
    p = rng.beta(2, 2)
    u = rng.normal(0, tau, 15)
    smoker = rng.binomial(1, p, len(g))
    x = rng.normal(smoker)
    in_x = _gaps(rng, len(g), 0.25)
    data = {"g": g, "y": rng.normal(u[g] + b * x + c * smoker, sigma), "x": _hidden(x, in_x)}
    data["smoker"] = _hidden(smoker, _gaps(rng, len(g), 0.25))
    return Simulation(
        text, data, {"tau": tau, "sigma": sigma, "b": b, "c": c, "p": p, "u": u, "x_impute": x[in_x]}, _IMPUTE
    )


def category_as_index(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[kind], sigma)
        kind ~ categorical(softmax(0, s2, s3))
        a ~ normal(0, 2)
        c(s2, s3) ~ normal(0, 0.4)
        sigma ~ exponential(1)
    """
    a = rng.normal(0, 2, 3)
    s2, s3 = rng.normal(0, 0.4, 2)
    sigma = rng.exponential(1)
    kind = rng.choice(3, 120, p=softmax([0, s2, s3]))
    data = {"y": rng.normal(a[kind], sigma), "kind": _hidden(kind, _gaps(rng, 120, 0.5))}
    return Simulation(text, data, {"sigma": sigma, "a": a, "s2": s2, "s3": s3}, _IMPUTE)
