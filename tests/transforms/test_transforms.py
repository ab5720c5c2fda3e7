"""Each transform against finite differences of its own forward map, and against known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quappy.transforms.bounds import OneBound, TwoBounds
from quappy.transforms.constraints import Constraints
from quappy.transforms.correlation import Correlation
from quappy.transforms.ordered import BoundedOrdered, Ordered
from quappy.transforms.simplex import Simplex

TRANSFORMS = {
    "one_bound": OneBound(np.arange(3), np.array([0.0, 2.0, -1.0]), np.array([1.0, -1.0, 1.0])),
    "two_bounds": TwoBounds(np.arange(3), np.array([0.0, -3.0, 5.0]), np.array([1.0, 2.0, 9.0])),
    "ordered": Ordered(np.arange(4)),
    "ordered_above": BoundedOrdered(np.arange(4), 2.0, np.inf),
    "ordered_below": BoundedOrdered(np.arange(4), -np.inf, 2.0),
    "ordered_between": BoundedOrdered(np.arange(4), -1.0, 2.0),
    **{f"correlation_{d}": Correlation(np.arange(d * (d - 1) // 2)) for d in (2, 3, 5)},
    **{f"simplex_{k}": Simplex(np.arange(k)) for k in (2, 5)},
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


def differences(function, u, step=1e-5):
    """The derivative in each coordinate, on the last axis."""
    return np.stack([(function(u + h) - function(u - h)) / (2 * step) for h in step * np.eye(len(u))], axis=-1)


def coordinates(transform, *shape):
    return np.random.default_rng(1).normal(0, 0.8, (*shape, len(transform.elements)))


def free(transform):
    return slice(-1) if isinstance(transform, Simplex) else slice(None)


@each_transform
def test_the_inverse_undoes_it(transform):
    u = coordinates(transform, 2, 3)
    assert_allclose(transform.inverse(transform.forward(u))[..., free(transform)], u[..., free(transform)], atol=1e-9)


@each_transform
def test_the_log_jacobian_is_that_of_the_differences(transform):
    u = coordinates(transform)
    jacobian = differences(transform.forward, u)[free(transform), free(transform)]
    assert transform.log_jacobian(u) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-7)


@each_transform
@pytest.mark.parametrize("jacobian", [False, True])
def test_first_and_second_order(transform, jacobian):
    u, gradient = coordinates(transform, 2)

    def objective(u):
        spare = stats.norm.logpdf(u[-1]) if isinstance(transform, Simplex) else 0
        return gradient @ transform.forward(u) + jacobian * transform.log_jacobian(u) + spare

    pulled, slope, second = transform.second_order(u, gradient, jacobian)
    as_matrix = np.diag if slope.ndim == 1 else np.asarray
    assert_allclose(pulled, differences(objective, u), atol=1e-7)
    assert_allclose(as_matrix(slope), differences(transform.forward, u), atol=1e-7)
    assert_allclose(as_matrix(second), differences(lambda u: differences(objective, u, 1e-4), u, 1e-4), atol=1e-5)


@each_transform
def test_many_points_are_as_one_at_a_time(transform):
    u, gradient = coordinates(transform, 2, 4)
    alone = [transform.pull_back(*pair, True) for pair in zip(u, gradient, strict=True)]
    assert_allclose(transform.pull_back(u, gradient, True), alone)
    assert_allclose(transform.log_jacobian(u), [*map(transform.log_jacobian, u)])


def test_a_correlation_is_positive_definite_and_its_factor_is_numpys():
    transform = TRANSFORMS["correlation_5"]
    entries = transform.forward(3 * coordinates(transform))
    matrix = np.eye(5)
    matrix[np.triu_indices(5, 1)] = entries
    assert_allclose(transform.cholesky_of(entries), np.linalg.cholesky(matrix + matrix.T - np.eye(5)), atol=1e-8)
    with np.errstate(invalid="ignore"):
        assert list(Correlation(np.arange(3)).contains(np.array([[0.9, 0.9, 0.9], [0.9, 0.9, -0.9]]))) == [True, False]


def test_constraints_apply_each_transform_to_its_own_elements():
    lower = np.array([-np.inf, 0, 1, -np.inf, -np.inf, 0, 0, 0])
    upper = np.array([np.inf, np.inf, 3, np.inf, np.inf, 1, 1, 1])
    constraints = Constraints(lower, upper, [Ordered(np.array([3, 4])), Simplex(np.array([5, 6, 7]))])
    assert_allclose(constraints.constrain(np.zeros(8)), [0, 1, 2, 0, 1, 0.5, 0.25, 0.25])
    u, gradient = np.random.default_rng(2).normal(size=(2, 8))

    def objective(u):
        return gradient @ constraints.constrain(u) + constraints.adjustment(u, True)

    assert_allclose(constraints.gradient(u, gradient, True), differences(objective, u), atol=1e-7)
    assert not constraints.is_checked
    assert Constraints(np.zeros(2), np.full(2, np.inf), [Ordered(np.arange(2))]).is_checked
