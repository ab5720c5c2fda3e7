"""The mode and the curvature, against closed forms and independent optimisers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import quappy as qp

RNG = np.random.default_rng(11)
X = RNG.uniform(0.3, 10, 120)
NOISE = RNG.normal(size=120)
LOGINS = {"attempts": [1, 3, 5, 10, 20], "accounts": [200, 150, 80, 40, 15], "attacks": [2, 8, 18, 25, 14]}
LOGISTIC = "attacks ~ binomial(accounts, p); logit(p) = a + b*attempts; c(a, b) ~ flat()"
LINE = "y ~ normal(a + b*x, sigma); c(a, b) ~ normal(0, 10); sigma ~ exponential(1)"


def numerical_covariance(log_density, point, scale):
    steps = 1e-2 * np.diag(scale)
    signs = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
    second = [[sum(w * log_density(point + s * a + t * b) for s, t, w in signs) for a in steps] for b in steps]
    return np.linalg.inv(-np.array(second) / 4 / np.outer(1e-2 * scale, 1e-2 * scale))


def test_conjugate_regression():
    design, y = np.column_stack([np.ones(120), X]), 3 - 0.5 * X + 2 * NOISE
    fit = qp.quap("y ~ normal(a + b*x, 2); c(a, b) ~ normal(1, 0.5)", {"x": X, "y": y})
    covariance = np.linalg.inv(design.T @ design / 4 + np.eye(2) / 0.25)
    mean = covariance @ (design.T @ y / 4 + 1 / 0.25)
    assert_allclose(fit.coef, mean)
    assert_allclose(fit.vcov, covariance)
    assert_allclose(fit.corr.loc["a", "b"], covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
    assert fit.log_likelihood == pytest.approx(stats.norm.logpdf(y, design @ mean, 2).sum())
    assert fit.log_posterior == pytest.approx(fit.log_likelihood + stats.norm.logpdf(mean, 1, 0.5).sum())
    marginal = stats.multivariate_normal(design.sum(axis=1), 4 * np.eye(120) + 0.25 * design @ design.T)
    assert fit.log_evidence == pytest.approx(marginal.logpdf(y))


# text, outcome, the log-posterior by scipy.stats, and the simulation's truth as the optimiser's start
WILD = {
    "decay": (
        "y ~ normal(A*exp(-k*x) + B, s); c(A, B) ~ normal(0, 1000); k ~ exponential(0.1); s ~ uniform(0, 500)",
        300 * np.exp(-0.6 * X) + 40 + 5 * NOISE,
        lambda y, A, B, k, s: stats.norm.logpdf(y, A * np.exp(-k * X) + B, s).sum() - (A**2 + B**2) / 2e6 - 0.1 * k,
        [300, 40, 0.6, 5],
    ),
    "sigmoid_under_flat_priors": (
        "y ~ normal(A*inv_logit(k*(x - m)), s); c(A, k, m) ~ flat(); s ~ flat()",
        2e4 * special.expit(1.5 * (X - 6)) + 400 * NOISE,
        lambda y, A, k, m, s: stats.norm.logpdf(y, A * special.expit(k * (X - m)), s).sum(),
        [2e4, 1.5, 6, 400],
    ),
    "bump_on_a_plateau": (
        "y ~ normal(A*exp(-(k*(x - m))^2) + B, s); c(A, k, m, B, s) ~ uniform(0, 5000)",
        8 * np.exp(-((0.7 * (X - 4)) ** 2)) + 2 + 0.3 * NOISE,
        lambda y, A, k, m, B, s: stats.norm.logpdf(y, A * np.exp(-((k * (X - m)) ** 2)) + B, s).sum(),
        [8, 0.7, 4, 2, 0.3],
    ),
    "power_through_zero": (
        "y ~ normal((k*(x > 1)*x)^h, s); c(k, h, s) ~ exponential(1)",
        (2 * (X > 1) * X) ** 0.6 + 0.2 * NOISE,
        lambda y, k, h, s: stats.norm.logpdf(y, (k * (X > 1) * X) ** h, s).sum() - k - h - s,
        [2, 0.6, 0.2],
    ),
    "scale_with_its_own_line": (
        "y ~ normal(a, s); log(s) = u + v*x; c(a, u, v) ~ normal(0, 5)",
        1 + np.exp(-1 + 0.3 * X) * NOISE,
        lambda y, a, u, v: stats.norm.logpdf(y, a, np.exp(u + v * X)).sum() - (a**2 + u**2 + v**2) / 50,
        [1, -1, 0.3],
    ),
    "heavy_tails": (
        "y ~ student_t(2, a + b*x, s); c(a, b) ~ cauchy(0, 5); s ~ exponential(1)",
        2 * X + NOISE + 60 * (np.arange(120) < 8),
        lambda y, a, b, s: stats.t.logpdf(y, 2, a + b * X, s).sum() + stats.cauchy.logpdf([a, b], 0, 5).sum() - s,
        [0, 2, 1],
    ),
    "positive_coefficients": (
        "y ~ normal(a + b*x, s); c(a, b) ~ lognormal(0, 2); s ~ exponential(1)",
        5 + 2 * X + NOISE,
        lambda y, a, b, s: stats.norm.logpdf(y, a + b * X, s).sum() + stats.lognorm.logpdf([a, b], 2).sum() - s,
        [5, 2, 1],
    ),
    "hinge": (
        "y ~ normal(a + b*pmax(x - k, 0), s); c(a, b) ~ flat(); k ~ uniform(0, 10); s ~ flat()",
        1 + 2 * np.maximum(X - 4, 0) + 0.3 * NOISE,
        lambda y, a, b, k, s: stats.norm.logpdf(y, a + b * np.maximum(X - k, 0), s).sum(),
        [1, 2, 4, 0.3],
    ),
    "prior_far_from_the_data": (
        "y ~ normal(a, s); a ~ normal(178, 0.1); s ~ uniform(0, 50)",
        154 + 7 * NOISE,
        lambda y, a, s: stats.norm.logpdf(y, a, s).sum() + stats.norm.logpdf(a, 178, 0.1),
        [178, 25],
    ),
}


@pytest.mark.parametrize("name", WILD)
def test_wild_models_need_no_start(name):
    text, y, log_density, truth = WILD[name]
    fit = qp.quap(text, {"x": X, "y": y})
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 5000}
    with np.errstate(all="ignore"):
        mode = optimize.minimize(lambda v: -log_density(y, *v), truth, method="Nelder-Mead", options=options).x
    sd = np.sqrt(np.diag(fit.vcov))
    assert_allclose((fit.mode - mode) / sd, 0, atol=1e-3)
    assert_allclose(sd, np.sqrt(np.diag(numerical_covariance(lambda v: log_density(y, *v), mode, sd))), rtol=5e-3)


def test_raw_cubic_in_years():
    years, y = np.arange(2001.0, 2041), np.sin(np.arange(40) / 9) + 0.1 * NOISE[:40]
    fit = qp.quap("y ~ normal(a + b*t + d*t^2 + e*t^3, 0.1); c(a, b, d, e) ~ flat()", {"t": years, "y": y})
    coefficients, covariance = np.polyfit(years - 2020, y, 3, cov="unscaled")
    assert fit.coef["e"] == pytest.approx(coefficients[0], rel=1e-4)
    assert fit.vcov.loc["e", "e"] == pytest.approx(0.01 * covariance[0, 0], rel=1e-3)


def test_timestamps():
    y = 0.4 * X + NOISE
    fit = qp.quap("y ~ normal(a + b*t, s); c(a, b, s) ~ flat()", {"t": 1.7e9 + 60 * X, "y": y})
    line = stats.linregress(60 * X, y)
    assert fit.coef["b"] == pytest.approx(line.slope, rel=1e-6)
    assert np.sqrt(fit.vcov.loc["b", "b"]) == pytest.approx(line.stderr * np.sqrt(118 / 120), rel=1e-4)


def test_a_spike_at_a_bound_does_not_outrank_the_mode():
    y = NOISE[:30]
    fit = qp.quap("y ~ normal(0, s); s ~ gamma(0.01, 0.01)", {"y": y})
    mode = optimize.brentq(lambda s: -30.99 / s + y @ y / s**3 - 0.01, 0.1, 5)
    assert fit.mode["s"] == pytest.approx(mode, rel=1e-5)


def test_ordered_cutpoints_are_the_cumulative_log_odds():
    fit = qp.quap("r ~ ordered_logistic(0, cut); cut ~ flat()", {"r": [1] * 20 + [2] * 50 + [3] * 30})
    assert_allclose(fit.coef, special.logit([0.2, 0.7]), atol=1e-6)
    assert_allclose(np.diag(fit.vcov), [1 / 16, 1 / 21], rtol=1e-4)


def test_correlated_outcomes():
    pair = np.column_stack([X + NOISE, X])
    text = "c(u, v) ~ multi_normal(c(a, b), Rho, tau); c(a, b, tau) ~ flat(); Rho ~ lkj_corr(1)"
    fit = qp.quap(text, {"u": pair[:, 0], "v": pair[:, 1]})
    assert_allclose(fit.mode, [*pair.mean(axis=0), *pair.std(axis=0), np.corrcoef(pair.T)[0, 1]], rtol=1e-5)


def test_refit_is_quap_on_the_new_data():
    text = "y ~ normal(a[g] + b*(x - shift), s); c(a, b) ~ normal(0, 10); s ~ exponential(1)"
    first = pd.DataFrame({"x": X, "y": X + NOISE, "g": np.arange(120) % 2})
    second = first.assign(g=np.arange(120) % 3, x=first.x.mask(first.index < 5))
    fit = qp.quap(text, first, constants={"shift": 4}, missing="drop")
    again, fresh = fit.refit(second), qp.quap(text, second.dropna(), constants={"shift": 4})
    assert (again.nobs, again.levels) == (115, {"g": [0, 1, 2]})
    assert_allclose(again.coef, fresh.coef)
    moved = fit.refit(first, constants={"shift": 5})
    assert moved.coef["a[0]"] == pytest.approx(fit.coef["a[0]"] + fit.coef["b"], abs=0.01)


def test_refit_keeps_a_matrix_that_was_a_constant():
    design = np.column_stack([np.ones(120), X])
    fit = qp.quap("y ~ normal(D @ w, 1); w ~ flat()", {"y": X}, constants={"D": design})
    assert_allclose(fit.refit({"y": 3 + 2 * X}).coef, [3, 2])


def test_a_start_value_gives_a_flat_prior_and_does_not_change_the_answer():
    text = LOGISTIC.replace("c(a, b) ~ flat()", "")
    assert_allclose(qp.quap(text, LOGINS, start={"a": 30, "b": -9}).coef, qp.quap(LOGISTIC, LOGINS).coef, rtol=1e-6)


@pytest.mark.parametrize("start", [{"w": [-1]}, {"w[1]": -1}, {"w": 1}])
def test_of_two_mirror_images_the_positive_one_is_kept_from_any_start(start):
    fit = qp.quap("y ~ normal(w[1]^2, 1); w ~ flat()", {"y": [4, 4, 4]}, start=start)
    assert fit.mode["w[1]"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": {"sigam": 1}}, "Did you mean 'sigma'"),
        ({"start": {"sigma": -1}}, "'sigma' is not allowed"),
        ({"start": {"a": [1, 2]}}, "must be one number"),
        ({"start": {"a": "one"}}, "must be a number"),
        ({"start": [1, 2]}, "must map names"),
        ({"method": "Laplace"}, "Did you mean 'laplace'"),
        ({"missing": "omit"}, "'raise', 'drop' and 'impute'"),
        ({"integrate": ["a"]}, "not a vector"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(qp.QuappyError, match=words):
        qp.quap(LINE, {"x": X, "y": NOISE}, **options)


def test_evidence_renormalises_a_prior_that_its_use_cuts():
    data = {"y": NOISE}
    cut, half = (qp.quap(f"y ~ normal(0, s); s ~ {prior}", data) for prior in ("cauchy(0, 2)", "half_cauchy(2)"))
    assert cut.log_evidence == pytest.approx(half.log_evidence)
    with pytest.raises(qp.ModelError, match="flat"):
        _ = qp.quap(LOGISTIC, LOGINS).log_evidence
