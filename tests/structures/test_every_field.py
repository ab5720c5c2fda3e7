"""One suite for every structure, against a dense multivariate normal that is written out here."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from quappy.data.source import Source
from quappy.density.builder import TermBuilder
from quappy.density.log_posterior import LogPosterior
from quappy.model.model import bind, parse
from quappy.predictive.evaluator import Evaluator

P, Q = 0.7, 1.3
TIMES = np.array([0, 1, 2, 5, 7, 8, 12, -3, 3, 4, 13, 16])
FITTED = 7
PLANE = np.random.default_rng(0).uniform(0, 4, (len(TIMES), 2))
PLANE[:FITTED, 0].sort()
DISTANCES = np.linalg.norm(PLANE[:, None] - PLANE, axis=2)
LAGS = np.abs(TIMES[:, None] - TIMES)
NAMES = list("abcdefghijkl")
MAP = np.zeros((FITTED, FITTED))
MAP[[0, 1, 2, 0, 4], [1, 2, 3, 2, 5]] = 1
MAP += MAP.T
PARTS = np.array([[1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 0]]).T
COLUMNS = {
    "y": np.zeros(FITTED),
    "t": TIMES[:FITTED],
    "g": NAMES[:FITTED],
    "x": PLANE[:FITTED, 0],
    "z": PLANE[:FITTED, 1],
}


def summed_shocks(order):
    """A walk over every whole time, with a vague level and slope."""
    steps = np.arange(TIMES.min(), TIMES.max() + 1)
    loadings = np.linalg.matrix_power(np.tri(len(steps)), order)[TIMES - TIMES.min()]
    trend = np.vander(TIMES / 10, order)
    return P**2 * loadings @ loadings.T + 1e7 * trend @ trend.T


def matern(distances, smoothness):
    scaled = np.sqrt(2 * smoothness) * np.maximum(distances, 1e-12) / Q
    return (
        P**2 * 2 ** (1 - smoothness) / special.gamma(smoothness) * scaled**smoothness * special.kv(smoothness, scaled)
    )


def labelled(matrix):
    return pd.DataFrame(matrix, NAMES, NAMES).iloc[np.r_[FITTED - 1 : -1 : -1, IN_ORDER], ::-1]


@dataclass
class Case:
    prior: str
    covariance: np.ndarray
    """Of the fitted elements, and then of those at the new sites."""
    sites: np.ndarray | None
    data: dict = field(default_factory=dict)
    free: np.ndarray = field(default_factory=lambda: np.empty((FITTED, 0)))
    """The directions that the prior says nothing of."""


ON_A_LINE = np.column_stack([0 * TIMES, TIMES])[FITTED:]
IN_ORDER = np.arange(FITTED, len(TIMES))
IDENTITY = np.eye(len(TIMES))
CASES = {
    "walk": Case("u[t] ~ random_walk(p)", summed_shocks(1), ON_A_LINE, free=np.ones((FITTED, 1))),
    "second order": Case(
        "u[t] ~ random_walk(p, order=2)", summed_shocks(2), ON_A_LINE, free=np.vander(TIMES[:FITTED], 2)
    ),
    "ar1": Case("u[t] ~ ar1(-p, q)", Q**2 / (1 - P**2) * (-P) ** LAGS, ON_A_LINE),
    "icar": Case(
        "u[g] ~ icar(W, p)",
        P**2 * np.linalg.pinv(np.diag(np.maximum(MAP.sum(axis=1), 1)) - MAP),
        None,
        {"W": MAP},
        PARTS,
    ),
    "scaled matrix": Case(
        "u[g] ~ multi_normal(0, R*p^2/q)", np.exp(-DISTANCES) * P**2 / Q, IN_ORDER, {"R": labelled(np.exp(-DISTANCES))}
    ),
    "cov_GPL1": Case(
        "u[g] ~ multi_normal(0, K); K = cov_GPL1(D, p, q, 0.01)",
        P * np.exp(-Q * DISTANCES) + 0.01 * IDENTITY,
        IN_ORDER,
        {"D": labelled(DISTANCES)},
    ),
    "cov_GPL2": Case(
        "u[g] ~ multi_normal(0, cov_GPL2(D/2, p^2, q, p/10))",
        P**2 * np.exp(-Q * DISTANCES**2 / 4) + P / 10 * IDENTITY,
        IN_ORDER,
        {"D": labelled(DISTANCES)},
    ),
    "rbf": Case("u ~ gp(t, p, q)", P**2 * np.exp(-(LAGS**2) / (2 * Q**2)), TIMES[FITTED:, None]),
    "matern12": Case('u ~ gp(t, p, q, kernel="matern12")', matern(LAGS, 0.5), ON_A_LINE),
    **{
        f"matern{twice}2 on a plane": Case(
            f'u ~ gp(c(x, z), p, q, kernel="matern{twice}2")', matern(DISTANCES, twice / 2), PLANE[FITTED:]
        )
        for twice in (1, 3, 5)
    },
}


class Bound:
    def __init__(self, case):
        self.case = case
        text = f"y ~ normal({case.prior.partition('~')[0]} + w*p*q, 1); {case.prior}; c(p, q, w) ~ flat()"
        self.model, _ = bind(parse(text), Source(COLUMNS | case.data))
        layout = self.model.layout
        self.elements = layout["u"].elements
        self.field = self.model.learned.fields["u"].field
        self.prior = next(prior for prior in self.model.priors if prior.density.names == ("u",))
        # An orthonormal basis of the directions that the prior speaks of.
        self.basis = np.linalg.svd(case.free)[0][:, case.free.shape[1] :]
        self.covariance = self.basis.T @ case.covariance[:FITTED, :FITTED] @ self.basis
        self.point = np.zeros(layout.size)
        self.point[layout.elements("pq")] = P, Q
        self.point[self.elements] = self.basis @ np.random.default_rng(1).standard_normal(self.basis.shape[1])
        self.objective = LogPosterior(TermBuilder().priors([self.prior]), layout.size)
        block = Evaluator(self.model.spec, self.prior.reader, self.point[:, None]).whole()
        self.arguments = block.values(
            [self.prior.density.argument_nodes[at] for at in self.prior.density.family.spread]
        )


@pytest.fixture(params=CASES, scope="module")
def bound(request):
    return Bound(CASES[request.param])


def differences(function, point, step=1e-5):
    return np.array(
        [(function(point + move) - function(point - move)) / (2 * step) for move in step * np.eye(len(point))]
    )


def check_derivatives(objective, point):
    value, gradient = objective.gradient(point[None])
    expansion = objective.hessian(point)
    assert_allclose([value[0], expansion.value], objective.log_density(point[None])[0])
    expected = differences(lambda x: objective.log_density(x[None])[0], point)
    assert_allclose([gradient[0], expansion.gradient], [expected, expected], rtol=1e-5, atol=1e-6)
    expected = -differences(lambda x: objective.gradient(x[None])[1][0], point)
    assert_allclose(expansion.curvature.dense, expected, rtol=1e-5, atol=1e-5)


def check_log_determinant(model, outer, point):
    builder = TermBuilder(outer=outer)
    terms = [builder.term(model.spec.likelihoods[0], model.reader(), FITTED), *builder.priors(model.priors)]
    objective = LogPosterior(terms, model.layout.size)

    def factor(x):
        return objective.hessian(x).curvature.factor(~model.layout.mask(outer))

    expected = differences(lambda x: factor(x).log_volume, point)
    assert_allclose(objective.volume_gradient(point, factor(point)), expected, rtol=1e-5, atol=1e-6)


def test_the_density_is_that_of_a_multivariate_normal(bound):
    points = np.array([bound.point, bound.point])
    points[1, bound.elements] *= 0.5
    expected = stats.multivariate_normal(cov=bound.covariance).logpdf(points[:, bound.elements] @ bound.basis)
    values = bound.objective.log_density(points)
    if "order=2" in bound.case.prior:
        # Its trend has no proper prior, and so it has no constant.
        values, expected = np.diff(values), np.diff(expected)
    assert_allclose(values, expected, rtol=1e-5)


def test_the_score_has_a_mean_of_zero(bound):
    """It does only if the normalising constant follows the scalars rightly. These points have the exact covariance."""
    root = np.linalg.cholesky(bound.covariance).T @ bound.basis.T
    points = np.tile(bound.point, (len(root), 1))
    points[:, bound.elements] = np.sqrt(len(root)) * root
    scores = bound.objective.gradient(points)[1].mean(axis=0)
    assert_allclose(scores[bound.model.layout.elements("pq")], 0, atol=1e-4)


def test_the_derivatives_match_differences(bound):
    check_derivatives(bound.objective, bound.point)
    check_log_determinant(bound.model, ("p", "q", "w"), bound.point)


def test_draws_have_the_covariance(bound):
    draws = bound.field.sample(np.random.default_rng(2), bound.arguments, 6000)
    whitened = np.linalg.solve(np.linalg.cholesky(bound.covariance), bound.basis.T @ draws)
    assert_allclose(np.cov(whitened), np.eye(len(whitened)), atol=0.07)
    assert_allclose(bound.case.free.T @ draws, 0, atol=1e-9)


@pytest.mark.parametrize("is_joint", [True, False])
@pytest.mark.parametrize("bound", [name for name, case in CASES.items() if case.sites is not None], indirect=True)
def test_the_conditional_matches_dense_conditioning(bound, is_joint):
    whole, values = bound.case.covariance, bound.point[bound.elements]
    gain = np.linalg.solve(whole[:FITTED, :FITTED], whole[:FITTED, FITTED:]).T
    expected = whole[FITTED:, FITTED:] - gain @ whole[:FITTED, FITTED:]
    noise = np.eye(len(gain), len(gain) + 1, 1)
    known = values[:, None].repeat(noise.shape[1], 1)
    drawn = bound.field.conditional(bound.case.sites, known.__getitem__, bound.arguments, noise, is_joint=is_joint)
    root = drawn[:, 1:] - drawn[:, :1]
    assert_allclose(drawn[:, 0], gain @ values, atol=1e-3)
    assert_allclose(root @ root.T, expected if is_joint else np.diag(expected.diagonal()), atol=1e-3)


@pytest.mark.parametrize("mean", ["a + b*x", "a*exp(b*x) + v[g]*p", "a + b*sin(v[g])"])
def test_a_covariance_over_the_rows_takes_any_mean(mean):
    text = f"z/4 ~ multi_normal({mean}, cov_GPL1(D, p, exp(q), 0.1)); c(a, b, p, q) ~ normal(0, 0.1)"
    text += "; v[g] ~ normal(0, 0.1)" * ("v" in mean)
    model, reader = bind(parse(text), Source(COLUMNS | {"D": DISTANCES[:FITTED, :FITTED]}))
    point = np.random.default_rng(3).uniform(0.2, 0.5, model.layout.size)
    check_derivatives(LogPosterior([TermBuilder().term(model.spec.likelihoods[0], reader, FITTED)], len(point)), point)
    check_log_determinant(model, ("p", "q"), point)
