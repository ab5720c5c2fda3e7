"""Proposals against SciPy's t, and weights against integrals with a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quappy.inference.importance.proposal import Proposal
from quappy.inference.importance.quasi_random import t_points
from quappy.inference.importance.sampler import Sampling, importance_sample
from quappy.inference.importance.weights import Weights
from quappy.transforms.constraints import Constraints

ROOT = np.array([[2e3, 0], [0.5, 1e-3]])


def test_the_points_follow_a_t():
    points = t_points(3, 4096, 5.0, 0)
    assert stats.kstest(points[:, 1], stats.t(5).cdf).statistic < 0.01
    assert stats.kstest(np.square(points).mean(axis=1), stats.f(3, 5).cdf).statistic < 0.02


def test_a_proposal_has_the_density_of_a_t():
    root = np.array([[2, 0.3], [0.5, 1]])
    proposal = Proposal(np.array([1.0, -1]), root, 4.0)
    points = proposal.points(8)
    assert_allclose(proposal.log_density(points), stats.multivariate_t([1, -1], root @ root.T, 4).logpdf(points))


def test_adapting_matches_the_moments():
    points = np.random.default_rng(0).standard_normal((20_000, 2)) @ ROOT.T + 5
    adapted = Proposal(np.zeros(2), 2 * ROOT, 4.0).adapted(points, np.full(20_000, 1 / 20_000))
    assert_allclose(adapted.centre, points.mean(axis=0), rtol=1e-3)
    assert_allclose(adapted.root @ adapted.root.T, np.cov(points.T), rtol=0.01)


@pytest.mark.parametrize(("shape", "is_reliable"), [(0.2, True), (1.0, False)])
@np.errstate(all="ignore")
def test_pareto_k_is_the_shape_of_the_tail(shape, is_reliable):
    weights = Weights.of(np.log(stats.genpareto.ppf(np.linspace(1e-4, 1 - 1e-4, 5000), shape))[None])
    assert weights.k[0] == pytest.approx(shape, abs=0.07)
    assert weights.is_reliable == is_reliable


def sampled(log_density, blocks, centres):
    size = blocks.size
    sampling = Sampling(log_density, blocks, Constraints(np.full(size, -np.inf), np.full(size, np.inf)), 1, 0)
    root = np.tile(np.eye(blocks.shape[1]), (len(blocks), 1, 1))
    with np.errstate(all="ignore"):
        return importance_sample(sampling, [Proposal.around(np.full(blocks.shape, c), root) for c in centres], 1000)


def test_two_modes_are_weighed_and_the_evidence_is_their_sum():
    def log_density(us):
        return np.logaddexp(stats.norm.logpdf(us, -9, 0.3), np.log(3) + stats.gumbel_r.logpdf(us, 9, 2))

    draws, log_evidence = sampled(log_density, np.array([[0]]), [-9.0, 9.0])
    assert draws.weights @ (draws.points[:, 0] > -3) == pytest.approx(0.75, abs=0.01)
    assert log_evidence == pytest.approx(np.log(4), abs=0.01)


def test_independent_blocks_lose_nothing_by_their_number():
    exact = stats.loggamma(np.linspace(0.7, 5, 60))
    draws, log_evidence = sampled(exact.logpdf, np.arange(60)[:, None], [0.0])
    assert_allclose(draws.moments(), [exact.mean(), exact.std()], atol=0.03)
    assert log_evidence == pytest.approx(0, abs=0.1)


def test_a_shape_that_no_t_covers_is_refused():
    def funnel(us):
        return stats.norm.logpdf(us[:, :1], 0, 3) + stats.norm.logpdf(us[:, 1:], 0, np.exp(us[:, :1])).sum(1)[:, None]

    assert sampled(funnel, np.arange(8)[None], [0.0]) is None
