import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp

FULL = "y ~ normal(a[g] + b*x + d*z, 0.01); c(a, b, d) ~ flat()"


@pytest.fixture(scope="module")
def plane(rows):
    return qp.quap(FULL, rows.assign(y=1 + 2 * rows["x"] + rows["z"] + 3 * (rows["g"] == "u")))


def data_of(ax):
    return np.array(sorted(ax.collections[-1].get_offsets().tolist()))


def test_data_line_and_bands(rows, line, exact, band):
    ax = qp.plot_fit(line, "x")
    places, heights = ax.lines[0].get_data()
    design = np.column_stack([np.ones_like(places), places])
    mean, variance = design @ exact[0], np.einsum("ij,jk,ik->i", design, exact[1], design)
    assert_allclose(places[[0, -1]], rows["x"].agg(["min", "max"]))
    assert_allclose(heights, mean, atol=0.06)
    assert_allclose(band(ax.collections[0])[1:], stats.norm(mean, np.sqrt(variance + 4)).interval(0.89), atol=0.5)
    assert_allclose(band(ax.collections[1])[1:], stats.norm(mean, np.sqrt(variance)).interval(0.89), atol=0.15)
    assert_allclose(data_of(ax), rows[["x", "y"]].sort_values("x"))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("x", "y", "")


def test_others_are_held_and_named(rows, plane):
    ax, median = qp.plot_fit(plane, "x"), rows["z"].median()
    places, heights = ax.lines[0].get_data()
    assert_allclose(heights, 1 + 2 * places + median, atol=0.01)
    assert set(ax.get_title().removeprefix("Held at: ").split(", ")) == {"g = v", f"z = {median:.3g}"}


def test_by_a_label(rows, plane):
    ax = qp.plot_fit(plane, "x", by="g")
    assert [each.get_label() for each in ax.lines] == ["g = u", "g = v"]
    assert_allclose(ax.lines[0].get_ydata() - ax.lines[1].get_ydata(), 3, atol=0.01)
    dots = ax.collections[-1]
    is_first_colour = (dots.get_facecolors()[:, :3] == ax.collections[0].get_facecolor()[0, :3]).all(axis=1)
    assert set(dots.get_offsets()[is_first_colour, 0]) == set(rows.loc[rows["g"] == "u", "x"])


def test_by_a_number(rows, plane):
    for each, z in zip(qp.plot_fit(plane, "x", by="z").lines, np.sort(rows["z"])[[4, 20, 36]], strict=True):
        assert each.get_label() == f"z = {z:.3g}"
        assert_allclose(each.get_ydata(), 1 + 2 * each.get_xdata() + z, atol=0.01)


def test_labels_along_the_axis(rows, plane, texts):
    ax = qp.plot_fit(plane, "g")
    assert texts(ax.get_xticklabels()) == ["u", "v"]
    centre = 1 + 2 * rows["x"].median() + rows["z"].median()
    assert_allclose([bar.get_center() for bar in ax.containers[1]], [[0, centre + 3], [1, centre]], atol=0.01)
    assert np.bincount(data_of(ax)[:, 0].astype(int)).tolist() == [13, 28]


def test_binomial_of_varying_size_is_a_proportion():
    data = {"x": [0, 1, 2, 3, 1], "n": [1000, 3000, 2000, 0, 0], "k": [269, 1500, 1462, 0, 0]}
    fit = qp.quap("k ~ binomial(n, inv_logit(a + b*x)); c(a, b) ~ flat()", data)
    ax = qp.plot_fit(fit, "x")
    assert_allclose(ax.lines[0].get_ydata(), special.expit(ax.lines[0].get_xdata() - 1), atol=0.003)
    assert_allclose(data_of(ax), [[0, 0.269], [1, 0.5], [2, 0.731]])
    assert (ax.get_ylabel(), ax.get_title()) == ("k / n", "Held at: n = 2000")
    assert_allclose(qp.plot_fit(fit, "n").lines[0].get_ydata()[1:], 0.5, atol=0.003)


def test_counts_with_a_constant_and_a_matrix(band):
    data = {"x": np.tile([0, 1, 2], 400), "X": np.ones((1200, 1)), "hours": 2, "k": np.tile([4, 8, 16], 400)}
    ax = qp.plot_fit(qp.quap("k ~ poisson(hours*exp(X @ w + b*x)); c(w, b) ~ normal(0, 9)", data), "x")
    places, *ends = band(ax.collections[0])
    assert_allclose(ends, stats.poisson(4 * 2**places).interval(0.89), atol=1)
    assert ax.get_title() == "Held at: X at its medians"


