"""The mean and both intervals of `predict`, as bands along a number or as bars at separate places."""

from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from quappy.arrays import Array
from quappy.plots.style import percent

_OF_MEAN, _OF_NEW = 0.32, 0.12  # Opacities.


def draw_bands(ax: Axes, places: Array, table: pd.DataFrame, colour: Any) -> None:
    ax.fill_between(places, table["sim_lower"], table["sim_upper"], color=colour, alpha=_OF_NEW, lw=0)
    ax.fill_between(places, table["lower"], table["upper"], color=colour, alpha=_OF_MEAN, lw=0)


def draw_bars(ax: Axes, places: Array, table: pd.DataFrame, colour: Any, width: float) -> None:
    for lower, upper, alpha in (("sim_lower", "sim_upper", _OF_NEW), ("lower", "upper", _OF_MEAN)):
        bars = ax.bar(places, table[upper] - table[lower], width, table[lower], color=colour, alpha=alpha, lw=0)
        for bar in bars:
            # A bar's foot would otherwise pin the axis, with no margin below it.
            bar.sticky_edges.y.clear()


def interval_keys(prob: float, colour: Any) -> list[Artist]:
    return [
        Patch(color=colour, alpha=_OF_MEAN + _OF_NEW, lw=0, label=f"{percent(prob)} interval of the mean"),
        Patch(color=colour, alpha=_OF_NEW, lw=0, label=f"{percent(prob)} interval of new data"),
    ]
