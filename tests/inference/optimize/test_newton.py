"""Each rule of Newton's method and of the search, on a density that needs it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from quappy.data.source import Source
from quappy.density.unconstrained import Unconstrained
from quappy.fit.compiled_problem import CompiledProblem
from quappy.inference.optimize.lbfgs import lbfgs
from quappy.inference.optimize.newton import End, newton
from quappy.inference.optimize.search import find_modes, mode_from
from quappy.model.model import bind, parse

X = np.arange(1.0, 9)


@pytest.fixture(autouse=True)
def _overflow_is_expected():
    with np.errstate(all="ignore"):
        yield


class Counting:
    """An objective that counts its Hessians."""

    def __init__(self, objective):
        self.objective = objective
        self.hessians = 0
        self.terms = objective.terms
        self.log_density = objective.log_density
        self.gradient = objective.gradient

    def hessian(self, point):
        self.hessians += 1
        return self.objective.hessian(point)


def problem_of(text, **data):
    problem = CompiledProblem(bind(parse(text), Source(data))[0])
    problem.objective = Counting(problem.objective)
    return problem


def vector(problem, **values):
    return np.array([values[name] for name in problem.model.layout.names], float)


def run(problem, known=(), **start):
    u = problem.constraints.unconstrain(vector(problem, **start))
    return newton(Unconstrained(problem.objective, problem.constraints), u, known=known)


def test_a_step_that_overshoots_is_shortened():
    optimum = run(problem_of("k ~ poisson(exp(a)); a ~ flat()", k=[20, 40]), a=-8)
    assert (optimum.end, optimum.u[0]) == (End.PEAK, pytest.approx(np.log(30)))


def test_steps_down_an_exponential_slope_are_lengthened():
    # Each plain step would move by 1.
    problem = problem_of("k ~ poisson(exp(a)); a ~ flat()", k=[20, 40])
    assert run(problem, a=100).u[0] == pytest.approx(np.log(30))
    assert problem.objective.hessians < 20


def test_a_saddle_is_left():
    optimum = run(problem_of("y ~ normal(a*b, 1); c(a, b) ~ normal(0, 1)", y=5), a=0, b=0)
    assert_allclose(np.abs(optimum.u), 2, rtol=1e-6)


def test_a_step_in_a_logarithm_is_limited():
    problem = problem_of("y ~ normal(0, s); s ~ flat()", y=[-1, 1])
    unconstrained = Unconstrained(problem.objective, problem.constraints)
    optimum = newton(unconstrained, np.array([15.0]), iterations=1)
    assert optimum.u[0] == pytest.approx(15 - unconstrained.longest_log_step)


def test_steps_that_only_rounding_drives_are_ended():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    problem = problem_of("y ~ normal(a + b*x, s); c(a, b, s) ~ flat()", x=x, y=1 + x + 1e-12 * noise)
    assert mode_from(problem, next(problem.first_starts())).end is End.PEAK


def test_quadratic_convergence_spares_the_last_hessian():
    problem = problem_of("k ~ poisson(exp(a)); a ~ flat()", k=3000)
    # The errors are about 1e-2, 5e-5 and 1e-9.
    assert run(problem, a=np.log(3000) + 0.01).u[0] == pytest.approx(np.log(3000), abs=1e-8)
    assert problem.objective.hessians == 2


def test_a_run_stops_in_the_basin_of_a_known_mode():
    problem = problem_of("k ~ poisson(exp(a)); a ~ flat()", k=[20, 40])
    assert run(problem, [run(problem, a=0)], a=5).end is End.KNOWN


def test_a_run_that_lags_hopelessly_is_dropped():
    y = 100 * np.exp(-X / 2) + [0.1, -0.1] * 4
    problem = problem_of("y ~ normal(a*exp(-b*x) + d, s); c(a, b, d, s) ~ flat()", x=X, y=y)
    best = run(problem, a=100, b=0.5, d=0, s=0.1)
    problem.objective.hessians = 0
    # With the wrong curvature, the curve can only tend to a straight line.
    assert run(problem, [best], a=-50, b=-0.1, d=100, s=10).end is End.STUCK
    assert problem.objective.hessians < 150


@pytest.mark.parametrize(
    ("text", "data", "end"),
    [
        ("k ~ binomial(5, p); p ~ uniform(0, 1)", {"k": 5}, End.BOUND),
        ("k ~ binomial(5, p); p ~ beta(0.5, 0.5)", {"k": 0}, End.SPIKE),
        ("y ~ normal(a + b, 1); c(a, b) ~ flat()", {"y": X}, End.RIDGE),
        ("y ~ normal(a*b*x, 1); c(a, b) ~ flat()", {"x": X, "y": X + 1}, End.RIDGE),
        ("y ~ normal(exp(a)*b*x, 1); c(a, b) ~ flat()", {"x": X, "y": X + 1}, End.RIDGE),
        ("z ~ bernoulli(inv_logit(b*x)); b ~ flat()", {"x": X - 4.5, "z": X > 4}, End.RUNAWAY),
        ("y ~ normal(b, 1); b ~ laplace(0, 0.2)", {"y": [0.5, 1.5]}, End.KINK),
        ("y ~ laplace(m, 1); m ~ normal(0, 100)", {"y": [-1, 1]}, End.KINK),
        ("k ~ binomial(10, inv_logit(a)); a ~ normal(0, 1e5)", {"k": 0}, End.KINK),
    ],
)
def test_each_end_is_recognised(text, data, end):
    assert find_modes(problem_of(text, **data))[0].end is end


def test_the_mode_among_many_kinks_is_the_median():
    y = np.random.default_rng(0).laplace(size=101)
    (best, *_) = find_modes(problem_of("y ~ laplace(m, 1); m ~ normal(0, 100)", y=y))
    assert (best.end, best.point[0]) == (End.KINK, pytest.approx(np.median(y), abs=1e-4))
    assert best.gaussian is None


def test_a_valley_that_a_logarithm_would_bend_is_followed_straight():
    x = 1000 + X
    problem = problem_of("y ~ normal(a + b*x, 0.01); c(a, b) ~ uniform(0, 1e4)", x=x, y=50 + 2 * x)
    assert_allclose(mode_from(problem, vector(problem, a=2000, b=0.01)).point, vector(problem, a=50, b=2), rtol=1e-6)
    assert problem.objective.hessians < 5


def test_a_run_that_is_still_gaining_goes_on():
    # Rosenbrock's valley, a hundred times narrower.
    problem = problem_of("y ~ normal(b - a^2, 1e-4); a ~ normal(1, 1); b ~ flat()", y=0)
    problem.first_starts = lambda: [vector(problem, a=-3, b=9)]
    problem.further_starts = lambda mode: []
    assert_allclose(find_modes(problem)[0].point, 1, atol=1e-3)


def test_a_run_that_ends_above_the_best_mode_outranks_it():
    # There is a local mode near 0, and the density rises for ever on the right.
    problem = problem_of("y ~ normal(0.5*exp(-a^2) + inv_logit(a - 8), 0.1); a ~ flat()", y=1.1)
    assert mode_from(problem, np.zeros(1)).end is End.PEAK
    problem.further_starts = lambda mode: [np.array([8.0])]
    assert find_modes(problem)[0].end in (End.RUNAWAY, End.RIDGE)


def test_each_new_mode_prolongs_the_search():
    problem = problem_of("y ~ normal(cos(a), 0.1); a ~ normal(20, 10)", y=2)
    problem.first_starts = lambda: [np.zeros(1)]
    problem.further_starts = lambda mode: 2 * np.pi * np.array([[1.0], [0], [0], [0], [0], [0], [3]])
    assert find_modes(problem)[0].point[0] == pytest.approx(6 * np.pi, abs=0.01)


def test_one_easy_mode_ends_the_search_early():
    problem = problem_of("y ~ normal(a*exp(b*x), 1); c(a, b) ~ normal(1, 1)", x=X / 8, y=2 * np.exp(X / 8))
    assert len(find_modes(problem)) == 1
    assert problem.objective.hessians < 60


def test_lbfgs_corrects_a_wrong_curvature():
    rng = np.random.default_rng(0)
    design, z = rng.normal(size=(60, 4)), rng.random(60) < 0.5
    problem = problem_of("z ~ bernoulli(inv_logit(X @ w)); w ~ flat()", X=design, z=z)
    wrong = problem_of("z ~ bernoulli(inv_logit(X @ w)); w ~ flat()", X=design * [1, 2, 4, 8], z=z)
    factor = wrong.objective.hessian(np.zeros(4)).curvature.factor()
    found = lbfgs(Unconstrained(problem.objective, problem.constraints), np.zeros(4), factor, tolerance=1e-7)
    exact = optimize.root(lambda w: design.T @ (z - special.expit(design @ w)), np.zeros(4)).x
    assert_allclose(found, exact, atol=1e-5)
