"""Finite mixtures."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from quappy.distributions.categories import pick_category, softmax
from quappy.distributions.family import PROBABILITY, REAL, Argument, Domain, Family, Rule
from quappy.distributions.quantiles import mean_between
from quappy.distributions.tails import (
    IMPOSSIBLE,
    ends,
    is_possible,
    log_density_anywhere,
    log_mass,
    log_tail,
    on_arrays,
)
from quappy.graph.functions import equal, log, log1m, logsumexp, maximum, minimum, where
from quappy.graph.node import ZERO, Node, apply

CHANCE = Argument("w", PROBABILITY, ("p", "prob", "theta"))
"""The chance of the first of two components."""
LOG_WEIGHTS = Argument("w", REAL, ("p", "prob", "theta"), shape="log_weights")
"""The logs of the components' chances, up to a constant."""


@cache
def mixture(weight: Argument, components: tuple[Family, ...]) -> Family:
    """Its arguments are the `weight`, and then each component's in turn."""
    stops = accumulate((len(each.arguments) for each in components), initial=1)
    parts = tuple(zip(components, (slice(*pair) for pair in pairwise(stops)), strict=True))
    mixed = _Mixture(parts)
    first = components[0]
    is_proper = all(each.sample for each in components)
    has_tails = all(each.log_tail for each in components)
    nowhere = Rule(mixed.is_possible, "which no component can give", "Mend the row, or widen a component.")
    return Family(
        name="mixture",
        arguments=(weight, *(argument for each in components for argument in each.arguments)),
        support=first.support if mixed.is_alike else _union([each.support for each in components]),
        shape=first.shape,
        log_density=lambda x, *arguments: mixed.total(mixed.log_densities(x, *arguments), arguments),
        log_tail=mixed.log_tail if has_tails else None,
        sample=mixed.sample if is_proper else None,
        mean=partial(mixed.average, [each.mean for each in components]) if all(c.mean for c in components) else None,
        centre=mixed.centre if first.shape == "scalar" and is_proper else None,
        mean_between=mixed.mean_between if has_tails else None,
        limits=mixed.limits if any(each.limits for each in components) else None,
        probabilities=mixed.probabilities if first.probabilities else None,
        memberships=lambda x, *arguments: mixed.shares(mixed.log_densities(x, *arguments), arguments),
        memberships_between=mixed.memberships_between if has_tails else None,
        main=1 + first.main,
        spread=tuple(place.start + position for each, place in parts for position in each.spread),
        has_zero_mass=mixed.has_zero_mass,
        parts=parts,
        rules=() if mixed.is_alike else (nowhere,),
    )


def find_mixture(family: Family) -> tuple[Family, slice] | None:
    """The mixture that a family is, or truncates, censors or weights, and the place of its arguments."""
    start = 0
    while family.name != "mixture":
        if not family.parts:
            return None
        family, place = family.parts[0]
        start += place.start or 0
    return family, slice(start, start + len(family.arguments))


def log_joint(family: Family, x: Any, *arguments: Any) -> list[Node]:
    """For each component of a mixture, the log of its chance times its density."""
    weight = arguments[0]
    return [term - _log_total(weight) for term in _joint(_Mixture(family.parts).log_densities(x, *arguments), weight)]


