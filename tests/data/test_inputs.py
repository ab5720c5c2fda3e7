"""Data as pandas users have it gives the right answer, or an error that says where to look."""

import io
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import quappy as qp
from quappy.data import source

X, Y = [20, 120, 60, 100, 40, 80], [1.0, 6.5, 2.5, 5.0, 2.25, 4.5]
ROWS = list("pqrstu")
FRAME = pd.DataFrame({"x": X, "y": Y}, index=ROWS)
# x*x overflows a small integer, unless arithmetic is in float64.
CURVE = "y ~ normal(a + b*(x*x), 1); c(a, b) ~ flat()"
GROUPS = "y ~ normal(a[g], 1); a ~ flat()"
MATRIX = "y ~ normal(X @ w, 1); w ~ flat()"


def assert_curve(fit, x=X, y=Y):
    assert_allclose(fit.coef[["b", "a"]], np.polyfit(np.square(np.array(x, float)), y, 1), rtol=1e-6)


def refusal(model, data, **options):
    with pytest.raises(qp.DataError) as caught:
        qp.quap(model, data, **options)
    return str(caught.value)


def arrow(values, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


class ForeignFrame:
    """A table of a library that nothing here knows."""

    columns = ("x", "y")

    def __len__(self):
        return len(X)

    def to_pandas(self):
        return FRAME


DTYPES = "int8 uint8 int64 float16 float32 Int8 UInt64 Float32 object category int8[pyarrow] double[pyarrow] Sparse"
NUMBERS = {
    **{dtype: pd.Series(X).astype(dtype) for dtype in DTYPES.split()},
    "list": X,
    "tuple": tuple(X),
    "index": pd.Index(X),
    "extension array": pd.array(X),
    "values of a dict": dict(enumerate(X)).values(),
    "decimals": [Decimal(value) for value in X],
    "one-column matrix": np.array(X)[:, None],
    "one-column frame": pd.DataFrame({"other name": X}),
    "big-endian": np.array(X, ">f8"),
    "masked": np.ma.array(X),
    "arrow array": pa.array(X),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers(kind):
    fit = qp.quap(CURVE, {"x": NUMBERS[kind], "y": Y})
    assert_curve(fit)
    assert_allclose(qp.link(fit, {"x": NUMBERS[kind]}, n=3), qp.link(fit, {"x": X}, n=3))


def test_a_range():
    assert_curve(qp.quap(CURVE, {"x": range(6), "y": Y}), range(6))


@pytest.mark.parametrize("dtype", ["bool", "boolean", "bool[pyarrow]", "object"])
def test_booleans_are_zero_and_one(dtype):
    flags = pd.Series([True, False, True, True, False, True], dtype=dtype)
    fit = qp.quap("k ~ binomial(k + k + 2, p); p ~ flat()", {"k": flags}, method="laplace")
    assert fit.coef["p"] == pytest.approx(4 / 20, abs=1e-5)


@pytest.mark.parametrize(
    "index",
    [ROWS, [7] * 6, range(5, -1, -1), pd.date_range("2020", periods=6), pd.MultiIndex.from_product([[1, 2], [*"abc"]])],
    ids=["text", "repeated", "reversed", "dates", "levels"],
)
def test_any_index(index):
    frame = FRAME.set_axis(index)
    for data in (frame, {"x": frame.x, "y": frame.y}, {"x": X, "y": frame.y}):
        fit = qp.quap(CURVE, data)
        assert_curve(fit)
        assert fit.index.equals(frame.index)


def test_unused_columns_are_not_looked_at():
    clutter = pd.DataFrame({"when": pd.NaT, "lists": [[1]] * 6, 3: np.inf, ("a", "b"): "text"}, index=ROWS)
    assert_curve(qp.quap(CURVE, pd.concat([FRAME, clutter, clutter], axis=1)))
    assert_curve(qp.quap(CURVE, {"x": X, "y": Y, "short": [1, 2], "function": print, 3: None}))


def test_the_data_is_neither_changed_nor_kept():
    frame = FRAME.astype(float)
    x = np.array(X, float)
    fits = [qp.quap(CURVE, frame), qp.quap(CURVE, {"x": x, "y": Y})]
    assert frame.equals(FRAME.astype(float))
    frame.loc[:, "x"] = x[:] = 0
    for fit in fits:
        assert_allclose(qp.link(fit, n=3), qp.link(fit, FRAME, n=3))


def test_large_data_is_read_alike(monkeypatch):
    monkeypatch.setattr(source, "_WORTH_THREADS", 1)
    model, frame = "y ~ normal(a + b*x*x + u - v, 1); c(a, b) ~ flat()", FRAME.assign(u=1, v=1)
    assert_curve(qp.quap(model, frame))
    assert "'v' is used in arithmetic" in refusal(model, frame.assign(v="text"))


def test_scalars_and_constants():
    model = "y ~ normal(a + b*(x - shift)^2, 1); c(a, b) ~ flat()"
    shifted = np.subtract(X, 5)
    for shift in (5, np.float32(5), np.array(5)):
        assert_curve(qp.quap(model, {"x": X, "y": Y, "shift": shift}), shifted)
    assert_curve(qp.quap(model, FRAME, constants={"shift": 5}), shifted)


def test_rows_come_from_other_columns_when_no_needed_one_has_any():
    fit = qp.quap("y ~ normal(a, 1); a ~ flat()", {"y": Y})
    assert qp.link(fit, {"other": [1, 2, 3], "scalar": 1}, n=2).shape == (2, 3)


def test_a_file_read_with_the_wrong_separator():
    with pytest.raises(qp.ModelError, match="Read the file with sep=';'"):
        qp.quap(CURVE, pd.read_csv(io.StringIO(FRAME.to_csv(sep=";"))))


DESIGN = np.column_stack([np.ones(6), X])


@pytest.mark.parametrize(
    "matrix",
    [DESIGN, DESIGN.tolist(), DESIGN.astype(object), pd.DataFrame(DESIGN).convert_dtypes(), sparse.csr_array(DESIGN)],
    ids=["array", "lists", "objects", "unnamed frame", "sparse"],
)
def test_matrices(matrix):
    fit = qp.quap(MATRIX, {"X": matrix, "y": Y})
    assert list(fit.coef.index) == ["w[1]", "w[2]"]
    assert_allclose(fit.coef, np.polyfit(X, Y, 1)[::-1])


GAPS = {
    "nan": [np.nan, *X[1:]],
    "None": [None, *X[1:]],
    "NA": [pd.NA, *X[1:]],
    "nullable": pd.array([None, *X[1:]], "Int16"),
    "arrow": arrow([None, *X[1:]]),
    "categorical": pd.Categorical([None, *X[1:]]),
    "masked": np.ma.masked_equal(X, X[0]),
}


@pytest.mark.parametrize("kind", GAPS)
def test_missing_values_are_dropped_only_when_asked(kind):
    data = {"x": GAPS[kind], "y": FRAME.y, "unused": [None] * 6}
    assert refusal(CURVE, data).startswith("'x' has a missing value in row 'p'.")
    assert refusal(GROUPS.replace("[g]", "[x]"), data).startswith("'x' has a missing value in row 'p'.")
    fit = qp.quap(CURVE, data, missing="drop")
    assert_curve(fit, X[1:], Y[1:])
    assert list(fit.index) == ROWS[1:]


def test_dropped_rows_take_their_labels_with_them():
    labels, y = ["u", "u", "gone", " ", "v", "v"], [1, 3, None, 9, 5, 7]
    assert qp.quap(GROUPS, {"g": labels, "y": y}, missing="drop").coef.round(6).to_dict() == {"a[u]": 2, "a[v]": 6}
    declared = qp.quap(
        "y ~ normal(a[g], 1); a ~ normal(0, 1)", {"g": pd.Categorical(labels), "y": y}, missing="drop"
    ).coef
    assert list(declared.index) == ["a[gone]", "a[u]", "a[v]"]


def test_a_gap_in_a_matrix_drops_its_row():
    fit = qp.quap(MATRIX, {"X": np.where(X[0] == DESIGN, np.nan, DESIGN), "y": Y}, missing="drop")
    assert_allclose(fit.coef, np.polyfit(X[1:], Y[1:], 1)[::-1])


def with_third(value):
    return pd.Series([*X[:2], value, *X[3:]], ROWS, object)


BAD_NUMBERS = {
    "a word": (with_third("n/a"), "the text 'n/a' in row 'r'"),
    "a word among numbers as text": (with_third("1,5").astype(str), "the text '1,5' in row 'r'"),
    "numbers as text": (FRAME.x.astype(str), "the text '20' in row 'p'"),
    "categories": (pd.Categorical([*"vuvuvu"]), "the text 'v' in row 'p'"),
    "dates": (pd.to_datetime([None, *["2020-05-17"] * 5]), "2020-05-17 00:00:00 in row 'q'"),
    "zoned dates": (pd.date_range("2020-05-17", periods=6, tz="UTC"), "2020-05-17 00:00:00+00:00 in row 'p'"),
    "durations": (pd.to_timedelta(X, "D"), "20 days 00:00:00 in row 'p'"),
    "a duration": (with_third(np.timedelta64(3, "ns")), "timedelta64(3,'ns') in row 'r'"),
    "complex": (with_third(2j), "the value 2j in row 'r'"),
    "infinity": (with_third(-np.inf), "the value -inf in row 'r'"),
    "huge": (with_third(10**400), "too large"),
    "several gaps": ([1, None, None, 2, None, 3], "missing value in row 'q', and in 2 more"),
    "a matrix": (DESIGN, "shape (6, 2), but is used as one column"),
    "ragged": ([[1, 2], [3]] * 3, "rows of different lengths"),
    "a set": (set(X), "is a set"),
    "a generator": (map(float, X), "is a map"),
}


@pytest.mark.parametrize("kind", BAD_NUMBERS)
def test_bad_numbers_are_refused_in_fitting_and_in_new_data(kind):
    column, complaint = BAD_NUMBERS[kind]
    data = {"x": column, "y": FRAME.y, "z": FRAME.y}
    message = refusal(CURVE, data)
    assert message.startswith("'x' ") and complaint in message and "^" in message
    fit = qp.quap(CURVE.replace("a + ", "z + a + "), FRAME.assign(z=Y))
    with pytest.raises(qp.DataError) as caught:
        qp.link(fit, data)
    assert str(caught.value).splitlines()[0] == message.splitlines()[0]


@pytest.mark.parametrize(
    ("column", "complaint"),
    [
        ([1, 1, 2.5, 2, 2, 2], "'g' is used as an index, but has the value 2.5 in row 2"),
        (pd.Series([[1], [2]] * 3), "'g' holds lists"),
        (arrow([[1], [2]] * 3), "'g' holds lists"),
    ],
)
def test_bad_labels(column, complaint):
    assert complaint in refusal(GROUPS, {"g": column, "y": Y})


@pytest.mark.parametrize(
    ("matrix", "complaint"),
    [
        (pd.DataFrame(DESIGN, columns=["a", "a"]), "two columns with the same name"),
        (pd.DataFrame({"a": X, "b": with_third("?").array}), "the text '?' in row 2"),
        ([[1, 2]] * 5 + [[1, "?"]], "the text '?' in row 5"),
        (np.where(X[4] == DESIGN, np.inf, DESIGN), "the value inf in row 4"),
        (np.zeros((6, 2, 2)), "has 3 axes"),
        (np.zeros((6, 0)), "has no columns"),
        (ForeignFrame(), "Convert it to a pandas DataFrame"),
    ],
)
def test_bad_matrices(matrix, complaint):
    assert complaint in refusal(MATRIX, {"X": matrix, "y": Y})


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (ForeignFrame(), "Pass data.to_pandas()."),
        ("data.csv", "pandas.read_csv(path)"),
        (Path("data.csv"), "pandas.read_csv(path)"),
        (FRAME.y, "data.to_frame()"),
        ([[1, 2]], "pandas.DataFrame(data)"),
        (FRAME.head(0), "no rows"),
        (FRAME[["x", "x", "y"]], "2 columns named 'x'"),
        ({"x": X[:4], "y": Y}, "'y' has 6 rows, but 'x' has 4"),
        ({"x": [1], "y": Y}, "goes in as a scalar"),
        ({"x": None, "y": Y}, "'x' has a missing value"),
        ({"x": FRAME.x[::-1], "y": FRAME.y}, "'y' and 'x' have different indexes: at position 0 they have 'p' and 'u'"),
        ({"x": pd.Series(X, pd.Index([0, 1, None, 3, 4, 5], "Int64")), "y": pd.Series(Y)}, "at position 2"),
    ],
)
def test_bad_tables(data, complaint):
    assert complaint in refusal(CURVE, data)


