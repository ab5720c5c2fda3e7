"""Effects with structure: series, maps, smooths, Gaussian processes and covariance matrices."""

import numpy as np
from numpy.random import Generator
from scipy.interpolate import BSpline
from scipy.spatial import Delaunay, distance
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, crossed, half_normal


def _walk(rng: Generator, times: np.ndarray, sigma: float) -> np.ndarray:
    values = rng.normal(0, sigma * np.sqrt(np.diff(times, prepend=times[0]))).cumsum()
    return values - values.mean()


def _ar1(rng: Generator, length: int, rho: float, sigma: float) -> np.ndarray:
    values = [rng.normal(0, sigma / np.sqrt(1 - rho**2))]
    for _ in range(length - 1):
        values.append(rng.normal(rho * values[-1], sigma))
    return np.array(values)


def _normal(rng: Generator, covariance: np.ndarray) -> np.ndarray:
    variances, vectors = np.linalg.eigh(covariance)
    return vectors @ (np.sqrt(variances.clip(0)) * rng.normal(size=len(variances)))


def _distances(points: np.ndarray) -> np.ndarray:
    return distance.squareform(distance.pdist(points.reshape(len(points), -1)))


def _map(rng: Generator, areas: int, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Who neighbours whom, and effects that follow that."""
    neighbours = np.zeros((areas, areas))
    for corners in Delaunay(rng.random((areas, 2))).simplices:
        neighbours[np.ix_(corners, corners)] = 1 - np.eye(3)
    effects = _normal(rng, np.linalg.pinv(np.diag(neighbours.sum(axis=1)) - neighbours, 1e-10))
    return neighbours, sigma * (effects - effects.mean())


def level_with_gaps(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + s[t], sigma)
        s[t] ~ random_walk(tau)
        a ~ normal(0, 2)
        c(sigma, tau) ~ exponential(1)
    """
    t = np.sort(rng.choice(100, 50, replace=False))
    sigma, tau = rng.exponential(1, 2)
    a = rng.normal(0, 2)
    s = _walk(rng, t, tau)
    return Simulation(text, {"t": t, "y": rng.normal(a + s, sigma)}, {"tau": tau, "sigma": sigma, "a": a, "s": s})


def walk_of_binary_answers(rng: Generator) -> Simulation:
    text = """
        y ~ bernoulli(p)
        logit(p) = a + s[t]
        s[t] ~ random_walk(tau)
        a ~ normal(0, 1.5)
        tau ~ exponential(2)
    """
    t = np.arange(60)
    tau = rng.exponential(0.5)
    a = rng.normal(0, 1.5)
    s = _walk(rng, t, tau)
    return Simulation(text, {"t": t, "y": rng.binomial(1, expit(a + s))}, {"tau": tau, "a": a, "s": s})


def ar1_of_counts(rng: Generator) -> Simulation:
    text = """
        y ~ poisson(exp(a + e[t]))
        e[t] ~ ar1(rho, tau)
        a ~ normal(0.5, 1)
        rho ~ uniform(-0.95, 0.95)
        tau ~ half_normal(0.5)
    """
    rho = rng.uniform(-0.95, 0.95)
    tau = half_normal(rng, 0.5)
    a = rng.normal(0.5, 1)
    e = _ar1(rng, 60, rho, tau)
    return Simulation(
        text, {"t": np.arange(60), "y": rng.poisson(np.exp(a + e))}, {"tau": tau, "rho": rho, "a": a, "e": e}
    )


def ar1_in_a_panel(rng: Generator) -> Simulation:
    text = """
        y ~ normal(v[unit] + e[unit, t], sigma)
        e[unit, t] ~ ar1(rho, tau)
        v[unit] ~ normal(0, s)
        rho ~ beta(4, 2)
        c(sigma, tau, s) ~ exponential(1)
    """
    unit, t = crossed(6, 15)
    rho = rng.beta(4, 2)
    sigma, tau, s = rng.exponential(1, 3)
    v = rng.normal(0, s, 6)
    e = np.array([_ar1(rng, 15, rho, tau) for _ in range(6)])
    data = {"unit": unit, "t": t, "y": rng.normal(v[unit] + e.ravel(), sigma)}
    return Simulation(text, data, {"tau": tau, "rho": rho, "sigma": sigma, "s": s, "v": v, "e": e})


def stochastic_volatility(rng: Generator) -> Simulation:
    text = """
        y ~ normal(0, sigma)
        log(sigma) = a + h[t]
        h[t] ~ ar1(rho, tau)
        a ~ normal(0, 1)
        rho ~ beta(10, 2)
        tau ~ half_normal(0.4)
    """
    rho = rng.beta(10, 2)
    tau = half_normal(rng, 0.4)
    a = rng.normal()
    h = _ar1(rng, 100, rho, tau)
    return Simulation(
        text, {"t": np.arange(100), "y": rng.normal(0, np.exp(a + h))}, {"tau": tau, "rho": rho, "a": a, "h": h}
    )


def rare_disease_on_a_map(rng: Generator) -> Simulation:
    text = """
        y ~ poisson(expected*exp(a + u[area] + v[area]))
        u[area] ~ icar(W, tau_u)
        v[area] ~ normal(0, tau_v)
        a ~ normal(0, 1)
        c(tau_u, tau_v) ~ exponential(2)
    """
    tau_u, tau_v = rng.exponential(0.5, 2)
    a = rng.normal()
    neighbours, u = _map(rng, 40, tau_u)
    v = rng.normal(0, tau_v, 40)
    expected = rng.lognormal(0, 1, 40)
    data = {"area": np.arange(40), "expected": expected, "y": rng.poisson(expected * np.exp(a + u + v))}
    return Simulation(
        text, data, {"tau_u": tau_u, "tau_v": tau_v, "a": a, "u": u, "v": v}, {"constants": {"W": neighbours}}
    )


def map_and_trend(rng: Generator) -> Simulation:
    text = """
        y ~ binomial(10, p)
        logit(p) = a + u[area] + s[t]
        u[area] ~ icar(W, tau_u)
        s[t] ~ random_walk(tau_s)
        a ~ normal(0, 1)
        c(tau_u, tau_s) ~ exponential(2)
    """
    area, t = crossed(15, 8)
    tau_u, tau_s = rng.exponential(0.5, 2)
    a = rng.normal()
    neighbours, u = _map(rng, 15, tau_u)
    s = _walk(rng, np.arange(8), tau_s)
    data = {"area": area, "t": t, "y": rng.binomial(10, expit(a + u[area] + s[t]))}
    return Simulation(
        text, data, {"tau_u": tau_u, "tau_s": tau_s, "a": a, "u": u, "s": s}, {"constants": {"W": neighbours}}
    )


def penalised_spline(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + bspline(x, knots=10) @ w, sigma)
        w ~ random_walk(tau, order=2)
        a ~ normal(0, 2)
        c(sigma, tau) ~ exponential(1)
    """
    x = rng.uniform(0, 10, 80)
    sigma, tau = rng.exponential(1, 2)
    a = rng.normal(0, 2)
    # The trend has a flat prior, and a normal likelihood is calibrated whatever it is.
    w = rng.normal(0, tau, 12).cumsum().cumsum()
    w -= w.mean()
    curve = BSpline(np.pad(np.quantile(x, np.linspace(0, 1, 10)), 3, "edge"), w, 3)(x)
    return Simulation(text, {"x": x, "y": rng.normal(a + curve, sigma)}, {"tau": tau, "sigma": sigma, "a": a, "w": w})


def gp_regression(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + f, sigma)
        f ~ gp(x, eta, length)
        a ~ normal(0, 1)
        c(sigma, eta) ~ exponential(1)
        length ~ lognormal(0.5, 0.7)
    """
    x = rng.uniform(0, 10, 30)
    sigma, eta = rng.exponential(1, 2)
    length = rng.lognormal(0.5, 0.7)
    a = rng.normal()
    f = eta * _normal(rng, np.exp(-((_distances(x) / length) ** 2) / 2))
    truth = {"eta": eta, "length": length, "sigma": sigma, "a": a}
    return Simulation(text, {"x": x, "y": rng.normal(a + f, sigma)}, truth, row_truth={"f": f})


def gp_on_a_grid(rng: Generator) -> Simulation:
    text = """
        y ~ normal(f, sigma)
        f ~ gp(x, eta, length, kernel="matern52")
        c(sigma, eta) ~ lognormal(-0.5, 0.5)
        length ~ lognormal(0, 0.7)
    """
    x = rng.uniform(0, 10, 400)
    sigma, eta = rng.lognormal(-0.5, 0.5, 2)
    length = rng.lognormal(0, 0.7)
    scaled = np.sqrt(5) * _distances(x) / length
    f = eta * _normal(rng, (1 + scaled + scaled**2 / 3) * np.exp(-scaled))
    truth = {"eta": eta, "length": length, "sigma": sigma}
    return Simulation(text, {"x": x, "y": rng.normal(f, sigma)}, truth, row_truth={"f": f})


def gp_of_counts_on_a_plane(rng: Generator) -> Simulation:
    text = """
        y ~ poisson(exp(a + f))
        f ~ gp(c(east, north), eta, length, kernel="matern32")
        a ~ normal(1, 0.5)
        eta ~ half_normal(0.7)
        length ~ lognormal(-1, 0.5)
    """
    points = rng.random((30, 2))
    eta = half_normal(rng, 0.7)
    length = rng.lognormal(-1, 0.5)
    a = rng.normal(1, 0.5)
    scaled = np.sqrt(3) * _distances(points) / length
    f = eta * _normal(rng, (1 + scaled) * np.exp(-scaled))
    data = {"east": points[:, 0], "north": points[:, 1], "y": rng.poisson(np.exp(a + f))}
    return Simulation(text, data, {"eta": eta, "length": length, "a": a}, row_truth={"f": f})


def related_species(rng: Generator) -> Simulation:
    text = """
        y ~ binomial(5, p)
        logit(p) = a + k[species]
        k[species] ~ multi_normal(0, R*tau^2)
        a ~ normal(0, 1)
        tau ~ exponential(1)
    """
    kinship = np.exp(-_distances(rng.normal(size=(30, 3))))
    tau = rng.exponential(1)
    a = rng.normal()
    k = tau * _normal(rng, kinship)
    data = {"species": np.arange(30), "y": rng.binomial(5, expit(a + k))}
    return Simulation(text, data, {"tau": tau, "a": a, "k": k}, {"constants": {"R": kinship}})


def correlated_rows(rng: Generator) -> Simulation:
    text = """
        y ~ multi_normal(a + v[g], cov_GPL1(D, etasq, rhosq, 0.05))
        v[g] ~ normal(0, tau)
        a ~ normal(0, 1)
        c(etasq, rhosq, tau) ~ exponential(1)
    """
    distances = _distances(rng.uniform(0, 4, (40, 2)))
    g = np.arange(40) % 8
    etasq, rhosq, tau = rng.exponential(1, 3)
    a = rng.normal()
    v = rng.normal(0, tau, 8)
    y = a + v[g] + _normal(rng, etasq * np.exp(-rhosq * distances) + 0.05 * np.eye(40))
    return Simulation(
        text,
        {"g": g, "y": y},
        {"tau": tau, "etasq": etasq, "rhosq": rhosq, "a": a, "v": v},
        {"constants": {"D": distances}},
    )
