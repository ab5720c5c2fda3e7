"""What each family should be, from scipy.stats and from R's help pages."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import integrate, optimize, special, stats

from quappy.distributions import FAMILIES
from quappy.distributions.mixtures import CHANCE, LOG_WEIGHTS, mixture
from quappy.distributions.truncated import LOWER, UPPER, truncated
from quappy.distributions.zeros import hurdle, zero_inflated


@dataclass(frozen=True)
class Reference:
    distribution: Callable
    """From the family's arguments to an object like SciPy's frozen distributions."""
    arguments: list[tuple]
    """Ordinary values first, then extreme ones."""
    r_signature: str = ""


def is_count(distribution):
    return is_count(distribution.base) if hasattr(distribution, "base") else hasattr(distribution, "logpmf")


def log_density_of(distribution, x):
    return distribution.logpdf(x) if hasattr(distribution, "logpdf") else distribution.logpmf(x)


class Truncated:
    def __init__(self, base, low=-np.inf, high=np.inf):
        self.base, self.low, self.high = base, low, high
        self.below = np.ceil(low) - 1 if is_count(base) else low
        self.mass = self.between(self.below, high)

    def between(self, a, b):
        return np.where(self.base.cdf(a) < 0.5, self.base.cdf(b) - self.base.cdf(a), self.base.sf(a) - self.base.sf(b))

    def logpmf(self, x):
        return log_density_of(self.base, x) - np.log(self.mass) if self.low <= x <= self.high else -np.inf

    def cdf(self, x):
        return self.between(self.below, np.clip(x, self.below, self.high)) / self.mass

    def sf(self, x):
        return self.between(np.clip(x, self.below, self.high), self.high) / self.mass

    def ppf(self, q):
        if is_count(self.base):
            return np.argmax(self.cdf(np.arange(500)) >= np.expand_dims(q, -1), axis=-1)
        if self.base.cdf(self.below) < 0.5:
            return self.base.ppf(self.base.cdf(self.below) + q * self.mass)
        return self.base.isf(self.base.sf(self.below) - q * self.mass)

    def mean(self):
        if is_count(self.base):
            counts = np.arange(max(self.below + 1, 0), min(self.high, 500) + 1)
            return np.average(counts, weights=np.exp(log_density_of(self.base, counts)))
        low, high = max(self.low, self.base.ppf(0)), min(self.high, self.base.ppf(1))
        return integrate.tanhsinh(lambda x: x * np.exp(self.base.logpdf(x)) / self.mass, low, high).integral


class Mixed:
    def __init__(self, weights, *components):
        self.weights, self.components, self.base = weights, components, components[0]

    def logpmf(self, x):
        return np.logaddexp.reduce([np.log(w) + log_density_of(c, x) for w, c in self.pairs()])

    logpdf = logpmf

    def pairs(self):
        return zip(self.weights, self.components, strict=True)

    def cdf(self, x):
        return sum(w * c.cdf(x) for w, c in self.pairs())

    def sf(self, x):
        return sum(w * c.sf(x) for w, c in self.pairs())

    def ppf(self, q):
        ends = [c.ppf(q) for c in self.components]
        return optimize.brentq(lambda x: self.cdf(x) - q, min(ends), max(ends))

    def mean(self):
        return sum(w * c.mean() for w, c in self.pairs())


class ExtraZeros:
    def __init__(self, p, base):
        self.p, self.base = p, base

    def logpmf(self, x):
        if not is_count(self.base):
            return np.log(self.p) if x == 0 else np.log1p(-self.p) + self.base.logpdf(x)
        return np.logaddexp(np.log(self.p) if x == 0 else -np.inf, np.log1p(-self.p) + self.base.logpmf(x))

    def cdf(self, x):
        return self.p + (1 - self.p) * self.base.cdf(x)

    def sf(self, x):
        return (1 - self.p) * self.base.sf(x)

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


class Dirichlet:
    points = ((0.2, 0.5, 0.3), (1e-6, 0.009999, 0.99))

    def __init__(self, alpha):
        self.alpha = np.array(alpha)
        self.logpdf = stats.dirichlet(alpha).logpdf
        self.mean = stats.dirichlet(alpha).mean

    def margins(self, draws):
        return [(share, stats.beta(a, self.alpha.sum() - a)) for share, a in zip(draws, self.alpha, strict=True)]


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
    "half_student_t": Reference(lambda nu, sigma: Truncated(stats.t(nu, 0, sigma), 0), [(4.5, 2.0), (80, 1.5)]),
    "uniform": Reference(lambda low, high: stats.uniform(low, high - low), [(-1, 3), (2, 1e9)], "dunif(min=0, max=1)"),
    "flat": Reference(Flat, [()]),
    "exponential": Reference(lambda rate: stats.expon(0, 1 / rate), SCALED, "dexp(rate=1)"),
    "gamma": Reference(lambda shape, rate: stats.gamma(shape, 0, 1 / rate), SHAPED, "dgamma(shape, rate=1)"),
    "gamma2": Reference(gamma2, [(3, 2), (0.01, 0.03), (1e6, 1e4)], "dgamma2(mu, scale)"),
    "inv_gamma": Reference(lambda shape, scale: stats.invgamma(shape, 0, scale), SHAPED, "dinvgamma(shape, scale=1)"),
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
    "dnbinom": Reference(stats.nbinom, [(2.5, 0.3), (400, 0.99)]),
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
    "dirichlet": Reference(Dirichlet, [((2, 3.5, 0.7),), ((0.2, 40, 900),)], "ddirichlet(alpha)"),
    "lkj_corr": Reference(Lkj3, [(2,), (1,), (0.6,), (50,)], "dlkjcorr(eta=1)"),
}


RECORDS = {family.name: family for family in FAMILIES.values()}


def combined(name, family, distribution, *arguments):
    RECORDS[name] = family
    REFERENCES[name] = Reference(distribution, list(arguments))


def named(*names):
    return tuple(FAMILIES[name] for name in names)


combined(
    "truncated normal",
    truncated(FAMILIES["normal"], (LOWER, UPPER)),
    lambda mu, sigma, low, high: Truncated(stats.norm(mu, sigma), low, high),
    (1.5, 2.0, -0.5, 6.0),
    (0.2, 0.5, 12.0, 14.0),
)
combined(
    "truncated gamma",
    truncated(FAMILIES["gamma"], (UPPER,)),
    lambda shape, rate, high: Truncated(stats.gamma(shape, 0, 1 / rate), high=high),
    (3.5, 2.0, 1.7),
)
combined(
    "truncated poisson",
    truncated(FAMILIES["poisson"], (LOWER,)),
    lambda rate, low: Truncated(stats.poisson(rate), low),
    (2.5, 1),
    (0.9, 11.5),
)
combined(
    "mixture of normals",
    mixture(CHANCE, named("normal", "normal")),
    lambda p, a, s, b, t: Mixed([p, 1 - p], stats.norm(a, s), stats.norm(b, t)),
    (0.3, -1.0, 0.5, 2.0, 1.5),
)
combined(
    "mixture of unlike amounts",
    mixture(LOG_WEIGHTS, named("lognormal", "logistic", "weibull")),
    lambda w, mu, sigma, a, s, shape, scale: Mixed(
        special.softmax(w),
        stats.lognorm(sigma, 0, np.exp(mu)),
        stats.logistic(a, s),
        stats.weibull_min(shape, 0, scale),
    ),
    ((0.1, -0.3, 0.6), 0.5, 0.6, -1.0, 1.5, 2.5, 3.0),
)
combined(
    "truncated mixture of counts",
    truncated(mixture(CHANCE, named("binomial", "poisson")), (LOWER,)),
    lambda p, n, q, rate, low: Truncated(Mixed([p, 1 - p], stats.binom(n, q), stats.poisson(rate)), low),
    (0.4, 5, 0.3, 8.0, 2),
)
combined(
    "hurdle gamma_poisson",
    hurdle(FAMILIES["gamma_poisson"]),
    lambda p, mu, phi: ExtraZeros(p, Truncated(stats.nbinom(phi, phi / (phi + mu)), 1)),
    (0.3, 4.0, 2.5),
)
combined(
    "zero_inflated lognormal",
    zero_inflated(FAMILIES["lognormal"]),
    lambda p, mu, sigma: ExtraZeros(p, stats.lognorm(sigma, 0, np.exp(mu))),
    (0.3, 0.5, 0.6),
)