@pytest.mark.parametrize(
    ("constants", "complaint"),
    [([1], "must be a mapping"), ({1: 2}, "must be a mapping"), ({"x": 1}, "both in the data and in constants")],
)
def test_bad_constants(constants, complaint):
    assert complaint in refusal(CURVE, FRAME, constants=constants)


def test_new_data_without_a_needed_column():
    with pytest.raises(qp.DataError, match=r"(?s)no column 'x'.*Did you mean 'X'"):
        qp.link(qp.quap(CURVE, FRAME), {"X": X})


@pytest.mark.parametrize(
    ("likelihood", "value"),
    [
        ("poisson(s)", 1.5),
        ("poisson(s)", -1),
        ("bernoulli(s)", 2),
        ("binomial(3, s)", 4),
        ("lognormal(0, s)", 0),
        ("exponential(s)", -0.5),
    ],
)
def test_an_outcome_outside_the_support(likelihood, value):
    data = pd.DataFrame({"y": [1, value, value]}, index=["first", "second", "third"])
    assert f"'y' is {value} in row 'second'" in refusal(f"y ~ {likelihood}; s ~ beta(2, 2)", data)


def test_a_column_that_became_the_index():
    with pytest.raises(qp.ModelError, match="reset_index"):
        qp.quap("y ~ normal(a[g], 1); a ~ flat()", pd.DataFrame({"y": [1, 2], "g": [1, 2]}).set_index("g"))
