"""Each change of variable against finite differences, and against the posteriors that it should make standard."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quappy.fit.inputs import inputs_of
from quappy.fit.sampled import Sampler
from quappy.inference.mcmc.reparameterisation import OwnScale, Tails

RNG = np.random.default_rng(0)
DATA = {"g": np.arange(24) % 4, "x": RNG.normal(size=24), "y": RNG.normal(size=24), "k": RNG.integers(3, size=24)}
SCALES = "; c(m, n) ~ normal(0, 1); c(s, t) ~ exponential(1)"
MODELS = {
    "centred": "y ~ normal(a[g], s); a[g] ~ student_t(4, m + n, t)" + SCALES,
    "non_centred": "y ~ normal(m + n*x + z[g]*t*s, 1); z ~ normal(0, 2)" + SCALES,
    "two_levels": "y ~ normal(a[g], 1); a[g] ~ normal(m, u[g]); u[g] ~ lognormal(n, s*t)" + SCALES,
    "a_row_each": "y ~ normal(m + t*x*u[i], s); x ~ normal(u[i], 2); u[i] ~ normal(n, 1)" + SCALES,
    "a_row_each_and_a_fixed_prior": "y ~ normal(m + n*x + u[i], s*t); u[i] ~ normal(0, 1)" + SCALES,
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
    rng, target = np.random.default_rng(1), target_of(text)
    assert target.changes
    size = target.unconstrained.constraints.size
    changes = [replace(each, p=rng.random(each.p.shape), h=rng.normal(size=each.h.shape)) for each in target.changes]
    target = replace(target, changes=changes, tails=Tails(np.array([0, size - 1]), np.ones(2), np.full(2, 0.5)))
    z = rng.normal(0, 0.5, (3, size))
    u, log_jacobian, _ = target.forward(z)
    assert_allclose(target.inverse(u), z, atol=1e-9)
    assert log_jacobian[0] == pytest.approx(np.linalg.slogdet(differences(lambda z: target.forward(z)[0], z[0]))[1])
    assert_allclose(target.gradient(z)[1][0], differences(lambda z: target.gradient(z)[0], z[0]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "effects", ["y ~ normal(a[g], 0.5); a[g] ~ normal(1, t)", "y ~ normal(t*a[g], 0.5); a ~ normal(0, 1)"]
)
@np.errstate(all="ignore")
def test_normal_effects_become_standard_at_every_scale(effects):
    rng, target = np.random.default_rng(2), target_of(effects + "; t ~ exponential(1)")
    draws = rng.normal(0, 0.1, (50, 5))
    draws[:, :4] += DATA["y"].reshape(6, 4).mean(axis=0)
    target = target.adapted(draws, has_mixed=False)
    z = rng.normal(size=(9, 5))
    z[:, 4] = np.linspace(-8, 4, 9)
    assert_allclose(target.gradient(z)[1][:, :4], -z[:, :4], atol=0.3)


def test_only_heavy_tails_are_drawn_in():
    rng = np.random.default_rng(3)
    draws = np.column_stack([rng.normal(size=1000), rng.standard_cauchy(1000), rng.exponential(size=1000)])
    assert Tails.of(draws).elements.tolist() == [1]


def test_only_a_logged_element_that_keeps_clear_of_its_bound_gets_its_own_scale():
    rng = np.random.default_rng(4)
    values = [np.abs(rng.normal(3, 1, 1000)), rng.lognormal(0, 0.3, 1000), np.abs(rng.normal(1, 1, 1000))]
    assert OwnScale.of(np.log(values).T, np.arange(3)).elements.tolist() == [0]


@np.errstate(all="ignore")
def test_on_its_own_scale_an_element_has_its_own_density():
    target = replace(target_of("s ~ gamma(3, 2)", {}), own_scale=OwnScale(np.array([0])))
    z = np.array([[0.5], [2.0], [-1.0]])
    values, gradient, u = target.gradient(z)
    assert_allclose(values[:2], stats.gamma.logpdf(z[:2, 0], 3, scale=0.5))
    assert not np.isfinite(values[2])
    assert_allclose(gradient[:2], 2 / z[:2] - 2)
    assert_allclose(target.inverse(u[:2]), z[:2])
