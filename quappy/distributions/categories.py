"""Families of categories. An outcome is its category's position, counted from 0."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from quappy.distributions.family import CATEGORY, REAL, Argument, Family
from quappy.graph import primitives
from quappy.graph.functions import equal, log1mexp, logsumexp, softplus, where
from quappy.graph.node import ZERO, Node, add, constant


def _pick(position: Node, options: Sequence[Node]) -> Node:
    return add(*(where(equal(position, k), option, ZERO) for k, option in enumerate(options)))


def _bracket(x: Node, phi: Node, cutpoints: Sequence[Node]) -> tuple[Node, Node, Node]:
    """A row needs only the two cutpoints around its category. Taking differences first lets a large offset cancel."""
    below, above = _pick(x, [constant(-math.inf), *cutpoints]), _pick(x, [*cutpoints, constant(math.inf)])
    return above - below, phi - above, below - phi


def _ordered_probabilities(phi: Any, cutpoints: Sequence[Any]) -> list[Any]:
    cumulative = [0.0, *(primitives.expit(cutpoint - phi) for cutpoint in cutpoints), 1.0]
    return [above - below for below, above in pairwise(cumulative)]


def softmax(scores: Sequence[Any]) -> list[Any]:
    shift = primitives.PRIMITIVES["peak"](*scores)
    weights = [np.exp(score - shift) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def pick_category(rng: np.random.Generator, size: Any, probabilities: Sequence[Any]) -> Any:
    uniform = rng.random(size)
    return sum(uniform >= cumulative for cumulative in accumulate(probabilities[:-1]))


def _sampler(probabilities: Callable[..., list[Any]]) -> Callable[..., Any]:
    def sample(rng: np.random.Generator, size: Any, *arguments: Any) -> Any:
        return pick_category(rng, size, probabilities(*arguments))

    return sample


ORDERED_LOGISTIC = Family(
    name="ordered_logistic",
    aliases=("dordlogit",),
    arguments=(Argument("phi", REAL), Argument("cutpoints", REAL, ("a",), shape="cutpoints")),
    support=CATEGORY,
    focus=_bracket,
    # expit(above - phi) - expit(below - phi), as a product that does not cancel.
    log_density=lambda width, over, under: add(log1mexp(width), -softplus(over), -softplus(under)),
    probabilities=_ordered_probabilities,
    sample=_sampler(_ordered_probabilities),
    mean=lambda phi, cutpoints: sum(k * p for k, p in enumerate(_ordered_probabilities(phi, cutpoints))),
    log_concave=True,
)

CATEGORICAL = Family(
    name="categorical",
    aliases=("dcategorical",),
    arguments=(Argument("p", REAL, ("prob",), shape="scores"),),
    support=CATEGORY,
    log_density=lambda x, scores: _pick(x, scores) - logsumexp(scores),
    probabilities=softmax,
    sample=_sampler(softmax),
    mean=lambda scores: sum(k * p for k, p in enumerate(softmax(scores))),
    log_concave=True,
)
