"""Differential equations. The truth comes from SciPy's solver, or from a matrix exponential."""

import numpy as np
from numpy.random import Generator
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from benchmarks.calibration.simulation import Simulation, crossed, half_normal


def epidemic(rng: Generator) -> Simulation:
    text = """
        cases ~ gamma_poisson(I, phi)
        d(S)/d(day) = -beta*S*I/763
        d(I)/d(day) = beta*S*I/763 - gamma*I
        S(0) = 763 - I0
        I(0) = I0
        beta ~ lognormal(0.3, 0.4)
        gamma ~ lognormal(-0.8, 0.4)
        I0 ~ lognormal(0.5, 0.5)
        phi ~ lognormal(2.5, 0.5)
    """
    beta, gamma, first, phi = rng.lognormal([0.3, -0.8, 0.5, 2.5], [0.4, 0.4, 0.5, 0.5])
    day = np.arange(1, 21)

    def rates(_: float, y: np.ndarray) -> list[float]:
        infections = beta * y[0] * y[1] / 763
        return [-infections, infections - gamma * y[1]]

    infected = solve_ivp(rates, [0, 20], [763 - first, first], "DOP853", day, rtol=1e-10, atol=1e-14).y[1]
    data = {"day": day, "cases": rng.poisson(rng.gamma(phi, infected / phi))}
    return Simulation(text, data, {"phi": phi, "beta": beta, "gamma": gamma, "I0": first}, row_truth={"I": infected})


def two_compartments(rng: Generator) -> Simulation:
    text = """
        level ~ lognormal(log(blood/V), sigma)
        d(blood)/d(hours) = k21*tissue - (k12 + exp(k[patient]))*blood
        d(tissue)/d(hours) = k12*blood - k21*tissue
        blood(0) = dose
        tissue(0) = 0
        k[patient] ~ normal(k_bar, tau)
        k_bar ~ normal(-1, 0.5)
        c(k12, k21) ~ lognormal(-0.5, 0.5)
        V ~ lognormal(2, 0.5)
        c(tau, sigma) ~ half_normal(0.3)
    """
    patient, visit = crossed(8, 7)
    hours = np.array([0.25, 0.5, 1, 2, 4, 8, 12])[visit]
    dose = 50.0 * (1 + patient % 2)
    tau, sigma = half_normal(rng, 0.3, 2)
    k_bar = rng.normal(-1, 0.5)
    k12, k21 = rng.lognormal(-0.5, 0.5, 2)
    volume = rng.lognormal(2, 0.5)
    k = rng.normal(k_bar, tau, 8)
    flows = np.array([[[-k12 - elimination, k21], [k12, -k21]] for elimination in np.exp(k)])
    blood = dose * expm(flows[patient] * hours[:, None, None])[:, 0, 0]
    data = {"patient": patient, "hours": hours, "dose": dose, "level": rng.lognormal(np.log(blood / volume), sigma)}
    truth = {"tau": tau, "sigma": sigma, "k_bar": k_bar, "k12": k12, "k21": k21, "V": volume, "k": k}
    return Simulation(text, data, truth)
