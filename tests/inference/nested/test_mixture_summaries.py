"""A mixture's summaries, against its own draws."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.approximations.mixture import Mixture
from quappy.linalg.block_diagonal import BlockFactor
from quappy.linalg.cholesky import Cholesky, Elimination
from quappy.transforms.constraints import Constraints
from quappy.transforms.correlation import Correlation

# Two effects, of which one has an upper bound; a coefficient; a scale; a correlation.
CONSTRAINTS = Constraints(
    np.array([-np.inf, -np.inf, -np.inf, 0, -1]), np.array([np.inf, 2, np.inf, np.inf, 1]), [Correlation(np.array([4]))]
)


@pytest.fixture(scope="module")
def mixture():
    def factor(size):
        blocks = BlockFactor.of_roots(size * np.array([[[1.0]], [[0.3]]]))
        elimination = Elimination(np.array([[0], [1]]), np.arange(2, 5), blocks, np.full((2, 3), 0.2))
        return Cholesky(np.array([[0.5], [0], [0]]), 0.0, elimination)

    return Mixture(
        weights=np.array([0.7, 0.3]),
        centres=np.array([[0.0, 0, 0, 0, 0.3], [1, 0.5, 3, -0.5, 0.8]]),
        factors=[factor(1.0), factor(0.6)],
        skews=np.array([[0.8, -0.5], [0.4, 0]]),
        spreads=np.array([[[0.1, 0, 0.2, 0.3, 0.1], [0, 0, 0, 0, 0.3]]] * 2),
        constraints=CONSTRAINTS,
    )


def test_summaries_agree_with_draws(mixture):
    draws = mixture.sample(np.random.default_rng(0), 100_000)
    means, sds = mixture.moments()
    levels = np.array([0.055, 0.5, 0.945])
    assert_allclose((means - draws.mean(axis=0)) / sds, 0, atol=0.015)
    assert_allclose(sds, draws.std(axis=0), rtol=0.015)
    assert_allclose((mixture.quantiles(levels) - np.quantile(draws, levels, axis=0)) / sds, 0, atol=0.05)
    assert_allclose(mixture.covariance() / sds / sds[:, None], np.corrcoef(draws.T), atol=0.05)


def test_it_survives_as_arrays(mixture):
    copy = Mixture.from_arrays(mixture.to_arrays(), CONSTRAINTS)
    assert_allclose(*(each.sample(np.random.default_rng(0), 20) for each in (copy, mixture)))
    with pytest.raises(ValueError, match="differ in size"):
        Mixture.from_arrays(mixture.to_arrays() | {"weights": np.ones(1)}, CONSTRAINTS)


def test_a_light_component_that_decides_a_variance_is_stray(mixture):
    assert mixture.largest_stray_share(slice(None)) == 0
    far = replace(mixture, weights=np.array([0.999, 0.001]), centres=mixture.centres * [1, 1, 10, 1, 1])
    # The coefficient has a variance of 0.25 + 0.04 in each component, and they are 30 apart.
    assert far.largest_stray_share(slice(None)) == pytest.approx(0.9 / (0.9 + 0.29), rel=0.01)