def test_expression_outcome(rows):
    fit = qp.quap("log(w) ~ normal(b*x, 0.01); b ~ flat()", rows.assign(w=np.exp(rows["x"] / 2)))
    ax = qp.plot_fit(fit, "x")
    for points in (data_of(ax), ax.lines[0].get_xydata()):
        assert_allclose(points[:, 1], points[:, 0] / 2, atol=0.001)
    assert ax.get_ylabel() == "log(w)"


def test_ordered_outcome_along_an_indicator(texts):
    data = {"t": np.repeat([0, 1], 400), "r": np.repeat([1, 2, 3, 1, 2, 3], [200, 100, 100, 100, 100, 200])}
    ax = qp.plot_fit(qp.quap("r ~ ordered_logistic(b*t, cut); c(b, cut) ~ normal(0, 9)", data), "t")
    assert_allclose([bar.get_center()[1] for bar in ax.containers[1]], [1.75, 2.25], atol=0.02)
    dots = ax.collections[-1]
    areas = dict(zip(map(tuple, dots.get_offsets().tolist()), dots.get_sizes(), strict=True))
    assert areas[0, 1] == areas[1, 3] == 2 * areas[0, 2]
    assert texts(ax.get_legend().texts)[-1] == "data, sized by count"


def test_group_effects_are_held_at_their_average():
    effects, x = np.array([9, -1, -2, -3, 0, 1, 2, -6, 0]), np.tile([1, 2, 3], 9)
    data = {"g": np.repeat(range(9), 3), "x": x, "y": np.repeat(effects, 3) + x}
    priors = "a[g] ~ normal(0, tau); tau ~ exponential(0.2); b ~ normal(0, 9)"
    fit = qp.quap(f"y ~ normal(a[g] + b*x, 0.01); {priors}", data)
    ax = qp.plot_fit(fit, "x")
    assert_allclose(ax.lines[0].get_ydata(), ax.lines[0].get_xdata(), atol=0.01)
    assert ax.get_title() == "Held at: an average g"
    panels = qp.plot_fit(fit, "x", by="g").figure.axes
    assert [panel.get_title() for panel in panels] == [f"g = {g}" for g in range(9)]
    assert_allclose([panel.lines[0].get_ydata()[0] for panel in panels], effects + 1, atol=0.01)
    assert_allclose([data_of(panel)[0, 1] for panel in panels], effects + 1)
    each = qp.plot_fit(fit, "x", by="g", ax=plt.figure().add_subplot())
    assert_allclose([line.get_ydata()[0] for line in each.lines], effects + 1, atol=0.01)
    assert len(each.collections) == 1, "so many groups get no bands"
    also_a_number = qp.quap(f"y ~ normal(a[g] + b*x + 0.1*g, 0.01); {priors}", data)
    assert qp.plot_fit(also_a_number, "x").get_title() == "Held at: g = 0"


def test_prior_without_an_outcome_has_no_points():
    ax = qp.plot_fit(qp.prior("y ~ normal(b*x, 1); b ~ normal(3, 0.01)", {"x": [1, 2]}), "x")
    assert_allclose(ax.lines[0].get_ydata()[[0, -1]], [3, 6], atol=0.01)
    assert len(ax.collections) == 2


def test_large_data_is_sampled_and_many_predictors_are_summed_up(texts):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6000, 13))).add_prefix("x")
    terms = " + ".join(f"x{i}" for i in range(1, 13))
    ax = qp.plot_fit(qp.quap(f"x0 ~ normal(b*({terms}), 1); b ~ flat()", data), "x1")
    assert (len(data_of(ax)), texts(ax.get_legend().texts)[-1]) == (5000, "data (5,000 of 6,000 rows)")
    assert ax.get_title().count("=") == 7


def test_a_number_that_is_tested_for_equality_is_drawn_at_its_values(texts):
    ax = qp.plot_fit(qp.quap("y ~ normal(b*(arm == 2), 0.01); b ~ flat()", {"arm": [1, 2, 5], "y": [0, 7, 0]}), "arm")
    assert texts(ax.get_xticklabels()) == ["1", "2", "5"]
    assert_allclose([bar.get_center()[1] for bar in ax.containers[1]], [0, 7, 0], atol=0.01)


def test_a_mean_that_a_few_draws_decide_gives_way_to_the_median(texts):
    before = qp.prior("y ~ exponential(exp(-b*x)); b ~ normal(1, 5)", {"x": [1, 2], "y": [3, 4]})
    ax = qp.plot_fit(before, "x")
    assert_allclose(np.log(ax.lines[0].get_ydata()) / [1, 2], 1, atol=0.5)
    for each in (ax, qp.postcheck(before), qp.postcheck(before, by="x")):
        assert "median" in texts(each.get_legend().texts)
        assert each.get_yscale() == "symlog"
