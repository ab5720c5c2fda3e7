import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.interpolate import BSpline

import quappy as qp

PRIORS = "; c(a, b) ~ normal(0, 1); s ~ exponential(1)"


def column(post, name):
    return post[name].to_numpy()[:, None]


@pytest.mark.parametrize("kind", KINDS)
def test_link_is_the_formula_at_each_draw(kind):
    x = posterior(kind)
    post = qp.extract_samples(x, 40)
    expected = column(post, "e[c]" if kind == "nested" else "a") + column(post, "b") * [-1, 2]
    assert_allclose(qp.link(x, {"x": [-1, 2], "g": "c"}, n=40), expected)


@pytest.mark.parametrize("function", [qp.link, qp.sim, qp.predict, qp.probs, qp.log_lik, qp.WAIC, qp.PSIS])
def test_what_has_no_model_says_so(function):
    with pytest.raises(qp.QuappyError, match=f"{function.__name__} needs a model with data"):
        function(posterior("function"))
    with pytest.raises(qp.QuappyError, match="needs a posterior, not a DataFrame"):
        function(data())


def test_summaries_are_those_of_the_fitted_rows():
    post, x = qp.extract_samples(fitted("counts"), 30), data().x
    expected = np.exp(column(post, "a[b]") + column(post, "b") * (5 - x.mean()) / x.std())
    assert_allclose(qp.link(fitted("counts"), {"x": [5], "g": ["b"]}, n=30), expected)


def test_knots_are_those_of_the_fitted_rows():
    fit, knots = fitted("spline"), np.pad(np.quantile(data().x, [0, 1 / 3, 2 / 3, 1]), 3, "edge")
    curves = BSpline(knots, qp.draws(fit, "w", 30).T, 3)([0.1, 0.7]).T
    assert_allclose(qp.link(fit, {"x": [0.1, 0.7], "t": 0}, n=30), qp.draws(fit, "a", 30)[:, None] + curves)


def test_a_matrix_is_matched_by_column_name():
    fit = qp.quap("y ~ normal(X @ w, 1); w ~ normal(0, 1)", {"y": data().y, "X": data()[["x", "t"]]})
    post = qp.extract_samples(fit, 20)
    mu = qp.link(fit, {"X": pd.DataFrame({"t": [2], "x": [3]})}, n=20)
    assert_allclose(mu, 2 * column(post, "w[t]") + 3 * column(post, "w[x]"))


def test_two_way_labels_pick_their_element():
    fit = fitted("two_way")
    got = qp.link(fit, {"g": ["f", "a"], "h": [3.0, 7.0], "x": 0}, n=20)
    assert_allclose(got, qp.extract_samples(fit, 20)[["a[f,3]", "a[a,7]"]])


def test_var_names_definitions_outcomes_and_parameters():
    fit = fitted("non_centred")
    post = qp.extract_samples(fit, 20)
    got = qp.link(fit, {"g": ["d"], "x": 1}, var=["e", "y", "z", "s"], n=20)
    assert_allclose(got["e"][:, 0], post["a"] + post["z[d]"] * post["s"])
    assert_allclose(got["y"] - got["e"], column(post, "b"))
    assert_allclose(np.hstack([got["z"], got["s"]]), post[["z[d]", "s"]])
    assert list(qp.link(fit, var=("e",), n=2)) == ["e"]


@pytest.mark.parametrize("var", [None, "share*n", "( share * n )"])
def test_an_expression_outcome_is_the_default_though_it_shares_a_column_with_its_arguments(var):
    post = qp.extract_samples(fitted("shares"), 20)
    assert_allclose(qp.link(fitted("shares"), {"x": [1]}, var=var, n=20)[:, 0], special.expit(post.a + post.b))


def test_each_component_of_a_multivariate_outcome_has_its_own_mean():
    fit = fitted("bivariate")
    assert_allclose(qp.link(fit, {"x": [2]}, var="y", n=20)[:, 0], 2 * qp.draws(fit, "b", 20))
    with pytest.raises(qp.ModelError, match=r"outcomes 'm' and 'y'\.\nChoose one with var="):
        qp.link(fit)


