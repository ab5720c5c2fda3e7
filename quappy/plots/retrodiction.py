"""`postcheck`: the fitted rows beside what the model expects of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from quappy.analysis.expected import expected
from quappy.analysis.intervals import PI
from quappy.analysis.prediction import probs, sim
from quappy.arrays import Array, Seed
from quappy.errors import QuappyError
from quappy.options import generator, tails_of
from quappy.plots.bars import draw_bands, draw_bars, interval_keys
from quappy.plots.data_marks import equal_bins
from quappy.plots.heavy_tails import centre, is_swamped, scale_to_tails, with_median
from quappy.plots.outcome import Plotted, plotted_outcome, spread_rows
from quappy.plots.predictors import brief, groups_of_rows, patterns
from quappy.plots.style import BLUE, INK, VERMILION, add_legend_above, canvas, literal, name_columns, width_for
from quappy.plots.survival import plot_survival
from quappy.posterior.base import Posterior

_MOST_NAMED = 60
_MOST_LABELS = 200
_MOST_ROWS = 2000
_DRAWS = 400
_HISTOGRAM_BINS = 20
_MOST_CELLS = 20_000  # Rows x categories, for each draw.
_FEWEST_IN_A_GROUP = 5  # On average. With fewer rows, bins say more.
_NOISE_STREAM = 1
_ROUNDING = 1e-12


@dataclass(frozen=True)
class _Comparison:
    table: pd.DataFrame
    """The columns of `predict`, and `observed`."""
    across: str
    up: str
    is_curve: bool = False
    """Whether the rows are too many to name, and are sorted."""


def postcheck(
    x: Posterior,
    *,
    by: str | None = None,
    var: str | None = None,
    prob: float = 0.89,
    seed: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each observation against the model's mean and intervals for its row, and mark those that fall outside.

    Up to 60 rows keep their order and names. More are sorted by their mean, and over 2,000 are sampled.
    If they have no predictor, their histogram is shown.
    A count out of several trials is shown as a proportion. An ordered or categorical outcome is shown as
    the share of the rows in each category, and a censored one as a survival curve. A 0/1 outcome is shown as the
    proportion for each combination of predictors, or, if there are many, in bins of the model's probability.

    Parameters
    ----------
    x
        A posterior of a model with data. With ``qp.prior(fit)``, this is a prior predictive check.
    by
        A predictor. The mean of each of its labels is shown, in place of the rows.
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
    plotted = plotted_outcome(x, var, "postcheck")
    if plotted.observations.empty:
        raise QuappyError(
            f"No fitted row has the outcome {plotted.outcome.name!r}.", remedy="Choose another with var=."
        )
    if plotted.is_censored:
        return plot_survival(plotted, groups_of_rows(plotted, by), None, prob, seed, ax)
    if plotted.outcome.categories is not None:
        if by is not None:
            raise QuappyError("Categories are not split by by=.", remedy='Use qp.plot_fit with kind="categories".')
        comparison = _of_categories(plotted, prob, seed)
    elif by is not None or plotted.is_binary:
        comparison = _of_groups(plotted, by, prob, seed)
    elif len(plotted.observations) > _MOST_NAMED and not plotted.is_proportion and not plotted.predictors:
        comparison = _of_histogram(plotted, prob, seed)
    else:
        comparison = _of_rows(plotted, prob, seed)
    return _draw(comparison, prob, ax)


def _sample(plotted: Plotted, most: int) -> tuple[pd.DataFrame, object, str]:
    """Some observations, their predictors as data, and a note if they are not all."""
    every = plotted.observations
    rows = every.iloc[spread_rows(len(every), most)]
    note = f" ({len(rows):,} of the {len(every):,} rows, at random)" if len(rows) < len(every) else ""
    return rows, plotted.some_rows(rows.index.to_numpy()), note


def _of_rows(plotted: Plotted, prob: float, seed: Seed) -> _Comparison:
    rows, data, note = _sample(plotted, _MOST_ROWS)
    table = plotted.predicted(data, prob, seed).iloc[: len(rows)].assign(observed=rows["value"].to_numpy())
    if len(table) > _MOST_NAMED:
        ordered = table.sort_values(str(centre(table).name), kind="stable")
        return _Comparison(ordered, f"rows, in order of their {centre(table).name}{note}", plotted.title, is_curve=True)
    index = plotted.outcome.model.table.index[rows.index]
    return _Comparison(table.set_axis(index), str(index.name or "row"), plotted.title)


def _of_categories(plotted: Plotted, prob: float, seed: Seed) -> _Comparison:
    labels = plotted.outcome.categories or ()
    rows, data, note = _sample(plotted, min(_MOST_ROWS, _MOST_CELLS // len(labels)))
    weights = rows["weight"].to_numpy()
    chances = probs(plotted.posterior, data, var=plotted.outcome.name, n=_DRAWS, seed=seed)[:, : len(rows)]
    copies = _copies(weights)
    simulated = generator(seed, _NOISE_STREAM).multinomial(copies, chances) / copies[:, None]
    shares = weights / weights.sum()
    observed = np.bincount(rows["value"].to_numpy(np.intp), shares, len(labels))
    table = _summary(shares @ chances, shares @ simulated, observed, prob)
    return _Comparison(table.set_axis(list(labels)), plotted.title + note, "share of the rows")


def _of_histogram(plotted: Plotted, prob: float, seed: Seed) -> _Comparison:
    """Where all rows have one distribution, its shape is what there is to check."""
    rows, data, note = _sample(plotted, _MOST_CELLS)
    values = rows["value"].to_numpy()
    shares = rows["weight"].to_numpy() / rows["weight"].sum()
    ticks = MaxNLocator(_HISTOGRAM_BINS, steps=[1, 2, 5, 10], integer=plotted.outcome.is_discrete)
    starts = np.asarray(ticks.tick_values(values.min(), values.max()))
    # NumPy's last bin would include its upper edge.
    edges = np.append(starts, np.nextafter(2 * starts[-1] - starts[-2], -np.inf))
    simulated = sim(plotted.posterior, data, var=plotted.outcome.name, n=_DRAWS, seed=seed)
    observed, *new = (np.histogram(each, edges, weights=shares)[0] for each in (values, *simulated))
    table = _summary(np.array(new), np.array(new), observed, prob).drop(columns=["lower", "upper"])
    names = [f"{start:zg}" for start in starts]
    return _Comparison(table.set_axis(names), f"{plotted.title}, in bins from each value{note}", "share of the rows")


def _of_groups(plotted: Plotted, by: str | None, prob: float, seed: Seed) -> _Comparison:
    """The weighted mean of each group of rows. For counts out of trials, that is all successes over all trials."""
    rows, data, note = _sample(plotted, _MOST_CELLS)
    options: dict[str, Any] = {"var": plotted.outcome.name, "n": _DRAWS, "seed": seed}
    weights = rows["weight"].to_numpy()
    means = expected(plotted.posterior, data, **options)[:, : len(rows)]
    if plotted.is_binary:
        copies = _copies(weights)
        simulated = generator(seed, _NOISE_STREAM).binomial(copies, means) / copies
    else:
        simulated = sim(plotted.posterior, data, **options)[:, : len(rows)]
    trials = np.broadcast_to(plotted.trials(data), len(rows))
    counts = np.nan_to_num(rows["value"].to_numpy() * trials)

    codes, names, across = _groups(plotted, by, rows, means.mean(axis=0))
    members = np.where(codes[:, None] == np.arange(len(names)), weights[:, None], 0)
    is_used = trials @ members > 0
    members = members[:, is_used] / (trials @ members[:, is_used])
    table = _summary(means @ members, simulated @ members, counts @ members, prob)
    up = (
        plotted.title
        if plotted.is_proportion
        else f"{'proportion' if plotted.is_binary else 'mean'} of {plotted.title}"
    )
    return _Comparison(table.set_axis(pd.Index(names)[is_used]), across + note, up)


def _groups(plotted: Plotted, by: str | None, rows: pd.DataFrame, means: Array) -> tuple[Array, list[str], str]:
    """Each row's group, the groups' names, and what they are."""
    if by is not None:
        groups = groups_of_rows(plotted, by)
        if len(groups.values) > _MOST_LABELS:
            raise QuappyError(
                f"{by!r} has {len(groups.values):,} labels, and by= takes up to {_MOST_LABELS}.",
                remedy="Leave out by=.",
            )
        return groups.rows[rows.index], [*map(brief, groups.values)], by
    weights = rows["weight"].to_numpy()
    if found := patterns(plotted, min(_MOST_NAMED, max(len(rows), int(weights.sum())) // _FEWEST_IN_A_GROUP)):
        return found.rows[rows.index], found.names, found.column or ""
    bins = equal_bins(means, weights)
    centres = np.bincount(bins, weights * means) / np.bincount(bins, weights)
    return bins, [f"{centre:.2g}" for centre in centres], "bins of rows, by the model's probability"


def _copies(weights: Array) -> Array:
    """How many new outcomes a row of this weight stands for."""
    return np.maximum(weights.round(), 1).astype(np.int64)


def _summary(means: Array, simulated: Array, observed: Array, prob: float) -> pd.DataFrame:
    columns = [means.mean(axis=0), *PI(means, prob), *PI(simulated, prob), observed]
    table = pd.DataFrame(
        np.transpose(columns), columns=["mean", "lower", "upper", "sim_lower", "sim_upper", "observed"]
    )
    return with_median(table, np.median(means, axis=0)) if is_swamped(table) else table


def _draw(comparison: _Comparison, prob: float, ax: Axes | None) -> Axes:
    table = comparison.table
    places = np.arange(len(table))
    is_numbered = list(table.index) == places.tolist()
    ax = canvas(ax, width=6.4 if comparison.is_curve or is_numbered else width_for(len(table), 1, 6.4))
    if comparison.is_curve:
        draw_bands(ax, places, table, BLUE)
        ax.plot(places, centre(table), color=BLUE, label=centre(table).name)
    else:
        draw_bars(ax, places, table, BLUE, 0.7, str(centre(table).name))
        if is_numbered:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
            ax.set_xlim(-0.6, len(table) - 0.4)
        else:
            name_columns(ax, [*map(_row_name, table.index)])
    _draw_observed(ax, table, size=2.5 if comparison.is_curve else 5)
    scale_to_tails(ax, table)
    ax.set(xlabel=literal(comparison.across), ylabel=literal(comparison.up))
    add_legend_above(ax, columns=3, extra=interval_keys(table, prob, BLUE))
    return ax


def _row_name(label: object) -> str:
    return ", ".join(map(_row_name, label)) if isinstance(label, tuple) else str(label).removesuffix(" 00:00:00")


def _draw_observed(ax: Axes, table: pd.DataFrame, size: float) -> None:
    values = table["observed"].to_numpy()
    nearest = np.clip(values, table["sim_lower"].to_numpy(), table["sim_upper"].to_numpy())
    # A share that equals an end of its interval may have been summed in another order.
    is_outside = np.abs(values - nearest) > _ROUNDING * np.abs(values)
    ax.plot(np.flatnonzero(~is_outside), values[~is_outside], "o", color=INK, ms=size, mew=0, label="observed")
    if is_outside.any():
        label = f"observed, outside ({is_outside.sum():,} of {len(table):,})"
        ax.plot(np.flatnonzero(is_outside), values[is_outside], "D", color=VERMILION, ms=size, mew=0, label=label)
