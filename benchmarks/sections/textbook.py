"""The first fit of every textbook case, against the time on record for R's quap."""

import random
import warnings
from statistics import geometric_mean, median
from typing import Any

from contestants.with_quappy import answer_of, warm_up, with_covariance
from contestants.with_r import RECORDED
from harness.answers import Gap, gap_between
from harness.isolation import in_new_process
from harness.markdown import Report, duration, table, three_figures, verdict
from harness.options import Options
from harness.timing import timed
from workloads.cases import Case, cases_in
from workloads.models import renamed

import quappy as qp

PROCESSES, TARGET, SHOWN = 5, 10, 5
TOLERANCE = Gap(mean=0.001, sd=0.001)
INTRODUCTION = f"""\
From text to covariance, with `method="laplace"`. Each case is fitted once in each of {PROCESSES} processes, after a few
unrelated models, in a shuffled order and under new names. Its time is the median. The table has the {SHOWN} cases with
the least speed-up, and every case that is slower than R."""


def _fit(text: str, data: Any) -> qp.Posterior:
    return with_covariance(qp.quap(text, data, method="laplace"))


def _fit_each(cases: list[Case], seed: int) -> dict[Case, tuple[float, Gap]]:
    warnings.simplefilter("ignore", qp.QuappyWarning)  # Some of the book's models are bad on purpose.
    warm_up(_fit)
    results = {}
    for case in random.Random(seed).sample(cases, len(cases)):
        model = case.model()
        seconds, fit = timed(_fit, *renamed(model.text, model.data))
        results[case] = seconds, gap_between(answer_of(fit), case.reference("mode"))
    return results


def _line(name: str, ours: float, theirs: float, target: str = "") -> list[str]:
    return [name, duration(ours), duration(theirs), f"{three_figures(theirs / ours)}x", target]


def run(options: Options) -> Report:
    if options.cases is None:
        return Report(["Skipped: it needs `--cases`."])
    cases = [case for case in cases_in(options.cases / "textbook") if options.wants(case.name, "quappy")]
    if not cases:
        return Report()
    try:
        runs = [in_new_process(_fit_each, cases, seed, limit=options.limit) for seed in range(PROCESSES)]
    except (TimeoutError, ChildProcessError) as error:
        return Report(faults=[f"textbook: {error}"])
    ours = {case: median(run[case][0] for run in runs) for case in cases}
    theirs = {case: case.expected["r_quap"]["median_ms"] / 1000 for case in cases}
    wrong = {case: gap for run in runs for case, (_, gap) in run.items() if not gap.within(TOLERANCE)}

    our_mean, their_mean = geometric_mean(ours.values()), geometric_mean(theirs.values())
    slower = sum(ours[case] > theirs[case] for case in cases)
    closest = sorted(cases, key=lambda case: theirs[case] / ours[case])[: max(SHOWN, slower)]
    target = verdict(f"{TARGET}x", their_mean >= TARGET * our_mean)
    lines = [
        _line(f"Geometric mean of {len(cases)}", our_mean, their_mean, target),
        *(_line(case.name, ours[case], theirs[case], verdict("1x", ours[case] <= theirs[case])) for case in closest),
    ]
    conclusion = (
        f"Slower than R: {slower} of {len(cases)}. "
        f"Off the reference by over {TOLERANCE.mean} sd, or {TOLERANCE.sd:.1%} of an sd: {len(wrong)}."
    )
    return Report(
        [INTRODUCTION, table(("Case", "quappy", RECORDED, "Speed-up", "Target"), lines), conclusion],
        [f"{case.name}: off by {gap}" for case, gap in wrong.items()],
    )