def test_scalars_and_constants_are_remembered_and_can_be_replaced():
    model = 'y/unit ~ normal(a + b*(x - centre)*(site == "north"), s)' + PRIORS
    fit = qp.quap(model, {**data(), "centre": 2, "site": "north"}, constants={"unit": 10})
    post = qp.extract_samples(fit, 20)
    assert_allclose(qp.link(fit, pd.DataFrame({"x": [3]}), n=20)[:, 0], post.a + post.b)
    assert_allclose(qp.link(fit, {"x": [3], "centre": 3}, n=20)[:, 0], post.a)
    assert_allclose(qp.log_lik(fit, data()[["x", "y"]], n=20), qp.log_lik(fit, n=20))


def test_a_column_named_like_a_parameter_is_ignored_with_a_warning():
    with pytest.warns(qp.QuappyWarning, match="'b' and 'mu' is ignored"):
        got = qp.link(fitted("line"), {"x": [1], "b": 0, "mu": [5]})
    assert_array_equal(got, qp.link(fitted("line"), {"x": [1]}))


@pytest.mark.parametrize(
    ("mean", "t"), [("a*t^b", -1), ("a + b/t", 0), ("a*b/t", 0), ("a + b*log(t)", -1), ("log(exp(a)*t) + b", -1)]
)
@pytest.mark.parametrize("function", [qp.link, qp.sim, qp.predict, qp.log_lik])
def test_an_undefined_formula_on_new_rows_is_an_error(function, mean, t):
    before = qp.prior(f"y ~ normal({mean}, s)" + PRIORS, data())
    with pytest.raises(qp.DataError, match="in row 1"):
        function(before, {"t": [1, t], "y": 0})


def test_an_undefined_definition_is_an_error_unless_ifelse_passes_it_over():
    fit = qp.quap("y ~ normal(ifelse(x > 0, power, a), s); power = exp(b*log(x))" + PRIORS, data())
    assert_allclose(qp.link(fit, {"x": [-1, 1]}, n=9), np.column_stack([qp.draws(fit, "a", 9), np.ones(9)]))
    with pytest.raises(qp.DataError, match="row 0"):
        qp.link(fit, {"x": [-1]}, var="power")


