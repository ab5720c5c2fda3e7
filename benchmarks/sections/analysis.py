"""Predictions and information criteria: against the times on record for R, and on many rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from contestants import with_quappy, with_r
from harness.contest import Comparison, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from workloads.book import heights
from workloads.models import Model

import quappy as qp
from sections import survey

R_MILLISECONDS = {"link": 69, "sim": 257, "predict": None, "WAIC": 166, "PSIS": 365}
INTRODUCTION = """\
With 1,000 draws, on the model m4.3 and data simulated in its shape. Every call is given a new fit, so it pays for its
own draws. R left only times, so no answers are compared."""


def _measure(function: Callable[..., Any], model: Model) -> Measurement:
    return measure(function, fresh=lambda: (qp.quap(model.text, model.data),))


def _row(call: str, rows: int, size: str, milliseconds: float | None = None, memory_limit: float | None = None) -> Row:
    contestants = [with_quappy.entry(partial(_measure, getattr(qp, call)))]
    if milliseconds:
        contestants.append(with_r.recorded(milliseconds))
    return Row(f"{call}, {size} rows", partial(heights, rows), contestants, [Comparison(10)], memory_limit=memory_limit)


def rows(options: Options) -> list[Row]:
    return [
        *(_row(call, 352, "352", milliseconds) for call, milliseconds in R_MILLISECONDS.items()),
        _row("predict", 1_000_000, "1e6", memory_limit=500e6),
        _row("WAIC", 100_000, "1e5", memory_limit=500e6),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options) + survey.run(options)
