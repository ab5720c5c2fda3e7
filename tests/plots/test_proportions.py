import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.plots.data_marks import equal_bins, wilson_interval


@pytest.fixture(scope="module")
def answers():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=240), "g": rng.choice(["u", "v"], 240), "k": rng.integers(3, size=240)})
    return rows.assign(y=rng.binomial(1, special.expit(2 * rows["x"])))


def fit_of(predictor, rows):
    return qp.quap(f"y ~ bernoulli(inv_logit({predictor})); b ~ normal(0, 3)", rows)


def observed(ax):
    points = np.concatenate([each.get_xydata() for each in ax.lines if each.get_label().startswith("observed")])
    return points[points[:, 0].argsort(), 1]


@pytest.mark.parametrize("ones", [0, 3, 12])
def test_the_interval_of_a_proportion_is_wilsons(ones):
    assert_allclose(
        wilson_interval(ones / 12, 12, 0.89), stats.binomtest(ones, 12).proportion_ci(0.89, "wilson"), atol=1e-12
    )


def test_equal_values_share_a_bin():
    bins = equal_bins(np.r_[np.zeros(100), np.arange(1, 101)], np.ones(200))
    assert np.bincount(bins).tolist() == [100, 20, 20, 20, 20, 20]


def test_a_binary_outcome_is_binned_along_a_number(answers, texts):
    ax = qp.plot_fit(fit_of("b*x", answers), "x")
    assert_allclose(
        ax.collections[-1].get_offsets(), answers.groupby(pd.qcut(answers["x"], 12).cat.codes)[["x", "y"]].mean()
    )
    assert not any("new data" in text for text in texts(ax.get_legend().texts))


def test_few_whole_values_are_drawn_at_those_values(answers):
    ax = qp.plot_fit(fit_of("b*k", answers), "k")
    assert ax.lines[0].get_xdata().tolist() == ax.get_xticks().tolist() == [0, 1, 2]
    assert_allclose(ax.collections[-1].get_offsets()[:, 1], answers.groupby("k")["y"].mean())


def test_postcheck_has_a_proportion_for_each_combination_of_predictors(answers, texts):
    fit = fit_of("b[g]*k", answers)
    ax = qp.postcheck(fit)
    assert_allclose(observed(ax), answers.groupby(ax.get_xlabel().split(", "))["y"].mean())
    ax = qp.postcheck(fit, by="g")
    assert texts(ax.get_xticklabels()) == ["u", "v"]
    assert_allclose(observed(ax), answers.groupby("g")["y"].mean())


def test_postcheck_bins_by_the_probability_if_there_are_many(answers):
    ax = qp.postcheck(fit_of("b*x", answers))
    assert_allclose(observed(ax), answers.groupby(pd.qcut(answers["x"], 12).cat.codes)["y"].mean())
    # The middle bins are 20 tosses of a nearly fair coin.
    assert ax.containers[0][6].get_height() == pytest.approx(2 * 1.6 * np.sqrt(0.25 / 20), abs=0.07)


def test_postcheck_by_a_label_pools_the_trials():
    data = {"k": [1, 90, 5], "n": [10, 100, 20], "g": ["a", "a", "b"]}
    ax = qp.postcheck(qp.quap("k ~ binomial(n, p[g]); p ~ beta(2, 2)", data), by="g")
    assert_allclose(observed(ax), [91 / 110, 5 / 20])


def test_ordered_words_get_their_cumulative_lines():
    counts = [200, 100, 100, 100, 100, 200]
    rating = pd.Categorical(np.repeat(["poor", "fair", "good"] * 2, counts), ["poor", "fair", "good"], ordered=True)
    fit = qp.quap(
        "r ~ ordered_logistic(b*t, cut); c(b, cut) ~ normal(0, 9)", {"t": np.repeat([0, 2], 400), "r": rating}
    )
    ax = qp.plot_fit(fit, "t")
    assert [line.get_label() for line in ax.lines] == ["r ≤ poor", "r ≤ fair"]
    assert_allclose([line.get_ydata() for line in ax.lines], [[0.5, 0.25], [0.75, 0.5]], atol=0.01)
    assert_allclose(ax.collections[-1].get_offsets(), [[0, 0.75], [2, 0.5]])
    each = qp.plot_fit(fit, "t", kind="categories")
    assert_allclose([line.get_ydata()[0] for line in each.lines], [0.5, 0.25, 0.25], atol=0.01)
