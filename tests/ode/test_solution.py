from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import i0e

from quappy.graph.codegen import generate
from quappy.graph.derivative import gradients
from quappy.graph.functions import exp, less, log, maximum, where
from quappy.graph.node import ONE, ZERO, apply, constant, given, variable
from quappy.ode import integrator
from quappy.ode.solution import solved

T = given("t")
X, Y, Z = (variable(name) for name in "xyz")
A, B, C = (variable(name) for name in "abc")


def run(nodes, t, a=0.0, b=0.0, c=0.0):
    with np.errstate(all="ignore"):
        values = generate(nodes, [T], [A, B, C])(np.asarray(t, float))(*(np.asarray(v, float) for v in (a, b, c)))
    return np.array(np.broadcast_arrays(*values))


def with_derivatives(node, order):
    nodes = level = [node]
    for _ in range(order):
        level = [gradient.get(leaf, ZERO) for gradient in gradients(level) for leaf in (A, B, C)]
        nodes = nodes + level
    return nodes


@pytest.fixture
def steps(monkeypatch):
    """The number of lanes in each step that is tried."""
    counts, original = [], integrator._try_step
    monkeypatch.setattr(
        integrator, "_try_step", lambda front, *rest: (counts.append(len(front.lane)), original(front, *rest))
    )
    return counts


CLOSED_FORMS = {
    "logistic": (A * X * (1 - X / B), C, B / (1 + (B / C - 1) * exp(-A * T))),
    "turnover": (A - B * X, C, A / B + (C - A / B) * exp(-B * T)),
    "absorption": (C * exp(-A * T) - B * X, ZERO, C * (exp(-B * T) - exp(-A * T)) / (A - B)),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_three_orders_of_derivatives_are_those_of_the_closed_form(name):
    rate, initial, exact = CLOSED_FORMS[name]
    (state,) = solved([X], [rate], [initial], T, ZERO)
    t, point = [3.0, 0.0, 0.01, 7.0, 3.0], (1.3, 0.6, 0.2)
    assert_allclose(run(with_derivatives(state, 3), t, *point), run(with_derivatives(exact, 3), t, *point), 1e-4, 1e-6)


def test_sensitivities_are_controlled_where_the_state_is_at_rest():
    rate, initial, exact = CLOSED_FORMS["turnover"]
    (state,) = solved([X], [rate], [initial], T, ZERO)
    t, at_rest = [0.1, 1.0, 40.0], (8.0, 4.0, 2.0)
    assert_allclose(run(with_derivatives(state, 1), t, *at_rest), run(with_derivatives(exact, 1), t, *at_rest), 0, 1e-4)


def test_oscillation_against_scipy_for_many_points():
    states = solved([X, Y], [X * (A - B * Y), Y * (B * X - C)], [constant(30), constant(4)], T, constant(1900))
    points = np.random.default_rng(0).uniform([0.3, 0.02, 0.5], [1.0, 0.05, 1.0], (5, 3))
    t = np.arange(1900.0, 1921)
    found = run(states, t, *points.T[:, :, None])
    for own, (a, b, c) in zip(found.swapaxes(0, 1), points, strict=True):
        rates = lambda _, y, a=a, b=b, c=c: [y[0] * (a - b * y[1]), y[1] * (b * y[0] - c)]  # noqa: E731
        assert_allclose(own, solve_ivp(rates, t[[0, -1]], [30, 4], "DOP853", t, rtol=1e-11, atol=1e-12).y, rtol=2e-6)


def test_robertsons_stiff_reactions_against_scipy(steps):
    rates = [-A * X + B * Y * Z, A * X - B * Y * Z - C * Y * Y, C * Y * Y]
    states = solved([X, Y, Z], rates, [ONE, ZERO, ZERO], T, ZERO)
    t = np.geomspace(1e-3, 1e6, 10)

    def reference(a):
        def rates(_, y):
            return [-a * y[0] + 1e4 * y[1] * y[2], a * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

        return solve_ivp(rates, [0, t[-1]], [1, 0, 0], "LSODA", t, rtol=1e-11, atol=1e-20).y

    found = run([*states, *(gradient[A] for gradient in gradients(states))], t, 0.04, 1e4, 3e7)
    assert_allclose(found[:3], reference(0.04), rtol=2e-6)
    assert_allclose(found[3:], (reference(0.04004) - reference(0.03996)) / 8e-5, rtol=1e-3)
    assert len(steps) < 400


def test_stiff_and_easy_lanes_share_a_batch():
    states = solved([X, Y], [B * Y - (A + C) * X, A * X - B * Y], [ONE, ZERO], T, ZERO)
    t, speeds = np.array([1e-4, 0.5, 20.0]), np.array([0.1, 1e3, 1.0, 1e7, 30.0])
    exact = [[expm(np.array([[-k - 0.3, 2 * k], [k, -2 * k]]) * time)[:, 0] for time in t] for k in speeds]
    assert_allclose(run(states, t, speeds[:, None], 2 * speeds[:, None], 0.3).transpose(1, 2, 0), exact, rtol=2e-6)


def test_a_lane_that_blows_up_fails_alone_and_only_from_then_on(steps):
    (state,) = solved([X], [A * X * X], [ONE], T, ZERO)
    t, a = np.array([0.4, 0.9, 3.0]), np.array([[0.1], [1.0], [np.nan], [-2.0], [np.inf]])
    assert_allclose(run([state], t, a)[0], np.where(a * t < 1, 1 / (1 - a * t), np.nan), rtol=1e-6)
    assert len(steps) < 400


def test_an_oscillation_too_fast_to_follow_is_given_up_early(steps):
    position, _ = solved([X, Y], [Y, -(A * A) * X], [ONE, ZERO], T, ZERO)
    assert_allclose(run([position], 10.0, [1.0, 1e6])[0], [np.cos(10), np.nan], rtol=1e-6)
    assert len(steps) <= 400


def test_a_short_dose_is_not_stepped_over(steps):
    is_dosing = apply("both", less(50, T), less(2 * T, 100.02))
    (state,) = solved([X], [where(is_dosing, A, ZERO) - B * X], [ZERO], T, ZERO)
    expected = [0, 100 / 0.1 * -np.expm1(-0.1 * 0.01) * np.exp(-0.1 * 29.99)]
    assert_allclose(run([state], [50.0, 80.0], 100, 0.1)[0], expected, rtol=1e-6)
    assert len(steps) < 30, "the jumps should cost no rejected steps"


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        (exp(-(((T - A) / 0.01) ** 2)), 0.01 * np.sqrt(np.pi)),
        (exp(-(((log(T) - log(A)) / 1e-3) ** 2)) / T, 1e-3 * np.sqrt(np.pi)),
        (100 * A**2 * T * exp(-10 * A * T), 1),
        (exp(-1e6 * apply("cos", T / A) ** 2), np.pi * 37 * i0e(5e5)),
    ],
    ids=["bell", "lognormal", "gamma", "periodic"],
)
def test_a_smooth_pulse_is_not_stepped_over(pulse, area):
    (state,) = solved([X], [pulse], [ONE], T, ZERO)
    assert_allclose(run([state], 100.0, 37)[0], 1 + area, rtol=1e-6)


