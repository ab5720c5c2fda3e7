"""Statistics of the fitted rows, frozen so that they mean the same on any others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.errors import DataError, Span
from quappy.language.leaves import Spline, Summary
from quappy.model import splines
from quappy.model.reader import Reader

_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "sd": lambda x: np.std(x, ddof=1) if x.size > 1 else np.float64("nan"),
    "median": np.median,
    "min": np.min,
    "max": np.max,
}


def freeze(what: Summary | Spline, span: Span, reader: Reader, is_read: Array | None) -> None:
    """`is_read` masks the rows to summarise, if the model reads only some."""

    def values() -> Array:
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

    if isinstance(what, Spline):
        fact = reader.learn(f"knots:{span.text}", lambda: splines.quantile_knots(values(), what.knots, span))
    else:
        fact = np.float64(reader.learn(f"{what.kind}:{span.text}", lambda: float(_STATISTICS[what.kind](values()))))
    reader.learned.frozen[what] = fact
