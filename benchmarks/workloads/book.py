"""Small models. Those named after *Statistical Rethinking*'s have its text, and simulated data of the same shape."""

import numpy as np
import pandas as pd
from scipy.special import expit

from workloads.models import Model
from workloads.regressions import Regression


def heights(rows: int = 352) -> Model:
    """m4.3."""
    rng = np.random.default_rng(0)
    weight = rng.normal(45, 6.5, rows)
    text = """
        height ~ normal(mu, sigma)
        mu = a + b*(weight - 45)
        a ~ normal(178, 20)
        b ~ lognormal(0, 1)
        sigma ~ uniform(0, 50)
    """
    return Model(text, pd.DataFrame({"height": rng.normal(154.6 + 0.9 * (weight - 45), 5), "weight": weight}))


def divorces() -> Regression:
    """m5.3."""
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], 50)
    y = rng.normal(x @ [-0.07, -0.6], 0.8)
    text = """
        D ~ normal(mu, sigma)
        mu = a + bM*M + bA*A
        a ~ normal(0, 0.2)
        bM ~ normal(0, 0.5)
        bA ~ normal(0, 0.5)
        sigma ~ exponential(1)
    """
    data = pd.DataFrame({"D": y, "M": x[:, 0], "A": x[:, 1]})
    return Regression(text, data, "normal", ["a", "bM", "bA"], x, y, np.array([0.2, 0.5, 0.5]), formula="D ~ M + A")


def chimpanzees() -> Model:
    """m11.4."""
    rng = np.random.default_rng(0)
    actor, treatment = np.indices((7, 4, 18)).reshape(3, -1)[:2]
    a, b = np.array([-0.4, 3.9, -0.7, -0.7, -0.4, 0.5, 2.0]), np.array([0.0, 0.5, -0.4, 0.4])
    text = """
        pulled_left ~ binomial(1, p)
        logit(p) = a[actor] + b[treatment]
        a[actor] ~ normal(0, 1.5)
        b[treatment] ~ normal(0, 0.5)
    """
    pulled_left = rng.binomial(1, expit(a[actor] + b[treatment]))
    return Model(text, pd.DataFrame({"pulled_left": pulled_left, "actor": actor + 1, "treatment": treatment + 1}))


def ratings(rows: int) -> Model:
    """An ordered outcome with seven levels, as in m12.5."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    text = "R ~ ordered_logistic(b*x, cutpoints); b ~ normal(0, 0.5); cutpoints ~ normal(0, 1.5)"
    return Model(text, pd.DataFrame({"R": 1 + np.digitize(rng.logistic(0.7 * x), np.linspace(-2, 2, 6)), "x": x}))


def brute_force() -> Regression:
    """The logins of BDA-Cyber, chapter 4."""
    attempts, accounts, attacks = np.array([[1, 3, 5, 10, 20], [200, 150, 80, 40, 15], [2, 8, 18, 25, 14]])
    text = """
        attacks ~ binomial(accounts, p)
        logit(p) = a + b*attempts
        c(a, b) ~ normal(0, 10)
    """
    data = pd.DataFrame({"attempts": attempts, "accounts": accounts, "attacks": attacks, "spared": accounts - attacks})
    formula = "attacks + spared ~ attempts"
    return Regression(text, data, "binomial", ["a", "b"], attempts[:, None], attacks, trials=accounts, formula=formula)


def warm_ups() -> list[Model]:
    """Models that no benchmark times, to load what a process loads only once."""
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 40))
    data = pd.DataFrame({"u": u, "v": v, "z": rng.normal(u), "k": rng.binomial(9, expit(v)), "g": np.arange(40) % 3})
    priors = "; c(c0, c1) ~ normal(0, 3)"
    texts = [
        "z ~ normal(c0*u + c1*u*v, s); s ~ exponential(2)",
        "k ~ binomial(9, q); logit(q) = c0*v + c1*u^2",
        "k ~ poisson(m); log(m) = d[g] + c0*u + c1*v; d[g] ~ normal(1, 2)",
    ]
    return [Model(text + priors, data) for text in texts]
