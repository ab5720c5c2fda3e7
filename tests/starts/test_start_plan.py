"""Each kind of start, on a posterior whose best mode is missed without it."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import quappy as qp
from quappy.data.source import Source
from quappy.fit.compiled_problem import CompiledProblem
from quappy.inference.optimize.search import find_modes, mode_from
from quappy.model.model import bind, parse
from quappy.starts import periods
from quappy.starts.projection import projection_of

X = np.arange(1.0, 9)


@pytest.fixture(autouse=True)
def _overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


def problem_of(text, **data):
    return CompiledProblem(bind(parse(text), Source(data))[0])


def named(problem, point):
    return dict(zip(problem.model.layout.names, point, strict=True))


def mode_of(text, **data):
    return qp.quap(text, data, method="laplace").mode


def test_a_linear_model_starts_at_least_squares():
    y = 5000 + 300 * X + [100, -100] * 4
    problem = problem_of("y ~ normal(a + b*x, s); c(a, b, s) ~ flat()", x=X, y=y)
    slope, intercept = np.polyfit(X, y, 1)
    expected = {"a": intercept, "b": slope, "s": np.std(y - intercept - slope * X)}
    assert named(problem, next(problem.first_starts())) == pytest.approx(expected)


def test_a_large_sigma_can_reconcile_prior_and_data():
    mode = mode_of("y ~ normal(m, s); m ~ normal(0, 1); s ~ flat()", y=10 + np.tile([0.03, -0.03], 4))
    # With s profiled out, the log-density is -4 log(0.03² + (10 - m)²) - m²/2.
    grid = np.linspace(-1, 11, 12_001)
    assert mode["m"] == pytest.approx(grid[np.argmax(-4 * np.log(0.03**2 + (10 - grid) ** 2) - grid**2 / 2)], abs=1e-3)


@pytest.mark.parametrize(("found", "other"), [(0.0, 1000.0), (1000.0, 0.0)])
def test_heavy_tails_are_tried_on_either_side_of_a_conflict(found, other):
    problem = problem_of("y ~ student_t(3, m, 1); z ~ normal(n, 1); m ~ cauchy(0, 0.1); n ~ flat()", y=1000, z=77)
    mode = np.where(problem.model.layout.mask(["m"]), found, 77)
    starts = [named(problem, start) for start in islice(problem.further_starts(mode), 2)]
    assert pytest.approx({"m": other, "n": 77}, abs=0.05) in starts


def test_factors_are_tried_with_their_signs_flipped():
    problem = problem_of("y ~ normal(a*x*b + d, 0.1); c(a, b, d) ~ normal(0.1, 2)", x=X, y=4 * X + 3)
    mode = np.array([{"a": 2.0, "b": 2.0, "d": 3.0}[name] for name in problem.model.layout.names])
    assert named(problem, next(problem.further_starts(mode))) == {"a": -2, "b": -2, "d": 3}


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_guesses_are_on_the_scale_of_the_data(unit):
    x = np.linspace(500, 600, 40)
    k = np.rint(50 * np.exp(-(((x - 570) / 6) ** 2)))
    mode = mode_of("k ~ poisson(0.1 + exp(a - ((x - m)/w)^2)); c(a, m, w) ~ flat()", x=unit * x, k=k)
    assert (mode["m"] / unit, abs(mode["w"]) / unit) == pytest.approx((570, 6), rel=0.02)


def two_peaks(x, a, r, b, m, w, d, n, v):
    return a * np.exp(-r * x) + b * np.exp(-(((x - m) / w) ** 2)) + d * np.exp(-(((x - n) / v) ** 2))


CURVES = {
    "a*exp(-r*x) + b*exp(-((x - m)/w)^2) + d*exp(-((x - n)/v)^2); c(a, r, b, m, w, d, n, v) ~ flat()": (
        two_peaks,
        np.linspace(1, 250, 60),
        (100, 0.01, 100, 70, 23, 70, 180, 18),
        2.5,
    ),
    "a*(b + x)^(-1/d); c(a, b, d) ~ flat()": (
        lambda x, a, b, d: a * (b + x) ** (-1 / d),
        np.linspace(7, 13, 40),
        (-2500, 47, 0.93),
        1e-4,
    ),
}


@pytest.mark.parametrize("text", CURVES, ids=["two_peaks", "long_valley"])
def test_projection_starts_a_curve_near_its_least_squares_fit(text):
    curve, x, truth, noise = CURVES[text]
    y = np.random.default_rng(0).normal(curve(x, *truth), noise)
    best = optimize.curve_fit(curve, x, y, truth, maxfev=10_000)[0]
    problem = problem_of(f"y ~ normal(mu, s); s ~ flat(); mu = {text}", x=x, y=y)
    mode = named(problem, mode_from(problem, next(problem.further_starts(None))).point)
    assert mode["s"] == pytest.approx(np.sqrt(np.mean((y - curve(x, *best)) ** 2)), rel=1e-3)


def test_projection_is_tried_when_the_first_start_finds_a_poor_mode():
    x = np.linspace(1, 250, 60)
    y = np.random.default_rng(0).normal(two_peaks(x, 100, 0.01, 100, 70, 23, 70, 180, 18), 2.5)
    problem = problem_of(f"y ~ normal(mu, s); s ~ flat(); mu = {next(iter(CURVES))}", x=x, y=y)
    starts = np.array(list(problem.further_starts(np.ones(9))))
    assert 1 < named(problem, starts[np.nanargmax(problem.objective.log_density(starts))])["s"] < 2.5


def test_only_jointly_linear_elements_are_projected():
    problem = problem_of("y ~ normal(a*(x + b)/(x + d) + e[g], 1); c(a, b, d, e) ~ flat()", x=X, y=X**2, g=X // 5)
    projection = projection_of(problem.model, problem.residuals)
    point = named(problem, projection.projected(np.ones((1, 5)) * 2)[0])
    basis = np.column_stack([np.ones(8), X < 5, X >= 5])
    assert (point["b"], point["d"]) == (2, 2)
    # With b = d the basis is singular, and only the fitted values are determined.
    assert_allclose(basis @ [point["a"], point["e[0]"], point["e[1]"]], basis @ np.linalg.lstsq(basis, X**2)[0])


SINE = "P ~ uniform(2, 30); a ~ normal(0, 5); "
NOISY = SINE + "y ~ normal(a + wave, s); s ~ exponential(1); "


def wave_data(seed, shift):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 100, 60))
    period = 1 / rng.uniform(1 / 29, 1 / 2.1)
    return rng, t, period, np.sin(2 * np.pi * t / period + shift)


@pytest.mark.parametrize("seed", range(12))
def test_a_strong_sine_gets_its_period(seed):
    rng, t, period, wave = wave_data(seed, shift=0)
    mode = mode_of(NOISY + "wave = A*sin(2*pi*t/P); A ~ normal(0, 5)", t=t, y=rng.normal(1 + 2 * wave, 0.5))
    assert 100 / mode["P"] == pytest.approx(100 / period, abs=0.1)


def test_counts_with_an_unknown_phase_get_their_period():
    rng, t, period, wave = wave_data(0, shift=2)
    text = SINE + "y ~ poisson(exp(a + A*sin(2*pi*t/P + f))); c(A, f) ~ normal(0, 2)"
    assert 100 / mode_of(text, t=t, y=rng.poisson(np.exp(1 + wave)))["P"] == pytest.approx(100 / period, abs=0.2)


def test_a_scan_fits_the_amplitudes_at_each_period():
    rng, t, period, wave = wave_data(1, shift=2)
    text = NOISY + "wave = A*sin(2*pi*t/P) + B*cos(2*pi*t/P); c(A, B) ~ normal(0, 5)"
    problem = problem_of(text, t=t, y=rng.normal(2 * wave, 0.5))
    # At the centre of the priors there is no wave, so the period makes no difference.
    start = named(problem, next(problem.further_starts(problem.centre)))
    assert 100 / start["P"] == pytest.approx(100 / period, abs=0.2)


def test_a_second_wave_is_sought_in_what_the_first_leaves():
    rng, t, period, wave = wave_data(1, shift=0)
    text = NOISY + "wave = A*sin(2*pi*t/P) + B*sin(2*pi*t/Q); c(A, B) ~ normal(0, 5); Q ~ uniform(2, 31)"
    problem = problem_of(text, t=t, y=rng.normal(3 * wave + np.sin(2 * np.pi * t / 11), 0.3))
    start = named(problem, list(islice(problem.further_starts(problem.centre), 4))[-1])
    assert [100 / start["P"], 100 / start["Q"]] == pytest.approx([100 / period, 100 / 11], abs=0.2)


def test_a_scan_is_even_in_frequency_and_a_phase_needs_few_points():
    text = NOISY + "wave = sin(2*pi*t/P + f); f ~ uniform(-pi, pi)"
    problem = problem_of(text, t=np.linspace(0, 100, 8), y=X)
    names = list(problem.model.layout.names)
    along_period, along_phase = (
        periods.scan(problem.model, problem.full_terms, problem.centre, element)[:, element]
        for element in map(names.index, "Pf")
    )
    assert_allclose(np.diff(2 * np.pi * 100 / along_period), -0.7, rtol=0.05)
    assert len(along_phase) < 10


def test_a_sine_gets_its_period_when_the_first_start_finds_no_mode():
    rng, t, period, wave = wave_data(2, shift=0)
    text = SINE + "y ~ poisson(exp(a + A*sin(2*pi*t/P))); A ~ exponential(1)"
    problem = problem_of(text, t=t, y=rng.poisson(np.exp(1 + wave)))
    start = named(problem, next(problem.further_starts(None)))
    assert 100 / start["P"] == pytest.approx(100 / period, abs=0.1)
    assert 100 / named(problem, find_modes(problem)[0].point)["P"] == pytest.approx(100 / period, abs=0.1)
