"""Faults that show only when a model meets the values of its data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quappy as qp

DATA = {"y": [1.2, 0.4, 2.2, 1.9], "x": [1, 2, 3, 4], "g": list("uuvv"), "h": [1, 2, 1, 2], "X": np.eye(4)[:, :2]}
GROUPS = "y ~ normal(a[g], 1); "


@pytest.mark.parametrize(
    ("text", "changes", "words"),
    [
        ("h ~ ordered_logistic(0, cut); y ~ normal(cut[g], 1); cut ~ normal(0, 1)", {}, "'g' gives it the label 'u'"),
        ("y ~ normal(X @ w + w[g], 1); w ~ normal(0, 1)", {}, "labels of 'w' are 1 and 2"),
        ("y ~ normal(X @ w + Z @ w, 1); w ~ normal(0, 1)", {"Z": np.eye(4)}, "whose columns differ"),
        (GROUPS + "a[g] ~ normal(x, 1)", {}, "differs between row 0 and row 1"),
        (
            GROUPS + "a[g] ~ normal(x, 1)",
            {"x": [1, 1, 2, 2], "g": pd.Categorical([*"uuvv"], [*"uvw"])},
            "which no row has",
        ),
        ("y ~ normal(X @ w, 1); w ~ normal(x, 1)", {}, "no column says which rows"),
        (GROUPS + 'a["u"] ~ normal(0, 1)', {}, r"no prior for 'a\[v\]'"),
        ("y ~ normal(0, s); s ~ uniform(-2, -1)", {}, "its prior rules out"),
        ("y ~ normal(a, 1); a ~ uniform(2, 1)", {}, "must be below the upper"),
        ("y ~ normal(b*log(x - 1), 1); b ~ flat()", {}, "gives -inf in row 0"),
        ("y ~ normal(b/(x - 1), 1); b ~ flat()", {}, "gives inf in row 0"),
        ("y ~ normal(b*mean(log(x - 1)), 1); b ~ flat()", {}, "summarises the value -inf"),
        ('y ~ normal(b*(g == "w"), 1); b ~ flat()', {}, "never has the label 'w'"),
        ("y ~ normal(bspline(h) @ w, 1); w ~ normal(0, 1)", {"h": [2] * 4}, "a column that varies"),
        ("g ~ ordered_logistic(0, cut); cut ~ normal(0, 1)", {}, "no stated order"),
        ("x ~ categorical(softmax(0, a)); a ~ normal(0, 1)", {}, "number of categories of 'x' is 4"),
        ("y ~ normal(a[g, h] + a[g, 1], 1); a ~ normal(0, 1)", dict.fromkeys("ygh", range(3000)), "9,000,000 elements"),
    ],
)
def test_refusal(text, changes, words):
    with pytest.raises(qp.QuappyError, match=words):
        qp.quap(text, DATA | changes)


def test_a_prior_may_use_a_column_that_is_constant_within_labels():
    fit = qp.quap(GROUPS + "a[g] ~ normal(x, 1)", DATA | {"x": [5, 5, -4, -4]})
    assert_allclose(fit.coef, [(1.6 + 5) / 3, (4.1 - 4) / 3])


def test_a_category_that_was_never_seen_keeps_its_score():
    fit = qp.quap("h ~ categorical(softmax(0, a, b)); c(a, b) ~ normal(0, 1)", DATA)
    assert fit.coef["b"] < -0.5 < fit.coef["a"]


def test_ifelse_passes_over_rows_where_a_branch_is_undefined():
    fit = qp.quap("y ~ normal(ifelse(x > 1, b*log(x - 1), 0), 1); b ~ flat()", DATA)
    logs = np.log([2, 3])
    assert fit.coef["b"] == pytest.approx(logs @ [2.2, 1.9] / (logs @ logs))


def test_a_long_chain_of_summaries():
    chain = "".join(f"x{i + 1} = x{i} - mean(x{i}) + 1\n" for i in range(1000))
    fit = qp.quap(f"x0 = x\n{chain}y ~ normal(b*x1000, 1); b ~ flat()", DATA)
    shifted = np.arange(4) - 0.5
    assert fit.coef["b"] == pytest.approx(shifted @ DATA["y"] / (shifted @ shifted))
