"""A latent value for each row, person or coefficient: measurement error, factors, item response and shrinkage."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from benchmarks.calibration.simulation import Simulation, balanced, crossed, half_cauchy, half_normal


def error_in_predictor(rng: Generator) -> Simulation:
    text = """
        y ~ normal(a + b*x[row], sigma)
        measured ~ normal(x[row], se)
        x ~ normal(0, 1)
        c(a, b) ~ normal(0, 1)
        sigma ~ exponential(1)
    """
    se = rng.uniform(0.2, 0.8, 40)
    sigma = rng.exponential(1)
    a, b = rng.normal(size=2)
    x = rng.normal(size=40)
    data = {"row": np.arange(40), "se": se, "measured": rng.normal(x, se), "y": rng.normal(a + b * x, sigma)}
    return Simulation(text, data, {"sigma": sigma, "a": a, "b": b, "x": x})


def error_in_binomial_predictor(rng: Generator) -> Simulation:
    text = """
        lost ~ binomial(20, p)
        logit(p) = a + b*age[skull]
        guess ~ normal(age[skull], 0.5)
        age ~ normal(0, 1)
        c(a, b) ~ normal(0, 1.5)
    """
    a, b = rng.normal(0, 1.5, 2)
    age = rng.normal(size=50)
    data = {"skull": np.arange(50), "guess": rng.normal(age, 0.5), "lost": rng.binomial(20, expit(a + b * age))}
    return Simulation(text, data, {"b": b, "a": a, "age": age})


def error_in_outcome(rng: Generator) -> Simulation:
    text = """
        measured ~ normal(y[row], se)
        y[row] ~ normal(a + b*x, sigma)
        c(a, b) ~ normal(0, 0.5)
        sigma ~ exponential(1)
    """
    x = rng.normal(size=40)
    se = rng.uniform(0.1, 1.2, 40)
    sigma = rng.exponential(1)
    a, b = rng.normal(0, 0.5, 2)
    y = rng.normal(a + b * x, sigma)
    data = {"row": np.arange(40), "x": x, "se": se, "measured": rng.normal(y, se)}
    return Simulation(text, data, {"sigma": sigma, "a": a, "b": b, "y": y})


def effect_shared_by_outcomes(rng: Generator) -> Simulation:
    text = """
        y1 ~ normal(m1 + t1*z[g], s1)
        y2 ~ normal(m2 + t2*z[g], s2)
        z ~ normal(0, 1)
        c(m1, m2) ~ normal(0, 5)
        c(t1, t2, s1, s2) ~ exponential(1)
    """
    g = balanced(12, 4)
    t1, t2, s1, s2 = rng.exponential(1, 4)
    m1, m2 = rng.normal(0, 5, 2)
    z = rng.normal(size=12)
    data = {"g": g, "y1": rng.normal(m1 + t1 * z[g], s1), "y2": rng.normal(m2 + t2 * z[g], s2)}
    return Simulation(text, data, {"t1": t1, "t2": t2, "s1": s1, "s2": s2, "m1": m1, "m2": m2, "z": z})


def one_factor(rng: Generator) -> Simulation:
    text = """
        score ~ normal(m[test] + loading[test]*f[person], s[test])
        f ~ normal(0, 1)
        m ~ normal(0, 1)
        loading ~ half_normal(1)
        s ~ lognormal(-0.5, 0.5)
    """
    person, test = crossed(40, 4)
    loading = half_normal(rng, 1, 4)
    s = rng.lognormal(-0.5, 0.5, 4)
    m = rng.normal(size=4)
    f = rng.normal(size=40)
    data = {"person": person, "test": test, "score": rng.normal(m[test] + loading[test] * f[person], s[test])}
    return Simulation(text, data, {"loading": loading, "s": s, "m": m, "f": f})


def item_response(rng: Generator) -> Simulation:
    text = """
        right ~ bernoulli(p)
        logit(p) = slope[item]*(ability[person] - difficulty[item])
        ability ~ normal(0, 1)
        difficulty ~ normal(0, tau)
        slope ~ lognormal(0, 0.5)
        tau ~ half_normal(1.5)
    """
    person, item = crossed(35, 8)
    tau = half_normal(rng, 1.5)
    slope = rng.lognormal(0, 0.5, 8)
    difficulty = rng.normal(0, tau, 8)
    ability = rng.normal(size=35)
    right = rng.binomial(1, expit(slope[item] * (ability[person] - difficulty[item])))
    data = {"person": person, "item": item, "right": right}
    return Simulation(text, data, {"tau": tau, "slope": slope, "difficulty": difficulty, "ability": ability})


def ridge_with_more_columns_than_rows(rng: Generator) -> Simulation:
    text = """
        y ~ normal(X @ w, sigma)
        w ~ normal(0, tau)
        tau ~ half_normal(0.5)
        sigma ~ exponential(1)
    """
    columns = rng.normal(size=(25, 40))
    tau = half_normal(rng, 0.5)
    sigma = rng.exponential(1)
    w = rng.normal(0, tau, 40)
    return Simulation(text, {"X": columns, "y": rng.normal(columns @ w, sigma)}, {"tau": tau, "sigma": sigma, "w": w})


def three_indicators(rng: Generator) -> Simulation:
    text = """
        y1 ~ normal(l1*f[i], s1)
        y2 ~ normal(l2*f[i], s2)
        y3 ~ normal(l3*f[i], s3)
        f ~ normal(0, 1)
        c(l1, l2, l3) ~ lognormal(0, 0.3)
        c(s1, s2, s3) ~ gamma(2, 3)
    """
    loadings, scales = rng.lognormal(0, 0.3, 3), rng.gamma(2, 1 / 3, 3)
    f = rng.normal(size=60)
    data = {f"y{k + 1}": rng.normal(loadings[k] * f, scales[k]) for k in range(3)}
    truth = dict(zip(["l1", "l2", "l3", "s1", "s2", "s3"], [*loadings, *scales], strict=True))
    return Simulation(text, data, truth | {"f": f})


def lasso(rng: Generator) -> Simulation:
    text = """
        y ~ normal(X @ w, sigma)
        w ~ laplace(0, tau)
        c(tau, sigma) ~ half_normal(1)
    """
    columns = rng.normal(size=(40, 12))
    tau, sigma = half_normal(rng, 1, 2)
    w = rng.laplace(0, tau, 12)
    return Simulation(text, {"X": columns, "y": rng.normal(columns @ w, sigma)}, {"tau": tau, "sigma": sigma, "w": w})


def horseshoe_means(rng: Generator) -> Simulation:
    text = """
        y ~ normal(w[gene], 1)
        w[gene] ~ normal(0, tau*lam[gene])
        lam ~ half_cauchy(1)
        tau ~ half_normal(0.5)
    """
    gene = balanced(20, 2)
    tau = half_normal(rng, 0.5)
    lam = half_cauchy(rng, 1, 20)
    w = rng.normal(0, tau * lam)
    # A half-Cauchy has no sd to compare, but its logarithm does.
    return Simulation(text, {"gene": gene, "y": rng.normal(w[gene], 1)}, {"tau": tau, "log(lam)": np.log(lam), "w": w})
