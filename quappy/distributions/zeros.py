"""Families with a chance of zero of their own. Each is a mixture whose first component is always 0."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

from quappy.distributions import amounts, counts
from quappy.distributions.family import COUNT, NON_NEGATIVE, PROBABILITY, Argument, Family, Rule
from quappy.distributions.mixtures import mixture
from quappy.distributions.tails import IMPOSSIBLE, INFINITY, log_density_anywhere, log_mass
from quappy.distributions.truncated import without_zero
from quappy.graph.functions import equal, log, log1m, log_mix, where
from quappy.graph.node import ONE, ZERO, Node

ZERO_CHANCE = Argument("p", PROBABILITY, ("prob", "p_zero"))


@cache
def _always_zero(*, whole: bool) -> Family:
    return Family(
        name="zero",
        arguments=(),
        support=COUNT if whole else NON_NEGATIVE,
        limits=lambda: (0, 0),
        log_density=lambda x: ZERO,
        log_tail=lambda x, side: ZERO if side < 0 else IMPOSSIBLE,
        sample=lambda rng, size: 0.0,
        mean=lambda: 0.0,
        mean_between=lambda low, high: 0.0,
        has_zero_mass=not whole,
    )


def _with_zeros(name: str, family: Family, rest: Family) -> Family:
    """Zero with the chance that the first argument gives, and otherwise `rest`, which has the arguments of `family`."""
    inner = slice(1, 1 + len(family.arguments))
    mixed = mixture(ZERO_CHANCE, (_always_zero(whole=family.support.whole), rest))
    remedy = "Mend the row, or choose a distribution that allows such values."
    return replace(
        mixed,
        rules=(Rule(mixed.rules[0].holds, f"which is neither 0 nor a value that {family.name} can give", remedy),),
        name=f"{name} {family.name}",
        limits=mixed.limits if family.limits or family.support.upper < math.inf else None,
        main=1 + family.main,
        parts=((family, inner),),
        memberships=None,
        memberships_between=None,
    )


@cache
def zero_inflated(family: Family) -> Family:
    if not (family.support.whole or family.has_zero_mass):
        return replace(hurdle(family), name=f"zero_inflated {family.name}")

    def log_density(x: Node, p: Node, *arguments: Any) -> Node:
        at_zero = log_mix(p, ZERO, log_density_anywhere(family, ZERO, *arguments))
        return where(equal(x, 0), at_zero, log1m(p) + family.log_density_at(x, *arguments))

    return replace(_with_zeros("zero_inflated", family, family), log_density=log_density)


@cache
def hurdle(family: Family) -> Family:
    """`family` gives counts, or amounts of which none has a probability of its own."""
    is_count = family.support.whole

    def log_density(x: Node, p: Node, *arguments: Any) -> Node:
        log_positive = log_mass(family, ONE, INFINITY, *arguments) if is_count else ZERO
        return where(equal(x, 0), log(p), log1m(p) + family.log_density_at(x, *arguments) - log_positive)

    result = _with_zeros("hurdle", family, without_zero(family) if is_count else family)
    return replace(result, log_density=log_density, log_concave=family.log_concave)


ZERO_INFLATED_POISSON = replace(zero_inflated(counts.POISSON), name="zero_inflated_poisson", aliases=("dzipois",))

ZERO_INFLATED_BINOMIAL = replace(
    zero_inflated(counts.BINOMIAL),
    name="zero_inflated_binomial",
    aliases=("dzibinom",),
    arguments=(Argument("p_zero", PROBABILITY), *counts.BINOMIAL.arguments),
)

ZERO_AUGMENTED_GAMMA = replace(hurdle(amounts.GAMMA2), name="zero_augmented_gamma", aliases=("dzagamma2",))
