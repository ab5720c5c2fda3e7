import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp
from quappy.plots.survival import kaplan_meier, turnbull

VALUES = np.array([1.0, 2, 2, 3, 4, 4, 6, 7])
IS_EVENT = np.array([1, 1, 0, 0, 1, 1, 0, 1], bool)
WEIGHTS = np.array([2, 1, 1, 3, 1, 1, 2, 1])


def by_scipy(values, is_event):
    return stats.ecdf(stats.CensoredData.right_censored(values, ~is_event)).sf


def test_both_estimates_agree_with_scipy_under_right_censoring():
    expected = by_scipy(VALUES.repeat(WEIGHTS), IS_EVENT.repeat(WEIGHTS))
    upper = np.where(IS_EVENT, VALUES, np.inf)
    for times, shares in (kaplan_meier(VALUES, IS_EVENT, WEIGHTS), turnbull(VALUES, upper, WEIGHTS)):
        assert_allclose(shares, expected.evaluate(times), atol=1e-4)


def test_an_interval_shares_its_weight_as_the_values_inside_it_do():
    # The likelihood is p^3 q (p + q)^4 r^2, so p + q = 0.8 and p = 3q.
    times, shares = turnbull(np.array([1.0, 2, 0, 5]), np.array([1.0, 2, 2, 5]), np.array([3, 1, 4, 2]))
    assert_allclose([times, shares], [[1, 2, 5], [0.4, 0.2, 0]], atol=1e-5)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    arm = np.repeat(["drug", "placebo"], 150)
    true = rng.exponential(np.where(arm == "drug", 3, 1))
    left = rng.uniform(1, 6, 300)
    rows = pd.DataFrame({"arm": arm, "time": np.minimum(true, left), "lost": true > left})
    return rows, qp.quap("time ~ censored(exponential(exp(a[arm])), right=lost); a ~ normal(0, 9)", rows)


def test_each_arm_has_the_models_curve_and_the_datas(trial):
    rows, fit = trial
    lines = qp.plot_fit(fit, "arm", kind="survival").lines
    for (_, own), model, data in zip(rows.groupby("arm"), lines[::2], lines[1::2], strict=True):
        rate = (~own["lost"]).sum() / own["time"].sum()
        assert_allclose(model.get_ydata(), np.exp(-rate * model.get_xdata()), atol=0.015)
        assert_allclose(data.get_ydata(), by_scipy(own["time"], ~own["lost"]).evaluate(data.get_xdata()))


def test_a_censored_value_is_never_drawn_as_an_observed_one(trial, texts):
    rows, fit = trial
    assert "data (Kaplan–Meier)" in texts(qp.postcheck(fit).get_legend().texts)
    ax = qp.plot_fit(fit, "arm")
    assert set(ax.collections[-1].get_offsets()[:, 1]) == set(rows.loc[rows["lost"], "time"])
    assert texts(ax.get_legend().texts)[-1].startswith("censored")


def test_xlim_is_the_range_of_times(trial):
    rows, fit = trial
    ax = qp.plot_fit(fit, "arm", kind="survival", xlim=(None, 9))
    drug = rows[rows["arm"] == "drug"]
    assert ax.get_xlim() == (0, 9)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(np.exp(-9 * sum(~drug["lost"]) / drug["time"].sum()), abs=0.015)
    with pytest.raises(qp.QuappyError, match="xlim must be"):
        qp.plot_fit(fit, "arm", kind="survival", xlim=(9, 1))


def test_rows_of_several_ages_are_named_by_their_range(texts):
    before = qp.prior("t ~ exponential(exp(b*age)); b ~ normal(0, 0.01)", {"age": range(20, 31), "t": range(1, 12)})
    legend = qp.plot_fit(before, "age", kind="survival").get_legend()
    assert texts(legend.texts)[:3] == ["age = 20 to 23", "age = 24 to 27", "age = 28 to 30"]
    assert texts(qp.postcheck(before, by="age").get_xticklabels()) == ["20 to 23", "24 to 27", "28 to 30"]
