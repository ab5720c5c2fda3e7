"""Evenly spread points of a multivariate t, whose averages converge faster than those of random ones."""

import math
from functools import cache, lru_cache

import numpy as np
from scipy import special

from quappy.arrays import Array

_KEPT_CELLS = 2**18


def t_points(size: int, count: int, freedom: float, stream: int) -> Array:
    """count x size, in mirrored pairs. Each stream is another set."""
    make = _remembered if size * count <= _KEPT_CELLS else _t_points
    return make(size, count, freedom, stream)


def _t_points(size: int, count: int, freedom: float, stream: int) -> Array:
    # Richtmyer's sequence, the multiples of the primes' roots modulo 1, with a random shift.
    shift = np.random.default_rng(stream).random(size + 1)
    uniform = np.modf(np.arange(count // 2)[:, None] * _roots_of_primes(size + 1) + shift)[0]
    normal = special.ndtri(uniform.clip(1e-12))
    half = normal[:, 1:] * np.exp(np.interp(normal[:, :1], *_log_radii(freedom)))
    return np.concatenate([half, -half])


_remembered = lru_cache(maxsize=64)(_t_points)


@cache
def _roots_of_primes(count: int) -> Array:
    is_prime = np.ones(int(2 * count * math.log(count + 1)) + 8, bool)
    is_prime[:2] = False
    for factor in range(2, math.isqrt(len(is_prime)) + 1):
        is_prime[factor**2 :: factor] = False
    return np.sqrt(np.flatnonzero(is_prime)[:count]) % 1


@cache
def _log_radii(freedom: float) -> tuple[Array, Array]:
    """A table of log sqrt(freedom / χ²) against χ²'s normal score. It is nearly straight, and χ²'s quantile is dear."""
    scores = np.linspace(-7, 7, 281)
    return scores, 0.5 * np.log(freedom / special.chdtri(freedom, special.ndtr(scores)))
