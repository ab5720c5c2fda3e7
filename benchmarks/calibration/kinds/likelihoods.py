"""Censoring, truncation, weights, extra zeros and mixtures: alone, and beside group effects."""

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, balanced, half_normal, unbalanced


def censored_weibull(rng: Generator) -> Simulation:
    text = """
        time ~ censored(weibull(shape, exp(a + b*x)), right = died == 0)
        c(a, b) ~ normal(0, 1)
        shape ~ lognormal(0, 0.5)
    """
    shape = rng.lognormal(0, 0.5)
    a, b = rng.normal(size=2)
    x = rng.normal(size=60)
    lifetime = np.exp(a + b * x) * rng.weibull(shape, 60)
    followed = rng.exponential(2, 60)
    data = {"x": x, "time": np.minimum(lifetime, followed), "died": lifetime < followed}
    return Simulation(text, data, {"shape": shape, "a": a, "b": b})


def gamma_in_intervals(rng: Generator) -> Simulation:
    text = """
        low ~ censored(gamma(shape, shape/exp(a)), until = high)
        a ~ normal(1, 0.5)
        shape ~ lognormal(1, 0.5)
    """
    shape = rng.lognormal(1, 0.5)
    a = rng.normal(1, 0.5)
    low = np.minimum(np.floor(rng.gamma(shape, np.exp(a) / shape, 80)), 6)
    return Simulation(text, {"low": low, "high": np.where(low == 6, np.inf, low + 1)}, {"shape": shape, "a": a})


def truncated_normal(rng: Generator) -> Simulation:
    text = """
        y ~ truncated(normal(a + b*x, sigma), lower = 0)
        c(a, b) ~ normal(0, 1)
        sigma ~ half_normal(1, 0.5)
    """
    sigma = stats.truncnorm.rvs(-2, np.inf, 1, 0.5, random_state=rng)
    a, b = rng.normal(size=2)
    x = rng.normal(size=80)
    y = stats.truncnorm.rvs(-(a + b * x) / sigma, np.inf, a + b * x, sigma, random_state=rng)
    return Simulation(text, {"x": x, "y": y}, {"sigma": sigma, "a": a, "b": b})


def _positive_counts(rng: Generator, rate: np.ndarray) -> np.ndarray:
    return stats.poisson.isf(rng.random(len(rate)) * stats.poisson.sf(0, rate), rate)


def hurdle_counts(rng: Generator) -> Simulation:
    text = """
        y ~ hurdle(inv_logit(z), poisson(exp(a + b*x)))
        c(z, a) ~ normal(0, 1)
        b ~ normal(0, 0.5)
    """
    z, a = rng.normal(size=2)
    b = rng.normal(0, 0.5)
    x = rng.normal(size=80)
    y = np.where(rng.random(80) < expit(z), 0, _positive_counts(rng, np.exp(a + b * x)))
    return Simulation(text, {"x": x, "y": y}, {"z": z, "a": a, "b": b})


def two_normals(rng: Generator) -> Simulation:
    text = """
        y ~ mixture(p, normal(mu[1], sigma[1]), normal(mu[2], sigma[2]))
        mu ~ ordered(normal(0, 4))
        sigma ~ lognormal(0, 0.3)
        p ~ beta(4, 4)
    """
    sigma = rng.lognormal(0, 0.3, 2)
    mu = np.sort(rng.normal(0, 4, 2))
    p = rng.beta(4, 4)
    component = (rng.random(150) >= p).astype(int)
    return Simulation(text, {"y": rng.normal(mu[component], sigma[component])}, {"sigma": sigma, "mu": mu, "p": p})


def three_rates(rng: Generator) -> Simulation:
    text = """
        y ~ mixture(w, poisson(exp(a[1])), poisson(exp(a[2])), poisson(exp(a[3])))
        a ~ ordered(normal(2.5, 1.5))
        w ~ dirichlet(4)
    """
    a = np.sort(rng.normal(2.5, 1.5, 3))
    w = rng.dirichlet([4, 4, 4])
    return Simulation(text, {"y": rng.poisson(np.exp(a)[rng.choice(3, 200, p=w)])}, {"a": a, "w": w})


