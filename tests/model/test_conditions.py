import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quappy as qp

NAN = np.nan


def test_each_likelihood_has_its_own_rows():
    data = {"y": [10, 12, 3, 5, 99], "k": [0, 0, 1, 1, 2]}
    fit = qp.quap("y | k == 0 ~ normal(a, 1); y | k == 1 ~ normal(b, 2); c(a, b) ~ flat()", data)
    assert_allclose(fit.coef, [11, 4])
    assert_allclose(np.diag(fit.vcov), [1 / 2, 4 / 2])


def test_other_rows_may_hold_anything():
    model = "y {} ~ poisson(exp(a[g] + b*standardize(log(x)))); a[g] ~ normal(u, 1); b ~ normal(0, 1)"
    own = pd.DataFrame({"y": [1, 3, 2, 7], "x": [1.0, 2, 3, 4], "g": list("aabb"), "u": [0, 0, 1, 1], "k": "in"})
    others = pd.DataFrame(
        {"y": [NAN, -1.5, "?"], "x": [-1, np.inf, 999], "g": [None, "z", "a"], "u": [NAN, 5, 7], "k": "out"}
    )
    fit = qp.quap(model.format('| k == "in"'), pd.concat([others, own], ignore_index=True))
    pd.testing.assert_series_equal(fit.coef, qp.quap(model.format(""), own).coef)


def test_a_gap_matters_only_where_it_leaves_the_condition_open():
    model = "y | k == 1 & z > 0 ~ normal(mu, 1); mu ~ flat()"
    assert qp.quap(model, {"y": [1, 2, 4], "k": [0, 1, 1], "z": [NAN, 1, 1]}).coef["mu"] == pytest.approx(3)
    with pytest.raises(qp.DataError, match="'z' has a missing value in row 1"):
        qp.quap(model, {"y": [1, 2, 4], "k": [0, 1, 1], "z": [1, NAN, 1]})


def test_a_condition_may_use_a_summary():
    fit = qp.quap("y | x > mean(x) ~ normal(mu, 1); mu ~ flat()", {"y": [NAN, NAN, 4, 6], "x": [1, 2, 3, 4]})
    assert fit.coef["mu"] == pytest.approx(5)


def test_only_gaps_that_are_read_drop_a_row():
    data = {"y": [1, NAN, 3, NAN], "z": [NAN, 5, 7, 9], "k": [1, 1, 1, 0]}
    fit = qp.quap("y | k == 1 ~ normal(a, 1); z | k == 0 ~ normal(b, 1); c(a, b) ~ flat()", data, missing="drop")
    assert_allclose(fit.coef, [2, 9])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y | k >= 0 ~ normal(mu, 1); y | k == 1 ~ normal(mu, 2)", "two likelihoods in row 'b'"),
        ("y ~ normal(mu, 1); y | k == 1 ~ normal(mu, 2)", "two likelihoods"),
        ("y | k == 2 ~ normal(mu, 1)", "No row meets"),
        ("y | k > mu ~ normal(mu, 1)", "only data"),
        ("y | k ~ bernoulli(inv_logit(mu))", r"y \| k == 1"),
        ("k | y ~ normal(mu, 1)", "is 3 in row 'a'"),
        ("y | k == 1 ~ bernoulli(inv_logit(mu))", "'y' is 2 in row 'b'"),
        ("y ~ normal(m, 1); m | k == 1 = mu", "ifelse"),
        ("y ~ normal(m, 1); m | k == 1 ~ normal(mu, 1)", "Only an outcome"),
    ],
)
def test_slips(model, message):
    with pytest.raises(qp.QuappyError, match=message):
        qp.quap(model + "; mu ~ normal(0, 1)", pd.DataFrame({"y": [3, 2], "k": [0, 1]}, ["a", "b"]))


def test_a_flag_is_a_condition():
    assert qp.quap("y | seen ~ normal(mu, 1); mu ~ flat()", {"y": [1, 5], "seen": [False, True]}).coef["mu"] == 5


def test_a_row_outside_the_likelihood_keeps_its_element():
    fit = qp.quap("y | k == 1 ~ normal(u[i], 1); u[i] ~ normal(x, 1)", {"y": [NAN, 4], "k": [0, 1], "x": [7, 2]})
    assert_allclose(fit.coef, [7, 3])
