import numpy as np
import pandas as pd
import pytest
from fixtures.forms import FORMS, fitted_form, rows
from matplotlib.dates import num2date
from numpy.testing import assert_allclose

import quappy as qp


@pytest.mark.parametrize("name", sorted(set(FORMS) - {"walk", "ar1", "icar", "covariance", "last_index"}))
def test_the_line_is_what_predict_gives(name):
    fit = fitted_form(name)
    ax = qp.plot_fit(fit, "x")
    places, heights = ax.lines[0].get_data()
    held = dict(note.split(" = ") for note in ax.get_title().removeprefix("Held at: ").split(", ") if note)
    data = {column: value if value.isalpha() else float(value) for column, value in held.items()}
    assert_allclose(heights, qp.predict(fit, data | {"x": places})["mean"], atol=0.02)
    assert qp.postcheck(fit).has_data()


def test_rows_with_an_imputed_predictor_are_not_drawn():
    points = qp.plot_fit(fitted_form("imputed"), "gappy").collections[-1].get_offsets()
    assert sorted(points[:, 0]) == sorted(rows()["gappy"].dropna())


def test_a_walk_is_a_line_in_time_whose_forecast_widens(band):
    ax = qp.plot_fit(fitted_form("walk"), "day", xlim=(None, "2024-04-01"))
    days = pd.DatetimeIndex(num2date(ax.lines[0].get_xdata())).tz_localize(None)
    assert list(days) == list(pd.date_range("2024-02-20", "2024-03-31", freq="2D"))
    _, lower, upper = band(ax.collections[1])
    assert (upper - lower)[-1] > 2 * (upper - lower)[5]
    assert sorted(num2date(ax.collections[-1].get_offsets()[:, 0]))[-1].day == 13


@pytest.mark.parametrize(
    ("times", "end", "count"),
    [([1990, 1991, 1995], 1999, 10), (pd.date_range("2020-01-31", periods=3, freq="ME"), "2020-07-15", 6)],
)
def test_a_forecast_keeps_the_step_of_the_series(times, end, count):
    before = qp.prior("y ~ normal(e[t], 1); e[t] ~ ar1(0.5, 1)", {"t": times})
    assert len(qp.plot_fit(before, "t", xlim=(None, end)).lines[0].get_xdata()) == count
    with pytest.raises(qp.QuappyError, match="xlim must be"):
        qp.plot_fit(before, "t", xlim=(end, None))


def test_a_custom_likelihood_has_nothing_to_draw():
    fit = qp.quap("y ~ custom(normal_lpdf(!Y | b*x, 1)); b ~ normal(0, 1)", {"x": np.arange(3), "y": np.arange(3)})
    with pytest.raises(qp.QuappyError, match="cannot be simulated"):
        qp.plot_fit(fit, "x")
