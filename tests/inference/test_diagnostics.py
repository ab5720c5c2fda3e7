"""R-hat and effective sample sizes, against autoregressions with a known answer and against ArviZ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from quappy.inference.mcmc.diagnostics import convergence, sd_errors


def autoregression(rho, shape):
    noise = np.random.default_rng(0).standard_normal((*shape[:-1], shape[-1] + 200))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[..., 200:]


@pytest.mark.parametrize("rho", [-0.3, 0, 0.5, 0.8])
@pytest.mark.parametrize("shape", [(4, 1000), (32, 200)])
def test_the_effective_size_of_an_autoregression(rho, shape):
    rhat, ess = convergence(autoregression(rho, (20, *shape)))
    assert ess.mean() == pytest.approx(np.prod(shape) * (1 - rho) / (1 + rho), rel=0.16)
    assert rhat.max() < 1.03


def test_long_chains_get_what_arviz_gives():
    arviz = pytest.importorskip("arviz")
    trace = np.exp(autoregression(0.6, (1, 4, 500)) + np.c_[[0, 0, 0, 0.3]])
    rhat, ess = convergence(trace)
    assert_allclose(ess, arviz.ess(trace[0]), rtol=0.03)
    assert_allclose(rhat, arviz.rhat(trace[0], method="z_scale"), atol=1e-4)


def test_chains_that_drift_or_stay_apart_are_seen():
    trace = autoregression(0, (2, 32, 100))
    trace[0] += np.linspace(0, 1.5, 100)
    trace[1, ::4] += 20
    rhat, ess = convergence(trace)
    assert rhat[0] > 1.05
    assert ess[1] < 100


def test_a_constant_has_converged():
    assert_allclose(convergence(np.full((1, 4, 50), 0.1)), [[1], [200]])


def test_the_error_of_an_sd_follows_the_kurtosis():
    rng = np.random.default_rng(1)
    trace = np.array([rng.standard_normal((4, 5000)), rng.laplace(size=(4, 5000))])
    assert_allclose(sd_errors(trace), np.sqrt(np.array([2, 5]) / 4 / 20_000), rtol=0.15)
