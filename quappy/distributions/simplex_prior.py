"""The prior for shares that sum to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.distributions.family import POSITIVE, UNIT, Argument, Family
from quappy.graph.functions import lgamma, log
from quappy.graph.node import Node, add

_SMALLEST_SHARE = 1e-300  # A share of exactly 0 is outside the support.


def _log_density(shares: Sequence[Node], alpha: Sequence[Node]) -> Node:
    terms = ((a - 1) * log(share) - lgamma(a) for share, a in zip(shares, alpha, strict=True))
    return add(lgamma(add(*alpha)), *terms)


def _sample(rng: np.random.Generator, size: Any, alpha: Sequence[Any]) -> tuple[Any, ...]:
    # Normalised gammas, as logs because a small shape underflows: G(a) = G(a + 1) U^(1/a).
    logs = [np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a for a in alpha]
    shares = np.exp(logs - np.logaddexp.reduce(logs))
    return tuple(np.clip(shares, _SMALLEST_SHARE, np.nextafter(1, 0)))


DIRICHLET = Family(
    name="dirichlet",
    aliases=("ddirichlet",),
    arguments=(Argument("alpha", POSITIVE, shape="concentrations"),),
    support=UNIT,
    shape="simplex",
    log_density=_log_density,
    sample=_sample,
    mean=lambda alpha: tuple(a / sum(alpha) for a in alpha),
    log_concave=True,
)
