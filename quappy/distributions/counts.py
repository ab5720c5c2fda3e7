"""Families of counts, and mixtures with extra zeros."""

from typing import Any

import numpy as np

from quappy.distributions.continuous import gamma_density, sample_beta, sample_gamma
from quappy.distributions.family import BINARY, COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, UNIT, Argument, Family
from quappy.graph.functions import (
    complement,
    equal,
    log,
    log1p,
    log_choose,
    log_factorial,
    log_rising,
    logaddexp,
    softplus,
    where,
    xlogy,
)
from quappy.graph.node import ONE, ZERO, Node, add

_P = Argument("p", PROBABILITY, ("prob",))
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


def _with_extra_zeros(k: Node, p_zero: Node, at_zero: Node, at_k: Node) -> Node:
    kept = log(complement(p_zero))
    return where(equal(k, 0), logaddexp(log(p_zero), kept + at_zero), kept + at_k)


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
    arguments=(_P,),
    support=BINARY,
    log_density=lambda k, p: _binomial(k, ONE, p),
    sample=lambda rng, size, p: rng.random(size) < p,
    mean=lambda p: p,
    log_concave=True,
)

BINOMIAL = Family(
    name="binomial",
    aliases=("dbinom",),
    arguments=(_SIZE, _P),
    support=COUNT,
    limits=lambda size, p: (0, size),
    log_density=_binomial,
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
    sample=_sample_beta_binomial,
    mean=lambda size, p, theta: size * p,
    main=1,
    spread=(2,),
    log_concave=True,
)

GEOMETRIC = Family(
    name="geometric",
    aliases=("dgeom",),
    arguments=(_P,),
    support=COUNT,
    log_density=lambda k, p: log(p) + xlogy(k, complement(p)),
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
    sample=_sample_poisson,
    mean=lambda rate: rate,
    log_concave=True,
)

GAMMA_POISSON = Family(
    name="gamma_poisson",
    aliases=("dgampois",),
    arguments=(Argument("mu", NON_NEGATIVE, ("lambda",)), Argument("phi", POSITIVE, ("scale",))),
    support=COUNT,
    log_density=_gamma_poisson,
    sample=lambda rng, size, mu, phi: _sample_poisson(rng, size, sample_gamma(rng, size, phi, mu / phi)),
    mean=lambda mu, phi: mu,
    spread=(1,),
    log_concave=True,
)

GAMMA_POISSON_SCALE = Family(
    name="gamma_poisson_scale",
    arguments=(Argument("mu", POSITIVE), Argument("scale", POSITIVE)),
    support=COUNT,
    log_density=_gamma_poisson_scale,
    sample=lambda rng, size, mu, scale: _sample_poisson(rng, size, sample_gamma(rng, size, mu / scale, scale)),
    mean=lambda mu, scale: mu,
    spread=(1,),
    log_concave=True,
)

ZERO_INFLATED_POISSON = Family(
    name="zero_inflated_poisson",
    aliases=("dzipois",),
    arguments=(_P, _LAMBDA),
    support=COUNT,
    log_density=lambda k, p, rate: _with_extra_zeros(k, p, -rate, _poisson(k, rate)),
    sample=lambda rng, size, p, rate: (rng.random(size) >= p) * _sample_poisson(rng, size, rate),
    mean=lambda p, rate: (1 - p) * rate,
    main=1,
)

ZERO_INFLATED_BINOMIAL = Family(
    name="zero_inflated_binomial",
    aliases=("dzibinom",),
    arguments=(Argument("p_zero", PROBABILITY), _SIZE, _P),
    support=COUNT,
    limits=lambda p_zero, size, p: (0, size),
    log_density=lambda k, p_zero, n, p: _with_extra_zeros(k, p_zero, xlogy(n, complement(p)), _binomial(k, n, p)),
    sample=lambda rng, size, p_zero, n, p: (rng.random(size) >= p_zero) * _sample_binomial(rng, size, n, p),
    mean=lambda p_zero, size, p: (1 - p_zero) * size * p,
    main=2,
)

ZERO_AUGMENTED_GAMMA = Family(
    name="zero_augmented_gamma",
    aliases=("dzagamma2",),
    arguments=(_P, Argument("mu", POSITIVE), Argument("scale", POSITIVE)),
    support=NON_NEGATIVE,
    log_density=lambda x, p, mu, scale: where(
        equal(x, ZERO), log(p), log(complement(p)) + gamma_density(x, mu / scale, 1 / scale)
    ),
    sample=lambda rng, size, p, mu, scale: (rng.random(size) >= p) * sample_gamma(rng, size, mu / scale, scale),
    mean=lambda p, mu, scale: (1 - p) * mu,
    main=1,
    spread=(2,),
    log_concave=True,
)
