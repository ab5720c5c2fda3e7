"""Keep a plot legible where a few draws are vast, as under a wide prior behind a log link.

A table has the columns of `predict`, or the same with `median` in place of `mean`.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from quappy.arrays import Array

_MOST_TIMES_THE_MEDIAN = 100  # Under a higher band, the line cannot be told from the axis.
_DECADES_BELOW = 2  # Of the median, before a logarithmic axis turns linear to reach 0.
_MOST_TICKS = 8


def centre(table: pd.DataFrame) -> pd.Series:
    return table["median" if "median" in table else "mean"]


def is_swamped(table: pd.DataFrame) -> bool:
    """Whether the mean lies so far outside the bands that they would get under half of the axis."""
    ends = _ends(table)
    if not len(ends):
        return False
    low, high = ends.min(), ends.max()
    return bool(high > low and ((table["mean"] > 2 * high - low) | (table["mean"] < 2 * low - high)).any())


def with_median(table: pd.DataFrame, median: Array) -> pd.DataFrame:
    return table.assign(mean=median).rename(columns={"mean": "median"})


def scale_to_tails(ax: Axes, table: pd.DataFrame) -> None:
    """Make the vertical axis logarithmic, if positive bands dwarf their median."""
    if "median" not in table or not (typical := table["median"].median()) > 0:
        return
    ends = _ends(table)
    if ends.min() >= 0 and ends.max() > _MOST_TIMES_THE_MEDIAN * typical:
        ax.set_yscale("symlog", linthresh=10 ** (np.floor(np.log10(typical)) - _DECADES_BELOW))
        ax.locator_params(axis="y", numticks=_MOST_TICKS)
        ax.autoscale(axis="y")


def _ends(table: pd.DataFrame) -> Array:
    ends = table.filter(["lower", "upper", "sim_lower", "sim_upper"]).to_numpy()
    return ends[np.isfinite(ends)]
