"""The transitions leave a known distribution as it is."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quappy.inference.mcmc.hmc import State, jump, trajectory
from quappy.inference.mcmc.metric import Metric, NearestMetrics

COUNT = 20_000


@dataclass
class Target:
    log_density: object

    def gradient(self, z):
        slope = (self.log_density(z + 1e-6) - self.log_density(z - 1e-6)) / 2e-6
        return self.log_density(z)[:, 0], slope, z


def metric(centre, scale):
    return Metric(np.array([centre]), np.array([scale]), np.empty((1, 0)), np.empty(0))


def test_the_energy_error_falls_as_the_square_of_the_step():
    target = Target(stats.logistic.logpdf)
    start = State.at(target, np.random.default_rng(0).logistic(size=(2000, 1)))

    def rejected(steps):
        sizes = np.full(2000, 1 / steps)
        return 1 - trajectory(target, metric(0, 2.0), start, steps, sizes, np.random.default_rng(1)).acceptance.mean()

    assert rejected(4) / rejected(8) == pytest.approx(4, rel=0.1)


@np.errstate(all="ignore")
def test_coarse_steps_keep_a_distribution_with_a_wall():
    rng, target = np.random.default_rng(2), Target(stats.halfnorm.logpdf)
    start = State.at(target, np.abs(rng.standard_normal((COUNT, 1))))
    moved = trajectory(target, metric(0, 1.0), start, 2, np.full(COUNT, 0.6), rng)
    is_accepted = rng.random(COUNT) < moved.acceptance
    assert 0.2 < is_accepted.mean() < 0.9
    assert stats.kstest(moved.end.where(is_accepted, start).z[:, 0], stats.halfnorm.cdf).pvalue > 0.01
    assert moved.has_met_a_wall.any() and not moved.has_diverged.any()


def test_an_unstable_step_diverges():
    target = Target(stats.norm.logpdf)
    moved = trajectory(
        target, metric(0, 3.0), State.at(target, np.ones((5, 1))), 10, np.full(5, 1.0), np.random.default_rng(0)
    )
    assert moved.has_diverged.all()


def test_long_steps_are_exact_on_the_bell_curve_of_the_metric():
    rng, target = np.random.default_rng(4), Target(stats.norm(3, 2).logpdf)
    start = State.at(target, rng.normal(3, 2, (50, 1)))
    moved = trajectory(target, metric(0, 2.0), start, 3, np.full(50, np.pi / 3), rng)
    assert_allclose(moved.acceptance, 1, atol=1e-6)
    assert_allclose(moved.end.z - 3, 3 - start.z, atol=1e-6)  # Half a turn.


def test_a_metric_for_each_mode_keeps_modes_that_touch():
    rng, count = np.random.default_rng(5), COUNT // 2
    target = Target(lambda z: np.logaddexp(stats.norm.logpdf(z, 0, 1), stats.norm.logpdf(z, 1.5, 0.2)))
    state = State.at(target, np.append(rng.normal(0, 1, count), rng.normal(1.5, 0.2, count))[:, None])
    for _ in range(4):
        metrics = NearestMetrics.of([metric(0, 1.0), metric(1.5, 0.2)], state.z)
        moved = trajectory(target, metrics, state, 3, np.full(COUNT, 0.5), rng)
        state = moved.end.where((rng.random(COUNT) < moved.acceptance) & metrics.still_hold(moved.end.z), state)
    assert stats.kstest(state.z[:, 0], lambda z: (stats.norm.cdf(z) + stats.norm.cdf(z, 1.5, 0.2)) / 2).pvalue > 0.01


def test_jumps_weigh_modes_by_their_mass():
    rng = np.random.default_rng(3)
    target = Target(lambda z: np.logaddexp(stats.norm.logpdf(z, -20, 0.1), np.log(3) + stats.norm.logpdf(z, 20, 2)))
    state = State.at(target, rng.normal(-20, 0.1, (4000, 1)))
    for _ in range(12):
        proposal, acceptance = jump(target, [metric(-20, 0.1), metric(20.2, 2.0)], state, rng)
        state = proposal.where(rng.random(4000) < acceptance, state)
    assert_allclose([(state.z > 0).mean(), state.z[state.z > 0].std() / 2], [0.75, 1], atol=0.05)
