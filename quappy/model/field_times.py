"""Labels as times: whole numbers, dates, durations, or the places in a stated order."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.errors import DataError, Span, listing

Clock: TypeAlias = Callable[[Levels], Array]
"""Any labels to their whole numbers of steps from the first that was fitted, or NaN for those that have none."""

_DATE = re.compile(r"\d{4}(-\d\d|Q[1-4])")
_DURATION = re.compile(r"-?\d+ days ")
_ZONE = re.compile(r"(?<=:\d\d)[-+]\d\d:\d\d$")
_DAY_WIDTH = len("2000-01-01")


def clock_of(fitted: Levels, name: str, span: Span) -> Clock:
    origin = fitted.labels[0]
    if _is_whole(origin) and np.isfinite(_whole_steps(fitted, int(origin))).all():
        return lambda levels: _whole_steps(levels, int(origin))
    for read in (partial(dates_of, fitted=fitted), _durations_of):
        if not (dates := read(fitted)).hasnans and dates.is_unique:
            return _calendar(dates, read)
    if fitted.is_ordered:
        return in_order(fitted)
    is_time = np.array([*map(_is_whole, fitted.labels)]) | dates_of(fitted).notna()
    fault = f"its labels {listing(fitted.labels)} have no order in time"
    if 0.5 < is_time.mean() < 1:
        fault = f"its label {fitted.labels[is_time.argmin()]!r} is no whole number or date, as most of them are"
    raise DataError(
        f"{name!r} is a series, but {fault}.",
        span,
        "Index it last by whole numbers or dates (pandas.to_datetime), or by an ordered categorical.",
    )


def in_order(fitted: Levels) -> Clock:
    def steps(levels: Levels) -> Array:
        positions = fitted.positions(levels)
        return np.where(positions < 0, np.nan, positions)

    return steps


def _is_whole(label: Any) -> bool:
    return type(label) is int or (isinstance(label, str) and label.removeprefix("-").isdecimal())


def _whole_steps(levels: Levels, origin: int) -> Array:
    numbers = np.array(levels.labels)
    if numbers.dtype.kind == "i":
        return (numbers - origin).astype(float)
    return np.array([int(label) - origin if _is_whole(label) else np.nan for label in levels.labels], float)


def dates_of(levels: Levels, fitted: Levels | None = None) -> Any:
    """A day is a day even where the clocks change, so zones are dropped if all `fitted` dates share a time of day."""
    # A week is written as its first day and its last.
    texts = [text.partition("/")[0] if _DATE.match(text) else "" for text in map(str, levels.labels)]
    if len({_ZONE.sub("", str(label))[_DAY_WIDTH:] for label in (fitted or levels).labels}) == 1:
        texts = [_ZONE.sub("", text) for text in texts]
    texts = [f"{text[:4]}-{3 * int(text[5]) - 2:02}" if text[4:5] == "Q" else text for text in texts]
    return pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)


def _durations_of(levels: Levels) -> Any:
    texts = [text if _DURATION.match(text) else "" for text in map(str, levels.labels)]
    return pd.to_timedelta(texts, errors="coerce")


def _calendar(fitted: Any, read: Callable[[Levels], Any]) -> Clock:
    """The step is the longest of which all gaps are multiples: in months, if the dates fall alike in theirs."""
    origin = fitted[0]

    def months(dates: Any) -> Array:
        is_alike = dates.is_month_end if fitted.is_month_end.all() else dates.day == origin.day
        is_alike &= dates - dates.normalize() == origin - origin.normalize()
        return np.where(is_alike, 12 * (dates.year - origin.year) + (dates.month - origin.month), np.nan)

    def microseconds(dates: Any) -> Array:
        return np.asarray((dates - origin) / pd.Timedelta(microseconds=1), float)

    elapsed = months if isinstance(fitted, pd.DatetimeIndex) and np.isfinite(months(fitted)).all() else microseconds
    step = max(np.gcd.reduce(elapsed(fitted).astype(np.int64)), 1)

    def steps(levels: Levels) -> Array:
        counts = elapsed(read(levels)) / step
        return np.where(counts == np.rint(counts), counts, np.nan)

    return steps
