import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import quappy as qp
from quappy.data.partitions import Partitions
from quappy.partitioned import sample

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

MODEL = "y ~ poisson(exp(a[g] + b*standardize(x))); c(a, b) ~ normal(0, 2)"


@pytest.fixture(scope="module")
def client():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=logging.CRITICAL, **options
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.sort(rng.choice(list("abc"), 2000)), "x": rng.normal(size=2000), "note": "unused"})
    return rows.assign(y=rng.poisson(np.exp(1 + 0.3 * rows["x"])))


@pytest.fixture
def files(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "FEWEST_ROWS", 200)
    for number, part in rows.groupby(rows.index // 500):
        part.to_parquet(tmp_path / f"{number}.parquet")
    return dd.read_parquet(tmp_path)


def test_workers_fit_predict_and_score(client, rows, files):
    fit, wanted = qp.quap(MODEL, files), qp.quap(MODEL, rows)
    assert_allclose(fit.coef, wanted.coef, atol=1e-6)
    assert_allclose(fit.vcov, wanted.vcov, rtol=1e-3, atol=1e-8)
    assert_frame_equal(qp.predict(fit, files).compute(), qp.predict(fit, rows), check_index_type=False)
    assert_allclose(qp.WAIC(fit, n=50), qp.WAIC(wanted, n=50), rtol=1e-4)
    with pytest.raises(qp.DataError, match="in row 0 of partition 0"):
        qp.quap(MODEL, files.assign(y=files["y"].mask(files["x"] == rows["x"][0], -1)))


def test_a_worker_is_killed_during_a_pass(client, files, tmp_path_factory, monkeypatch):
    doomed = str(tmp_path_factory.mktemp("signals") / "doomed")
    workers = set(client.run(os.getpid).values())

    def die_once(part):
        with suppress(FileNotFoundError):
            os.unlink(doomed)
            assert os.getpid() in workers
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return part

    passes, reduce = [], Partitions.reduce

    def reduce_and_doom(*arguments):
        passes.append(None)
        if len(passes) == 2:
            Path(doomed).touch()
        return reduce(*arguments)

    undisturbed = qp.quap(MODEL, files)
    monkeypatch.setattr(Partitions, "reduce", reduce_and_doom)
    fit = qp.quap(MODEL, files.map_partitions(die_once, meta=files._meta))
    assert workers - set(client.run(os.getpid).values())
    assert_frame_equal(fit.vcov, undisturbed.vcov, check_exact=True)
    assert fit.coef.equals(undisturbed.coef)
