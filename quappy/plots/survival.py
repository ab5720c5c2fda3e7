"""Survival curves: the share of the fitted rows whose outcome is above each value, as observed and as simulated."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from quappy.analysis.intervals import PI
from quappy.analysis.prediction import sim
from quappy.arrays import Array, Seed
from quappy.errors import QuappyError
from quappy.plots.outcome import Plotted, spread_rows
from quappy.plots.predictors import Limits, Split, range_of
from quappy.plots.style import GREY, INK, PALETTE, add_legend, canvas, legend_entry, literal, percent

_DRAWS = 400
_MOST_ROWS = 25_000
_TIMES = 200
_BAND_OPACITY = 0.18
_EM_TOLERANCE = 1e-6  # On a probability, so far below a pixel.
_MOST_EM_STEPS = 5000


def plot_survival(plotted: Plotted, split: Split, limits: Limits, prob: float, seed: Seed, ax: Axes | None) -> Axes:
    """Each group keeps its own rows' predictors, so the model's curve and the data's should agree."""
    if len(split.names) > len(PALETTE):
        raise QuappyError(
            f"{split.column!r} has {len(split.names):,} labels, and up to {len(PALETTE)} survival curves are drawn.",
            remedy="Split by a column with fewer labels.",
        )
    table = plotted.observations
    sample = table.iloc[spread_rows(len(table), _MOST_ROWS)]
    rows = sample.index.to_numpy()
    simulated = sim(plotted.posterior, plotted.some_rows(rows), var=plotted.outcome.name, n=_DRAWS, seed=seed)
    ends = table[["lower", "upper"]].to_numpy()
    ends = ends[np.isfinite(ends)]
    start = 0 if min(ends.min(), simulated.min()) >= 0 else ends.min()
    first, last = (start, ends.max()) if limits is None else range_of(np.array([start, ends.max()]), limits)
    times = np.linspace(first, last, _TIMES)

    has_room = ax is None
    ax = canvas(ax, width=8)
    for number, (name, colour) in enumerate(zip(split.names, PALETTE, strict=False)):
        is_own = split.rows[rows] == number
        if not is_own.any():
            continue
        curves = _shares_above(simulated[:, is_own], sample["weight"].to_numpy()[is_own], times)
        ax.fill_between(times, *PI(curves, prob), color=colour, alpha=_BAND_OPACITY, lw=0)
        ax.plot(times, curves.mean(axis=0), color=colour, lw=1.8, label=legend_entry(name))
        _draw_estimate(ax, table[split.rows[table.index] == number], start, colour if split.column else INK)
    ax.set(xlabel=literal(plotted.outcome.name), ylabel="share with a higher value", ylim=(-0.02, 1.02))
    if limits is not None:
        ax.set_xlim(first, last)
    keys = [
        Patch(color=GREY, alpha=_BAND_OPACITY, lw=0, label=f"{percent(prob)} interval of new, uncensored data"),
        Line2D(
            [], [], color=INK, lw=0.9, label=f"data ({'Kaplan–Meier' if _is_right_censored(table) else 'Turnbull'})"
        ),
    ]
    add_legend(ax, keys, beside=has_room)
    return ax


def kaplan_meier(values: Array, is_event: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values, and the share above each: the product of 1 - events / at risk."""
    times, codes = np.unique(values, return_inverse=True)
    at_risk = np.cumsum(np.bincount(codes, weights)[::-1])[::-1]
    events = np.bincount(codes, np.where(is_event, weights, 0))
    return times, np.cumprod(1 - events / at_risk)


def turnbull(lower: Array, upper: Array, weights: Array) -> tuple[Array, Array]:
    """As `kaplan_meier`, for values that are known to lie in (lower, upper], or to equal both.

    The maximum-likelihood masses are found by EM: each row shares its weight among the upper ends that it covers.
    """
    times = np.unique(upper)
    stop = np.searchsorted(times, upper) + 1
    first = np.where(lower == upper, stop - 1, np.searchsorted(times, lower, "right"))
    masses = np.full(len(times), 1 / len(times))
    for _ in range(_MOST_EM_STEPS):
        cumulative = np.r_[0, np.cumsum(masses)]
        claims = weights / (cumulative[stop] - cumulative[first])
        changes = np.bincount(first, claims, len(times) + 1) - np.bincount(stop, claims, len(times) + 1)
        masses = masses * np.cumsum(changes)[:-1] / weights.sum()
        if np.abs(np.cumsum(masses) - cumulative[1:]).max() < _EM_TOLERANCE:
            break
    is_finite = np.isfinite(times)
    return times[is_finite], 1 - np.cumsum(masses)[is_finite]


def _is_right_censored(table: pd.DataFrame) -> bool:
    """Whether that is the only kind of censoring."""
    return bool(((table["lower"] == table["upper"]) | (table["upper"] == np.inf)).all())


def _draw_estimate(ax: Axes, table: pd.DataFrame, start: float, colour: Any) -> None:
    lower, upper, weights = (table[name].to_numpy() for name in ("lower", "upper", "weight"))
    if _is_right_censored(table):
        times, shares = kaplan_meier(lower, lower == upper, weights)
    else:
        times, shares = turnbull(lower, upper, weights)
    if not len(times) or times[0] > start:
        times = np.r_[start, times]
        shares = np.r_[1, shares]
    ax.step(times, shares, where="post", color=colour, lw=0.9)


def _shares_above(simulated: Array, weights: Array, times: Array) -> Array:
    """Draws x times."""
    passed = np.array([np.bincount(np.searchsorted(times, draw), weights, len(times) + 1) for draw in simulated])
    return 1 - np.cumsum(passed, axis=1)[:, :-1] / weights.sum()