class _Mixture:
    """A mixture's functions. Each takes all its arguments, as `Family` describes."""

    def __init__(self, parts: Sequence[tuple[Family, slice]]) -> None:
        self.parts = parts
        self.has_zero_mass = any(each.has_zero_mass for each, _ in parts)
        self.is_alike = all(each.support is parts[0][0].support and not each.limits for each, _ in parts)

    def log_densities(self, x: Any, *arguments: Any) -> list[Node]:
        terms = []
        for each, place in self.parts:
            term = (Family.log_density_at if self.is_alike else log_density_anywhere)(each, x, *arguments[place])
            # Beside a probability of 0 itself, a density there counts for nothing.
            terms.append(where(equal(x, 0), IMPOSSIBLE, term) if self.has_zero_mass > each.has_zero_mass else term)
        return terms

    def total(self, terms: Sequence[Node], arguments: Sequence[Any]) -> Node:
        return logsumexp(_joint(terms, arguments[0])) - _log_total(arguments[0])

    def shares(self, terms: Sequence[Node], arguments: Sequence[Any]) -> list[Node]:
        joint = _joint(terms, arguments[0])
        return [term - logsumexp(joint) for term in joint]

    def log_tail(self, x: Node, side: int, *arguments: Any) -> Node:
        return self.total([log_tail(each, x, side, *arguments[place]) for each, place in self.parts], arguments)

    def memberships_between(self, low: Node, high: Node, *arguments: Any) -> list[Node]:
        return self.shares([log_mass(each, low, high, *arguments[place]) for each, place in self.parts], arguments)

    def is_possible(self, x: Node, *arguments: Any) -> Node:
        return reduce(partial(apply, "either"), [is_possible(each, x, *arguments[place]) for each, place in self.parts])

    def limits(self, *arguments: Any) -> tuple[Node, Node]:
        lows, highs = zip(*(ends(each, *arguments[place]) for each, place in self.parts), strict=True)
        return reduce(minimum, lows), reduce(maximum, highs)

    def sample(self, rng: np.random.Generator, size: Any, *arguments: Any) -> Any:
        chosen = pick_category(rng, size, _chances(arguments[0]))
        draws = [each.sample(rng, size, *arguments[place]) for each, place in self.parts if each.sample]
        return _by_outcome(lambda values: np.select([chosen == k for k in range(len(values))], values, np.nan), draws)

    def average(self, functions: Sequence[Any], *arguments: Any) -> Any:
        values = [function(*arguments[place]) for function, (_, place) in zip(functions, self.parts, strict=True)]
        return _by_outcome(partial(_weighted_sum, _chances(arguments[0])), values)

    def centre(self, *arguments: Any) -> Any:
        return self.average([each.centre or each.mean for each, _ in self.parts], *arguments)

    def probabilities(self, *arguments: Any) -> list[Any]:
        return list(self.average([each.probabilities for each, _ in self.parts], *arguments))

    def mean_between(self, low: Any, high: Any, *arguments: Any) -> Any:
        masses = [on_arrays(log_mass, each, low, high, *arguments[place]) for each, place in self.parts]
        chances = softmax([np.log(chance) + mass for chance, mass in zip(_chances(arguments[0]), masses, strict=True)])
        return _weighted_sum(chances, [mean_between(each, low, high, *arguments[place]) for each, place in self.parts])


def _joint(terms: Sequence[Node], weight: Any) -> list[Node]:
    log_weights = weight if isinstance(weight, tuple) else (log(weight), log1m(weight))
    return [log_weight + term for log_weight, term in zip(log_weights, terms, strict=True)]


def _log_total(weight: Any) -> Node:
    return logsumexp(weight) if isinstance(weight, tuple) else ZERO


def _chances(weight: Any) -> list[Any]:
    return softmax(weight) if isinstance(weight, tuple | list) else [weight, 1 - weight]


def _weighted_sum(chances: Sequence[Any], values: Sequence[Any]) -> Any:
    return sum(np.where(chance > 0, chance * value, 0.0) for chance, value in zip(chances, values, strict=True))


def _by_outcome(combine: Callable[[Sequence[Any]], Any], values: Sequence[Any]) -> Any:
    """Combine the components' values, one outcome or category at a time if there are several."""
    return tuple(map(combine, zip(*values, strict=True))) if isinstance(values[0], tuple | list) else combine(values)


def _union(supports: Sequence[Domain]) -> Domain:
    """The widest. The supports of counts, and those of amounts, each lie inside one another."""
    return max(supports, key=lambda support: (-support.lower, support.closed, support.upper))
