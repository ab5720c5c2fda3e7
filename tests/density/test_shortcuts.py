"""Each route that is taken for speed gives the answer of the plain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import quappy as qp
from quappy.density import builder as terms
from quappy.density import row_term as term
from quappy.fit import compiled_problem as problem
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.inputs import inputs_of

RNG = np.random.default_rng(0)
ROWS = 12_000
X, NOISE, UNIFORM = RNG.normal(size=ROWS), RNG.normal(size=ROWS), RNG.random(ROWS)
G, H, WIDE = RNG.integers(300, size=ROWS), RNG.integers(200, size=ROWS), RNG.normal(size=(ROWS, 110))
LINEAR = "y ~ normal(a + b*x + d*z, s); c(a, b, d) ~ flat(); s ~ exponential(1)"

# text, data, and how to see that the shortcut was taken
CASES = {
    "cross_products": (LINEAR, {"x": X, "z": X**2, "y": X + NOISE}, lambda p: p.cost < 10),
    "cross_products_of_timestamps": (LINEAR, {"x": 1.7e9 + 60 * X, "z": X**2, "y": 1e6 + NOISE}, lambda p: p.cost < 10),
    "nearly_collinear": (LINEAR, {"x": X, "z": X + 1e-6 * UNIFORM, "y": X + NOISE}, lambda p: p.cost == ROWS),
    "nearly_exact": (LINEAR, {"x": X, "z": X**2, "y": X + 1e-7 * NOISE}, lambda p: p.cost == ROWS),
    "cross_products_of_a_matrix": (
        "y ~ normal(a + W @ w + x, s); c(a, w) ~ normal(0, 1); s ~ exponential(1)",
        {"W": WIDE, "x": X, "y": WIDE[:, 0] + NOISE},
        lambda p: p.cost < 120,
    ),
    "repeats": (
        "y ~ bernoulli(inv_logit(a[g] + b*x)); c(a, b) ~ normal(0, 1)",
        {"g": G % 5, "x": X > 0, "y": UNIFORM < 0.3},
        lambda p: p.cost == 20,
    ),
    "subsample": (
        "y ~ student_t(4, a*exp(b*x), s); c(a, b) ~ normal(0, 5); s ~ exponential(1)",
        {"x": X, "y": 2 * np.exp(0.3 * X) + NOISE},
        lambda p: p.subsample_objective is not None,
    ),
    "subsample_that_misses_a_rare_predictor": (
        "y ~ bernoulli(inv_logit(a + b*x + d*z)); c(a, b, d) ~ flat()",
        {"x": X, "z": np.isin(np.arange(ROWS), [1, 2]), "y": np.arange(ROWS) % 2},
        lambda p: p.subsample_objective is not None,
    ),
    "lbfgs": (
        "y ~ bernoulli(inv_logit(a + W @ w)); c(a, w) ~ normal(0, 1)",
        {"W": WIDE, "y": expit(WIDE[:, 0]) > UNIFORM},
        lambda p: p.is_wide and p.subsample_objective is not None,
    ),
    "elimination": (
        "y ~ normal(a[g] + b[g]*x + d*x^2, s); c(a, b, d) ~ normal(0, 1); s ~ exponential(1)",
        {"g": G, "x": X, "y": NOISE},
        lambda p: p.local.shape == (300, 2),
    ),
    "sparse_elimination": (
        "y ~ ordered_logistic(a[g] + b[h], cut); c(a, b, cut) ~ normal(0, 1)",
        {"g": np.arange(2000) % 300, "h": H[:2000], "y": np.digitize(NOISE[:2000], [-1, 1])},
        lambda p: p.local.shape == (300, 1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_shortcut(name, monkeypatch):
    text, data, was_taken = CASES[name]
    monkeypatch.setattr(problem, "_SUBSAMPLE_ROWS", 400)
    monkeypatch.setattr(term, "_KEPT_CELLS", 10_000)
    quick = qp.quap(text, data, method="laplace")
    assert was_taken(CompiledProblem(quick.model))
    table, covariance, log_density = qp.precis(quick), quick.vcov, quick.log_posterior

    monkeypatch.setattr(problem, "_SUBSAMPLE_ROWS", 10**9)
    monkeypatch.setattr(terms, "_WORTH_SHRINKING", 10**9)
    monkeypatch.setattr(problem, "eliminable", lambda model, **options: terms.eliminable(model, fewest=10**9))
    plain = qp.quap(text, data, method="laplace")
    sd = np.sqrt(np.diag(plain.vcov))
    assert_allclose((table["mean"] - plain.coef) / sd, 0, atol=1e-3)
    assert_allclose(table["sd"], sd, rtol=2e-4)
    assert_allclose((covariance - plain.vcov) / sd / sd[:, None], 0, atol=4e-4)
    assert log_density == pytest.approx(plain.log_posterior, abs=1e-3)


def test_many_labels_have_the_closed_form():
    fit = qp.quap("y ~ normal(a[g], 1); a ~ normal(0, 2)", {"y": NOISE, "g": np.arange(ROWS) // 2})
    table = qp.precis(fit)
    assert_allclose(table["mean"], NOISE.reshape(-1, 2).sum(axis=1) / 2.25, atol=1e-9)
    assert_allclose(table["sd"], 1 / 1.5)


@np.errstate(all="ignore")
def test_rows_within_groups_are_reduced_to_their_triangle():
    g = np.append(G[:997] % 12, [12, 13, 13])  # The last groups have fewer rows than there are columns.
    data = {"g": g, "h": g // 4, "x": 2000 + X[:1000], "z": np.cos(g), "o": UNIFORM[:1000], "y": NOISE[:1000]}
    text = "y ~ normal(o + m + n*x + k*z + a[g] + b[g]*x + d[h], s[h]); c(m, n, k, a, b, d) ~ flat(); s ~ flat()"
    inputs, _ = inputs_of(text, data)
    compiled = CompiledProblem(inputs.model, is_sampled=True)
    assert compiled.cost == 14 * 4
    point = np.random.default_rng(1).uniform(0.5, 1, inputs.model.layout.size)
    m, n, k, a, b, d, s = (point[inputs.model.layout[name].elements] for name in "mnkabds")
    mean = data["o"] + m + (n + b[g]) * data["x"] + k * data["z"] + a[g] + d[g // 4]
    expected = stats.norm.logpdf(data["y"], mean, s[g // 4]).sum()
    assert compiled.objective.log_density(point[None])[0] == pytest.approx(expected, rel=1e-12)


def test_a_scale_that_varies_within_groups_keeps_the_rows():
    text = "y ~ normal(a[g], s*w); a ~ normal(0, 1); s ~ exponential(1)"
    inputs, _ = inputs_of(text, {"g": G[:500] % 4, "w": UNIFORM[:500], "y": NOISE[:500]})
    assert CompiledProblem(inputs.model, is_sampled=True).cost == 500


def test_a_larger_subsample_saves_a_pass_over_all_rows(monkeypatch):
    monkeypatch.setattr(problem, "_SUBSAMPLE_ROWS", 100)
    sizes, hessian = [], term.RowTerm.hessian
    monkeypatch.setattr(term.RowTerm, "hessian", lambda self, point: sizes.append(self.size) or hessian(self, point))

    def passes():
        sizes.clear()
        data = {"x": X, "y": expit(X) > UNIFORM}
        qp.quap("y ~ bernoulli(inv_logit(a + b*x)); c(a, b) ~ normal(0, 1)", data, method="laplace")
        return sizes.count(ROWS)

    with_it = passes()
    monkeypatch.setattr(problem, "_LARGER_SHARE", ROWS)
    assert with_it < passes()
