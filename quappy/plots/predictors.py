"""The values at which `plot_fit` predicts: one column varied, one split into groups, and the rest held."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import date2num

from quappy.arrays import Array
from quappy.errors import DataError, ModelError, QuappyError, listing, suggest
from quappy.plots.outcome import Plotted
from quappy.predictive.timeline import Timeline, timeline_of

_POINTS = 200
_POINTS_FOR_COUNTS = 50  # The ends of an interval of counts are noisy, and more points would only show that.
_FEW_VALUES = 5
_FEW_STEPS = 12
_MOST_CODES = 20
_SPLIT_QUANTILES = (0.1, 0.5, 0.9)

Limits = tuple[Any, Any] | None


@dataclass(frozen=True)
class Varied:
    """The values that the predictor takes in the plot."""

    values: Array
    places: Array
    """Where each value is drawn."""
    rows: Array
    """Where each fitted row is drawn. NaN where it has no value."""
    is_labelled: bool = False
    is_discrete: bool = False
    """Whether it is a number with nothing between its values."""
    has_dates: bool = False


@dataclass(frozen=True)
class Split:
    """The groups that get a curve each."""

    column: str | None
    values: Array
    names: list[str]
    rows: Array
    """Each fitted row's group, or -1."""


@dataclass(frozen=True)
class Held:
    values: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def check_predictor(plotted: Plotted, name: Any, role: str) -> None:
    table = plotted.outcome.model.table
    own = plotted.outcome.name
    used = [column for column in plotted.outcome.argument_columns if column != own]
    if absent := [column for column in used if column not in table]:
        raise DataError(f"The plot needs the column {absent[0]!r}.", remedy="Give prior data that has it.")
    choices = [column for column in used if column not in table.scalars and column not in table.matrices]
    if not isinstance(name, str) or name not in choices:
        shown = repr(name) if isinstance(name, str) else f"a {type(name).__name__}"
        otherwise = f"Name one of {listing(choices, 12)}." if choices else "It has none. Use qp.postcheck, or qp.link."
        raise ModelError(
            f"{role} is {shown}, which is not a column that the model of {own!r} predicts from.",
            remedy=suggest(name, choices, otherwise) if isinstance(name, str) else otherwise,
        )


def along(plotted: Plotted, name: str, limits: Limits, *, joins_indicator: bool) -> Varied:
    """The whole range of a number, or each value where those between mean nothing.

    If it `joins_indicator`, a column of 0 and 1 gets a line, as other numbers do.
    """
    outcome = plotted.outcome
    if (timeline := timeline_of(outcome.model, name)) is not None:
        return _along_time(plotted, name, timeline, limits)
    if name not in outcome.model.table.labels:
        numbers = _numbers(plotted, name)
        values = np.unique(numbers[np.isfinite(numbers)])
        is_code = outcome.is_code(name) and len(values) <= _MOST_CODES
        has_range = len(values) > 1 and (joins_indicator or set(values) != {0, 1})
        if not is_code and (has_range or limits is not None):
            return _along_number(plotted, name, values, limits)
    if limits is not None:
        raise QuappyError(f"{name!r} has labels, and no range for xlim to set.", remedy="Leave out xlim=.")
    values, codes = _distinct(plotted, name)
    return Varied(values, np.arange(len(values)), np.where(codes < 0, np.nan, codes), is_labelled=True)


def split(plotted: Plotted, name: str | None, role: str = "by") -> Split:
    """Each label, each of a few numbers, or a low, a middle and a high one. A row goes with the nearest."""
    if name is None:
        return Split(None, np.zeros(1), ["mean"], np.zeros(plotted.outcome.model.table.size, np.intp))
    check_predictor(plotted, name, role)
    values, rows = _distinct(plotted, name)
    if name not in plotted.outcome.model.table.labels and len(values) > _FEW_VALUES:
        is_known = rows >= 0
        numbers = values[rows]
        values = np.unique(np.quantile(numbers[is_known], _SPLIT_QUANTILES, method="nearest"))
        rows = np.where(is_known, np.searchsorted((values[1:] + values[:-1]) / 2, numbers), -1)
    return Split(name, values, [setting(name, value) for value in values], rows)


def groups_of_rows(plotted: Plotted, name: str | None) -> Split:
    """As `split`, where each row keeps its own value. So a group of several numbers is named by their range."""
    groups = split(plotted, name)
    if name is None or name in plotted.outcome.model.table.labels:
        return groups
    ends = pd.Series(_numbers(plotted, name)).groupby(groups.rows).agg(["min", "max"]).drop(-1, errors="ignore")
    ranges = [brief(low) if low == high else f"{brief(low)} to {brief(high)}" for low, high in ends.to_numpy()]
    return replace(groups, values=np.array(ranges, object), names=[setting(name, each) for each in ranges])


