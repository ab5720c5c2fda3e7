"""grid, refine, check, nuts and quap_function, against closed forms and published quadrature."""

import math
import pickle
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp

needs_extra = pytest.mark.skipif(not find_spec("nutpie"), reason="needs the mcmc extra")

COIN = "k ~ binomial(n, p); p ~ uniform(0, 1)"
# Racine, Grieve, Fluhler and Smith (1986), as in Gelman et al., Bayesian Data Analysis.
BIOASSAY = "deaths ~ binomial(5, p); logit(p) = a + b*dose; c(a, b) ~ flat()"
DOSES = {"dose": [-0.86, -0.30, -0.05, 0.73], "deaths": [0, 1, 3, 5]}
MEANS, SDS = np.array([1.3147, 11.636]), np.array([1.1021, 5.773])
Y = np.array([1.0, 2, 4, 7, 11, 3, 6, 5, 9, 4])


@pytest.mark.parametrize(
    ("method", "tolerance"),
    [
        (qp.grid, 0.01),
        (lambda *given: qp.refine(qp.quap(*given)), 0.03),
        pytest.param(lambda *given: qp.nuts(*given, chains=2, draws=1500, seed=1), 0.15, marks=needs_extra),
    ],
)
def test_bioassay(method, tolerance):
    posterior = method(BIOASSAY, DOSES)
    for table in (qp.precis(posterior), qp.precis(qp.extract_samples(posterior))):
        assert_allclose((table["mean"] - MEANS) / SDS, 0, atol=tolerance + 0.02)
        assert_allclose(table["sd"], SDS, rtol=tolerance + 0.02)
    assert_allclose(np.sqrt(np.diag(posterior.vcov)), SDS, rtol=tolerance)


def test_grid_intervals_and_evidence():
    posterior = qp.grid(COIN, {"k": 1, "n": 6})
    assert_allclose(qp.precis(posterior).iloc[0, 2:], stats.beta.ppf([0.055, 0.945], 2, 6), atol=1e-4)
    assert posterior.log_evidence == pytest.approx(-math.log(7), abs=1e-4)


def test_grid_with_a_scale_is_the_student_posterior():
    table = qp.precis(qp.grid("y ~ normal(mu, s); c(mu, s) ~ flat()", {"y": Y}))
    exact = stats.t(8, Y.mean(), Y.std() / np.sqrt(8))
    assert_allclose(table.loc["mu"], [exact.mean(), exact.std(), *exact.ppf([0.055, 0.945])], rtol=5e-3)


def test_grid_follows_a_spike_at_a_bound():
    table = qp.precis(qp.grid("k ~ binomial(10, p); p ~ beta(0.5, 0.5)", {"k": 0}))
    assert_allclose(table.iloc[0, :2], [stats.beta.mean(0.5, 10.5), stats.beta.std(0.5, 10.5)], rtol=2e-3)


@pytest.mark.parametrize("prior", ["uniform(0, 1)", "beta(1, 1)"])
@pytest.mark.parametrize("k", [0, 2, 8])
def test_given_axis_includes_the_bounds(prior, k):
    p = np.linspace(0, 1, 11)
    posterior = qp.grid(f"k ~ binomial(8, p); p ~ {prior}; twice = 2*p", {"k": k}, axes={"p": p})
    mass = stats.binom.pmf(k, 8, p) / stats.binom.pmf(k, 8, p).sum()
    assert_allclose(posterior.table, np.column_stack([p, 2 * p, mass]), atol=1e-12)
    assert_allclose((qp.draws(posterior, "p")[:, None] == p).mean(axis=0), mass, atol=1e-3)
    assert qp.precis(posterior).loc["p", "94.5%"] == p[np.searchsorted(mass.cumsum(), 0.945)]


