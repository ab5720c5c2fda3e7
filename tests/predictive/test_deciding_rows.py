"""Which draws a model with equations allows, against their exact solutions."""

import numpy as np
import pytest

import quappy as qp
from quappy.predictive.prior_draws import allowed_draws


def allowed(text, rows, draws):
    with np.errstate(all="ignore"):
        return allowed_draws(qp.prior(text, rows).model, np.array(draws, float)).tolist()


def test_each_solution_must_reach_its_own_last_time():
    # It is 1 / (1 - r t), which blows up at 1 / r.
    text = "y ~ normal(H, 1); d(H)/d(t) = r[g]*H^2; H(0) = 1; r ~ normal(0, 1)"
    rows = {"g": list("aabb"), "t": [4, 1, 0.5, 1]}
    assert allowed(text, rows, [[0.2, 0.9], [0.3, 0.9], [0.2, 1.1]]) == [True, False, False]


@pytest.mark.parametrize("likelihood", ["poisson(H)", "normal(log(H), 1)"])
def test_a_state_that_leaves_a_domain_and_returns_is_caught(likelihood):
    # It is 1 - a sin(t).
    text = f"y ~ {likelihood}; d(H)/d(t) = -a*cos(t); H(0) = 1; a ~ normal(0, 1)"
    assert allowed(text, {"t": [1.5, 3]}, [[0.5], [2]]) == [True, False]
