"""Each form must give the same fit as the same model written out in plainer words."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quappy as qp

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": RNG.normal(size=12), "x": RNG.normal(size=12), "g": [1, 2, 3] * 4, "t": list("uuuvvv") * 2},
    index=list("mlkjihgfedcb"),
)
X = pd.DataFrame(RNG.normal(size=(12, 2)), DATA.index, ["p", "q"])


def fit(model, data=DATA, **constants):
    return qp.quap(model, data, constants=constants, method="laplace")


def assert_same_fit(first, second):
    assert_allclose(np.sort(first.coef), np.sort(second.coef), atol=1e-6)
    assert_allclose(np.sort(np.diag(first.vcov)), np.sort(np.diag(second.vcov)), rtol=1e-5)


def test_an_element_for_each_row_is_named_by_the_index():
    posterior = fit("y ~ normal(u[i], 1); u[i] ~ normal(x, 1)")
    assert list(posterior.coef.index) == [f"u[{label}]" for label in DATA.index]
    assert_allclose(posterior.coef, (DATA["y"] + DATA["x"]) / 2)


def test_a_column_named_i_is_an_ordinary_index():
    assert list(fit("y ~ normal(u[i], 1); u ~ normal(0, 1)", DATA.assign(i=DATA["t"])).coef.index) == ["u[u]", "u[v]"]


def test_new_rows_are_not_taken_for_the_fitted_ones():
    posterior = fit("y ~ normal(u[i] + b*x, 1); c(u, b) ~ normal(0, 1)", DATA.reset_index(drop=True))
    with pytest.raises(qp.DataError, match="'i'"):
        qp.link(posterior, pd.DataFrame({"x": [0.0, 1.0]}))
    assert_allclose(qp.link(posterior, {"x": 0, "i": [3]}, seed=1)[:, 0], qp.draws(posterior, "u[3]", n=1000, seed=1))


def test_rows_may_be_counted_as_in_stan():
    assert_same_fit(
        fit("y[i] ~ normal(mu[i], 1); mu[i] = a[g[i]] + b*x[i]; c(a, b) ~ normal(0, 1)"),
        fit("y ~ normal(a[g] + b*x, 1); c(a, b) ~ normal(0, 1)"),
    )


def test_a_stand_in_is_an_axis_that_the_vector_has():
    posterior = fit("y ~ normal(X @ w, 1); w[j] ~ normal(m[j], s[j]); m ~ normal(1, 1)", X=X, s={"q": 2, "p": 3})
    assert list(posterior.coef.index) == ["w[p]", "w[q]", "m[p]", "m[q]"]
    written_out = "y ~ normal(w1*p + w2*q, 1); w1 ~ normal(m1, 3); w2 ~ normal(m2, 2); c(m1, m2) ~ normal(1, 1)"
    assert_allclose(posterior.coef, fit(written_out, DATA.join(X)).coef, atol=1e-8)


@pytest.mark.filterwarnings("ignore:This is the joint mode")
def test_effects_are_correlated_along_the_last_index():
    rest = "; m ~ normal(0, 1); tau ~ lognormal(0, 0.1); Rho ~ lkj_corr(20)"
    posterior = fit("y ~ normal(a[g, t], 1); a[g, t] ~ multi_normal(m[t], Rho, tau)" + rest)
    assert list(posterior.coef.index)[-5:] == ["m[u]", "m[v]", "tau[u]", "tau[v]", "Rho[1,2]"]
    by_name = 'y ~ normal(ifelse(t == "u", a[g], b[g]), 1); c(a, b)[g] ~ multi_normal(m, Rho, tau)'
    assert_same_fit(posterior, fit(by_name + rest))


@pytest.mark.parametrize("values", [[5, 7, 2], pd.Series([2, 5, 7, 0], [3, 1, 2, 9]), {2: 7, 1: 5, 3: 2}])
def test_data_is_looked_up_by_label(values):
    model = "y ~ normal(a[g] + b*{0}, 1); a[g] ~ normal(b*{0}, 1); b ~ normal(0, 1)"
    assert_same_fit(fit(model.format("Z[g]"), Z=values), fit(model.format("z"), DATA.assign(z=[5, 7, 2] * 4)))


@pytest.mark.parametrize("kind", ["mean", "sd", "median", "min", "max", "sum"])
def test_a_summary_is_taken_within_each_label_and_frozen(kind):
    by_label = DATA.groupby(["g", "t"])["x"].agg(kind.replace("sd", "std"))
    posterior = fit(f"y ~ normal(b*s, 1); s = {kind}(x, by=c(g, t)); b ~ normal(0, 1)")
    new = {"g": [3, 1], "t": ["u", "v"], "x": [99, 99]}
    ratio = qp.link(posterior, new, n=1, seed=1)[0] / qp.draws(posterior, "b", n=1, seed=1)
    assert_allclose(ratio, by_label[[(3, "u"), (1, "v")]])
    with pytest.raises(qp.DataError, match=f"no {kind} for the label 4"):
        qp.link(posterior, new | {"g": [4, 1]})


def test_vectors_are_reduced_and_compared():
    model = "y ~ normal(a[g], 1); a ~ normal(0, 1); top = max(a); wins = a[2] > a[1]; d[j] = a[j] - mean(a)"
    posterior = fit(model)
    a = qp.draws(posterior, "a", seed=1)
    expected = {"top": a.max(1), "wins": a[:, 1] > a[:, 0], "d": a - a.mean(1, keepdims=True), "min(2*a)": 2 * a.min(1)}
    for text, values in expected.items():
        assert_allclose(qp.draws(posterior, text, seed=1), values, atol=1e-12)


def test_a_likelihood_may_reduce_a_vector():
    assert_same_fit(
        fit("y ~ normal(a[g] - sum(a), 1); a ~ normal(0, 1)"),
        fit("y ~ normal(a[g] - a[1] - a[2] - a[3], 1); a ~ normal(0, 1)"),
    )


@pytest.mark.parametrize(
    ("model", "constants", "words"),
    [
        ("y ~ normal(b*m[g], 1); m[g] = mean(x)", {}, r"mean\(x, by=g\)"),
        ("y ~ normal(b*x[g], 1)", {}, "takes no index"),
        ("y ~ normal(b*Z[g], 1)", {"Z": np.arange(12)}, "takes no index"),
        ("y ~ normal(b*Z[g], 1)", {"Z": [1, 2]}, "no finite value for the label 3"),
        ("y ~ normal(b*Z[t], 1)", {"Z": [1, 2]}, "no finite value for the label 'u'"),
        ("y ~ normal(b*Z[g], 1)", {"Z": pd.Series([1, 2, 3], [1, 2, 2])}, "a label twice"),
        ("y ~ normal(b*Z[g], 1)", {"Z": 3}, "number of axes"),
        ("y ~ normal(b[i] + b[g], 1)", {}, "for each row in one place"),
        ("y ~ normal(b[gg], 1)", {}, "'gg' is not in the data"),
        ("y ~ normal(a[g] + b[t], 1); a[j] ~ normal(b[j], 1)", {}, "'a' has the label 1, but 'b'"),
        ("y ~ normal(b*sum(b), 1)", {}, "nothing gives its length"),
        ("y ~ normal(a[g] + b[t], 1); a ~ normal(0, 1); d = sum(a*b)", {}, "same labels"),
        ("y ~ normal(k, 1); k = b > 0", {}, "only data"),
    ],
)
def test_slips(model, constants, words):
    with pytest.raises(qp.QuappyError, match=words):
        fit(model + "; b ~ normal(0, 1)", **constants)


def test_rows_need_distinct_names():
    with pytest.raises(qp.DataError, match="reset_index"):
        fit("y ~ normal(u[i], 1); u ~ normal(0, 1)", DATA.set_index("t"))


@pytest.mark.parametrize("function", ["standardize", "normalize"])
def test_a_matrix_is_rescaled_by_its_fitted_columns(function):
    whole = fit(f"y ~ normal({function}(X) @ w, 1); w ~ normal(0, 1)", X=X)
    apart = fit(f"y ~ normal(w[1]*{function}(p) + w[2]*{function}(q), 1); w ~ normal(0, 1)", DATA.join(X))
    new = pd.DataFrame({"q": [3.0, 4.0], "p": [-1.0, 0.0]})
    assert_allclose(qp.link(whole, {"X": new}, n=5, seed=1), qp.link(apart, new, n=5, seed=1))


def test_pairs_of_labels_that_no_row_has_get_no_element():
    rooms = np.arange(120) // 2
    data = pd.DataFrame({"school": rooms // 3, "room": rooms, "y": RNG.normal(size=120)})
    nested = fit("y ~ normal(a + v[school, room], 1); c(a, v) ~ normal(0, 1)", data)
    assert list(nested.coef.index[3:5]) == ["v[0,2]", "v[1,3]"]
    assert_allclose(nested.coef, fit("y ~ normal(a + v[room], 1); c(a, v) ~ normal(0, 1)", data).coef, atol=1e-9)
    assert_allclose(qp.draws(nested, "v[1, 3]").mean(), nested.coef["v[1,3]"], atol=0.03)
    with pytest.raises(qp.ModelError, match="labels 0 and 3 together"):
        qp.draws(nested, "v[0, 3]")
    absent_pair = qp.link(nested, {"school": [0], "room": [3]}, n=4000, seed=1)[:, 0]
    assert np.var(absent_pair - qp.draws(nested, "a", n=4000, seed=1)) == pytest.approx(1, abs=0.1)


def test_new_data_may_replace_what_is_looked_up():
    posterior = fit("y ~ normal(b*Z[g], 1); b ~ normal(0, 1)", Z=[5, 7, 2])
    assert_allclose(*qp.link(posterior, {"g": [1, 4], "Z": {1: 3, 4: 6}}, n=5).T * [[2], [1]])
    with pytest.raises(qp.DataError, match="cannot be a column"):
        qp.link(posterior, pd.DataFrame({"g": [1, 2], "Z": [3, 6]}))
