import tracemalloc

import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, data, fitted, posterior
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy import special, stats

import quappy as qp

# Each with its parameter at 0.4, and a value that it can take.
LAWS = {
    "normal(a, 2)": stats.norm(0.4, 2),
    "lognormal(a, 0.5)": stats.lognorm(0.5, scale=np.exp(0.4)),
    "student_t(5, a, 2)": stats.t(5, 0.4, 2),
    "logistic(a, 2)": stats.logistic(0.4, 2),
    "laplace(a, 2)": stats.laplace(0.4, 2),
    "half_normal(a)": stats.halfnorm(scale=0.4),
    "exponential(a)": stats.expon(scale=2.5),
    "gamma(3, a)": stats.gamma(3, scale=2.5),
    "gamma2(a, 0.1)": stats.gamma(4, scale=0.1),
    "inv_gamma(5, a)": stats.invgamma(5, scale=0.4),
    "weibull(2, a)": stats.weibull_min(2, scale=0.4),
    "beta(a, 2)": stats.beta(0.4, 2),
    "beta2(a, 10)": stats.beta(4, 6),
    "bernoulli(a)": stats.bernoulli(0.4),
    "binomial(30, a)": stats.binom(30, 0.4),
    "beta_binomial(30, a, 10)": stats.betabinom(30, 4, 6),
    "geometric(a)": stats.geom(0.4, loc=-1),
    "poisson(a)": stats.poisson(0.4),
    "gamma_poisson(a, 2)": stats.nbinom(2, 2 / 2.4),
    "gamma_poisson_scale(a, 2)": stats.nbinom(0.2, 1 / 3),
}


def certain(family, value):
    """A posterior all of whose draws of a are 0.4."""
    return qp.grid(f"y ~ {family}; a ~ uniform(0, 1)", {"y": [value]}, axes={"a": [0.4]})


@pytest.mark.parametrize(("family", "law"), LAWS.items(), ids=list(LAWS))
def test_each_family_predicts_and_scores_as_scipy_does(family, law):
    value, is_count = law.ppf(0.7), hasattr(law, "pmf")
    x = certain(family, value)
    row = qp.predict(x, prob=0.8, n=8000).iloc[0]
    assert_allclose(row[["mean", "lower", "upper"]], law.mean())
    for end, tail in (("sim_lower", 0.1), ("sim_upper", 0.9)):
        assert law.ppf(tail - 0.015) <= row[end] <= law.ppf(tail + 0.015)
    assert_allclose(qp.log_lik(x, n=2), law.logpmf(value) if is_count else law.logpdf(value))
    assert_allclose(qp.link(x, n=2), 0.4)


@pytest.mark.parametrize(
    ("family", "mean"),
    [
        ("zero_inflated_poisson(a, 5)", 3),
        ("zero_inflated_binomial(a, 10, 0.5)", 3),
        ("zero_augmented_gamma(a, 5, 1)", 3),
        ("cauchy(a, 1)", 0.4),
        ("student_t(0.5, a, 1)", 0.4),
    ],
)
def test_the_expected_outcome_counts_extra_zeros_and_is_the_centre_where_there_is_no_mean(family, mean):
    assert_allclose(qp.predict(certain(family, 0))["mean"], mean)


@pytest.mark.parametrize("kind", KINDS)
def test_it_summarises_link_and_sim(kind):
    x, new = posterior(kind), data().iloc[:3]
    table, mu = qp.predict(x, new, prob=0.5, n=4000), qp.link(x, new, n=4000)
    summaries = [mu.mean(axis=0), *np.quantile(mu, [0.25, 0.75], axis=0)]
    assert_allclose(table[["mean", "lower", "upper"]].T, summaries, atol=0.015 if kind == "laplace" else 0)
    heights = qp.sim(x, new, n=4000, seed=1)
    assert_allclose((heights < table.sim_lower.to_numpy()).mean(axis=0), 0.25, atol=0.04)
    assert_allclose((heights < table.sim_upper.to_numpy()).mean(axis=0), 0.75, atol=0.04)


