"""Each kind of factorisation, against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.linalg.cholesky import Cholesky
from quappy.linalg.pattern import Pattern

# Blocks, their width, other elements, and the share of the coupling that is filled.
KINDS = {
    "dense": (0, 1, 6, 1.0),
    "scalar blocks": (7, 1, 3, 1.0),
    "wide blocks": (5, 4, 3, 1.0),
    "nothing but blocks": (5, 2, 0, 1.0),
    "sparse coupling": (150, 2, 120, 0.02),
}


def example(count, width, others, filled):
    """A positive definite matrix in scattered order and mixed units, and its local elements."""
    rng = np.random.default_rng(0)
    size = count * width + others
    order = rng.permutation(size)
    local, rest = order[: count * width].reshape(count, width), order[count * width :]
    matrix = np.zeros((size, size))
    matrix[np.ix_(rest, rest)] = rng.normal(size=(others, others))
    matrix[local[:, :, None], local[:, None, :]] = rng.normal(size=(count, width, width))
    coupling = rng.normal(size=(local.size, others))
    matrix[np.ix_(local.ravel(), rest)] = np.where(rng.random(coupling.shape) < filled, coupling, 0)
    matrix += matrix.T
    matrix += (0.5 - np.linalg.eigvalsh(matrix)[0]) * np.eye(size)
    units = np.exp(rng.normal(size=size))
    return matrix * units * units[:, None], local if count else None


def assembled(matrix, local):
    keys = np.flatnonzero(matrix)
    pattern = Pattern(len(matrix), keys, local)
    return pattern, pattern.unpack(np.bincount(pattern.positions, matrix.ravel()[keys], pattern.length))


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def case(request):
    return example(*request.param)


def test_a_factor_is_the_inverse(case):
    matrix, local = case
    factor = assembled(matrix, local)[1].factor()
    inverse = np.linalg.inv(matrix)
    vectors = np.random.default_rng(1).normal(size=(2, 3, len(matrix)))
    assert factor.is_definite
    assert factor.log_volume == pytest.approx(-np.linalg.slogdet(matrix)[1] / 2)
    assert_allclose(factor.covariance(), inverse, atol=1e-9)
    assert_allclose(factor.variances, inverse.diagonal())
    assert_allclose(factor.solve(vectors), vectors @ inverse, atol=1e-9)
    assert_allclose(factor.whiten(factor.unwhiten(vectors)), vectors, atol=1e-9)
    assert_allclose(factor.whiten_gradient(vectors), vectors @ factor.dense_root(), atol=1e-9)


def test_the_selected_inverse_gives_traces(case):
    matrix, local = case
    pattern, curvature = assembled(matrix, local)
    other = np.random.default_rng(1).normal(size=matrix.shape)
    other = np.where(matrix != 0, other + other.T, 0)
    selected = pattern.pack(curvature.factor())[pattern.positions]
    assert selected @ other[matrix != 0] == pytest.approx(np.trace(np.linalg.solve(matrix, other)))


def test_a_factor_survives_as_arrays(case):
    matrix, local = case
    factor = Cholesky.from_arrays(assembled(matrix, local)[1].factor().to_arrays())
    assert_allclose(factor.covariance(), np.linalg.inv(matrix), atol=1e-9)
    assert factor.log_volume == pytest.approx(-np.linalg.slogdet(matrix)[1] / 2)


def test_a_change_of_coordinates(case):
    matrix, local = case
    scale, bend = np.random.default_rng(1).uniform(0.5, 2, (2, len(matrix)))
    expected = matrix * scale * scale[:, None] + np.diag(bend)
    curvature = assembled(matrix, local)[1].transformed(scale, bend, [])
    assert_allclose(curvature.diagonal(), expected.diagonal())
    assert_allclose(curvature.factor().covariance(), np.linalg.inv(expected), atol=1e-9)


def test_held_elements_are_conditioned_on():
    matrix, local = example(*KINDS["wide blocks"])
    free = np.ones(len(matrix), bool)
    free[np.setdiff1d(np.arange(len(matrix)), local)[1]] = False
    factor = assembled(matrix, local)[1].factor(free)
    noise = np.random.default_rng(1).normal(size=factor.rank)
    assert_allclose(factor.covariance()[free][:, free], np.linalg.inv(matrix[free][:, free]), atol=1e-9)
    assert factor.variances[~free] == 0
    assert_allclose(factor.whiten(factor.unwhiten(noise)), noise)


@pytest.mark.parametrize("kind", ["dense", "scalar blocks", "wide blocks"])
def test_negative_curvature_is_reported_with_its_direction(kind):
    matrix, local = example(*KINDS[kind])
    element = 2 if local is None else local[2, 0]
    matrix[element, element] *= -1
    factor = assembled(matrix, local)[1].factor()
    assert not factor.is_definite
    assert factor.rising @ matrix @ factor.rising < 0


def test_a_singular_block_is_reported_as_flat():
    matrix = np.kron(np.eye(3), [[2.0, 1.0], [1.0, 2.0]])
    matrix[2:4, 2:4] = 1
    assert assembled(matrix, np.arange(6).reshape(3, 2))[1].factor().flat.tolist() == [2, 3]


@pytest.mark.parametrize("name", ["rest", "block_roots", "regression"])
def test_arrays_that_do_not_fit_together_are_refused(name):
    arrays = assembled(*example(*KINDS["wide blocks"]))[1].factor().to_arrays()
    with pytest.raises(ValueError, match="differ in size"):
        Cholesky.from_arrays(arrays | {name: arrays[name][1:]})
