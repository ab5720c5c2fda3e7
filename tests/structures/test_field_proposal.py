"""The hyperparameters' proposal, on densities whose integrals are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quappy.inference.importance.proposal import Proposal
from quappy.inference.nested.field_proposal import MixedProposal, Warp


def test_the_warp_has_its_inverse_and_its_slopes():
    warp = Warp.around(np.array([1.0, -2.0]), np.array([True, False]))
    thetas = np.linspace([-20, -3], [20, 3], 9)
    assert_allclose(warp.inverse(warp.forward(thetas)), thetas, atol=1e-9)
    assert_allclose(warp.slopes(thetas), (warp.forward(thetas + 1e-5) - warp.forward(thetas - 1e-5)) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixture_learns_a_curved_ridge(seed):
    rng = np.random.default_rng(seed)
    proposal = MixedProposal([Proposal.around(np.zeros(2), np.eye(2))], np.ones(1))
    used = MixedProposal([], np.empty(0))
    vs = np.empty((0, 2))
    for count in (200, 200, 400, 800, 1600):
        allotted = proposal.allotted(count)
        used += allotted
        vs = np.vstack([vs, allotted.points(rng)])
        target = stats.norm.logpdf(vs[:, 0]) + stats.norm.logpdf(vs[:, 1], vs[:, 0] ** 2, 0.4)
        weights = np.exp(target - used.log_density(vs))
        proposal = proposal.adapted(vs, weights / weights.sum())
    assert weights.mean() == pytest.approx(1, abs=0.05)
    # The first proposal alone leaves about a tenth of its points effective.
    assert weights.mean() ** 2 / np.square(weights).mean() > 0.4
