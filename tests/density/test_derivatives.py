"""A log-posterior's derivatives against differences, and the matrix terms against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quappy as qp
from quappy.density.correlated_rows import CorrelatedRows
from quappy.fit.hierarchy import hierarchy_of
from quappy.fit.inputs import inputs_of
from quappy.starts.centres import prior_centres

RNG = np.random.default_rng(0)
DATA = {name: RNG.normal(size=24) for name in "xyzw"} | {"g": np.arange(24) % 4, "h": np.arange(24) % 5}
DATA["k"] = RNG.poisson(2, 24)
SCALES = "; Rho ~ lkj_corr(3); s ~ exponential(1); m ~ normal(0, 1)"
MULTILEVEL = {
    "crossed": "k ~ poisson(exp(m*x + a[g] + b[h])); a ~ normal(0, s); b ~ student_t(5, 0, s); s ~ exponential(1); "
    "m ~ normal(0, 1)",
    "pair": "k ~ poisson(exp(a[g] + b[g]*x)); c(a, b)[g] ~ multi_normal(m, Rho, s)" + SCALES,
    "triple": "k ~ poisson(exp(a[g] + b[g]*x + d[g]*z)); c(a, b, d)[g] ~ multi_normal(c(m, 0, 2*m), Rho, s)" + SCALES,
    "one scale": "k ~ poisson(exp(a[g] + b[g]*x + d[g]*z)); c(a, b, d)[g] ~ multi_normal(m, Rho, c(s, s, 2))" + SCALES,
}
MODELS = MULTILEVEL | {
    "outcomes": "c(x, y, z) ~ multi_normal(c(m*w, m*x + a[g], 0), Rho, s); a ~ normal(0, 1)" + SCALES,
    "fixed means": "c(x, y, z, w) ~ multi_normal(0, Rho, s); Rho ~ lkj_corr(3); s ~ exponential(1)",
}


def somewhere(model):
    constraints = model.constraints
    u = constraints.unconstrain(prior_centres(model))
    return constraints.constrain(u + 0.3 * np.random.default_rng(1).normal(size=len(u)))


def differences(function, point, step=1e-5):
    return np.array([function(point + move) - function(point - move) for move in step * np.eye(len(point))]) / (
        2 * step
    )


@pytest.mark.parametrize("text", MODELS.values(), ids=MODELS)
def test_gradient_and_hessian(text):
    inputs, _ = inputs_of(text, DATA)
    objective, point = inputs.problem().objective, somewhere(inputs.model)
    values, gradients = objective.gradient(np.array([point, point]))
    expansion = objective.hessian(point)
    assert_allclose([*values, expansion.value], objective.log_density(point[None])[0])
    assert_allclose(gradients[1], differences(lambda x: objective.log_density(x[None])[0], point), atol=1e-6)
    assert_allclose(expansion.gradient, gradients[0], atol=1e-10)
    curvature = -differences(lambda x: objective.gradient(x[None])[1][0], point)
    assert_allclose(expansion.curvature.dense, curvature, atol=1e-5)
    assert_allclose(expansion.curvature.along(np.eye(len(point))), curvature, atol=1e-5)


@pytest.mark.parametrize("text", MULTILEVEL.values(), ids=MULTILEVEL)
def test_gradient_of_the_log_determinant(text):
    inputs, reader = inputs_of(text, DATA)
    marginal = hierarchy_of(inputs, reader, inputs.groups(), lambda: None).marginal
    dense, point, latent = inputs.problem().objective, somewhere(inputs.model), marginal.is_latent
    factor = marginal.objective.hessian(point).curvature.factor(latent)
    expected = differences(
        lambda x: -np.linalg.slogdet(dense.hessian(x).curvature.dense[latent][:, latent])[1] / 2, point
    )
    assert_allclose(marginal.objective.volume_gradient(point, factor), expected, atol=1e-6)


def test_the_matrix_terms_have_every_constant():
    inputs, _ = inputs_of(
        "c(x, y, z) ~ multi_normal(c(m*w, 0, m), Rho, c(1, 2, 3)); Rho ~ lkj_corr(1); m ~ flat()", DATA
    )
    objective = inputs.problem().objective
    assert any(isinstance(term, CorrelatedRows) and term.rows == 5 for term in objective.terms)
    covariance = np.array([[1, 0.5, -0.2], [0.5, 1, 0.1], [-0.2, 0.1, 1]]) * np.outer([1, 2, 3], [1, 2, 3])
    rows = stats.multivariate_normal.logpdf(
        np.column_stack([DATA["x"] - 2 * DATA["w"], DATA["y"], DATA["z"] - 2]), cov=covariance
    )
    with np.errstate(invalid="ignore"):
        valid, invalid = objective.log_density(np.array([[0.5, -0.2, 0.1, 2], [0.9, 0.9, -0.9, 2]]))
    # The 3 x 3 correlation matrices have a volume of pi² / 2.
    assert valid == pytest.approx(rows.sum() - np.log(np.pi**2 / 2))
    assert np.isnan(invalid)


def test_many_components_need_a_shared_covariance():
    names = [f"y{k}" for k in range(10)]
    text = f"c({', '.join(names)}) ~ multi_normal(0, 0.2, exp(s)); s ~ normal(0, 1)"
    with pytest.raises(qp.ModelError, match="more than 9 components"):
        qp.quap(text, dict.fromkeys(names, DATA["x"]))
