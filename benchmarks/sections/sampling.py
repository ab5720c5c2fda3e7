"""The time from a model's definition to an effective sample size of 1,000."""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean
from typing import Any

from contestants import numpyro_to_ess, with_quappy
from contestants.numpyro_to_ess import BLOCK, CHAINS, ESS, MOST_SECONDS
from harness.answers import Gap, gap_between
from harness.contest import Comparison, Row
from harness.isolation import in_new_process
from harness.machine import version_of
from harness.markdown import Report, duration, table, three_figures, verdict
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, timed
from workloads import book
from workloads.cases import Case, cases_in
from workloads.models import Model

import quappy as qp

ULAM, NUTS = "quappy ulam", "quappy nuts"
FOLDERS = ("hard", "multilevel", "posteriordb")
# Monte Carlo error at that sample size, in the worst of some hundreds of elements, some with long tails.
TOLERANCE = Gap(mean=0.2, sd=0.25)
LEAST_OVER_FIRST_CALL, MEAN_OVER_FIRST_CALL, MEAN_OVER_COMPILED = 3, 30, 3
INTRODUCTION = f"""\
From a model that a warm process has never seen, to an effective sample size (ESS) of {ESS:,} in every element. NumPyro
runs {CHAINS} chains side by side, with {BLOCK} warm-up iterations, half its default. It then draws until it has that
ESS, or for {MOST_SECONDS} s, and the time spent drawing, alone, is scaled to exactly {ESS:,}. Its first call includes
compiling. Its models are non-centred, or rotated by a QR decomposition, where that suits them. quappy's times are
not scaled. These rows are simulated in the shape of the book's."""
CASES_INTRODUCTION = """\
On the reference cases, `ulam` is timed once, on the text as it stands. Each answer is held against the case's own."""
HEADER = ("Case", "ulam", "NumPyro, first call", "Speed-up", "Compiled", "Speed-up", "ulam's answer", "NumPyro's")


def _ulam(text: str, data: Any) -> qp.Posterior:
    return with_quappy.with_summary(qp.ulam(text, data))


def _row(name: str, workload: Callable[[], Model]) -> Row:
    fitter = partial(qp.nuts, chains=CHAINS, draws=ESS, seed=0)
    nuts = with_quappy.entry(partial(with_quappy.first_fit, fitter=fitter), NUTS, f"{CHAINS} x {ESS:,}")
    contestants = [
        with_quappy.entry(partial(with_quappy.first_fit, fitter=_ulam), ULAM),
        replace(nuts, needs="nutpie"),
        numpyro_to_ess.entry(workload.__name__),
    ]
    comparisons = [
        Comparison(MEAN_OVER_FIRST_CALL, ours=ULAM, with_compilation=True),
        Comparison(MEAN_OVER_COMPILED, ours=ULAM),
        Comparison(2, ours=NUTS, with_compilation=True),
        Comparison(ours=NUTS),
    ]
    return Row(name, workload, contestants, comparisons, tolerance=TOLERANCE, least_ess=ESS)


def rows(_: Options) -> list[Row]:
    return [_row("m4.3", book.heights), _row("m5.3", book.divorces), _row("m11.4", book.chimpanzees)]


def _ulam_on(cases: list[Case]) -> list[Measurement]:
    with_quappy.warm_up(_ulam)
    measurements = []
    for case in cases:
        model = case.model()
        gc.collect()
        seconds, posterior = timed(_ulam, model.text, model.data)
        measurements.append(Measurement(seconds, answer=with_quappy.answer_of(posterior)))
        print(case.name, ULAM, duration(seconds), sep=" | ", file=sys.stderr)
    return measurements


def _numpyro_on(cases: list[Case]) -> list[Measurement]:
    measurements = []
    for case in cases:
        measurements.append(numpyro_to_ess.measure(case.name, case.model()))
        print(case.name, "NumPyro", duration(measurements[-1].first), sep=" | ", file=sys.stderr)
    return measurements


@dataclass(frozen=True)
class Race:
    case: Case
    ulam: Measurement
    numpyro: Measurement

    @property
    def over_first_call(self) -> float:
        return self.numpyro.first / self.ulam.warm

    @property
    def over_compiled(self) -> float:
        return self.numpyro.warm / self.ulam.warm

    def _gap(self, measurement: Measurement) -> Gap:
        return gap_between(measurement.answer, self.case.reference("mean"))

    def _remark(self, measurement: Measurement) -> str:
        return f"{self._gap(measurement)}; ESS {measurement.answer.ess:,.0f}"

    def line(self) -> list[str]:
        return [
            f"{self.case.folder.parent.name}/{self.case.name}",
            duration(self.ulam.warm),
            duration(self.numpyro.first),
            f"{three_figures(self.over_first_call)}x",
            duration(self.numpyro.warm),
            f"{three_figures(self.over_compiled)}x",
            self._remark(self.ulam),
            self._remark(self.numpyro),
        ]

    def faults(self) -> list[str]:
        # A run that was cut short has more Monte Carlo error.
        slack = max(1, ESS / self.numpyro.answer.ess) ** 0.5
        faults = []
        if self.ulam.answer.ess < ESS or not self._gap(self.ulam).within(TOLERANCE):
            faults.append(f"{self.case.name}, {ULAM}: off by {self._remark(self.ulam)}")
        if not self._gap(self.numpyro).within(Gap(TOLERANCE.mean * slack, TOLERANCE.sd * slack)):
            faults.append(f"{self.case.name}, NumPyro: off by {self._remark(self.numpyro)}")
        return faults


def _summary(races: list[Race]) -> str:
    closest = min(races, key=lambda race: race.over_first_call)
    over_first_call = geometric_mean(race.over_first_call for race in races)
    over_compiled = geometric_mean(race.over_compiled for race in races)
    figures = [
        (f"Least, over NumPyro's first call ({closest.case.name})", closest.over_first_call, LEAST_OVER_FIRST_CALL),
        ("Geometric mean, over its first call", over_first_call, MEAN_OVER_FIRST_CALL),
        ("Geometric mean, over NumPyro once compiled", over_compiled, MEAN_OVER_COMPILED),
    ]
    lines = [
        (name, f"{three_figures(speedup)}x", verdict(f"{target}x", speedup >= target))
        for name, speedup, target in figures
    ]
    return table((f"`ulam` on {len(races)} cases", "Speed-up", "Target"), lines)


def _on_cases(options: Options) -> Report:
    """One process serves each library for all the cases, since starting one costs more than most of them do."""
    if options.cases is None or not version_of("numpyro"):
        return Report(["The reference cases were skipped: they need `--cases` and NumPyro."])
    cases = [
        case
        for folder in FOLDERS
        for case in cases_in(options.cases / folder)
        if options.wants("Case", folder, case.name)
    ]
    if not cases:
        return Report()
    ours = in_new_process(_ulam_on, cases, limit=options.limit * len(cases))
    theirs = in_new_process(_numpyro_on, cases, limit=options.limit * len(cases))
    races = list(map(Race, cases, ours, theirs))
    blocks = [CASES_INTRODUCTION, _summary(races), table(HEADER, map(Race.line, races))]
    return Report(blocks, [fault for race in races for fault in race.faults()])


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options) + _on_cases(options)
