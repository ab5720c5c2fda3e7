import re
from dataclasses import replace

import numpy as np
import pytest
from fixtures.zoo import posterior
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp


def test_a_skewed_posterior_is_not_ok():
    verdict = qp.check(qp.quap("k ~ poisson(rate); rate ~ exponential(0.1)", {"k": 4}))
    law, bell = stats.gamma(5, scale=1 / 1.1), np.array([4, 2]) / 1.1
    shift, ratio = (bell[0] - law.mean()) / law.std(), bell[1] / law.std()
    assert_allclose(verdict.table.loc["rate"], [*bell, law.mean(), law.std(), shift, ratio], rtol=0.01)
    assert not verdict
    assert "off in 'rate'. Use qp.refine(fit)" in repr(verdict)
    assert "&#x27;rate&#x27;" in verdict._repr_html_()


def test_a_scale_that_is_slightly_off_is_told_in_percent():
    rng = np.random.default_rng(0)
    rows = {"X": rng.normal(size=(2000, 20)), "y": rng.normal(size=2000)}
    verdict = qp.check(qp.quap("y ~ normal(X @ w, s); c(w, s) ~ flat()", rows))
    # The mode is below the mean by about (20 + 2.5) / (2 * 2000).
    assert not verdict.ok
    assert re.search(r"'s', but only by 0\.5\d% in the mean and .* The other elements are fine", verdict.verdict)


def test_the_printed_means_can_be_told_apart():
    verdict = qp.check(qp.quap("k ~ binomial(100, inv_logit(a - 5000)); a ~ normal(5000, 10)", {"k": 1}))
    _, mean, _, refined_mean, *_ = repr(verdict).splitlines()[-1].split()
    assert_allclose([float(mean), float(refined_mean)], verdict.table.iloc[0, [0, 2]], rtol=0, atol=0.006)
    assert "only" not in verdict.verdict


def test_a_sampled_fit_is_not_its_own_judge():
    fit = posterior("refined")
    draws = fit.approximation
    shifted = replace(draws, points=draws.points + np.array([fit.moments[1][0], 0, 0]))
    verdict = qp.check(replace(fit, result=replace(fit.result, approximation=shifted)))
    assert "a second run of the sampler differs in 'a'." in verdict.verdict
    assert 0 < qp.check(fit).table["shift"].abs().max() < 0.1


@pytest.mark.parametrize("kind", ["refined", "nested", "function"])
def test_a_good_approximation_is_ok(kind):
    assert qp.check(posterior(kind)).ok


@pytest.mark.parametrize("kind", ["grid", "prior"])
def test_what_is_no_approximation_says_so(kind):
    with pytest.raises(qp.QuappyError, match="Only an approximation can be refined or checked"):
        qp.check(posterior(kind))
