"""Families of real numbers with a location and a scale, and their halves and exponentials."""

import math
from typing import Any

import numpy as np
from scipy import special

from quappy.distributions.family import NON_NEGATIVE, POSITIVE, REAL, Argument, Family
from quappy.graph.functions import (
    LOG_SQRT_TAU,
    absolute,
    exp,
    expit,
    less,
    lgamma,
    log,
    log1mexp,
    log1p,
    log_difference,
    ndtr,
    softplus,
    where,
)
from quappy.graph.node import ZERO, Node, add, apply, constant
from quappy.graph.special import log_beta_tail, log_gamma_tail

_LOG_2, _LOG_PI = math.log(2), math.log(math.pi)
_TINY, _HUGE = np.finfo(float).tiny, np.finfo(float).max
_CENTRAL = 1e-3  # Within this, three terms of Student's series leave an error of 1e-12.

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


def _laplace(x: Node, location: Node, scale: Node) -> Node:
    return -absolute((x - location) / scale) - (log(scale) + _LOG_2)


def _absolute_t_tail(z: Node, side: int, nu: Node) -> Node:
    """z^2 / (nu + z^2) is beta(1/2, nu/2)."""
    return log_beta_tail(2 * log(z) - log(nu), side, constant(0.5), nu / 2)


def _student_t_below(z: Node, nu: Node) -> Node:
    is_negative = less(z, 0)
    outer = _absolute_t_tail(where(is_negative, -z, z), 1, nu) - _LOG_2
    # At the centre log|z| has no derivative, so the density is integrated term by term.
    ratio = z * z / nu
    series = z * (1 - (nu + 1) * ratio * (1 / 6 - (nu + 3) * ratio / 40))
    central = log(0.5 + exp(_student_t(ZERO, nu, ZERO, constant(1))) * series)
    return where(less((nu + 5) * ratio, _CENTRAL), central, where(is_negative, outer, log1mexp(-outer)))


def _laplace_below(z: Node) -> Node:
    return where(less(z, 0), z - _LOG_2, log1p(-0.5 * exp(-z)))


def _half_normal_tail(x: Node, side: int, sigma: Node) -> Node:
    if side > 0:
        return log(ndtr(-x / sigma)) + _LOG_2
    return log_gamma_tail(2 * log(x / sigma) - _LOG_2, side, constant(0.5))


def _lognormal_excess(x: Node, mu: Node, sigma: Node) -> Node:
    """The mean times P(z - sigma < Z < z), reflected to lie in the lower tail."""
    middle = -absolute((log(x) - mu) / sigma - sigma / 2)
    return mu + sigma**2 / 2 + log_difference(log(ndtr(middle + sigma / 2)), log(ndtr(middle - sigma / 2)))


def _cauchy_mean_between(low: Any, high: Any, location: Any, scale: Any) -> Any:
    first, last = (low - location) / scale, (high - location) / scale
    angle = np.arctan2(last - first, 1 + first * last)
    shift = np.log(np.hypot(1, last) / np.hypot(1, first)) / angle
    return np.where(np.isfinite(last - first), location + scale * shift, np.nan)[()]


def _entropy(log_odds: Node) -> Node:
    return expit(log_odds) * softplus(-log_odds) + expit(-log_odds) * softplus(log_odds)


def kept_positive(draws: Any) -> Any:
    """Under a vague prior, draws underflow to 0 or overflow to infinity. Both are outside the support."""
    return np.clip(draws, _TINY, _HUGE)


NORMAL = Family(
    name="normal",
    aliases=("dnorm",),
    arguments=(Argument("mu", REAL, ("mean",), default=0), Argument("sigma", POSITIVE, ("sd",), default=1)),
    support=REAL,
    log_density=_normal,
    log_tail=lambda x, side, mu, sigma: log(ndtr(side * (mu - x) / sigma)),
    log_excess=lambda x, mu, sigma: _normal(x, mu, sigma) + 2 * log(sigma),
    sample=lambda rng, size, mu, sigma: mu + sigma * rng.standard_normal(size),
    mean=lambda mu, sigma: mu,
    spread=(1,),
    log_concave=True,
    location_scale=(0, 1),
)

