"""The density of a model with gaps, against one written by hand, and the gaps that are refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.arrays import quietly
from quappy.fit.inputs import inputs_of

NAN = np.nan
DATA = pd.DataFrame(
    {
        "y": [1.0, 2.5, 0.3, NAN, 1.7, 0.9],
        "x": [0.5, NAN, 1.5, 2.0, NAN, 0.7],
        "z": [1.0, 0.2, NAN, 0.4, NAN, 0.8],
        "c": [1, NAN, 0, NAN, 1, NAN],
        "k": [1, 2, NAN, 0, NAN, 1],
        "n": [2, 3, 1, 2, 3, 2],
        "g": ["u", None, "v", "w", "u", None],
        "h": [0, 0, 0, 1, 1, 1],
    },
    index=list("pqrstu"),
)
normal = stats.norm.logpdf


@quietly
def log_density(text, values, data=DATA):
    """Parameters that the text gives no prior have a flat one."""
    stems = {name.partition("[")[0] for name in values if "_impute" not in name}
    inputs, _ = inputs_of(f"{text}; c({', '.join(sorted(stems))}) ~ flat()", data, missing="impute")
    names = inputs.model.layout.names
    assert set(names) == set(values)
    return inputs.problem().objective.log_density(np.array([[values[name] for name in names]]))[0]


X_GAPS = {"x_impute[q]": 0.9, "x_impute[t]": 1.2}
X = DATA.x.fillna({"q": 0.9, "t": 1.2})


def test_amounts_in_two_columns_and_an_outcome_that_is_left_out():
    values = {"a": 0.3, "b": -0.6, **X_GAPS, "z_impute[r]": 0.1, "z_impute[t]": -0.4}
    z = DATA.z.fillna({"r": 0.1, "t": -0.4})
    text = "y ~ normal(a*x + b*x*z, 1); x ~ lognormal(a, 2); z ~ normal(b*x, 3)"
    expected = np.nansum(normal(DATA.y, 0.3 * X - 0.6 * X * z)) + normal(z, -0.6 * X, 3).sum()
    assert_allclose(log_density(text, values), expected + stats.lognorm.logpdf(X, 2, scale=np.exp(0.3)).sum())


def test_a_likelihood_of_the_logarithm_has_its_jacobian_on_the_gaps():
    expected = np.nansum(normal(DATA.y, 0.3 * X)) + normal(np.log(X), 0.3).sum() - np.log(0.9 * 1.2)
    assert_allclose(log_density("y ~ normal(a*x, 1); log(x) ~ normal(a, 1)", {"a": 0.3, **X_GAPS}), expected)


def test_summaries_are_of_the_observed_values():
    scaled = (X - DATA.x.mean()) / DATA.x.std()
    expected = np.nansum(normal(DATA.y, 0.3 * scaled)) + normal(scaled, 0.3).sum() - 2 * np.log(DATA.x.std())
    text = "y ~ normal(a*s, 1); s ~ normal(a, 1); s = standardize(x)"
    assert_allclose(log_density(text, {"a": 0.3, **X_GAPS}), expected)


def summed(row_density, column, values):
    rows = DATA.assign(x=X).itertuples()
    return sum(
        special.logsumexp(
            [row_density(row, v) for v in (values if pd.isna(getattr(row, column)) else [getattr(row, column)])]
        )
        for row in rows
    )


def outcome(row, mean):
    return 0.0 if np.isnan(row.y) else normal(row.y, mean)


def test_a_binary_gap_beside_an_amount():
    text = "y ~ normal(a*c + x, 1); x ~ normal(b*c, 1); c ~ bernoulli(inv_logit(b))"

    def row_density(row, c):
        return outcome(row, 0.3 * c + row.x) + normal(row.x, -0.6 * c) + stats.bernoulli.logpmf(c, special.expit(-0.6))

    assert_allclose(log_density(text, {"a": 0.3, "b": -0.6, **X_GAPS}), summed(row_density, "c", [0, 1]))


def test_a_count_is_summed_up_to_its_own_row_s_trials():
    def row_density(row, k):
        return outcome(row, 0.3 * k) + stats.binom.logpmf(k, row.n, special.expit(0.3))

    text = "y ~ normal(a*k, 1); k ~ binomial(n, inv_logit(a))"
    assert_allclose(log_density(text, {"a": 0.3}), summed(row_density, "k", range(4)))


def test_a_category_as_an_index_and_in_a_comparison():
    effects = {"u": 0.2, "v": -0.5, "w": 1.0}
    log_chances = dict(zip("uvw", special.log_softmax([0, 0.3, 1]), strict=True))

    def row_density(row, g):
        return outcome(row, effects[g] + (g == "v")) + log_chances[g]

    text = 'y ~ normal(e[g] + (g == "v"), 1); g ~ categorical(softmax(0, a, 1))'
    values = {"a": 0.3} | {f"e[{label}]": value for label, value in effects.items()}
    assert_allclose(log_density(text, values), summed(row_density, "g", "uvw"))


def test_two_gaps_in_a_row_are_summed_together():
    data = pd.DataFrame({"y": [1.0, 2, 3], "c": [NAN, NAN, 1], "d": [NAN, 0, 1]})
    p = special.expit(0.3)

    def joint(y, c, d):
        return stats.norm.pdf(y, c + 2 * c * d) * stats.bernoulli.pmf(c, p) * stats.bernoulli.pmf(d, p / (1 + c))

    rows = [sum(joint(1, c, d) for c in (0, 1) for d in (0, 1)), joint(2, 0, 0) + joint(2, 1, 0), joint(3, 1, 1)]
    text = (
        "y ~ normal(c + 2*c*d + 0.001*(a - 0.3), 1); c ~ bernoulli(inv_logit(a)); d ~ bernoulli(inv_logit(a)/(1 + c))"
    )
    assert_allclose(log_density(text, {"a": 0.3}, data), np.log(rows).sum())


def test_each_gap_has_the_bounds_of_its_own_row_s_likelihood():
    text = "y ~ normal(a*x, 1); a ~ flat(); "
    text += "x | h == 0 ~ normal(a, 1); x | h == 1 ~ truncated(normal(a, 1), lower=0, upper=n)"
    constraints = inputs_of(text, DATA, missing="impute")[0].model.constraints
    assert constraints.lower[1:].tolist() == [-np.inf, 0]
    assert constraints.upper[1:].tolist() == [np.inf, 3]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y ~ normal(a*x, 1)", "not a column with a likelihood of its own"),
        ("y ~ normal(a*k, 1); k ~ poisson(exp(a))", "no upper limit"),
        ("y ~ normal(a*(x > 1), 1); x ~ normal(a, 1)", "enters a condition"),
        ("y ~ normal(a + bspline(x, knots=2) @ w, 1); x ~ normal(a, 1); w ~ flat()", "a spline"),
        ("y ~ normal(a*x, 1); x^2 ~ normal(a, 1)", "of a formula"),
        ("y ~ normal(a*x, 1); x | h == 0 ~ normal(a, 1)", "leaves out row 't'"),
        ("y | c == 1 ~ normal(a, 1); c ~ bernoulli(inv_logit(a))", "chooses the rows"),
        ("y ~ weighted(normal(a, 1), x); x ~ lognormal(a, 1)", "must be known"),
        ("y ~ normal(a*x, 1); x ~ censored(normal(a, 1), right=h)", "its own likelihood is censored"),
        ("y ~ normal(a*x + x_impute, 1); x ~ normal(a, 1); x_impute ~ flat()", "is taken"),
        ("y ~ normal(a*k, 1); k ~ binomial(100, inv_logit(a))", "can be filled in 101 ways"),
        ("y ~ normal(a + e[k], 1); k ~ binomial(n, inv_logit(a)); e ~ flat()", "could be 3, but no row has that value"),
        ("y ~ normal(a*x, 1); x ~ beta(exp(a), 1)", "'x' is 1.5 in row 'r'"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(qp.DataError, match=reason):
        qp.quap(f"{text}; a ~ normal(0, 1)", DATA, missing="impute")


@pytest.mark.parametrize(("value", "complaint"), [("n/a", "the text 'n/a'"), (np.inf, "the value inf")])
def test_junk_is_no_gap(value, complaint):
    with pytest.raises(qp.DataError, match=complaint):
        qp.quap("y ~ normal(a, 1); a ~ flat()", {"y": [1, None, value]}, missing="impute")


def test_gaps_in_rows_with_one_label_cannot_be_named():
    with pytest.raises(qp.DataError, match="reset_index"):
        qp.quap("y ~ normal(a*x, 1); x ~ normal(a, 1); a ~ flat()", DATA.set_axis([0] * 6), missing="impute")


@pytest.mark.parametrize(("more", "would_work"), [("; x ~ normal(a, 1)", True), ("", False)])
def test_the_default_points_to_imputation_only_where_it_would_work(more, would_work):
    with pytest.raises(qp.DataError, match="missing value") as caught:
        qp.quap(f"y ~ normal(a*x, 1); a ~ flat(){more}", DATA)
    assert ('"impute"' in str(caught.value)) == would_work


def test_a_known_distribution_serves_only_for_gaps():
    text = "y ~ normal(a*x, 1); x ~ normal(0, 1)"
    expected = np.nansum(normal(DATA.y, 0.3 * X)) + normal(X).sum()
    assert_allclose(log_density(text, {"a": 0.3, **X_GAPS}), expected)
    with pytest.raises(qp.ModelError, match="has no parameter in it"):
        log_density(text, {"a": 0.3}, DATA.assign(x=X))


def test_a_value_that_takes_an_argument_out_of_its_domain_has_no_share_in_the_sum():
    data = {"k": [0, 1], "c": [NAN, 0]}
    expected = np.log(0.5 * stats.poisson.pmf([0, 1], 0.3)).sum()
    assert_allclose(log_density("k ~ poisson(a - c); c ~ bernoulli(0.5)", {"a": 0.3}, data), expected)


def test_gaps_in_an_outcome_with_a_covariance_over_the_rows():
    covariance = 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
    x, seen, z = np.array([1, 2, np.nan, 4, 2]), [0, 1, 3, 4], np.arange(5.0)
    model, constants = "x ~ multi_normal(a, K); a ~ flat()", {"K": covariance}
    weights = np.linalg.solve(covariance[np.ix_(seen, seen)], np.ones(4))
    mean = weights @ x[seen] / weights.sum()
    left_out = qp.quap(model, {"x": x}, constants=constants, missing="impute")
    assert left_out.coef.to_dict() == pytest.approx({"a": mean})
    # A reader that says next to nothing leaves the gap at its kriged value.
    read = qp.quap(model + "; z ~ normal(x, 1e4)", {"x": x, "z": z}, constants=constants, missing="impute")
    kriged = mean + covariance[2, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], x[seen] - mean)
    assert read.coef["x_impute[2]"] == pytest.approx(kriged, abs=1e-3)
