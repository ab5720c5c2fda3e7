"""Observations as marks: points for amounts, and proportions for what is 0 or 1.

A table of observations has the columns `place`, `value`, `weight`, `lower` and `upper`.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import special

from quappy.arrays import Array
from quappy.plots.outcome import spread_rows
from quappy.plots.style import percent

_MOST_POINTS = 5000
_LARGEST_AREA = 200  # Of a marker, in square points.
_ROWS_A_BIN = 20  # A proportion of fewer says little.
_FULL_INCHES = 4  # Narrower axes get smaller points.
_FEWEST_BINS = 4
_MOST_BINS = 12
_CENSORED_MARKERS = {"^": "censored: the true value is higher", "v": "censored: the true value is lower"}


def draw_points(ax: Axes, groups: list[pd.DataFrame], palette: list[Any], key_colour: Any) -> list[Artist]:
    """Draw each group in its colour, and return the legend's keys. Observations that coincide share a larger point."""
    table = pd.concat([own.assign(group=number) for number, own in enumerate(groups)])
    if table.empty:
        return []
    is_above = table["upper"] > table["value"]
    is_below = table["lower"] < table["value"]
    table["marker"] = np.select([is_above, is_below], list(_CENSORED_MARKERS), "o")
    columns = ["marker", "group", "place", "value"]
    label = "data"
    if table.groupby(columns).ngroups > _MOST_POINTS:
        label += f" ({_MOST_POINTS:,} of {len(table):,} rows)"
        table = table.iloc[spread_rows(len(table), _MOST_POINTS)]

    # The heaviest come first, so that no point hides a smaller one.
    points = table.groupby(columns, as_index=False)["weight"].sum().sort_values("weight", ascending=False)
    counts = points["weight"] / table["weight"].min()
    if counts.max() > 2:
        label += ", sized by count"
    single = min(
        np.clip(220 / np.sqrt(len(points)), 4, 30) * min(ax.bbox.width / ax.figure.dpi / _FULL_INCHES, 1),
        _LARGEST_AREA / counts.max(),
    )
    points["area"] = np.maximum(counts * single, 3)
    alpha = 0.8 if len(points) < 100 else 0.5
    keys: list[Artist] = []
    for marker, name in ({"o": label} | _CENSORED_MARKERS).items():
        own = points[points["marker"] == marker]
        if len(own):
            shades = [palette[group] for group in own["group"]]
            ax.scatter(own["place"], own["value"], own["area"], shades, marker=marker, alpha=alpha, lw=0, zorder=1.5)
            keys.append(_key(marker, key_colour, name))
    return keys


def equal_bins(places: Array, weights: Array) -> Array:
    """A bin for each value if there are few, and otherwise bins of about equal weight. Equal values share a bin."""
    values, codes = np.unique(places, return_inverse=True)
    totals = np.bincount(codes, weights)
    size = max(len(places), totals.sum())
    if len(values) <= min(2 * _MOST_BINS, size / 3):
        return codes
    count = np.clip(size // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique((middles * count).astype(np.intp), return_inverse=True)[1][codes]


def wilson_interval(shares: Array, counts: Array, prob: float) -> tuple[Array, Array]:
    """The proportions from which the observed one is within z standard errors. It has width at 0 and 1 too."""
    z = special.ndtri((1 + prob) / 2)
    centres = (counts * shares + z**2 / 2) / (counts + z**2)
    reaches = z * np.sqrt(counts * shares * (1 - shares) + z**2 / 4) / (counts + z**2)
    return centres - reaches, centres + reaches


def draw_proportions(ax: Axes, table: pd.DataFrame, colour: Any, prob: float, *, is_binned: bool) -> None:
    """The share of ones at each place, or in each bin of places, with its interval."""
    if table.empty:
        return
    places, values, weights = (table[name].to_numpy(float) for name in ("place", "value", "weight"))
    bins = equal_bins(places, weights) if is_binned else np.unique(places, return_inverse=True)[1]
    counts = np.bincount(bins, weights)
    centres = np.bincount(bins, weights * places) / counts
    shares = np.clip(np.bincount(bins, weights * values) / counts, 0, 1)
    ax.vlines(centres, *wilson_interval(shares, counts, prob), color=colour, lw=0.8, alpha=0.7, zorder=2.5)
    ax.scatter(centres, shares, 20, facecolor="white", edgecolor=colour, lw=1.2, zorder=2.6)


def proportion_key(colour: Any, prob: float) -> Artist:
    key = _key("o", colour, f"observed proportion, {percent(prob)} interval")
    key.set(markerfacecolor="white", markeredgewidth=1.2)
    return key


def _key(marker: str, colour: Any, label: str) -> Line2D:
    return Line2D([], [], marker=marker, ls="", ms=5, mew=0, color=colour, label=label)
