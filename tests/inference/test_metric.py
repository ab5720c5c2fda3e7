"""The metric, against the covariance of a normal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.inference.mcmc.metric import Metric, typical_points


def metric_for(covariance, points=600):
    """From points that are no sample of that normal."""
    z = np.random.default_rng(0).standard_normal((points, len(covariance))) @ np.linalg.cholesky(covariance).T
    return Metric.of(0.1 * z + 3, -np.linalg.solve(covariance, 0.1 * z.T + 3).T)


def test_it_is_the_covariance_of_a_normal_in_any_units():
    sds = np.array([1e-4, 1, 1e5])
    covariance = np.array([[1, 0.9999, 0.5], [0.9999, 1, 0.5], [0.5, 0.5, 1]]) * sds * sds[:, None]
    ratios = np.linalg.eigvals(metric_for(covariance).velocity(np.linalg.inv(covariance))).real
    assert_allclose(ratios, 1, atol=0.6)


def test_among_many_coordinates_it_finds_the_wide_direction_and_the_stiff_one():
    wide, stiff = np.linalg.qr(np.random.default_rng(1).standard_normal((200, 2))).Q.T
    covariance = np.eye(200) + 400 * np.outer(wide, wide) - 0.999 * np.outer(stiff, stiff)
    ratios = np.linalg.eigvals(metric_for(covariance).velocity(np.linalg.inv(covariance))).real
    assert ratios.max() / ratios.min() < 10


def test_its_maps_agree():
    metric = metric_for(np.array([[4, 1.9], [1.9, 1]]))
    root = metric.unwhiten(np.eye(2)) - metric.centre
    assert_allclose(metric.whiten(metric.unwhiten(np.eye(2))), np.eye(2), atol=1e-10)
    assert_allclose(metric.velocity(np.eye(2)), root.T @ root)
    assert_allclose(metric.momentum(np.eye(2)) @ root.T, np.eye(2), atol=1e-10)
    assert_allclose(metric.whiten_gradient(np.eye(2)), root.T)
    assert metric.log_volume == pytest.approx(np.linalg.slogdet(root)[1])


def test_a_point_on_a_wall_is_not_learned_from():
    gradient = np.random.default_rng(2).standard_normal((100, 3))
    gradient[7, 1] = 1e6
    assert np.flatnonzero(~typical_points(gradient)).tolist() == [7]
