"""Every call, on every way of building a likelihood. Each form's mean and log-likelihood are written out here."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import quappy as qp

RNG = np.random.default_rng(4)
SIZE, DRAWS = 80, 400
x, k, w = RNG.normal(size=SIZE), np.arange(SIZE) % 3, RNG.choice([0, 0.5, 1, 3], SIZE)
y = 1 + x / 2 + RNG.normal(size=SIZE)
t = RNG.exponential(np.exp(x / 2))
c = RNG.poisson(np.exp(1 + x / 4)) * (RNG.random(SIZE) < 0.7)
two = y + 5 * (RNG.random(SIZE) < 0.4)
ROWS = pd.DataFrame(
    {"x": x, "k": k, "w": w, "y": y, "t": t, "c": c, "two": two, "high": t + 0.5, "floored": y.clip(0)},
    [f"r{row}" for row in range(SIZE)],
).assign(z=np.where(k == 0, x, np.nan), label=np.where(k == 0, np.where(x > 0, "up", "down"), None))
PRIORS = "; mu = a + b*x; c(a, b) ~ normal(0, 2)"
SCALE, SHARE = "; s ~ exponential(1)", "; p ~ beta(2, 2)"
norm, expon, poisson = stats.norm, stats.expon, stats.poisson

# The text, and as functions of the draws, the expected outcome and the log-likelihood.
FORMS = {
    "two conditions": (
        "y | k == 0 ~ normal(mu + z, s); y | k != 0 ~ logistic(mu, s)" + SCALE,
        lambda d: d.mu + x * (k == 0),
        lambda d: np.where(k == 0, norm.logpdf(y, d.mu + x, d.s), stats.logistic.logpdf(y, d.mu, d.s)),
    ),
    "rows left out": (
        "y | k == 0 ~ normal(mu + e[label], 1); e ~ normal(0, 1)",
        lambda d: np.where(k == 0, d.mu + np.where(x > 0, d.__dict__["e[up]"], d.__dict__["e[down]"]), np.nan),
        lambda d: (k == 0) * norm.logpdf(y, d.mu + np.where(x > 0, d.__dict__["e[up]"], d.__dict__["e[down]"])),
    ),
    "right censored": (
        "t ~ censored(exponential(exp(-mu)), right=k == 0)",
        lambda d: np.exp(d.mu),
        lambda d: np.where(k == 0, expon.logsf(t, 0, np.exp(d.mu)), expon.logpdf(t, 0, np.exp(d.mu))),
    ),
    "tobit": (
        "floored ~ censored(normal(mu, s), left=floored == 0)" + SCALE,
        lambda d: d.mu,
        lambda d: np.where(y <= 0, norm.logcdf(0, d.mu, d.s), norm.logpdf(y, d.mu, d.s)),
    ),
    "intervals": (
        "t ~ censored(exponential(exp(-mu)), until=high)",
        lambda d: np.exp(d.mu),
        lambda d: np.log(expon.sf(t, 0, np.exp(d.mu)) - expon.sf(t + 0.5, 0, np.exp(d.mu))),
    ),
    "truncated": (
        "t ~ truncated(normal(mu, 2), lower=0)",
        lambda d: d.mu + 2 * norm.pdf(d.mu / 2) / norm.cdf(d.mu / 2),
        lambda d: norm.logpdf(t, d.mu, 2) - norm.logcdf(d.mu / 2),
    ),
    "weighted": (
        "c ~ weighted(poisson(exp(mu)), w)",
        lambda d: np.exp(d.mu),
        lambda d: w * poisson.logpmf(c, np.exp(d.mu)),
    ),
    "weighted and censored": (
        "t ~ weighted(censored(exponential(exp(-mu)), right=k == 0), w)",
        lambda d: np.exp(d.mu),
        lambda d: w * (-t * np.exp(-d.mu) - d.mu * (k != 0)),
    ),
    "mixture": (
        "two ~ mixture(p, normal(mu, s), normal(mu + 5, 1))" + SCALE + SHARE,
        lambda d: d.mu + 5 * (1 - d.p),
        lambda d: np.log(d.p * norm.pdf(two, d.mu, d.s) + (1 - d.p) * norm.pdf(two, d.mu + 5)),
    ),
    "hurdle": (
        "c ~ hurdle(p, poisson(exp(mu)))" + SHARE,
        lambda d: (1 - d.p) * np.exp(d.mu) / poisson.sf(0, np.exp(d.mu)),
        lambda d: np.log(np.where(c == 0, d.p, (1 - d.p) * poisson.pmf(c, np.exp(d.mu)) / poisson.sf(0, np.exp(d.mu)))),
    ),
    "zero inflated": (
        "c ~ zero_inflated(p, poisson(exp(mu)))" + SHARE,
        lambda d: (1 - d.p) * np.exp(d.mu),
        lambda d: np.log(d.p * (c == 0) + (1 - d.p) * poisson.pmf(c, np.exp(d.mu))),
    ),
    "custom": ("y ~ custom(normal_lpdf(y | mu, s))" + SCALE, None, lambda d: norm.logpdf(y, d.mu, d.s)),
}
each_form = pytest.mark.parametrize("name", FORMS)


@cache
def fitted(name):
    return qp.quap(FORMS[name][0] + PRIORS, ROWS, method="laplace")


def draws_of(posterior):
    columns = {name: each.to_numpy()[:, None] for name, each in qp.extract_samples(posterior, DRAWS).items()}
    return SimpleNamespace(**columns, mu=columns["a"] + columns["b"] * x)


@each_form
def test_scores(name):
    fit = fitted(name)
    log_lik = FORMS[name][2](draws_of(fit))
    assert_allclose(qp.log_lik(fit, n=DRAWS), log_lik, atol=1e-9)
    assert_allclose(qp.log_lik(fit, ROWS.iloc[3:9], n=DRAWS), log_lik[:, 3:9], atol=1e-9)
    counts = w if "weighted" in name else np.ones(SIZE)
    single = log_lik / np.where(counts > 0, counts, 1)
    waic = -2 * counts * (special.logsumexp(single, axis=0, b=1 / DRAWS) - single.var(axis=0, ddof=1))
    assert_allclose(qp.WAIC(fit, n=DRAWS, pointwise=True).loc[ROWS.index, "WAIC"], waic, atol=1e-9)
    assert qp.compare({"a": fit, "b": fit}, qp.PSIS, n=DRAWS)["PSIS"]["a"] == pytest.approx(waic.sum(), abs=2)


@pytest.mark.parametrize("name", [name for name, form in FORMS.items() if form[1]])
def test_predictions(name):
    fit = fitted(name)
    mean = FORMS[name][1](draws_of(fit))
    assert_allclose(qp.expected(fit, n=DRAWS), mean)
    is_covered = np.isfinite(mean[0])
    average = np.average(mean[:, is_covered], axis=1, weights=w if "weighted" in name else None)
    assert_allclose(qp.expected(fit, n=DRAWS, average=True), average)
    simulated, table = qp.sim(fit, n=DRAWS, seed=1), qp.predict(fit, n=DRAWS, prob=0.6)
    assert_array_equal(np.isfinite(simulated[0]), is_covered)
    assert np.nanmean(simulated) == pytest.approx(np.nanmean(mean), abs=0.06)
    assert_allclose(table["mean"], mean.mean(axis=0), rtol=0.03, atol=0.03)
    for end, tail in (("sim_lower", 0.2), ("sim_upper", 0.8)):
        ends = table[end].to_numpy()
        assert (simulated < ends)[:, is_covered].mean() - 0.05 < tail < (simulated <= ends)[:, is_covered].mean() + 0.05
    # New rows need no outcome, and nothing about how it was recorded.
    new = ROWS.iloc[1:4][["x", "k", "z", "label"] if "|" in FORMS[name][0] else ["x"]]
    pd.testing.assert_frame_equal(qp.predict(fit, new, n=DRAWS, prob=0.6), table.iloc[1:4])
    pd.testing.assert_frame_equal(qp.predict(fit, new.iloc[[2]], n=DRAWS, prob=0.6), table.iloc[[3]])


@each_form
def test_the_prior(name):
    before = qp.prior(fitted(name))
    assert_allclose(qp.extract_prior(fitted(name), DRAWS)[["a", "b"]].std(), 2, rtol=0.15)
    assert_allclose(qp.link(before, var="mu", n=DRAWS), draws_of(before).mu)


@each_form
def test_the_export(name):
    pytest.importorskip("arviz")
    exported = qp.to_arviz(fitted(name), n=5)
    assert_allclose(exported.log_likelihood.to_dataarray()[0, 0], qp.log_lik(fitted(name), n=5))
    assert hasattr(exported, "posterior_predictive") == (name != "custom")


def test_link_follows_each_row_to_its_likelihood():
    fit = fitted("two conditions")
    assert_allclose(qp.link(fit, n=DRAWS), FORMS["two conditions"][1](draws_of(fit)))
    with pytest.raises(qp.DataError, match="'z' has a missing value in row 'r0'"):
        qp.link(fit, ROWS.assign(z=np.nan))
    with pytest.raises(qp.DataError, match="no column 'k'"):
        qp.link(fit, {"x": [0], "z": [0]})


def test_a_definition_is_blank_where_its_columns_are():
    fit = qp.quap("y | k == 0 ~ normal(m, 1); m = a + b*exp(z); c(a, b) ~ normal(0, 2)", ROWS)
    assert_array_equal(np.isnan(qp.link(fit, var="m", n=1)[0]), k != 0)
    assert_allclose(qp.expected(fit, {"z": [0]})[:, 0], qp.draws(fit, "a + b", 1000))


def test_a_condition_on_a_simulated_outcome_is_decided_in_each_draw():
    model = "on ~ bernoulli(p); y | on == 1 ~ normal(a, 0.1); y | on == 0 ~ normal(a + 9, 0.1); a ~ normal(0, 0.1)"
    found = qp.sim(qp.prior(model + SHARE, {"row": range(5)}), var=["on", "y"], n=50)
    assert_allclose(found["y"], 9 * (1 - found["on"]), atol=1)


def test_censoring_by_a_custom_density_predicts_the_whole_wait():
    model = "t | k != 0 ~ exponential(exp(-mu)); t | k == 0 ~ custom(exponential_lccdf(!Y | exp(-mu)))" + PRIORS
    fit, same = qp.quap(model, ROWS), fitted("right censored")
    assert_allclose(qp.link(fit), qp.link(same), rtol=1e-5)
    assert_allclose(qp.expected(fit, {"x": [1]}), qp.expected(same, {"x": [1]}), rtol=1e-5)
    with pytest.raises(qp.ModelError, match="custom log-density, so it cannot be simulated"):
        qp.sim(fit)


def test_memberships_are_bayes_rule():
    fit, d = fitted("mixture"), draws_of(fitted("mixture"))
    first = d.p * norm.pdf(two, d.mu, d.s) / np.exp(FORMS["mixture"][2](d))
    assert_allclose(qp.probs(fit, n=DRAWS), np.stack([first, 1 - first], axis=-1), atol=1e-9)
    with pytest.raises(qp.ModelError, match="no single linear model"):
        qp.link(fit)


def test_a_row_counts_as_often_as_its_weight():
    rows = ROWS.assign(w=k)
    short = qp.quap(FORMS["weighted"][0] + PRIORS, rows)
    long = qp.quap("c ~ poisson(exp(mu))" + PRIORS, rows.loc[rows.index.repeat(k)])
    for criterion in (qp.WAIC, qp.PSIS):
        assert_allclose(criterion(short), criterion(long), rtol=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("hurdle", "weighted", "a different number of times"),
        ("custom", "rows left out", "a different number of times"),
        ("truncated", "right censored", "'second' gives row 'r0' a probability"),
    ],
)
def test_unlike_scores_are_not_compared(first, second, message):
    with pytest.raises(qp.DataError, match=message):
        qp.compare({"first": fitted(first), "second": fitted(second)})


@pytest.mark.parametrize("call", [qp.link, qp.sim, qp.predict, qp.expected, qp.log_lik, qp.WAIC, qp.PSIS])
def test_a_fit_that_was_saved_without_its_rows_says_so(call, tmp_path):
    fitted("weighted").save(tmp_path / "fit.quap")
    with pytest.raises(qp.DataError, match="data=True"):
        call(qp.load(tmp_path / "fit.quap"))


def test_a_simplex_gives_the_probabilities_of_categories():
    fit = qp.quap("k ~ categorical(p); p ~ dirichlet(c(1, 2, 3))", ROWS)
    p = qp.draws(fit, "p", DRAWS)
    assert_allclose(qp.probs(fit, n=DRAWS)[:, 0], p)
    assert_allclose(qp.log_lik(fit, n=DRAWS), np.log(p[:, k]))
    assert_allclose(qp.extract_prior(fit, 4000).mean(), [1 / 6, 2 / 6, 3 / 6], atol=0.015)
    assert (qp.sim(fit, seed=1) == 2).mean() == pytest.approx(p[:, 2].mean(), abs=0.01)
    assert_allclose(qp.draws(fit, "max(p) - sum(p)*(p[1] > p[2])", DRAWS), p.max(axis=1) - (p[:, 0] > p[:, 1]))


def test_a_monotonic_effect_on_new_rows():
    fit = qp.ulam("y ~ normal(a + b*monotonic(k, d), 1); d ~ dirichlet(2); c(a, b) ~ normal(0, 1)", ROWS)
    by_hand = qp.draws(fit, "c(a + b, a + b*d[1], a)", 1000)
    assert_allclose(qp.expected(fit, {"k": [2, 1, 0]}), by_hand)
    assert_allclose(qp.log_lik(fit), norm.logpdf(y, by_hand[:, 2 - k]))
    with pytest.raises(qp.DataError, match="label 3"):
        qp.predict(fit, {"k": [3]})


def test_the_prior_of_an_ordered_vector_is_that_of_order_statistics():
    before = qp.prior("y ~ normal(m[k], 1); m ~ ordered(normal(0, 1))", ROWS)
    assert_allclose(qp.draws(before, "m").mean(axis=0), np.array([-1.5, 0, 1.5]) / np.sqrt(np.pi), atol=0.03)


def test_a_truncated_prior_is_not_renormalised_twice():
    fit = qp.grid("y ~ normal(m, 1); m ~ truncated(normal(0, 1), lower=0)", {"y": [0]})
    assert fit.log_evidence == pytest.approx(norm.logpdf(0, 0, np.sqrt(2)), abs=1e-3)
    assert stats.kstest(qp.extract_prior(fit)["m"], "halfnorm").pvalue > 1e-3


def test_a_gap_takes_its_value_from_each_draw():
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.index == "r2"))
    fit = qp.quap("y ~ normal(mu, 1); x ~ normal(0, 1)" + PRIORS, rows, missing="impute")
    mu = qp.draws(fit, 'a + b*x_impute["r2"]', 1000)
    assert_allclose([qp.link(fit)[:, 2], qp.expected(fit)[:, 2]], [mu, mu])
    assert_allclose(qp.log_lik(fit)[:, 2], norm.logpdf(y[2], mu))
    assert qp.predict(fit).loc["r2", "mean"] == pytest.approx(mu.mean())
    assert_array_equal(qp.WAIC(fit, var="x", pointwise=True)["WAIC"] == 0, ROWS.index == "r2")
    assert qp.extract_prior(fit, 4000)["x_impute[r2]"].std() == pytest.approx(1, rel=0.05)
