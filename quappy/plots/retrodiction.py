"""`postcheck`: the fitted rows beside what the model expects of them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from quappy.analysis.intervals import PI
from quappy.analysis.prediction import probs
from quappy.arrays import Array, Seed
from quappy.options import generator, tails_of
from quappy.plots.bars import draw_bands, draw_bars, interval_keys
from quappy.plots.outcome import Outcome, outcome_of, spread_rows
from quappy.plots.style import BLUE, INK, VERMILION, add_legend_above, canvas, literal, name_columns
from quappy.posterior.base import Posterior

_MOST_NAMED_ROWS = 60
_MOST_ROWS = 2000
_MOST_CHANCES = 20_000  # Rows x categories.
_NOISE_STREAM = 1


def postcheck(
    x: Posterior, *, var: str | None = None, prob: float = 0.89, seed: Seed = None, ax: Axes | None = None
) -> Axes:
    """Draw each observation against the model's mean and intervals for its row, and mark those that fall outside.

    Up to 60 rows keep their order and names. More are sorted by their mean, and over 2,000 are sampled.
    A count out of several trials is shown as a proportion. An ordered or categorical outcome is shown as
    the share of the rows in each category.

    Parameters
    ----------
    x
        A posterior of a model with data. With ``qp.prior(fit)``, this is a prior predictive check.
    var
        The outcome, where there are several.
    prob
        The mass inside the intervals.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fit = qp.quap("hits ~ binomial(shots, p); p ~ beta(2, 2)", {"hits": [3, 9, 4], "shots": [10, 20, 12]})
    >>> qp.postcheck(fit).get_ylabel()
    'hits / shots'
    """
    tails_of(prob)
    outcome = outcome_of(x, var, "postcheck")
    values = outcome.observed()
    levels = outcome.model.learned.categories.get(outcome.name)
    rows = spread_rows(len(values), min(_MOST_ROWS, _MOST_CHANCES // len(levels or [0])))
    is_sample = len(rows) < len(values)
    data = outcome.fitted_rows(rows) if is_sample else None
    note = f" ({len(rows):,} of the {len(values):,} rows, at random)" if is_sample else ""
    if levels is not None:
        table = _shares(outcome, data, values[rows], prob, seed).set_axis(list(levels.labels))
        titles = outcome.title + note, "share of the rows"
    else:
        table = outcome.predicted(data, prob, seed).iloc[: len(rows)].assign(observed=values[rows])
        titles = str(table.index.name or "row"), outcome.title
    ax, places = canvas(ax), np.arange(len(table))
    if levels is not None or len(table) <= _MOST_NAMED_ROWS:
        draw_bars(ax, places, table, BLUE, 0.7)
        ax.hlines(table["mean"], places - 0.35, places + 0.35, color=BLUE, label="mean")
        if list(table.index) == list(range(len(table))):
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
            ax.set_xlim(-0.6, len(table) - 0.4)
        else:
            name_columns(ax, [*map(_row_name, table.index)])
    else:
        table, titles = table.sort_values("mean", kind="stable"), (f"rows, in order of their mean{note}", titles[1])
        draw_bands(ax, places, table, BLUE)
        ax.plot(places, table["mean"], color=BLUE, label="mean")
    _observations(ax, table)
    ax.set(xlabel=literal(titles[0]), ylabel=literal(titles[1]))
    add_legend_above(ax, columns=3, extra=interval_keys(prob, BLUE))
    return ax


def _row_name(label: object) -> str:
    return ", ".join(map(_row_name, label)) if isinstance(label, tuple) else str(label).removesuffix(" 00:00:00")


def _observations(ax: Axes, table: pd.DataFrame) -> None:
    values, size = table["observed"].to_numpy(), 5 if len(table) <= _MOST_NAMED_ROWS else 2.5
    is_outside = (values < table["sim_lower"].to_numpy()) | (values > table["sim_upper"].to_numpy())
    ax.plot(np.flatnonzero(~is_outside), values[~is_outside], "o", color=INK, ms=size, mew=0, label="observed")
    if is_outside.any():
        label = f"observed, outside ({is_outside.sum():,} of {len(table):,})"
        ax.plot(np.flatnonzero(is_outside), values[is_outside], "D", color=VERMILION, ms=size, mew=0, label=label)


def _shares(outcome: Outcome, data: object, values: Array, prob: float, seed: Seed) -> pd.DataFrame:
    """A row for each category, with the columns of `predict` and the share that was observed."""
    chances = probs(outcome.posterior, data, var=outcome.name, n=400, seed=seed)[:, : len(values)]
    expected = chances.mean(axis=1)
    simulated = generator(seed, _NOISE_STREAM).multinomial(1, chances).mean(axis=1)
    labels = outcome.model.learned.categories[outcome.name].labels
    columns = [expected.mean(axis=0), *PI(expected, prob), *PI(simulated, prob)]
    table = pd.DataFrame(np.transpose(columns), columns=["mean", "lower", "upper", "sim_lower", "sim_upper"])
    return table.assign(observed=[np.mean(values == label) for label in labels])
