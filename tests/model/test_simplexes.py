import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp
from quappy.data.source import Source
from quappy.distributions.simplex_prior import DIRICHLET
from quappy.graph.node import constant
from quappy.model.model import bind, parse

COUNTS = {"y": [1] * 50 + [2] * 10 + [3] * 20}


def test_the_density_is_scipys():
    shares, alpha = [0.2, 0.7, 0.1], [0.5, 3, 2]
    node = DIRICHLET.log_density(tuple(map(constant, shares)), tuple(map(constant, alpha)))
    assert node.value == pytest.approx(stats.dirichlet(alpha).logpdf(shares))


@pytest.mark.parametrize("alpha", [[1.0, 2, 5], [0.01, 0.02, 0.005]])
def test_draws_have_the_right_moments(alpha):
    draws = np.array(DIRICHLET.sample(np.random.default_rng(0), (20_000,), alpha))
    assert (draws > 0).all()
    assert_allclose(draws.mean(axis=1), stats.dirichlet(alpha).mean(), atol=0.01)
    assert_allclose(draws.var(axis=1), stats.dirichlet(alpha).var(), rtol=0.06)


@pytest.mark.parametrize(("alpha", "values"), [("2", [2, 2, 2]), ("c(2, 3, 4)", [2, 3, 4]), ("A", [4, 3, 2])])
def test_the_mode_is_conjugate(alpha, values):
    fit = qp.quap(f"y ~ categorical(p); p ~ dirichlet({alpha})", COUNTS, constants={"A": values}, method="laplace")
    weights = np.array([50, 10, 20]) + values - 1
    assert list(fit.coef.index) == ["p[1]", "p[2]", "p[3]"]
    assert_allclose(fit.coef, weights / weights.sum())


def test_a_list_gives_the_length():
    fit = qp.quap("k ~ binomial(10, p[1]); p ~ dirichlet(c(2, 3, 5))", {"k": 3}, method="laplace")
    assert_allclose(fit.coef, np.array([4, 13 * 2 / 6, 13 * 4 / 6]) / 17)


def test_each_label_may_have_a_simplex():
    data = {"y": list("aaabab"), "g": [1, 1, 1, 1, 2, 2]}
    fit = qp.quap("y ~ categorical(p[g]); p[g] ~ dirichlet(2)", data, method="laplace")
    assert_allclose(fit.coef[["p[1,1]", "p[1,2]", "p[2,1]", "p[2,2]"]], [4 / 6, 2 / 6, 1 / 2, 1 / 2])


def test_monotonic_runs_from_0_to_1_in_the_labels_order():
    x = pd.Categorical(["low", "mid", "high", "top"] * 2, ["low", "mid", "high", "top"], ordered=True)
    model = "y ~ normal(a + b*monotonic(x, delta), 0.01); c(a, b) ~ flat(); delta ~ dirichlet(1)"
    fit = qp.quap(model, {"x": x, "y": [3, 4, 9, 13] * 2})
    assert_allclose(fit.coef, [3, 10, 0.1, 0.5, 0.4], atol=1e-5)
    assert_allclose(qp.link(fit, {"x": ["high", "low"]}).mean(axis=0), [9, 3], atol=0.01)


@pytest.mark.parametrize("prior", ["mu ~ ordered(normal(0, 1))", "ordered[3]:mu ~ normal(0, 1)"])
def test_an_ordered_prior_gives_order_statistics(prior):
    before = qp.prior(f"y ~ normal(mu[g], 1); {prior}", {"g": [1, 2, 3]})
    highest = 1.5 / np.sqrt(np.pi)
    assert_allclose(qp.draws(before, "mu", n=4000, seed=1).mean(axis=0), [-highest, 0, highest], atol=0.05)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ categorical(p); p ~ normal(0, 1)", "dirichlet"),
        ("y ~ categorical(p); p ~ dirichlet(c(1, 1))", "is 3 .*the model has 2"),
        ("y ~ categorical(p); p ~ dirichlet(0)", "above 0"),
        ("y ~ categorical(p); p ~ dirichlet(2); p[1] ~ beta(2, 2)", "prior of its own"),
        ("y ~ normal(p[1], 1); p ~ dirichlet(2)", "from 2 to"),
        ("y ~ normal(p, 1); p ~ dirichlet(c(1, 1))", "without an index"),
        ("y ~ normal(monotonic(w, p), 1); p ~ dirichlet(2)", "no stated order"),
        ("y ~ normal(monotonic(y, p), 1); p ~ normal(0, 1)", "and a simplex"),
        ("y ~ normal(p[y], 1); simplex[3]:p ~ normal(0, 1)", "prior of a simplex"),
        ("y ~ normal(m[w], 1); m ~ ordered(normal(0, 1))", "no stated order"),
        ("y ~ poisson(1 + monotonic(y, p)); p ~ dirichlet(2)", "as a number by poisson"),
        ("y ~ dirichlet(a); a ~ exponential(1)", "only be a prior"),
        ("y ~ ordered(normal(a, 1)); a ~ flat()", "cannot be an ordered vector"),
    ],
)
def test_slips(model, words):
    with pytest.raises(qp.QuappyError, match=words):
        qp.quap(model, {"y": [1, 2, 3], "w": list("abc")})


def test_concentrations_that_are_named_go_with_their_categories():
    model, data = "y ~ categorical(p); p ~ dirichlet(alpha)", {"y": list("abc") * 2}
    fit = qp.quap(model, data, constants={"alpha": {"c": 1, "b": 3, "a": 11}}, method="laplace")
    # The mode is proportional to count + alpha - 1.
    np.testing.assert_allclose(fit.coef, np.array([12, 4, 2]) / 18, atol=1e-5)
    with pytest.raises(qp.DataError, match="but the categories of 'y' are"):
        qp.quap(model, data, constants={"alpha": {"c": 1, "b": 3, "z": 11}})


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("x ~ normal(p[1], 1); p ~ dirichlet(rep_vector(2, 7))", (7,)),
        ("k ~ categorical(softmax(p)); p ~ normal(0, 1)", (3,)),
        ("k ~ categorical(softmax(p[g])); p ~ normal(0, 1)", (2, 3)),
        ("x ~ mixture(softmax(p), normal(0, 1), normal(1, 1), normal(2, 1)); p ~ normal(0, 1)", (3,)),
        ("x ~ normal(monotonic(g, p) + monotonic(k, p), 1); p ~ dirichlet(2)", (2,)),
    ],
)
def test_a_whole_vector_takes_its_length_from_its_use(model, shape):
    source = Source({"x": [0.1, 0.5, 0.9], "k": [1, 2, 3], "g": [1, 2, 2]})
    assert bind(parse(model), source)[0].layout["p"].shape == shape
