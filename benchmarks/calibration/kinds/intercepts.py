"""One factor: few groups, tiny groups, extreme scales, and effects that are not normal."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, balanced, half_cauchy, half_normal, unbalanced


def three_groups(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[g], sigma)
        a[g] ~ normal(a_bar, tau)
        a_bar ~ normal(0, 5)
        c(tau, sigma) ~ exponential(1)
    """
    g = balanced(3, 8)
    tau, sigma = rng.exponential(1, 2)
    a_bar = rng.normal(0, 5)
    a = rng.normal(a_bar, tau, 3)
    return Simulation(
        text, {"g": g, "y": rng.normal(a[g], sigma)}, {"tau": tau, "sigma": sigma, "a_bar": a_bar, "a": a}
    )


def meta_analysis(rng: Generator) -> Simulation:
    text = """
        y ~ normal(mu + tau*z[study], se)
        z ~ normal(0, 1)
        mu ~ normal(0, 5)
        tau ~ half_cauchy(5)
    """
    se = rng.uniform(5, 18, 8)
    tau = half_cauchy(rng, 5)
    mu = rng.normal(0, 5)
    z = rng.normal(size=8)
    data = {"study": np.arange(8), "se": se, "y": rng.normal(mu + tau * z, se)}
    return Simulation(text, data, {"tau": tau, "mu": mu, "z": z})


def tiny_normal_groups(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + u[g] + b*x, sigma)
        u[g] ~ normal(0, tau)
        c(a, b) ~ normal(0, 2)
        c(tau, sigma) ~ half_normal(1)
    """
    g = unbalanced(rng, 40, 1.4)
    x = rng.normal(size=g.size)
    tau, sigma = half_normal(rng, 1, 2)
    a, b = rng.normal(0, 2, 2)
    u = rng.normal(0, tau, 40)
    data = {"g": g, "x": x, "y": rng.normal(a + u[g] + b * x, sigma)}
    return Simulation(text, data, {"tau": tau, "sigma": sigma, "a": a, "b": b, "u": u})


def _binary_answers(rng: Generator, people: int, answers: int, scale: float) -> Simulation:
    text = f"""
        y ~ bernoulli(p)
        logit(p) = a + u[person] + b*x
        u[person] ~ normal(0, tau)
        c(a, b) ~ normal(0, 1.5)
        tau ~ half_normal({scale})
    """
    person = balanced(people, answers)
    x = rng.normal(size=person.size)
    tau = half_normal(rng, scale)
    a, b = rng.normal(0, 1.5, 2)
    u = rng.normal(0, tau, people)
    data = {"person": person, "x": x, "y": rng.binomial(1, expit(a + u[person] + b * x))}
    return Simulation(text, data, {"tau": tau, "a": a, "b": b, "u": u})


def binary_pairs(rng: Generator) -> Simulation:
    return _binary_answers(rng, people=60, answers=2, scale=1.5)


def binary_large_scale(rng: Generator) -> Simulation:
    return _binary_answers(rng, people=40, answers=4, scale=6)


def binary_near_zero_scale(rng: Generator) -> Simulation:
    return _binary_answers(rng, people=15, answers=10, scale=0.05)


def tadpoles(rng: Generator) -> Simulation:
    text = """
        alive ~ binomial(n, p)
        logit(p) = a[tank]
        a[tank] ~ normal(a_bar, tau)
        a_bar ~ normal(0, 1.5)
        tau ~ exponential(1)
    """
    n = np.repeat([5, 10, 35], 10)
    tau = rng.exponential(1)
    a_bar = rng.normal(0, 1.5)
    a = rng.normal(a_bar, tau, 30)
    data = {"tank": np.arange(30), "n": n, "alive": rng.binomial(n, expit(a))}
    return Simulation(text, data, {"tau": tau, "a_bar": a_bar, "a": a})


def rare_counts(rng: Generator) -> Simulation:
    text = """
        cases ~ poisson(rate)
        log(rate) = log(exposure) + a + tau*z[area]
        z ~ normal(0, 1)
        a ~ normal(-1, 1.5)
        tau ~ half_normal(1.5)
    """
    exposure = rng.lognormal(0, 1, 40)
    tau = half_normal(rng, 1.5)
    a = rng.normal(-1, 1.5)
    z = rng.normal(size=40)
    data = {"area": np.arange(40), "exposure": exposure, "cases": rng.poisson(exposure * np.exp(a + tau * z))}
    return Simulation(text, data, {"tau": tau, "a": a, "z": z})


def large_units(rng: Generator) -> Simulation:
    text = """
        income ~ normal(a[region] + b*age, sigma)
        a[region] ~ normal(a_bar, tau)
        a_bar ~ normal(40000, 20000)
        b ~ normal(0, 500)
        c(tau, sigma) ~ half_cauchy(5000)
    """
    region = unbalanced(rng, 10, 8)
    age = rng.uniform(20, 65, region.size)
    tau, sigma = half_cauchy(rng, 5000, 2)
    a_bar = rng.normal(40000, 20000)
    b = rng.normal(0, 500)
    a = rng.normal(a_bar, tau, 10)
    data = {"region": region, "age": age, "income": rng.normal(a[region] + b * age, sigma)}
    return Simulation(text, data, {"tau": tau, "sigma": sigma, "a_bar": a_bar, "b": b, "a": a})


def beta_effects(rng: Generator) -> Simulation:
    text = """
        hits ~ binomial(n, p[player])
        p[player] ~ beta2(p_bar, theta)
        p_bar ~ beta(6, 6)
        theta ~ gamma(4, 0.3)
    """
    n = rng.integers(3, 60, 20)
    theta = rng.gamma(4, 1 / 0.3)
    p_bar = rng.beta(6, 6)
    p = rng.beta(p_bar * theta, (1 - p_bar) * theta, 20)
    data = {"player": np.arange(20), "n": n, "hits": rng.binomial(n, p)}
    return Simulation(text, data, {"theta": theta, "p_bar": p_bar, "p": p})


def gamma_effects(rng: Generator) -> Simulation:
    text = """
        failures ~ poisson(rate[pump]*hours)
        rate[pump] ~ gamma(shape, beta)
        shape ~ lognormal(0.5, 0.5)
        beta ~ gamma(2, 1)
    """
    hours = rng.lognormal(1, 1.2, 12)
    shape = rng.lognormal(0.5, 0.5)
    beta = rng.gamma(2)
    rate = rng.gamma(shape, 1 / beta, 12)
    data = {"pump": np.arange(12), "hours": hours, "failures": rng.poisson(rate * hours)}
    return Simulation(text, data, {"shape": shape, "beta": beta, "rate": rate})


def heavy_tailed_effects(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[g], sigma)
        a[g] ~ student_t(3, a_bar, tau)
        a_bar ~ normal(0, 3)
        c(tau, sigma) ~ exponential(1)
    """
    g = unbalanced(rng, 20, 4)
    tau, sigma = rng.exponential(1, 2)
    a_bar = rng.normal(0, 3)
    a = a_bar + tau * rng.standard_t(3, 20)
    return Simulation(
        text, {"g": g, "y": rng.normal(a[g], sigma)}, {"tau": tau, "sigma": sigma, "a_bar": a_bar, "a": a}
    )


