import numpy as np
import pytest
from numpy.testing import assert_allclose

import quappy as qp

DATA = {"y": [1.0, 2, 4, 7], "x": [0, 1, 0, 1], "G": [1, 1, 3, 3], "H": [1, 2, 1, 2], "s": list("fmmf"), "N": 4}


def coef(model):
    return qp.quap(model, DATA, method="laplace").coef


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("y ~ normal(a[G], 1); vector[3]:a ~ normal(0, 1)", "a[1] a[2] a[3]"),
        ("y ~ normal(a[G], 1); vector[N - 1]:a ~ normal(0, 1)", "a[1] a[2] a[3]"),
        ("y ~ normal(a[s], 1); vector[2]:a ~ normal(0, 1)", "a[f] a[m]"),
        ("y ~ normal(a[G, H], 1); matrix[G, H]:a ~ normal(0, 1)", "a[1,1] a[1,2] a[3,1] a[3,2]"),
        ("y ~ normal(a[G, 2], 1); vector[2]:a[G] ~ normal(0, 1)", "a[1,1] a[1,2] a[3,1] a[3,2]"),
        ("y ~ normal(a, 1); vector[N]:a ~ normal(0, 1)", "a[0] a[1] a[2] a[3]"),
        ("y ~ normal(a[G], 1); vector[3]:a <<- 2*z; z[G] ~ normal(0, 1)", "z[1] z[2] z[3]"),
        ("y ~ normal(a[G, 2], 1); vector[2]:a[3] ~ normal(0, 1)", "a[1,1] a[1,2] a[2,1] a[2,2] a[3,1] a[3,2]"),
        ("y ~ normal(a, 1); real:a ~ normal(0, 1)", "a"),
    ],
)
def test_a_declaration_gives_labels(model, names):
    assert list(coef(model).index) == names.split()


def test_a_declared_correlation_matrix_stands_alone():
    draws = qp.extract_samples(qp.prior("corr_matrix[3]:R ~ lkj_corr(2)"), 4000, seed=1)
    assert_allclose(draws[["R[1,2]", "R[1,3]", "R[2,3]"]].var(), 1 / (2 * 2 + 3 - 1), rtol=0.1)


def test_vectors_of_rows_are_paired_element_by_element():
    model = "y ~ normal(u, 1); vector[N]:u ~ normal(mu, 1); mu <- x + v; vector[N]:v ~ normal(0, 1)"
    residuals = np.subtract(DATA["y"], DATA["x"])
    assert_allclose(coef(model)[4:], residuals / 3, atol=1e-8)


@pytest.mark.filterwarnings("ignore:This is the joint mode")
def test_a_matrixs_columns_may_be_named():
    rest = "; vector[2]:m ~ normal(0, 1); corr_matrix[2]:Rho ~ lkj_corr(20); vector[2]:tau ~ lognormal(0, 0.1)"
    pasted = """y ~ normal(a[H] + b[H]*x, 1); transpars> vector[2]:a <<- v[,1]; transpars> vector[2]:b <<- v[,2]
        matrix[2,2]:v ~ multi_normal(m, Rho, tau)"""
    plain = "y ~ normal(a[H] + b[H]*x, 1); c(a, b)[H] ~ multi_normal(m, Rho, tau)"
    assert_allclose(coef(pasted + rest), coef(plain + rest).iloc[[0, 2, 1, 3, 4, 5, 6, 7, 8]], atol=1e-6)


def test_a_generated_vector_needs_no_declaration():
    fit = qp.quap("y ~ normal(a[G], 1); vector[3]:a ~ normal(0, 1); gq> twice <<- 2*a", DATA)
    assert_allclose(qp.draws(fit, "twice", seed=1), 2 * qp.draws(fit, "a", seed=1))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ normal(a[y], 1); vector[3]:a ~ normal(0, 1)", "label 4"),
        ("y ~ normal(a, 1); vector[3]:a ~ normal(0, 1)", "4 rows, but its length is 3"),
        ("y ~ normal(a[G], 1); vector[K]:a ~ normal(0, 1)", "size 'K' is not in the data"),
        ("y ~ normal(a[G], 1); vector[2.5]:a ~ normal(0, 1)", "whole number"),
        ("y ~ normal(a[G], 1); vector[1e12]:a ~ normal(0, 1)", "whole number from 1 to"),
        ("y ~ normal(a[G], 1); vectr[3]:a ~ normal(0, 1)", "Did you mean 'vector'"),
        ("y ~ normal(a[G], 1); vector[3]:a <<- z; vector[4]:z ~ normal(0, 1)", "length 4 elsewhere, and 3"),
        ("y ~ normal(a, 1); matrix[2,2]:a ~ normal(0, 1)", "without an index"),
        ("y ~ normal(a + b*x, sigma)", "'a', 'b' and 'sigma' are not in the data"),
    ],
)
def test_slips(model, words):
    with pytest.raises(qp.QuappyError, match=words):
        coef(model)


@pytest.mark.parametrize(
    ("model", "shorter"),
    [
        (
            """transpars> matrix[G,2]:eff <- compose_noncentered(scales, L, Zs); matrix[2,G]:Zs ~ normal(0, 1)
            cholesky_factor_corr[2]:L ~ lkj_corr_cholesky(4); gq> matrix[2,2]:Corr <<- Chol_to_Corr(L)""",
            "matrix[G,2]:eff ~ multi_normal(0, Corr, scales) and Corr ~ lkj_corr(4)",
        ),
        (
            "vector[3]:f <<- LK * zf; matrix[3,3]:LK <<- cholesky_decompose(K)",
            "vector[3]:f ~ multi_normal(0, K)",
        ),
        ("phi <- b*sum(run[1:G]); vector[4]:run <<- append_row(0, steps)", "monotonic(G, steps) for sum(run[1:G])"),
        ("xi <- merge_missing(x, gaps)", 'write x for xi, and pass missing="impute"'),
    ],
)
def test_stan_code_is_shown_its_shorter_form(model, shorter):
    with pytest.raises(qp.ModelError) as caught:
        coef(model)
    assert shorter in str(caught.value)


@pytest.mark.parametrize(
    "effects", ["vector[3]:a ~ normal(W, 1)", "a[i] ~ normal(W[i], 1)", "vector[3]:a <<- W + z; z[G] ~ normal(0, 1)"]
)
def test_data_of_another_length_goes_element_by_element(effects):
    fit = qp.quap(f"y ~ normal(a[G], 1); {effects}", DATA | {"W": [3, 9, -1]})
    assert_allclose(qp.precis(fit, pars="a")["mean"][["a[1]", "a[3]"]], [(3 + 3) / 3, (11 - 1) / 3], atol=0.02)


def test_softmax_takes_a_whole_vector():
    assert_allclose(
        coef("H ~ categorical(softmax(v)); vector[2]:v ~ normal(1, 2)"),
        coef("H ~ categorical(softmax(v[1], v[2])); v ~ normal(1, 2)"),
    )
