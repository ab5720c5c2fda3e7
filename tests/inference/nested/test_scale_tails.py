"""A scale may have a long, curved tail toward 0, along which other hyperparameters take over its variance."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp

ONE_FACTOR = """
    y1 ~ normal(l1*f[i], s1)
    y2 ~ normal(l2*f[i], s2)
    y3 ~ normal(l3*f[i], s3)
    f ~ normal(0, 1)
    l1 ~ half_normal(1)
    c(l2, l3) ~ normal(0, 1)
    c(s1, s2, s3) ~ exponential(1)
"""


def exact_moments(outcomes, rng):
    """Importance sampling on the natural scale, of the marginal density: each row is normal(0, l l' + diag(s²))."""
    products, rows = outcomes @ outcomes.T, outcomes.shape[1]
    mean, covariance = np.array([1, 0.7, -0.5, 0.4, 0.7, 0.8]), np.diag([1, 1, 1, 4, 1, 1]) * 2 / rows
    for _ in range(3):
        proposal = stats.multivariate_t(mean, covariance, df=5)
        points = proposal.rvs(20_000, rng)
        points = points[(points[:, [0, 3, 4, 5]] > 0).all(axis=1)]
        loadings, scales = points[:, :3], points[:, 3:]
        matrices = loadings[:, :, None] * loadings[:, None] + scales[:, None] ** 2 * np.eye(3)
        deviances = rows * np.linalg.slogdet(matrices)[1] + (np.linalg.inv(matrices) * products).sum(axis=(1, 2))
        log_priors = -np.square(loadings).sum(axis=1) / 2 - scales.sum(axis=1)
        weights = special.softmax(log_priors - deviances / 2 - proposal.logpdf(points))
        mean, covariance = weights @ points, np.cov(points.T, aweights=weights)
    return mean, np.sqrt(covariance.diagonal())


def test_the_nested_approximation_follows_the_tail():
    rng = np.random.default_rng(7)
    factor = rng.normal(size=200)
    outcomes = rng.normal(np.outer([1, 0.7, -0.5], factor), np.c_[[0.5, 0.7, 0.8]])
    fit = qp.quap(ONE_FACTOR, dict(zip(["y1", "y2", "y3"], outcomes, strict=True)), method="nested")
    table = qp.precis(fit, pars=["l1", "l2", "l3", "s1", "s2", "s3"])
    means, sds = exact_moments(outcomes, rng)
    assert_allclose((table["mean"] - means) / sds, 0, atol=0.1)
    assert_allclose(table["sd"], sds, rtol=0.09)


def test_importance_sampling_finds_the_series_that_takes_over_white_noise():
    steps = np.arange(90)
    y = np.random.default_rng(0).normal(0, 2.5, len(steps))
    text = "y ~ normal(e[t], sigma); e[t] ~ ar1(rho, tau); rho ~ beta(4, 2); c(sigma, tau) ~ exponential(1)"
    fit = qp.ulam(text, {"t": steps, "y": y}, ess=400)
    scales = np.arange(0.04, 4, 0.08)
    log_densities = []
    for rho in np.arange(0.02, 1, 0.04):
        values, vectors = np.linalg.eigh(rho ** np.abs(steps[:, None] - steps) / (1 - rho**2))
        sds = np.sqrt(scales[:, None, None] ** 2 + scales[:, None] ** 2 * values)
        log_prior = stats.beta.logpdf(rho, 4, 2) - scales[:, None] - scales
        log_densities.append(log_prior - (np.log(sds) + (y @ vectors / sds) ** 2 / 2).sum(axis=2))
    weights = special.softmax(log_densities).sum(axis=(0, 2))
    sd = np.sqrt(np.cov(scales, aweights=weights, bias=True))
    assert fit.method == "refined"
    assert_allclose(qp.precis(fit)["sd"]["sigma"], sd, rtol=0.1)
