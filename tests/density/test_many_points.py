"""Gradients for many points in one call, against differences of the log-density."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.fit.inputs import inputs_of

RNG = np.random.default_rng(0)
ROWS = 3000
DATA = {
    "x": RNG.integers(4, size=ROWS) / 2,
    "g": RNG.integers(40, size=ROWS),
    "X": RNG.normal(size=(ROWS, 3)),
    "y": RNG.normal(size=ROWS),
    "k": RNG.poisson(2, ROWS),
}
MODELS = {
    "dense": "y ~ normal(a + X @ w + x, s); c(a, w) ~ normal(0, 1); s ~ exponential(1)",
    "indexed": "k ~ poisson(exp(a[g] + b[g]*x)); a[g] ~ normal(m, s); c(b, m) ~ normal(0, 1); s ~ exponential(1)",
    "infinite_slope_on_idle_rows": "y ~ normal((a*x)^b, 1); c(a, b) ~ exponential(1)",
    "a_slope_that_is_a_predictor": "y ~ normal(a[g]*(b + x), 1); c(a, b) ~ normal(0, 1)",
    "no_rows_in_the_predictors": "y ~ student_t(4, a, s); a ~ normal(0, 1); s ~ uniform(0, 5)",
}


@pytest.mark.parametrize("text", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("count", [1, 7])
@np.errstate(all="ignore")
def test_gradients_are_the_differences(text, count):
    objective = inputs_of(text, DATA)[0].problem().objective
    points = np.random.default_rng(1).uniform(0.3, 0.8, (count, objective.size))
    values, gradients = objective.gradient(points)
    steps = 1e-5 * np.eye(objective.size)
    expected = [
        (objective.log_density(point + steps) - objective.log_density(point - steps)) / 2e-5 for point in points
    ]
    assert_allclose(values, objective.log_density(points))
    assert_allclose(gradients, expected, rtol=1e-5, atol=1e-4)
