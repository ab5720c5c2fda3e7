import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import quappy as qp

Y = [1.0, 6.5, 2.5, 5.0, 2.25, 4.5]
GROUPS = "y ~ normal(a[g], 1); a ~ flat()"


def pair(first, second):
    return [second, first] * 3


RANKS = pd.Categorical(pair("low", "high"), ["low", "high"], ordered=True)
LABELS = {
    **{dtype: (pd.Series(pair("u", "v"), dtype=dtype), "u", "v") for dtype in ["object", "string", "string[pyarrow]"]},
    **{dtype: (pd.Series(pair(2, 10), dtype=dtype), 2, 10) for dtype in ["uint8", "Int64", "int64[pyarrow]"]},
    "floats from a merge": (pair(2.0, 10.0), 2, 10),
    "numbers as text": (pair("2", "10"), 2, 10),
    "negative numbers as text": (pair("-10", "-1"), -10, -1),
    "mixed": ([10, 2, "10", 2.0, 10.0, "2"], 2, 10),
    "numbers and words": (pair(3, "many"), 3, "many"),
    "padded": (["v", " u", "v ", "u", "v", "u"], "u", "v"),
    "other spaces": (["x\u00a0y", "a b", "x  y", "a\tb", "x y", "a b"], "a b", "x y"),
    "accents composed in two ways": (["é", "a", "e\u0301", "a", "é", "a"], "a", "é"),
    "short codes": (pair("Aa", "aa"), "Aa", "aa"),
    "declared lookalikes": (pd.Categorical(pair("North", "north")), "North", "north"),
    "booleans": (pair(False, True), False, True),
    "dates": (np.array(pair("2020-01-02", "2020-11-01"), "datetime64[s]"), "2020-01-02", "2020-11-01"),
    "durations": (np.array(pair(1, 2), "timedelta64[h]"), "0 days 01:00:00", "0 days 02:00:00"),
    "categorical": (pd.Categorical(pair("low", "high"), ["low", "high"]), "low", "high"),
    "categorical of floats": (pd.Categorical(pair(1.0, 2.5)), 1, 2.5),
    "arrow categorical": (pd.arrays.ArrowExtensionArray(pa.array(RANKS)), "low", "high"),
    "values of a dict": (dict(enumerate(pair("u", "v"))).values(), "u", "v"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels(kind):
    column, first, second = LABELS[kind]
    fit = qp.quap(GROUPS, {"y": Y, "g": column})
    assert list(fit.coef.index) == [f"a[{first}]", f"a[{second}]"]
    assert_allclose(fit.coef, [np.mean(Y[1::2]), np.mean(Y[::2])])


@pytest.mark.parametrize("slip", ["NORTH", "north.", "ｎｏｒｔｈ"])
@pytest.mark.parametrize("model", [GROUPS, 'y ~ normal(a*(g == "south"), 1); a ~ flat()'])
def test_labels_that_are_nearly_the_same_warn(model, slip):
    with pytest.warns(qp.QuappyWarning, match=f"'g' has the labels .*'{slip}'"):
        qp.quap(model, {"y": Y, "g": [slip, "north", "north", "south", "south", "south"]})


def test_a_label_in_the_text_is_read_as_those_in_the_data_are():
    model = 'y ~ normal(a[g]*(g != "Sa\u0303o\u00a0Paulo"), 1); a ~ flat(); a["São\u00a0Paulo"] ~ normal(7, 1)'
    fit = qp.quap(model, {"y": Y, "g": pair("Rio", "São Paulo")})
    assert fit.coef["a[São Paulo]"] == pytest.approx(7)


@pytest.mark.parametrize(("fitted", "new"), [((0, 1), True), ((False, True), 1), ((0, 1), 1.0), (("0", "1"), 1)])
def test_a_label_is_found_in_another_type(fitted, new):
    fit = qp.quap(GROUPS, {"y": Y, "g": pair(*fitted)})
    assert_allclose(qp.link(fit, {"g": new}, n=3), qp.link(fit, n=3)[:, :1])


def test_a_categorical_keeps_its_unused_levels_and_its_order_when_pooled():
    home = pd.Categorical(pair("z", "m"), ["z", "unused", "m"])
    fit = qp.quap("y ~ normal(a[away] - a[home], 1); a ~ normal(0, 1)", {"y": Y, "home": home, "away": pair("m", "z")})
    assert list(fit.coef.index) == ["a[z]", "a[unused]", "a[m]"]
