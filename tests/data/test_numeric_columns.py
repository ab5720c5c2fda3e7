"""The short ways of reading NumPy's numbers give what the general ones do."""

import numpy as np
import pandas as pd
import pytest

from quappy.data.columns import read_labels
from quappy.data.source import Source
from quappy.data.table import Needs


@pytest.mark.parametrize(
    "values",
    [
        np.array([3, 1, 3, 4, 1]),
        np.array([-2, 0, -2]),
        np.arange(-128, 128).astype(np.int8)[::-1],
        np.array([2**63 - 1, 2**63 - 2]),
        np.array([-(2**63), 2**63 - 1]),
    ],
)
def test_whole_numbers_are_labelled_in_order(values):
    labels, codes = np.unique(values, return_inverse=True)
    column = read_labels(values)
    assert column.levels.labels == tuple(labels.tolist())
    assert column.codes.tolist() == codes.tolist()


def test_columns_are_found_by_name_and_copied():
    frame = pd.DataFrame({"word": ["a", "b"], 0: [7, 8], "x": [1.5, 2.5], "k": [3, 4]}).iloc[::-1, [3, 1, 0, 2]]
    table, _ = Source(frame).read(Needs(numbers=dict.fromkeys(["x", "k"])))
    frame.loc[:, "x"] = 0.0
    assert {name: values.tolist() for name, values in table.numbers.items()} == {"x": [2.5, 1.5], "k": [4, 3]}
