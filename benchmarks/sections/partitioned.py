"""A logistic regression on Parquet files that are larger than the workers' memory."""

import logging
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer, Gap, gap_between
from harness.isolation import in_new_process
from harness.markdown import Report, duration, megabytes, table, three_figures, verdict
from harness.memory import watch_memory
from harness.options import Options
from harness.timing import timed
from scipy.special import expit

import quappy as qp

SIZES = {"1e6": 10**6, "1e7": 10**7, "3e7": 3 * 10**7, "1e8": 10**8}
PARTITION_ROWS = 500_000
LARGEST_FOR_DASK_GLM = 10**7
PREDICTORS = [f"x{number}" for number in range(10)]
NAMES = ["a", *(f"b{number}" for number in range(10))]
TRUTH = np.linspace(-0.5, 0.5, len(NAMES))
TEXT = f"""
    y ~ bernoulli(p)
    logit(p) = a + {" + ".join(f"b{number}*x{number}" for number in range(10))}
    c({", ".join(NAMES)}) ~ normal(0, 10)
"""
SAME_MODE = Gap(mean=0.05, sd=None)
MOST_PASSES, LEAST_SPEEDUP = 8, 2
HEADER = ("Rows", "Plain pass", "quap", "In plain passes", "Per 1e6 rows", "Driver's memory", "dask-glm", "Speed-up")
INTRODUCTION = """\
A logistic regression on ten columns of Parquet files, on two workers of one thread and 1 GB each. A plain pass reads
the files and sums each column. dask-glm runs its Newton solver, which is its quickest to reach the mode, and gives no
sds. The largest size needs 9 GB in the folder for temporary files."""


def _write(folder: Path, partitions: range) -> None:
    for number in partitions:
        rng = np.random.default_rng(number)
        x = rng.standard_normal((len(PREDICTORS), PARTITION_ROWS))
        y = rng.random(PARTITION_ROWS) < expit(TRUTH[0] + TRUTH[1:] @ x)
        frame = pd.DataFrame(x.T, columns=PREDICTORS).assign(y=y.astype(np.int8))
        frame.to_parquet(folder / f"{number:04}.parquet", use_dictionary=False)


def _plain_pass(files: list[Path]) -> None:
    import dask.dataframe as dd

    dd.read_parquet(files).sum().compute()


def _quappy(files: list[Path]) -> Answer:
    import dask.dataframe as dd

    fit = qp.quap(TEXT, dd.read_parquet(files))
    return Answer.of(NAMES, fit.coef[NAMES], fit.vcov.loc[NAMES, NAMES])


def _as_array(file: Path) -> np.ndarray:
    return pd.read_parquet(file).assign(one=1.0)[["y", "one", *PREDICTORS]].to_numpy(float)


def _dask_glm(files: list[Path]) -> Answer:
    import dask
    import dask.array as da
    from dask_glm.algorithms import newton

    shape = (PARTITION_ROWS, 1 + len(NAMES))
    array = da.concatenate([da.from_delayed(dask.delayed(_as_array)(file), shape, float) for file in files])
    # It stops after a step this short, which leaves it far within an sd of the mode.
    return Answer.of(NAMES, newton(array[:, 1:], array[:, 0], tol=1e-3, normalize=False))


def _on_a_cluster(work: Callable[[list[Path]], Any], files: list[Path]) -> tuple[float, Any, int | None]:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster):
        work(files[:2])  # The workers import what they need.
        extra_memory = watch_memory()
        seconds, answer = timed(work, files)
        return seconds, answer, extra_memory()


def _line(name: str, files: list[Path], options: Options, faults: list[str]) -> list[str]:
    limit = max(options.limit, 3.0 * len(files))
    plain, _, _ = in_new_process(_on_a_cluster, _plain_pass, files, limit=limit)
    seconds, answer, memory = in_new_process(_on_a_cluster, _quappy, files, limit=limit)
    if not gap_between(Answer.of(NAMES, TRUTH), answer).mean < 4:
        faults.append(f"{name} rows: quappy is far from the truth")
    passes = f"{three_figures(seconds / plain)} ({verdict(f'at most {MOST_PASSES}', seconds <= MOST_PASSES * plain)})"
    rate = duration(1e6 * seconds / SIZES[name])
    line = [name, duration(plain), duration(seconds), passes, rate, megabytes(memory)]
    if SIZES[name] > LARGEST_FOR_DASK_GLM or not find_spec("dask_glm"):
        return [*line, "", ""]
    rival, theirs, _ = in_new_process(_on_a_cluster, _dask_glm, files, limit=limit)
    gap = gap_between(theirs, answer)
    if not gap.within(SAME_MODE):
        faults.append(f"{name} rows: dask-glm is off by {gap}")
    speedup = f"{three_figures(rival / seconds)}x ({verdict(f'{LEAST_SPEEDUP}x', rival >= LEAST_SPEEDUP * seconds)})"
    return [*line, f"{duration(rival)}, agrees to {gap}", speedup]


def run(options: Options) -> Report:
    names = [name for name in SIZES if options.wants("partitioned logistic", name)]
    if not names or not find_spec("distributed"):
        return Report()
    lines, faults = [], []
    with tempfile.TemporaryDirectory() as folder:
        files: list[Path] = []
        for name in names:
            _write(Path(folder), range(len(files), SIZES[name] // PARTITION_ROWS))
            files = sorted(Path(folder).iterdir())
            lines.append(_line(name, files, options, faults))
    return Report([INTRODUCTION, table(HEADER, lines)], faults)
