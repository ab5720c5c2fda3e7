import copy
import datetime
import io
import json
import os
import pickle
import zipfile
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from fixtures.record import numbers_of
from fixtures.zoo import KINDS, MODELS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import quappy as qp

FIXTURES = Path(__file__).parents[1] / "fixtures"
DAYS = pd.date_range("2021-03-27", periods=3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.quap"


def reopened(x, path):
    x.save(path)
    return qp.load(str(path))


def assert_same(found, expected):
    assert (type(found), repr(found), found.levels) == (type(expected), repr(expected), expected.levels)
    assert_index_equal(found.index, expected.index, exact=True)
    for table in (qp.precis, lambda x: x.vcov, lambda x: qp.extract_samples(x, 50, seed=2)):
        assert_frame_equal(table(found), table(expected), rtol=1e-12)
    if expected.nobs:
        assert_allclose(qp.log_lik(found, n=20), qp.log_lik(expected, n=20), rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_posterior_comes_back_whole(kind, path):
    x = posterior(kind)
    for found in (reopened(x, path), pickle.loads(pickle.dumps(x))):
        assert_same(found, x)
        assert_frame_equal(qp.predict(found, data().iloc[:3]), qp.predict(x, data().iloc[:3]))
        for name in ("log_evidence", "log_posterior", "k", "divergences") if kind not in ("nuts", "prior") else ():
            assert getattr(found, name, None) == getattr(x, name, None)


@pytest.mark.parametrize("name", MODELS)
def test_every_shape_of_model_comes_back_whole(name, path):
    assert_same(reopened(fitted(name), path), fitted(name))


@pytest.mark.parametrize(
    "build",
    [
        lambda: qp.prior(MODELS["line"]),
        lambda: qp.prior(MODELS["mediated"], data()[["x"]]),
        lambda: qp.prior("y ~ normal(a, 1); a ~ normal(0, 1)", data()[["x"]]),
        lambda: qp.grid("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, axes={"p": [0, 0.5, 1]}),
        lambda: qp.quap("y ~ normal(a[g], 1); a ~ normal(0, 1)", {"y": np.arange(150), "g": range(150)}),
        lambda: qp.quap(
            "grade ~ ordered_logistic(b[odd], cut); c(b, cut) ~ normal(0, 1)", data().assign(odd=data().x > 0)
        ),
    ],
)
def test_unusual_posteriors_come_back(build, path):
    x = build()
    found = reopened(x, path)
    assert (repr(found), found.levels) == (repr(x), x.levels)
    assert_frame_equal(qp.extract_samples(found, 9), qp.extract_samples(x, 9))


def test_a_sparse_factor_comes_back(path):
    rng = np.random.default_rng(0)
    rows = {"y": rng.normal(size=3000), "g": np.arange(3000) % 1500, "h": rng.integers(100, size=3000)}
    fit = qp.quap("y ~ normal(a[g] + b[h], 1); c(a, b) ~ normal(0, 1)", rows)
    found = reopened(fit, path)
    assert_frame_equal(qp.precis(found), qp.precis(fit))
    assert_array_equal(qp.draws(found, "a", 3), qp.draws(fit, "a", 3))


def test_refit_keeps_the_options_and_constants(path):
    model = 'y ~ normal(X @ w + μ*(site == "Åre") + shift, 1); w ~ normal(0, 1)'
    options = {"constants": {"shift": 2, "site": "Åre"}, "start": {"μ": 0}, "missing": "drop", "method": "laplace"}
    rows, other = ({"y": each.y.where(each.x < 1), "X": each[["x", "t"]]} for each in (data(), data(30)))
    found = reopened(qp.quap(model, rows, **options), path).refit(other)
    assert_same(found, qp.quap(model, other, **options))


def test_the_fit_of_a_function_pickles_but_is_not_saved(path):
    x = posterior("function")
    assert_same(copy.deepcopy(x), x)
    assert_series_equal(qp.refine(pickle.loads(pickle.dumps(x))).coef, qp.refine(x).coef)
    with pytest.raises(qp.QuappyError, match="Pickle it"):
        x.save(path)


def with_index(index):
    return qp.quap("y ~ normal(a, 1); a ~ flat()", pd.DataFrame({"y": [1.0, 2, 4]}, index))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 4, -2, name="back"),
        pd.Index([7, 7, 1], dtype="int8", name=("a", 1)),
        pd.Index([0.5, np.nan, np.inf]),
        pd.Index([True, False, True]),
        pd.Index(["a", None, "é"]),
        pd.Index(["a", None, "b"], dtype="string"),
        pd.Index([1, None, 2], dtype="Int64"),
        pd.Index([1, "1", (1, "b")], dtype=object),
        pd.Index([2**70, b"\xff", Decimal("1.10")], dtype=object),
        pd.Index([UUID(int=1), datetime.time(1, 2), 1j], dtype=object),
        pd.Index([DAYS[0], DAYS[1].tz_localize("Asia/Tokyo"), pd.NaT], dtype=object),
        pd.Index([pd.Timedelta(5), pd.Period("2020Q1"), pd.Interval(0, 1)], dtype=object),
        pd.Index([np.datetime64("2020-01-01"), np.float32(0.5), np.int8(1)], dtype=object),
        pd.Index(DAYS.date),
        DAYS,
        DAYS.as_unit("s").insert(0, pd.NaT)[:3],
        pd.date_range("2021-03-27", periods=3, tz="Europe/Paris", name="day"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3, minutes=-30))),
        pd.timedelta_range("1h", periods=3, freq="2h"),
        pd.period_range("2020", periods=3, freq="W"),
        pd.interval_range(0, 3, closed="left"),
        pd.CategoricalIndex(["b", None, "a"], ["b", "z", "a"], ordered=True),
        pd.CategoricalIndex(pd.cut([1, 5, 9], 2)),
        pd.MultiIndex.from_arrays([["a", None, "b"], DAYS], names=["who", None]),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.dtype}",
)
def test_every_kind_of_index_comes_back(index, path):
    found = qp.predict(reopened(with_index(index), path), n=2).index
    assert_index_equal(found, index, exact=True)
    assert getattr(found, "freq", None) == getattr(index, "freq", None)