LOGNORMAL = Family(
    name="lognormal",
    aliases=("dlnorm", "log_normal"),
    arguments=(Argument("mu", REAL, ("meanlog",), default=0), Argument("sigma", POSITIVE, ("sdlog",), default=1)),
    support=POSITIVE,
    log_density=lambda x, mu, sigma: _normal(log(x), mu, sigma) - log(x),
    log_tail=lambda x, side, mu, sigma: log(ndtr(side * (mu - log(x)) / sigma)),
    log_excess=_lognormal_excess,
    sample=lambda rng, size, mu, sigma: kept_positive(np.exp(mu + sigma * rng.standard_normal(size))),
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
    log_tail=lambda x, side, nu, mu, sigma: _student_t_below(side * (mu - x) / sigma, nu),
    log_excess=lambda x, nu, mu, sigma: _student_t(x, nu, mu, sigma) + log((nu * sigma**2 + (x - mu) ** 2) / (nu - 1)),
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
    log_tail=lambda x, side, location, scale: log(apply("acot", side * (x - location) / scale)) - _LOG_PI,
    sample=lambda rng, size, location, scale: location + scale * rng.standard_cauchy(size),
    mean=None,
    mean_between=_cauchy_mean_between,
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
    log_tail=lambda x, side, location, scale: -softplus(side * (x - location) / scale),
    log_excess=lambda x, location, scale: log(scale * _entropy((x - location) / scale)),
    sample=lambda rng, size, location, scale: location + scale * rng.logistic(0, 1, size),
    mean=lambda location, scale: location,
    spread=(1,),
    log_concave=True,
    location_scale=(0, 1),
)

LAPLACE = Family(
    name="laplace",
    aliases=("dlaplace", "double_exponential"),
    arguments=(_LOCATION, Argument("scale", POSITIVE, ("lambda",), default=1)),
    support=REAL,
    log_density=_laplace,
    log_tail=lambda x, side, location, scale: _laplace_below(side * (location - x) / scale),
    log_excess=lambda x, location, scale: _laplace(x, location, scale) + log(scale * (scale + absolute(x - location))),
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
    log_tail=_half_normal_tail,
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
    log_tail=lambda x, side, scale: log(apply("atan" if side < 0 else "acot", x / scale)) + (_LOG_2 - _LOG_PI),
    sample=lambda rng, size, scale: scale * np.abs(rng.standard_cauchy(size)),
    mean=None,
    centre=lambda scale: scale,
    spread=(0,),
    location_scale=(None, 0),
)

HALF_STUDENT_T = Family(
    name="half_student_t",
    arguments=(Argument("nu", POSITIVE, ("df",)), Argument("sigma", POSITIVE, ("scale",), default=1)),
    support=NON_NEGATIVE,
    log_density=lambda x, nu, sigma: _student_t(x, nu, ZERO, sigma) + _LOG_2,
    log_tail=lambda x, side, nu, sigma: _absolute_t_tail(x / sigma, side, nu),
    sample=lambda rng, size, nu, sigma: np.minimum(sigma * np.abs(rng.standard_t(nu, size)), _HUGE),
    mean=lambda nu, sigma: np.where(nu > 1, 2 * sigma * np.sqrt(nu) / (nu - 1) / special.beta(nu / 2, 0.5), np.nan),
    centre=lambda nu, sigma: sigma,
    main=1,
    spread=(0, 1),
    location_scale=(None, 1),
)

UNIFORM = Family(
    name="uniform",
    aliases=("dunif",),
    arguments=(Argument("min", REAL, default=0), Argument("max", REAL, default=1)),
    support=REAL,
    limits=lambda low, high: (low, high),
    log_density=lambda x, low, high: -log(high - low),
    log_tail=lambda x, side, low, high: log((x - low if side < 0 else high - x) / (high - low)),
    log_excess=lambda x, low, high: log((x - low) * (high - x) / (2 * (high - low))),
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
