"""From text to predictions, mostly with fixed scales, so that plain Gaussian algebra gives the right answer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, sparse, stats

import quappy as qp
from quappy.fit.inputs import inputs_of
from quappy.fit.sampled import Sampler

RNG = np.random.default_rng(0)
T = np.array([0, 1, 2, 4, 5, 9, 10, 11])
Y = RNG.normal(size=len(T))
DATA = pd.DataFrame({"t": T, "y": Y})
NOISE = 0.25 * np.eye(len(T))
WALK = "y ~ normal(a + s[t], 0.5); s[t] ~ random_walk(0.7); a ~ flat()"


def conditioned(kernel, new, x=T, y=Y, noise=NOISE):
    new = np.asarray(new)
    gain = np.linalg.solve(kernel(x[:, None], x) + noise, kernel(x[:, None], new)).T
    return gain @ y, kernel(new[:, None], new) - gain @ kernel(x[:, None], new)


def assert_draws_match(draws, mean, covariance, tolerance=0.08):
    sds = np.sqrt(covariance.diagonal())
    assert_allclose((draws.mean(axis=0) - mean) / sds, 0, atol=tolerance)
    assert_allclose((np.cov(draws.T) - covariance) / np.outer(sds, sds), 0, atol=tolerance)


def rbf(a, b):
    return np.exp(-((a - b) ** 2) / 8)


SERIES = {
    WALK: lambda a, b: 1e6 + 0.49 * (np.minimum(a, b) + 5),
    "y ~ normal(e[t], 0.5); e[t] ~ ar1(-0.6, 0.8)": lambda a, b: (-0.6) ** np.abs(a - b),
    "y ~ normal(f, 0.5); f ~ gp(t, 1, 2)": rbf,
    'y ~ normal(f, 0.5); f ~ gp(t, 1, 2, kernel="matern12")': lambda a, b: np.exp(-np.abs(a - b) / 2),
}


@pytest.mark.parametrize("text", SERIES)
def test_link_is_joint_and_predict_takes_each_row_alone(text, tmp_path):
    new = [13, 2, 7, 6, -2, 14]
    mean, covariance = conditioned(SERIES[text], new)
    qp.quap(text, DATA).save(tmp_path / "fit.quap")
    fit = qp.load(tmp_path / "fit.quap")
    assert_draws_match(qp.link(fit, {"t": new}, n=4000), mean, covariance)
    table = qp.predict(fit, {"t": new}, n=4000)
    assert_allclose((table["upper"] - table["lower"]) / (2 * 1.598), np.sqrt(covariance.diagonal()), rtol=0.08)
    assert_allclose(qp.predict(fit, {"t": [14]}, n=4000).iloc[0], table.iloc[-1])


def test_many_new_points_of_a_process_are_still_joint():
    new = np.linspace(-3, 16, 600)
    draws = qp.link(qp.quap("y ~ normal(f, 0.5); f ~ gp(t, 1, 2)", DATA), {"t": new}, n=4000)
    assert_draws_match(draws[:, ::37], *conditioned(rbf, new[::37]))


def test_two_uses_of_a_field_share_one_path():
    data = DATA.assign(before=T[::-1])
    fit = qp.quap("y ~ normal(s[t] - s[before], 0.5); s[t] ~ random_walk(0.7)", data)
    new = {"t": [20], "before": [16]}
    assert qp.link(fit, new, n=4000).std() == pytest.approx(0.7 * 2, rel=0.05)
    assert np.ptp(qp.predict(fit, new, n=4000)[["lower", "upper"]].values) == pytest.approx(2 * 1.598 * 1.4, rel=0.07)


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2020-01-31", periods=16, freq="ME"),
        pd.date_range("2021-03-20 09:00", periods=16, freq="D", tz="Europe/Paris"),
        pd.date_range("2021-03-20 09:00", periods=16, freq="h", tz="Europe/Paris"),
        pd.period_range("2020-01-01", periods=16, freq="W"),
        pd.to_timedelta(12 * np.arange(-2, 14), "h"),
        pd.period_range("2020Q3", periods=16, freq="Q"),
    ],
)
def test_dates_count_in_their_own_steps(dates):
    by_date, by_number = qp.quap(WALK, DATA.assign(t=dates[T])), qp.quap(WALK, DATA)
    assert_allclose(by_date.coef, by_number.coef, atol=1e-9)
    assert_allclose(qp.link(by_date, {"t": dates[[3, 15]]}), qp.link(by_number, {"t": [3, 15]}), atol=1e-9)


def test_each_series_has_its_own_scale_and_sum_and_a_new_one_is_drawn_afresh():
    data = {"g": np.repeat([0, 1], 8), "t": np.tile(T, 2), "y": np.tile(Y, 2), "step": np.repeat([0.7, 0.1], 8)}
    fit = qp.quap(
        "y ~ normal(a[g] + s[g, t], 0.5); s[g, t] ~ random_walk(step*k[g]);"
        "a ~ normal(0, 99); k[g] ~ lognormal(0, 0.001)",
        data,
    )
    walks = qp.draws(fit, "s")
    assert_allclose(walks.sum(axis=2), 0, atol=1e-9)
    assert_allclose(qp.precis(fit, pars="s")["mean"][:8], qp.precis(qp.quap(WALK, DATA), pars="s")["mean"], atol=0.01)
    new = {"g": 2, "t": [1, 2, 20], "step": 2.0}
    steps = np.diff(qp.link(fit, new, groups={"g": "new"}, n=4000))
    assert_allclose(steps.std(axis=0), [2, 2 * np.sqrt(18)], rtol=0.05)
    assert_allclose(qp.link(fit, {"g": 0, "t": 5, "step": 1}, var="s", groups={"t": "all average"}), 0)


def test_a_map_keeps_areas_without_rows_and_takes_a_sparse_matrix():
    names = list("abcde")
    neighbours = np.zeros((5, 5))
    neighbours[[0, 1, 2], [1, 2, 3]] = neighbours[[1, 2, 3], [0, 1, 2]] = 1
    text = "y ~ normal(u[g], 0.5); u[g] ~ icar(W, 2)"
    data = pd.DataFrame({"g": list("adbe"), "y": Y[:4]})
    fit = qp.quap(text, data, constants={"W": pd.DataFrame(neighbours, names, names)})
    prior = 4 * np.linalg.pinv(np.diag([1, 2, 2, 1, 1]) - neighbours)
    mean, covariance = conditioned(lambda a, b: prior[a, b], range(5), np.array([0, 3, 1, 4]), Y[:4], NOISE[:4, :4])
    table = qp.precis(fit).loc[[f"u[{name}]" for name in names]]
    assert_allclose(table[["mean", "sd"]].T, [mean, np.sqrt(covariance.diagonal())], atol=1e-6)
    assert_allclose(fit.refit(data).coef, fit.coef)
    declared = data.assign(g=pd.Categorical(data["g"], names))
    assert_allclose(qp.quap(text, declared, constants={"W": sparse.csr_array(neighbours)}).coef, mean, atol=1e-6)


def test_a_label_that_only_the_matrix_has_is_predicted_around_its_own_mean():
    labels = np.arange(14)
    matrix = pd.DataFrame(rbf(labels[:, None], labels) + 0.1 * np.eye(14), labels + 100, labels + 100)
    fit = qp.quap("y ~ normal(k[g], 0.5); k[g] ~ multi_normal(3, R)", {"y": Y, "g": T + 100, "R": matrix})
    mean, covariance = conditioned(lambda a, b: matrix.values[a, b], [13, 3, 4], y=Y - 3)
    assert_draws_match(qp.link(fit, {"g": [113, 103, 104]}, n=4000), 3 + mean, covariance)


def test_a_covariance_over_rows_is_scored_given_the_others_and_simulated_jointly():
    matrix = np.exp(-np.abs(T[:, None] - T) / 3)
    fit = qp.quap("y ~ multi_normal(a, R*2); a ~ normal(0, 0.0001)", DATA, constants={"R": matrix})
    joint = stats.multivariate_normal(cov=2 * matrix).logpdf(Y)
    others = [np.delete(np.arange(len(T)), row) for row in range(len(T))]
    expected = [joint - stats.multivariate_normal(cov=2 * matrix[np.ix_(at, at)]).logpdf(Y[at]) for at in others]
    assert_allclose(qp.log_lik(fit).mean(axis=0), expected, atol=1e-3)
    assert_draws_match(qp.sim(fit, n=4000, seed=1), 0 * Y, 2 * matrix)
    assert qp.predict(fit, {"x": [0]}, n=4000).iloc[0, -1] == pytest.approx(1.598 * np.sqrt(2), rel=0.07)


def test_a_covariance_over_rows_follows_their_labels_and_loses_those_that_are_dropped():
    matrix = np.exp(-np.abs(T[:, None] - T) / 3)
    text, names = "y ~ multi_normal(a, R); a ~ flat()", list("abcdefgh")
    weights = np.linalg.solve(matrix[1:, 1:], np.ones(7))
    gappy = pd.DataFrame({"y": np.append(np.nan, Y[1:])}, names)
    for data, given in ((gappy, matrix), (gappy[::-1], pd.DataFrame(matrix, names, names))):
        fit = qp.quap(text, data, constants={"R": given}, missing="drop")
        assert fit.coef["a"] == pytest.approx(weights @ Y[1:] / weights.sum())


def test_a_grid_is_refined_until_it_matches_the_exact_process():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 100, 500)
    y = rng.normal(np.sin(2 * x), 0.2)
    fit = qp.quap("y ~ normal(f, 0.2); f ~ gp(x, 1, 1)", {"x": x, "y": y})
    new = np.linspace(0, 103, 15)
    assert 110 < fit.model.layout.size < 400
    exact = conditioned(lambda a, b: rbf(2 * a, 2 * b), new, x, y, 0.04 * np.eye(500))
    assert_draws_match(qp.link(fit, {"x": new}, n=4000), *exact, tolerance=0.15)


@pytest.mark.parametrize(
    ("prior", "shape", "size"),
    [
        (
            "u[t] ~ random_walk(tau)",
            lambda lags: -lags / 2 + lags.mean(axis=0) / 2 + lags.mean(axis=1)[:, None] / 2 - lags.mean() / 2,
            8,
        ),
        ("u ~ gp(t, tau, 2*tau)", None, 6),
        ("u ~ gp(t, tau, 2*tau)", None, 26),
    ],
    ids=["in a fixed basis", "with a factorisation for each chain", "by importance"],
)
def test_ulam_matches_quadrature_over_the_scale(prior, shape, size):
    t = np.arange(size)
    y = np.sin(t) + 1
    text = f"y ~ normal(a + {prior.partition('~')[0]}, 0.5); {prior}; a ~ normal(0, 1); tau ~ exponential(1)"
    posterior = qp.ulam(text, {"t": t, "y": y}, ess=500)
    taus, lags = np.linspace(0.005, 5, 300), np.abs(t[:, None] - t)
    shapes = [shape(lags) if shape else np.exp(-((lags / tau) ** 2) / 8) for tau in taus]
    covariances = [1 + tau**2 * each + 0.25 * np.eye(size) for tau, each in zip(taus, shapes, strict=True)]
    weights = np.exp([stats.multivariate_normal.logpdf(y, cov=each) for each in covariances] - taus)
    means = np.average(
        [[tau, np.linalg.solve(each, y).sum()] for tau, each in zip(taus, covariances, strict=True)], 0, weights
    )
    table = qp.precis(posterior).loc[["tau", "a"]]
    assert posterior.method == ("refined" if size > 24 else "sampled")
    assert_allclose((table["mean"] - means) / table["sd"], 0, atol=0.15)
    assert table["sd"]["tau"] == pytest.approx(np.sqrt(np.average((taus - means[0]) ** 2, weights=weights)), rel=0.15)


def test_a_second_large_index_has_no_limit():
    pupils = np.arange(12_000)
    y = np.random.default_rng(2).normal(size=len(pupils))
    text = "y ~ normal(u[pupil] + v[room], 1); u[pupil] ~ normal(0, 1); v[room] ~ normal(0, 1)"
    fit = qp.quap(text, {"y": y, "pupil": pupils, "room": pupils // 2}, integrate=["u", "v"])
    assert_allclose(qp.precis(fit, pars="v")["mean"], (y[::2] + y[1::2]) / 4, atol=1e-8)


def test_the_prior_of_a_process_is_drawn_at_any_input():
    prior = qp.prior("y ~ normal(f, 0.5); f ~ gp(t, tau, 2); tau ~ lognormal(0, 0.001)", {"t": T})
    new = np.array([0.5, 2, 14])
    assert_draws_match(qp.link(prior, {"t": new}, n=2500), 0 * new, rbf(new[:, None], new))


@pytest.mark.filterwarnings("ignore:This is the joint mode")
def test_the_plain_bell_curve_keeps_the_sum_at_zero():
    plain = qp.quap(WALK, DATA, method="laplace")
    assert_allclose(qp.precis(plain)[["mean", "sd"]], qp.precis(qp.quap(WALK, DATA))[["mean", "sd"]], atol=1e-6)
    assert_allclose(qp.draws(plain, "s").sum(axis=1), 0, atol=1e-9)


def test_a_spline_on_many_rows_is_the_same_in_pieces():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 12_000)
    noise = rng.uniform(1, 2, len(x))
    y = rng.normal(np.sin(x), noise)
    text = "y ~ normal(a + bspline(x, knots=15) @ w, noise); w ~ random_walk(0.1, order=2); a ~ flat()"
    fit = qp.quap(text, {"x": x, "y": y, "noise": noise})
    basis = interpolate.BSpline.design_matrix(x, np.pad(np.quantile(x, np.linspace(0, 1, 15)), 3, "edge"), 3).toarray()
    penalty = np.diff(np.eye(17), 2, axis=0) / 0.1
    weights = np.linalg.lstsq(np.vstack([basis / noise[:, None], penalty]), np.append(y / noise, np.zeros(15)))[0]
    assert_allclose(fit.coef["a"] + qp.precis(fit, pars="w")["mean"], weights, atol=1e-6)


@pytest.mark.parametrize(
    "prior",
    ["u[t] ~ random_walk(p)", "u[t] ~ ar1(m/9, p)", "u[t] ~ multi_normal(m, R*p)", "u[t] ~ multi_normal(m, R^p)"],
)
def test_a_field_without_its_funnel_has_the_right_gradient_and_inverse(prior):
    text = f"y ~ normal(a + m + b*t + u[t], 0.5); {prior}; c(a, m) ~ normal(0, 1); c(b, p) ~ exponential(1)"
    inputs, reader = inputs_of(text, DATA, constants={"R": np.exp(-np.abs(T[:, None] - T))})
    draws = np.random.default_rng(4).normal(0, 0.5, (40, inputs.model.layout.size))
    # The slope is symmetric on its own scale, so it is not left in its logarithm.
    draws[:, inputs.model.layout["b"].start] = np.log(np.linspace(0.02, 1, 40))
    target = Sampler(inputs, reader).target.adapted(draws)
    z = target.inverse(draws[:2])
    _, gradient, u = target.gradient(z)
    assert_allclose(u, draws[:2], atol=1e-9)
    steps = 1e-6 * np.eye(z.shape[1])
    assert_allclose(
        gradient[0], (target.gradient(z[0] + steps)[0] - target.gradient(z[0] - steps)[0]) / 2e-6, atol=1e-5
    )
    slopes = [(target.forward(at + steps)[0] - target.forward(at - steps)[0]) / 2e-6 for at in z]
    # A log Jacobian may leave out a constant.
    assert np.ptp(target.forward(z)[1] - np.linalg.slogdet(slopes)[1]) < 1e-5


def test_a_panel_with_fixed_intercepts_matches_each_series_alone_and_can_be_pickled():
    offsets = np.arange(32)
    panel = pd.concat([DATA.assign(g=g, y=Y + g) for g in offsets], ignore_index=True)
    fit = qp.quap("y ~ normal(a[g] + s[g, t], 0.5); s[g, t] ~ random_walk(0.7); a[g] ~ flat()", panel)
    alone = qp.precis(qp.quap(WALK, DATA), pars=["a", "s"])
    table = qp.precis(pickle.loads(pickle.dumps(fit)), pars=["a", "s"])
    assert_allclose(table["mean"][:32], alone["mean"]["a"] + offsets, atol=1e-9)
    assert_allclose(table["sd"][32:], np.tile(alone["sd"][1:], 32))
