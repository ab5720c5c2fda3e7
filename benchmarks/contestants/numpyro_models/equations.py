"""Differential equations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.ode import odeint
from numpyro import sample
from numpyro.distributions import Beta, Exponential, HalfCauchy, LogNormal, TruncatedNormal

from contestants.numpyro_models.parts import Columns

# Between one row and the next. On these posteriors the solution is then far more exact than the data.
STEPS = 4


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


def _runge_kutta(rates: Callable[[Array, Array], Array], initial: Array, times: np.ndarray) -> Array:
    """The states at the times after the first. Fixed steps are far quicker to differentiate than `odeint`'s."""
    grid = np.interp(np.arange((len(times) - 1) * STEPS + 1) / STEPS, np.arange(len(times)), times)

    def step(y: Array, span: tuple[Array, Array]) -> tuple[Array, Array]:
        t, h = span
        k1 = rates(y, t)
        k2 = rates(y + h / 2 * k1, t + h / 2)
        k3 = rates(y + h / 2 * k2, t + h / 2)
        k4 = rates(y + h * k3, t + h)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    _, states = jax.lax.scan(step, initial, (grid[:-1], np.diff(grid)))
    return states[STEPS - 1 :: STEPS]


def lotka_volterra(data: Columns) -> None:
    prior = TruncatedNormal(np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05]), low=0)
    theta = data.numbered("theta", prior, 4)
    initial = data.numbered("z_init", LogNormal(np.log(10), 1), 2)

    def rates(y: Array, _: Array) -> Array:
        return y * jnp.array([theta[0] - theta[1] * y[1], theta[3] * y[0] - theta[2]])

    animals = jnp.vstack([initial, _runge_kutta(rates, initial, data["t"])])
    pelts = np.column_stack([data["hare"], data["lynx"]])
    sample("pelts", LogNormal(jnp.log(animals), data.numbered("sigma", LogNormal(-1, 1), 2)), obs=pelts)


def one_comp_mm_elim_abs(data: Columns) -> None:
    k_a, k_m, v_m, sigma = (sample(name, HalfCauchy(1)) for name in ("k_a", "K_m", "V_m", "sigma"))

    def rate(c: Array, t: Array) -> Array:
        return (jnp.exp(-k_a * t) * data["D"] * k_a - v_m * c / (k_m + c)) / data["V"]

    concentration = _runge_kutta(rate, jnp.zeros(()), np.append(0, data["times"]))
    sample("C_hat", LogNormal(jnp.log(concentration), sigma), obs=data["C_hat"])
