"""A labelled matrix meets the rows by label, or is refused. Generalised least squares gives the expected values."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quappy as qp

TEXT = "y ~ multi_normal(a, R); a ~ flat()"
NAMES = np.array(["Pan paniscus", "Homo sapiens", "Indri indri", "Lemur catta", "Cebus apella", "Ateles paniscus"])
PLACES = np.array([0, 0.3, 1, 4, 4.2, 9])
COVARIANCE = np.exp(-np.abs(PLACES[:, None] - PLACES))
Y = np.array([3, 2.5, -1, 0.5, 7, -4])
ORDER = np.array([3, 0, 5, 1, 4, 2])
ROWS = pd.DataFrame({"name": NAMES[ORDER], "y": Y[ORDER]})


def labelled(labels=NAMES, kept=slice(None)):
    return pd.DataFrame(COVARIANCE, labels, labels).iloc[kept, kept]


def estimate(kept=slice(None)):
    weights = np.linalg.solve(COVARIANCE[kept][:, kept], np.ones(len(Y[kept])))
    return pytest.approx(weights @ Y[kept] / weights.sum())


def fitted(data, matrix, **options):
    return qp.quap(TEXT, data, constants={"R": matrix}, **options)


@pytest.mark.parametrize(
    ("data", "matrix"),
    [
        (ROWS, labelled()),
        (ROWS, labelled().iloc[::-1]),
        (ROWS, pl.DataFrame(dict(zip(NAMES, COVARIANCE, strict=True)))),
        (ROWS.to_dict("list"), labelled()),
        (ROWS.assign(mother=NAMES[0], notes=[[1]] * 6), labelled()),
        (ROWS.assign(site="x").set_index(["site", "name"]), labelled()),
        (ROWS.assign(sister=NAMES).set_index("name"), labelled()),
        (ROWS.assign(id=ORDER + 101), labelled(np.arange(101, 107))),
        (ROWS.assign(id=ORDER + 1, rank=range(1, 7)).set_index("id"), labelled(np.arange(1, 7))),
        ({"y": Y, "count": [1, 1, 2, 5, 2, 2], "t": range(6)}, labelled(np.arange(1, 7))),
        ({"y": Y}, labelled()),
    ],
)
def test_the_rows_find_their_places(data, matrix):
    assert fitted(data, matrix).coef["a"] == estimate()


@pytest.mark.parametrize(
    ("data", "matrix", "words"),
    [
        (ROWS[::-1], pd.DataFrame(COVARIANCE), "both have row numbers"),
        (ROWS.assign(sister=NAMES), labelled(), "Both the column 'name' and the column 'sister'"),
        (ROWS.assign(id=ORDER), labelled(np.arange(6)), "Both the data's index and the column 'id'"),
        (ROWS.assign(id=ORDER + 1), labelled(np.arange(1, 7)), "in order, or by the column 'id'"),
        (ROWS.replace(NAMES[0], NAMES[1]), labelled(), "in order, or by the column 'name'"),
        (ROWS, labelled(np.char.replace(NAMES, " ", "_")), "lacks the label 'Lemur catta', .* of the column 'name'"),
        (ROWS.replace("Indri indri", "Indri"), labelled(), "lacks the label 'Indri' of the column 'name'"),
        (ROWS.replace("Indri indri", None), labelled(), "'name', which has no label in row 5"),
        (ROWS.assign(id=ORDER + 102), labelled(np.arange(101, 107)), "lacks the label 107 of the column 'id'"),
    ],
)
def test_a_doubtful_match_is_refused(data, matrix, words):
    with pytest.raises(qp.DataError, match=words):
        fitted(data, matrix)


def test_a_dropped_row_needs_no_place():
    gappy = ROWS.assign(y=ROWS.y.where(ORDER > 0))
    for matrix in (labelled(), labelled(kept=slice(1, None))):
        assert fitted(gappy, matrix, missing="drop").coef["a"] == estimate(slice(1, None))


def test_the_labels_are_kept_for_other_rows():
    fit = pickle.loads(pickle.dumps(fitted(ROWS[:3], labelled())))
    assert fit.refit({"name": NAMES[::-1], "y": Y[::-1]}).coef["a"] == estimate()
    assert fit.refit({"name": NAMES[2:], "y": Y[2:]}).coef["a"] == estimate(slice(2, None))


def test_a_refit_does_not_keep_an_order_that_the_rows_have_lost():
    rows = pd.DataFrame({"y": Y})
    fit = fitted(rows, COVARIANCE)
    assert fit.refit(rows).coef["a"] == estimate()
    with pytest.raises(qp.DataError, match="both have row numbers"):
        fit.refit(rows.sort_values("y"))


def test_a_product_cannot_contradict_the_labels():
    with pytest.raises(qp.DataError, match="'name' has the labels of the index of 'R', but in another order"):
        qp.quap("y ~ normal(R @ z, 1); z ~ normal(0, 1)", ROWS.to_dict("list") | {"R": labelled()})


def test_coordinates_are_labels():
    xarray = pytest.importorskip("xarray")
    assert fitted(ROWS, xarray.DataArray(COVARIANCE, [NAMES, NAMES], ["a", "b"])).coef["a"] == estimate()
    data = {"y": [10, 20, 10], "g": [1, 2, 1], "Z": xarray.DataArray([20, 10], [[2, 1]], ["g"])}
    assert qp.quap("y ~ normal(b*Z[g], 1); b ~ flat()", data).coef["b"] == pytest.approx(1)


def test_new_rows_are_matched_by_label():
    new = {"name": NAMES[[5, 0, 1]], "y": Y[[5, 0, 1]], "R": labelled()}
    drawn = qp.sim(fitted(ROWS, labelled()), new, post={"a": np.zeros(2000)})
    assert np.corrcoef(drawn.T)[1, 2] == pytest.approx(COVARIANCE[0, 1], abs=0.04)


def test_a_new_row_that_is_left_blank_does_not_shift_the_others():
    matrix = labelled(kept=slice(3)) + np.diag([0, 3, 99])
    fit = qp.quap(TEXT.replace("a,", "a*x,"), ROWS.assign(x=1), constants={"R": labelled()})
    new = {"name": NAMES[[4, 2, 0, 1]], "x": [np.nan, 0, 0, 0], "R": matrix}
    widths = qp.predict(fit, new, missing="nan").eval("sim_upper - sim_lower").to_numpy()
    assert widths[1:] / widths[2] == pytest.approx([10, 1, 2], rel=0.01)


@pytest.mark.parametrize("effect", ["k", "k[number]"])
def test_a_declared_vector_cannot_contradict_the_labels(effect):
    text = f"y ~ normal({effect}, 1); vector[6]:k ~ multi_normal(0, R)"
    with pytest.raises(qp.DataError, match="'Lemur catta' in the column 'name', which is at position 4 and not 1"):
        qp.quap(text, ROWS.assign(number=range(1, 7)), constants={"R": labelled()})
    fit = qp.quap(text, {"name": NAMES, "y": Y, "number": range(1, 7), "R": labelled()})
    assert fit.coef.to_numpy() == pytest.approx(COVARIANCE @ np.linalg.solve(COVARIANCE + np.eye(6), Y))
