"""The outline of one quantity's draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.analysis.kernel_density import kernel_density
from quappy.arrays import Array
from quappy.errors import DataError

_FEW_VALUES = 40


@dataclass(frozen=True)
class Curve:
    draws: Array
    places: Array
    heights: Array
    is_discrete: bool

    @property
    def marker(self) -> str:
        return "o" if self.is_discrete else ""


def curve_of(column: Any, name: str, adjust: float = 1.0) -> Curve:
    """The density of the finite draws. Few distinct values, as from a coarse grid, are counted and not smoothed."""
    draws = np.asarray(column, float)
    draws = draws[np.isfinite(draws)]
    if len(draws) < 2:
        raise DataError(f"{name!r} has fewer than two finite values, so it has no density.", remedy="Pass its draws.")
    values, counts = np.unique(draws, return_counts=True)
    if 1 < len(values) <= min(_FEW_VALUES, len(draws) // 10):
        return Curve(draws, values, counts / len(draws) / np.gradient(values), is_discrete=True)
    return Curve(draws, *kernel_density(draws, adjust), is_discrete=False)
