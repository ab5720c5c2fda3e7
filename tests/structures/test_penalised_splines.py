"""A second-order walk on a spline's weights, spaced along x or equally."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import quappy as qp
from quappy.data.source import Source
from quappy.language import editions
from quappy.model.model import bind, parse, rebind

RNG = np.random.default_rng(0)
SKEWED = RNG.lognormal(0, 1.5, 60)


def model(spline="", walk=""):
    return f"y ~ normal(a + bspline(x{spline}) @ w, 1); w ~ random_walk(0.1, order=2{walk}); a ~ flat()"


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (SKEWED, model()),
        (RNG.poisson(2, 60), model(", degree=1")),
        (1e9 + 1e6 * RNG.random(60), model(", knots=7, degree=2", ', spacing="x"')),
    ],
)
def test_a_line_is_not_penalised_and_goes_straight_on(x, text):
    def line(x):
        return 3 + 20 * (x - low) / width

    low, width = x.min(), np.ptp(x)
    fit = qp.quap(text, {"x": x, "y": line(x)})
    new = low + width * np.array([-0.5, 0, 0.01, 0.5, 1, 2])
    at_mean = {"a": [fit.coef["a"]], "w": [qp.precis(fit, pars="w")["mean"].to_numpy()]}
    assert_allclose(qp.link(fit, {"x": new}, post=at_mean)[0], line(new), atol=1e-4)


def test_a_shock_is_twice_the_distance_from_the_line_through_the_neighbours():
    y = np.sin(SKEWED)
    knots = np.pad(np.quantile(SKEWED, np.linspace(0, 1, 15)), 3, "edge")
    basis = BSpline.design_matrix(SKEWED, knots, 3).toarray()
    places = np.linalg.lstsq(basis, SKEWED)[0]
    penalty = np.array(
        [[2 * (np.interp(places[j], places[[j - 1, j + 1]], w[[j - 1, j + 1]]) - w[j]) for w in np.eye(17)]
         for j in range(1, 16)]
    )  # fmt: skip
    weights = np.linalg.solve(basis.T @ basis + penalty.T @ penalty / 0.1**2, basis.T @ y)
    fit = qp.quap(model(), {"x": SKEWED, "y": y})
    assert_allclose(fit.coef["a"] + qp.precis(fit, pars="w")["mean"], weights, atol=1e-6)
    shocks = bound(model()).learned.fields["w"].field.sample(RNG, [0.1], 4000).T @ penalty.T
    assert_allclose(np.cov(shocks.T), 0.1**2 * np.eye(15), atol=1e-3)


def bound(text, edition=editions.CURRENT):
    return bind(replace(parse(text), edition=edition), Source({"x": SKEWED, "y": SKEWED}))[0]


def test_steps_are_equal_with_stated_knots_on_request_and_in_an_older_fit():
    older = bound(model(), editions.FIRST)
    reopened = rebind(parse(model()), older.table, older.learned.facts)
    changes = np.diff(np.eye(17), 2, axis=0)
    for each in (bound(model(", knots=15")), bound(model("", ', spacing="equal"')), reopened):
        assert_allclose(each.learned.fields["w"].field.precision.toarray(), changes.T @ changes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (model("", ", spacing=x"), "in quotes"),
        (model("", ', spacing="x"').replace("order=2", "order=1"), "needs order=2"),
        (model("", ', spacing="x"').replace("a + ", "a + bspline(2*x) @ w + "), "the weights of one spline"),
    ],
)
def test_a_spacing_that_means_nothing_is_refused(text, words):
    with pytest.raises(qp.ModelError, match=words):
        bound(text)
