import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from quappy.graph import functions as fn
from quappy.graph.node import (
    AFFINE,
    FIXED,
    NONLINEAR,
    ONE,
    ZERO,
    add,
    constant,
    evaluate,
    given,
    leaves,
    variable,
    walk,
)
from quappy.graph.primitives import PRIMITIVES

X, Y, DATA = variable("x"), variable("y"), given("data")


def test_equal_expressions_are_one_object():
    assert fn.exp(X * DATA + 1) is fn.exp(variable("x") * given("data") + 1.0)
    assert constant(-0.0) is ZERO
    assert given("x") is not X


def test_unused_nodes_are_freed():
    reference = weakref.ref(X + 12345)
    gc.collect(0)
    assert reference() is None


@pytest.mark.parametrize(
    ("built", "simple"),
    [
        (X + 0, X),
        (add(), ZERO),
        (X * 0, ZERO),
        (1 * X / 1, X),
        (0 / X, ZERO),
        (X**0, ONE),
        (X**1, X),
        (X**2, X * X),
        (-1 * -X, X),
        (-X * -Y, X * Y),
        (2 * (3 * X), 6 * X),
        (2 - constant(3) * 4, constant(-10)),
        (fn.log(fn.exp(X)), X),
        (fn.where(ONE, X, Y), X),
        (fn.where(ZERO, X, Y), Y),
        (fn.where(DATA, X, X), X),
        (fn.log_choose(ONE, DATA), ZERO),
    ],
)
def test_constructors_simplify(built, simple):
    assert built is simple


@pytest.mark.parametrize(
    ("node", "degree"),
    [
        (fn.log(DATA) + 1, FIXED),
        (-X + Y * fn.log(DATA) / DATA, AFFINE),
        (fn.where(DATA, X, Y), AFFINE),
        (X * Y, NONLINEAR),
        (DATA / X, NONLINEAR),
        (2 * fn.exp(X), NONLINEAR),
    ],
)
def test_degree(node, degree):
    assert node.degree == degree


def test_a_walk_lists_shared_nodes_once_and_after_their_arguments():
    node = X
    for _ in range(200):
        node = node * node
    order = walk([node])
    assert (len(order), order[0], order[-1]) == (201, X, node)
    assert leaves([Y * DATA + X * Y]) == ["y", "data", "x"]


def test_rewriting_simplifies_again():
    rewritten = fn.rewrite([X * Y + DATA, fn.log(Y), fn.tanh(X)], lambda n: {X: ZERO, Y: fn.exp(DATA)}.get(n, n))
    assert rewritten == [DATA, DATA, ZERO]


@pytest.mark.parametrize(
    ("node", "reference"),
    [
        (fn.expit(X), special.expit),
        (fn.softplus(X), lambda x: np.logaddexp(0, x)),
        (fn.log(fn.expit(X)), special.log_expit),
        (fn.complement(fn.expit(X)), lambda x: special.expit(-x)),
        (fn.logit(fn.expit(X)), lambda x: x),
        (fn.log(fn.complement(fn.ndtr(X))), lambda x: special.log_ndtr(-x)),
        (fn.log(fn.complement(fn.inv_cloglog(X / 3))), lambda x: -np.exp(x / 3)),
        (fn.logsumexp([X, 2 * X]), lambda x: np.logaddexp(x, 2 * x)),
    ],
)
def test_links_keep_their_digits_in_the_tails(node, reference):
    x = np.array([-700, -40, -1, 0.5, 40, 700])
    assert_allclose(evaluate(node, lambda _: x), reference(x), rtol=1e-13)


@pytest.mark.parametrize("zero", [ZERO, given("zero")])
def test_zero_log_zero_is_zero(zero):
    values = {"data": np.array([0.0, 2.0]), "zero": np.float64(0)}
    with np.errstate(all="ignore"):
        assert list(evaluate(fn.xlogy(DATA, zero), values.get)) == [0, -np.inf]


@pytest.mark.parametrize("x", [1e-8, 2.5, 1e15])
@pytest.mark.parametrize("rows", [6, 600])
def test_the_rising_factorial_is_a_product(x, rows):
    counts = np.arange(rows) % 6.0
    expected = [np.log(x + np.arange(count)).sum() for count in counts]
    with np.errstate(all="ignore"):
        assert_allclose(PRIMITIVES["rising"](np.float64(x), counts, -1), expected, rtol=1e-12)


def test_only_rounding_error_is_snapped():
    assert list(PRIMITIVES["snap"](np.array([0.07 * 100, 7.000001]))) == [7, 7.000001]


def test_a_wall():
    assert list(PRIMITIVES["wall"](np.array([-1e-300, 0, 1, np.nan]))) == [-np.inf, 0, 0, -np.inf]
