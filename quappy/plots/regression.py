"""`plot_fit`: the data and the model along one predictor."""

import textwrap
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from quappy.arrays import Seed
from quappy.errors import QuappyError
from quappy.options import check_choice, tails_of
from quappy.plots.bars import draw_bands, draw_bars, interval_keys
from quappy.plots.data_marks import draw_points, draw_proportions, proportion_key
from quappy.plots.fit_lines import FitLine, Grid, category_lines, grid_of, mean_lines
from quappy.plots.heavy_tails import centre, scale_to_tails
from quappy.plots.outcome import Plotted, plotted_outcome
from quappy.plots.predictors import Limits, Varied, along, brief, check_predictor, groups_of_rows, split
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
    mark_dates,
    name_columns,
    panels,
    side_by_side,
    width_for,
)
from quappy.plots.survival import plot_survival
from quappy.posterior.base import Posterior

_KINDS = ("mean", "cumulative", "categories", "survival")
_MOST_LABELS = 200
_MOST_GROUPS = 64
_MOST_OVERLAID = 4  # More bands than this hide one another.
_MOST_NOTES = 8
_LEGEND_INCHES = 2.2
_WIDEST_PANELS_INCHES = 17


def plot_fit(
    x: Posterior,
    predictor: str,
    by: str | None = None,
    *,
    var: str | None = None,
    kind: str | None = None,
    xlim: Limits = None,
    prob: float = 0.89,
    seed: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data, the mean, its interval, and the interval of new data, along one predictor.

    Other predictors are held at their median, their commonest label or an average group, and the title says so.
    The data is not adjusted for them. A count out of several trials is shown as a proportion, and a 0/1 outcome as
    the proportion in each bin or label. Observations that coincide share one larger point. Where a few vast draws
    decide the mean, as under a wide prior, the line is the median.

    Parameters
    ----------
    x
        A posterior of a model with data.
    predictor
        The column for the horizontal axis, of numbers or of labels.
    by
        A column to split by. A number with over five values is set to its 10th, 50th and 90th percentiles, and each
        observation goes with the nearest. More than four groups get a panel each, unless `ax` is given.
    var
        The outcome, where there are several.
    kind
        ``"mean"``, the default wherever there is one. ``"cumulative"`` is the probability of each ordered category or a
        lower one, and ``"categories"`` that of each category. ``"survival"`` is a survival curve for each value of
        `predictor`, averaged over its own rows, beside the Kaplan-Meier estimate.
    xlim
        The range of the predictor, to extrapolate or forecast. An end that is None is the data's.
        For survival curves, it is the range of the outcome.
    prob
        The mass inside the intervals.
    ax
        The axes to draw on. By default, those of a new figure, with the legend beside them.

    Returns
    -------
    matplotlib.axes.Axes
        The first, if there are panels. Its `figure` has them all.

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 3, 4], "age": [30, 50, 40, 20, 60], "y": [1, 3, 5, 6, 9]}
    >>> fit = qp.quap("y ~ normal(a + b*dose + g*age, 1); c(a, b, g) ~ normal(0, 5)", data)
    >>> qp.plot_fit(fit, "dose").get_title()
    'Held at: age = 40'
    """
    tails_of(prob)
    plotted = plotted_outcome(x, var, "plot_fit")
    kind = _kind(plotted, kind)
    check_predictor(plotted, predictor, "The predictor")
    if kind == "survival":
        if by is not None:
            raise QuappyError("Survival curves are split by the predictor alone.", remedy="Leave out by=.")
        return plot_survival(plotted, groups_of_rows(plotted, predictor), xlim, prob, seed, ax)

    grid = _grid(plotted, predictor, by, xlim, kind)
    if kind == "mean":
        lines = mean_lines(grid, prob, seed)
        has_panels = ax is None and len(lines) > _MOST_OVERLAID
    elif by is not None and ax is not None:
        raise QuappyError("Each group's categories need a panel of their own.", remedy="Leave out ax= or by=.")
    else:
        lines = category_lines(grid, prob, seed, is_cumulative=kind == "cumulative")
        has_panels = by is not None

    titles = {
        "x": literal(predictor),
        "y": "probability"
        if kind != "mean"
        else literal(f"P({plotted.title} = 1)" if plotted.is_binary else plotted.title),
        "top": _held_title(grid.notes),
    }
    if "median" in lines[0].table:
        titles["top"] = f"{titles['top']}\nThe median is drawn, since a few draws decide the mean.".lstrip()
    painter = _Painter(grid.across, prob, is_probability=kind != "mean" or plotted.is_binary)
    ax = _in_panels(painter, grid, lines, titles) if has_panels else _overlaid(painter, lines, titles, ax)
    scale_to_tails(ax, pd.concat([line.table for line in lines]))
    return ax


def _kind(plotted: Plotted, kind: str | None) -> str:
    outcome = plotted.outcome
    if outcome.categories is None:
        possible = ["mean"] if plotted.is_binary or plotted.is_proportion else ["mean", "survival"]
    elif not outcome.is_ordered:
        possible = ["categories"]
    else:
        has_mean = not any(isinstance(label, str) for label in outcome.categories)
        possible = ["mean", "cumulative", "categories"] if has_mean else ["cumulative", "categories"]
    if kind is None:
        return possible[0]
    check_choice("kind", kind, _KINDS)
    if kind not in possible:
        raise QuappyError(
            f"kind={kind!r} does not apply to the outcome {outcome.name!r}.",
            remedy=f"Use {' or '.join(map(repr, possible))}.",
        )
    return kind


def _grid(plotted: Plotted, predictor: str, by: str | None, limits: Limits, kind: str) -> Grid:
    across = along(plotted, predictor, limits, joins_indicator=kind != "mean")
    if across.is_labelled and len(across.values) > _MOST_LABELS:
        raise QuappyError(
            f"{predictor!r} has {len(across.values):,} labels, and plot_fit draws up to {_MOST_LABELS}.",
            remedy="Use qp.postcheck, or qp.plot_coefs with pars=.",
        )
    groups = split(plotted, by)
    if by == predictor:
        raise QuappyError(f"{by!r} is both the predictor and by.", remedy="Leave out by=.")
    if len(groups.values) > _MOST_GROUPS:
        raise QuappyError(
            f"{by!r} has {len(groups.values):,} labels, and by= takes up to {_MOST_GROUPS}.",
            remedy="Leave out by=, or draw some of them with qp.predict and qp.shade.",
        )
    return grid_of(plotted, predictor, across, groups)


def _held_title(notes: list[str]) -> str:
    shown = notes if len(notes) <= _MOST_NOTES else [*notes[: _MOST_NOTES - 1], "and the rest at typical values"]
    return literal(textwrap.fill("Held at: " + ", ".join(shown), 80)) if notes else ""


@dataclass(frozen=True)
class _Painter:
    across: Varied
    prob: float
    is_probability: bool

    def width(self, lines: int, least: float) -> float:
        return width_for(len(self.across.values), lines, least) if self.across.is_labelled else least

    def paint(self, ax: Axes, lines: list[FitLine]) -> list[Artist]:
        """Draw the lines of one panel, and return the legend's keys for everything but them."""
        across = self.across
        palette = colours(len(lines))
        has_bands = len(lines) <= len(PALETTE) or across.is_labelled
        offsets, width = side_by_side(len(lines), 0.7 if across.is_labelled else 0)
        for line, colour, offset in zip(lines, palette, offsets, strict=True):
            label = legend_entry(line.name)
            if across.is_labelled:
                draw_bars(ax, across.places + offset, line.table, colour, 0.9 * width, label)
                continue
            if has_bands:
                draw_bands(ax, across.places, line.table, colour)
            style: dict[str, Any] = {"lw": 1.8 if has_bands else 1, "marker": "." if across.is_discrete else ""}
            ax.plot(across.places, centre(line.table), color=colour, label=label, **style)
        if across.is_labelled:
            name_columns(ax, [*map(brief, across.values)])
        elif across.is_discrete:
            ax.set_xticks(across.places)
        elif across.has_dates:
            mark_dates(ax)

        keys = interval_keys(lines[0].table, self.prob, GREY if len(lines) > 1 else BLUE) if has_bands else []
        observed = [
            line.observations.assign(place=line.observations["place"] + offset)
            for line, offset in zip(lines, offsets, strict=True)
            if line.observations is not None
        ]
        return keys + self._paint_data(ax, observed, palette if len(lines) > 1 else [INK]) if observed else keys

    def _paint_data(self, ax: Axes, observed: list[pd.DataFrame], palette: list[Any]) -> list[Artist]:
        key_colour = GREY if len(palette) > 1 else INK
        if not self.is_probability:
            return draw_points(ax, observed, palette, key_colour)
        is_binned = not (self.across.is_labelled or self.across.is_discrete)
        for table, colour in zip(observed, palette, strict=True):
            draw_proportions(ax, table, colour, self.prob, is_binned=is_binned)
        return [proportion_key(key_colour, self.prob)]