def test_one_axis_given_and_unevenly():
    text = "y ~ normal(mu, s); c(mu, s) ~ flat()"
    uneven = qp.grid(text, {"y": Y}, axes={"s": np.geomspace(1, 40, 200)})
    assert uneven.coef["s"] == pytest.approx(
        np.sqrt(10 * Y.var() / 2) * special.gamma(3.5) / special.gamma(4), rel=1e-3
    )


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("y ~ normal(a + b + d + e, s); c(a, b, d, e, s) ~ exponential(1)", {}, "5 elements(.|\n)*ulam"),
        ("y ~ normal(a, s); c(a, s) ~ flat()", {"points": 10_000}, "cells(.|\n)*ulam"),
        ("y ~ normal(a + b, 1); c(a, b) ~ flat()", {}, "not identified"),
        ("y ~ normal(y*b, s); b ~ normal(0, 1); s ~ exponential(1)", {}, "'s' nears a bound"),
        ("y ~ normal(0, sigma); sigma ~ flat()", {"axes": {"sigam": [1]}}, "Did you mean 'sigma'"),
        ("y ~ normal(0, s); s ~ flat()", {"axes": [1, 2]}, "must map names"),
        ("y ~ normal(0, s); s ~ flat()", {"axes": {"s": [1, np.nan]}}, "finite numbers"),
        ("y ~ normal(0, s); s ~ flat()", {"axes": {"s": [-2, -1]}}, "zero at every point"),
        ("y ~ normal(p, 1); p ~ beta(0.5, 0.5)", {"axes": {"p": [0, 0.5]}}, "infinite at a point"),
    ],
)
def test_grid_refusals(text, options, words):
    with pytest.raises(qp.QuappyError, match=words):
        qp.grid(text, {"y": Y}, **options)


def test_grid_refuses_a_ridge_that_it_cannot_resolve():
    with pytest.raises(qp.FitError, match="Centre the predictors"):
        qp.grid("y ~ normal(a + b*year, 1); c(a, b) ~ flat()", {"y": Y, "year": range(2000, 2010)})


def test_refine_reports_its_quality_and_evidence():
    refined = qp.refine(qp.quap(COIN, {"k": 6, "n": 9}))
    assert refined.k < 0.5 and refined.ess > 4000
    assert refined.log_evidence == pytest.approx(-math.log(10), abs=1e-3)
    assert qp.refine(refined) is refined


def test_refine_refusals():
    with pytest.raises(qp.QuappyError, match="by grid is none"):
        qp.refine(qp.grid(COIN, {"k": 6, "n": 9}))


def test_check_measures_the_bioassay_slope():
    verdict = qp.check(qp.quap(BIOASSAY, DOSES))
    assert not verdict.ok and "qp.refine" in repr(verdict)
    assert verdict.table.loc["b", "shift"] == pytest.approx(-0.67, abs=0.03)
    assert qp.check(qp.quap("y ~ normal(mu, 3); mu ~ flat()", {"y": Y})).ok


SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "g": range(8)}


@needs_extra
def test_nuts_samples_a_centred_model_as_it_stands():
    centred = "y ~ normal(theta[g], se); theta[g] ~ normal(mu, tau); mu ~ normal(0, 5); tau ~ half_cauchy(5)"
    # posteriordb's reference has 3.60 ± 3.2.
    assert qp.nuts(centred, SCHOOLS, chains=1, draws=600, seed=1).coef["tau"] == pytest.approx(3.6, abs=0.6)


@needs_extra
def test_nuts_from_a_start_with_no_slope():
    posterior = qp.nuts("y ~ laplace(mu, 1); mu ~ laplace(0, 1)", {"y": [5, 9, -1]}, chains=1, draws=400, seed=1)
    assert posterior.coef["mu"] == pytest.approx(2.5, abs=0.6)


@needs_extra
def test_nuts_refuses_chains_that_disagree():
    with pytest.raises(qp.FitError, match="disagree about 'mu'") as caught:
        qp.nuts("y ~ student_t(9, mu, 0.3); mu ~ normal(0, 10)", {"y": [-30, 30]}, chains=4, draws=100, seed=1)
    assert qp.precis(caught.value.posterior).loc["mu", "rhat"] > 1.2


@needs_extra
def test_nuts_with_many_labels_and_a_seed():
    given = ("y ~ normal(a[g] + b, 1); c(a, b) ~ normal(0, 1)", {"y": np.arange(120) % 5, "g": range(120)})
    first, second = (qp.nuts(*given, chains=1, draws=300, seed=3) for _ in range(2))
    assert first.coef.equals(second.coef) and first.divergences == 0
    assert first.coef["b"] == pytest.approx(2 * 60 / 61, abs=0.04)


@needs_extra
def test_nuts_refuses_an_improper_posterior():
    with pytest.raises(qp.FitError, match="not identified"):
        qp.nuts("y ~ normal(a + b, 1); c(a, b) ~ flat()", {"y": Y})


