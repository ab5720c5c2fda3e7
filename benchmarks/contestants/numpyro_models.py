"""The benchmarks' models written for NumPyro, each in the parametrisation that suits its data."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from jax.experimental.ode import odeint
from jax.typing import ArrayLike
from numpyro import deterministic, sample
from numpyro.distributions import (
    Bernoulli,
    Beta,
    Binomial,
    Exponential,
    HalfCauchy,
    LogNormal,
    Normal,
    TruncatedNormal,
    Uniform,
)

numpyro.enable_x64()


class Columns:
    """A table's columns, and a record of the labels that name each vector's elements."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.labels: dict[str, Sequence[Any]] = {}

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy()

    def index(self, column: str, *vectors: str) -> tuple[np.ndarray, int]:
        """Each row's position in the vectors that the column indexes, and their length."""
        codes, labels = pd.factorize(self.table[column], sort=True)
        self.labels.update(dict.fromkeys(vectors, labels))
        return codes, len(labels)


def _normals(name: str, size: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Array:
    return sample(name, Normal(mean, sd).expand([size]))


def _noncentred(name: str, size: int, mean: ArrayLike, sd: ArrayLike) -> Array:
    return deterministic(name, mean + sd * _normals(f"{name}_z", size))


def _correlated(data: Columns, group: str, names: Sequence[str], means: Sequence[Array], tau: Array) -> list[Array]:
    """Each row's intercept and slope. In two dimensions, lkj_corr(2) is beta(2, 2) stretched over (-1, 1)."""
    codes, size = data.index(group, *names)
    rho = deterministic("Rho[1,2]", 2 * sample("rho_unit", Beta(2, 2)) - 1)
    a = _normals(names[0], size, means[0], tau[0])
    b = _noncentred(names[1], size, means[1] + rho * tau[1] * (a - means[0]) / tau[0], tau[1] * jnp.sqrt(1 - rho**2))
    return [a[codes], b[codes]]


def _two_scales(data: Columns, name: str, rate: float) -> Array:
    data.labels[name] = (1, 2)
    return sample(name, Exponential(rate).expand([2]))


def warm_up() -> None:
    sample("y", Normal(sample("mu", Normal()), sample("sigma", Exponential())), obs=np.arange(3.0))


def regression(design: Array, y: Array, prior_sd: ArrayLike, trials: np.ndarray | None) -> None:
    eta = design @ _normals("beta", design.shape[1], sd=prior_sd)
    sample("y", Normal(eta, sample("sigma", Exponential(1))) if trials is None else Binomial(trials, logits=eta), obs=y)


def heights(data: Columns) -> None:
    mu = sample("a", Normal(178, 20)) + sample("b", LogNormal(0, 1)) * (data["weight"] - 45)
    sample("height", Normal(mu, sample("sigma", Uniform(0, 50))), obs=data["height"])


def _divorce_rate(data: Columns) -> Normal:
    a, b_m, b_a = sample("a", Normal(0, 0.2)), sample("bM", Normal(0, 0.5)), sample("bA", Normal(0, 0.5))
    return Normal(a + b_m * data["M"] + b_a * data["A"], sample("sigma", Exponential(1)))


def divorces(data: Columns) -> None:
    sample("D", _divorce_rate(data), obs=data["D"])


def measurement_error(data: Columns) -> None:
    """The data has one row for each state, in order."""
    data.index("state", "D_true")
    sample("D_obs", Normal(sample("D_true", _divorce_rate(data)), data["D_sd"]), obs=data["D_obs"])


def _pulls(data: Columns, propensity: Array) -> None:
    treatment, treatments = data.index("treatment", "b")
    logits = propensity + _normals("b", treatments, sd=0.5)[treatment]
    sample("pulled_left", Bernoulli(logits=logits), obs=data["pulled_left"])


def chimpanzees(data: Columns) -> None:
    actor, actors = data.index("actor", "a")
    _pulls(data, _normals("a", actors, sd=1.5)[actor])


def chimps(data: Columns) -> None:
    (actor, actors), (block, blocks) = data.index("actor", "a"), data.index("block_id", "g")
    a = _normals("a", actors, sample("a_bar", Normal(0, 1.5)), sample("sigma_a", Exponential(1)))
    _pulls(data, a[actor] + _noncentred("g", blocks, 0, sample("sigma_g", Exponential(1)))[block])


def chimps_noncentred(data: Columns) -> None:
    (actor, actors), (block, blocks) = data.index("actor", "z"), data.index("block_id", "x")
    a = sample("a_bar", Normal(0, 1.5)) + _normals("z", actors) * sample("sigma_a", Exponential(1))
    _pulls(data, a[actor] + _normals("x", blocks)[block] * sample("sigma_g", Exponential(1)))


def eight_schools(data: Columns) -> None:
    school, schools = data.index("school", "theta")
    theta = _noncentred("theta", schools, sample("mu", Normal(0, 5)), sample("tau", HalfCauchy(5)))
    sample("effect", Normal(theta[school], data["se"]), obs=data["effect"])


def frogs(data: Columns) -> None:
    tank, tanks = data.index("tank", "a")
    a = _normals("a", tanks, sample("a_bar", Normal(0, 1.5)), sample("sigma", Exponential(1)))
    sample("S", Binomial(data["N"], logits=a[tank]), obs=data["S"])


def cafes(data: Columns) -> None:
    means = sample("a", Normal(5, 2)), sample("b", Normal(-1, 0.5))
    a, b = _correlated(data, "cafe", ("a_cafe", "b_cafe"), means, _two_scales(data, "sigma_cafe", 1))
    sample("wait", Normal(a + b * data["afternoon"], sample("sigma", Exponential(1))), obs=data["wait"])


def sleepstudy(data: Columns) -> None:
    means = sample("a_bar", Normal(250, 100)), sample("b_bar", Normal(0, 20))
    a, b = _correlated(data, "Subject", ("a", "b"), means, _two_scales(data, "tau", 0.05))
    sample("Reaction", Normal(a + b * data["Days"], sample("sigma", Exponential(0.05))), obs=data["Reaction"])


def lynx_and_hare(data: Columns) -> None:
    hare_births, lynx_deaths = (sample(name, TruncatedNormal(1, 0.5, low=0)) for name in ("bH", "mL"))
    hare_deaths, lynx_births = (sample(name, TruncatedNormal(0.05, 0.05, low=0)) for name in ("mH", "bL"))
    initial = jnp.array([sample(name, LogNormal(np.log(10), 1)) for name in ("H0", "L0")])

    def rates(y: Array, _: Array) -> Array:
        return y * jnp.array([hare_births - hare_deaths * y[1], lynx_births * y[0] - lynx_deaths])

    animals = odeint(rates, initial, data["Year"].astype(float), rtol=1e-6, atol=1e-6, mxstep=1000)
    for column, counts in zip(("Hare", "Lynx"), animals.T, strict=True):
        pelts = sample(f"p{column[0]}", Beta(40, 200)) * counts
        sample(column, LogNormal(jnp.log(pelts), sample(f"sigma{column[0]}", Exponential(1))), obs=data[column])
