import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp


def test_coefs_are_the_means_and_intervals(line, exact, texts):
    ax, (mean, covariance) = qp.plot_coefs(line, prob=0.95), exact
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([mean, [0, 1]]))
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends.T, stats.norm(mean, np.sqrt(np.diag(covariance))).interval(0.95))
    assert (texts(ax.get_yticklabels()), ax.get_xlabel()) == (["a", "b"], "mean and 95% interval")
    assert ax.yaxis_inverted()


def test_coefs_of_several_models_share_rows(line, exact, texts):
    ax = qp.plot_coefs({"line": line, "draws": {"c": [-3, -1], "b": [4, 5, 9]}})
    assert (texts(ax.get_yticklabels()), texts(ax.get_legend().texts)) == (["a", "b", "c"], ["line", "draws"])
    first, second, zero = (each.get_xydata() for each in ax.lines)
    assert_allclose(second.round(), [[-2, 2], [6, 1]])
    assert 0.1 < second[1, 1] - first[1, 1] < 0.5
    assert_allclose(zero[:, 0], 0)


def test_coefs_take_pars_and_depth(rows, texts):
    fit = qp.quap("y ~ normal(a[g] + b*x, 2); c(a, b) ~ normal(0, 9); twice = 2*b; four = 2*twice", rows)
    assert texts(qp.plot_coefs(fit, depth=1).get_yticklabels()) == ["b", "four"]
    assert texts(qp.plot_coefs(fit, pars=["twice", "a"]).get_yticklabels()) == ["twice", "a[u]", "a[v]"]


def test_thirty_names_do_not_touch():
    boxes = [label.get_window_extent() for label in qp.plot_coefs(np.eye(30)).get_yticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 30


def test_compare_draws_its_table(texts):
    table = pd.DataFrame(
        {"PSIS": [110, 100], "SE": [8, 7], "dPSIS": [10, 0], "dSE": [3, 0], "pPSIS": [2, 4]}, ["worse", "best"]
    )
    ax = qp.plot_compare(table)
    assert texts(ax.get_yticklabels()) == ["best", "worse"]
    assert [list(each.get_xdata()) for each in ax.lines] == [[100, 110], [92, 106], [110], [100, 100]]
    errors, gaps = (np.array(each.get_segments())[:, :, 0].tolist() for each in ax.collections)
    assert (errors, gaps) == ([[93, 107], [102, 118]], [[107, 113]])


@pytest.mark.parametrize("func", [qp.WAIC, qp.PSIS])
def test_compare_takes_fits(rows, line, func, texts):
    ax = qp.plot_compare({"level": qp.quap("y ~ normal(a, 2); a ~ flat()", rows), "line": line}, func)
    assert texts(ax.get_yticklabels()) == ["line", "level"]
    assert func.__name__ in ax.get_xlabel()


@pytest.mark.parametrize(("interval", "label"), [("PI", "mean and 95% interval"), ("HPDI", "mean and HPDI")])
def test_coefs_draw_a_table_of_precis(line, texts, interval, label):
    table = qp.precis(line, 0.95, interval=interval)
    ax = qp.plot_coefs(table)
    assert (texts(ax.get_yticklabels()), ax.get_xlabel()) == (["a", "b"], label)
    assert_allclose(ax.lines[0].get_xdata(), table["mean"])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table.iloc[:, 2:])


def test_a_table_of_precis_goes_beside_others_with_its_interval(line):
    both = {"fit": line, "table": qp.precis(line, 0.97)}
    first, second = (each.get_segments() for each in qp.plot_coefs(both, pars="b", prob=0.97).collections)
    assert_allclose(np.array(first)[:, :, 0], np.array(second)[:, :, 0])
    with pytest.raises(qp.QuappyError, match="'89% interval' and '97% interval'"):
        qp.plot_coefs(both)


def test_a_summary_is_never_taken_for_draws(line):
    for plot in (qp.dens, qp.pairs):
        with pytest.raises(qp.QuappyError, match="summary from precis"):
            plot(qp.precis(line))
    with pytest.raises(qp.QuappyError, match="For coeftab, pass the fits"):
        qp.plot_coefs(qp.coeftab({"one": line, "two": line}))
    assert len(qp.dens(pd.DataFrame(np.eye(4), columns=["mean", "sd", "lower", "upper"])).lines) == 4


def test_simplehist_says_when_it_pools_columns():
    assert qp.simplehist(np.ones((5, 2), int)).get_ylabel() == "count, over all 2 columns"
    assert qp.simplehist(np.ones((5, 1), int)).get_ylabel() == "count"
