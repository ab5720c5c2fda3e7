"""Families of real numbers."""

import math
from typing import Any

import numpy as np
from scipy import special

from quappy.distributions.family import NON_NEGATIVE, POSITIVE, REAL, UNIT, Argument, Family
from quappy.graph.functions import (
    LOG_SQRT_TAU,
    absolute,
    complement,
    lgamma,
    log,
    log1p,
    log_beta,
    softplus,
)
from quappy.graph.node import ZERO, Node, add

_LOG_2, _LOG_PI = math.log(2), math.log(math.pi)
_TINY, _HUGE, _EPSILON = np.finfo(float).tiny, np.finfo(float).max, np.finfo(float).epsneg

_LOCATION = Argument("location", REAL, ("mu",), default=0)
_SCALE = Argument("scale", POSITIVE, ("sigma",), default=1)


def _normal(x: Node, mu: Node, sigma: Node) -> Node:
    # What involves sigma alone is kept together, since it is usually one number for all rows.
    return (x - mu) ** 2 * (-0.5 / sigma**2) - (log(sigma) + LOG_SQRT_TAU)


def _cauchy(x: Node, location: Node, scale: Node) -> Node:
    return -log1p(((x - location) / scale) ** 2) - (log(scale) + _LOG_PI)


def _student_t(x: Node, nu: Node, mu: Node, sigma: Node) -> Node:
    height = add(lgamma((nu + 1) / 2), -lgamma(nu / 2), -0.5 * (log(nu) + _LOG_PI), -log(sigma))
    return height - (nu + 1) / 2 * log1p(((x - mu) / sigma) ** 2 / nu)


def _logistic(x: Node, location: Node, scale: Node) -> Node:
    z = (x - location) / scale
    return z - 2 * softplus(z) - log(scale)


def gamma_density(x: Node, shape: Node, rate: Node) -> Node:
    return add(shape * log(rate) - lgamma(shape), (shape - 1) * log(x), -(rate * x))


def _beta(x: Node, a: Node, b: Node) -> Node:
    return add((a - 1) * log(x), (b - 1) * log(complement(x)), -log_beta(a, b))


def _positive(draws: Any) -> Any:
    """Under a vague prior, draws underflow to 0 or overflow to infinity. Both are outside the support."""
    return np.clip(draws, _TINY, _HUGE)


def sample_gamma(rng: np.random.Generator, size: Any, shape: Any, scale: Any) -> Any:
    return _positive(scale * rng.standard_gamma(shape, size))


def sample_beta(rng: np.random.Generator, size: Any, a: Any, b: Any) -> Any:
    # A probability that rounds to 0 or 1 makes a shape of 0, which NumPy refuses.
    return np.clip(rng.beta(_positive(a), _positive(b), size), _TINY, 1 - _EPSILON)


NORMAL = Family(
    name="normal",
    aliases=("dnorm",),
    arguments=(Argument("mu", REAL, ("mean",), default=0), Argument("sigma", POSITIVE, ("sd",), default=1)),
    support=REAL,
    log_density=_normal,
    sample=lambda rng, size, mu, sigma: mu + sigma * rng.standard_normal(size),
    mean=lambda mu, sigma: mu,
    spread=(1,),
    log_concave=True,
    location_scale=(0, 1),
)

LOGNORMAL = Family(
    name="lognormal",
    aliases=("dlnorm",),
    arguments=(Argument("mu", REAL, ("meanlog",), default=0), Argument("sigma", POSITIVE, ("sdlog",), default=1)),
    support=POSITIVE,
    log_density=lambda x, mu, sigma: _normal(log(x), mu, sigma) - log(x),
    sample=lambda rng, size, mu, sigma: _positive(np.exp(mu + sigma * rng.standard_normal(size))),
    mean=lambda mu, sigma: np.exp(mu + sigma**2 / 2),
    centre=lambda mu, sigma: np.exp(mu),
    spread=(1,),
    log_concave=True,
)

STUDENT_T = Family(
    name="student_t",
    aliases=("dstudent",),
    arguments=(
        Argument("nu", POSITIVE, ("df",), default=2),
        Argument("mu", REAL, default=0),
        Argument("sigma", POSITIVE, default=1),
    ),
    support=REAL,
    log_density=_student_t,
    sample=lambda rng, size, nu, mu, sigma: np.clip(mu + sigma * rng.standard_t(nu, size), -_HUGE, _HUGE),
    mean=lambda nu, mu, sigma: np.where(nu > 1, mu, np.nan),
    centre=lambda nu, mu, sigma: mu,
    main=1,
    spread=(0, 2),
    location_scale=(1, 2),
)

CAUCHY = Family(
    name="cauchy",
    aliases=("dcauchy",),
    arguments=(_LOCATION, _SCALE),
    support=REAL,
    log_density=_cauchy,
    sample=lambda rng, size, location, scale: location + scale * rng.standard_cauchy(size),
    mean=None,
    centre=lambda location, scale: location,
    spread=(1,),
    location_scale=(0, 1),
)

LOGISTIC = Family(
    name="logistic",
    aliases=("dlogis",),
    arguments=(_LOCATION, _SCALE),
    support=REAL,
    log_density=_logistic,
    sample=lambda rng, size, location, scale: location + scale * rng.logistic(0, 1, size),
    mean=lambda location, scale: location,
    spread=(1,),
    log_concave=True,
    location_scale=(0, 1),
)

