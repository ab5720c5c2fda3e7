"""`plot_fit`: the data and the model along one predictor."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from quappy.arrays import Array, Seed
from quappy.errors import QuappyError
from quappy.plots.bars import draw_bands, draw_bars, interval_keys
from quappy.plots.outcome import Outcome, outcome_of, spread_rows
from quappy.plots.predictors import Varied, along, brief, check_predictor, hold, setting, split
from quappy.plots.style import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    add_legend,
    canvas,
    colours,
    legend_entry,
    literal,
    name_columns,
    side_by_side,
)
from quappy.posterior.base import Posterior

_MOST_LABELS = 60
_MOST_GROUPS = 30
_MOST_POINTS = 5000
_MOST_NOTES = 8
_LARGEST_AREA = 200  # Of a marker, in square points.


def plot_fit(
    x: Posterior,
    predictor: str,
    by: str | None = None,
    *,
    var: str | None = None,
    prob: float = 0.89,
    seed: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data, the mean, its interval, and the interval of new data, along one predictor.

    Other predictors are held at their median, their commonest label or an average group, and the title says so.
    The data is not adjusted for them. A count out of several trials is shown as a proportion.
    Observations that coincide share one larger point.

    Parameters
    ----------
    x
        A posterior of a model with data. An outcome whose categories are not numbers has no mean: use `probs`.
    predictor
        The column for the horizontal axis, of numbers or of labels.
    by
        A column to split by. A number with over five values is set to its 10th, 50th and 90th percentiles, and each
        observation takes the colour of the nearest. More than seven groups get lines without bands.
    var
        The outcome, where there are several.
    prob
        The mass inside the intervals.
    ax
        The axes to draw on. By default, those of a new figure, with the legend beside them.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 3, 4], "age": [30, 50, 40, 20, 60], "y": [1, 3, 5, 6, 9]}
    >>> fit = qp.quap("y ~ normal(a + b*dose + g*age, 1); c(a, b, g) ~ normal(0, 5)", data)
    >>> qp.plot_fit(fit, "dose").get_title()
    'Held at: age = 40'
    """
    outcome = outcome_of(x, var, "plot_fit")
    across, groups = _varied(outcome, predictor, by)
    count, size = len(groups.values), len(across.values)
    varied = {predictor: np.tile(across.values, count)} | ({by: np.repeat(groups.values, size)} if by else {})
    held = hold(outcome, list(varied), count * size)
    table = outcome.predicted(held.values | varied, prob, seed, held.groups)

    palette, has_bands = colours(count), count <= len(PALETTE)
    # Inside a user's own layout, only a very long legend goes beside the axes.
    ax, has_room = canvas(ax, width=8), ax is None or not has_bands
    offsets, width = side_by_side(count, 0.7 if across.is_labelled else 0)
    for number, (value, colour) in enumerate(zip(groups.values, palette, strict=True)):
        own, places = table.iloc[number * size : (number + 1) * size], across.places + offsets[number]
        label = legend_entry(setting(by, value) if by else "mean")
        if across.is_labelled:
            draw_bars(ax, places, own, colour, 0.9 * width)
            ax.hlines(own["mean"], places - 0.45 * width, places + 0.45 * width, color=colour, lw=2, label=label)
        else:
            if has_bands:
                draw_bands(ax, places, own, colour)
            ax.plot(places, own["mean"], color=colour, lw=1.8 if has_bands else 1, label=label)
    keys = interval_keys(prob, GREY if by else BLUE) if has_bands or across.is_labelled else []
    # A prior may have been given no outcome.
    if all(column in outcome.model.table for column in outcome.likelihood.columns):
        keys.append(_draw_data(ax, across.rows + offsets[groups.rows], outcome, groups.rows, palette if by else [INK]))
    if across.is_labelled:
        name_columns(ax, [*map(brief, across.values)])
    ax.set(xlabel=literal(predictor), ylabel=literal(outcome.title))
    if notes := held.notes:
        shown = notes if len(notes) <= _MOST_NOTES else [*notes[: _MOST_NOTES - 1], "and the rest at typical values"]
        ax.set_title(literal(textwrap.fill("Held at: " + ", ".join(shown), 80)), fontsize="small")
    add_legend(ax, keys, beside=has_room)
    return ax


def _varied(outcome: Outcome, predictor: str, by: str | None) -> tuple[Varied, Varied]:
    check_predictor(outcome, predictor, "The predictor")
    across = along(outcome, predictor)
    if across.is_labelled and len(across.values) > _MOST_LABELS:
        raise QuappyError(
            f"{predictor!r} has {len(across.values):,} labels, and plot_fit draws up to {_MOST_LABELS}.",
            remedy="Use qp.postcheck, or qp.plot_coefs with pars=.",
        )
    if by is None:
        return across, Varied(np.zeros(1), np.zeros(1), np.zeros(len(across.rows), np.intp), is_labelled=False)
    check_predictor(outcome, by, "by")
    if by == predictor:
        raise QuappyError(f"{by!r} is both the predictor and by.", remedy="Leave out by=.")
    if len((groups := split(outcome, by)).values) > _MOST_GROUPS:
        raise QuappyError(
            f"{by!r} has {len(groups.values):,} labels, and by= takes up to {_MOST_GROUPS}.",
            remedy="Leave out by=, or draw some of them with qp.predict and qp.shade.",
        )
    return across, groups


def _draw_data(ax: Axes, places: Array, outcome: Outcome, groups: Array, palette: list[Any]) -> Artist:
    """Draw the observations, and return their key for the legend."""
    rows = pd.DataFrame({"x": places, "y": outcome.observed(), "group": groups})
    if len(tally := rows.value_counts()) > _MOST_POINTS:
        rows = rows.iloc[spread_rows(len(rows), _MOST_POINTS)]
        tally = rows.value_counts()
    # The commonest come first, so that no point hides a smaller one.
    points, counts = tally.index.to_frame().to_numpy(float), tally.to_numpy()
    single = float(np.clip(220 / np.sqrt(len(points)), 4, 30))
    areas = np.maximum(counts * min(single, _LARGEST_AREA / counts.max()), 3)
    shades, alpha = [palette[int(group)] for group in points[:, 2]], 0.8 if len(points) < 100 else 0.5
    ax.scatter(points[:, 0], points[:, 1], areas, shades, alpha=alpha, linewidths=0, zorder=1.5)
    label = "data" if len(rows) == len(places) else f"data ({len(rows):,} of {len(places):,} rows)"
    if counts.max() > 2:
        label += ", sized by count"
    return Line2D([], [], marker="o", ls="", ms=5, mew=0, color=GREY if len(palette) > 1 else palette[0], label=label)
