"""A logistic regression on Parquet files that are larger than the workers' memory."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer, Gap, gap_between
from harness.isolation import in_new_process
from harness.machine import CORES
from harness.markdown import Report, duration, megabytes, table, three_figures, verdict
from harness.memory import watch_memory
from harness.options import Options
from harness.timing import Measurement, timed
from scipy.special import expit

import quappy as qp

SIZES = {"1e6": 10**6, "1e7": 10**7, "1e8": 10**8}
PARTITION_ROWS = 500_000
PREDICTORS = [f"x{number}" for number in range(10)]
NAMES = ["a", *(f"b{number}" for number in range(10))]
TRUTH = np.linspace(-0.5, 0.5, len(NAMES))
TEXT = f"""
    y ~ bernoulli(p)
    logit(p) = a + {" + ".join(f"b{number}*x{number}" for number in range(10))}
    c({", ".join(NAMES)}) ~ normal(0, 10)
"""
SAME_MODE = Gap(mean=0.05, sd=None)
NEAR_THE_TRUTH = Gap(mean=4, sd=None)
MOST_PASSES, LEAST_SPEEDUP = 8, 2
MOST_GROWTH = 12  # For ten times the rows: linear, but for the noise of a clock.
REPEAT_UNDER = 5  # Seconds. A shorter run is the median of three.
HEADER = ("Rows", "Plain pass", "quap", "In plain passes", "Per 1e6 rows", "Driver's memory", "dask-glm", "Speed-up")
INTRODUCTION = """\
A logistic regression on ten columns of Parquet files, on two workers of one thread and 1 GB each. A plain pass reads
the files and sums each column. dask-glm runs its Newton solver, which is its quickest to reach the mode, and gives no
sds. The largest size needs 9 GB in the folder for temporary files."""


def _write(folder: Path, number: int) -> Path:
    rng = np.random.default_rng(number)
    x = rng.standard_normal((len(PREDICTORS), PARTITION_ROWS))
    y = rng.random(PARTITION_ROWS) < expit(TRUTH[0] + TRUTH[1:] @ x)
    file = folder / f"{number:04}.parquet"
    pd.DataFrame(x.T, columns=PREDICTORS).assign(y=y.astype(np.int8)).to_parquet(file, use_dictionary=False)
    return file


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


def _on_a_cluster(work: Callable[[list[Path]], Any], files: list[Path]) -> Measurement:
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
        memory = extra_memory()
        repeats = [timed(work, files)[0] for _ in range(2 if seconds < REPEAT_UNDER else 0)]
        return Measurement(median([seconds, *repeats]), memory=memory, answer=answer)


def _beside_dask_glm(name: str, files: list[Path], ours: Measurement, limit: float, faults: list[str]) -> list[str]:
    if not find_spec("dask_glm"):
        return ["absent", ""]
    try:
        theirs = in_new_process(_on_a_cluster, _dask_glm, files, limit=limit)
    except (TimeoutError, ChildProcessError) as error:
        return [str(error), ""]
    gap = gap_between(theirs.answer, ours.answer)
    if not gap.within(SAME_MODE):
        faults.append(f"{name} rows: dask-glm is off by {gap}")
    speedup = theirs.warm / ours.warm
    return [
        f"{duration(theirs.warm)}, agrees to {gap}",
        f"{three_figures(speedup)}x ({verdict(f'{LEAST_SPEEDUP}x', speedup >= LEAST_SPEEDUP)})",
    ]


def _race(name: str, files: list[Path], limit: float, faults: list[str]) -> tuple[float, list[str]]:
    """quappy's seconds for a million rows, and the line of the table."""
    plain = in_new_process(_on_a_cluster, _plain_pass, files, limit=limit)
    ours = in_new_process(_on_a_cluster, _quappy, files, limit=limit)
    if not gap_between(Answer.of(NAMES, TRUTH), ours.answer).within(NEAR_THE_TRUTH):
        faults.append(f"{name} rows: quappy is far from the truth")
    passes = ours.warm / plain.warm
    rate = 1e6 * ours.warm / SIZES[name]
    line = [
        name,
        duration(plain.warm),
        duration(ours.warm),
        f"{three_figures(passes)} ({verdict(f'at most {MOST_PASSES}', passes <= MOST_PASSES)})",
        duration(rate),
        megabytes(ours.memory),
    ]
    print(*line, sep=" | ", file=sys.stderr)
    return rate, [*line, *_beside_dask_glm(name, files, ours, limit, faults)]


def _growth(rates: dict[str, float]) -> list[str]:
    if not {"1e7", "1e8"} <= rates.keys():
        return []
    growth = 10 * rates["1e8"] / rates["1e7"]
    target = verdict(f"at most {MOST_GROWTH}x", growth <= MOST_GROWTH)
    return [f"1e8 rows take {three_figures(growth)}x the time of 1e7 ({target})."]


def run(options: Options) -> Report:
    names = [name for name in SIZES if options.wants("partitioned logistic", name)]
    if not names or not find_spec("distributed"):
        return Report()
    rates, lines, faults = {}, [], []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        files: list[Path] = []
        for name in names:
            files += pool.map(partial(_write, Path(folder)), range(len(files), SIZES[name] // PARTITION_ROWS))
            os.sync()  # Or the first contestant would share the machine with the writing.
            rates[name], line = _race(name, files, options.limit, faults)
            lines.append(line)
    return Report([INTRODUCTION, table(HEADER, lines), *_growth(rates)], faults)
