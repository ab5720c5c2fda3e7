import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp

NORMAL = stats.norm.ppf(np.linspace(0.0001, 0.9999, 5000))


def test_curve_is_the_density_of_the_finite_draws():
    ax = qp.dens(pd.Series([*(3 + 2 * NORMAL), np.nan, np.inf], name="mass"))
    places, heights = ax.lines[0].get_data()
    assert_allclose(heights, stats.norm(3, 2).pdf(places), atol=0.005)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_legend(), ax.get_ylim()[0]) == ("mass", "density", None, 0)


def test_adjust_widens_the_kernel():
    bandwidth = 4 * 0.9 * len(NORMAL) ** -0.2
    peak = qp.dens(NORMAL, adjust=4).lines[0].get_ydata().max()
    assert peak == pytest.approx(stats.norm(0, np.hypot(1, bandwidth)).pdf(0), rel=0.01)


def test_prob_shades_the_interval(band):
    ax = qp.dens(NORMAL, prob=0.5)
    assert_allclose(band(ax.collections[0])[0][[0, -1]], stats.norm.interval(0.5), atol=0.002)
    assert "50%" in ax.get_title()


def test_coarse_grid_is_counted_and_not_smoothed():
    posterior = qp.grid("k ~ binomial(2, p); p ~ uniform(0, 1)", {"k": 2}, axes={"p": [0, 0.5, 1]})
    assert_allclose(qp.dens(posterior).lines[0].get_xydata(), [[0.5, 0.2 / 0.5], [1, 0.8 / 0.5]], atol=0.02)


def test_overlay_takes_each_quantity_from_those_that_have_it(line, exact, texts):
    sources = {"fit": line, "table": pd.DataFrame({"a": NORMAL})}
    assert texts(qp.dens(sources).get_legend().texts) == ["fit: a", "fit: b", "table: a"]
    ax = qp.dens(sources, pars=iter(["b"]))
    assert (texts(ax.get_legend().texts), ax.get_xlabel()) == (["fit"], "b")
    places, heights = ax.lines[0].get_data()
    assert np.average(places, weights=heights) == pytest.approx(exact[0][1], abs=0.01)


def test_draws_may_differ_in_number():
    for curve in qp.dens({"many": NORMAL, "few": NORMAL[::10]}).lines:
        assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(1, abs=0.005)


def test_a_later_curve_gets_its_own_colour_and_room(texts):
    ax = qp.dens(NORMAL, label="wide")
    assert qp.dens(NORMAL / 10, label="narrow", ax=ax) is ax
    assert texts(ax.get_legend().texts) == ["wide", "narrow"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert ax.get_ylim()[1] > stats.norm(0, 0.1).pdf(0)


def test_many_curves_are_stacked(texts):
    ax = qp.dens({"w": NORMAL[:, None] + np.arange(30)})
    assert texts(ax.get_yticklabels()) == [f"w[{i}]" for i in range(1, 31)]
    peaks = [curve.get_xydata()[curve.get_ydata().argmin()] for curve in ax.lines]
    assert_allclose(peaks, np.arange(30)[:, None] - [0, 0.9], atol=0.05)


def test_shade_sorts_and_adds_to_the_current_axes(band):
    _, ax = plt.subplots()
    assert qp.shade([[30, 10, 20], [33, 11, 22]], pd.Series([3, 1, 2], name="dose"), label="band") is ax
    assert_allclose(band(ax.collections[0]), [[1, 2, 3], [10, 20, 30], [11, 22, 33]])
    outline = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert (np.diff(outline[: outline.argmax()]) >= 0).all()
    assert (ax.get_xlabel(), ax.get_legend_handles_labels()[1]) == ("dose", ["band"])


def test_shade_takes_dates_and_given_axes(band):
    _, (first, _) = plt.subplots(1, 2)
    qp.shade([[2, 1], [4, 3]], pd.to_datetime(["1970-01-05", "1970-01-02"]), ax=first)
    assert_allclose(band(first.collections[0]), [[1, 4], [1, 2], [3, 4]])


def bars(container):
    return [(bar.get_center()[0], bar.get_height()) for bar in container]


def test_simplehist_counts_whole_numbers_of_any_shape():
    ax = qp.simplehist(np.array([[5.0, -1, 5], [0, 5, 0]]))
    assert_allclose(bars(ax.patches), [(-1, 1), (0, 2), (5, 3)], atol=1e-12)
    assert ax.get_ylabel() == "count, over all 3 columns"


def test_simplehist_keeps_the_order_of_categories(texts):
    ax = qp.simplehist(pd.Series(pd.Categorical(["high", "low", "high"], ["low", "middle", "high"]), name="risk"))
    assert (texts(ax.get_xticklabels()), ax.get_xlabel()) == (["low", "middle", "high"], "risk")
    assert [bar.get_height() for bar in ax.patches] == [1, 0, 2]


def test_simplehist_sets_proportions_side_by_side(texts):
    ax = qp.simplehist({"seen": [0, 1], "simulated": [1, 1, 1, 2]})
    seen, simulated = (np.array(bars(container)) for container in ax.containers)
    assert_allclose([seen[:, 1], simulated[:, 1]], [[0.5, 0.5, 0], [0, 0.75, 0.25]])
    assert (simulated[:, 0] - seen[:, 0] >= ax.patches[0].get_width() - 1e-9).all()
    assert texts(ax.get_legend().texts) == ["seen", "simulated"]


@pytest.mark.parametrize(("count", "rotation"), [(2, 0), (12, 45), (25, 90)])
def test_crowded_labels_are_turned(count, rotation):
    assert qp.simplehist([f"village {i}" for i in range(count)]).get_xticklabels()[0].get_rotation() == rotation
