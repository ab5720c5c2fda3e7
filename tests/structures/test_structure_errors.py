"""Slips in a structure's text or data, and the words that name each cause."""

import numpy as np
import pandas as pd
import pytest

import quappy as qp

NAMES = list("abc")
DISTANCES = np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0.0]])
DATA = {"y": [0.1, 1, 2], "t": [1, 2, 4], "x": [0.5, 1.5, 2], "g": NAMES, "M": np.eye(3) + 0.1, "W": DISTANCES == 1}
MATRIX = "y ~ normal(k[g], 1); k[g] ~ multi_normal(0, M*s); s ~ exponential(1)"
MAP = "y ~ normal(k[g], 1); k[g] ~ icar(W, 1)"
SERIES = "y ~ normal(e[t], 1); "
PROCESS = "y ~ normal(f, 1); "


@pytest.mark.parametrize(
    ("text", "changes", "words"),
    [
        (MATRIX, {"M": np.ones((3, 2))}, r"square matrix here, but has the shape \(3, 2\)"),
        (MATRIX, {"M": np.tri(3)}, r"not symmetric: it has 0 at \[0, 1\], and 1 at \[1, 0\]"),
        (MATRIX, {"M": DISTANCES}, "not positive definite"),
        (MATRIX, {"M": np.eye(3) - 0.9}, "has the eigenvalue -1.7"),
        (MATRIX, {"M": np.diag([1, np.nan, 1])}, r"has nan at \[1, 1\]"),
        (MATRIX, {"M": np.eye(4)}, "4 rows and columns, but 'k' has 3 labels"),
        (MATRIX, {"M": pd.DataFrame(np.eye(3), [*"abd"], [*"abd"])}, "lacks the label 'c'"),
        (MATRIX, {"M": pd.DataFrame(np.eye(3), NAMES, [*"abd"])}, "has the row 'c', but no such column"),
        (MATRIX, {"M": pd.DataFrame(np.eye(3), [*"aab"])}, "missing or repeated"),
        (MAP, {"W": DISTANCES}, r"1 for neighbours and otherwise 0, but has 2 at \[0, 2\]"),
        (MAP, {"W": np.eye(3, k=1)}, "not symmetric"),
        (MAP.replace("W, 1", "1, W"), {}, "is a matrix|needs a matrix"),
        ("y ~ multi_normal(a, M); a ~ flat()", {"M": np.eye(4)}, "but the data has 3 rows"),
        ("y ~ multi_normal(a, s); c(a, s) ~ flat()", {}, "holds no matrix"),
        ("y ~ multi_normal(a, cov_GPL2(1, M, 1, 0)); a ~ flat()", {}, "matrix of distances first"),
        ("y ~ multi_normal(a, M*s[g]); a ~ flat(); s ~ exponential(1)", {}, "varies with 'g'"),
        ("y ~ multi_normal(a + K, K); K = 2*M; a ~ flat()", {}, "'K' is a covariance matrix"),
        ("y ~ normal(cov_GPL1(M, a, 1, 0), 1); a ~ flat()", {}, "nothing takes one here"),
        ("y ~ normal(k[g, t], 1); k[g, t] ~ multi_normal(0, M)", {}, "over the labels of one index"),
        ("y ~ normal(e[g], 1); e[g] ~ ar1(0.5, 1)", {}, "have no order in time"),
        (SERIES + "e[t] ~ ar1(0.5, 1)", {"t": ["1", "2", "3?"]}, r"label '3\?' is no whole number or date"),
        (SERIES + "e[t] ~ ar1(1, 1)", {}, "strictly between -1 and 1"),
        (SERIES + "e[t] ~ random_walk(1, order=3)", {}, "must be 1 or 2"),
        (SERIES + "e[t] ~ random_walk(1, order=2)", {"t": [1, 1, 2]}, "needs 3 times or more"),
        (SERIES + "e[t] ~ random_walk(x)", {}, "the same all along the last index"),
        (SERIES + "e[t] ~ random_walk(1); e[1] ~ normal(0, 1)", {}, "no element can have one of its own"),
        (SERIES + "e[t] ~ truncated(random_walk(1), lower=0)", {}, "random_walk"),
        ("y ~ normal(0, e[t]); e[t] ~ ar1(0.5, 1)", {}, "Put a link around it"),
        ("y ~ normal(e, 1); e ~ random_walk(1)", {}, "'e' is one number"),
        ("y ~ ar1(rho, 1); rho ~ flat()", {}, "a prior for an effect"),
        (PROCESS + 'f ~ gp(x, 1, 1, kernel="matern23")', {}, "Did you mean 'matern"),
        (PROCESS + "f ~ gp(x/b, 1, 1); b ~ exponential(1)", {}, "'b' is a parameter"),
        (PROCESS + "f ~ gp(x, 1, t)", {}, "varies with 't'"),
        (PROCESS + "f ~ gp(log(t - 1), 1, 1)", {}, "no finite input in row 0"),
        (PROCESS + "f ~ gp(f, 1, 1)", {}, "depends on itself"),
        ("y ~ normal(f[g], 1); f ~ gp(x, 1, 1)", {}, "takes no index"),
        (PROCESS + "f ~ gp(c(x, x^2, x^3), 1, 1)", {"y": np.zeros(4000), "x": np.arange(4000)}, "too large for memory"),
    ],
)
def test_a_slip_is_an_error_that_names_its_cause(text, changes, words):
    with pytest.raises((qp.ModelError, qp.DataError), match=words):
        qp.quap(text, DATA | changes)


@pytest.mark.parametrize(
    ("text", "changes", "new", "words"),
    [
        (MAP, {}, {"g": ["d"]}, "'d' in row 0, which was not in 'W'"),
        (SERIES + "e[t] ~ ar1(0.5, 1)", {}, {"t": ["May"]}, "no whole number of steps"),
        ("y ~ multi_normal(a, M); a ~ flat()", {"M": np.diag([1, 2, 3])}, {"x": [1]}, "depends on its place in 'M'"),
    ],
)
def test_a_new_row_needs_a_place(text, changes, new, words):
    fit = qp.quap(text, DATA | changes)
    with pytest.raises(qp.DataError, match=words):
        qp.sim(fit, new)


def test_two_free_trends_are_not_identified():
    text = "y ~ normal(e[t] + w[t], 1); e[t] ~ random_walk(1, order=2); w[t] ~ random_walk(2, order=2)"
    with pytest.raises(qp.FitError, match="trend of 'e' and 'w' has a flat prior"):
        qp.quap(text, DATA)