def test_arrow_indexes_keep_their_values(path):
    arrow = pytest.importorskip("pyarrow")
    for values in (["a", None, "b"], DAYS.tz_localize("UTC"), DAYS.date, [Decimal("1.5")] * 3):
        index = pd.Index(pd.arrays.ArrowExtensionArray(arrow.array(values)))
        assert list(reopened(with_index(index), path).index) == list(index)


def test_what_has_no_portable_name_degrades_and_still_opens(path):
    index = DAYS.tz_localize(tz.tzoffset("Summer", 7200))
    assert list(reopened(with_index(index), path).index) == list(index)
    assert list(reopened(with_index(pd.Index([Path("a"), Path("b"), Path("c")])), path).index) == ["a", "b", "c"]


class TestWriting:
    def test_a_failure_leaves_the_old_file_and_no_other(self, path, monkeypatch):
        fitted("line").save(path)

        def full(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"No space left.*fit\.quap"):
            fitted("counts").save(path)
        assert list(path.parent.iterdir()) == [path]
        assert_same(qp.load(path), fitted("line"))

    @pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
    def test_replacing_keeps_permissions_and_links(self, path):
        fitted("line").save(path)
        path.chmod(0o600)
        (link := path.with_name("latest")).symlink_to(path)
        fitted("counts").save(link)
        assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
        assert_same(qp.load(path), fitted("counts"))

    def test_a_bad_path_is_named(self, path):
        with pytest.raises(FileNotFoundError, match="nowhere"):
            fitted("line").save(path / "nowhere")
        with pytest.raises(FileNotFoundError, match=r"fit\.quap"):
            qp.load(path)
        with pytest.raises(qp.QuappyError, match="not a BytesIO"):
            fitted("line").save(io.BytesIO())

    def test_the_file_holds_the_used_columns_and_no_pickle(self, path):
        fitted("line").save(path)
        with np.load(path, allow_pickle=False) as archive:
            columns = json.loads(archive["header.json"])["table"]["table"]["numbers"]["dict"]
            assert set(columns) == {"x", "y"}
            assert_array_equal(archive[columns["x"]["array"]], data().x)


class TestReading:
    @staticmethod
    def rewrite(path, **changes):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        members["header.json"] = json.dumps(json.loads(members["header.json"]) | changes)
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    def test_a_truncated_file_is_refused(self, path):
        fitted("line").save(path)
        whole = path.read_bytes()
        for length in [*range(0, len(whole), 199), len(whole) - 1]:
            path.write_bytes(whole[:length])
            with pytest.raises(qp.DataError, match="truncated or damaged"):
                qp.load(path)

    def test_a_changed_byte_is_refused_or_harmless(self, path):
        fitted("line").save(path)
        whole, refused = path.read_bytes(), 0
        for at in range(0, len(whole), 23):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
            try:
                assert_array_equal(qp.log_lik(qp.load(path), n=1), qp.log_lik(fitted("line"), n=1))
            except qp.DataError:
                refused += 1
        assert refused > len(whole) / 23 / 2

    @pytest.mark.parametrize(
        "write",
        [
            lambda file: pickle.dump(fitted("line").coef, file),
            lambda file: np.savez(file, x=[1]),
            lambda file: file.write(b"x,y\n1,2\n"),
        ],
    )
    def test_a_foreign_file_is_refused(self, write, path):
        with path.open("wb") as file:
            write(file)
        with pytest.raises(qp.DataError, match=r"fit\.quap' is not a saved posterior"):
            qp.load(path)

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"version": 2, "table": "anything"}, r"format version 2.*\nUpgrade quappy"),
            ({"format": "other"}, "not a saved posterior"),
            ({"elements": ["b", "a", "sigma"]}, "damaged"),
        ],
    )
    def test_another_header_is_refused(self, changes, message, path):
        fitted("line").save(path)
        self.rewrite(path, **changes)
        with pytest.raises(qp.DataError, match=message):
            qp.load(path)

    @pytest.mark.parametrize("method", ["laplace", "nested", "grid"])
    def test_version_1_files_open_with_their_recorded_numbers(self, method):
        x = qp.load(FIXTURES / "version_1" / f"{method}.quap")
        found, recorded = numbers_of(x), json.loads((FIXTURES / "version_1" / f"{method}.json").read_bytes())
        assert (found["method"], found["index"]) == (method, recorded["index"])
        assert_frame_equal(pd.DataFrame(**found["precis"]), pd.DataFrame(**recorded["precis"]), rtol=1e-6)
        assert_allclose([*found["link"], found["log_evidence"]], [*recorded["link"], recorded["log_evidence"]])
        assert_allclose(qp.extract_samples(x)[x.coef.index].std(), np.diag(x.vcov) ** 0.5, rtol=0.1)
