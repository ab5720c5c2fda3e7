"""Joint moments and cumulants of two variables, keyed by their orders. They serve nodes and arrays alike.

The same sums turn the derivatives of log f into those of f, divided by f, and back.
"""

from collections.abc import Mapping
from math import comb
from typing import Any, TypeAlias

Orders: TypeAlias = tuple[int, int]


def orders_within(first: int, second: int, total: int) -> list[Orders]:
    """Each pair after those below it, and without (0, 0)."""
    return [(i, j) for i in range(first + 1) for j in range(second + 1) if 0 < i + j <= total]


def moments_of(cumulants: Mapping[Orders, Any]) -> dict[Orders, Any]:
    moments: dict[Orders, Any] = {}
    for orders, cumulant in cumulants.items():
        moments[orders] = cumulant + _products(orders, cumulants, moments)
    return moments


def cumulants_of(moments: Mapping[Orders, Any]) -> dict[Orders, Any]:
    cumulants: dict[Orders, Any] = {}
    for orders, moment in moments.items():
        cumulants[orders] = moment - _products(orders, cumulants, moments)
    return cumulants


def _products(orders: Orders, cumulants: Mapping[Orders, Any], moments: Mapping[Orders, Any]) -> Any:
    """A moment less its cumulant: Leibniz's rule on f' = (log f)' f."""
    i, j = orders
    lower = [(p, q) for p, q in orders_within(i, j, i + j - 1) if p or not i]
    return sum(
        (comb(i - 1, p - 1) * comb(j, q) if i else comb(j - 1, q - 1)) * cumulants[p, q] * moments[i - p, j - q]
        for p, q in lower
    )
