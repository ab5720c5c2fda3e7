import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp


def test_densities_clouds_and_correlations(rows, texts):
    table = rows[["x", "z", "y"]]
    panels = np.reshape(qp.pairs(rows).axes, (3, 3))
    assert [ax.get_title() for ax in panels[0]] == ["x", "z", "y"]
    assert [ax.texts[0].get_text() for ax in panels[:, 0]] == ["x", "z", "y"]
    for row, column in zip(*np.triu_indices(3, 1), strict=True):
        assert_allclose(panels[row, column].lines[0].get_xydata(), table.iloc[:, [column, row]])
        correlation = stats.pearsonr(table.iloc[:, row], table.iloc[:, column]).statistic
        assert texts(panels[column, row].texts)[-1] == f"{correlation:.2f}".replace("-", "−")
        assert panels[row, column].get_ylim() == panels[row, row].get_xlim() == panels[column, row].get_xlim()
    places, heights = panels[2, 2].lines[0].get_data()
    assert np.average(places, weights=heights) == pytest.approx(rows["y"].mean(), abs=0.1)


def test_contours_of_a_grid_hold_their_mass(rows, exact):
    posterior = qp.grid("y ~ normal(a + b*x, 2); c(a, b) ~ flat(); total = a + b", rows)
    _, contoured, derived, *_ = qp.pairs(posterior).axes
    assert (len(contoured.lines), len(derived.lines)) == (0, 1)
    mean, covariance = exact
    for path, mass in zip(contoured.collections[0].get_paths(), [0.99, 0.89, 0.5], strict=True):
        offsets = path.vertices[:, ::-1] - mean
        distances = np.einsum("ij,jk,ik->i", offsets, np.linalg.inv(covariance), offsets)
        assert distances.max() == pytest.approx(stats.chi2(2).ppf(mass), rel=0.05)


def test_a_quantity_that_never_varies(rows):
    posterior = qp.grid("y ~ normal(a + b*x, 2); c(a, b) ~ flat()", rows, axes={"a": [1]})
    _, cloud, correlation, _ = qp.pairs(posterior).axes
    assert (set(cloud.lines[0].get_ydata()), correlation.texts[-1].get_text()) == ({1}, "n/a")


def test_pars_chooses_and_orders(line):
    assert [ax.get_title() for ax in qp.pairs(line, pars=["b", "a"]).axes] == ["b", "a", "", ""]
    assert len(qp.pairs(line, pars="a").axes) == 1


def test_wild_draws_do_not_set_the_range():
    draws = np.append(np.linspace(0, 1, 5000), 1e9)
    assert_allclose(qp.pairs({"ratio": draws}).axes[0].get_xlim(), [0, 1], atol=0.1)


def test_many_long_names_stay_apart_and_on_the_page():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 13))).add_prefix("a_rather_long_name_")
    figure = qp.pairs(table)
    assert len(figure.axes) == 169
    names = [ax.title for ax in figure.axes[:13]] + [ax.texts[0] for ax in figure.axes[::13]]
    boxes = [name.get_window_extent() for name in names]
    assert all(box.count_overlaps(boxes) == 1 and figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
