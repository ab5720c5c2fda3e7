"""`predict` without draws, against quadrature and against the path that uses draws."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import data
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import quappy as qp
from quappy.predictive.count_quantiles import binomial_quantile, poisson_quantile

NODES = np.linspace(-7, 7, 1401)
WEIGHTS = special.softmax(-(NODES**2) / 2)
RNG = np.random.default_rng(0)
MEANS, SDS = RNG.uniform(-5, 5, 150), RNG.choice([0.01, 0.1, 0.5, 1.5], 150)
PRIORS = "; c(a, b) ~ normal(0, 2)"


@pytest.mark.parametrize("probability", [0.005, 0.055, 0.4, 0.945, 0.995])
class TestCountQuantiles:
    def test_a_known_rate_gives_the_plain_quantile(self, probability):
        rates = np.exp(RNG.uniform(-6, 12, 500))
        assert_array_equal(
            poisson_quantile(probability, np.log(rates), 0 * rates), stats.poisson.ppf(probability, rates)
        )

    @pytest.mark.parametrize("trials", [None, 0, 1, 7, 3000])
    def test_an_uncertain_one_agrees_with_quadrature(self, probability, trials):
        linear = MEANS[:, None] + SDS[:, None] * NODES[::4]
        if trials is None:
            law, found = stats.poisson(np.exp(linear)), poisson_quantile(probability, MEANS, SDS**2)
        else:
            law, found = (
                stats.binom(trials, special.expit(linear)),
                binomial_quantile(probability, MEANS, SDS**2, trials),
            )
        below, up_to = (4 * law.cdf(k[:, None]) @ WEIGHTS[::4] for k in (found - 1, found))
        slack = 0.12 * min(probability, 1 - probability)
        assert (below < probability + slack).all()
        assert (up_to > probability - slack).all()

    @pytest.mark.parametrize("quantile", [poisson_quantile, partial(binomial_quantile, trials=30)])
    def test_many_rows_get_what_few_do(self, probability, quantile):
        means, variances = RNG.normal(1, 2, 6000), RNG.uniform(0, 0.01, 6000)
        with np.errstate(all="ignore"):
            halves = [
                quantile(probability, *half) for half in zip(np.split(means, 2), np.split(variances, 2), strict=True)
            ]
            assert_array_equal(quantile(probability, means, variances), np.concatenate(halves))

    @pytest.mark.parametrize("wild", [1e3, 1e200, np.inf])
    def test_one_wild_row_leaves_the_others_alone(self, probability, wild):
        means, variances = RNG.normal(1, 1, 5000), np.full(5000, 1e-3)
        with np.errstate(all="ignore"):
            found = poisson_quantile(probability, np.append(means, 9), np.append(variances, wild))
        assert_array_equal(found[:50], poisson_quantile(probability, means[:50], variances[:50]))

    def test_extremes(self, probability):
        with np.errstate(all="ignore"):
            found = poisson_quantile(probability, np.array([-800.0, 40, 800]), np.zeros(3))
        assert_allclose(found, [0, np.exp(40), np.inf])


@pytest.mark.parametrize(
    "model",
    [
        "y ~ normal(a + b*x, s); s ~ exponential(1)",
        "y ~ normal(a + b*x + t, t)",
        "y ~ normal(a[g] + b[colour]*x + bspline(t, 3) @ w, exp(l)); c(w, l) ~ normal(0, 2)",
        "k ~ poisson(exp(a[g] + b*x + log(t)))",
        "k ~ binomial(n, inv_logit(a + b[g]*x))",
        "(y > 0) ~ bernoulli(inv_logit(a + b*x))",
        "(y > 0) ~ binomial(1, pnorm(a[g] + b*x))",
    ],
)
def test_it_gives_what_many_draws_give(model):
    fit = qp.quap(model + PRIORS, data(30), method="laplace")
    new = data(30).iloc[:4].assign(x=[0, 1, -2, 6])
    table = qp.predict(fit, new, prob=0.8, n=1)
    means, outcomes = qp.expected(fit, new, n=40_000), qp.sim(fit, new, n=40_000, seed=1)
    assert_allclose((table["mean"] - means.mean(axis=0)) / means.std(axis=0), 0, atol=0.02)
    assert_allclose(
        [(means < table[end].to_numpy()).mean(axis=0) for end in ("lower", "upper")], [[0.1] * 4, [0.9] * 4], atol=0.006
    )
    for end, tail in (("sim_lower", 0.1), ("sim_upper", 0.9)):
        assert ((outcomes < table[end].to_numpy()).mean(axis=0) < tail + 0.008).all()
        assert ((outcomes <= table[end].to_numpy()).mean(axis=0) > tail - 0.008).all()


@pytest.mark.parametrize("x", [0.1, 3, 12, 100])
def test_a_mean_probability_agrees_with_quadrature(x):
    fit = qp.quap("(y > 0) ~ bernoulli(inv_logit(a + b*t))" + PRIORS, data(600), method="laplace")
    row = np.array([1, x])
    linear = row @ fit.coef + np.sqrt(row @ fit.vcov @ row) * NODES
    assert qp.predict(fit, {"t": [x]})["mean"][0] == pytest.approx(WEIGHTS @ special.expit(linear), rel=2e-4)


def test_an_uncertain_scale_widens_a_far_end():
    fit = qp.quap("y ~ normal(0*x + a, exp(l)); a ~ normal(0, 1e-6); l ~ flat()", data(6), method="laplace")
    scales = np.exp(fit.coef["l"] + np.sqrt(fit.vcov.loc["l", "l"]) * NODES)
    end = qp.predict(fit, prob=0.99)["sim_lower"].iloc[0]
    assert WEIGHTS @ special.ndtr(end / scales) == pytest.approx(0.005, rel=0.01)


def test_collinear_columns_keep_their_digits():
    rows = pd.DataFrame({"x": np.arange(20.0), "y": RNG.normal(size=20)})
    near, far = (
        qp.predict(qp.quap(f"y ~ normal(a + b*(x + {shift}), 1); c(a, b) ~ flat()", rows)) for shift in (0, 1e7)
    )
    assert_allclose(far, near, atol=1e-6)


def test_a_bell_curve_that_a_bound_cuts_is_left_to_draws():
    fit = qp.quap("y ~ normal(b*x, 1); b ~ exponential(0.01)", {"x": [1], "y": [0.5]}, method="laplace")
    assert qp.predict(fit)["lower"][0] > 0
