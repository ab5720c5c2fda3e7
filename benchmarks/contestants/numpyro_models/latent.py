"""Models with weakly known latent values: funnels, sparse groups, Gaussian processes and a mixture."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import factor, sample
from numpyro.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    ImproperUniform,
    MultivariateNormal,
    Normal,
    Poisson,
    StudentT,
    constraints,
)

from contestants.numpyro_models.parts import Columns, noncentred, normals, partner


def _scales(*names: str) -> list[Array]:
    return [sample(name, Exponential(1)) for name in names]


def horseshoe(data: Columns) -> None:
    columns = data.labels["w"] = data.labels["lam"] = data.table["X"].columns
    scales = sample("tau", HalfNormal(0.3)) * sample("lam", HalfCauchy(1).expand([len(columns)]))
    w = noncentred("w", len(columns), 0, scales)
    sample("y", Normal(data["X"] @ w, sample("sigma", Exponential(1))), obs=data["y"])


def hunters(data: Columns) -> None:
    hunter, size = data.index("H", "v1", "v2")
    tau = data.numbered("tau", Exponential(1), 2)
    v1 = noncentred("v1", size, 0, tau[0])
    v2 = partner("v2", v1 / tau[0], 0, tau[1], eta=4)
    growth = jnp.exp(sample("b1", Normal(0, 0.5)) + v1)[hunter] * data["age"] / 80
    decline = jnp.exp(sample("b2", Normal(0, 0.5)) + v2)[hunter] * data["age"] / 80
    p = sample("a", Beta(4, 4)) * jnp.exp(-decline) * (1 - jnp.exp(-growth)) ** sample("g", Exponential(0.5))
    sample("kills", Binomial(data["trips"], p), obs=data["kills"])


def monks(data: Columns) -> None:
    dyad, size = data.index("dyad_id", "T1", "T2")
    data.labels["R"] = range(1, data["B"].max() + 1)
    s, tau = _scales("s", "tau")
    t1 = noncentred("T1", size, 0, s)
    t2 = partner("T2", t1 / s, 0, s, eta=2)
    liked = sample("a", Normal(0, 1)) + noncentred("R", len(data.labels["R"]), 0, tau)
    sample("like_AB", Binomial(3, logits=t1[dyad] + liked[data["B"] - 1]), obs=data["like_AB"])
    sample("like_BA", Binomial(3, logits=t2[dyad] + liked[data["A"] - 1]), obs=data["like_BA"])


def noisy_age(data: Columns) -> None:
    skull, size = data.index("skull", "age")
    age = normals("age", size)[skull]
    sample("guess", Normal(age, data["se"]), obs=data["guess"])
    logits = sample("a", Normal(0, 1.5)) + sample("b", Normal(0, 1)) * age
    sample("lost", Binomial(data["teeth"], logits=logits), obs=data["lost"])


def rare_answers(data: Columns) -> None:
    person, size = data.index("person", "u")
    u = noncentred("u", size, 0, sample("tau", HalfNormal(5)))
    sample("y", Bernoulli(logits=sample("a", Normal(0, 5)) + u[person]), obs=data["y"])


def robust_groups(data: Columns) -> None:
    group, size = data.index("g", "a")
    t, s = _scales("t", "s")
    a = normals("a", size, sample("m", Normal(0, 3)), t)
    sample("y", StudentT(2, a[group] + sample("b", Normal(0, 1)) * data["x"], s), obs=data["y"])


def shared_effect(data: Columns) -> None:
    group, size = data.index("g", "z")
    z = normals("z", size)[group]
    for k in "12":
        t, s = _scales(f"t{k}", f"s{k}")
        sample(f"y{k}", Normal(sample(f"m{k}", Normal(0, 5)) + t * z, s), obs=data[f"y{k}"])


def sigma_by_group(data: Columns) -> None:
    group, size = data.index("g", "a", "s")
    a = normals("a", size, sample("a0", Normal(0, 5)), sample("tau", Exponential(1)))
    sample("y", Normal(a[group], sample("s", Exponential(1).expand([size]))[group]), obs=data["y"])


def sparse_crossed(data: Columns) -> None:
    pupil, pupils = data.index("pupil", "u")
    item, items = data.index("item", "v")
    u = noncentred("u", pupils, 0, sample("t", HalfNormal(3)))
    v = noncentred("v", items, 0, sample("s", HalfNormal(3)))
    sample("right", Bernoulli(logits=sample("a", Normal(0, 2)) + u[pupil] + v[item]), obs=data["right"])


def theophylline_vague(data: Columns) -> None:
    subject, size = data.index("Subject", "log_ka", "log_cl")
    s_ka, s_cl, sigma = _scales("s_ka", "s_cl", "sigma")
    m_ka, m_cl, log_ke = (sample(name, Normal(0, 5)) for name in ("m_ka", "m_cl", "log_ke"))
    ka = jnp.exp(normals("log_ka", size, m_ka, s_ka))[subject]
    clearance = jnp.exp(normals("log_cl", size, m_cl, s_cl))[subject]
    ke = jnp.exp(log_ke)
    curve = jnp.exp(-ke * data["Time"]) - jnp.exp(-ka * data["Time"])
    sample("conc", Normal(data["Dose"] * ke * ka / (clearance * (ka - ke)) * curve, sigma), obs=data["conc"])


def _covariance(x: np.ndarray, diagonal: Array | float) -> Array:
    distances = np.subtract.outer(x, x) / sample("rho", Gamma(25, 4))
    return sample("alpha", HalfNormal(2)) ** 2 * jnp.exp(-(distances**2) / 2) + diagonal * np.eye(len(x))


def gp_regr(data: Columns) -> None:
    covariance = _covariance(data["x"], sample("sigma", HalfNormal(1)))
    sample("y", MultivariateNormal(0, covariance), obs=data["y"])


def gp_pois_regr(data: Columns) -> None:
    root = jnp.linalg.cholesky(_covariance(data["x"], 1e-10))
    sample("k", Poisson(jnp.exp(root @ normals("f_z", len(root)))), obs=data["k"])


def low_dim_gauss_mix(data: Columns) -> None:
    data.labels["mu"] = (1, 2)
    mu = sample("mu", ImproperUniform(constraints.ordered_vector, (), (2,)))
    factor("mu_prior", Normal(0, 2).log_prob(mu).sum())
    theta = sample("theta", Beta(5, 5))
    first, second = Normal(mu, data.numbered("sigma", HalfNormal(2), 2)).log_prob(data["y"][:, None]).T
    factor("y", jnp.logaddexp(jnp.log(theta) + first, jnp.log1p(-theta) + second).sum())
