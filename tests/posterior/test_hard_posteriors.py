"""Where the bell curve is impossible or there is no peak: the right answer, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import quappy as qp

X = np.arange(1.0, 9)
Y = np.array([12.1, 13.8, 16.3, 17.9, 20.4, 21.7, 24.2, 25.8])
LINE = "y ~ normal(a + b*x, s); c(a, b) ~ normal(0, 10); s ~ exponential(1)"


def moments_on_a_grid(log_density, *axes):
    points = np.meshgrid(*axes, indexing="ij")
    with np.errstate(all="ignore"):
        values = np.nan_to_num(log_density(*points), nan=-np.inf)
    mass = np.exp(values - values.max())
    means = np.array([np.average(point, weights=mass) for point in points])
    return means, np.sqrt([np.average((p - m) ** 2, weights=mass) for p, m in zip(points, means, strict=True)])


def assert_moments(fit, means, sds, tolerance=0.04):
    assert_allclose((fit.coef - means) / sds, 0, atol=tolerance)
    assert_allclose(np.sqrt(np.diag(fit.vcov)), sds, rtol=tolerance)


REFUSED = {
    "sum": ("y ~ normal(a + b, 1); c(a, b) ~ flat()", {"y": Y}, "'a' and 'b' are not identified"),
    "product": ("y ~ normal(a*b*x, 1); c(a, b) ~ flat()", {"x": X, "y": Y}, "'a' and 'b' are not identified"),
    "dummy_trap": ("y ~ normal(a + b[g], 1); c(a, b) ~ flat()", {"y": Y, "g": X // 5}, "not identified"),
    "dummy_trap_of_many": (
        "y ~ normal(a + b[g], 1); c(a, b) ~ flat()",
        {"y": np.arange(400) % 7, "g": np.arange(400) // 2},
        "not identified",
    ),
    "unused_label_of_many": (
        "y ~ normal(b[g], 1); b ~ flat()",
        {"y": np.arange(200), "g": pd.Categorical(range(200), range(201))},
        r"'b\[200\]' is not identified",
    ),
    "separation": ("z ~ bernoulli(inv_logit(b*x)); b ~ flat()", {"x": X - 4.5, "z": X > 4}, "'b' runs off"),
    "group_of_zeros": (
        "z ~ poisson(exp(a[g])); a ~ flat()",
        {"g": [1, 1, 2, 2], "z": [0, 3, 0, 0]},
        r"'a\[2\]' runs off",
    ),
    "quasi_separation": (
        "z ~ bernoulli(p); cloglog(p) = a + b*x; c(a, b) ~ flat()",
        {"x": [1, 2, 3, 3, 3, 4, 5], "z": [0, 0, 0, 1, 0, 1, 1]},
        "'a' and 'b'",
    ),
    "exact_line": (LINE, {"x": X, "y": 2 * X + 1}, "'s' nears a bound"),
    "exact_but_for_rounding": (LINE, {"x": X / 10, "y": 0.23 * X + 1.7}, "'s' nears a bound"),
    "no_density": ("y ~ normal(a, -exp(a)); a ~ normal(0, 1)", {"y": Y}, "No values of 'a'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name):
    text, data, words = REFUSED[name]
    with pytest.raises(qp.FitError, match=words):
        qp.quap(text, data)


@pytest.mark.parametrize(
    ("text", "data", "exact"),
    [
        ("k ~ binomial(6, p); p ~ uniform(0, 1)", {"k": 1}, stats.beta(2, 6)),
        ("k ~ binomial(5, p); p ~ uniform(0, 1)", {"k": 5}, stats.beta(6, 1)),
        ("k ~ binomial(10, p); p ~ beta(0.5, 0.5)", {"k": 0}, stats.beta(0.5, 10.5)),
        ("k ~ poisson(p); p ~ exponential(1)", {"k": [0, 0, 0]}, stats.gamma(1, scale=1 / 4)),
        ("k ~ poisson(t*p/2); p ~ flat()", {"k": [0, 0], "t": [1, 7]}, stats.gamma(1, scale=1 / 4)),
    ],
)
def test_a_bound_gets_the_exact_answer_and_one_warning(text, data, exact):
    with pytest.warns(qp.QuappyWarning, match="'p'.*refined") as said:
        fit = qp.quap(text, data)
    assert (fit.method, len(said)) == ("refined", 1)
    assert_moments(fit, exact.mean(), exact.std(), 0.02)
    assert_allclose(qp.precis(fit).iloc[0, 2:4], exact.ppf([0.055, 0.945]), atol=0.02 * exact.std())


def test_laplace_on_request_is_clipped_and_cut():
    fit = qp.quap("k ~ binomial(6, p); p ~ uniform(0, 1)", {"k": 1}, method="laplace")
    sd = np.sqrt(5 / 216)
    assert_allclose(qp.precis(fit).iloc[0], [1 / 6, sd, 0, 1 / 6 + 1.5982 * sd], atol=1e-4)
    cut = stats.truncnorm(-1 / 6 / sd, 5 / 6 / sd, 1 / 6, sd)
    assert stats.kstest(qp.draws(fit, "p"), cut.cdf).pvalue > 1e-3


def test_laplace_on_request_at_a_bound():
    with pytest.warns(qp.QuappyWarning, match="'p' on a bound"):
        assert qp.quap("k ~ binomial(5, p); p ~ uniform(0, 1)", {"k": 5}, method="laplace").mode["p"] > 0.999999
    with pytest.raises(qp.FitError, match="'p' on a bound"):
        qp.quap("k ~ poisson(p); p ~ exponential(1)", {"k": 0}, method="laplace")


def test_a_kink():
    with pytest.warns(qp.QuappyWarning, match="'b' at a kink"):
        fit = qp.quap("y ~ normal(b, 1); b ~ laplace(0, 0.2)", {"y": [0.5, 1.5]})
    assert fit.mode["b"] == pytest.approx(0, abs=1e-4)
    assert_moments(fit, *moments_on_a_grid(lambda b: -((b - 1) ** 2) - 5 * np.abs(b), np.linspace(-4, 4, 4001)))


def test_a_rate_that_is_an_expression():
    counts = np.array([0, 0, 1, 2, 2, 5, 6, 8])
    with pytest.warns(qp.QuappyWarning, match="edge"):
        fit = qp.quap("k ~ poisson(a + b*x); c(a, b) ~ flat()", {"x": X, "k": counts})

    def log_density(a, b):
        return stats.poisson.logpmf(counts, a[..., None] + b[..., None] * X).sum(axis=-1)

    assert_moments(fit, *moments_on_a_grid(log_density, np.linspace(-2, 5, 301), np.linspace(-0.5, 2, 300)), 0.06)
    assert qp.link(fit).min() >= 0


def test_an_unused_label_keeps_its_uniform_prior():
    with pytest.warns(qp.QuappyWarning, match=r"level in 'a\[2\]'"):
        fit = qp.quap("y ~ normal(a[g], 1); a ~ uniform(0, 50)", {"y": Y, "g": pd.Categorical([1] * 8, [1, 2])})
    assert_moments(fit, [Y.mean(), 25], [8**-0.5, 50 / 12**0.5])


def test_a_bounded_ridge_is_sampled():
    with pytest.warns(qp.QuappyWarning, match="level in 'a' and 'b'.*not the bell curve"):
        fit = qp.quap("y ~ normal(a + b, 1); c(a, b) ~ uniform(0, 20)", {"y": Y})
    axis = np.linspace(0.025, 19.975, 400)
    assert_moments(fit, *moments_on_a_grid(lambda a, b: -4 * (a + b - Y.mean()) ** 2, axis, axis), 0.12)


def test_modes_that_predict_differently_are_both_weighed():
    with pytest.warns(qp.QuappyWarning, match="another mode, at b = -2.1"):
        fit = qp.quap("y ~ normal(b^2 + b*x, 1); b ~ normal(1, 2)", {"y": [5, 4, 5], "x": [-0.5, 0, 0.5]})

    def log_density(b):
        return -((b**2 - 5) ** 2) - (b**2 - 4) ** 2 / 2 - b**2 / 4 - (b - 1) ** 2 / 8

    assert_moments(fit, *moments_on_a_grid(log_density, np.linspace(-4, 4, 4001)))


def test_mirror_images_are_one_mode():
    fit = qp.quap("y ~ normal(b^2, 1); b ~ normal(1, 2)", {"y": [4, 4, 4]})
    exact = moments_on_a_grid(lambda b: -1.5 * (b**2 - 4) ** 2 - (b - 1) ** 2 / 8, np.linspace(0, 4, 2001))
    assert_moments(fit, *exact, 0.15)
    assert_moments(qp.refine(fit), *exact)


def test_hundreds_of_independent_bounded_elements_are_exact():
    k = np.arange(300) % 7
    with pytest.warns(qp.QuappyWarning, match="refined"):
        fit = qp.quap("k ~ binomial(10, p[g]); p ~ beta(1, 1)", {"k": k, "g": range(300)})
    assert_moments(fit, stats.beta.mean(k + 1, 11 - k), stats.beta.std(k + 1, 11 - k), 0.02)
    assert fit.log_evidence / 300 == pytest.approx(-np.log(11), abs=1e-3)


@pytest.mark.parametrize("size", [40, 200])
def test_draws_are_cut_however_many_bounds_there_are(size):
    text = "y ~ normal(w[g], 1); w ~ uniform(0, 50)"
    fit = qp.quap(text, {"y": np.full(size, 0.3), "g": range(size)}, method="laplace")
    draws = qp.draws(fit, "w", 500)
    assert stats.kstest(draws.ravel(), stats.truncnorm(-0.3, np.inf, 0.3).cdf).pvalue > 1e-3


def positive_normal_by_gibbs(precision, shift, rng):
    """Draws from exp(shift'w - w' precision w / 2), with every w positive."""
    w = np.full((2000, len(shift)), 0.1)
    for k in np.tile(np.arange(len(shift)), 25):
        sd = precision[k, k] ** -0.5
        mean = w[:, k] + sd**2 * (shift[k] - w @ precision[k])
        w[:, k] = mean - sd * special.ndtri(rng.random(len(w)) * special.ndtr(mean / sd))
    return w


def test_many_correlated_bounded_elements_are_sampled():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(50, 40)), rng.normal(size=50)
    with pytest.warns(qp.QuappyWarning, match="on a bound, so this fit is not the bell curve"):
        fit = qp.quap("y ~ normal(X @ w, 1); w ~ exponential(1)", {"X": design, "y": y})
    exact = positive_normal_by_gibbs(design.T @ design, design.T @ y - 1, rng)
    assert_moments(fit, exact.mean(axis=0), exact.std(axis=0), 0.15)


def test_close_cutpoints_stay_ordered():
    fit = qp.quap("r ~ ordered_logistic(0, cut); cut ~ normal(0, 1.5)", {"r": range(14)}, method="laplace")
    assert (np.diff(qp.draws(fit, "cut", 2000)) > 0).all()


def test_too_many_dense_elements_are_refused():
    labels = np.arange(6000)
    with pytest.raises(qp.ModelError, match="limit is 5,000"):
        qp.quap("y ~ normal(a[g] - a[h], 1); a ~ normal(0, 1)", {"y": labels, "g": labels, "h": labels[::-1]})


def test_a_wall_beside_a_very_vague_prior():
    with pytest.warns(qp.QuappyWarning, match="edge"):
        fit = qp.quap("k ~ binomial(10, inv_logit(a)); a ~ normal(0, 1e5)", {"k": 0})
    assert fit.mode["a"] == pytest.approx(optimize.brentq(lambda a: 10 * special.expit(a) + a / 1e10, -50, 0), abs=0.1)
    assert_moments(fit, -stats.halfnorm.mean(0, 1e5), stats.halfnorm.std(0, 1e5))


def test_heavy_tails_give_the_prior_and_the_data_a_mode_each():
    with pytest.warns(qp.QuappyWarning, match="another mode, at m = 2.7"):
        fit = qp.quap("y ~ normal(m, 1); m ~ cauchy(0, 0.1)", {"y": 3.5})
    exact = moments_on_a_grid(lambda m: -((m - 3.5) ** 2) / 2 - np.log1p(100 * m**2), np.linspace(-4, 10, 4001))
    assert_moments(fit, *exact)


def test_a_kink_in_every_row():
    y = np.random.default_rng(0).laplace(size=3000)
    with pytest.warns(qp.QuappyWarning, match="refined"):
        fit = qp.quap("y ~ laplace(m, 1); m ~ normal(0, 10)", {"y": y})
    assert_moments(fit, *moments_on_a_grid(lambda m: -np.abs(y - m[:, None]).sum(axis=1), np.linspace(-0.2, 0.2, 801)))


def test_a_probability_that_meets_both_its_edges():
    data = {"x": range(10), "k": [0, 0, 0, 1, 2, 5, 4, 8, 10, 10]}
    with pytest.warns(qp.QuappyWarning, match="refined"):
        p = qp.link(qp.quap("k ~ binomial(10, a + b*x); c(a, b) ~ normal(0, 1)", data))
    assert 0 <= p.min() < p.max() <= 1


def test_ordered_outcome_with_a_large_offset():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    r, text = np.digitize(x + rng.logistic(size=100), [-1, 1]), "r ~ ordered_logistic(b*x, cut); c(b, cut) ~ flat()"
    near, far = (qp.precis(qp.quap(text, {"r": r, "x": x + offset})).loc["b"] for offset in (0, 1e8))
    assert_allclose(far, near, rtol=0.01)


def test_a_long_curved_tail_is_no_bell_curve():
    # Far below its limit, a normal is nearly an exponential, whose rate fixes only mu / s^2.
    y = 0.25 * stats.truncnorm.ppf((np.arange(100) + 0.5) / 100, 0.3, np.inf, -0.3)
    with pytest.warns(qp.QuappyWarning, match="'mu' would be far too narrow"):
        fit = qp.quap("y ~ truncated(normal(mu, s), lower = 0); mu ~ normal(0, 1); s ~ lognormal(-0.7, 1)", {"y": y})

    def log_density(mu, s):
        likelihood = sum(stats.norm.logpdf(each, mu, s) for each in y) - 100 * stats.norm.logcdf(mu / s)
        return likelihood + stats.norm.logpdf(mu) + stats.lognorm.logpdf(s, 1, scale=np.exp(-0.7))

    assert_moments(fit, *moments_on_a_grid(log_density, np.linspace(-4, 0.3, 150), np.linspace(0.1, 0.9, 100)), 0.1)


def test_a_second_mode_on_a_bound_is_weighed():
    y = np.array([0.02, -0.03, 3.9, 4.1])
    with pytest.warns(qp.QuappyWarning, match="another mode"):
        fit = qp.quap("y ~ cauchy(mu, 0.2); mu ~ uniform(0.15, 10)", {"y": y})
    grid = np.linspace(0.15, 10, 5000)
    assert_moments(fit, *moments_on_a_grid(lambda mu: stats.cauchy.logpdf(y[:, None], mu, 0.2).sum(axis=0), grid), 0.1)
