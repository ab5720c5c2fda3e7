import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp


def ends(bars):
    return np.array([[bar.get_y(), bar.get_y() + bar.get_height()] for bar in bars]).T


def observations(ax):
    points = np.concatenate([each.get_xydata() for each in ax.lines if each.get_label().startswith("observed")])
    return points[points[:, 0].argsort(), 1]


def test_rows_get_both_intervals(rows, line, exact):
    ax, design = qp.postcheck(line, prob=0.8), np.column_stack([np.ones(len(rows)), rows["x"]])
    mean, variance = design @ exact[0], np.einsum("ij,jk,ik->i", design, exact[1], design)
    assert_allclose(ends(ax.containers[0]), stats.norm(mean, np.sqrt(variance + 4)).interval(0.8), atol=0.45)
    assert_allclose(ends(ax.containers[1]), stats.norm(mean, np.sqrt(variance)).interval(0.8), atol=0.1)
    assert_allclose(observations(ax), rows["y"])


def test_binomials_are_proportions_and_outliers_are_marked(texts):
    data = pd.DataFrame({"hits": [500, 5, 19, 0], "misses": [500, 5, 1, 0]}, pd.Index(list("abcd"), name="player"))
    ax = qp.postcheck(qp.quap("hits ~ binomial(hits + misses, p); p ~ beta(2, 2)", data))
    assert_allclose(observations(ax), [0.5, 0.5, 0.95, np.nan])
    assert_allclose(ends(ax.containers[0][1:2])[:, 0], np.divide(stats.binom(10, 0.51).interval(0.89), 10), atol=0.101)
    assert (ax.lines[-1].get_xydata().tolist(), ax.lines[-1].get_label()) == ([[2, 0.95]], "observed, outside (1 of 4)")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("player", "hits / (hits + misses)")
    assert texts(ax.get_xticklabels()) == list("abcd")


def test_expression_outcome_among_several(rows):
    fit = qp.quap("log(x) ~ normal(a, 1); z ~ normal(b, 1); c(a, b) ~ flat()", rows)
    ax = qp.postcheck(fit, var="log(x)")
    assert_allclose(observations(ax), np.log(rows["x"]))
    assert ax.get_ylabel() == "log(x)"


@pytest.mark.parametrize("size", [100, 2500])
def test_many_rows_are_sorted_and_sampled(size):
    x = np.random.default_rng(0).permutation(size)
    ax = qp.postcheck(qp.quap("y ~ normal(b*x, s); b ~ flat()", {"x": x, "y": 3 * x, "s": 0.01}))
    assert len(observations(ax)) == min(size, 2000)
    assert_allclose(ax.lines[0].get_ydata(), observations(ax), atol=0.01)
    assert (np.diff(observations(ax)) > 0).all()
    assert ("2,000 of the 2,500 rows" in ax.get_xlabel()) == (size > 2000)


@pytest.mark.parametrize("repeats", [20, 300])
def test_categories_are_shares(repeats, texts):
    labels, shares = ["low", "middle", "high"], np.array([0.2, 0.5, 0.3])
    ratings = pd.Categorical(np.repeat(labels, [2 * repeats, 5 * repeats, 3 * repeats]), labels, ordered=True)
    ax, size = qp.postcheck(qp.quap("r ~ ordered_logistic(0, cut); cut ~ flat()", {"r": ratings})), len(ratings)
    assert texts(ax.get_xticklabels()) == labels
    assert_allclose(observations(ax), shares, atol=0.02)
    # A new share varies both because the chances are uncertain and because the rows are few.
    sds = np.sqrt(shares * (1 - shares) * (1 / size + 1 / min(size, 2000)))
    assert_allclose(ends(ax.containers[0]), stats.norm(shares, sds).interval(0.89), atol=0.4 * sds.max())


def test_rows_are_named_by_dates_and_by_several_levels(texts):
    index = pd.MultiIndex.from_product([["north"], pd.date_range("2020-01-01", periods=2)])
    ax = qp.postcheck(qp.quap("y ~ normal(a, 1); a ~ flat()", pd.DataFrame({"y": [1, 2]}, index)))
    assert texts(ax.get_xticklabels()) == ["north, 2020-01-01", "north, 2020-01-02"]


def test_rows_without_a_predictor_are_a_histogram(texts):
    counts = np.repeat([0, 1, 2, 3], [50, 0, 0, 50])
    ax = qp.postcheck(qp.quap("k ~ poisson(rate); rate ~ exponential(0.01)", {"k": counts}))
    assert texts(ax.get_xticklabels()) == ["0", "1", "2", "3"]
    assert_allclose(observations(ax), [0.5, 0, 0, 0.5])
    assert_allclose(
        [line[0, 1] for line in ax.collections[0].get_segments()][:3], stats.poisson(1.5).pmf(range(3)), atol=0.01
    )