@settings(max_examples=25)
@given(
    name=st.sampled_from(["counts", "shares", "overdispersed", "ordered", "spline", "two_way", "mediated", "slopes"]),
    rows=st.lists(st.integers(0, 59), min_size=1, max_size=8),
    n=st.sampled_from([1, 30, 1200]),
)
def test_predicting_a_subset_equals_subsetting_the_predictions(name, rows, n):
    fit, new, groups = fitted(name), data().drop(columns="m"), None
    if name == "slopes":
        new, groups = new.replace({"g": {"a": "p", "b": "q"}}), {"g": "new"}
    whole = qp.predict(fit, new, n=n, groups=groups)
    assert_frame_equal(qp.predict(fit, new.iloc[rows], n=n, groups=groups), whole.iloc[rows], rtol=1e-10)
    assert_allclose(qp.link(fit, new.iloc[rows], n=n, groups=groups), qp.link(fit, new, n=n, groups=groups)[:, rows])


def test_a_generator_serves_as_the_seed():
    first, second = (qp.predict(fitted("overdispersed"), seed=np.random.default_rng(2), n=50) for _ in range(2))
    assert_frame_equal(first, second)
    assert not first.equals(qp.predict(fitted("overdispersed"), n=50))


@pytest.mark.parametrize("order", [[10, 20, 40], [40, 20, 10]])
def test_an_ordered_outcome_is_scored_by_its_labels(order):
    rows = {"y": pd.Categorical([10, 20, 40], order, ordered=True)}
    x = qp.grid("y ~ ordered_logistic(0, cut); cut ~ normal(0, 1)", rows, axes={"cut[1]": [-1], "cut[2]": [0]})
    mean = np.diff([0, special.expit(-1), 0.5, 1]) @ order
    assert_allclose(qp.predict(x).iloc[0], [mean, mean, mean, 10, 40])


def test_words_have_no_mean():
    with pytest.raises(qp.ModelError, match="not amounts"):
        qp.predict(qp.prior("grade ~ ordered_logistic(0, cut); cut ~ normal(0, 1)", data()))


def test_one_component_of_a_multivariate_outcome():
    fit = fitted("bivariate")
    assert_allclose(qp.predict(fit, {"x": [3]}, var="y")["mean"], qp.draws(fit, "3*b", 1000).mean())


@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_incomplete_rows_are_left_blank_on_request(form):
    new = data().iloc[:4][["x", "g", "y"]].set_axis([5, 5, 2, 9]).assign(y=np.nan)
    new.iloc[1, 0], new.iloc[2, 1] = np.nan, None
    table = qp.predict(fitted("counts"), form(new), missing="nan")
    assert_index_equal(table.index, new.index)
    assert table.iloc[1:3].isna().all(axis=None)
    assert_frame_equal(table.iloc[[0, 3]], qp.predict(fitted("counts"), new.iloc[[0, 3]]))
    with pytest.raises(qp.DataError, match='missing="nan"'):
        qp.predict(fitted("counts"), form(new))


def test_every_row_may_be_incomplete():
    table = qp.predict(fitted("counts"), {"x": [None, 1], "g": ["a", None]}, missing="nan")
    assert table.shape == (2, 5)
    assert table.isna().all(axis=None)


def test_the_fitted_rows_are_those_that_were_kept():
    fit = qp.quap("y ~ normal(a, 1); a ~ flat()", pd.DataFrame({"y": [1, None, 2]}, list("uvw")), missing="drop")
    assert list(qp.predict(fit).index) == list(qp.WAIC(fit, pointwise=True).index) == ["u", "w"]


@pytest.mark.parametrize("options", [{"missing": "drop"}, {"prob": 89}, {"prob": [0.5, 0.9]}])
def test_options_are_checked(options):
    with pytest.raises(qp.QuappyError, match=next(iter(options))):
        qp.predict(fitted("line"), **options)


def test_memory_does_not_grow_as_draws_by_rows():
    fit, new = posterior("grid"), {"x": np.linspace(0, 1, 10_000)}
    tracemalloc.start()
    try:
        qp.predict(fit, new)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 2