def heavy_tailed_noise(rng: Generator) -> Simulation:
    text = """
        y ~ student_t(2, a[g] + b*x, sigma)
        a[g] ~ normal(a_bar, tau)
        c(a_bar, b) ~ normal(0, 2)
        c(tau, sigma) ~ exponential(1)
    """
    g = balanced(15, 4)
    x = rng.normal(size=g.size)
    tau, sigma = rng.exponential(1, 2)
    a_bar, b = rng.normal(0, 2, 2)
    a = rng.normal(a_bar, tau, 15)
    data = {"g": g, "x": x, "y": a[g] + b * x + sigma * rng.standard_t(2, g.size)}
    return Simulation(text, data, {"tau": tau, "sigma": sigma, "a_bar": a_bar, "b": b, "a": a})


def scale_for_each_group(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a[g], s[g])
        a[g] ~ normal(a_bar, tau)
        a_bar ~ normal(0, 5)
        c(tau, s) ~ exponential(1)
    """
    g = balanced(10, 5)
    tau = rng.exponential(1)
    s = rng.exponential(1, 10)
    a_bar = rng.normal(0, 5)
    a = rng.normal(a_bar, tau, 10)
    return Simulation(text, {"g": g, "y": rng.normal(a[g], s[g])}, {"tau": tau, "s": s, "a_bar": a_bar, "a": a})


def pooled_scales(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + u[g], sigma)
        log(sigma) = s + v[g]
        u[g] ~ normal(0, tau)
        v[g] ~ normal(0, omega)
        c(a, s) ~ normal(0, 1)
        c(tau, omega) ~ half_normal(0.7)
    """
    g = unbalanced(rng, 15, 6)
    tau, omega = half_normal(rng, 0.7, 2)
    a, s = rng.normal(size=2)
    u = rng.normal(0, tau, 15)
    v = rng.normal(0, omega, 15)
    data = {"g": g, "y": rng.normal(a + u[g], np.exp(s + v[g]))}
    return Simulation(text, data, {"tau": tau, "omega": omega, "a": a, "s": s, "u": u, "v": v})


def overdispersed_counts(rng: Generator) -> Simulation:
    text = """
        y ~ gamma_poisson(mu, phi)
        log(mu) = a + u[site] + b*x
        u[site] ~ normal(0, tau)
        c(a, b) ~ normal(0.5, 0.7)
        tau ~ half_normal(1)
        phi ~ gamma(2, 0.5)
    """
    site = unbalanced(rng, 12, 7)
    x = rng.normal(size=site.size)
    tau = half_normal(rng, 1)
    phi = rng.gamma(2, 2)
    a, b = rng.normal(0.5, 0.7, 2)
    u = rng.normal(0, tau, 12)
    y = rng.poisson(rng.gamma(phi, np.exp(a + u[site] + b * x) / phi))
    return Simulation(text, {"site": site, "x": x, "y": y}, {"tau": tau, "phi": phi, "a": a, "b": b, "u": u})


def zero_inflated_counts(rng: Generator) -> Simulation:
    text = """
        y ~ zero_inflated_poisson(p, rate)
        log(rate) = a + u[site]
        u[site] ~ normal(0, tau)
        a ~ normal(1, 1)
        p ~ beta(2, 4)
        tau ~ half_normal(1)
    """
    site = balanced(15, 6)
    tau = half_normal(rng, 1)
    p = rng.beta(2, 4)
    a = rng.normal(1, 1)
    u = rng.normal(0, tau, 15)
    y = np.where(rng.random(site.size) < p, 0, rng.poisson(np.exp(a + u[site])))
    return Simulation(text, {"site": site, "y": y}, {"tau": tau, "p": p, "a": a, "u": u})
