"""Nonlinear curves whose parameters vary by group."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, crossed, half_normal


def logistic_growth(rng: Generator) -> Simulation:
    text = """
        size ~ normal(top[tree]*inv_logit((age - middle)/width), sigma)
        top[tree] ~ normal(top_bar, tau)
        top_bar ~ normal(200, 30)
        middle ~ normal(7, 1.5)
        width ~ lognormal(1, 0.3)
        tau ~ half_normal(30)
        sigma ~ half_normal(10)
    """
    tree, visit = crossed(5, 7)
    age = 1 + 2.5 * visit
    tau = half_normal(rng, 30)
    sigma = half_normal(rng, 10)
    top_bar = rng.normal(200, 30)
    middle = rng.normal(7, 1.5)
    width = rng.lognormal(1, 0.3)
    top = rng.normal(top_bar, tau, 5)
    data = {"tree": tree, "age": age, "size": rng.normal(top[tree] * expit((age - middle) / width), sigma)}
    return Simulation(
        text, data, {"tau": tau, "sigma": sigma, "top_bar": top_bar, "middle": middle, "width": width, "top": top}
    )


def exponential_decay(rng: Generator) -> Simulation:
    text = """
        level ~ normal(exp(a + u[patient])*exp(-exp(k + v[patient])*hours), sigma)
        u[patient] ~ normal(0, tau_u)
        v[patient] ~ normal(0, tau_v)
        a ~ normal(2, 0.5)
        k ~ normal(-1, 0.7)
        c(tau_u, tau_v, sigma) ~ half_normal(0.5)
    """
    patient, visit = crossed(10, 5)
    hours = np.array([0.5, 1, 2, 4, 8])[visit]
    tau_u, tau_v, sigma = half_normal(rng, 0.5, 3)
    a = rng.normal(2, 0.5)
    k = rng.normal(-1, 0.7)
    u = rng.normal(0, tau_u, 10)
    v = rng.normal(0, tau_v, 10)
    level = rng.normal(np.exp(a + u[patient] - np.exp(k + v[patient]) * hours), sigma)
    data = {"patient": patient, "hours": hours, "level": level}
    return Simulation(text, data, {"tau_u": tau_u, "tau_v": tau_v, "sigma": sigma, "a": a, "k": k, "u": u, "v": v})


def saturating_dose(rng: Generator) -> Simulation:
    text = """
        response ~ lognormal(log(top*dose/(half[lab] + dose)), sigma)
        half[lab] ~ lognormal(m, tau)
        top ~ lognormal(3, 1)
        m ~ normal(1, 1)
        c(tau, sigma) ~ half_normal(0.5)
    """
    lab, step = crossed(6, 5)
    dose = 0.3 * 3.0**step
    tau, sigma = half_normal(rng, 0.5, 2)
    top = rng.lognormal(3, 1)
    m = rng.normal(1, 1)
    half = rng.lognormal(m, tau, 6)
    data = {"lab": lab, "dose": dose, "response": rng.lognormal(np.log(top * dose / (half[lab] + dose)), sigma)}
    return Simulation(text, data, {"tau": tau, "sigma": sigma, "top": top, "m": m, "half": half})


def psychometric(rng: Generator) -> Simulation:
    text = """
        right ~ binomial(12, p)
        p = 0.5 + (0.5 - lapse)*inv_logit(slope*(contrast - m - tau*z[person]))
        z ~ normal(0, 1)
        m ~ normal(0, 0.7)
        slope ~ lognormal(0.7, 0.4)
        lapse ~ uniform(0, 0.1)
        tau ~ half_normal(0.7)
    """
    person, step = crossed(10, 7)
    contrast = step - 3.0
    tau = half_normal(rng, 0.7)
    m = rng.normal(0, 0.7)
    slope = rng.lognormal(0.7, 0.4)
    lapse = rng.uniform(0, 0.1)
    z = rng.normal(size=10)
    p = 0.5 + (0.5 - lapse) * expit(slope * (contrast - m - tau * z[person]))
    data = {"person": person, "contrast": contrast, "right": rng.binomial(12, p)}
    return Simulation(text, data, {"tau": tau, "m": m, "slope": slope, "lapse": lapse, "z": z})