def test_a_kink_at_a_fitted_time():
    (state,) = solved([X], [maximum(T - A, ZERO)], [ZERO], T, ZERO)
    assert_allclose(run([state, gradients([state])[0][A]], [1.0, 5.0], 2.0), [[0, 4.5], [0, -3]], atol=1e-9)


@pytest.mark.parametrize(("amount", "duration"), [(1e-30, 1e9), (1e30, 1e-9)])
def test_units_do_not_matter(amount, duration):
    _, blood = solved([X, Y], [-A * X, A * X - B * Y], [C, ZERO], T, ZERO)
    t = np.array([0.1, 2.0, 30.0])
    found = run([blood], t * duration, 2 / duration, 0.5 / duration, amount)[0]
    assert_allclose(found / amount, 2 / 1.5 * (np.exp(-0.5 * t) - np.exp(-2 * t)), rtol=1e-6)


def test_a_decaying_state_keeps_its_sign_and_a_population_its_digits():
    gut, blood = run(solved([X, Y], [-A * X, A * X - B * Y], [ONE, ZERO], T, ZERO), np.arange(1.0, 200), 2.0, 1.0)
    assert_allclose(np.log(gut), -2 * np.arange(1.0, 200), rtol=1e-9)
    assert (blood > 0).all()


def test_a_long_chain_that_starts_empty():
    chain = [variable(number) for number in range(14)]
    rates = [-A * chain[0], *(A * (before - own) for before, own in pairwise(chain))]
    last = solved(chain, rates, [ONE] + [ZERO] * 13, T, ZERO)[-1]
    t = np.array([1.0, 6.0, 15.0])
    assert_allclose(run([last], t, 2.0)[0], (2 * t) ** 13 * np.exp(-2 * t) / np.prod(np.arange(1.0, 14)), rtol=1e-6)