def patterns(plotted: Plotted, most: int) -> Split | None:
    """A group for each combination of predictors that occurs, or None if there are more than `most`."""
    table = plotted.outcome.model.table
    columns = plotted.predictors
    if not columns or any(name in table.matrices for name in columns):
        return None
    values, codes = zip(*(_distinct(plotted, name) for name in columns), strict=True)
    if max(map(len, values)) > most:
        return None
    combinations, rows = np.unique(np.transpose(codes), axis=0, return_inverse=True)
    if len(combinations) > most:
        return None
    names = [
        ", ".join("none" if code < 0 else brief(own[code]) for own, code in zip(values, combination, strict=True))
        for combination in combinations
    ]
    return Split(", ".join(columns), combinations, names, rows.ravel())


def hold(plotted: Plotted, varied: list[str], count: int) -> Held:
    """Medians, commonest labels and average groups for the other columns, for `count` rows."""
    outcome = plotted.outcome
    table = outcome.model.table
    held = Held()
    for name in outcome.argument_columns:
        if name in varied:
            continue
        if name in table.scalars:
            held.values[name] = outcome.model.as_given(name)
        elif name in table.matrices:
            matrix = table.matrices[name]
            held.values[name] = pd.DataFrame([np.nanmedian(matrix.values, axis=0)] * count, columns=matrix.names)
            held.notes.append(f"{name} at its medians")
        elif outcome.has_average(name, plotted.posterior.inputs.options.integrate):
            held.groups[name] = "average"
            held.notes.append(f"an average {name}")
        else:
            held.values[name] = _typical(plotted, name)
            held.notes.append(setting(name, held.values[name]))
    return held


def setting(name: str, value: Any) -> str:
    return f"{name} = {brief(value)}"


def brief(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:z.0f}" if 1000 <= abs(value) < 1e9 else f"{value:z.3g}"


def _along_number(plotted: Plotted, name: str, distinct: Array, limits: Limits) -> Varied:
    numbers = _numbers(plotted, name)
    # Doses of 1, 3, 10 and 30 are samples of a curve, and straight lines between them would misdraw it.
    is_even = len(set(np.diff(distinct))) == 1 and len(distinct) <= _FEW_STEPS
    if limits is None and (distinct % 1 == 0).all() and (is_even or np.ptp(distinct) <= _FEW_VALUES):
        return Varied(distinct, distinct, numbers, is_discrete=True)
    is_count = plotted.outcome.is_discrete and not plotted.is_binary and plotted.outcome.categories is None
    values = np.linspace(*range_of(distinct, limits), _POINTS_FOR_COUNTS if is_count else _POINTS)
    if name in plotted.outcome.trials_columns:
        values = np.unique(values.round())
    return Varied(values, values, numbers)


def _along_time(plotted: Plotted, name: str, timeline: Timeline, limits: Limits) -> Varied:
    if limits is None:
        order = timeline.times.argsort()
        labels = np.array(timeline.fitted.labels, object)[order]
        times = timeline.times[order]
    else:
        try:
            labels, times = timeline.between(*limits)
        except (TypeError, ValueError, OverflowError):
            raise _bad_limits() from None
    as_places = date2num if timeline.has_dates else np.asarray
    column = plotted.outcome.model.table.labels[name]
    places = np.append(as_places(timeline.times)[timeline.fitted.positions(column.levels)], np.nan)
    return Varied(labels, as_places(times), places[column.codes], has_dates=timeline.has_dates)


def _bad_limits() -> QuappyError:
    return QuappyError(
        "xlim must be a lower and a higher value, and times within 100,000 steps of each other.",
        remedy='Write xlim=(0, 10), or xlim=(None, "2030-06-30") for dates.',
    )


def range_of(distinct: Array, limits: Any) -> tuple[float, float]:
    """From the lowest value to the highest, but for the ends that `limits` gives."""
    try:
        given = (None, None) if limits is None else limits
        low, high = (float(own if end is None else end) for end, own in zip(given, distinct[[0, -1]], strict=True))
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise _bad_limits()
    return low, high


def _is_drawn(plotted: Plotted) -> Array:
    """Whether each fitted row has this outcome. Other rows may hold anything in its predictors."""
    size = plotted.outcome.model.table.size
    return np.isin(np.arange(size), plotted.observations.index) if plotted.is_observed else np.ones(size, bool)


def _numbers(plotted: Plotted, name: str) -> Array:
    return np.where(_is_drawn(plotted), plotted.outcome.model.table.numbers[name], np.nan)


def _distinct(plotted: Plotted, name: str) -> tuple[Array, Array]:
    """A column's values in order, and each row's place among them, or -1."""
    column = plotted.outcome.model.table.labels.get(name)
    if column is None:
        codes, values = pd.factorize(_numbers(plotted, name), sort=True)
        return values, codes
    codes, used = pd.factorize(np.where(_is_drawn(plotted) & (column.codes >= 0), column.codes, np.nan), sort=True)
    return np.array(column.levels.labels, object)[used.astype(np.intp)], codes


def _typical(plotted: Plotted, name: str) -> Any:
    """A value that occurs, so that a count stays whole and an indicator stays 0 or 1."""
    values, codes = _distinct(plotted, name)
    # A row of no trials has no proportion, so it is not typical of any.
    codes = codes[(codes >= 0) & (plotted.trials() > 0)]
    if name in plotted.outcome.model.table.labels:
        return values[np.bincount(codes).argmax()]
    return values[np.quantile(codes, 0.5, method="lower")]
