"""Families of positive amounts and of proportions, whose shape varies."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from quappy.distributions.continuous import kept_positive
from quappy.distributions.family import NON_NEGATIVE, POSITIVE, UNIT, Argument, Family
from quappy.graph.functions import (
    complement,
    exp,
    less,
    lgamma,
    log,
    log1mexp,
    log_beta,
    log_difference,
    logit,
    where,
)
from quappy.graph.node import Node, add, apply
from quappy.graph.special import log_beta_tail, log_gamma_tail

_EPSILON = np.finfo(float).epsneg
_LOG_ROUNDING = math.log(_EPSILON)


def gamma_density(x: Node, shape: Node, rate: Node) -> Node:
    return add(shape * log(rate) - lgamma(shape), (shape - 1) * log(x), -(rate * x))


def _inv_gamma(x: Node, shape: Node, scale: Node) -> Node:
    return add(shape * log(scale) - lgamma(shape), -(shape + 1) * log(x), -scale / x)


def _log_cumulative_hazard(x: Node, shape: Node, scale: Node) -> Node:
    return shape * (log(x) - log(scale))


def _weibull(x: Node, shape: Node, scale: Node) -> Node:
    log_hazard = _log_cumulative_hazard(x, shape, scale)
    return add(log(shape), log_hazard, -log(x), -exp(log_hazard))


def _weibull_tail(x: Node, side: int, shape: Node, scale: Node) -> Node:
    log_hazard = _log_cumulative_hazard(x, shape, scale)
    if side > 0:
        return -exp(log_hazard)
    return where(less(log_hazard, _LOG_ROUNDING), log_hazard, log1mexp(apply("hazard", log_hazard)))


def _weibull_excess(x: Node, shape: Node, scale: Node) -> Node:
    """The mean times Q(1 + 1/shape, H) - exp(-H), for the cumulative hazard H and the upper gamma tail Q."""
    log_hazard = _log_cumulative_hazard(x, shape, scale)
    biased = partial(log_gamma_tail, log_hazard, shape=1 + 1 / shape)
    from_below = log_difference(_weibull_tail(x, -1, shape, scale), biased(-1))
    from_above = log_difference(biased(1), -exp(log_hazard))
    return log(scale) + lgamma(1 + 1 / shape) + where(less(log_hazard, 0), from_below, from_above)


def _beta(x: Node, a: Node, b: Node) -> Node:
    return add((a - 1) * log(x), (b - 1) * log(complement(x)), -log_beta(a, b))


def _beta_excess(x: Node, a: Node, b: Node) -> Node:
    return _beta(x, a, b) + log(x * (1 - x) / (a + b))


def sample_gamma(rng: np.random.Generator, size: Any, shape: Any, scale: Any) -> Any:
    return kept_positive(scale * rng.standard_gamma(shape, size))


def sample_beta(rng: np.random.Generator, size: Any, a: Any, b: Any) -> Any:
    # A probability that rounds to 0 or 1 makes a shape of 0, which NumPy refuses.
    return np.minimum(kept_positive(rng.beta(kept_positive(a), kept_positive(b), size)), 1 - _EPSILON)


EXPONENTIAL = Family(
    name="exponential",
    aliases=("dexp",),
    arguments=(Argument("rate", POSITIVE, ("lambda",), default=1),),
    support=NON_NEGATIVE,
    log_density=lambda x, rate: log(rate) - rate * x,
    log_tail=lambda x, side, rate: log1mexp(rate * x) if side < 0 else -(rate * x),
    log_excess=lambda x, rate: log(x) - rate * x,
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
    log_tail=lambda x, side, shape, rate: log_gamma_tail(log(x) + log(rate), side, shape),
    log_excess=lambda x, shape, rate: gamma_density(x, shape, rate) + log(x / rate),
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
    log_tail=lambda x, side, mu, scale: log_gamma_tail(log(x) - log(scale), side, mu / scale),
    log_excess=lambda x, mu, scale: gamma_density(x, mu / scale, 1 / scale) + log(x * scale),
    sample=lambda rng, size, mu, scale: sample_gamma(rng, size, mu / scale, scale),
    mean=lambda mu, scale: mu,
    spread=(1,),
    log_concave=True,
)


INV_GAMMA = Family(
    name="inv_gamma",
    aliases=("dinvgamma", "inverse_gamma"),
    arguments=(Argument("shape", POSITIVE), Argument("scale", POSITIVE, default=1)),
    support=POSITIVE,
    log_density=_inv_gamma,
    log_tail=lambda x, side, shape, scale: log_gamma_tail(log(scale) - log(x), -side, shape),
    log_excess=lambda x, shape, scale: _inv_gamma(x, shape, scale) + 2 * log(x) - log(shape - 1),
    sample=lambda rng, size, shape, scale: kept_positive(scale / sample_gamma(rng, size, shape, 1.0)),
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
    log_density=_weibull,
    log_tail=_weibull_tail,
    log_excess=_weibull_excess,
    sample=lambda rng, size, shape, scale: kept_positive(scale * rng.weibull(shape, size)),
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
    log_tail=lambda x, side, a, b: log_beta_tail(logit(x), side, a, b),
    log_excess=_beta_excess,
    sample=sample_beta,
    mean=lambda a, b: a / (a + b),
    spread=(0, 1),
    log_concave=True,
)


BETA2 = Family(
    name="beta2",
    aliases=("dbeta2", "beta_proportion"),
    arguments=(Argument("prob", UNIT, ("p",)), Argument("theta", POSITIVE, ("kappa",))),
    support=UNIT,
    log_density=lambda x, prob, theta: _beta(x, prob * theta, complement(prob) * theta),
    log_tail=lambda x, side, prob, theta: log_beta_tail(logit(x), side, prob * theta, complement(prob) * theta),
    log_excess=lambda x, prob, theta: _beta_excess(x, prob * theta, (1 - prob) * theta),
    sample=lambda rng, size, prob, theta: sample_beta(rng, size, prob * theta, (1 - prob) * theta),
    mean=lambda prob, theta: prob,
    spread=(1,),
    log_concave=True,
)