@pytest.mark.parametrize("function", [qp.link, qp.sim, qp.predict, qp.log_lik])
def test_an_argument_that_leaves_its_domain_on_new_rows_is_an_error(function):
    fit = qp.quap("k ~ poisson(a + b*x); a ~ normal(4, 1); b ~ normal(0, 0.2)", data())
    with pytest.raises(qp.DataError, match=r"'lambda' must be 0 or more, but for some draws it is -.* in row 1"):
        function(fit, {"x": [0, -50], "k": 1})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("line", {"var": "muu"}, "Did you mean 'mu'"),
        ("line", {"var": 3}, "var must be a name or a list"),
        ("line", {"var": [["mu"]]}, "var must be a name or a list"),
        ("line", {"n": 0}, "n must be a whole number"),
        ("line", {"n": np.inf}, "n must be a whole number"),
        ("line", {"n": "10"}, "n must be a whole number"),
        ("line", {"seed": -1}, "seed must be"),
        ("line", {"data": {"X": [1]}}, "no column 'x'"),
        ("line", {"data": {"x": [1, None]}}, "missing value in row 1"),
        ("counts", {"data": {"x": 1, "g": ["z"]}}, "'g' has the label 'z' in row 0"),
        ("spline", {"var": "w"}, "No single column says which element of 'w'"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(qp.QuappyError, match=message):
        qp.link(fitted(name), **options)


def test_what_has_no_one_value_for_a_row_is_refused():
    model = "colour ~ categorical(p); p = softmax(0, d[g], b); d[i] = 2*a[i]; c(a, b) ~ normal(0, 1)"
    fit = qp.quap(model, data())
    for var, message in {None: "no single linear model", "p": "several values", "d": "No single column"}.items():
        with pytest.raises(qp.ModelError, match=message):
            qp.link(fit, var=var)


def test_a_misspelt_label_does_not_count_as_all_the_others():
    fit = qp.quap('y ~ normal(a + b*(colour == "red"), s)' + PRIORS, data())
    with pytest.raises(qp.DataError, match="Did you mean 'red'"):
        qp.link(fit, {"colour": ["blue", "Red"]})


def test_ordered_probabilities():
    fit = fitted("ordered")
    below = special.expit(qp.draws(fit, "cut", 30)[:, None] - qp.draws(fit, "b", 30)[:, None, None] * [[0], [2]])
    assert_allclose(qp.probs(fit, {"x": [0, 2]}, n=30), np.diff(below, prepend=0, append=1))
    assert_allclose(qp.probs(fit, {"x": [0, 2]}, n=30, cumulative=True)[..., :3], below)
    with pytest.raises(qp.ModelError, match="'y' has no categories"):
        qp.probs(fitted("line"))


def test_categories_follow_label_order():
    fit = qp.quap("colour ~ categorical(softmax(0, a*x, b)); c(a, b) ~ normal(0, 1)", data())
    post = {"a": 1, "b": -30}
    assert_allclose(qp.probs(fit, {"x": [2]}, post=post), [[special.softmax([0, 2, -30])]])
    assert qp.sim(fit, {"x": [-40, 40]}, post=post).tolist() == [["blue", "green"]]


class TestPost:
    def test_all_its_draws_are_used_and_only_the_elements_that_are_needed(self):
        post = pd.DataFrame({"b": np.arange(1500), "a": 1, "note": "mine"})
        assert_array_equal(qp.link(fitted("line"), {"x": [2]}, post=post)[:, 0], 1 + 2 * np.arange(1500))

    def test_a_series_is_one_draw(self):
        coef = fitted("line").coef
        assert_allclose(qp.link(fitted("line"), {"x": [1]}, post=coef), [[coef.a + coef.b]])

    def test_a_posterior_gives_its_own_draws(self):
        assert_array_equal(qp.link(fitted("line"), post=posterior("prior"), n=7), qp.link(posterior("prior"), n=7))

    def test_whole_vectors_are_read_as_draws_gives_them(self):
        fit, new = fitted("bivariate"), {"x": [1]}
        post = {name: qp.draws(fit, name, 25) for name in ("a", "b", "Rho", "tau")}
        assert_array_equal(
            qp.sim(fit, new, var="y", post=post, seed=1),
            qp.sim(fit, new, var="y", seed=1, post=qp.extract_samples(fit, 25)),
        )

    def test_one_column_or_number_stands_for_every_element(self):
        fit = fitted("counts")
        assert_array_equal(qp.link(fit, post=qp.extract_samples(fit, 6).assign(a=0, b=0)), np.ones((6, 60)))
        assert_array_equal(qp.link(fit, post={"a": 0, "b": [0, 0]}), np.ones((2, 60)))

    @pytest.mark.parametrize(
        ("name", "post", "message"),
        [
            ("line", np.ones((5, 3)), "must be a DataFrame of draws"),
            ("line", {"a": 1, "sigma": 1}, "no draws of 'b'"),
            ("line", {"a": [1, np.nan], "b": 1, "sigma": 1}, "'a' that are missing or infinite"),
            ("line", {"a": [1, 2], "b": [1, 2, 3], "sigma": 1}, "differ in number"),
            ("line", {"a": "1", "b": 1, "sigma": 1}, "For 'a', post needs numbers"),
            ("line", {"a": 1, "b": 1, "sigma": -1}, "'sigma' that are outside its bounds"),
            ("line", pd.DataFrame([[1, 1, 1, 1]], columns=["a", "b", "sigma", "a"]), "two columns named 'a'"),
            ("line", pd.DataFrame(columns=["a", "b", "sigma"], dtype=float), "no values"),
            ("counts", {"a": np.ones((6, 12)), "b": 1}, "draws on the first axis"),
            ("ordered", {"b": 1, "cut": [0, 2, 1]}, "not in rising order"),
        ],
    )
    def test_refusals(self, name, post, message):
        with pytest.raises(qp.DataError, match=message):
            qp.sim(fitted(name), post=post)


def test_terms_that_cancel():
    assert_array_equal(qp.draws(fitted("line"), "b - b", 3), [0, 0, 0])


def test_a_covariance_matrix_is_refused_as_what_it_is():
    text = "y ~ normal(k[g], 1); k[g] ~ multi_normal(0, K); K = cov_GPL2(D, s, 1, 0.01); s ~ exponential(1)"
    before = qp.prior(text, {"g": [1, 2]}, constants={"D": 1 - np.eye(2)})
    with pytest.raises(qp.ModelError, match="'K' is a covariance matrix"):
        qp.link(before, var="K")
