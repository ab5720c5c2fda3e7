import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, LINE, MODELS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal

import quappy as qp

each_kind = pytest.mark.parametrize("kind", [*KINDS, "function"])


@each_kind
@pytest.mark.parametrize("seed", [None, 5])
def test_draw_i_is_the_same_for_any_n(kind, seed):
    x = posterior(kind)
    many = qp.extract_samples(x, 12_000, seed=seed)
    for n in (1, 999, 1001):
        pd.testing.assert_frame_equal(qp.extract_samples(x, n, seed=seed), many.head(n))
        assert_array_equal(qp.draws(x, "a", n, seed=seed), many.a[:n])
    assert not qp.extract_samples(x, 50, seed=6).equals(many.head(50))


@each_kind
def test_draws_have_the_stated_moments(kind):
    x = posterior(kind)
    post = qp.extract_samples(x, 20_000)[x.coef.index]
    assert ((post.mean() - x.coef).abs() < 0.03 * post.std()).all()
    assert_allclose(post.var(), np.diag(x.vcov), rtol=0.1)
    assert_allclose(post.corr(), x.corr, atol=0.05)


def test_no_draw_puts_an_argument_out_of_its_domain():
    fit = qp.quap("k ~ poisson(a + b*x); c(a, b) ~ normal(0, 5)", {"k": [1, 3, 6], "x": [0, 1, 2]}, method="laplace")
    assert fit.coef.a < 2 * fit.vcov.a.a**0.5
    assert qp.link(fit, n=5000).min() >= 0


def test_derived_quantities_are_columns():
    post = qp.extract_samples(fitted("two_way"), 20)
    assert_allclose(post["gap[c]"], post["a[c,7]"] - post["a[c,3]"])
    assert list(qp.extract_samples(fitted("two_way"), 2, pars=["s", 'a["c", 7]'])) == ["s", "a[c,7]"]


@pytest.mark.parametrize(
    ("name", "expression", "expected"),
    [
        ("two_way", "a", lambda p: p.filter(regex=r"^a\[").to_numpy().reshape(-1, 6, 2)),
        ("two_way", "a[g, 3]", lambda p: p.filter(regex=r"^a\[.,3")),
        ("two_way", "c(b, s)", lambda p: p[["b", "s"]]),
        ("two_way", "b*x", lambda p: np.outer(p.b, data().x)),
        ("non_centred", "e - z", lambda p: p.filter(like="e[").to_numpy() - p.filter(like="z[").to_numpy()),
        ("counts", "rate", lambda p: qp.link(fitted("counts"), post=p)),
        ("spline", "w", lambda p: p.filter(like="w[")),
        ("spline", "a + b*t + bspline(x, knots=4) @ w", lambda p: qp.link(fitted("spline"), post=p)),
        ("bivariate", "Rho", lambda p: [[[1, rho], [rho, 1]] for rho in p["Rho[1,2]"]]),
        ("bivariate", "Rho[2, 1]*tau[1]", lambda p: p["Rho[1,2]"] * p["tau[1]"]),
    ],
)
def test_an_expression_gives_draws_by_its_shape(name, expression, expected):
    assert_allclose(
        qp.draws(fitted(name), expression, 7), np.array(expected(qp.extract_samples(fitted(name), 7))), strict=True
    )


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("bb", "'bb'"),
        ('a["z"]', "no element 'z'"),
        ("a[g, h]", "number of indices"),
        ("a + two", "another number of indices"),
        ("a - other", "not have the same labels"),
        ("a*x", "mixes a whole vector with rows"),
        ("a[h]*x", "other labels than this index"),
        ("b*t", "keeps only the data"),
        ("b*median(x)", "keeps only the data"),
        ("x @ a", "does not multiply"),
        ("softmax(0, b)", "probs"),
        ("b + log(x)", "A formula gives nan"),
        ("unused", "not fitted"),
        (["a"], "must be text"),
    ],
)
def test_a_wrong_expression_is_refused(expression, message):
    model = "y ~ normal(a[g] + other[h] + two[g, h] + b*x, 1); c(a, other, two, b, unused) ~ normal(0, 1)"
    with pytest.warns(qp.QuappyWarning, match="Nothing uses"):
        fit = qp.quap(model, data())
    with pytest.raises(qp.QuappyError, match=message):
        qp.draws(fit, expression)


def test_a_definition_over_part_of_a_pooled_index_has_those_labels():
    model = "y ~ normal(a[home] - a[away] + b[home], 1); c(a, b) ~ normal(0, 1); total[home] = a[home] + b[home]"
    post = qp.extract_samples(qp.quap(model, {"y": [1, 2], "home": ["u", "v"], "away": ["v", "t"]}), 5)
    assert_allclose(post.filter(like="total"), post[["a[u]", "a[v]"]].to_numpy() + post[["b[u]", "b[v]"]])


def test_an_undefined_quantity_warns():
    before = qp.prior("a ~ normal(0, 1); root = sqrt(a)")
    for call in (lambda: qp.extract_samples(before), lambda: qp.draws(before, "root")):
        with pytest.warns(qp.QuappyWarning, match="'root' is undefined"):
            call()


def test_rows_and_labels():
    fit = fitted("two_way")
    assert (fit.nobs, fit.levels) == (60, {"g": list("abcdef"), "h": [3, 7]})
    assert fit.index.equals(data().index)
    assert posterior("function").nobs == qp.prior("y ~ normal(a, 1); a ~ normal(0, 1)").nobs == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_posterior_cannot_be_changed_through_its_results(kind):
    x = posterior(kind)

    def results():
        tables = [x.coef, x.vcov, qp.precis(x), qp.extract_samples(x, 5), qp.predict(x, n=5)]
        return [*tables, qp.WAIC(x, n=5, pointwise=True)], [qp.link(x, var="a", n=5), qp.draws(x, "a", 5)]

    tables, arrays = results()
    before = repr((tables, arrays, x.levels, x.index))
    for table in tables:
        table.iloc[0], table.index.name = 0, "changed"
    for array in arrays:
        array[:] = 0
    x.levels.get("g", []).clear()
    x.index.name = "changed"
    with pytest.raises(dataclasses.FrozenInstanceError):
        x.subject = None
    assert repr((*results(), x.levels, x.index)) == before


def test_changing_the_data_afterwards_changes_nothing():
    rows = {"x": data().x.to_numpy(copy=True), "y": data().y.to_numpy(copy=True)}
    fit = qp.quap(LINE, rows)
    rows["x"][:] = rows["y"][:] = 0
    assert_allclose(qp.log_lik(fit, n=5), qp.log_lik(fitted("line"), n=5))


@pytest.mark.parametrize("name", ["counts", "non_centred"])
def test_threads_can_share_a_fresh_fit(name):
    calls = [
        *(lambda x, n=n: qp.predict(x, data().iloc[:n], n=100 * n) for n in (1, 7, 20)),
        lambda x: qp.sim(x, seed=1),
        lambda x: qp.draws(x, "b*x", 50),
        qp.precis,
        qp.WAIC,
    ]
    shared = qp.quap(MODELS[name], data())
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda call: call(shared), calls * 3))
    for result, call in zip(found, calls * 3, strict=True):
        assert_allclose(result, call(fitted(name)), rtol=1e-10)
