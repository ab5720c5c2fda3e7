"""Each step's estimate of its own error, against closed forms, and what happens when it is large."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from quappy.arrays import quietly
from quappy.fit.hierarchy import hierarchy_of
from quappy.fit.inputs import inputs_of
from quappy.fit.multilevel import nested_approximation
from quappy.inference.nested.approximate import modes_of
from quappy.inference.nested.conditional_error import next_terms, paired_noise
from quappy.inference.nested.probes import probe


def hierarchy(text, data, **options):
    inputs, reader = inputs_of(text, data, **options)
    return hierarchy_of(inputs, reader, inputs.groups(), lambda: None)


def nested(text, data, *, verify=True, **options):
    inputs, reader = inputs_of(text, data, **options)
    return nested_approximation(inputs, reader, inputs.groups(), verify=verify)


COUNTS = np.array([8.0, 15, 40] * 20)


def log_gammas(nodes=0):
    """Under a flat prior, the exponential of each effect is gamma(count, 1)."""
    problem = hierarchy("y ~ poisson(exp(a[g])); a ~ flat()", {"y": COUNTS, "g": range(60)}, integrate="a")
    return problem.marginal.at(np.log(COUNTS)).with_nodes(nodes)


def test_the_next_terms_are_those_of_stirlings_series():
    conditional = log_gammas()
    terms = next_terms(conditional, paired_noise(60, 60))
    assert terms.log_density == pytest.approx(-np.log(COUNTS).sum() - conditional.log_density, rel=0.15)
    assert_allclose(terms.variance, special.polygamma(1, COUNTS) * COUNTS - 1, rtol=0.2)
    assert_allclose(conditional.laplace_mean, special.digamma(COUNTS), atol=2e-3)


def test_quadrature_has_the_moments_of_a_log_gamma():
    conditional = log_gammas(nodes=13)
    mean, factor, skews = conditional.moments
    variances = special.polygamma(1, COUNTS)
    assert conditional.log_density == pytest.approx(-np.log(COUNTS).sum(), abs=1e-3)
    assert_allclose(mean, special.digamma(COUNTS), atol=1e-4)
    assert_allclose(factor.variances, variances, rtol=1e-3)
    assert_allclose(skews, special.polygamma(2, COUNTS) / variances**1.5, rtol=0.02)


@pytest.mark.parametrize("nodes", [0, 25])
@pytest.mark.parametrize("prior", ["c(a, b)[g] ~ multi_normal(m, Rho, s)", "c(a, b, d)[g] ~ multi_normal(m, Rho, s)"])
def test_the_marginals_gradient_and_slopes(prior, nodes):
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(6, 30), "x": rng.normal(size=30), "g": np.arange(30) % 5}
    slope = " + d[g]*x^2" if "d)" in prior else ""
    text = f"y ~ poisson(exp(a[g] + b[g]*x{slope})); {prior}; m = 0.5; s ~ exponential(1); Rho ~ lkj_corr(2)"
    problem = hierarchy(text, data)
    here = problem.marginal.at(problem.starts[0] + 0.2).with_nodes(min(nodes, 9))
    steps = 1e-3 * np.eye(len(here.theta))
    pairs = [(here.moved(step), here.moved(-step)) for step in steps]
    assert_allclose(here.gradient, [(up.log_density - down.log_density) / 2e-3 for up, down in pairs], atol=5e-3)
    assert_allclose(here.slopes, [(up.u - down.u) / 2e-3 for up, down in pairs], atol=1e-3)


def test_probes_measure_the_skew_of_a_scale():
    # The effects are seen almost exactly, so log p(t) = -n t - S exp(-2t)/2 in t = log s, whose skewness is sqrt(2/n).
    data = {"y": np.random.default_rng(0).normal(size=50), "g": range(50)}
    problem = hierarchy("y ~ normal(a[g], 0.001); a ~ normal(0, s); s ~ gamma(1e-6, 1e-6)", data)
    probes = probe(quietly(modes_of)(problem)[0])
    assert (probes.axes**2 * probes.covariance).item() == pytest.approx(1 / 100, rel=0.03)
    assert (probes.third_derivatives * probes.covariance**1.5).item() == pytest.approx(0.2, rel=0.05)


def sparse_crossed():
    rng = np.random.default_rng(9)
    g, h = np.arange(600) // 2, rng.integers(40, size=600)
    y = rng.random(600) < special.expit(2.5 * rng.normal(size=300)[g] + rng.normal(size=40)[h])
    text = "y ~ bernoulli(inv_logit(a[g] + b[h])); a ~ normal(0, s); b ~ normal(0, t); c(s, t) ~ exponential(0.3)"
    return text, {"y": y, "g": g, "h": h}


def a_group_with_two_modes():
    rng = np.random.default_rng(1)
    y = rng.normal(0, 3, 40).repeat(5) + 0.1 * rng.normal(size=200)
    text = "y ~ student_t(3, a[g], 0.1); a ~ normal(0, s); s ~ exponential(0.3)"
    return text, {"y": [*y, -1.5, 1.7], "g": [*np.arange(200) // 5, 40, 40]}


def a_loading_of_either_sign():
    rng = np.random.default_rng(2)
    z = rng.normal(size=40)
    text = "y ~ normal(k*z[g], 0.3); z ~ normal(0, s); s ~ gamma(50, 50); k ~ normal(0.1, 1)"
    return text, {"y": z, "g": range(40)}


def no_finite_variance():
    return "y ~ normal(a[g], 1); a ~ normal(0, s); s ~ half_cauchy(1)", {"y": [3.0], "g": [1]}


def cutpoints_that_touch():
    y = np.random.default_rng(3).permutation(np.repeat([1, 2, 3, 4], [60, 1, 60, 60]))
    text = "y ~ ordered_logistic(u[g], cut); cut ~ normal(0, 1.5); u ~ normal(0, 0.1*s); s ~ gamma(50, 50)"
    return text, {"y": y, "g": np.arange(181) % 6}


@pytest.mark.parametrize(
    ("example", "step"),
    [
        (sparse_crossed, "latent elements"),
        (a_group_with_two_modes, "other modes"),
        (a_loading_of_either_sign, "other modes"),
        (no_finite_variance, "points"),
        (cutpoints_that_touch, "constraints"),
    ],
)
def test_what_cannot_be_approximated_is_not_verified(example, step):
    found = nested(*example())
    assert not found.is_verified
    assert found.errors[step] > 1
    means, sds = found.approximation.moments()
    assert np.isfinite(means).all()
    assert (sds > 0).all()


def test_of_two_mirror_images_the_positive_one_is_kept():
    z = np.random.default_rng(2).normal(size=300)
    text = "y ~ normal(k*z[g], 0.3); z ~ normal(0, s); s ~ gamma(900, 900); k ~ normal(0, 1)"
    found = nested(text, {"y": z, "g": range(300)}, start={"k": -1})
    assert found.is_verified
    assert found.approximation.moments()[0][-1] == pytest.approx(np.sqrt(z.var() - 0.3**2), abs=0.02)


def test_a_start_of_zero_over_zero_is_survived():
    rng = np.random.default_rng(4)
    g, t = np.arange(60) // 6, np.tile([0.3, 0.7, 1.5, 3, 6, 10], 10)
    rates = np.exp(rng.normal(0.5, 0.2, 10))[g]
    y = rates / (rates - 0.2) * (np.exp(-0.2 * t) - np.exp(-rates * t)) + 0.01 * rng.normal(size=60)
    text = """
        y ~ normal(k/(k - r)*(exp(-r*t) - exp(-k*t)), 0.01)
        log(k) = a[g]; log(r) = b
        a ~ normal(m, s); c(m, b) ~ normal(0, 2); s ~ exponential(1)
    """
    *_, m, b, _ = nested(text, {"y": y, "t": t, "g": g}, verify=False).approximation.moments()[0]
    assert_allclose([m, b], [np.log(rates).mean(), np.log(0.2)], atol=0.05)
