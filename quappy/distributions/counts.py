"""Families of counts."""

from typing import Any

import numpy as np

from quappy.distributions.amounts import sample_beta, sample_gamma
from quappy.distributions.family import BINARY, COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, UNIT, Argument, Family
from quappy.graph.functions import (
    complement,
    log,
    log1m,
    log1mexp,
    log1p,
    log_choose,
    log_factorial,
    log_rising,
    logit,
    softplus,
    xlogy,
)
from quappy.graph.node import ONE, Node, add
from quappy.graph.special import log_beta_binomial_tail, log_beta_tail, log_gamma_tail

CHANCE = Argument("p", PROBABILITY, ("prob",))
_SIZE = Argument("size", COUNT, ("n",))
_LAMBDA = Argument("lambda", NON_NEGATIVE, ("rate", "mu"))
_LARGEST_EXACT_RATE = 1e15


def _binomial(k: Node, size: Node, p: Node) -> Node:
    if p.op == "expit":
        (log_odds,) = p.args
        return add(log_choose(size, k), k * log_odds, -(size * softplus(log_odds)))
    return add(log_choose(size, k), xlogy(k, p), xlogy(size - k, complement(p)))


def _beta_binomial(k: Node, size: Node, p: Node, theta: Node) -> Node:
    successes, failures = log_rising(p * theta, k), log_rising(complement(p) * theta, size - k)
    return add(log_choose(size, k), successes, failures, -log_rising(theta, size))


def _poisson(k: Node, rate: Node) -> Node:
    return add(xlogy(k, rate), -rate, -log_factorial(k))


def _gamma_poisson(k: Node, mu: Node, phi: Node) -> Node:
    return add(log_rising(phi, k), -log_factorial(k), xlogy(k, mu), -(k * log(phi)), -((k + phi) * log1p(mu / phi)))


def _gamma_poisson_scale(k: Node, mu: Node, scale: Node) -> Node:
    return add(log_rising(mu / scale, k), -log_factorial(k), k * log(scale), -((k + mu / scale) * log1p(scale)))


def _binomial_tail(k: Node, side: int, size: Node, p: Node) -> Node:
    return log_beta_tail(logit(p), -side, k + 1, size - k)


def _beta_binomial_excess(k: Node, size: Node, p: Node, theta: Node) -> Node:
    return _beta_binomial(k, size, p, theta) + log(k * ((size - k) / theta + 1 - p))


def _geometric_tail(k: Node, side: int, p: Node) -> Node:
    above = (k + 1) * log1m(p)
    return above if side > 0 else log1mexp(-above)


def _dnbinom(k: Node, size: Node, p: Node) -> Node:
    return add(log_rising(size, k), -log_factorial(k), size * log(p), xlogy(k, complement(p)))


def _sample_gamma_poisson(rng: np.random.Generator, size: Any, shape: Any, scale: Any) -> Any:
    return _sample_poisson(rng, size, sample_gamma(rng, size, shape, scale))


def _sample_poisson(rng: np.random.Generator, size: Any, rate: Any) -> Any:
    # NumPy refuses the rates that a vague prior reaches. There the noise is under one part in ten million.
    return np.where(rate > _LARGEST_EXACT_RATE, np.rint(rate), rng.poisson(np.minimum(rate, _LARGEST_EXACT_RATE), size))


def _sample_binomial(rng: np.random.Generator, size: Any, trials: Any, p: Any) -> Any:
    if np.ndim(trials) == 0 and trials == 1:
        return rng.random(size) < p
    return rng.binomial(np.asarray(trials, np.int64), p, size)


def _sample_beta_binomial(rng: np.random.Generator, size: Any, trials: Any, p: Any, theta: Any) -> Any:
    return _sample_binomial(rng, size, trials, sample_beta(rng, size, p * theta, (1 - p) * theta))


BERNOULLI = Family(
    name="bernoulli",
    aliases=("dbern",),
    arguments=(CHANCE,),
    support=BINARY,
    log_density=lambda k, p: _binomial(k, ONE, p),
    log_tail=lambda k, side, p: log(p) if side > 0 else log1m(p),
    log_excess=lambda k, p: log(k * p * (1 - p)),
    sample=lambda rng, size, p: rng.random(size) < p,
    mean=lambda p: p,
    log_concave=True,
)

