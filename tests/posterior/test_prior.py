import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import LINE, data, fitted, posterior
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import quappy as qp


def assert_follows(values, cdf):
    assert stats.kstest(np.ravel(values), cdf).pvalue > 1e-3


def test_the_prior_of_a_fit_is_that_of_its_text_without_the_outcome():
    post = qp.extract_prior(fitted("line"))
    pd.testing.assert_frame_equal(post, qp.extract_samples(qp.prior(LINE, data()[["x"]]), 1000))
    assert_follows(post.b, stats.norm(0, 2).cdf)
    assert_follows(post.sigma, stats.expon.cdf)


def test_without_data_the_rows_come_with_the_prediction():
    before = qp.prior(LINE)
    assert_allclose(qp.link(before, {"x": [2]})[:, 0], qp.draws(before, "at_two", 1000))
    with pytest.raises(qp.DataError, match="needs the column 'x'"):
        qp.link(before)


def test_a_scale_is_positive_under_any_prior():
    assert_follows(qp.draws(qp.prior("y ~ normal(0, s); s ~ cauchy(0, 2)"), "s"), stats.halfcauchy(scale=2).cdf)


def test_cutpoints_are_order_statistics():
    cuts = stats.norm.cdf(qp.draws(qp.prior(fitted("ordered")), "cut"), scale=2)
    for rank in range(3):
        assert_follows(cuts[:, rank], stats.beta(rank + 1, 3 - rank).cdf)


def test_cutpoints_with_their_own_priors_are_cut_and_not_sorted():
    before = qp.prior("y ~ ordered_logistic(0, c(a, b)); a ~ normal(1, 1); b ~ normal(0, 1)")
    assert_follows(qp.draws(before, "b - a"), stats.truncnorm(2**-0.5, np.inf, -1, 2**0.5).cdf)


def test_group_effects_follow_their_population():
    before = qp.prior(fitted("slopes"))
    assert_follows(qp.draws(before, "Rho[1, 2]"), stats.beta(4, 4, -1, 2).cdf)
    first, second = (qp.draws(before, each) for each in ('(e["c"] - a)/tau[1]', '(f["c"] - b)/tau[2]'))
    rho = qp.draws(before, "Rho[1, 2]")
    assert_follows([first, (second - rho * first) / np.sqrt(1 - rho**2)], "norm")


def test_a_bound_on_a_child_informs_its_parent_as_it_does_in_a_fit():
    before = qp.prior("y ~ normal(0, s); s ~ normal(m, 0.01); m ~ normal(0, 1)", {"y": [1]})
    assert_follows(qp.draws(before, "m", 2000), "halfnorm")


def test_an_argument_stays_in_its_domain_on_the_given_rows():
    before = qp.prior("k ~ poisson(a + b*x); c(a, b) ~ normal(0, 1)", {"x": [-1, 1]})
    assert_follows(qp.link(before, n=3000), stats.halfnorm(scale=2**0.5).cdf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qp.prior("a ~ flat()"), "'a' has a flat prior"),
        (lambda: qp.prior(fitted("line"), data()), "brings its own data"),
        (lambda: qp.prior(posterior("function")), "no prior of its own"),
        (lambda: qp.extract_prior(LINE), "extract_prior needs a posterior"),
        (lambda: posterior("prior").log_evidence, "no estimate of the evidence"),
        (lambda: qp.extract_samples(qp.prior("y ~ normal(0, s); s ~ normal(-9, 1)")), "Almost none of the prior"),
        (lambda: qp.extract_samples(qp.prior("k ~ poisson(a - 9); a ~ normal(0, 1)")), "Almost every draw"),
        (lambda: qp.quap("k ~ poisson(a - 9); a ~ normal(0, 1)", {"k": [50]}).log_evidence, "cannot be renormalised"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(qp.QuappyError, match=message):
        call()


class TestEvidence:
    y = np.array([0.5, -1.2, 2.0, 0.3])

    @pytest.mark.parametrize(
        ("priors", "law"),
        [
            ("s ~ cauchy(0, 2)", stats.halfcauchy(scale=2)),
            ("s ~ normal(-1, 2)", stats.truncnorm(0.5, np.inf, -1, 2)),
            ("s ~ uniform(-1, 3)", stats.uniform(0, 3)),
            ("s ~ normal(m, 0.6); m ~ normal(0, 0.8)", stats.halfnorm()),
        ],
    )
    def test_a_cut_prior_is_renormalised(self, priors, law):
        exact, _ = integrate.quad(lambda s: stats.norm.pdf(self.y, 0, s).prod() * law.pdf(s), 0, 50, points=[3])
        assert qp.grid(f"y ~ normal(0, s); {priors}", {"y": self.y}).log_evidence == pytest.approx(
            np.log(exact), abs=0.02
        )

    @pytest.mark.parametrize("second", [0, 1])
    def test_an_ordering_is_renormalised(self, second):
        a, b = np.random.default_rng(0).normal([0, second], size=(200_000, 2)).T
        low, high = special.expit([a[a < b], b[a < b]])
        exact = np.mean(low * (high - low) ** 2 * (1 - high))
        model = f"y ~ ordered_logistic(0, c(a, b)); a ~ normal(0, 1); b ~ normal({second}, 1)"
        assert qp.grid(model, {"y": [1, 2, 2, 3]}).log_evidence == pytest.approx(np.log(exact), abs=0.03)
