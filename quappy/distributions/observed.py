"""How rows were recorded: censored, or counted several times. Neither changes the distribution of the true value."""

from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

from quappy.distributions.family import BINARY, EXTENDED, NON_NEGATIVE, Argument, Family, Rule
from quappy.distributions.parts import inherited_rules, on_own_arguments
from quappy.distributions.tails import (
    IMPOSSIBLE,
    INFINITY,
    UNUSED,
    ends,
    just_above,
    just_below,
    log_mass,
)
from quappy.graph.functions import less, maximum, minimum, times, where
from quappy.graph.node import ONE, ZERO, Node, apply

RIGHT, LEFT, UNTIL = Argument("right", BINARY), Argument("left", BINARY), Argument("until", EXTENDED)
WEIGHT = Argument("w", NON_NEGATIVE, ("weight", "weights"))


def _around(family: Family, name: str, own: tuple[Argument, ...]) -> Family:
    """The same family, with more arguments that it does not read."""
    inner = slice(len(family.arguments))
    leading = {"sample": 2, "mean": 0, "centre": 0, "limits": 0, "probabilities": 0, "memberships": 1, "log_tail": 2}
    return replace(
        family,
        name=f"{name} {family.name}",
        aliases=(),
        arguments=(*family.arguments, *own),
        parts=((family, inner),),
        rules=inherited_rules(family, inner),
        location_scale=None,
        log_excess=None,
        mean_between=None,
        memberships_between=None,
        is_censored=on_own_arguments(family.is_censored, inner),
        **{field: on_own_arguments(getattr(family, field), inner, count) for field, count in leading.items()},
    )


@cache
def weighted(family: Family) -> Family:
    def focus(*values: Any) -> tuple[Any, ...]:
        assert family.focus is not None
        return *family.focus(*values[:-1]), values[-1]

    return replace(
        _around(family, "weighted", (WEIGHT,)),
        # A row that counts for nothing may be impossible.
        log_density=lambda *values: times(values[-1], family.log_density(*values[:-1])),
        focus=focus if family.focus else None,
        is_weighted=True,
    )


@cache
def censored(family: Family, marks: tuple[Argument, ...], *, inclusive: bool = False) -> Family:
    """Its last arguments are the `marks`: some of RIGHT, LEFT and UNTIL.

    A censored count lies strictly beyond the recorded one, unless `inclusive`. An interval includes both its ends.
    """
    inner = slice(len(family.arguments))

    def mark(which: Argument, arguments: tuple[Any, ...], otherwise: Node = ZERO) -> Node:
        return arguments[inner.stop + marks.index(which)] if which in marks else otherwise

    def is_censored(x: Node, *arguments: Any) -> Node:
        is_interval = less(x, mark(UNTIL, arguments)) if UNTIL in marks else ZERO
        return reduce(partial(apply, "either"), [mark(RIGHT, arguments), mark(LEFT, arguments), is_interval])

    def interval(x: Node, *arguments: Any) -> tuple[Node, Node]:
        """Where the true value of a censored row lies, ends included."""
        right, left = mark(RIGHT, arguments), mark(LEFT, arguments)
        above, below = (x, x) if inclusive else (just_above(family, x), just_below(family, x))
        if marks == (RIGHT,):
            return above, INFINITY
        if marks == (LEFT,):
            return IMPOSSIBLE, below
        low = where(left, IMPOSSIBLE, where(right, above, x))
        return low, where(right, INFINITY, where(left, below, mark(UNTIL, arguments, x)))

    def log_density(x: Node, *arguments: Any) -> Node:
        own, is_hidden = arguments[inner], is_censored(x, *arguments)
        seen = family.log_density_at(where(is_hidden, ZERO, x) if family.support.whole else x, *own)
        if UNTIL in marks:
            low, high = (where(is_hidden, end, UNUSED) for end in interval(x, *arguments))
            return where(is_hidden, log_mass(family, low, high, *own), seen)
        for side in marks:
            flag = mark(side, arguments)
            low, high = interval(where(flag, x, UNUSED), *arguments)
            seen = where(
                flag, log_mass(family, *((low, INFINITY) if side is RIGHT else (IMPOSSIBLE, high)), *own), seen
            )
        return seen

    def memberships(x: Node, *arguments: Any) -> list[Node]:
        assert family.memberships is not None and family.memberships_between is not None
        own = arguments[inner]
        hidden = family.memberships_between(*interval(x, *arguments), *own)
        return list(map(partial(where, is_censored(x, *arguments)), hidden, family.memberships(x, *own)))

    def has_mass(x: Node, *arguments: Any) -> Node:
        (low, high), (first, last) = interval(x, *arguments), ends(family, *arguments[inner])
        low, high = maximum(low, first), minimum(high, last)
        is_point = ONE if family.support.whole else apply("equal", low, ZERO) if family.has_zero_mass else ZERO
        overlaps = where(is_point, apply("less_equal", low, high), less(low, high))
        return where(is_censored(x, *arguments), overlaps, ONE)

    def if_seen(holds: Any) -> Any:
        return lambda x, *arguments: where(is_censored(x, *arguments), ONE, holds(x, *arguments))

    rules = [
        Rule(
            lambda x, *arguments: 1 - mark(RIGHT, arguments) * mark(LEFT, arguments),
            "where it is censored both on the right and on the left",
            "At most one of the two conditions may hold on a row.",
        ),
        Rule(
            lambda x, *arguments: apply("less_equal", x, mark(UNTIL, arguments, x)),
            "where its interval ends before it starts",
            "The outcome is the lower end, and until= the upper. Make them equal where the value is known.",
        ),
        Rule(
            has_mass,
            f"and is censored there to values that {family.name} rules out",
            "Mend the row, or check that right= and left= are the right way round.",
        ),
        *(replace(rule, holds=if_seen(rule.holds)) for rule in inherited_rules(family, inner)),
    ]
    return replace(
        _around(family, "censored", marks),
        log_density=log_density,
        focus=None,
        is_censored=is_censored,
        memberships=memberships if family.memberships else None,
        rules=tuple(rules),
    )
