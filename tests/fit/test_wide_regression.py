"""With more columns than rows, the weights can take all the noise, and the joint mode has sigma at 0."""

import numpy as np
import pytest
from scipy import stats

import quappy as qp


@pytest.mark.parametrize("fit", [qp.quap, qp.ulam])
def test_the_noise_matches_quadrature(fit):
    rng = np.random.default_rng(3)
    columns = rng.normal(size=(12, 20))
    y = rng.normal(columns @ rng.normal(size=20), 1)
    posterior = fit("y ~ normal(X @ w, sigma); w ~ normal(0, 1); sigma ~ exponential(1)", {"X": columns, "y": y})
    variances, axes = np.linalg.eigh(columns @ columns.T)
    sigmas = np.arange(0.005, 12, 0.01)
    weights = np.exp(stats.norm.logpdf(y @ axes, 0, np.sqrt(variances + sigmas[:, None] ** 2)).sum(axis=1) - sigmas)
    mean = np.average(sigmas, weights=weights)
    sd = np.sqrt(np.average((sigmas - mean) ** 2, weights=weights))
    found = qp.precis(posterior).loc["sigma"]
    assert posterior.method in ("nested", "refined")
    assert found["mean"] == pytest.approx(mean, abs=0.1 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.12)