BINOMIAL = Family(
    name="binomial",
    aliases=("dbinom",),
    arguments=(_SIZE, CHANCE),
    support=COUNT,
    limits=lambda size, p: (0, size),
    log_density=_binomial,
    log_tail=_binomial_tail,
    log_excess=lambda k, size, p: _binomial(k, size, p) + log(k * (1 - p)),
    sample=_sample_binomial,
    mean=lambda size, p: size * p,
    main=1,
    log_concave=True,
)

BETA_BINOMIAL = Family(
    name="beta_binomial",
    aliases=("dbetabinom",),
    arguments=(_SIZE, Argument("p", UNIT, ("prob",)), Argument("theta", POSITIVE)),
    support=COUNT,
    limits=lambda size, p, theta: (0, size),
    log_density=_beta_binomial,
    log_tail=lambda k, side, size, p, theta: log_beta_binomial_tail(k, side, size, p * theta, complement(p) * theta),
    log_excess=_beta_binomial_excess,
    sample=_sample_beta_binomial,
    mean=lambda size, p, theta: size * p,
    main=1,
    spread=(2,),
    log_concave=True,
)

GEOMETRIC = Family(
    name="geometric",
    aliases=("dgeom",),
    arguments=(CHANCE,),
    support=COUNT,
    log_density=lambda k, p: log(p) + xlogy(k, complement(p)),
    log_tail=_geometric_tail,
    log_excess=lambda k, p: log(k) + k * log1m(p),
    sample=lambda rng, size, p: np.floor(rng.standard_exponential(size) / -np.log1p(-p)),
    mean=lambda p: (1 - p) / p,
    log_concave=True,
)

POISSON = Family(
    name="poisson",
    aliases=("dpois",),
    arguments=(_LAMBDA,),
    support=COUNT,
    log_density=_poisson,
    log_tail=lambda k, side, rate: log_gamma_tail(log(rate), -side, k + 1),
    log_excess=lambda k, rate: _poisson(k, rate) + log(k),
    sample=_sample_poisson,
    mean=lambda rate: rate,
    log_concave=True,
)

GAMMA_POISSON = Family(
    name="gamma_poisson",
    aliases=("dgampois", "neg_binomial_2"),
    arguments=(Argument("mu", NON_NEGATIVE, ("lambda",)), Argument("phi", POSITIVE, ("scale",))),
    support=COUNT,
    log_density=_gamma_poisson,
    log_tail=lambda k, side, mu, phi: log_beta_tail(log(phi) - log(mu), side, phi, k + 1),
    log_excess=lambda k, mu, phi: _gamma_poisson(k, mu, phi) + log(k * (1 + mu / phi)),
    sample=lambda rng, size, mu, phi: _sample_gamma_poisson(rng, size, phi, mu / phi),
    mean=lambda mu, phi: mu,
    spread=(1,),
    log_concave=True,
)

GAMMA_POISSON_SCALE = Family(
    name="gamma_poisson_scale",
    arguments=(Argument("mu", POSITIVE), Argument("scale", POSITIVE)),
    support=COUNT,
    log_density=_gamma_poisson_scale,
    log_tail=lambda k, side, mu, scale: log_beta_tail(-log(scale), side, mu / scale, k + 1),
    log_excess=lambda k, mu, scale: _gamma_poisson_scale(k, mu, scale) + log(k * (1 + scale)),
    sample=lambda rng, size, mu, scale: _sample_gamma_poisson(rng, size, mu / scale, scale),
    mean=lambda mu, scale: mu,
    spread=(1,),
    log_concave=True,
)

DNBINOM = Family(
    name="dnbinom",
    arguments=(Argument("size", POSITIVE), Argument("prob", UNIT, ("p",))),
    support=COUNT,
    log_density=_dnbinom,
    log_tail=lambda k, side, size, p: log_beta_tail(logit(p), side, size, k + 1),
    log_excess=lambda k, size, p: _dnbinom(k, size, p) + log(k / p),
    sample=lambda rng, size, successes, p: _sample_gamma_poisson(rng, size, successes, (1 - p) / p),
    mean=lambda size, p: size * (1 - p) / p,
    main=1,
    spread=(0,),
    log_concave=True,
)
