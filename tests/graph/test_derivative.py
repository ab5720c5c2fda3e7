import numpy as np
import pytest
from numerical import assert_derivatives, compiled

from quappy.graph import functions as fn
from quappy.graph.derivative import RULES, gradients
from quappy.graph.node import ONE, apply, constant, given, variable
from quappy.graph.primitives import PRIMITIVES
from quappy.graph.special import TAIL_RULES

X, Y, DATA = variable("x"), variable("y"), given("data")
REALS = [-30.0, -2.5, -0.3, 0.7, 4.0, 30.0]
FAR_REALS = [-600.0, *REALS, 600.0]
POSITIVES = [1e-9, 0.02, 0.7, 4.0, 1e9]


def unary(op, values):
    return apply(op, X), [(value, 1.0) for value in values]


def binary(op, left, right):
    return apply(op, X, Y), [(a, b) for a in left for b in right]


CASES = {
    "hazard": unary("hazard", [-200, -3, 0.5, 40]),
    **{op: unary(op, FAR_REALS) for op in ["negative", "abs", "exp", "expm1", "expit", "softplus"]},
    **{op: unary(op, REALS) for op in ["sin", "cos", "tan", "tanh", "ndtr", "log_ndtr"]},
    **{op: unary(op, REALS) for op in ["atan", "acot", "sinh", "cosh"]},
    "inverse_mills": unary("inverse_mills", [-5.0, -0.3, 0.7, 4.0, 30.0]),
    "atanh": unary("atanh", [-0.99, -0.3, 1e-9, 0.7]),
    **{op: unary(op, POSITIVES) for op in ["log", "sqrt"]},
    **{op: binary(op, REALS, [-1e6, -0.4, 1.5]) for op in ["add", "multiply", "times", "divide", "maximum"]},
    "logaddexp": binary("logaddexp", FAR_REALS, [-0.4, 1.5]),
    "log1p": unary("log1p", [-0.9, *POSITIVES]),
    "log1mexp": unary("log1mexp", [1e-9, 0.02, 0.7, 4.0, 40.0, 600.0]),
    "inv_cloglog": unary("inv_cloglog", [-600.0, -30.0, -0.3, 0.7, 4.0, 30.0]),
    "power": binary("power", POSITIVES, [-2.5, 0.4, 3.3]),
    "polygamma": (fn.lgamma(X), [(value, 1.0) for value in POSITIVES]),
    "rising": (fn.log_rising(X, constant(3)), [(value, 1.0) for value in POSITIVES]),
    "where": (fn.where(DATA, X * X * Y, fn.exp(Y)) + fn.where(1 - DATA, X, Y * Y), [(0.7, -1.2)]),
}


def test_every_operation_has_a_rule_and_every_rule_a_case():
    # Sums and branches are handled by the walk itself, only outcomes are snapped, and tails have tests of their own.
    assert set(PRIMITIVES) == {*RULES, "add", "where", "snap"}
    assert set(CASES) == {"add", "where", *(op for op, rules in RULES.items() if rules and op not in TAIL_RULES)}


@pytest.mark.parametrize("op", CASES)
def test_a_rule_holds_to_the_third_derivative(op):
    node, points = CASES[op]
    assert_derivatives(node, [X, Y], points, known={DATA: 1.0}, order=3, noise=1e-16)


@pytest.mark.parametrize("op", [op for op in CASES if op in RULES])
def test_the_check_catches_a_rule_that_is_slightly_wrong(op, monkeypatch):
    monkeypatch.setitem(RULES, op, tuple(lambda *args, rule=rule: 1.00001 * rule(*args) for rule in RULES[op]))
    node, points = CASES[op]
    with pytest.raises(AssertionError, match="slope"):
        assert_derivatives(node, [X, Y], points, known={DATA: 1.0}, order=1, noise=1e-16)


def test_the_check_catches_an_undefined_derivative(monkeypatch):
    monkeypatch.setitem(RULES, "exp", (lambda y, d, x: d * fn.sqrt(-y),))
    with pytest.raises(AssertionError, match="nan"):
        assert_derivatives(fn.exp(X), [X], [(1.0,)])


def derivative(node, *variables):
    for each in variables:
        node = gradients([node])[0][each]
    return node


@pytest.mark.parametrize(
    ("node", "x", "expected"),
    [
        (fn.expit(X), 40, np.exp(-40)),
        (fn.tanh(X), 25, 4 * np.exp(-50)),
        (fn.softplus(X), -700, np.exp(-700)),
        (fn.log(fn.expit(X)), -5000, 1),
        (fn.log(fn.complement(fn.expit(X))), 5000, -1),
        (fn.log(fn.ndtr(X)), -100, 100 + 1e-2 - 2e-6),
        (fn.log(fn.inv_cloglog(X)), -300, 1),
        (fn.log(fn.complement(fn.inv_cloglog(X))), 10, -np.exp(10)),
        (fn.logsumexp([X, constant(0)]), 5000, 1),
    ],
)
def test_slopes_in_tails_where_differences_see_nothing(node, x, expected):
    assert compiled(derivative(node, X), [X])(x) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("node", [DATA**X, (DATA * Y) ** X, (DATA / Y) ** X, X * fn.sqrt(DATA * Y)])
def test_a_power_of_data_survives_zero(node):
    for variables in [[X], [X, X], [Y], [X, Y], [Y, X], [Y, Y]]:
        slope = node
        for each in variables:
            slope = gradients([slope])[0].get(each, constant(0))
        assert compiled(slope, [X, Y], {DATA: 0.0})(0.5, 2.0) == 0


def test_an_undefined_branch_is_passed_over():
    node = fn.where(DATA, X * X * fn.log(DATA), 3 * X)
    assert compiled(derivative(node, X), [X], {DATA: 0.0})(2.0) == 3


def test_derivatives_that_vanish_are_left_out():
    assert gradients([DATA, X + DATA, X - X + Y, apply("sign", X)]) == [{}, {X: ONE}, {Y: ONE}, {}]


def test_a_deep_graph_needs_no_recursion():
    node = X
    for _ in range(3000):
        node = apply("sin", node)
    assert compiled(derivative(node, X), [X])(0.0) == 1
