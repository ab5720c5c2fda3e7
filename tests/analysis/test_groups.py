import numpy as np
import pytest
from fixtures.zoo import data, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quappy as qp

NEW, AVERAGE = {"g": "new"}, {"g": "average"}
POPULATIONS = [("centred", "tau"), ("non_centred", "s"), ("slopes", "tau[1]")]


@pytest.mark.parametrize(("name", "scale"), POPULATIONS)
def test_each_unseen_label_gets_its_own_effect_from_the_population(name, scale):
    fit, new = fitted(name), {"g": ["p", "a", "q", "p"], "x": 0}
    mu = qp.link(fit, new, groups=NEW, n=3000)
    scores = (mu - qp.draws(fit, "a", 3000)[:, None]) / qp.draws(fit, scale, 3000)[:, None]
    assert stats.kstest(scores[:, [0, 2]].ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(scores[:, 0], scores[:, 2])[0, 1]) < 0.06
    assert_array_equal(mu[:, 0], mu[:, 3])
    assert_allclose(mu[:, 1], qp.draws(fit, 'e["a"]', 3000))
    assert_allclose(mu[:, 2], qp.link(fit, {"g": ["q"], "x": 0}, groups=NEW, n=3000)[:, 0])


@pytest.mark.parametrize("name", [name for name, _ in POPULATIONS])
def test_an_absent_column_is_one_group(name):
    fit = fitted(name)
    assert_allclose(qp.link(fit, {"x": [2]}, groups=AVERAGE)[:, 0], qp.draws(fit, "a + 2*b", 1000))
    assert_array_equal(*qp.link(fit, {"x": [1, 1]}, groups=NEW).T)


@pytest.mark.parametrize(("name", "scale"), POPULATIONS)
def test_fitted_labels_can_be_replaced_too(name, scale):
    fit, a, b = fitted(name), *(qp.draws(fitted(name), each, 1000)[:, None] for each in "ab")
    assert_allclose(qp.link(fit, groups={"g": "all average"}), a + b * data().x.to_numpy())
    mu = qp.link(fit, {"g": ["a", "b", "a"], "x": 0}, groups={"g": "all new"})
    assert stats.kstest(((mu - a) / qp.draws(fit, scale, 1000)[:, None])[:, :2].ravel(), "norm").pvalue > 1e-3
    assert_array_equal(mu[:, 0], mu[:, 2])
    with pytest.raises(qp.QuappyError, match="all new"):
        qp.link(fit, groups=NEW)


def test_new_correlated_effects_are_correlated():
    post = {"a": np.zeros(4000), "b": 0, "e": 0, "f": 0, "Rho": -0.7, "tau": [1, 2]}
    got = qp.link(fitted("slopes"), {}, var=["e", "f"], post=post, groups=NEW)
    assert_allclose(np.cov(got["e"][:, 0], got["f"][:, 0]), [[1, -1.4], [-1.4, 4]], rtol=0.08)


def test_two_absent_columns_are_two_groups():
    before = qp.prior("y ~ normal(a[g] - a[colour], 1); a ~ normal(0, 1)", data())
    assert qp.link(before, {}, groups={"g": "new", "colour": "new"}, n=4000).var() == pytest.approx(2, rel=0.1)


def test_a_new_effect_follows_the_predictors_of_its_prior_row_by_row():
    model = "y ~ normal(e[g], 1); e[g] ~ normal(b*u, s); b ~ normal(0, 1); s ~ exponential(1)"
    before = qp.prior(model, {"g": [1, 2], "u": [0, 1]})
    mu = qp.link(before, {"u": [0, 5]}, groups=NEW)
    assert_allclose(mu[:, 1] - mu[:, 0], 5 * qp.draws(before, "b", 1000))


def test_a_new_effect_obeys_its_bounds():
    before = qp.prior("y ~ normal(0, s[g]); s ~ normal(0, 1)", data())
    assert stats.kstest(qp.link(before, {}, var="s", groups=NEW)[:, 0], "halfnorm").pvalue > 1e-3
    with pytest.raises(qp.DataError, match="population of 's' lies outside 0 to inf"):
        qp.sim(before, {}, groups=AVERAGE)


def test_post_must_have_the_population():
    post = qp.extract_samples(fitted("centred"), 5).drop(columns="tau")
    with pytest.raises(qp.DataError, match="no draws of 'tau'"):
        qp.link(fitted("centred"), {"x": [0]}, groups=NEW, post=post)


def test_a_column_that_is_also_a_number_cannot_be_absent():
    before = qp.prior("y ~ normal(a[h] + b*h, 1); c(a, b) ~ normal(0, 1)", data())
    with pytest.raises(qp.DataError, match="no column 'h'"):
        qp.link(before, {}, groups={"h": "new"})


def test_a_flat_prior_is_no_population():
    with pytest.raises(qp.DataError, match="no proper prior"):
        qp.link(qp.quap("y ~ normal(a[g], 1); a ~ flat()", data()), {}, groups=NEW)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "groups=.*new"),
        ("new", "must be a mapping"),
        ({"G": "new"}, "Did you mean 'g'"),
        ({"g": "mean"}, "choices"),
    ],
)
def test_refusals(groups, message):
    with pytest.raises(qp.QuappyError, match=message):
        qp.predict(fitted("centred"), {"g": ["zzz"], "x": 0}, groups=groups)


def test_new_effects_along_a_last_axis_are_correlated():
    model = "y ~ normal(e[g, h], 1); e[g, h] ~ multi_normal(c(1, 5), Rho, c(1, 2)); Rho ~ lkj_corr(2)"
    before, new, post = qp.prior(model, data()), {"h": [3, 7]}, {"Rho": np.full((4000, 1), -0.7), "e": 0}
    mu = qp.link(before, new, post=post, groups=NEW)
    assert_allclose(np.cov(mu.T), [[1, -1.4], [-1.4, 4]], rtol=0.08)
    assert_allclose(qp.link(before, new, groups=AVERAGE, n=1), [[1, 5]])
    with pytest.raises(qp.DataError, match="components of the prior"):
        qp.link(before, {"g": ["a"], "h": [4]}, groups={"h": "new"})


def test_new_rows_get_effects_of_their_own():
    before, new = qp.prior("y ~ normal(u[i], 0.01); u[i] ~ normal(0, 1)", data()), {"x": [0, 0]}
    assert_allclose(np.cov(qp.sim(before, new, groups={"i": "new"}, seed=1).T), np.eye(2), atol=0.12)
    assert_allclose(qp.link(before, {"i": ["r4"]})[:, 0], qp.draws(before, 'u["r4"]', 1000))
    with pytest.raises(qp.DataError, match=r'groups=\{"i": "new"'):
        qp.predict(before, new)


def test_a_new_pair_of_labels_is_drawn_with_supplied_draws_too():
    rooms = np.arange(120)
    rows = {"school": rooms // 2, "room": rooms, "y": np.sin(rooms)}
    fit = qp.quap("y ~ normal(v[school, room], 0.3); v ~ normal(0, tau); tau ~ exponential(1)", rows, method="nested")
    post = qp.extract_samples(fit, 1000).assign(tau=5)
    assert qp.link(fit, {"school": 0, "room": 9}, post=post).std() == pytest.approx(5, rel=0.1)
