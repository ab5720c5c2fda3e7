"""Rows that importance sampling cannot score, against exact leave-one-out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.analysis.leave_one_out import _log_mass_ratio
from quappy.posterior.second_opinions import with_chains
from quappy.predictive.observations import observations_of
from quappy.predictive.rows import Rows

RNG = np.random.default_rng(3)
OUTLYING = np.append(RNG.normal(size=59), 8)


def given_the_others(y, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / precision.diagonal(), 0, precision.diagonal() ** -0.5)


def left_out(fit, **options):
    table = qp.PSIS(fit, pointwise=True, **options)
    assert table["k"].max() > 0.7
    return table["PSIS"] / -2


@pytest.mark.parametrize("effect", ["u[g], 0.3); u[g] ~ normal(m, 2)", "m + 2*u[g], 0.3); u[g] ~ normal(0, 1)"])
def test_an_effect_that_one_or_two_rows_have(effect):
    g = np.arange(45) % 30
    y = RNG.normal(0, 2, 30)[g] + RNG.normal(0, 0.3, 45)
    exact = given_the_others(y, 1 + 4 * (g[:, None] == g) + 0.09 * np.eye(45))
    fit = qp.quap(f"y ~ normal({effect}; m ~ normal(0, 1)", {"y": y, "g": g}, method="laplace")
    assert_allclose(left_out(fit), exact, atol=0.03)


def test_a_bounded_effect_for_each_row():
    k = RNG.negative_binomial(2, 0.1, 150) + 1
    fit = qp.quap("k ~ poisson(u[row]); u[row] ~ gamma(2, 1/9)", {"k": k, "row": range(150)}, method="laplace")
    assert_allclose(left_out(fit, n=100), stats.nbinom.logpmf(k, 2, 0.1), atol=1e-3)


@pytest.mark.parametrize("method", ["quap", "ulam"])
def test_an_outlier_is_scored_by_refitting(method):
    others = OUTLYING[:-1]
    exact = stats.t.logpdf(8, 58, others.mean(), others.std(ddof=1) * np.sqrt(1 + 1 / 59))
    fit = getattr(qp, method)("y ~ normal(m, exp(l)); c(m, l) ~ flat()", {"y": OUTLYING})
    assert left_out(fit).iloc[-1] == pytest.approx(exact, abs=0.15)


def test_a_refit_keeps_the_other_outcomes_of_the_row():
    x = np.append(RNG.normal(size=19), 30)
    rows = pd.DataFrame({"x": x, "y": x + RNG.normal(size=20), "z": x + RNG.normal(size=20)})
    fit = qp.quap("y ~ normal(b*x, 1); z ~ normal(b*x, 4); b ~ flat()", rows)
    precision = x[:-1] @ x[:-1] + x @ x / 16
    slope = (x[:-1] @ rows.y[:-1] + x @ rows.z / 16) / precision
    exact = stats.norm.logpdf(rows.y[19], 30 * slope, np.sqrt(1 + 900 / precision))
    assert left_out(fit, var="y")[19] == pytest.approx(exact)


def test_a_refit_keeps_imputing():
    x = np.append(RNG.normal(size=29), np.nan)
    rows = pd.DataFrame({"x": x, "y": np.append(x[:-1] + RNG.normal(0, 0.3, 29), 2)})
    fit = qp.quap("y ~ normal(a + x, 0.3); x ~ normal(0, 1); a ~ flat()", rows, missing="impute")
    exact = stats.norm.logpdf(2, (rows.y - x).mean(), np.sqrt(1 + 0.09 * 30 / 29))
    assert left_out(fit)[29] == pytest.approx(exact, abs=0.1)


def test_a_field_is_integrated_out(monkeypatch):
    monkeypatch.setattr("quappy.analysis.leave_one_out.can_leave_out", lambda observations: False)
    t = np.arange(8)
    centring = np.eye(8) - 1 / 8
    covariance = 4 + centring @ np.minimum.outer(t, t) @ centring + 0.09 * np.eye(8)
    y = np.random.default_rng(0).multivariate_normal(np.zeros(8), covariance, method="cholesky")
    fit = qp.quap("y ~ normal(a + u[t], 0.3); u[t] ~ random_walk(1); a ~ normal(0, 2)", {"y": y, "t": t})
    assert_allclose(left_out(fit), given_the_others(y, covariance), atol=0.1)


def test_imputed_amounts_are_integrated_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = x + rng.normal(0, 0.2, 80)
    is_gap = np.arange(80) % 2 == 0
    rows = {"y": y, "x": np.where(is_gap, np.nan, x)}
    fit = qp.quap("y ~ normal(a + x, 0.2); x ~ normal(0, 1); a ~ normal(0, 1e-4)", rows, missing="impute")
    exact = np.where(is_gap, stats.norm.logpdf(y, 0, np.sqrt(1.04)), stats.norm.logpdf(y, x, 0.2))
    assert_allclose(left_out(fit), exact, atol=1e-3)


def test_an_imputed_category_has_not_seen_the_row_that_it_predicts():
    rows = {"y": [0.3, 8.5, -1, 7, 9], "z": [0, 1, 1, 0.5, 0], "b": [0, 1, np.nan, np.nan, np.nan]}
    text = "y ~ normal(a + 8*b, 1); z ~ normal(a + b, 1); b ~ bernoulli(0.3); a ~ normal(0, 1e-4)"
    fit = qp.quap(text, rows, missing="impute")
    y, z = (np.array(rows[name])[2:, None] for name in "yz")
    chances = special.softmax(np.log([0.7, 0.3]) + stats.norm.logpdf(z, [0, 1]), axis=1)
    exact = np.log((chances * stats.norm.pdf(y, [0, 8])).sum(axis=1))
    assert_allclose(qp.PSIS(fit, var="y", pointwise=True)["PSIS"][2:] / -2, exact, atol=1e-3)


def test_weighted_rows_sum_their_gaps_out():
    y, z, w, v = np.array([[0.3, 2.5, -1, 1.2, 2], [0, 1, 1, 0.5, 0], [1, 1, 3, 0.5, 1], [1, 1, 2, 1, 4]])[..., None]
    rows = {"y": y[:, 0], "z": z[:, 0], "w": w[:, 0], "v": v[:, 0], "b": [0, 1, np.nan, np.nan, np.nan]}
    text = "y ~ weighted(normal(a + 2*b, 1), w); z ~ weighted(normal(a + b, 1), v); b ~ bernoulli(0.3)"
    fit = qp.quap(f"{text}; a ~ normal(0, 1e-4)", rows, missing="impute")
    others, own = [0.7, 0.3] * stats.norm.pdf(z, [0, 1]) ** v, stats.norm.pdf(y, [0, 2])
    ratios = (others * own**w).sum(axis=1) / (others * own ** np.maximum(w - 1, 0)).sum(axis=1)
    exact = np.maximum(w[:, 0], 1) * np.log(ratios)
    assert_allclose(qp.PSIS(fit, var="y", pointwise=True)["PSIS"][2:] / -2, exact[2:], atol=1e-3)


def test_an_effect_is_not_integrated_beside_a_summed_gap():
    rows = {"y": [0.3, 8.5, -1, 7, 9], "z": 5 * [0], "b": [0, 1, 0, 1, np.nan], "row": range(5)}
    text = "y ~ normal(u[row] + 8*b, 0.1); z ~ normal(u[row], 100); b ~ bernoulli(0.3); u[row] ~ normal(0, 1)"
    fit = qp.quap(text, rows, missing="impute", method="laplace")
    with pytest.warns(qp.QuappyWarning, match="in row 4 "):
        scores = left_out(fit, var=["y", "z"]) - stats.norm.logpdf(0, 0, 100)
    assert_allclose(scores[:4], stats.norm.logpdf([0.3, 0.5, -1, -1], 0, np.sqrt(1.01)), atol=1e-3)


def test_a_line_through_a_bounded_parameter(monkeypatch):
    monkeypatch.setattr("quappy.analysis.leave_one_out.can_leave_out", lambda observations: False)
    fit = qp.ulam("y ~ exponential(rate); rate ~ gamma(2, 1)", {"y": [0.5, 1, 1.5, 90]})
    assert left_out(fit)[3] == pytest.approx(stats.lomax.logpdf(90, 5, scale=4), abs=0.01)


def test_a_refit_takes_out_the_whole_of_a_light_row():
    rows = {"y": [1, 2, 70], "x": [1, 1, 30], "w": [1, 1, 0.5]}
    fit = qp.quap("y ~ weighted(normal(b*x, 1), w); b ~ flat()", rows)
    # The root of a normal density is one with twice the variance, times a constant.
    exact = stats.norm.logpdf(70, 30 * 1.5, np.sqrt(2 + 900 / 2)) + np.log(8 * np.pi) / 4
    assert left_out(fit)[2] == pytest.approx(exact)


def test_a_row_without_which_there_is_no_posterior_is_named():
    fit = qp.quap("y ~ normal(a + b*x, 1); c(a, b) ~ flat()", pd.DataFrame({"x": [0, 0, 0, 1], "y": 1}, list("pqrs")))
    with pytest.warns(qp.QuappyWarning, match="(?s)row 's' of 'lone'.*proper priors") as caught:
        qp.compare({"lone": fit}, qp.PSIS)
    assert len(caught) == 1


def test_compare_says_when_waic_misleads():
    rows = {"y": RNG.normal(0, 2, 40), "row": range(40)}
    fits = {
        "plain": qp.quap("y ~ normal(m, sqrt(4.25)); m ~ normal(0, 1)", rows),
        "latent": qp.quap("y ~ normal(u[row], 0.5); u[row] ~ normal(m, 2); m ~ normal(0, 1)", rows, method="laplace"),
    }
    with pytest.warns(qp.QuappyWarning, match="(?s)flatters 'latent'.*PSIS"):
        qp.compare(fits)
    assert qp.compare(fits, qp.PSIS)["dPSIS"].max() < 0.5


def test_waic_does_not_advise_psis_where_that_fails_too(monkeypatch):
    monkeypatch.setattr("quappy.analysis.leave_one_out.can_leave_out", lambda observations: False)
    monkeypatch.setattr("quappy.analysis.leave_one_out._MOST_LINE_COST", 0)
    rows = {"y": np.random.default_rng(0).normal(0, 2, 30), "row": range(30)}
    fits = {
        "plain": qp.quap("y ~ normal(m, 2); m ~ normal(0, 1)", rows),
        "latent": qp.quap("y ~ normal(u[row] + v[row], 0.1); c(u, v)[row] ~ normal(0, 1.4)", rows, method="laplace"),
    }
    monkeypatch.setattr("quappy.analysis.leave_one_out.own_effects", lambda observations, model: [])
    for func in (qp.WAIC, qp.PSIS):
        with pytest.warns(qp.QuappyWarning, match="(?s)PSIS is unreliable.*Cross-validate"):
            qp.compare(fits, func)


def test_a_refit_by_chains(monkeypatch):
    monkeypatch.setattr("quappy.analysis.leave_one_out._MOST_LINE_COST", 0)
    text = "y ~ normal(a + b*x, 1); c(a, b) ~ normal(0, 10)"
    x = np.append(np.linspace(-1, 1, 9), 4)
    y = np.append(np.ones(9), 7)
    fit = with_chains(qp.ulam(text, {"x": x, "y": y}))
    exact = given_the_others(y, 100 + 100 * np.outer(x, x) + np.eye(10))
    assert left_out(fit)[9] == pytest.approx(exact[9], abs=0.4)


def test_the_bridge_between_fits_whose_masses_do_not_compare():
    text = "y ~ normal(m, 1); m ~ flat()"
    whole, without = qp.ulam(text, {"y": [0, 3]}), qp.quap(text, {"y": [0]})
    bridged = _log_mass_ratio(whole, without, observations_of(Rows(whole.model), None), 1, 1, 10_000, None)
    assert bridged == pytest.approx(stats.norm.logpdf(3, 0, np.sqrt(2)), abs=0.06)


def test_waic_takes_better_draws_than_a_distorted_bell_curve(book_data):
    frogs = book_data("reedfrogs").assign(tank=range(48))
    fit = qp.quap("surv ~ binomial(density, inv_logit(a[tank])); a ~ normal(0, 1.5)", frogs, method="laplace")
    a = np.linspace(-9, 9, 600)[:, None]
    log_lik = stats.binom.logpmf(frogs["surv"], frogs["density"], special.expit(a))
    weights = special.softmax(log_lik + stats.norm.logpdf(a, 0, 1.5), axis=0)
    variance = (weights * log_lik**2).sum(axis=0) - (weights * log_lik).sum(axis=0) ** 2
    exact = -2 * (special.logsumexp(log_lik, axis=0, b=weights) - variance).sum()
    assert qp.WAIC(fit)["WAIC"] == pytest.approx(exact, abs=3)
