import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import quappy as qp
from quappy.data.source import Source
from quappy.data.table import Needs

RANKS = ["low", "mid", "high"]
COLUMNS = {
    "y": [1.0, 2.0, 4.0, None],
    "x": [3, None, 1, 2],
    "g": ["b", "a", None, "b"],
    "ok": [True, None, False, True],
}
TABLES = {
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "records": lambda columns: [
        {name: cell for name, cell in zip(columns, row, strict=True) if cell is not None}
        for row in zip(*columns.values(), strict=True)
    ],
    "polars series": lambda columns: {name: pl.Series(cells) for name, cells in columns.items()},
    "arrow arrays": lambda columns: {name: pa.array(cells) for name, cells in columns.items()},
}
every_table = pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)


def read(data, numbers=(), labels=()):
    return Source(data).read_unchecked(Needs(dict.fromkeys(numbers), dict.fromkeys(labels))).table


@every_table
def test_values_and_gaps(make):
    table = read(make(COLUMNS), ["y", "x", "ok"], ["g"])
    for name in ("y", "x", "ok"):
        np.testing.assert_array_equal(table.numbers[name], np.array(COLUMNS[name], float))
    assert table.labels["g"].levels.labels == ("a", "b")
    assert table.labels["g"].codes.tolist() == [1, 0, -1, 1]


@every_table
def test_large_ids_with_a_gap_stay_distinct(make):
    ids = [2**60, 2**60 + 1, None]
    table = read(make({"id": ids}), ["id"], ["id"])
    assert table.labels["id"].levels.labels == tuple(ids[:2])
    assert table.exact["id"][:2].tolist() == ids[:2]


@every_table
@pytest.mark.parametrize(
    "moment", [datetime.date(2020, 1, 2), pd.Timestamp("2020-01-02 03:00", tz="Asia/Tokyo").to_pydatetime()]
)
def test_dates_have_the_labels_that_pandas_gives(make, moment):
    wanted = read(pd.DataFrame({"t": [moment]}), labels=["t"]).labels["t"].levels
    assert read(make({"t": [moment]}), labels=["t"]).labels["t"].levels == wanted


def ranked(ordered):
    return pa.array(pd.Categorical(["high", "low"], RANKS, ordered=ordered))


@pytest.mark.parametrize(
    ("data", "is_ordered"),
    [
        (pl.DataFrame({"r": pl.Series(["high", "low"], dtype=pl.Enum(RANKS))}), True),
        (pa.table({"r": ranked(True)}), True),
        (pa.table({"r": ranked(False)}), False),
        (pd.DataFrame({"r": pd.arrays.ArrowExtensionArray(ranked(False))}), False),
    ],
)
def test_categories_keep_their_order(data, is_ordered):
    column = read(data, labels=["r"]).labels["r"]
    assert (column.levels.labels, column.levels.is_ordered) == (tuple(RANKS), is_ordered)
    assert column.codes.tolist() == [2, 0]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_matrix_keeps_its_column_names(make):
    data = {"y": [1, 2, 3], "X": make({"u": [1, 0, 1], "v": [0, 1, 1]})}
    assert qp.quap("y ~ normal(X @ w, 1); w ~ flat()", data).coef.to_dict() == pytest.approx({"w[u]": 1, "w[v]": 2})


def test_only_the_needed_columns_are_touched():
    class Record(dict):
        def get(self, name):
            assert name == "y"
            return self[name]

    fit = qp.quap("y ~ normal(mu, 1); mu ~ flat()", [Record(y=1, other=2), Record(y=3, other=4)])
    assert fit.coef["mu"] == pytest.approx(2)


def test_a_lazy_frame_is_to_be_collected():
    with pytest.raises(qp.DataError, match=r"data\.collect\(\)"):
        Source(pl.LazyFrame(COLUMNS))


def test_an_arrow_table_can_repeat_a_name():
    with pytest.raises(qp.DataError, match="several columns with one name"):
        Source(pa.table([[1], [2]], names=["y", "y"]))
