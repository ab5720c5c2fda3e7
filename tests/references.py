"""What each family should be, from scipy.stats and from R's help pages."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Reference:
    distribution: Callable
    """From the family's arguments to an object like SciPy's frozen distributions."""
    arguments: list[tuple]
    """Ordinary values first, then extreme ones."""
    r_signature: str = ""


class ExtraZeros:
    def __init__(self, p, base):
        self.p, self.base = p, base

    def logpmf(self, x):
        if hasattr(self.base, "logpdf"):
            return np.log(self.p) if x == 0 else np.log1p(-self.p) + self.base.logpdf(x)
        return np.logaddexp(np.log(self.p) if x == 0 else -np.inf, np.log1p(-self.p) + self.base.logpmf(x))

    def cdf(self, x):
        return self.p + (1 - self.p) * self.base.cdf(x)

    def ppf(self, q):
        return 0.0 if q <= self.p else self.base.ppf((q - self.p) / (1 - self.p))

    def mean(self):
        return (1 - self.p) * self.base.mean()


class Flat:
    def logpdf(self, x):
        return 0.0

    def ppf(self, q):
        return special.logit(q)


def matrix_of(correlations):
    size = {1: 2, 3: 3}[len(correlations)]
    matrix = np.eye(size)
    for (i, j), value in zip(combinations(range(size), 2), correlations, strict=True):
        matrix[i, j] = matrix[j, i] = value
    return matrix


class MultiNormal:
    def __init__(self, mu, correlations, scales):
        self.joint = stats.multivariate_normal(mu, matrix_of(correlations) * np.outer(scales, scales))
        self.logpdf = self.joint.logpdf
        self.points = [tuple(np.add(mu, np.multiply(scales, z[: len(mu)]))) for z in [(0.3, -1, 0.6), (-20, 9, 14)]]

    def margins(self, draws):
        """Pairs of a statistic of the draws and its distribution. The sums of pairs show the correlations."""
        unit = np.eye(len(draws))
        for weights in [*unit, *(a + b for a, b in combinations(unit, 2))]:
            yield weights @ draws, stats.norm(weights @ self.joint.mean, np.sqrt(weights @ self.joint.cov @ weights))

    def mean(self):
        return self.joint.mean


class Lkj3:
    """Three by three. The density is det^(eta - 1), over its integral by the rule of the multivariate gamma."""

    points = ((0.2, -0.4, 0.1), (0.95, 0.9, 0.93))

    def __init__(self, eta):
        self.eta = eta

    def logpdf(self, correlations):
        # A Wishart matrix with 2 eta + 2 degrees of freedom has LKJ correlations and independent gamma variances.
        log_volume = special.multigammaln(self.eta + 1, 3) - 3 * special.gammaln(self.eta + 1)
        return (self.eta - 1) * np.linalg.slogdet(matrix_of(correlations))[1] - log_volume

    def margins(self, draws):
        return [(entry, stats.beta(self.eta + 0.5, self.eta + 0.5, -1, 2)) for entry in draws]

    def mean(self):
        return 0.0


def table(probabilities):
    return stats.rv_discrete(values=(np.arange(len(probabilities)), probabilities))()


def ordered(phi, cutpoints):
    return table(np.diff(stats.logistic(phi).cdf([-np.inf, *cutpoints, np.inf])))


def gamma2(mu, scale):
    return stats.gamma(mu / scale, scale=scale)


LOCATED = [(1.5, 2.0), (-300.0, 0.01), (1e-3, 1e6)]
SCALED = [(2.0,), (1e-6,), (1e6,)]
SHAPED = [(3.5, 2.0), (0.3, 1e-4), (200.0, 1e5)]

REFERENCES = {
    "normal": Reference(stats.norm, LOCATED, "dnorm(mean=0, sd=1)"),
    "lognormal": Reference(
        lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), [(0.5, 0.6), (-20, 4)], "dlnorm(meanlog=0, sdlog=1)"
    ),
    "student_t": Reference(stats.t, [(4.5, 1, 2), (0.7, -30, 0.1), (500, 3, 1e4)], "dstudent(nu=2, mu=0, sigma=1)"),
    "cauchy": Reference(stats.cauchy, LOCATED, "dcauchy(location=0, scale=1)"),
    "logistic": Reference(stats.logistic, LOCATED, "dlogis(location=0, scale=1)"),
    "laplace": Reference(stats.laplace, LOCATED, "dlaplace(location=0, lambda=1)"),
    "half_normal": Reference(lambda sigma: stats.halfnorm(0, sigma), SCALED),
    "half_cauchy": Reference(lambda scale: stats.halfcauchy(0, scale), SCALED),
    "uniform": Reference(lambda low, high: stats.uniform(low, high - low), [(-1, 3), (2, 1e9)], "dunif(min=0, max=1)"),
    "flat": Reference(Flat, [()]),
    "exponential": Reference(lambda rate: stats.expon(0, 1 / rate), SCALED, "dexp(rate=1)"),
    "gamma": Reference(lambda shape, rate: stats.gamma(shape, 0, 1 / rate), SHAPED, "dgamma(shape, rate=1)"),
    "gamma2": Reference(gamma2, [(3, 2), (0.01, 0.03), (1e6, 1e4)], "dgamma2(mu, scale)"),
    "inv_gamma": Reference(lambda shape, scale: stats.invgamma(shape, 0, scale), SHAPED),
    "weibull": Reference(lambda shape, scale: stats.weibull_min(shape, 0, scale), SHAPED, "dweibull(shape, scale=1)"),
    "beta": Reference(stats.beta, [(2, 3.5), (0.4, 3), (900, 40)], "dbeta(shape1, shape2)"),
    "beta2": Reference(
        lambda p, theta: stats.beta(p * theta, (1 - p) * theta), [(0.3, 5), (0.001, 2000)], "dbeta2(prob, theta)"
    ),
    "bernoulli": Reference(stats.bernoulli, [(0.3,), (1e-6,), (0.999,)], "dbern(prob)"),
    "binomial": Reference(stats.binom, [(9, 0.3), (1, 0.6), (5000, 0.999)], "dbinom(size, prob)"),
    "beta_binomial": Reference(
        lambda n, p, theta: stats.betabinom(n, p * theta, (1 - p) * theta),
        [(9, 0.3, 4), (40, 0.98, 0.2), (12, 0.5, 300)],
        "dbetabinom(size, prob, theta)",
    ),
    "geometric": Reference(lambda p: stats.geom(p, loc=-1), [(0.3,), (1e-5,), (0.99,)], "dgeom(prob)"),
    "poisson": Reference(stats.poisson, [(3.5,), (1e-5,), (1e4,)], "dpois(lambda)"),
    "gamma_poisson": Reference(
        lambda mu, phi: stats.nbinom(phi, phi / (phi + mu)), [(4, 2.5), (300, 0.1), (2, 300)], "dgampois(mu, scale)"
    ),
    "gamma_poisson_scale": Reference(
        lambda mu, scale: stats.nbinom(mu / scale, 1 / (1 + scale)), [(4, 2.5), (30, 200), (2, 0.05)]
    ),
    "zero_inflated_poisson": Reference(
        lambda p, rate: ExtraZeros(p, stats.poisson(rate)), [(0.2, 2.5), (1e-4, 900)], "dzipois(p, lambda)"
    ),
    "zero_inflated_binomial": Reference(
        lambda p_zero, n, p: ExtraZeros(p_zero, stats.binom(n, p)),
        [(0.2, 6, 0.3), (0.9, 2000, 0.7)],
        "dzibinom(p_zero, size, prob)",
    ),
    "zero_augmented_gamma": Reference(
        lambda p, mu, scale: ExtraZeros(p, gamma2(mu, scale)),
        [(0.2, 3, 2), (0.01, 1e-3, 2e-3)],
        "dzagamma2(prob, mu, scale)",
    ),
    "ordered_logistic": Reference(ordered, [(0.4, (-1, 0.5, 2)), (9, (-2, 3)), (-1, (0.3,))], "dordlogit(phi, a)"),
    "categorical": Reference(
        lambda scores: table(special.softmax(scores)), [((0.1, 1, -0.5),), ((800, 795),)], "dcategorical(prob)"
    ),
    "multi_normal": Reference(
        MultiNormal, [((1, -2, 0.5), (0.5, -0.3, 0.2), (1, 2, 0.5)), ((0.1, 40), (-0.98,), (0.1, 30))]
    ),
    "lkj_corr": Reference(Lkj3, [(2,), (1,), (0.6,), (50,)], "dlkjcorr(eta=1)"),
}
