"""Leaps keep a distribution, and cross a thin banana at once."""

import numpy as np
from scipy import stats

from quappy.inference.mcmc.leaps import Leaps


def banana(z):
    return stats.norm.logpdf(z[:, 0]) + stats.norm.logpdf(z[:, 1], z[:, 0] ** 2, 0.1)


def draws_of_it(rng, count):
    x = rng.normal(size=count)
    return np.column_stack([x, rng.normal(x**2, 0.1)])


def assert_is_banana(z):
    assert stats.kstest(z[:, 0], "norm").pvalue > 0.01
    assert stats.kstest((z[:, 1] - z[:, 0] ** 2) / 0.1, "norm").pvalue > 0.01


def test_one_leap_all_but_forgets_the_start():
    rng = np.random.default_rng(0)
    before = draws_of_it(rng, 3000)
    after = Leaps.of(draws_of_it(rng, 600), rng)(before, banana, rng)
    assert_is_banana(after)
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] < 0.3


def test_a_mixture_that_was_fitted_to_the_wrong_draws_keeps_it_too():
    rng = np.random.default_rng(1)
    leaps = Leaps.of(rng.normal([0.5, 0], [0.5, 0.8], (200, 2)), rng)
    before = draws_of_it(rng, 10_000)
    after = leaps(leaps(before, banana, rng), banana, rng)
    assert (after != before).mean() > 0.3
    assert_is_banana(after)