def frailty(rng: Generator) -> Simulation:
    text = """
        time ~ censored(weibull(shape, exp(a + u[g])), right = died == 0)
        u[g] ~ normal(0, tau)
        a ~ normal(0, 1)
        tau ~ half_normal(1)
        shape ~ lognormal(0, 0.3)
    """
    tau = half_normal(rng, 1)
    shape = rng.lognormal(0, 0.3)
    a = rng.normal()
    u = rng.normal(0, tau, 25)
    g = unbalanced(rng, 25, 4)
    lifetime = np.exp(a + u[g]) * rng.weibull(shape, len(g))
    data = {"g": g, "time": np.minimum(lifetime, 2), "died": lifetime < 2}
    return Simulation(text, data, {"tau": tau, "shape": shape, "a": a, "u": u})


def grouped_tobit(rng: Generator) -> Simulation:
    text = """
        y ~ censored(normal(a + u[g], sigma), left = y == 0)
        u[g] ~ normal(0, tau)
        a ~ normal(0.5, 0.5)
        tau ~ half_normal(1)
        sigma ~ lognormal(0, 0.3)
    """
    tau = half_normal(rng, 1)
    sigma = rng.lognormal(0, 0.3)
    a = rng.normal(0.5, 0.5)
    u = rng.normal(0, tau, 20)
    g = balanced(20, 5)
    data = {"g": g, "y": np.maximum(rng.normal(a + u[g], sigma), 0)}
    return Simulation(text, data, {"tau": tau, "sigma": sigma, "a": a, "u": u})


def grouped_truncated_counts(rng: Generator) -> Simulation:
    text = """
        y ~ truncated(poisson(exp(a + u[g])), lower = 1)
        u[g] ~ normal(0, tau)
        a ~ normal(0.5, 0.5)
        tau ~ half_normal(0.7)
    """
    tau = half_normal(rng, 0.7)
    a = rng.normal(0.5, 0.5)
    u = rng.normal(0, tau, 20)
    g = unbalanced(rng, 20, 5)
    return Simulation(text, {"g": g, "y": _positive_counts(rng, np.exp(a + u[g]))}, {"tau": tau, "a": a, "u": u})


def grouped_weights(rng: Generator) -> Simulation:
    text = """
        y ~ weighted(bernoulli(inv_logit(a + u[g])), n)
        u[g] ~ normal(0, tau)
        a ~ normal(0, 1)
        tau ~ half_normal(1)
    """
    tau = half_normal(rng, 1)
    a = rng.normal()
    u = rng.normal(0, tau, 20)
    ones = rng.binomial(8, expit(a + u))
    data = {"g": balanced(20, 2), "y": np.tile([1, 0], 20), "n": np.column_stack([ones, 8 - ones]).ravel()}
    return Simulation(text, data, {"tau": tau, "a": a, "u": u})


def grouped_extra_zeros(rng: Generator) -> Simulation:
    text = """
        y ~ zero_inflated(p, gamma_poisson(exp(a + u[g]), phi))
        u[g] ~ normal(0, tau)
        a ~ normal(1.5, 0.5)
        tau ~ half_normal(0.7)
        phi ~ lognormal(1, 0.5)
        p ~ beta(3, 6)
    """
    tau = half_normal(rng, 0.7)
    phi = rng.lognormal(1, 0.5)
    a = rng.normal(1.5, 0.5)
    p = rng.beta(3, 6)
    u = rng.normal(0, tau, 15)
    g = balanced(15, 8)
    y = np.where(rng.random(len(g)) < p, 0, rng.poisson(rng.gamma(phi, np.exp(a + u[g]) / phi)))
    return Simulation(text, {"g": g, "y": y}, {"tau": tau, "phi": phi, "a": a, "p": p, "u": u})


def grouped_outliers(rng: Generator) -> Simulation:
    text = """
        y ~ mixture(p, normal(0, 10), normal(a + u[g], sigma))
        u[g] ~ normal(0, tau)
        a ~ normal(0, 1)
        tau ~ half_normal(1)
        sigma ~ lognormal(-0.5, 0.3)
        p ~ beta(2, 15)
    """
    tau = half_normal(rng, 1)
    sigma = rng.lognormal(-0.5, 0.3)
    a = rng.normal()
    p = rng.beta(2, 15)
    u = rng.normal(0, tau, 15)
    g = balanced(15, 8)
    y = np.where(rng.random(len(g)) < p, rng.normal(0, 10, len(g)), rng.normal(a + u[g], sigma))
    return Simulation(text, {"g": g, "y": y}, {"tau": tau, "sigma": sigma, "a": a, "p": p, "u": u})
