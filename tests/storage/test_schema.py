import copy
import dataclasses
import pickle

import numpy as np
import pytest
from fixtures.zoo import KINDS, MODELS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import quappy as qp
from quappy.data.table import Table
from quappy.fit.inputs import Options
from quappy.fit.result import Result


def assert_same(found, expected):
    assert (type(found), repr(found), found.levels) == (type(expected), repr(expected), expected.levels)
    assert_index_equal(found.index, expected.index, exact=True)
    for table in (qp.precis, lambda x: x.vcov, lambda x: qp.extract_samples(x, 50, seed=2)):
        assert_frame_equal(table(found), table(expected), rtol=1e-12)
    if expected.nobs:
        assert_allclose(qp.log_lik(found, n=20), qp.log_lik(expected, n=20), rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_posterior_comes_back_whole(kind, reopened):
    x = posterior(kind)
    for found in (reopened(x), pickle.loads(pickle.dumps(x))):
        assert_same(found, x)
        assert_frame_equal(qp.predict(found, data().iloc[:3]), qp.predict(x, data().iloc[:3]))
        for name in ("log_evidence", "log_posterior", "k", "divergences") if kind not in ("nuts", "prior") else ():
            assert getattr(found, name, None) == getattr(x, name, None)


@pytest.mark.parametrize("name", MODELS)
def test_every_shape_of_model_comes_back_whole(name, reopened):
    assert_same(reopened(fitted(name)), fitted(name))


@pytest.mark.parametrize(
    "build",
    [
        lambda: qp.prior(MODELS["line"]),
        lambda: qp.prior(MODELS["mediated"], data()[["x"]]),
        lambda: qp.prior("y ~ normal(a, 1); a ~ normal(0, 1)", data()[["x"]]),
        lambda: qp.grid("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, axes={"p": [0, 0.5, 1]}),
        lambda: qp.quap("y ~ normal(a[g], 1); a ~ normal(0, 1)", {"y": np.arange(150), "g": range(150)}),
        lambda: qp.quap(
            "grade ~ ordered_logistic(b[odd], cut); c(b, cut) ~ normal(0, 1)", data().assign(odd=data().x > 0)
        ),
    ],
)
def test_unusual_posteriors_come_back(build, reopened):
    x = build()
    found = reopened(x)
    assert (repr(found), found.levels) == (repr(x), x.levels)
    assert_frame_equal(qp.extract_samples(found, 9), qp.extract_samples(x, 9))


def test_a_sparse_factor_comes_back(reopened):
    rng = np.random.default_rng(0)
    rows = {"y": rng.normal(size=3000), "g": np.arange(3000) % 1500, "h": rng.integers(100, size=3000)}
    fit = qp.quap("y ~ normal(a[g] + b[h], 1); c(a, b) ~ normal(0, 1)", rows)
    found = reopened(fit)
    assert_frame_equal(qp.precis(found), qp.precis(fit))
    assert_array_equal(qp.draws(found, "a", 3), qp.draws(fit, "a", 3))


def test_refit_keeps_the_options_and_constants(reopened):
    model = 'y ~ normal(X @ w + μ*(site == "Åre") + shift, 1); w ~ normal(0, 1)'
    options = {"constants": {"shift": 2, "site": "Åre"}, "start": {"μ": 0}, "missing": "drop", "method": "laplace"}
    rows, other = ({"y": each.y.where(each.x < 1), "X": each[["x", "t"]]} for each in (data(), data(30)))
    found = reopened(qp.quap(model, rows, **options), data=False).refit(other)
    assert_same(found, qp.quap(model, other, **options))


def test_the_fit_of_a_function_pickles_but_is_not_saved(path):
    x = posterior("function")
    assert_same(copy.deepcopy(x), x)
    assert_series_equal(qp.refine(pickle.loads(pickle.dumps(x))).coef, qp.refine(x).coef)
    with pytest.raises(qp.QuappyError, match="Pickle it"):
        x.save(path)


@pytest.mark.parametrize(
    ("record", "saved"),
    [
        (Table, "size numbers labels matrices scalars row_labels exact"),
        (Options, "constants start missing method integrate settings"),
        (Result, "method approximation mode log_mass integrated"),
    ],
)
def test_a_new_field_needs_a_place_in_the_format(record, saved):
    assert {field.name for field in dataclasses.fields(record)} == set(saved.split())
