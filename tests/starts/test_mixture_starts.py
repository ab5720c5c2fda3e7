import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp
from quappy.data.source import Source
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.inputs import inputs_of
from quappy.model.model import bind, parse
from quappy.starts import mixture_splits
from quappy.starts.mixture_symmetry import exchangeable


def mixture_of(component, count):
    return f"y ~ mixture(w, {', '.join(component.replace('k', str(k + 1)) for k in range(count))}); w ~ dirichlet(2)"


def mode_of(model, data):
    return qp.quap(model, data, method="laplace").coef


def test_six_components_of_unequal_size_in_any_units():
    rng = np.random.default_rng(3)
    means, sizes = 1e4 * np.array([-20, -14, 0, 5, 11, 40]), [20, 150, 30, 200, 40, 15]
    y = rng.normal(np.repeat(means, sizes), 1e4)
    found = mode_of(mixture_of("normal(m[k], s)", 6) + "; m ~ normal(0, 1e6); s ~ exponential(1e-4)", {"y": y})
    assert_allclose(found.filter(like="m["), means, atol=7e3)
    assert_allclose(found.filter(like="w["), np.divide(sizes, len(y)), atol=0.02)


def test_lines_that_cross_are_put_in_the_order_of_their_slopes():
    rng = np.random.default_rng(1)
    x = rng.normal(size=240)
    y = rng.normal(np.repeat([2, -2, 0], 80) * x + np.repeat([0, 0.3, -0.3], 80), 0.3)
    priors = "; a ~ normal(0, 5); b ~ ordered(normal(0, 5)); s ~ exponential(1)"
    found = mode_of(mixture_of("normal(a[k] + b[k]*x, s)", 3) + priors, {"x": x, "y": y})
    assert_allclose(found[["b[1]", "b[2]", "b[3]", "a[1]", "a[2]", "a[3]"]], [-2, 0, 2, 0.3, -0.3, 0], atol=0.15)


def test_each_component_goes_where_its_own_prior_is():
    y = np.random.default_rng(2).poisson(np.repeat([2, 20, 60], 60))
    priors = "; r1 ~ lognormal(4, 0.5); r2 ~ lognormal(1, 0.5); r3 ~ lognormal(3, 0.5)"
    found = mode_of(mixture_of("poisson(rk)", 3) + priors, {"y": y})
    assert_allclose(found[["r1", "r2", "r3"]], [60, 2, 20], rtol=0.2)


def test_a_component_that_covers_two_clusters_is_offered_one_that_shares_a_cluster():
    y = np.repeat([0.0, 10, 20], 10) + np.tile(np.linspace(-1, 1, 10), 3)
    shares = np.array([0.5 * (y < 5), 0.5 * (y < 5), y > 5])
    split = next(mixture_splits.rearrangements(shares, [y[None]] * 3))
    assert_allclose(np.sort(split @ y / split.sum(axis=1)), [0, 10, 20], atol=1e-9)


def symmetries(model):
    y = stats.norm.ppf(np.linspace(0.05, 0.95, 12))
    problem = CompiledProblem(bind(parse(model), Source({"y": y, "x": y**2, "g": np.arange(12) % 2}))[0])
    return exchangeable(problem.model, problem.objective, problem.centre), np.array(problem.model.layout.names)


PAIR = "y ~ mixture(p, normal(a + b*x, s), normal(c + d*x, s)); s ~ exponential(1); c(b, d) ~ normal(0, 1); "


def test_a_swap_reflects_the_chance():
    (group,), names = symmetries(PAIR + "c(a, c) ~ normal(0, 1); p ~ beta(2, 2)")
    values = {"a": 3, "b": 4, "c": 1, "d": 2, "s": 5, "p": 0.25}
    point = np.array([values[name] for name in names])
    ordered = group.ordered(np.array([point, group.ordered(point)]))
    for each in ordered:
        assert dict(zip(names, each, strict=True)) == {"a": 1, "b": 2, "c": 3, "d": 4, "s": 5, "p": 0.75}


def test_a_swap_takes_along_each_components_population_and_spares_another_family():
    (group,), names = symmetries(
        "y ~ mixture(w, normal(u[g], 1), cauchy(0, 1), normal(v[g], 1)); w ~ dirichlet(2); "
        "u[g] ~ normal(0, s); v[g] ~ normal(0, t); c(s, t) ~ exponential(1)"
    )
    assert names[group.elements].tolist() == [["u[0]", "u[1]", "w[1]", "s"], ["v[0]", "v[1]", "w[3]", "t"]]


@pytest.mark.parametrize(
    "model",
    [
        PAIR + "c(a, c) ~ normal(0, 1); p ~ beta(2, 3)",
        PAIR + "a ~ normal(0, 1); c ~ normal(0, 2); p ~ beta(2, 2)",
        PAIR + "c(a, c) ~ normal(0, 1); p ~ beta(2, 2); x ~ normal(a, 1)",
        PAIR + "c(a, c) ~ normal(0, 1); p = 0.3",
        "y ~ mixture(0.5, normal(m[1], 1), normal(m[2], 1)); m ~ ordered(normal(0, 1))",
    ],
)
def test_components_that_something_tells_apart(model):
    assert symmetries(model)[0] == []


@np.errstate(all="ignore")
def test_ordered_components_that_share_a_cluster_start_apart():
    y = np.repeat([1, 2, 3, 4, 5, 60, 66, 70, 74, 80], [15, 30, 30, 20, 10, 5, 10, 10, 10, 5])
    text = "y ~ mixture(w, poisson(exp(a[1])), poisson(exp(a[2])), poisson(exp(a[3]))); a ~ ordered(normal(2, 2))"
    problem = inputs_of(text + "; w ~ dirichlet(4)", {"y": y})[0].problem()
    gaps = np.diff([start[problem.model.layout["a"].elements] for start in problem.first_starts()])
    assert gaps.min() > 1e-4 and (gaps[:, 0] < 0.1).any()
