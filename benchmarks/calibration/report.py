"""What a set of trials shows.

The elements of one data set are not independent, so every test and standard error here counts data sets.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from benchmarks.calibration.trial import Trial
from benchmarks.harness.markdown import duration, table

PROB = 0.89
FAULTS = ("Exception", "NaN", "Truth excluded", "Warning", "Unlike ulam")
HEADER = ("Kind", "Sets", *FAULTS, "89% intervals cover", "Uniform ranks, p", "Methods", "Median CPU", "Most CPU")


def coverage(trials: Sequence[Trial]) -> tuple[float, float]:
    """The share of central intervals that hold the truth, and its standard error.

    Each quantity counts once, so that a hundred effects do not hide their one scale.
    """
    shares = [np.mean([np.mean(np.abs(ranks - 0.5) < PROB / 2) for ranks in trial.ranks]) for trial in trials]
    return float(np.mean(shares)), float(stats.sem(shares)) if len(shares) > 1 else np.nan


def uniformity(trials: Sequence[Trial]) -> float:
    """A p-value for uniform ranks.

    One element of the i-th quantity is picked from each data set, so those ranks are independent. They get a
    Kolmogorov-Smirnov test as they are, for bias, and folded about 1/2, for spread. Bonferroni's bound joins the tests.
    """
    picked = defaultdict(list)
    for trial in trials:
        rng = np.random.default_rng(trial.seed)
        for position, ranks in enumerate(trial.ranks):
            picked[position].append(rng.choice(ranks))
    samples = [np.array(ranks) for ranks in picked.values()]
    samples += [np.abs(2 * ranks - 1) for ranks in samples]
    return min(1.0, len(samples) * min(stats.kstest(sample, "uniform").pvalue for sample in samples))


def summary(name: str, trials: Sequence[Trial]) -> list[str]:
    """A line of the table."""
    counts = [sum(fault in trial.faults for trial in trials) for fault in FAULTS]
    ranked = [trial for trial in trials if trial.ranks]
    methods = Counter(trial.method for trial in trials if trial.method)
    seconds = [trial.seconds for trial in trials]
    return [
        name,
        str(len(trials)),
        *(str(count or "") for count in counts),
        "{:.1%} ± {:.1%}".format(*coverage(ranked)) if ranked else "",
        f"{uniformity(ranked):.2g}" if ranked else "",
        ", ".join(f"{method} {count}" for method, count in methods.most_common()),
        duration(float(np.median(seconds))),
        duration(max(seconds)),
    ]


def progress_line(name: str, trials: Sequence[Trial]) -> str:
    cells = zip(HEADER[1:], summary(name, trials)[1:], strict=True)
    return f"{name}: " + " | ".join(f"{title} {cell}" for title, cell in cells if cell)


def full_table(by_kind: dict[str, list[Trial]]) -> str:
    every = [trial for trials in by_kind.values() for trial in trials]
    return table(HEADER, [summary(name, trials) for name, trials in (by_kind | {"**all**": every}).items()])
