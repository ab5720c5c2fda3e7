"""Models that mix several forms, each against a density that is written out with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.integrate import solve_ivp
from scipy.stats import norm

import quappy as qp

ROWS = 60
rng = np.random.default_rng(19)
G = np.arange(ROWS) % 6
T = np.arange(ROWS) // 6
X = rng.normal(size=ROWS)
SIGNAL = rng.normal(0, 0.7, 6)[G] + 0.5 * X + np.sin(T / 2)
DATA = pd.DataFrame(
    {
        "g": G,
        "t": T,
        "late": T > 4,
        "x": X,
        "dose": np.arange(ROWS) // 15,
        "y": SIGNAL + rng.normal(0, 0.5, ROWS),
        "k": rng.poisson(np.exp(1 + SIGNAL / 2)) * (rng.random(ROWS) > 0.3),
        "days": rng.weibull(1.5, ROWS) * np.exp(SIGNAL / 2),
        "flag": rng.random(ROWS) < 0.3,
        "n": rng.integers(1, 4, ROWS),
        "gappy": np.where(np.arange(ROWS) % 13 == 4, np.nan, X),
        "level": 5 * np.exp(-0.2 * T * (1 + G / 10) + rng.normal(0, 0.1, ROWS)),
    }
)
Y, K, DAYS, FLAG, N, DOSE, LEVEL = (DATA[name].to_numpy() for name in ("y", "k", "days", "flag", "n", "dose", "level"))
DISTANCE = np.abs(np.subtract.outer(np.arange(6.0), np.arange(6.0)))


def ar1(e, rho, sigma):
    return norm.logpdf(e[0], 0, sigma / np.sqrt(1 - rho**2)) + norm.logpdf(e[1:], rho * e[:-1], sigma).sum()


def censored_lifetimes_with_an_autoregression(b, rho, s, shape, e):
    """days ~ censored(weibull(shape, exp(b*x + e[t])), right=flag)
    e[t] ~ ar1(rho, s); rho ~ uniform(-1, 1); b ~ normal(0, 1); c(s, shape) ~ exponential(1)"""
    life = stats.weibull_min(shape, scale=np.exp(b * X + e[T]))
    rows = np.where(FLAG, life.logsf(DAYS), life.logpdf(DAYS))
    return rows.sum() + ar1(e, rho, s) - np.log(2) + norm.logpdf(b) - s - shape


def weighted_extra_zeros_with_a_monotonic_dose(a, b, p, delta):
    """k ~ weighted(zero_inflated(p, poisson(exp(a + b*monotonic(dose, delta)))), n)
    delta ~ dirichlet(3); p ~ beta(2, 2); c(a, b) ~ normal(0, 1)"""
    rate = np.exp(a + b * np.append(0, delta.cumsum())[DOSE])
    rows = np.log(p * (K == 0) + (1 - p) * stats.poisson.pmf(K, rate))
    priors = stats.dirichlet.logpdf(delta, [3] * 3) + stats.beta.logpdf(p, 2, 2) + norm.logpdf([a, b]).sum()
    return N @ rows + priors


def two_families_on_different_rows_share_effects(a, tau, s, u):
    """y | flag ~ student_t(4, a + u[g], s)
    k | flag == 0 ~ hurdle(0.3, poisson(exp(1 + u[g])))
    u[g] ~ normal(0, tau); a ~ normal(0, 1); c(tau, s) ~ exponential(1)"""
    rate = np.exp(1 + u[G])
    counts = np.where(K == 0, np.log(0.3), np.log(0.7) + stats.poisson.logpmf(K, rate) - np.log1p(-np.exp(-rate)))
    rows = np.where(FLAG, stats.t.logpdf(Y, 4, a + u[G], s), counts)
    return rows.sum() + norm.logpdf(u, 0, tau).sum() + norm.logpdf(a) - tau - s


def an_imputed_predictor_of_a_truncated_outcome(a, b, s, gappy_impute):
    """days ~ truncated(normal(a + b*gappy, s), lower=0)
    gappy ~ normal(0, 1); c(a, b) ~ normal(0, 1); s ~ exponential(1)"""
    x = DATA["gappy"].to_numpy().copy()
    x[np.isnan(x)] = gappy_impute
    rows = norm.logpdf(DAYS, a + b * x, s) - norm.logsf(0, a + b * x, s)
    return rows.sum() + norm.logpdf([*x, a, b]).sum() - s


def outliers_beside_a_covariance_over_labels(b, eta, s, u):
    """y ~ mixture(0.9, normal(mu, s), normal(mu, 5*s)); mu = u[g] + b*x
    u[g] ~ multi_normal(0, cov_GPL1(D, eta, 0.5, 0.01)); b ~ normal(0, 1); c(eta, s) ~ exponential(1)"""
    mu = u[G] + b * X
    rows = np.log(0.9 * norm.pdf(Y, mu, s) + 0.1 * norm.pdf(Y, mu, 5 * s))
    covariance = eta * np.exp(-0.5 * DISTANCE) + 0.01 * np.eye(6)
    return rows.sum() + stats.multivariate_normal.logpdf(u, None, covariance) + norm.logpdf(b) - eta - s


def a_censored_reading_of_a_differential_equation(r, s):
    """level ~ censored(lognormal(log(C), s), left=flag)
    d(C)/d(t) = -r*C/(1 + C/10); C(0) = 5; c(r, s) ~ exponential(1)"""
    states = solve_ivp(lambda _, c: -r * c / (1 + c / 10), (0, 9), [5], t_eval=range(10), rtol=1e-11, atol=1e-12).y[0]
    reading = stats.lognorm(s, scale=states[T])
    return np.where(FLAG, reading.logcdf(LEVEL), reading.logpdf(LEVEL)).sum() - r - s


def a_custom_density_with_terms_and_a_group_mean(w, b, s):
    """y ~ custom(log_mix(0.8, normal_lpdf(!Y | mu, s), normal_lpdf(!Y | 0, 3)))
    mu = terms(x + t) @ w + b*mean(x, by=g); c(w, b) ~ normal(0, 1); s ~ exponential(1)"""
    mu = w[0] * X + w[1] * T + b * DATA.groupby("g")["x"].transform("mean").to_numpy()
    rows = np.log(0.8 * norm.pdf(Y, mu, s) + 0.2 * norm.pdf(Y, 0, 3))
    return rows.sum() + norm.logpdf([*w, b]).sum() - s


def a_shifted_reaction_time(a, shift):
    """days ~ custom(ifelse(flag, lognormal_lccdf(days - shift | a, 1), lognormal_lpdf(days - shift | a, 1)))
    a ~ normal(0, 1); shift ~ normal(0, 0.1)"""
    time = stats.lognorm(1, loc=shift, scale=np.exp(a))
    rows = np.where(FLAG, time.logsf(DATA["days"]), time.logpdf(DATA["days"]))
    return rows.sum() + norm.logpdf(a) + norm.logpdf(shift, 0, 0.1)


def panel_series_under_an_interval(rho, s, e):
    """y ~ censored(normal(e[g, t], 0.5), until=y + n/4)
    e[g, t] ~ ar1(rho, s); rho ~ uniform(0, 1); s ~ exponential(1)"""
    e = e.reshape(6, 10)
    rows = np.log(norm.cdf(Y + N / 4, e[G, T], 0.5) - norm.cdf(Y, e[G, T], 0.5))
    return rows.sum() + sum(ar1(series, rho, s) for series in e) - s


def an_effect_for_each_row_with_a_truncated_prior(a, tau, u):
    """k ~ zero_inflated(0.3, poisson(exp(a + u[i])))
    u[i] ~ normal(0, tau); tau ~ truncated(normal(0.5, 0.3), lower=0.2, upper=2); a ~ normal(1, 1)"""
    rows = np.log(0.3 * (K == 0) + 0.7 * stats.poisson.pmf(K, np.exp(a + u)))
    priors = stats.truncnorm.logpdf(tau, -1, 5, 0.5, 0.3) + norm.logpdf(a, 1)
    return rows.sum() + norm.logpdf(u, 0, tau).sum() + priors


def weighted_outcomes_with_correlated_treatments(v, tau, Rho):
    """flag ~ weighted(bernoulli(inv_logit(v[g, late])), n)
    v[g, late] ~ multi_normal(0, Rho, tau); Rho ~ lkj_corr(1); tau ~ exponential(1)"""
    v = v.reshape(6, 2)
    rows = stats.bernoulli.logpmf(FLAG, special.expit(v[G, (T > 4).astype(int)]))
    covariance = np.outer(tau, tau) * [[1, Rho], [Rho, 1]]
    return N @ rows + stats.multivariate_normal.logpdf(v, None, covariance).sum() - np.log(2) - tau.sum()


DENSITIES = [
    censored_lifetimes_with_an_autoregression,
    weighted_extra_zeros_with_a_monotonic_dose,
    two_families_on_different_rows_share_effects,
    an_imputed_predictor_of_a_truncated_outcome,
    outliers_beside_a_covariance_over_labels,
    a_censored_reading_of_a_differential_equation,
    a_custom_density_with_terms_and_a_group_mean,
    a_shifted_reaction_time,
    panel_series_under_an_interval,
    an_effect_for_each_row_with_a_truncated_prior,
    weighted_outcomes_with_correlated_treatments,
]


def fit_of(density, fit=qp.quap, **options):
    text = density.__doc__
    constants = {"D": DISTANCE} if "cov_" in text else None
    return fit(text, DATA, constants=constants, missing="impute", **options)


@pytest.mark.parametrize("density", DENSITIES)
def test_the_log_posterior_is_the_written_one(density):
    fit = fit_of(density, method="nested")
    by_name = fit.mode.groupby(fit.mode.index.str.partition("[").get_level_values(0))
    values = {name: np.squeeze(elements.to_numpy())[()] for name, elements in by_name}
    assert fit.log_posterior == pytest.approx(density(**values), abs=1e-4)