LAPLACE = Family(
    name="laplace",
    aliases=("dlaplace",),
    arguments=(_LOCATION, Argument("scale", POSITIVE, ("lambda",), default=1)),
    support=REAL,
    log_density=lambda x, location, scale: -absolute((x - location) / scale) - (log(scale) + _LOG_2),
    sample=lambda rng, size, location, scale: location + scale * rng.laplace(0, 1, size),
    mean=lambda location, scale: location,
    spread=(1,),
    log_concave=True,
    location_scale=(0, 1),
)

HALF_NORMAL = Family(
    name="half_normal",
    arguments=(Argument("sigma", POSITIVE, ("sd",), default=1),),
    support=NON_NEGATIVE,
    log_density=lambda x, sigma: _normal(x, ZERO, sigma) + _LOG_2,
    sample=lambda rng, size, sigma: sigma * np.abs(rng.standard_normal(size)),
    mean=lambda sigma: sigma * math.sqrt(2 / math.pi),
    spread=(0,),
    log_concave=True,
    location_scale=(None, 0),
)

HALF_CAUCHY = Family(
    name="half_cauchy",
    arguments=(_SCALE,),
    support=NON_NEGATIVE,
    log_density=lambda x, scale: _cauchy(x, ZERO, scale) + _LOG_2,
    sample=lambda rng, size, scale: scale * np.abs(rng.standard_cauchy(size)),
    mean=None,
    centre=lambda scale: scale,
    spread=(0,),
    location_scale=(None, 0),
)

UNIFORM = Family(
    name="uniform",
    aliases=("dunif",),
    arguments=(Argument("min", REAL, default=0), Argument("max", REAL, default=1)),
    support=REAL,
    limits=lambda low, high: (low, high),
    log_density=lambda x, low, high: -log(high - low),
    sample=lambda rng, size, low, high: low + (high - low) * rng.random(size),
    mean=lambda low, high: (low + high) / 2,
    log_concave=True,
)

FLAT = Family(
    name="flat",
    arguments=(),
    support=REAL,
    log_density=lambda x: ZERO,
    sample=None,
    mean=None,
    centre=lambda: 0.0,
    log_concave=True,
)

EXPONENTIAL = Family(
    name="exponential",
    aliases=("dexp",),
    arguments=(Argument("rate", POSITIVE, ("lambda",), default=1),),
    support=NON_NEGATIVE,
    log_density=lambda x, rate: log(rate) - rate * x,
    sample=lambda rng, size, rate: rng.standard_exponential(size) / rate,
    mean=lambda rate: 1 / rate,
    spread=(0,),
    log_concave=True,
)

GAMMA = Family(
    name="gamma",
    aliases=("dgamma",),
    arguments=(Argument("shape", POSITIVE), Argument("rate", POSITIVE, default=1, reciprocal="scale")),
    support=POSITIVE,
    log_density=gamma_density,
    sample=lambda rng, size, shape, rate: sample_gamma(rng, size, shape, 1 / rate),
    mean=lambda shape, rate: shape / rate,
    main=1,
    spread=(0, 1),
    log_concave=True,
)

GAMMA2 = Family(
    name="gamma2",
    aliases=("dgamma2",),
    arguments=(Argument("mu", POSITIVE), Argument("scale", POSITIVE)),
    support=POSITIVE,
    log_density=lambda x, mu, scale: gamma_density(x, mu / scale, 1 / scale),
    sample=lambda rng, size, mu, scale: sample_gamma(rng, size, mu / scale, scale),
    mean=lambda mu, scale: mu,
    spread=(1,),
    log_concave=True,
)

INV_GAMMA = Family(
    name="inv_gamma",
    arguments=(Argument("shape", POSITIVE), Argument("scale", POSITIVE, default=1)),
    support=POSITIVE,
    log_density=lambda x, shape, scale: add(shape * log(scale) - lgamma(shape), -(shape + 1) * log(x), -scale / x),
    sample=lambda rng, size, shape, scale: _positive(scale / sample_gamma(rng, size, shape, 1.0)),
    mean=lambda shape, scale: np.where(shape > 1, scale / (shape - 1), np.nan),
    centre=lambda shape, scale: scale / shape,
    main=1,
    spread=(0, 1),
    log_concave=True,
)

WEIBULL = Family(
    name="weibull",
    aliases=("dweibull",),
    arguments=(Argument("shape", POSITIVE), Argument("scale", POSITIVE, default=1)),
    support=POSITIVE,
    log_density=lambda x, shape, scale: add(
        log(shape), shape * (log(x) - log(scale)), -log(x), -((x / scale) ** shape)
    ),
    sample=lambda rng, size, shape, scale: _positive(scale * rng.weibull(shape, size)),
    mean=lambda shape, scale: scale * special.gamma(1 + 1 / shape),
    centre=lambda shape, scale: scale,
    main=1,
    spread=(0, 1),
    log_concave=True,
)

BETA = Family(
    name="beta",
    aliases=("dbeta",),
    arguments=(Argument("a", POSITIVE, ("shape1",)), Argument("b", POSITIVE, ("shape2",))),
    support=UNIT,
    log_density=_beta,
    sample=sample_beta,
    mean=lambda a, b: a / (a + b),
    spread=(0, 1),
    log_concave=True,
)

BETA2 = Family(
    name="beta2",
    aliases=("dbeta2",),
    arguments=(Argument("prob", UNIT, ("p",)), Argument("theta", POSITIVE)),
    support=UNIT,
    log_density=lambda x, prob, theta: _beta(x, prob * theta, complement(prob) * theta),
    sample=lambda rng, size, prob, theta: sample_beta(rng, size, prob * theta, (1 - prob) * theta),
    mean=lambda prob, theta: prob,
    spread=(1,),
    log_concave=True,
)
