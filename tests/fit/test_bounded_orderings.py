"""An ordered vector whose mass lies against a bound."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quappy as qp


@pytest.mark.parametrize(
    ("text", "means"),
    [
        # The posteriors are the order statistics of exponential(2), of its negative, and of beta(2, 1).
        ("y ~ poisson(m[g]); m ~ ordered(exponential(1))", [1 / 4, 3 / 4]),
        ("y ~ poisson(-m[g]); m ~ ordered(truncated(laplace(0, 1), upper=0))", [-3 / 4, -1 / 4]),
        ("y ~ bernoulli(1 - m[g]); m ~ ordered(uniform(0, 1))", [8 / 15, 4 / 5]),
    ],
)
def test_it_has_the_means_of_the_order_statistics(text, means):
    table = qp.precis(qp.ulam(text, {"y": [0, 0], "g": [1, 2]}))
    assert_allclose((table["mean"] - np.array(means)) / table["sd"], 0, atol=0.1)
