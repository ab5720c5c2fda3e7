"""What the combinations mean, against SciPy, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.data.source import Source
from quappy.fit.compiled_problem import CompiledProblem
from quappy.model.model import bind, parse

Y = np.array([0.4, 1.3, 2.2, 3.5])
K = np.array([0, 1, 3, 5])
FLAG = np.array([0, 1, 0, 1])
HIGH = np.array([0.4, 2.0, np.inf, 3.75])
W = np.array([2.5, 0, 1, 3])
DATA = {
    "y": Y,
    "k": K,
    "flag": FLAG,
    "high": HIGH,
    "low": [-np.inf, *Y[1:]],
    "w": W,
    "start": [0, 1, 2, 3.5],
    "minus": [1, -1, 1, 1],
}
A = 1.7
GAMMA, POISSON, NORMAL = stats.gamma(A, 0, 2), stats.poisson(A), stats.norm(A)
IS_ZERO = K == 0


@pytest.fixture(autouse=True)
def _as_in_a_fit():
    with np.errstate(all="ignore"):
        yield


def problem_of(likelihood, **data):
    return CompiledProblem(bind(parse(likelihood + "; a ~ flat()"), Source(DATA | data))[0])


MEANINGS = {
    "y ~ truncated(gamma(a, 0.5), lower = 0.2, upper = high + 1)": GAMMA.pdf(Y)
    / (GAMMA.cdf(HIGH + 1) - GAMMA.cdf(0.2)),
    "y ~ truncated(normal(a, 1), -Inf, 3.5)": NORMAL.pdf(Y) / NORMAL.cdf(3.5),
    "k + 1 ~ truncated(dnbinom(a, 0.3), 1)": stats.nbinom(A, 0.3).pmf(K + 1) / stats.nbinom(A, 0.3).sf(0),
    "k ~ truncated(poisson(a), upper = 5)": POISSON.pmf(K) / POISSON.cdf(5),
    "y ~ censored(gamma(a, 0.5), right = flag)": np.where(FLAG, GAMMA.sf(Y), GAMMA.pdf(Y)),
    "y ~ censored(normal(a, 1), left = y < 1, right = y > 3)": [NORMAL.cdf(0.4), *NORMAL.pdf(Y[1:3]), NORMAL.sf(3.5)],
    "start ~ censored(gamma(a, 0.5), until = high)": GAMMA.cdf(HIGH) - GAMMA.cdf(DATA["start"]),
    "y ~ censored(normal(a, 1), until = high)": np.where(Y == HIGH, NORMAL.pdf(Y), NORMAL.cdf(HIGH) - NORMAL.cdf(Y)),
    "low ~ censored(normal(a, 1), until = y)": [NORMAL.cdf(0.4), *NORMAL.pdf(Y[1:])],
    "k ~ censored(poisson(a), right = flag == 1)": np.where(FLAG, POISSON.sf(K), POISSON.pmf(K)),
    "k ~ censored(poisson(a), right = k >= 5)": [*POISSON.pmf(K[:3]), POISSON.sf(4)],
    "k ~ censored(poisson(a), until = k + 2*flag)": POISSON.cdf(K + 2 * FLAG) - POISSON.cdf(K - 1),
    "y ~ weighted(censored(truncated(normal(a, 1), 0), right = flag), w)": (
        (np.where(FLAG, NORMAL.sf(Y), NORMAL.pdf(Y)) / NORMAL.sf(0)) ** W
    ),
    "y ~ mixture(0.2, uniform(0, 2), normal(a, 1))": 0.1 * (Y < 2) + 0.8 * NORMAL.pdf(Y),
    "k ~ mixture(c(0.2, 0.3, 0.5), binomial(2, 0.5), poisson(a), poisson(4))": (
        0.2 * stats.binom(2, 0.5).pmf(K) + 0.3 * POISSON.pmf(K) + 0.5 * stats.poisson(4).pmf(K)
    ),
    "y ~ censored(mixture(softmax(0, a), normal(0, 1), normal(a, 1)), right = flag)": np.where(
        FLAG,
        special.softmax([0, A]) @ [stats.norm.sf(Y), NORMAL.sf(Y)],
        special.softmax([0, A]) @ [stats.norm.pdf(Y), NORMAL.pdf(Y)],
    ),
    "k ~ zero_inflated(0.2, poisson(a))": 0.2 * IS_ZERO + 0.8 * POISSON.pmf(K),
    "k ~ hurdle(0.2, poisson(a))": np.where(IS_ZERO, 0.2, 0.8 * POISSON.pmf(K) / POISSON.sf(0)),
    "k ~ hurdle(0.2, gamma(a, 0.5))": np.where(IS_ZERO, 0.2, 0.8 * GAMMA.pdf(K)),
    "k ~ mixture(0.5, hurdle(0.2, gamma(a, 0.5)), normal(a, 1))": np.where(
        IS_ZERO, 0.1, 0.4 * GAMMA.pdf(K) + 0.5 * NORMAL.pdf(K)
    ),
    "y ~ custom(gamma_lccdf(!Y | a, 0.5) + normal_lcdf(y | a, 1))": GAMMA.sf(Y) * NORMAL.cdf(Y),
    "k ~ custom(log_mix(0.2, poisson_lpmf(k | a), poisson_lpmf(!Y | 4)))": (
        0.2 * POISSON.pmf(K) + 0.8 * stats.poisson(4).pmf(K)
    ),
    "y ~ custom(log_sum_exp(-a*y, log1m(0.5), 0))": np.exp(-A * Y) + 1.5,
    "y ~ half_normal(a, 1)": NORMAL.pdf(Y) / NORMAL.sf(0),
    "y ~ half_cauchy(0, a)": stats.halfcauchy(0, A).pdf(Y),
    "y ~ half_student_t(3, 1, a)": stats.t(3, 1, A).pdf(Y) / stats.t(3, 1, A).sf(0),
    "k ~ dnbinom(a, 0.3)": stats.nbinom(A, 0.3).pmf(K),
    "k ~ dnbinom(size = a, mu = 2)": stats.nbinom(A, A / (A + 2)).pmf(K),
    "k ~ neg_binomial(a, 3)": stats.nbinom(A, 0.75).pmf(K),
    "k ~ binomial_logit(5, a)": stats.binom(5, special.expit(A)).pmf(K),
    "k ~ neg_binomial_2_log(a, 2)": stats.nbinom(2, 2 / (2 + np.exp(A))).pmf(K),
    "y ~ dchisq(a)": stats.chi2(A).pdf(Y),
    "y ~ dt(a)": stats.t(A).pdf(Y),
    "c(y, k) ~ dmvnorm2(c(a, 0), c(1, 2), 0.5)": stats.multivariate_normal([A, 0], [[1, 1], [1, 4]]).pdf(np.c_[Y, K]),
}


@pytest.mark.parametrize("likelihood", MEANINGS)
def test_meaning(likelihood):
    objective, step = problem_of(likelihood).objective, 1e-4
    below, value, above = objective.log_density(np.array([[A - step], [A], [A + step]]))
    assert value == pytest.approx(np.log(MEANINGS[likelihood]).sum(), rel=1e-10)
    here = objective.hessian(np.array([A]))
    assert_allclose(here.gradient, (above - below) / (2 * step), rtol=1e-6, atol=1e-7)
    assert_allclose(here.curvature.diagonal(), (2 * value - above - below) / step**2, rtol=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "expected"),
    [
        ("y ~ weighted(normal(a, 1), minus)", "must be 0 or more, but is -1 in row 1"),
        ("y ~ weighted(normal(a, 1), a)", "A weight must be a number or data"),
        ("y ~ truncated(normal(a, 1), upper = 3)", "3.5 in row 3, which is outside the limits"),
        ("y ~ truncated(normal(a, 1), lower = start, upper = 3)", "3.5 and 3 in row 3"),
        ("y ~ truncated(normal(0, 1), lower = a)", "A limit must be a number or data"),
        ("y ~ censored(normal(a, 1), until = k)", "row 0, where its interval ends before it starts"),
        ("y ~ censored(normal(a, 1), right = flag, left = y > 3)", "row 3, where it is censored both"),
        ("y ~ censored(normal(a, 1), right = k)", "must be 0 or 1, but is 3 in row 2"),
        ("y ~ censored(normal(a, 1), flag)", "by name"),
        ("k ~ censored(exponential(a), left = k == 0)", "row 0, and is censored there to values that exponential"),
        ("k ~ censored(gamma(a, 1), right = flag)", "'k' is 0 in row 0"),
        ("y ~ normal(a*high, 1) ; k ~ censored(poisson(a), until = high)", "'high'.*row 2"),
        ("k ~ mixture(0.5, poisson(a), gamma(a, 1))", "poisson gives counts and gamma gives amounts"),
        ("y ~ mixture(0.5, normal(a, 1), normal(0, 1), normal(2, 1))", "needs 3 weights"),
        ("y ~ mixture(c(0.5, 0.2), normal(a, 1), normal(0, 1))", "add up to 1"),
        ("y ~ mixture(0.5, beta(a, 1), uniform(0, 3))", "row 3, which no component can give"),
        ("y ~ mixture(0.5, nromal(a, 1), normal(0, 1))", "Did you mean 'normal'"),
        ("y ~ truncated(censored(normal(a, 1), right = flag), 0)", r"outside: censored\(truncated"),
        ("k ~ hurdle(0.5, beta(a, 1))", "row 1, which is neither 0 nor"),
        ("y ~ " + "truncated(" * 9 + "normal(a, 1)" + ", 0)" * 9, "nested 8 deep"),
        ("k ~ hurdle(poisson(a), 0.5)", "chance of a zero first"),
        ("y ~ custom(poisson_lpmf(start | a))", "row 3"),
        ("y ~ normal(a, b); b ~ weighted(normal(0, 1), 2)", "weighted is for an outcome"),
    ],
)
def test_refusals(likelihood, expected):
    with pytest.raises(qp.QuappyError, match=expected):
        problem_of(likelihood)


def test_a_truncated_prior_and_a_custom_scale_bound_their_parameters():
    problem = problem_of(
        "y ~ custom(normal_lpdf(y | b + c, a)); b ~ truncated(normal(0, 1), 2, 5); c ~ truncated(flat(), upper = 1)"
    )
    bounds = dict(
        zip(
            problem.model.layout.names,
            zip(problem.constraints.lower, problem.constraints.upper, strict=True),
            strict=True,
        )
    )
    assert bounds == {"a": (0, np.inf), "b": (2, 5), "c": (-np.inf, 1)}


def test_a_component_with_zeros_gives_nothing_beyond_its_range():
    model = "y ~ mixture(p, hurdle(0.5, beta(2, 2)), exponential(1)); p ~ uniform(0, 1)"
    # The rows have the densities p/2 and (1 - p) exp(-3).
    assert qp.quap(model, {"y": [0, 3]}, method="laplace").coef["p"] == pytest.approx(0.5)
