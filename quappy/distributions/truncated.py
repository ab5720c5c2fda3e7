"""A family renormalised between two limits, ends included."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from quappy.distributions.family import EXTENDED, Argument, Family, Rule
from quappy.distributions.parts import inherited_rules, on_own_arguments
from quappy.distributions.quantiles import mean_between, quantile_between, sample_between
from quappy.distributions.tails import ends, is_within, just_above, log_mass
from quappy.graph.functions import maximum, minimum
from quappy.graph.node import Node, lift

LOWER, UPPER = Argument("lower", EXTENDED), Argument("upper", EXTENDED)


@cache
def truncated(family: Family, limits: tuple[Argument, ...]) -> Family:
    """Its last arguments are the `limits`: LOWER, UPPER or both."""

    def split(arguments: Sequence[Any]) -> tuple[Any, ...]:
        given = dict(zip(limits, arguments[len(family.arguments) :], strict=True))
        return given.get(LOWER, -math.inf), given.get(UPPER, math.inf), *arguments[: len(family.arguments)]

    return _between(family, split, limits)


@cache
def without_zero(counts: Family) -> Family:
    return _between(counts, lambda arguments: (1.0, math.inf, *arguments), ())


def _between(family: Family, split: Callable[[Sequence[Any]], tuple[Any, ...]], own: tuple[Argument, ...]) -> Family:
    """`split` turns the new family's arguments into ``(low, high, *arguments of the old)``."""
    inner = slice(len(family.arguments))

    def mass(low: Any, high: Any, *arguments: Any) -> Node:
        return log_mass(family, lift(low), lift(high), *arguments)

    def log_density(x: Node, *arguments: Any) -> Node:
        return family.log_density_at(x, *arguments[inner]) - mass(*split(arguments))

    def log_tail(x: Node, side: int, *arguments: Any) -> Node:
        low, high, *rest = split(arguments)
        part = mass(low, x, *rest) if side < 0 else mass(just_above(family, x), high, *rest)
        return part - mass(low, high, *rest)

    def limits(*arguments: Any) -> tuple[Node, Node]:
        low, high, *rest = split(arguments)
        first, last = ends(family, *rest)
        return maximum(first, lift(low)), minimum(last, lift(high))

    def mean_within(first: Any, last: Any, *arguments: Any) -> Any:
        low, high, *rest = split(arguments)
        return mean_between(family, np.maximum(first, low), np.minimum(last, high), *rest)

    def memberships_between(first: Node, last: Node, *arguments: Any) -> list[Node]:
        assert family.memberships_between is not None
        low, high, *rest = split(arguments)
        return family.memberships_between(maximum(first, lift(low)), minimum(last, lift(high)), *rest)

    def centre(*arguments: Any) -> Any:
        if family.centre or not family.log_excess:
            return quantile_between(family, 0.5, *split(arguments))
        return mean_between(family, *split(arguments))

    def is_inside(x: Node, *arguments: Any) -> Node:
        low, high, *_ = split(arguments)
        return is_within(x, lift(low), lift(high))

    outside = Rule(
        is_inside,
        "which is outside the limits of its truncation",
        "Truncation means that such a row could not have been recorded. Mend the row or the limits. "
        "If values beyond a limit were recorded at it, use censored.",
    )
    result = Family(
        name=f"truncated {family.name}",
        arguments=(*family.arguments, *own),
        support=family.support,
        log_density=log_density,
        log_tail=log_tail,
        sample=lambda rng, size, *arguments: sample_between(family, rng, size, *split(arguments)),
        mean=lambda *arguments: mean_between(family, *split(arguments)),
        mean_between=mean_within,
        centre=centre,
        limits=limits,
        main=family.main,
        spread=family.spread,
        log_concave=family.log_concave,
        has_zero_mass=family.has_zero_mass,
        memberships=on_own_arguments(family.memberships, inner),
        memberships_between=memberships_between if family.memberships else None,
        parts=((family, inner),),
        rules=(outside, *inherited_rules(family, inner)),
    )
    if family.sample is not None:
        return result
    # An improper density has no mass to divide by.
    return replace(
        result,
        log_density=lambda x, *arguments: family.log_density_at(x, *arguments[inner]),
        log_tail=None,
        sample=None,
        mean=None,
        mean_between=None,
        centre=lambda *arguments: _somewhere_between(*split(arguments)[:2]),
    )


def _somewhere_between(low: Any, high: Any) -> Any:
    with np.errstate(invalid="ignore"):
        middle = np.add(low, high) / 2
    return np.where(np.isfinite(middle), middle, np.clip(0.0, low + 1, high - 1))[()]
