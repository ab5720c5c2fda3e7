import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.partitioned.sketches import Moments, Quantiles


def in_a_tree(kind, values, edges):
    parts = [kind.of(part) for part in np.split(values, edges)]
    return kind.merged([kind.merged(parts[:2]), kind.merged(parts[2:])])


def test_moments_keep_the_digits_of_timestamps():
    values = 1.7e12 + np.sort(np.random.default_rng(0).normal(size=1000))
    moments = in_a_tree(Moments, values, [1, 300, 310])
    found = [moments.statistic(kind)[0] for kind in ("mean", "min", "max", "sum")]
    assert_allclose(found, [values.mean(), values.min(), values.max(), values.sum()], rtol=1e-15)
    assert moments.statistic("sd")[0] == pytest.approx(values.std(ddof=1), rel=1e-3)


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_quantiles_are_within_a_thousandth_in_rank(order):
    values = order(np.random.default_rng(0).lognormal(size=50_000))
    probabilities = np.linspace(0, 1, 15)
    found = np.quantile(in_a_tree(Quantiles, values, [3, 20_000, 21_000]).values, probabilities)
    assert_allclose(np.searchsorted(np.sort(values), found) / len(values), probabilities, atol=1e-3)
    assert found[[0, -1]].tolist() == [values.min(), values.max()]


def test_few_values_are_kept_whole():
    values = np.random.default_rng(0).normal(size=101)
    assert in_a_tree(Quantiles, values, [1, 50, 60]).values.tolist() == sorted(values)
