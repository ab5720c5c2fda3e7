"""The scales of a long walk, read off its variogram."""

import numpy as np
import pytest

from quappy.starts.field_steps import variogram_scales


@pytest.mark.parametrize(("order", "tau", "gap"), [(1, 0.3, 1), (1, 0.1, 4), (2, 0.01, 1), (2, 0.01, 3)])
def test_the_variogram_gives_the_noise_and_the_shocks(order, tau, gap):
    rng = np.random.default_rng(0)
    walks = rng.normal(0, tau, (2, 10_000 * gap))
    for _ in range(order):
        walks = walks.cumsum(axis=1)
    series = rng.normal(walks[:, ::gap], 0.7)
    series[:, ::17] = np.nan
    assert variogram_scales(series, order, gap) == pytest.approx((0.7, tau), rel=0.15)


def test_pure_noise_gives_no_start():
    assert variogram_scales(np.random.default_rng(0).normal(size=(1, 1000)), 1, 1) is None
