"""Statistics of the fitted rows, frozen so that they mean the same on any others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.errors import DataError, Span
from quappy.language.leaves import Product, Spline, Summary
from quappy.model import splines
from quappy.model.reader import Reader, rescaling_key
from quappy.model.tabulated import Tabulated

_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "sd": lambda x: np.std(x, ddof=1) if x.size > 1 else np.float64("nan"),
    "median": np.median,
    "min": np.min,
    "max": np.max,
}


def freeze(what: Summary | Spline, span: Span, reader: Reader, is_read: Array | None) -> None:
    """`is_read` masks the rows to summarise, if the model reads only some."""
    key = fact_key(what, span)
    values = partial(summarised_values, what, span, reader, is_read)
    if isinstance(what, Summary) and what.by:
        by_label = reader.learn(key, lambda: _by_label(what, values(), reader, is_read))
        reader.learned.lookups[what] = reader.learned.frozen[what] = Tabulated(**by_label)
        return
    fact = reader.learn(key, lambda: statistic_of(what, span, values()))
    reader.learned.frozen[what] = fact if isinstance(what, Spline) else np.float64(fact)


def fact_key(what: Summary | Spline, span: Span) -> str:
    return f"{'knots' if isinstance(what, Spline) else what.kind}:{span.text}"


def summarised_values(what: Summary | Spline, span: Span, reader: Reader, is_read: Array | None) -> Array:
    every = np.atleast_1d(reader.value(what.operand))
    own = np.ones(every.shape, bool) if is_read is None or every.shape != is_read.shape else is_read
    if (is_bad := own & ~np.isfinite(every)).any():
        row = int(is_bad.argmax())
        raise DataError(
            f"This summarises the value {every[row]}, from {reader.table.row_name(row)}.",
            span,
            "Mend or remove the row.",
        )
    return every if own.all() else every[own]


def statistic_of(what: Summary | Spline, span: Span, values: Array) -> Any:
    if isinstance(what, Spline):
        return splines.quantile_knots(values, what.knots, span)
    return float(_STATISTICS[what.kind](values))


def _by_label(what: Summary, values: Array, reader: Reader, is_read: Array | None) -> dict[str, Any]:
    columns = [reader.table.labels[name] for name in what.by]
    codes = [column.codes if is_read is None else column.codes[is_read] for column in columns]
    cells = np.ravel_multi_index(codes, [len(column.levels) for column in columns])
    summary = pd.Series(np.broadcast_to(values, cells.shape)).groupby(cells).agg(what.kind.replace("sd", "std"))
    return {
        "axes": [column.levels for column in columns],
        "values": summary.to_numpy(),
        "cells": summary.index.to_numpy(),
    }


def freeze_rescaling(leaf: Product, span: Span, reader: Reader, is_read: Array | None) -> None:
    """The origin and the unit of each column, for ``standardize(X) @ w``."""
    assert isinstance(leaf.matrix, str)
    name = leaf.matrix

    def origins_and_units() -> Array:
        values = reader.table.matrices[name].values
        values = values if is_read is None else values[is_read]
        if not (ranges := np.ptp(values, axis=0)).all():
            label = reader.learned.layout[leaf.name].axes[0].labels[ranges.argmin()]
            raise DataError(
                f"The column {label!r} of {name!r} is constant, so it has no scale.",
                span,
                "Leave it out, and write the intercept on its own: a + standardize(X) @ w.",
            )
        if leaf.rescaling == "normalize":
            return np.array([values.min(axis=0), ranges])
        return np.array([values.mean(axis=0), values.std(axis=0, ddof=1)])

    if name not in reader.table:
        raise DataError(f"This needs the matrix {name!r}, which is not in the data.", span, "Pass data that has it.")
    reader.learn(rescaling_key(leaf), origins_and_units)
