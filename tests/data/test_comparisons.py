import numpy as np
import pandas as pd
import pytest

import quappy as qp

K = np.arange(6) % 3
BIG = 2**60
DATA = pd.DataFrame(
    {
        "id": K + BIG,
        "other": (K[::-1] + BIG).astype("uint64"),
        "below": -K - BIG,
        "nullable": pd.array(K + BIG, "Int64"),
        "single": (K / 10).astype("float32"),
        "double": K / 10,
        "y": np.zeros(6),
    }
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (f"id == {BIG + 1}", K == 1),
        (f"id != {BIG}", K != 0),
        (f"{BIG + 1} < nullable", K > 1),
        (f"below >= -{BIG + 1}", K <= 1),
        ("id == other", K == 1),
        ("id - other == 2", K == 2),
        ("id == who", K == 2),
        ("single == 0.1", DATA.single == 0.1),
        ("single <= 0.1", DATA.single <= 0.1),
        ("single == tenth", DATA.single == 0.1),
        ("2*single > 0.2", 2 * DATA.single > 0.2),
        ("single == double", DATA.single == DATA.double),
    ],
)
def test_a_condition_picks_the_rows_that_pandas_picks(condition, expected):
    fit = qp.quap(f"y ~ normal(b*({condition}), 1); b ~ normal(0, 1)", DATA, constants={"who": BIG + 2, "tenth": 0.1})
    for data in (None, DATA):
        assert qp.link(fit, data, post={"b": 1})[0].tolist() == list(expected)


def test_a_small_frame_of_mixed_types_compares_in_each():
    data = pd.DataFrame({"y": [1.0, 5.0], "x": np.array([0.1, 0.2], "f4")})
    assert qp.quap("y ~ normal(a*(x == 0.1), 1); a ~ flat()", data).coef["a"] == pytest.approx(1)
