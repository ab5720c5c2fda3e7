"""The weights of a mixture, and which components go together."""

import math
from collections.abc import Sequence

import numpy as np

from quappy.distributions.family import CATEGORY, Argument
from quappy.distributions.mixtures import CHANCE, LOG_WEIGHTS
from quappy.distributions.tails import ends
from quappy.errors import ModelError, Span
from quappy.graph.functions import log
from quappy.graph.node import Node, add, evaluate, leaves
from quappy.language.lowerer import Lowerer
from quappy.language.reductions import numbered_elements, shares_of, whole_vector
from quappy.language.spec import Lowered, Nodes, Vector
from quappy.syntax.tree import Expression


def lower_weights(lowerer: Lowerer, expression: Expression, count: int) -> tuple[Argument, Nodes]:
    if shares := shares_of(lowerer, expression, count):
        return LOG_WEIGHTS, tuple(map(log, shares))
    value = lowerer.value(expression)
    if isinstance(value, Vector) and value.is_softmax and (scores := whole_vector(value)) is not None:
        return LOG_WEIGHTS, numbered_elements(lowerer, scores, count, expression.span)
    if isinstance(value, Vector) and len(value.items) == count and (value.is_softmax or _sums_to_one(value.items)):
        return LOG_WEIGHTS, value.items if value.is_softmax else tuple(map(log, value.items))
    if isinstance(value, Node) and count == 2:
        return CHANCE, value
    names = ", ".join(f"s{k}" for k in range(2, count + 1))
    raise ModelError(
        f"This mixture has {count} components, so it needs {count} weights that add up to 1.",
        expression.span,
        f"Use a simplex, w ~ dirichlet(2), or write softmax(0, {names}).",
    )


def check_component(component: Lowered, first: Lowered, span: Span, *, is_prior: bool) -> None:
    family = component.family
    if family.sample is None or family.shape in ("correlation", "simplex"):
        raise ModelError(
            f"{family.name} cannot be a component of a mixture.",
            span,
            "Use a proper distribution, or write the whole log-density out, with custom(log_mix(p, a, b)).",
        )
    if _kind(component) != _kind(first):
        raise ModelError(
            f"The components of a mixture must give the same kind of value, but {first.family.name} gives "
            f"{_kind(first)} and {family.name} gives {_kind(component)}.",
            span,
            "Use components of one kind. For exact zeros among amounts, write hurdle(p, d).",
        )
    if is_prior and family.shape == "scalar" and _range(component) != _range(first):
        raise ModelError(
            "As a prior, a mixture needs components with one range, or its density would jump.",
            span,
            "Give them the same limits, with truncated.",
        )


def _kind(component: Lowered) -> str:
    family = component.family
    if family.support is CATEGORY:
        return "categories"
    return "vectors" if family.shape == "vector" else "counts" if family.support.whole else "amounts"


def _range(component: Lowered) -> tuple[Node, Node]:
    return ends(component.family, *component.values)


def _sums_to_one(chances: Sequence[Node]) -> bool:
    """Whether they do so whatever the leaves are, as c(p, 1 - p) does. One point in general position tells."""
    values = dict(zip(names := leaves(chances), np.random.default_rng(0).uniform(0, 0.1, len(names)), strict=True))
    with np.errstate(all="ignore"):
        return math.isclose(evaluate(add(*chances), values.get), 1) and all(
            evaluate(chance, values.get) > 0 for chance in chances
        )
