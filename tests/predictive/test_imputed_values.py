import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quappy as qp

RNG = np.random.default_rng(3)
FULL = pd.DataFrame({"x": RNG.normal(5, 1, 200), "c": RNG.binomial(1, 0.3, 200)}, index=np.arange(200) + 1000)
FULL["y"] = RNG.normal(FULL.x + 2 * FULL.c)
X_GAPS, C_GAPS, Y_GAPS = [1001, 1004], [1002, 1004, 1007], [1009]
DATA = FULL.astype(float)
DATA.loc[X_GAPS, "x"] = DATA.loc[C_GAPS, "c"] = DATA.loc[Y_GAPS, "y"] = np.nan
MODEL = """
    y ~ normal(mu, 1); mu = x + b*c
    x ~ normal(m, 1)
    c ~ bernoulli(p)
    b ~ normal(2, 1); m ~ normal(0, 3); p ~ beta(2, 6)
"""


@pytest.fixture(scope="module")
def fit():
    return qp.quap(MODEL, DATA, missing="impute")


def test_an_amount_has_its_normal_posterior(fit):
    row, summary = DATA.loc[1001], qp.precis(fit).loc["x_impute[1001]"]
    assert summary["mean"] == pytest.approx((fit.coef["m"] + row.y - fit.coef["b"] * row.c) / 2, abs=0.03)
    assert summary["sd"] == pytest.approx(0.5**0.5, rel=0.05)


def test_the_mean_of_a_binary_gap_is_its_probability(fit):
    post = qp.extract_samples(fit)
    for label in (1002, 1007):
        row = DATA.loc[label]
        one, zero = post.p * stats.norm.pdf(row.y, row.x + post.b), (1 - post.p) * stats.norm.pdf(row.y, row.x)
        assert qp.precis(fit)["mean"][f"c_impute[{label}]"] == pytest.approx((one / (one + zero)).mean(), abs=0.015)


def test_the_fitted_rows_take_each_draw_s_own_values(fit):
    post, mu = qp.extract_samples(fit, 300), qp.link(fit, n=300)
    assert_allclose(mu[:, 4], post["x_impute[1004]"] + post.b * post["c_impute[1004]"])
    assert_allclose(mu[:, 9], DATA.x[1009] + post.b * DATA.c[1009])
    assert_allclose(qp.link(fit, post=post), mu)
    assert_allclose(qp.draws(fit, "mu", 300), mu)
    assert_array_equal(qp.draws(fit, "x_impute", 300)[:, 1], post["x_impute[1004]"])
    assert_array_equal(qp.draws(fit, "c_impute", 300)[:, 1], post["c_impute[1004]"])
    assert_array_equal(qp.draws(fit, "c_impute[1007]", 300), post["c_impute[1007]"])
    assert_allclose(qp.predict(fit, n=300)["mean"], mu.mean(axis=0))
    assert np.isfinite(qp.sim(fit, n=5)).all()


def test_new_rows_have_no_gaps_to_fill(fit):
    assert_allclose(qp.link(fit, {"x": [1], "c": [1]}, n=9)[:, 0], 1 + qp.draws(fit, "b", 9))
    assert qp.sim(fit, {"c": [0]}, seed=1).mean() == pytest.approx(5, abs=0.3)
    with pytest.raises(qp.DataError, match="missing value"):
        qp.link(fit, DATA)


@pytest.mark.parametrize(("var", "gaps"), [("y", Y_GAPS), ("x", X_GAPS), ("c", C_GAPS)])
def test_only_what_was_observed_is_scored(fit, var, gaps):
    pointwise = qp.WAIC(fit, var=var, n=100, pointwise=True)
    assert pointwise.index[pointwise["lppd"] < 0].tolist() == DATA.index.drop(gaps).tolist()
    assert qp.WAIC(fit, var=var, n=100)["lppd"] == pytest.approx(pointwise["lppd"].sum())


def test_under_the_prior_a_gap_is_a_draw_from_its_likelihood(fit):
    before = qp.extract_prior(fit, 4000)
    assert before["x_impute[1001]"].std() == pytest.approx(10**0.5, rel=0.05)
    assert (before["x_impute[1001]"] - before.m).std() == pytest.approx(1, rel=0.05)
    assert_allclose(before[[f"c_impute[{label}]" for label in C_GAPS]].mean(), 0.25, atol=0.025)


def test_saving(fit, tmp_path):
    wanted = qp.extract_samples(fit, 20)
    assert_array_equal(qp.extract_samples(pickle.loads(pickle.dumps(fit)), 20), wanted)
    fit.save(tmp_path / "bare.quap")
    bare = qp.load(tmp_path / "bare.quap")
    assert qp.extract_samples(bare, 20).equals(wanted.drop(columns=wanted.filter(like="c_impute").columns))
    with pytest.raises(qp.DataError, match="saved without"):
        qp.precis(bare, pars="c_impute")


def test_categories_that_are_words_count_from_1():
    data = {"g": ["a", "b", None, None], "y": [0, 50, 0, 50]}
    model = 'y ~ normal(50*(g == "b") + e, 1); g ~ categorical(softmax(0, s)); c(e, s) ~ normal(0, 1)'
    fit = qp.quap(model, data, missing="impute")
    assert qp.precis(fit, pars="g_impute")["mean"].tolist() == [1, 2]
    with pytest.raises(qp.ModelError, match="cannot be part of a formula"):
        qp.draws(fit, "g_impute + 1")


def test_gaps_are_drawn_independently_given_the_parameters(fit):
    before = qp.extract_prior(fit, 4000)
    residuals = before[["c_impute[1002]", "c_impute[1007]"]].sub(before.p, axis=0)
    assert abs(residuals.corr().iloc[0, 1]) < 0.06


def test_under_the_prior_an_amount_follows_the_summed_gap_of_its_row():
    model = "y ~ normal(x + a, 1); x ~ normal(50*c, 1); c ~ bernoulli(0.5); a ~ normal(0, 1)"
    data = {"y": [0, 0], "x": [None, 0], "c": [None, 0]}
    before = qp.extract_samples(qp.prior(model, data, missing="impute"), 200)
    assert_array_equal(before["x_impute[0]"] > 25, before["c_impute[0]"])
    assert 0.35 < before["c_impute[0]"].mean() < 0.65
