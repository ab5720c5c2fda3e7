"""Each change of variable against finite differences, and against the posteriors that it should make standard."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from quappy.fit.inputs import inputs_of
from quappy.fit.sampled import Sampler
from quappy.inference.mcmc.reparameterisation import Anchors, SoftBounds, Tails
from quappy.transforms.ordered import BoundedOrdered, Ordered

RNG = np.random.default_rng(0)
DATA = {"g": np.arange(24) % 4, "x": RNG.normal(size=24), "y": RNG.normal(size=24), "k": RNG.integers(3, size=24)}
SCALES = "; c(m, n) ~ normal(0, 1); c(s, t) ~ exponential(1)"
MODELS = {
    "centred": "y ~ normal(a[g], s); a[g] ~ student_t(4, m + n, t)" + SCALES,
    "non_centred": "y ~ normal(m + n*x + z[g]*t*s, 1); z ~ normal(0, 2)" + SCALES,
    "two_levels": "y ~ normal(a[g], 1); a[g] ~ normal(m, u[g]); u[g] ~ lognormal(n, s*t)" + SCALES,
    "a_row_each": "y ~ normal(m + t*x*u[i], s); x ~ normal(u[i], 2); u[i] ~ normal(n, 1)" + SCALES,
    "a_row_each_and_a_fixed_prior": "y ~ normal(m + n*x + u[i], s*t); u[i] ~ normal(0, 1)" + SCALES,
    "nested": "k ~ poisson(exp(m + n*x + a[g] + t*z[i])); a[g] ~ normal(0, s); z[i] ~ normal(0, 1)" + SCALES,
    "nested_pairs": "k ~ poisson(exp(m + a[g] + b[i])); y ~ normal(n + a[g] + d[i], 1); a[g] ~ normal(0, s)"
    "; c(b, d)[i] ~ multi_normal(0, R, c(t, t)); R ~ lkj_corr(2)" + SCALES,
    "beta": "k ~ binomial(3, p[g]); p[g] ~ beta2(inv_logit(m + n), s + t)" + SCALES,
    "gamma": "k ~ poisson(r[g]); r[g] ~ gamma(s, t*exp(m + n))" + SCALES,
    "correlated": "y ~ normal(a[g] + b[g]*x + d[g]*x^2, s); c(a, b, d)[g] ~ multi_normal(c(m, n, 0), R, t)"
    "; R ~ lkj_corr(2)" + SCALES,
}


def target_of(text, data=DATA):
    return Sampler(*inputs_of(text, data, method="ulam")).target


def differences(function, z):
    steps = 1e-5 * np.eye(len(z))
    return (function(z + steps) - function(z - steps)).T / 2e-5


@pytest.mark.parametrize("text", MODELS.values(), ids=MODELS)
@np.errstate(all="ignore")
def test_inverse_jacobian_and_gradient(text):
    rng, sampler = np.random.default_rng(1), Sampler(*inputs_of(text, DATA, method="ulam"))
    target = sampler.target
    assert target.changes
    size = target.unconstrained.constraints.size
    changes = [replace(each, p=rng.random(each.p.shape), h=rng.normal(size=each.h.shape)) for each in target.changes]
    changes = [replace(each, emphasis=1 + rng.random(each.p.shape)) for each in changes]
    target = replace(target, changes=changes, tails=Tails(np.array([0, size - 1]), np.ones(2), np.full(2, 0.5)))
    z = rng.normal(0, 0.5, (3, size))
    values, gradients, u = target.gradient(z)
    assert_allclose(target.inverse(u), z, atol=1e-9)
    log_jacobian = np.linalg.slogdet(differences(lambda z: target.forward(z)[0], z[0]))[1]
    assert values[0] - sampler.unconstrained.log_density(u)[0] == pytest.approx(log_jacobian, abs=1e-5)
    assert_allclose(gradients[0], differences(lambda z: target.gradient(z)[0], z[0]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "effects", ["y ~ normal(a[g], 0.5); a[g] ~ normal(1, t)", "y ~ normal(t*a[g], 0.5); a ~ normal(0, 1)"]
)
@np.errstate(all="ignore")
def test_normal_effects_become_standard_at_every_scale(effects):
    rng, target = np.random.default_rng(2), target_of(effects + "; t ~ exponential(1)")
    draws = rng.normal(0, 0.1, (50, 5))
    draws[:, :4] += DATA["y"].reshape(6, 4).mean(axis=0)
    target = target.adapted(draws)
    z = rng.normal(size=(9, 5))
    z[:, 4] = np.linspace(-8, 4, 9)
    assert_allclose(target.gradient(z)[1][:, :4], -z[:, :4], atol=0.3)


@np.errstate(all="ignore")
def test_nested_effects_become_standard_together():
    rng = np.random.default_rng(5)
    data = {"school": np.arange(48) // 12, "room": np.arange(48) // 6, "y": rng.normal(size=48)}
    text = "y ~ normal(a[school] + b[room], 0.1); a[school] ~ normal(0, t); b[room] ~ normal(0, s)"
    target = target_of(text + "; c(s, t) ~ exponential(1)", data)
    draws = rng.normal(0, 0.01, (400, 14))
    draws[:, 4:12] += data["y"].reshape(8, 6).mean(axis=1)
    z = rng.normal(size=(9, 14))
    z[:, 12:] = np.column_stack([np.zeros(9), np.linspace(-6, 2, 9)])
    assert_allclose(target.adapted(draws).gradient(z)[1][:, :12], -z[:, :12], atol=0.1)


@np.errstate(all="ignore")
def test_anchored_elements_are_their_own_coordinates_and_keep_their_density():
    target = target_of("m ~ ordered(normal(0, 2)); k ~ poisson(exp(m[1] + m[2] + m[3] + m[4] + m[5]))", {"k": 1})
    anchored = replace(target, anchors=[Anchors(np.arange(5), np.arange(5) % 2 == 0, np.arange(5) > 0)])
    z = np.array([-2.0, -0.3, 0.1, -1.0, 1.2])
    values, gradient, u = anchored.gradient(z[None])
    m = np.array([-2.0, -2.0 + np.exp(-0.3), 0.1, 0.1 + np.exp(-1.0), 1.2])
    assert_allclose(target.unconstrained.constrain(u)[0], m)
    assert values[0] == pytest.approx(target.unconstrained.objective.log_density(m[None])[0] + z[1] + z[3])
    assert_allclose(gradient[0], differences(lambda z: anchored.gradient(z)[0], z), rtol=1e-5)
    assert_allclose(anchored.inverse(u)[0], z)


def test_only_an_element_that_keeps_clear_of_the_one_below_is_an_anchor():
    u = np.random.default_rng(6).normal(0, [1, 1.5, 0.1], (500, 3))
    assert Anchors.of(u, Ordered(np.arange(3))).is_anchor.tolist() == [True, False, True]
    assert Anchors.of(u, BoundedOrdered(np.arange(3), 0, np.inf)).is_anchor.tolist() == [False, False, True]


@np.errstate(all="ignore")
def test_anchors_above_a_bound_are_measured_from_it():
    target = target_of("m ~ ordered(exponential(1)); k ~ poisson(m[1] + m[2] + m[3])", {"k": 1})
    anchored = replace(target, anchors=[Anchors(np.arange(3), np.array([False, True, False]), np.ones(3, bool))])
    z = np.array([-1.0, 0.9, 0.2])
    _, gradient, u = anchored.gradient(z[None])
    assert_allclose(target.unconstrained.constrain(u)[0], [np.exp(-1), 0.9, 0.9 + np.exp(0.2)])
    assert_allclose(gradient[0], differences(lambda z: anchored.gradient(z)[0], z), rtol=1e-5)
    assert_allclose(anchored.inverse(u)[0], z)


def test_only_heavy_tails_are_drawn_in():
    rng = np.random.default_rng(3)
    draws = np.column_stack([rng.normal(size=1000), rng.standard_cauchy(1000), rng.exponential(size=1000)])
    assert Tails.of(draws).elements.tolist() == [1]


def test_a_bound_is_softened_where_the_logarithm_has_a_long_tail():
    rng = np.random.default_rng(4)
    u = np.log([np.abs(rng.normal(0, 50, 2000)), rng.lognormal(0, 0.3, 2000), rng.gamma(3, size=2000)]).T
    soft = SoftBounds.of(u, np.arange(3))
    assert soft.elements.tolist() == [0, 2]
    soft.inverse(u)
    assert_allclose(stats.skew(u), 0, atol=0.4)


@np.errstate(all="ignore")
def test_beside_a_soft_bound_an_element_keeps_its_density():
    target = replace(target_of("s ~ gamma(3, 2)", {}), soft_bounds=SoftBounds(np.array([0]), np.log([0.5])))
    z = np.array([[-60.0], [-2.0], [0.5], [40.0]])
    s = 0.5 * np.logaddexp(0, z[:, 0])
    values, gradient, u = target.gradient(z)
    assert_allclose(values, stats.gamma.logpdf(s, 3, scale=0.5) + np.log(0.5 * special.expit(z[:, 0])))
    assert_allclose(gradient[:, 0], (target.gradient(z + 1e-5)[0] - target.gradient(z - 1e-5)[0]) / 2e-5, rtol=1e-6)
    assert_allclose(target.inverse(u), z)
