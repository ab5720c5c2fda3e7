"""Simplexes, ordered vectors, row conditions, and the forms of index beyond `a[g]`."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, balanced, correlated, crossed, half_normal, lkj, unbalanced


def _running_sum(steps: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], steps.cumsum()])


def sparse_shares(rng: Generator) -> Simulation:
    text = "y ~ categorical(p); simplex[6]:p ~ dirichlet(0.7)"
    p = rng.dirichlet(np.full(6, 0.7))
    return Simulation(text, {"y": 1 + rng.choice(6, 15, p=p)}, {"p": p})


def monotonic_dose(rng: Generator) -> Simulation:
    text = """
        y ~ bernoulli(p)
        logit(p) = a + b*monotonic(dose, delta)
        c(a, b) ~ normal(0, 1.5)
        delta ~ dirichlet(2)
    """
    a, b = rng.normal(0, 1.5, 2)
    delta = rng.dirichlet(np.full(4, 2))
    dose = balanced(5, 20)
    y = rng.binomial(1, expit(a + b * _running_sum(delta)[dose]))
    return Simulation(text, {"dose": dose, "y": y}, {"b": b, "a": a, "delta": delta})


def grouped_monotonic_counts(rng: Generator) -> Simulation:
    text = """
        y ~ poisson(exp(u[g] + b*monotonic(dose, delta)))
        u ~ normal(1, tau)
        tau ~ half_normal(0.7)
        b ~ normal(0, 1)
        delta ~ dirichlet(2)
    """
    tau = half_normal(rng, 0.7)
    u = rng.normal(1, tau, 15)
    b = rng.normal()
    delta = rng.dirichlet(np.full(3, 2))
    g, dose = crossed(15, 4)
    y = rng.poisson(np.exp(u[g] + b * _running_sum(delta)[dose]))
    return Simulation(text, {"g": g, "dose": dose, "y": y}, {"tau": tau, "b": b, "delta": delta, "u": u})


def increasing_rates(rng: Generator) -> Simulation:
    text = "y ~ poisson(rate[age]); rate ~ ordered(exponential(0.5))"
    rate = np.sort(rng.exponential(2, 5))
    age = balanced(5, 3)
    return Simulation(text, {"age": age, "y": rng.poisson(rate[age])}, {"rate": rate})


def grouped_instruments(rng: Generator) -> Simulation:
    text = """
        y | counted == 1 ~ poisson(exp(u[g]))
        y | counted == 0 ~ normal(u[g] + b*x, sigma)
        u ~ normal(0, tau)
        c(tau, sigma) ~ half_normal(1)
        b ~ normal(0, 1)
    """
    tau, sigma = half_normal(rng, 1, 2)
    u = rng.normal(0, tau, 20)
    b = rng.normal()
    g, counted = crossed(20, 4)
    counted = counted % 2
    x = np.where(counted, np.nan, rng.normal(size=len(g)))
    y = np.where(counted, rng.poisson(np.exp(u[g])), u[g] + b * x + rng.normal(0, sigma, len(g)))
    return Simulation(text, {"g": g, "counted": counted, "x": x, "y": y}, {"tau": tau, "sigma": sigma, "b": b, "u": u})


def correlated_treatments(rng: Generator) -> Simulation:
    text = """
        y ~ binomial(8, p)
        logit(p) = alpha[actor, treatment]
        alpha[actor, treatment] ~ multi_normal(m, Rho, tau)
        m ~ normal(0, 1)
        tau ~ half_normal(1)
        Rho ~ lkj_corr(3)
    """
    m = rng.normal(size=3)
    tau = half_normal(rng, 1, 3)
    rho = lkj(rng, 3, 3)
    alpha = m + correlated(rng, rho, tau, 10).T
    actor, treatment = crossed(10, 3)
    data = {"actor": actor, "treatment": treatment, "y": rng.binomial(8, expit(alpha[actor, treatment]))}
    return Simulation(text, data, {"tau": tau, "Rho[1,2]": rho[0, 1], "m": m, "alpha": alpha})


def rooms_in_schools(rng: Generator) -> Simulation:
    text = """
        y ~ bernoulli(p)
        logit(p) = u[school] + v[school, room] + b*Z[school] + c*mean(x, by=school)
        u ~ normal(0, tau_school)
        v ~ normal(0, tau_room)
        c(tau_school, tau_room) ~ half_normal(1)
        c(b, c) ~ normal(0, 1)
    """
    tau_school, tau_room = half_normal(rng, 1, 2)
    b, c = rng.normal(size=2)
    u = rng.normal(0, tau_school, 12)
    v = rng.normal(0, tau_room, 36)
    z = rng.normal(size=12)
    room = unbalanced(rng, 36, 5)
    school = room // 3
    x = rng.normal(size=len(room))
    means = np.bincount(school, x) / np.bincount(school)
    y = rng.binomial(1, expit((u + b * z + c * means)[school] + v[room]))
    data = {"school": school + 1, "room": room, "x": x, "y": y, "Z": z}
    return Simulation(text, data, {"tau_room": tau_room, "tau_school": tau_school, "b": b, "c": c, "u": u, "v": v})
