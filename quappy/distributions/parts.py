"""What a family takes over from one inside it, whose arguments are some of its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from quappy.distributions.family import Family, Rule


def on_own_arguments(function: Callable[..., Any] | None, place: slice, leading: int = 1) -> Any:
    """`function`, given its `leading` operands and then only the arguments at `place`. None stays None."""
    if function is None:
        return None
    return lambda *operands: function(*operands[:leading], *operands[leading:][place])


def inherited_rules(family: Family, place: slice) -> tuple[Rule, ...]:
    return tuple(replace(rule, holds=on_own_arguments(rule.holds, place)) for rule in family.rules)