def test_nuts_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(qp.QuappyError, match=r"quappy\[mcmc\]"):
        qp.nuts(COIN, {"k": 6, "n": 9})


def normal_sample(mu, sigma):
    return -len(Y) * math.log(sigma) - np.square(Y - mu).sum() / (2 * sigma**2)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_function_in_any_units(unit):
    fit = qp.quap_function(lambda mu, sigma: normal_sample(mu / unit, sigma / unit), {"mu": 0, "sigma": unit})
    assert_allclose(fit.coef / unit, [Y.mean(), Y.std()], rtol=1e-5)
    assert_allclose(np.sqrt(np.diag(fit.vcov)) / unit, Y.std() / np.sqrt([10, 20]), rtol=1e-3)


def test_function_of_an_array():
    exact = stats.multivariate_normal([1, -2], [[2, 0.9], [0.9, 0.5]])
    fit = qp.quap_function(lambda w: exact.logpdf(w), {"w": [0, 0]})
    assert list(fit.coef.index) == ["w[1]", "w[2]"]
    assert_allclose(fit.vcov, exact.cov, rtol=1e-6)
    assert fit.log_evidence == pytest.approx(0, abs=1e-6)


def test_function_draws_have_a_density():
    fit = qp.quap_function(normal_sample, {"mu": 0, "sigma": 1})
    assert pickle.loads(pickle.dumps(fit)).coef.equals(fit.coef)
    with pytest.warns(qp.QuappyWarning, match="'p' would end where"):
        coin = qp.quap_function(lambda p: np.log(p) + 5 * np.log1p(-p), {"p": 0.5})
    assert qp.draws(coin, "p", 500).min() > 0
    assert qp.refine(coin).coef["p"] == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize(
    ("function", "start", "words"),
    [
        (normal_sample, {"mu": 0, "sigma": -1}, "at the start values"),
        (normal_sample, {}, "a start value for each"),
        (lambda x: Y - x, {"x": 0}, "one number"),
        (lambda a, b: -((a + b) ** 2), {"a": 0, "b": 1}, "'a' and 'b'"),
        (lambda a: -np.exp(-a), {"a": 0}, "'a'"),
    ],
)
def test_function_refusals(function, start, words):
    with pytest.raises(qp.QuappyError, match=words):
        qp.quap_function(function, start)


def test_a_function_has_no_data():
    fit = qp.quap_function(normal_sample, {"mu": 0, "sigma": 1})
    for call in (lambda: fit.refit({}), lambda: fit.log_likelihood):
        with pytest.raises(qp.QuappyError, match="Python function"):
            call()


def test_function_with_a_kink():
    with pytest.warns(qp.QuappyWarning, match="not the bell curve"):
        fit = qp.quap_function(lambda m: -abs(m) - m * m / 2, {"m": 1})
    half = stats.truncnorm(1, np.inf, loc=-1)
    assert fit.vcov.loc["m", "m"] == pytest.approx(half.moment(2), rel=0.05)


def test_function_with_a_second_mode():
    with pytest.warns(qp.QuappyWarning, match="another mode"):
        fit = qp.quap_function(lambda x: np.logaddexp(-((x - 1) ** 2) / 0.5, 1 - (x - 9) ** 2 / 0.5), {"x": 0})
    assert (qp.draws(fit, "x") > 5).mean() == pytest.approx(special.expit(1), abs=0.02)


def test_grid_under_a_prior_with_half_its_mass_below_the_smallest_float():
    posterior = qp.grid("k ~ poisson(r); r ~ gamma(0.001, 0.001)", {"k": [0, 0, 0]})
    exact = stats.gamma(0.001, scale=1 / 3.001)
    assert_allclose(qp.precis(posterior).iloc[0, :2], [exact.mean(), exact.std()], rtol=0.03)


def test_a_tail_with_no_variance_is_reported():
    text, data = "m ~ cauchy(0, 1); y ~ normal(m, 1e9)", {"y": [1, 2]}
    with pytest.warns(qp.QuappyWarning, match="no grid can hold"):
        qp.grid(text, data)


def test_grid_where_the_log_density_is_huge():
    assert qp.grid("y ~ normal(m, 1); m ~ normal(1e6, 1e-6)", {"y": 0}).coef["m"] == pytest.approx(1e6, abs=1e-5)
