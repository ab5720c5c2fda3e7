"""The spline basis at and beyond its ends, and its knots under ties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from quappy.errors import DataError
from quappy.model.splines import basis, quantile_knots

KNOTS = np.array([0, 1, 2.5, 3, 7.0])


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 5])
def test_beyond_its_knots_a_spline_follows_its_tangent(degree):
    weights = np.random.default_rng(0).standard_normal(len(KNOTS) + degree - 1)
    curve = BSpline(np.pad(KNOTS, degree, "edge"), weights, degree)
    x = np.array([-4, -1, 0, 0.3, 5, 7, 8, 30])
    within = np.clip(x, 0, 7)
    assert_allclose(basis(x, KNOTS, degree) @ weights, curve(within) + curve(within, 1) * (x - within))


def test_knots_are_the_quantiles_unless_ties_make_them_collide():
    assert_allclose(quantile_knots(np.array([0, 0, 1, 2, 8.0]), 3), [0, 1, 8])
    assert_allclose(quantile_knots(np.array([0, 0, 0, 0, 0, 1, 2, 4, 8.0]), 3), [0, 2, 8])


def test_a_constant_column_has_no_knots():
    with pytest.raises(DataError, match="is 3 in every row"):
        quantile_knots(np.full(5, 3.0), 4)