def _overlaid(painter: _Painter, lines: list[FitLine], titles: dict[str, str], ax: Axes | None) -> Axes:
    # Inside a user's own layout, only a long legend goes beside the axes.
    has_room = ax is None or len(lines) > _MOST_OVERLAID
    ax = canvas(ax, width=_LEGEND_INCHES + painter.width(len(lines), 5.8))
    keys = painter.paint(ax, lines)
    ax.set(xlabel=titles["x"], ylabel=titles["y"])
    if titles["top"]:
        ax.set_title(titles["top"], fontsize="small")
    add_legend(ax, keys, beside=has_room)
    return ax


def _in_panels(painter: _Painter, grid: Grid, lines: list[FitLine], titles: dict[str, str]) -> Axes:
    groups = [list(own) for _, own in groupby(lines, lambda line: line.group)]
    width = painter.width(len(groups[0]), 2.1 if len(groups) > _MOST_OVERLAID else 3.4)
    most_columns = max(int(_WIDEST_PANELS_INCHES // width), 1)
    figure, axes = panels(len(groups), width=width, height=1.9, most_columns=most_columns, sharex=True, sharey=True)
    figure.set_figwidth(figure.get_figwidth() + _LEGEND_INCHES)
    keys: dict[object, Artist] = {}
    for ax, own, name in zip(axes, groups, grid.split.names, strict=True):
        keys |= {key.get_label(): key for key in painter.paint(ax, own)}
        ax.set_title(literal(name), fontsize="small")
    handles = axes[0].get_legend_handles_labels()[0]
    if len(handles) == 1:
        handles[0].set_label(centre(lines[0].table).name)
    beside: dict[str, Any] = {"loc": "outside right center", "fontsize": "small", "frameon": False}
    figure.legend(handles=[*handles, *keys.values()], **beside)
    figure.supxlabel(titles["x"], fontsize="medium")
    figure.supylabel(titles["y"], fontsize="medium")
    if titles["top"]:
        figure.suptitle(titles["top"], fontsize="small")
    return axes[0]
