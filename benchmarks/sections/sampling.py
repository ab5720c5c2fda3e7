"""The time from a model's definition to an effective sample size of 1,000."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from contestants import with_numpyro, with_quappy
from harness.answers import Gap
from harness.contest import Comparison, Contestant, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from workloads import book
from workloads.models import Model

import quappy as qp

REFINE, NUTS = "quappy quap + refine", "quappy nuts"
CHAINS, LENGTHS = 2, (500, 1000, 2000)
# Monte Carlo error, at that sample size, over a dozen elements.
TOLERANCE = Gap(mean=0.15, sd=0.15)
INTRODUCTION = """\
From a model that a warm process has never seen, to an effective sample size (ESS) of 1,000 in every element. The data
is simulated in the shape of the book's. Each sampler tries several lengths of chain, and the fastest that gets there
counts. NumPyro's first call compiles the model, and its warm calls only sample."""


def _refine(text: str, data: Any) -> qp.Posterior:
    return with_quappy.with_summary(qp.refine(qp.quap(text, data)))


def _nuts(draws: int) -> Contestant:
    fitter = partial(qp.nuts, chains=CHAINS, draws=draws, seed=0)
    entry = with_quappy.entry(partial(with_quappy.first_fit, fitter=fitter), NUTS, f"{CHAINS} x {draws:,}")
    return replace(entry, needs="nutpie")


def _row(name: str, workload: Callable[[], Model]) -> Row:
    numpyro = partial(with_numpyro.nuts, workload.__name__, chains=CHAINS, warmup=500, dense_mass=True)
    contestants = [
        with_quappy.entry(partial(with_quappy.first_fit, fitter=_refine), REFINE),
        *map(_nuts, LENGTHS),
        *(numpyro(draws=draws) for draws in LENGTHS),
    ]
    comparisons = [
        Comparison(50, ours=REFINE, with_compilation=True),
        Comparison(ours=REFINE),
        Comparison(2, ours=NUTS, with_compilation=True),
        Comparison(ours=NUTS),
    ]
    return Row(name, workload, contestants, comparisons, tolerance=TOLERANCE, least_ess=1000)


def rows(options: Options) -> list[Row]:
    return [_row("m4.3", book.heights), _row("m5.3", book.divorces), _row("m11.4", book.chimpanzees)]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
