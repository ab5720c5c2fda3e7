"""How often `check` is right, and how close `refine` comes, on simulated models whose exact posterior is known."""

import argparse
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from harness.answers import Answer, Gap, gap_between
from harness.markdown import table
from threadpoolctl import threadpool_limits
from workloads.solvable import KINDS

import quappy as qp

# What `check` promises of a fit that it calls ok.
PROMISE = Gap(mean=0.25, sd=0.2)


@dataclass(frozen=True)
class Trial:
    seed: int
    kind: str
    bell_error: Gap
    said_ok: bool
    refined_error: Gap | None
    """None where `refine` warned that it cannot be trusted."""

    @property
    def is_ok(self) -> bool:
        return self.bell_error.within(PROMISE)


def trial(seed: int) -> Trial | str:
    """The trial, or why there is none."""
    kind = KINDS[seed % len(KINDS)]
    model = kind(np.random.default_rng(seed))
    if model.exact is None:
        return "the quadrature did not settle"
    try:
        with warnings.catch_warnings(action="ignore", category=qp.QuappyWarning):
            fit = qp.quap(model.text, model.data, method="laplace")
    except qp.FitError:
        return "quap found no bell curve"
    check = qp.check(fit)
    bell_error = gap_between(Answer(check.table["mean"], check.table["sd"]), model.exact)
    return Trial(seed, kind.__name__.replace("_", " "), bell_error, check.ok, _refined_error(fit, model.exact))


def _refined_error(fit: qp.Fit, exact: Answer) -> Gap | None:
    try:
        with warnings.catch_warnings(action="error", category=qp.QuappyWarning):
            refined = qp.refine(fit)
    except qp.QuappyWarning:
        return None
    return gap_between(Answer.of(refined.coef.index, refined.coef, refined.vcov), exact)


def verdict_table(trials: list[Trial]) -> str:
    counts = Counter((trial.is_ok, trial.said_ok) for trial in trials)
    lines = []
    for is_ok, truth in ((True, "ok"), (False, "not ok")):
        right = counts[is_ok, is_ok] / max(counts[is_ok, True] + counts[is_ok, False], 1)
        lines.append([truth, str(counts[is_ok, True]), str(counts[is_ok, False]), f"{right:.1%}"])
    return table(("The bell curve is truly", "`check` says ok", "`check` says not ok", "Right"), lines)


def mistake_table(mistakes: list[Trial]) -> str:
    lines = [
        [
            str(trial.seed),
            trial.kind,
            trial.bell_error,
            "ok" if trial.said_ok else "not ok",
            trial.refined_error or "warns",
        ]
        for trial in mistakes
    ]
    return table(("Mistake, by seed", "Kind", "True error", "`check` says", "Error of `refine`"), lines)


def refine_table(trials: list[Trial]) -> str:
    def line(kind: str, group: list[Trial]) -> list[str]:
        errors = [trial.refined_error for trial in group if trial.refined_error]
        counts = len(group), sum(trial.is_ok for trial in group), len(errors)
        if not errors:
            return [kind, *map(str, counts), "", ""]
        return [kind, *map(str, counts), f"{max(e.mean for e in errors):.3f} sd", f"{max(e.sd for e in errors):.1%}"]

    kinds = dict.fromkeys(trial.kind for trial in trials)
    lines = [line(kind, [trial for trial in trials if trial.kind == kind]) for kind in kinds]
    header = ("Kind", "Models", "Truly ok", "`refine` claims to be reliable", "Its worst mean", "Its worst sd")
    return table(header, [*lines, line("**all**", trials)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=40 * len(KINDS))
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        outcomes = list(pool.map(trial, range(arguments.first_seed, arguments.first_seed + arguments.models)))
    trials = [outcome for outcome in outcomes if isinstance(outcome, Trial)]
    mistakes = [trial for trial in trials if trial.is_ok != trial.said_ok]
    left_out = Counter(outcome for outcome in outcomes if isinstance(outcome, str))
    print(
        f"{len(trials)} models. A bell curve is truly ok if every mean is within {PROMISE.mean} sd of the exact one, "
        f"and every sd within {PROMISE.sd:.0%}.",
        *(f"Another {count} were left out because {reason}." for reason, count in left_out.items()),
    )
    for block in filter(None, (verdict_table(trials), mistake_table(mistakes), refine_table(trials))):
        print(f"\n{block}")


if __name__ == "__main__":
    main()
