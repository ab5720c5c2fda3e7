"""Every analysis call and plot, on every kind of posterior and form of model. It ends the analysis section."""

import gc
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import pandas as pd
from harness.isolation import in_new_process
from harness.markdown import Report, duration, megabytes, table, three_figures
from harness.memory import watch_memory
from harness.options import Options
from workloads.forms import FORMS, posterior_of

import quappy as qp

SMALL, LARGE = 200, 2000
INTRODUCTION = f"""\
Each call is made once, on {len(FORMS)} posteriors: a bell curve, a refined, a nested and a
sampled fit, a grid, a prior, and each form of model. Small is {SMALL} rows and large is {LARGE:,}, so linear growth is
10. A call pays for its own draws. Times are CPU times, and plots are built but not rendered."""


@dataclass(frozen=True)
class Subject:
    fit: qp.Posterior
    data: pd.DataFrame
    path: Path

    @property
    def new(self) -> pd.DataFrame:
        return self.data.dropna()

    def renewed(self, choice: str) -> dict[str, str]:
        return {column: choice for column in self.fit.levels if column in ("g", "i")}


CALLS: dict[str, Callable[[Subject], Any]] = {
    "repr": lambda s: repr(s.fit),
    "precis": lambda s: qp.precis(s.fit),
    "extract_samples": lambda s: qp.extract_samples(s.fit, 1000),
    "extract_prior": lambda s: qp.extract_prior(s.fit),
    "draws": lambda s: qp.draws(s.fit, "a / b"),
    "link": lambda s: qp.link(s.fit),
    "sim": lambda s: qp.sim(s.fit),
    "probs": lambda s: qp.probs(s.fit),
    "predict": lambda s: qp.predict(s.fit),
    "predict, one row": lambda s: qp.predict(s.fit, s.new.head(1), groups=s.renewed("new")),
    "expected, averaged": lambda s: qp.expected(s.fit, s.new, average=True, groups=s.renewed("all new")),
    "log_lik": lambda s: qp.log_lik(s.fit),
    "lppd, held out": lambda s: qp.lppd(s.fit, s.new.head(100), groups=s.renewed("all new")),
    "WAIC": lambda s: qp.WAIC(s.fit),
    "PSIS": lambda s: qp.PSIS(s.fit),
    "compare": lambda s: qp.compare({"one": s.fit, "other": replace(s.fit)}),
    "ensemble": lambda s: qp.ensemble({"one": s.fit}, s.new.head(100), groups=s.renewed("new")),
    "to_arviz": lambda s: qp.to_arviz(s.fit, n=250),
    "save": lambda s: s.fit.save(s.path),
    "load": lambda s: qp.load(s.path),
    "dens": lambda s: qp.dens(s.fit, pars="b"),
    "pairs": lambda s: qp.pairs(s.fit, pars=["a", "b"]),
    "plot_coefs": lambda s: qp.plot_coefs(s.fit, depth=1),
    "plot_fit": lambda s: qp.plot_fit(s.fit, "x"),
    "postcheck": lambda s: qp.postcheck(s.fit),
    "traceplot": lambda s: qp.traceplot(s.fit, pars="b"),
}


@dataclass(frozen=True)
class Cost:
    form: str
    call: str
    small: float
    large: float
    memory: int

    @property
    def growth(self) -> float:
        return self.large / self.small


def _seconds_and_bytes(call: Callable[[Subject], Any], subject: Subject) -> tuple[float, int]:
    from matplotlib import pyplot

    # A copy has none of the draws that an earlier call kept.
    subject = replace(subject, fit=replace(subject.fit))
    extra_memory = watch_memory()
    start = process_time()
    call(subject)
    seconds = process_time() - start
    pyplot.close("all")
    return seconds, extra_memory() or 0


def _survey(wanted: dict[str, list[str]]) -> list[Cost]:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    warnings.simplefilter("ignore", qp.QuappyWarning)
    gc.freeze()  # Watching memory collects garbage, which would otherwise visit every module's objects each time.
    costs = []
    with TemporaryDirectory() as folder:
        for form, calls in wanted.items():
            subjects = [Subject(*posterior_of(form, rows), Path(folder, str(rows))) for rows in (SMALL, LARGE)]
            for name in calls:
                try:
                    (small, _), (large, memory) = (_seconds_and_bytes(CALLS[name], each) for each in subjects)
                except qp.QuappyError:
                    # The call says why it does not apply, as probs does of a count. The table counts the others.
                    continue
                costs.append(Cost(form, name, small, large, memory))
                print(form, name, duration(small), duration(large), megabytes(memory), sep=" | ", file=sys.stderr)
    return costs


def _line(call: str, costs: list[Cost]) -> list[str]:
    slowest = max(costs, key=lambda cost: cost.large)
    steepest = max(costs, key=lambda cost: cost.growth)
    return [
        call,
        f"{len(costs)}",
        duration(median(cost.small for cost in costs)),
        duration(median(cost.large for cost in costs)),
        f"{duration(slowest.large)}, {slowest.form}",
        f"{three_figures(steepest.growth)}, {steepest.form}",
        megabytes(max(cost.memory for cost in costs)),
    ]


def run(options: Options) -> Report:
    wanted = {form: calls for form in FORMS if (calls := [c for c in CALLS if options.wants(c, form, "quappy")])}
    if not wanted:
        return Report()
    try:
        costs = in_new_process(_survey, wanted, limit=options.limit * len(wanted))
    except (TimeoutError, ChildProcessError) as error:
        return Report(faults=[f"The survey: {error}"])
    lines = [_line(call, own) for call in CALLS if (own := [cost for cost in costs if cost.call == call])]
    header = ("Call", "Posteriors", "Small, median", "Large, median", "Slowest", "Most growth", "Most extra memory")
    return Report([INTRODUCTION, table(header, lines)])
