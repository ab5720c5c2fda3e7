"""The sparse factorisation against dense NumPy, on each kind of pattern."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space

from quappy.linalg import sparse_order
from quappy.linalg.sparse_factor import SparseFactor, SparseStorage


def chain(size, order=1):
    differences = np.diff(np.eye(size), order, axis=0)
    return differences.T @ differences


def lattice(rows, columns):
    return np.kron(chain(rows), np.eye(columns)) + np.kron(np.eye(rows), chain(columns))


def with_rows(prior, *indices):
    """As if rows of data each used one element from each index."""
    design = sum(np.eye(len(prior))[index] for index in indices)
    return prior + design.T * np.random.default_rng(0).uniform(0.1, 2, len(design)) @ design


def sets(*sizes, free=0):
    return np.append(np.repeat(np.arange(len(sizes)), sizes), np.full(free, -1)).astype(int)


AREAS = np.arange(120)
STEPS = np.arange(300)
NONE = AREAS[:0]
PATTERNS = {
    "small": (with_rows(chain(9), np.arange(9)), sets(9), NONE),
    "diagonal": (np.diag(np.arange(1.0, 101)), sets(free=100), np.arange(100)),
    "chain": (with_rows(chain(301), STEPS), sets(free=301), NONE),
    "no data": (chain(150), sets(150), NONE),
    "second order": (with_rows(chain(131, 2), AREAS), sets(131), NONE),
    "narrow map": (with_rows(lattice(20, 6), AREAS), sets(120), NONE),
    "wide map": (with_rows(lattice(26, 25), STEPS), sets(650), NONE),
    "map and singles": (
        with_rows(block_diag(lattice(12, 10), np.eye(120)), AREAS, 120 + AREAS),
        sets(120, free=120),
        120 + AREAS,
    ),
    "two walks": (with_rows(block_diag(chain(300), chain(7)), STEPS, 300 + STEPS % 7), sets(300, 7), NONE),
    "all three stages": (
        with_rows(block_diag(chain(300), chain(4), np.eye(150)), STEPS, 300 + STEPS % 4, 304 + STEPS // 2),
        sets(300, 4, free=150),
        304 + np.arange(150),
    ),
    "a panel": (
        with_rows(block_diag(*[chain(12)] * 11, np.eye(4)), AREAS, 132 + AREAS // 48),
        sets(*[12] * 11, free=4),
        NONE,
    ),
    "a false hint": (with_rows(chain(120), AREAS), sets(120), AREAS),
}


def factor_of(matrix, sums, independent):
    rows, columns = np.nonzero(matrix)
    storage = SparseStorage(sums, independent, rows, columns)
    return storage, storage.unpack(np.bincount(storage.positions, matrix[rows, columns], storage.length)).factor()


@pytest.fixture(autouse=True)
def small_matrices_are_sparse_too(monkeypatch):
    monkeypatch.setattr(sparse_order, "_SMALL", 64)
    monkeypatch.setattr(sparse_order, "_MANY", 0)


@pytest.mark.parametrize("name", PATTERNS)
def test_a_factor_matches_dense_algebra(name):
    matrix, sums, independent = PATTERNS[name]
    rng = np.random.default_rng(1)
    shuffle = rng.permutation(len(matrix))
    matrix, sums = matrix[np.ix_(shuffle, shuffle)], sums[shuffle]
    storage, factor = factor_of(matrix, sums, np.argsort(shuffle)[independent])
    basis = null_space(1.0 * (sums == np.arange(sums.max() + 1)[:, None])) if sums.max() >= 0 else np.eye(len(sums))
    restricted = basis.T @ matrix @ basis
    covariance = basis @ np.linalg.solve(restricted, basis.T)

    assert factor.rising is None
    assert factor.flat is None
    assert factor.log_volume == pytest.approx(-0.5 * np.linalg.slogdet(restricted)[1])
    root = factor.unwhiten(np.eye(factor.rank)).T
    assert_allclose(root @ root.T, covariance, atol=1e-7)
    assert_allclose(factor.selected_inverse(), covariance[storage.rows, storage.columns], atol=1e-7)
    vectors = rng.standard_normal((2, 3, len(matrix)))
    assert_allclose(factor.solve(vectors), vectors @ covariance, atol=1e-6)
    noise = vectors[..., : factor.rank]
    assert_allclose(factor.whiten(factor.unwhiten(noise)), noise, atol=1e-7)
    assert_allclose(SparseFactor.from_arrays(factor.to_arrays()).unwhiten(noise), factor.unwhiten(noise))


@pytest.mark.parametrize(
    ("name", "singles", "bandwidth", "border"),
    [("chain", 0, 1, 0), ("map and singles", 120, 11, 0), ("two walks", 0, 1, 7), ("all three stages", 150, 1, 4)],
)
def test_the_order_keeps_the_factor_small(name, singles, bandwidth, border):
    order = factor_of(*PATTERNS[name])[0].order
    assert (order.singles, order.border) == (singles, border)
    assert order.bandwidth <= bandwidth


def test_series_that_do_not_touch_share_their_solves():
    # Up to four series share an effect, and the last has no rows.
    assert factor_of(*PATTERNS["a panel"])[0].zero_sums.is_used.sum(axis=1).tolist() == [4, 4, 2, 1]


def test_a_direction_without_curvature_is_reported():
    matrix = block_diag(chain(100, 2), np.eye(3))
    factor = factor_of(matrix, sets(100, free=3), NONE)[1]
    assert len(factor.flat) > 90
    assert factor.flat.max() < 100


def test_an_indefinite_matrix_still_gives_a_step_uphill():
    matrix = chain(100) - 0.5 * np.eye(100)
    factor = factor_of(matrix, sets(free=100), NONE)[1]
    gradient = np.random.default_rng(2).standard_normal(100)
    assert factor.rising is not None
    assert gradient @ factor.solve(gradient) > 0


def test_saved_cells_outside_the_matrix_are_refused():
    arrays = factor_of(*PATTERNS["small"])[1].to_arrays()
    with pytest.raises(ValueError, match="do not fit"):
        SparseFactor.from_arrays(arrays | {"sparse_rows": arrays["sparse_rows"] + 1})
