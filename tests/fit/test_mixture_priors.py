import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp


def test_each_effect_is_found_in_the_spike_and_in_the_slab():
    y, scales = np.array([0, 2, 3, 6.0]), np.array([[0.02], [5]])
    fit = qp.quap("y ~ normal(m[g], 1); m ~ mixture(0.5, normal(0, 0.02), normal(0, 5))", {"y": y, "g": [1, 2, 3, 4]})
    chances = stats.norm.pdf(y, 0, np.hypot(scales, 1))
    shrinkage = scales**2 / (scales**2 + 1)
    mean = np.average(shrinkage * y, axis=0, weights=chances)
    sd = np.sqrt(np.average(shrinkage + (shrinkage * y - mean) ** 2, axis=0, weights=chances))
    table = qp.precis(fit)
    assert_allclose((table["mean"] - mean) / sd, 0, atol=0.15)
    assert_allclose(table["sd"], sd, rtol=0.12)


def test_distant_components_keep_their_weights():
    posterior = qp.ulam("a ~ normal(0, 1); m ~ mixture(0.3, normal(a - 20, 1), normal(a + 20, 1))", {})
    assert (qp.draws(posterior, "m") < 0).mean() == pytest.approx(0.3, abs=0.05)
