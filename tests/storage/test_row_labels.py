import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from pandas.testing import assert_index_equal

import quappy as qp

DAYS = pd.date_range("2021-03-27", periods=3)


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
def test_every_kind_of_index_comes_back(index, reopened):
    found = qp.predict(reopened(with_index(index)), n=2).index
    assert_index_equal(found, index, exact=True)
    assert getattr(found, "freq", None) == getattr(index, "freq", None)


def test_arrow_indexes_keep_their_values(reopened):
    arrow = pytest.importorskip("pyarrow")
    for values in (["a", None, "b"], DAYS.tz_localize("UTC"), DAYS.date, [Decimal("1.5")] * 3):
        index = pd.Index(pd.arrays.ArrowExtensionArray(arrow.array(values)))
        assert list(reopened(with_index(index)).index) == list(index)


def test_what_has_no_portable_name_degrades_and_still_opens(reopened):
    index = DAYS.tz_localize(tz.tzoffset("Summer", 7200))
    assert list(reopened(with_index(index)).index) == list(index)
    assert list(reopened(with_index(pd.Index([Path("a"), Path("b"), Path("c")]))).index) == ["a", "b", "c"]
