import numpy as np
import pytest

from quappy.data.source import Source
from quappy.data.table import Needs
from quappy.errors import DataError

FIRST_TWO = np.array([True, True, False, False])


def unchecked(data, numbers="", labels="", **options):
    return Source(data).read_unchecked(Needs(dict.fromkeys(numbers), dict.fromkeys(labels), **options))


@pytest.mark.parametrize("junk", [None, "n/a", np.inf])
def test_numbers_may_hold_anything_on_rows_that_are_not_read(junk):
    columns = unchecked({"x": [1, 2, junk, 4]}, numbers="x")
    table, _ = columns.complete({"x": FIRST_TWO})
    assert table.numbers["x"][[0, 1, 3]].tolist() == [1, 2, 4]
    with pytest.raises(DataError, match="row 2"):
        columns.complete({"x": ~FIRST_TWO})


@pytest.mark.parametrize("junk", [None, "n/a", 0.5])
def test_a_label_that_only_unread_rows_have_is_a_gap(junk):
    table, _ = unchecked({"g": [7, 3, junk, 7]}, labels="g").complete({"g": FIRST_TWO})
    assert table.labels["g"].levels.labels == (3, 7)
    assert table.labels["g"].codes.tolist() == [1, 0, -1, 1]


def test_only_gaps_that_matter_drop_a_row():
    columns = unchecked({"x": [1, None, None, 4], "g": ["a", "b", None, "c"]}, numbers="x", labels="g")
    table, kept = columns.complete({"x": FIRST_TWO, "g": FIRST_TWO}, drop=True)
    assert kept.tolist() == [True, False, True, True]
    assert table.labels["g"].codes.tolist() == [0, -1, -1]


def test_an_unbounded_column_may_be_infinite_but_not_missing():
    assert unchecked({"x": [1, np.inf]}, numbers="x", unbounded={"x"}).complete()[0].numbers["x"][1] == np.inf
    with pytest.raises(DataError, match="missing value in row 0"):
        unchecked({"x": [np.nan, np.inf]}, numbers="x", unbounded={"x"}).complete()
