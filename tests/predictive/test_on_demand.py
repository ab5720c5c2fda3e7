"""Elements that are drawn one at a time, against the same posterior's exact moments."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp
from quappy.predictive import on_demand

RNG = np.random.default_rng(5)
G = np.arange(720) % 120
X = RNG.normal(2, 1, 720)
ROWS = pd.DataFrame({"g": G, "x": X, "y": RNG.normal(size=120)[G] + X + RNG.normal(size=720)})
ROWS["k"] = RNG.poisson(np.exp(RNG.normal(0, 0.7, 120)[G]))
SHARED = "; c(a, b) ~ normal(0, 2); s ~ exponential(1)"
FITS = {
    "bell curve": lambda: qp.quap(
        "y ~ normal(a + u[g] + (b + v[g])*x, s); c(u, v) ~ normal(0, 1)" + SHARED, ROWS, method="laplace"
    ),
    "skewed": lambda: qp.quap("k ~ poisson(exp(a + u[g] + b*x)); u[g] ~ normal(0, s)" + SHARED, ROWS, method="nested"),
    "bounded": lambda: qp.quap("k ~ poisson(u[g]*exp(a + b*x)); u[g] ~ gamma(s, s)" + SHARED, ROWS, method="nested"),
    "field": lambda: qp.quap(
        "k ~ poisson(exp(a + u[g] + b*x)); u[g] ~ random_walk(s)" + SHARED, ROWS[G < 12], method="nested"
    ),
    "stored": lambda: qp.ulam("y ~ normal(a + b*x + u[g], s); u ~ normal(0, 1)" + SHARED, ROWS[G < 5]),
}


@pytest.mark.parametrize("name", FITS)
def test_draws_follow_the_posterior_and_line_up(name, monkeypatch):
    plain = FITS[name]()
    reference = qp.extract_samples(plain, 4000)
    monkeypatch.setattr(on_demand, "_FEWEST_ELEMENTS", 0)
    monkeypatch.setattr(on_demand, "_FEWEST_STORED", 0)
    fit = replace(plain)
    assert not isinstance(fit.points_for(1, 10), np.ndarray)
    post = qp.extract_samples(fit, 4000)
    assert_allclose((post.mean() - reference.mean()) / reference.std(), 0, atol=0.1)
    assert_allclose(post.std(), reference.std(), rtol=0.12)
    assert_allclose(np.corrcoef(post.T), np.corrcoef(reference.T), atol=0.13)
    assert post.skew().mean() == pytest.approx(reference.skew().mean(), abs=0.05)
    assert_allclose(qp.draws(fit, "u[3] + s", 1200), (post["u[3]"] + post["s"])[:1200])
    assert_allclose(qp.link(fit, ROWS.iloc[[2]], seed=8), qp.link(fit, seed=8)[:, [2]])


def test_hashed_noise_is_normal_and_independent():
    noise = on_demand.hashed_normals(np.uint64(1), np.arange(300), np.arange(300))
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    for lines in (noise, noise.T):
        assert np.abs(np.corrcoef(lines) - np.eye(300)).max() < 0.3


def test_one_row_takes_no_memory_for_other_labels():
    g = np.arange(10_000) % 5000
    fit = qp.quap("y ~ normal(u[g], 1); u ~ normal(0, 1)", {"g": g, "y": g % 7}, method="laplace")
    tracemalloc.start()
    try:
        mu = qp.link(fit, {"g": [6]})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (mu.mean(), mu.var()) == pytest.approx((4, 1 / 3), abs=0.06)
    assert peak < 5000 * 1000 * 8 / 10
