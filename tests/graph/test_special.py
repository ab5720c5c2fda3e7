from functools import partial

import numpy as np
import pytest
from numerical import assert_derivatives, compiled
from numpy.testing import assert_allclose
from scipy import special, stats

from quappy.distributions import FAMILIES
from quappy.distributions.tails import log_ccdf, log_cdf, on_arrays
from quappy.graph.cumulants import cumulants_of, moments_of, orders_within
from quappy.graph.derivative import gradients
from quappy.graph.incomplete import BETA, GAMMA, tail_table
from quappy.graph.node import ZERO, constant, variable
from quappy.graph.special import log_beta_binomial_tail, log_beta_tail, log_gamma_tail

U, A, B = variable("u"), variable("a"), variable("b")
SHAPES = np.array([1e-3, 0.05, 0.5, 1, 4.5, 80, 1e4])


def test_cumulants_of_a_product_of_exponentials():
    # For (E, E + F) with E and F standard exponential, the cumulant of order (i, j) is (i + j - 1)!, twice if i is 0.
    exact = {(i, j): special.gamma(i + j) * (1 if i else 2) for i, j in orders_within(3, 3, 3)}
    moments = moments_of(exact)
    assert (moments[3, 0], moments[0, 3], moments[1, 1], moments[2, 1], moments[1, 2]) == (6, 24, 3, 8, 12)
    assert cumulants_of(moments) == exact


@pytest.mark.parametrize("side", [-1, 1])
def test_the_quadrature_agrees_with_scipy_for_all_shapes(side):
    a, b, z = np.meshgrid(SHAPES, SHAPES, [0, 0.3, 2])
    u = np.log(a) + side * z / np.sqrt(1 + a)
    expected = (special.gammainc if side < 0 else special.gammaincc)(a, np.exp(u))
    assert_allclose(np.exp(tail_table(0, GAMMA, u, side, a, 0, 0)[0, 0] - special.gammaln(a)), expected, rtol=1e-9)
    u = np.log(a / b) + side * z / np.sqrt(1 + np.minimum(a, b))
    expected = special.betainc(*((a, b) if side < 0 else (b, a)), special.expit(-side * u))
    assert_allclose(np.exp(tail_table(0, BETA, u, side, a, b, 0)[0, 0] - special.betaln(a, b)), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("node", "variables", "points"),
    [
        (log_gamma_tail(U, -1, A), [U, A], [(0.3, 2.5), (2.0, 2.5), (-30.0, 0.05), (4.0, 900.0)]),
        (log_gamma_tail(U, 1, A), [U, A], [(0.3, 2.5), (4.0, 2.5), (-1.0, 0.05)]),
        (log_beta_tail(U, 1, A, B), [U, A, B], [(-1.0, 2.5, 1.5), (2.0, 0.3, 40.0), (-2.5, 5.0, 900.0)]),
        (log_beta_binomial_tail(constant(3), 1, constant(9), A, B), [A, B], [(0.7, 2.5), (40.0, 0.2)]),
    ],
    ids=["lower gamma", "upper gamma", "beta", "beta-binomial"],
)
def test_derivatives_to_the_third(node, variables, points):
    assert_derivatives(node, variables, points, order=3, noise=1e-12)


def test_students_tail_is_smooth_through_its_centre():
    node = log_cdf(FAMILIES["student_t"], U, A, ZERO, constant(1))
    z = np.array([0, 1e-9, 0.02, -0.022, 0.2])
    assert_allclose(compiled(node, [U, A])(z, 4.0), stats.t(4).logcdf(z), rtol=1e-11)
    for _ in range(3):
        node = gradients([node])[0][U]
    density, slope = stats.t(4).pdf(z) / stats.t(4).cdf(z), -5 * z / (4 + z**2)
    bend = -5 * (4 - z**2) / (4 + z**2) ** 2
    assert_allclose(
        compiled(node, [U, A])(z, 4.0), density * (bend + (slope - density) * (slope - 2 * density)), atol=1e-5
    )


def summed(distribution, counts):
    return special.logsumexp(distribution.logpmf(counts))


@pytest.mark.parametrize(
    ("function", "name", "x", "arguments", "expected"),
    [
        (log_ccdf, "poisson", 900, (2.0,), partial(summed, stats.poisson(2), np.arange(901, 950))),
        (log_cdf, "poisson", 3, (5e3,), partial(summed, stats.poisson(5e3), np.arange(4))),
        (log_cdf, "binomial", 5, (9000, 0.6), partial(summed, stats.binom(9000, 0.6), np.arange(6))),
        (log_ccdf, "dnbinom", 3000, (2.5, 0.5), partial(summed, stats.nbinom(2.5, 0.5), np.arange(3001, 3100))),
        (log_ccdf, "gamma", 1e4, (2.0, 1.0), lambda: np.log1p(1e4) - 1e4),
        (log_cdf, "weibull", 1e-200, (3.0, 1.0), lambda: 3 * np.log(1e-200)),
        (log_cdf, "cauchy", -1e200, (0.0, 1.0), lambda: -np.log(np.pi * 1e200)),
        (log_ccdf, "student_t", 1e140, (2.0, 0.0, 1.0), lambda: -np.log(2e280)),
        (log_ccdf, "student_t", 3.0, (1e14, 0.0, 1.0), lambda: special.log_ndtr(-3)),
        (log_cdf, "laplace", -1e4, (0.0, 1.0), lambda: -1e4 - np.log(2)),
    ],
)
def test_tails_beyond_the_smallest_float(function, name, x, arguments, expected):
    assert on_arrays(function, FAMILIES[name], x, *arguments) == pytest.approx(expected(), rel=1e-11)
