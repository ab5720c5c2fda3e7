"""The times of a series as places on an axis, and the labels of times that were not fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.model.field_times import Clock, dates_of
from quappy.model.fields import structured
from quappy.model.model import Model

_DAY = pd.Timedelta(days=1)
_TICK = pd.Timedelta(microseconds=1)
_MOST_TIMES = 100_000


@dataclass(frozen=True)
class Timeline:
    fitted: Levels
    clock: Clock
    times: pd.Index
    """Of the fitted labels: whole numbers, or dates without a zone."""

    @property
    def has_dates(self) -> bool:
        return isinstance(self.times, pd.DatetimeIndex)

    def between(self, low: Any, high: Any) -> tuple[Array, pd.Index]:
        """The label and the time of every step in a range. An end that is None is that of the fitted times.

        Raises ValueError or TypeError if the ends are not such times, in order.
        """
        times = self.times
        low = times.min() if low is None else self._as_time(low)
        high = times.max() if high is None else self._as_time(high)
        # Months differ in length, so every day is tried, and the clock says which are steps.
        step = _TICK * np.gcd.reduce([*(times - times[0]) // _TICK, _DAY // _TICK]) if self.has_dates else 1
        first = -((times[0] - low) // step)
        last = (high - times[0]) // step
        if not 0 < last - first <= _MOST_TIMES:
            raise ValueError("The range is empty or too long.")
        candidates = pd.Index(times[0] + step * pd.Index(np.arange(first, last + 1)))
        labels = np.array([*map(str, candidates)] if self.has_dates else candidates.tolist(), object)
        positions = times.get_indexer(candidates)
        labels[positions >= 0] = np.array(self.fitted.labels, object)[positions[positions >= 0]]
        is_step = np.isfinite(self.clock(Levels(tuple(labels))))
        return labels[is_step], candidates[is_step]

    def _as_time(self, end: Any) -> Any:
        if not self.has_dates:
            return int(end)
        # As text, 2030 is a year and not a count of nanoseconds.
        return pd.Timestamp(str(end)).tz_localize(None)


def timeline_of(model: Model, column: str) -> Timeline | None:
    """None unless the column holds the numbers or dates along which a random walk or an autoregression runs."""
    for prior, structure in structured(model.spec.priors):
        name = prior.names[0]
        if structure.runs_in_time and column in model.spec.shapes[name].axes[-1].columns:
            fitted = model.layout[name].axes[-1]
            times = pd.to_numeric(pd.Index(fitted.labels, dtype=object), errors="coerce")
            if times.hasnans:
                times = dates_of(fitted).tz_localize(None)
            return None if times.hasnans else Timeline(fitted, model.learned.fields[name].locate, times)
    return None
