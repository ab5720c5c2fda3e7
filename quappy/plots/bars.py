"""The mean and intervals of a table like `predict`'s, as bands along a number or as bars at separate places."""

from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from quappy.arrays import Array
from quappy.plots.heavy_tails import centre
from quappy.plots.style import percent

_OPACITY_OF_MEAN = 0.32
_OPACITY_OF_NEW = 0.12


def draw_bands(ax: Axes, places: Array, table: pd.DataFrame, colour: Any) -> None:
    for lower, upper, alpha in _intervals(table):
        ax.fill_between(places, lower, upper, color=colour, alpha=alpha, lw=0)


def draw_bars(ax: Axes, places: Array, table: pd.DataFrame, colour: Any, width: float, label: str) -> None:
    for lower, upper, alpha in _intervals(table):
        for bar in ax.bar(places, upper - lower, width, lower, color=colour, alpha=alpha, lw=0):
            # A bar's foot would otherwise pin the axis, with no margin below it.
            bar.sticky_edges.y.clear()
    ax.hlines(centre(table), places - width / 2, places + width / 2, color=colour, lw=2, label=label)


def interval_keys(table: pd.DataFrame, prob: float, colour: Any) -> list[Artist]:
    name = f"{percent(prob)} interval of"
    if "sim_lower" not in table:
        return [Patch(color=colour, alpha=_OPACITY_OF_MEAN, lw=0, label=f"{name} the probability")]
    of_mean = Patch(color=colour, alpha=_OPACITY_OF_MEAN + _OPACITY_OF_NEW, lw=0, label=f"{name} the mean")
    of_new = Patch(color=colour, alpha=_OPACITY_OF_NEW, lw=0, label=f"{name} new data")
    return [of_mean, of_new] if "lower" in table else [of_new]


def _intervals(table: pd.DataFrame) -> list[tuple[pd.Series, pd.Series, float]]:
    kinds = ("sim_lower", "sim_upper", _OPACITY_OF_NEW), ("lower", "upper", _OPACITY_OF_MEAN)
    return [(table[lower], table[upper], alpha) for lower, upper, alpha in kinds if lower in table]
