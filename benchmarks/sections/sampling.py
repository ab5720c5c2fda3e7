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
from workloads.cases import cases_in
from workloads.models import Model

import quappy as qp

ULAM, NUTS = "quappy ulam", "quappy nuts"
CHAINS, LENGTHS = 2, (500, 1000, 2000, 8000)
# Monte Carlo error, at that sample size, over a dozen elements.
TOLERANCE = Gap(mean=0.15, sd=0.15)
INTRODUCTION = """\
From a model that a warm process has never seen, to an effective sample size (ESS) of 1,000 in every element. The data
is simulated in the shape of the book's, or from `--cases`. Each sampler tries several lengths of chain, and the fastest
that gets there counts. NumPyro's first call compiles the model, and its warm calls only sample."""


def _ulam(text: str, data: Any) -> qp.Posterior:
    return with_quappy.with_summary(qp.ulam(text, data))


def _nuts(draws: int) -> Contestant:
    fitter = partial(qp.nuts, chains=CHAINS, draws=draws, seed=0)
    entry = with_quappy.entry(partial(with_quappy.first_fit, fitter=fitter), NUTS, f"{CHAINS} x {draws:,}")
    return replace(entry, needs="nutpie")


def _row(name: str, workload: Callable[[], Model], program: str = "") -> Row:
    numpyro = partial(with_numpyro.nuts, program or workload.__name__, chains=CHAINS, warmup=500, dense_mass=True)
    contestants = [
        with_quappy.entry(partial(with_quappy.first_fit, fitter=_ulam), ULAM),
        *map(_nuts, LENGTHS),
        *(numpyro(draws=draws) for draws in LENGTHS),
    ]
    comparisons = [
        Comparison(30, ours=ULAM, with_compilation=True),
        Comparison(3, ours=ULAM),
        Comparison(2, ours=NUTS, with_compilation=True),
        Comparison(ours=NUTS),
    ]
    return Row(name, workload, contestants, comparisons, tolerance=TOLERANCE, least_ess=1000)


def rows(options: Options) -> list[Row]:
    simulated = [_row("m4.3", book.heights), _row("m5.3", book.divorces), _row("m11.4", book.chimpanzees)]
    cases = cases_in(options.cases / "multilevel") if options.cases else []
    return [*simulated, *(_row(f"Case {case.name}", case.model, case.name) for case in cases)]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
