"""A simulated posterior of each kind and each form of model, at any size. All have `a`, `b`, `x` and `y`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import quappy as qp

PRIORS = "; c(a, b) ~ normal(0, 2)"
SCALE = "; sigma ~ exponential(1)"
POPULATION = "; tau ~ exponential(1)"
LINE = "y ~ normal(a + b*x, sigma)" + SCALE
COUNTS = "y ~ poisson(exp(a + b*x + u[g])); u[g] ~ normal(0, tau)" + POPULATION

nested = partial(qp.quap, method="nested")


def columns(rows: int) -> pd.DataFrame:
    """Ten rows to a group, and an outcome for every form."""
    rng = np.random.default_rng(rows)
    t = np.arange(rows)
    g = t % (rows // 10)
    x, noise = rng.normal(size=(2, rows))
    effects = rng.normal(0, 0.7, (2, rows // 10))[:, g]
    line = 1 + 0.5 * x
    level = rng.integers(1, 5, rows)
    return pd.DataFrame(
        {
            "t": t,
            "g": g,
            "x": x,
            "level": level,
            "w": rng.integers(1, 4, rows),
            "gappy": np.where(t % 10, x, np.nan),
            "gappy_flag": np.where(t % 10, x > 0, np.nan),
            "is_over": line + noise > 2,
            "line": line + noise,
            "capped": np.minimum(line + noise, 2),
            "positive": np.abs(line + noise),
            "two_humps": line + 5 * (t % 3 == 0) + noise,
            "stepped": line + np.sqrt(level) + noise,
            "rating": np.digitize(line + rng.logistic(size=rows), [-1, 0, 1, 2, 3]),
            "count": rng.poisson(np.exp(line + effects[0])),
            "zeros": rng.poisson(np.exp(line)) * (t % 4 > 0),
            "slopes": line + effects[0] + effects[1] * x + noise,
            "walk": line + np.cumsum(rng.normal(0, 0.3, rows)) + noise / 2,
            "wave": line + np.sin(12 * t / rows) + noise / 2,
            "time": 10 * t / rows,
            "decay": np.exp(line - 3 * t / rows + noise / 5),
        }
    )


# The model's text, the column that is its outcome, and the call that fits it.
FORMS: dict[str, tuple[str, str, Callable[..., Any]]] = {
    "bell curve": (LINE, "line", qp.quap),
    "refined": (LINE, "line", qp.ulam),
    "grid": (LINE, "line", qp.grid),
    "prior": (COUNTS, "count", qp.prior),
    "nested": (COUNTS, "count", nested),
    "sampled": (COUNTS, "count", partial(qp.ulam, ess=200)),
    "ordered": ("y ~ ordered_logistic(a*w + b*x, cut); cut ~ normal(0, 3)", "rating", qp.quap),
    "weighted": ("y ~ weighted(normal(a + b*x, sigma), w)" + SCALE, "line", qp.quap),
    "censored": ("y ~ censored(normal(a + b*x, sigma), right=is_over)" + SCALE, "capped", qp.quap),
    "truncated": ("y ~ truncated(normal(a + b*x, sigma), lower=0)" + SCALE, "positive", nested),
    "mixture": (
        "y ~ mixture(p, normal(a + b*x, sigma), normal(m, sigma)); p ~ beta(2, 2); m ~ normal(6, 1)" + SCALE,
        "two_humps",
        qp.quap,
    ),
    "hurdle": ("y ~ hurdle(p, poisson(exp(a + b*x))); p ~ beta(2, 2)", "zeros", qp.quap),
    "monotonic": (
        "y ~ normal(a + b*x + m*monotonic(level, delta), sigma); delta ~ dirichlet(2); m ~ normal(0, 2)" + SCALE,
        "stepped",
        nested,
    ),
    "imputed amount": (
        "y ~ normal(a*x + b*gappy + 1, sigma); gappy ~ normal(0, 1)" + SCALE,
        "line",
        partial(nested, missing="impute"),
    ),
    "imputed category": (
        "y ~ normal(a*x + b*gappy_flag + 1, sigma); gappy_flag ~ bernoulli(p); p ~ beta(2, 2)" + SCALE,
        "line",
        partial(qp.quap, missing="impute"),
    ),
    "correlated effects": (
        "y ~ normal(a + u[g] + (b + v[g])*x, sigma); c(u, v)[g] ~ multi_normal(0, Rho, tau); Rho ~ lkj_corr(2)"
        + SCALE
        + POPULATION,
        "slopes",
        nested,
    ),
    "effect for each row": (
        "y ~ poisson(exp(a + b*x + u[i])); u[i] ~ normal(0, tau)" + POPULATION,
        "count",
        nested,
    ),
    "random walk": ("y ~ normal(a + b*x + s[t], sigma); s[t] ~ random_walk(tau)" + SCALE + POPULATION, "walk", nested),
    "gp": (
        "y ~ normal(a + b*x + f, sigma); f ~ gp(time, tau, length); length ~ lognormal(0, 0.5)" + SCALE + POPULATION,
        "wave",
        nested,
    ),
    "equation": (
        "y ~ lognormal(log(H) + b*x, sigma); d(H)/d(time) = -k*H; H(0) = exp(a); k ~ lognormal(-1, 1)" + SCALE,
        "decay",
        qp.quap,
    ),
}


def posterior_of(form: str, rows: int) -> tuple[qp.Posterior, pd.DataFrame]:
    """With the rows that it was given."""
    text, outcome, fit = FORMS[form]
    data = columns(rows).rename(columns={outcome: "y"})
    return fit(text + PRIORS, data), data
