"""One row, 1 ~ normal(u, 0.1), left out under a normal prior for u."""

import numpy as np
import pytest
from scipy import stats

from quappy.predictive.quadrature import log_ratios


def left_out(prior_sd):
    def integrands(u):
        prior = stats.norm.logpdf(u, 0, prior_sd)
        return prior + stats.norm.logpdf(1, u, 0.1), prior

    return log_ratios(integrands, np.array([[0.9, 1.05]]), 0.1, 1.0, np.zeros(1, np.intp), 49)


def test_the_ratio_is_the_prior_predictive_density():
    ratios, is_reached = left_out(2)
    assert ratios[0] == pytest.approx(stats.norm.logpdf(1, 0, np.sqrt(4.01)), abs=1e-4)
    assert is_reached.all()


def test_a_prior_wider_than_the_nodes_is_not_reached():
    assert not left_out(100)[1].any()
