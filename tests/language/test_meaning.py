"""Each form of the language, against the same thing written in NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp

x = np.array([0.2, 0.9, 0.4, 0.7, 0.55, 0.1, 0.3, 0.8])
y = np.array([1.2, 3.1, 1.9, 2.2, 2.6, 0.7, 1.1, 3.3])
k = np.array([0, 1, 1, 0, 1, 0, 0, 1])
g = np.array(list("vuvuvuvv"))
h = np.array([10, 2, 2, 10, 10, 2, 2, 10])
DATA = {"x": x, "y": y, "k": k, "g": g, "h": h, "r": [1, 2, 3, 1, 2, 3, 2, 2], "any column": x}
PRIORS = "; c(a, b) ~ normal(0, 2)"


def fit(model, data=None, **options):
    return qp.quap(model, DATA | (data or {}), method="laplace", **options)


def assert_ridge(result, columns, outcome=y, prior_sd=2.0, prior_mean=0.0):
    """The closed form of a regression with unit noise. `columns` maps each element, in order, to its predictor."""
    design = np.column_stack([np.broadcast_to(column, len(outcome)) for column in columns.values()]).astype(float)
    precision = np.broadcast_to(1 / np.square(prior_sd), len(columns))
    covariance = np.linalg.inv(design.T @ design + np.diag(precision))
    assert list(result.coef.index) == list(columns)
    assert_allclose(result.coef, covariance @ (design.T @ outcome + precision * prior_mean), atol=1e-6)
    assert_allclose(result.vcov, covariance, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        "y ~ normal(mu, 1); mu = a + b*x" + PRIORS,
        "y ~ normal(mu, 1); mu <- a + b*x" + PRIORS,
        "y ~ normal(mu, 1); mu ~ a + b*x" + PRIORS,
        "a <- dnorm(0, 2), mu = a + slope, b = normal(0, 2), y <- dnorm(mu), slope = b*x",
        "y ~ dnorm(sd=1, a + b*x)" + PRIORS,
        "y ~ normal(sigma=1L, mu=as.vector(a + I(b*x)))" + PRIORS,
        "y ~ normal(a + b*`any column`, TRUE)" + PRIORS,
        "y ~ normal(k, 1); k = a + b*x" + PRIORS,
        "y ~ normal(a + b*x, 1); c(a, b) ~ normal(0, width); width = 2",
        "y ~ normal(a - -x/2*b*2, 1)" + PRIORS,
    ],
)
def test_ways_to_write_a_line(model):
    assert_ridge(fit(model), {"a": 1, "b": x})


@pytest.mark.parametrize("name", ["lambda", "c", "T", "gamma", "mean", "pi", "list", "b.x", "μ", "`my slope`", "exp"])
def test_names(name):
    assert_ridge(fit(f"y ~ normal({name}*x, 1); {name} ~ normal(0, 2)"), {name.strip("`"): x})


IN_NUMPY = ["exp", "log", "log2", "log10", "log1p", "expm1", "sqrt", "sin", "cos", "tan", "tanh"]
EXPRESSIONS = {
    **{f"{name}(x)": getattr(np, name)(x) for name in IN_NUMPY},
    "abs(x - 0.5)": abs(x - 0.5),
    "lgamma(x)": special.gammaln(x),
    "logit(x)": special.logit(x),
    "inv_logit(x)": special.expit(x),
    "logistic(x)": special.expit(x),
    "log(x, base=3)": np.log(x) / np.log(3),
    "pnorm(x)": stats.norm.cdf(x),
    "pnorm(x, sd=2, 1)": stats.norm.cdf(x, 1, 2),
    "pmin(x, 0.5, y/4)": np.minimum(np.minimum(x, 0.5), y / 4),
    "pmax(x, 0.5)": np.maximum(x, 0.5),
    "pi*+x": np.pi * x,
    "-x^2": -(x**2),
    "2**-x^2": 2 ** -(x**2),
    "1/x/y*k": 1 / x / y * k,
    "ifelse(k, log(k + x - x*k), 1e-3)": np.where(k, 0, 1e-3),
    "ifelse(no=x, test=k > 0, yes=1/k)": np.where(k, 1, x),
    'g == "u"': g == "u",
    '"u" != g': g != "u",
    'h == "10"': h == 10,
    "x < 0.4 | x >= 0.8": (x < 0.4) | (x >= 0.8),
    "x <= 0.4 & !(h == 2)": (x <= 0.4) & (h != 2),
    "x > 0.4 & h != 2": (x > 0.4) & (h != 2),
    "x - mean(x, na.rm=T)": x - x.mean(),
    "x/sd(x)": x / x.std(ddof=1),
    "median(x) + min(y) + max(x*y)": np.median(x) + y.min() + (x * y).max(),
    "standardize(log(x))": stats.zscore(np.log(x), ddof=1),
    "normalize(x)": (x - 0.1) / 0.8,
    "mean(x - mean(x) + 1)": 1,
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_functions(expression):
    result = fit(f"y ~ normal(a + b*({expression}), 1)" + PRIORS)
    assert_ridge(result, {"a": 1, "b": EXPRESSIONS[expression]})


@pytest.mark.parametrize(
    ("link", "inverse"),
    [
        ("log", np.exp),
        ("logit", special.expit),
        ("probit", special.ndtr),
        ("cloglog", lambda eta: 1 - np.exp(-np.exp(eta))),
        ("exp", np.log),
    ],
)
def test_links(link, inverse):
    result = fit(f"x ~ normal(mu, 0.1); {link}(mu) = a; a ~ normal(1, 1e4)")
    assert inverse(result.coef["a"]) == pytest.approx(x.mean(), abs=1e-5)


def test_several_likelihoods():
    expected = ({"a": 1}, np.concatenate([y, x]))
    assert_ridge(fit("y ~ normal(a, 1); x ~ normal(a, 1); a ~ normal(0, 2)"), *expected)
    assert_ridge(fit("c(y, x) ~ normal(a, 1); a ~ normal(0, 2)"), *expected)


def test_an_outcome_that_is_an_expression_has_no_jacobian():
    result = fit("log(y) ~ normal(a, 1); a ~ flat()")
    assert result.log_posterior == pytest.approx(stats.norm.logpdf(np.log(y), np.log(y).mean()).sum())


def test_a_count_that_is_whole_but_for_rounding():
    result = qp.quap("(share*N) ~ binomial(N, p); p ~ uniform(0, 1)", {"share": [0.07, 0.29], "N": 100})
    assert result.coef["p"] == pytest.approx(0.18, abs=1e-5)


def test_flat_priors():
    expected = {"a": 1, "b": x}
    assert_ridge(fit("y ~ normal(a + b*x, 1); c(a, b) ~ flat()"), expected, prior_sd=np.inf)
    assert_ridge(fit("y ~ normal(a + b*x, 1); a ~ flat()", start={"b": 0}), expected, prior_sd=np.inf)


u, v = g == "u", g == "v"
INDEXED = {
    "a[g]": {"a[u]": u, "a[v]": v},
    "a[h]*x": {"a[2]": (h == 2) * x, "a[10]": (h == 10) * x},
    "a[h, g]": {f"a[{i},{j}]": (h == i) & (g == j) for i in (2, 10) for j in "uv"},
    "a[g, 3]": {"a[u,3]": u, "a[v,3]": v},
    "a[2]*x + a[1]": {"a[1]": 1, "a[2]": x},
    'a[g] + a["u"]*x': {"a[u]": u + x * 1, "a[v]": v},
    "a[k] - a[r]": {f"a[{i}]": (k == i) * 1 - (np.array(DATA["r"]) == i) for i in range(4)},
}


@pytest.mark.parametrize("predictor", INDEXED)
def test_indices(predictor):
    assert_ridge(fit(f"y ~ normal({predictor}, 1); a ~ normal(0, 2)"), INDEXED[predictor])


def test_an_index_under_another_name():
    assert_ridge(fit("y ~ normal(a[j], 1); j = k; a[j] ~ normal(0, 2)"), {"a[0]": k == 0, "a[1]": k == 1})


@pytest.mark.parametrize("prior", ["a", "a[g]", "a[j]"])
def test_a_prior_for_one_element_overrides_that_for_all(prior):
    result = fit(f'y ~ normal(a[g], 1); a["v"] ~ normal(5, 0.5); {prior} ~ normal(0, 2)')
    assert_ridge(result, {"a[u]": u, "a[v]": v}, prior_sd=np.array([2, 0.5]), prior_mean=np.array([0, 5]))


def test_a_prior_may_use_what_is_constant_within_a_label():
    result = fit("y ~ normal(a[h], 1); a[h] ~ normal(h + mean(y), 2)")
    assert_ridge(result, {"a[2]": h == 2, "a[10]": h == 10}, prior_mean=np.array([2, 10]) + y.mean())


@pytest.mark.parametrize("product", ["X @ w", "X %*% w", "2*X@w/2", "as.vector(X %*% w)"])
def test_matrix_products(product):
    model = f"y ~ normal({product}, 1); w ~ normal(0, 2)"
    assert_ridge(fit(model, {"X": np.column_stack([x, k])}), {"w[1]": x, "w[2]": k})
    assert_ridge(fit(model, {"X": pd.DataFrame({"z": x, "b": k})}), {"w[z]": x, "w[b]": k})


def test_splines():
    hats = {f"w[{i + 1}]": np.interp(x, np.quantile(x, [0, 0.5, 1]), row) for i, row in enumerate(np.eye(3))}
    assert_ridge(fit("y ~ normal(B @ w, 1); B = bspline(x, degree=1, knots=3); w ~ normal(0, 2)"), hats)
    assert len(fit("y ~ normal(bspline(x) @ w, 1); w ~ normal(0, 2)").coef) == 17


def test_an_indexed_definition_takes_any_index():
    result = fit('y ~ normal(level[g] + level["u"]*x, 1); level[j] = 3*z[j]; z ~ normal(0, 2)')
    assert_ridge(result, {"z[u]": 3 * (u + x), "z[v]": 3 * v})


def test_derived_quantities():
    result = fit("ratio = total/b; y ~ normal(level[g] + b*x, 1); total = b + 9; level[g] = 2*a[g]" + PRIORS)
    samples = qp.extract_samples(result, 20)
    assert list(samples) == ["a[u]", "a[v]", "b", "ratio", "total", "level[u]", "level[v]"]
    assert_allclose(samples["ratio"], 1 + 9 / samples["b"])
    assert_allclose(samples["level[v]"], 2 * samples["a[v]"])


def test_only_a_derived_quantity_that_nothing_uses_is_summarised():
    result = fit("y ~ normal(mu, 1); mu = total + b*x; total = a + b; gap = a - b" + PRIORS)
    assert list(qp.precis(result).index) == ["a", "b", "gap"]


@pytest.mark.parametrize("term", ["b*standardize(x)", "b*(x - max(x))", "b*normalize(x)", "bspline(x, 4) @ b"])
def test_a_row_predicts_the_same_alone(term):
    result = fit(f"y ~ normal(a + {term}, 1)" + PRIORS)
    assert_allclose(qp.link(result, {"x": x[2:3]}, n=5), qp.link(result, n=5)[:, 2:3])


@pytest.mark.parametrize(
    ("likelihood", "upper"),
    [
        ("y ~ normal(0, s)", np.inf),
        ("y ~ exponential(s)", np.inf),
        ("y ~ gamma(2, scale=s)", np.inf),
        ("k ~ bernoulli(s)", 1),
    ],
)
def test_a_use_bounds_a_parameter(likelihood, upper):
    draws = qp.extract_prior(fit(likelihood + "; s ~ cauchy(0, 1)"), 300)["s"]
    assert draws.between(0, upper, inclusive="neither").all()


@pytest.mark.parametrize(
    ("likelihood", "is_possible"),
    [
        ("k ~ poisson(a + b*x)", lambda a, b: (a + b * x >= 0).all(axis=1)),
        ("k ~ bernoulli(a*x + b/9)", lambda a, b: (abs(a * x + b / 9 - 0.5) <= 0.5).all(axis=1)),
        ("x ~ normal(sqrt(a) + b^3, 1)", lambda a, b: a >= 0),
        ("y ~ normal(a^0.5 + b*b, ifelse(k, 1, exp(b)))", lambda a, b: a >= 0),
        ("y ~ normal(b, sqrt(1 + a*x))", lambda a, b: (1 + a * x > 0).all(axis=1)),
        ("r ~ ordered_logistic(0, c(a/2, b/2))", lambda a, b: a < b),
    ],
)
def test_prior_draws_keep_each_argument_in_its_domain(likelihood, is_possible):
    draws = qp.extract_samples(qp.prior(likelihood + PRIORS, DATA), 200)
    assert is_possible(draws[["a"]].to_numpy(), draws[["b"]].to_numpy()).all()


def test_a_scale_may_stand_for_a_rate():
    assert fit("y ~ dgamma(2, scale=s); s ~ flat()").coef["s"] == pytest.approx(y.mean() / 2, abs=1e-5)


@pytest.mark.parametrize("second", ["0.5", "lambda=0.5", "scale=0.5"])
def test_laplace_takes_a_scale_under_any_name(second):
    result = fit(f"y ~ normal(a, 1); a ~ dlaplace(0, {second})")
    assert result.coef["a"] == pytest.approx(y.mean() - 2 / len(y), abs=1e-5)


@pytest.mark.parametrize(
    ("cutpoints", "prior"), [("cut", "cut"), ("c(a1, a2)", "c(a1, a2)"), ("c(c(cut[1], cut[2]))", "cut")]
)
def test_cutpoints_are_cumulative_log_odds(cutpoints, prior):
    result = fit(f"r ~ ordered_logistic(0, {cutpoints}); {prior} ~ flat()")
    assert_allclose(result.coef, special.logit([2 / 8, 6 / 8]), atol=1e-4)


def test_categories_follow_label_order():
    result = fit("g ~ categorical(p); p = softmax(0, second); second ~ flat()")
    assert result.coef["second"] == pytest.approx(np.log(5 / 3), abs=1e-4)


def test_correlated_outcomes():
    result = fit("c(x, y) ~ multi_normal(m, Rho, s); Rho ~ lkj_corr(1); c(m, s) ~ flat(); one = s[1]*Rho[2, 2]")
    expected = [np.corrcoef(x, y)[0, 1], x.mean(), y.mean(), x.std(), y.std()]
    assert list(result.coef.index) == ["Rho[1,2]", "m[1]", "m[2]", "s[1]", "s[2]"]
    assert_allclose(result.coef, expected, atol=1e-4)
    assert_allclose(qp.draws(result, "Rho[2, 1]", 5), qp.extract_samples(result, 5)["Rho[1,2]"])


@pytest.mark.parametrize("left", ["c(a, b)[g]", "c(a[g], b[g])", "c(a, b)"])
def test_uncorrelated_effects_are_independent(left):
    result = fit(f"y ~ normal(a[g] + b[g]*x, 1); {left} ~ multi_normal(c(0, 0), 0, 2)")
    assert_ridge(result, {"a[u]": u, "a[v]": v, "b[u]": u * x, "b[v]": v * x})


def test_leftover_priors_warn_and_are_left_out():
    with pytest.warns(qp.QuappyWarning) as caught:
        result = fit("y ~ normal(slope*x, 1); c(slope, parent) ~ normal(0, 2); slop ~ normal(parent, 1)")
    first, second = (str(warning.message) for warning in caught)
    assert first.startswith("Nothing uses 'slop'") and first.endswith("Did you mean 'slope'?")
    assert second.startswith("Nothing uses 'parent'")
    assert_ridge(result, {"slope": x})


def test_dgampois_warns_of_its_two_meanings():
    with pytest.warns(qp.QuappyWarning, match="gamma_poisson_scale"):
        result = fit("h ~ dgampois(mu, 3); mu ~ flat()")
    assert result.log_likelihood == pytest.approx(stats.nbinom.logpmf(h, 3, 3 / (3 + h.mean())).sum())


def test_nothing_is_read_from_the_callers_variables():
    with pytest.raises(qp.ModelError, match="'x' is not in the data"):
        qp.quap("y ~ normal(a + b*x, 1)" + PRIORS, {"y": y})


@pytest.mark.parametrize("data", [None, {"x": x}])
@pytest.mark.parametrize(
    "likelihoods",
    [
        "y ~ normal(mu, 1); mu = a + b*x",
        "k ~ bernoulli(p); logit(p) = a + b*x",
        "log(y) ~ normal(a + b*x, 1)",
        "m ~ normal(a*x, 1); y ~ normal(b*m, 1)",
    ],
)
def test_a_prior_alone_tells_outcomes_from_parameters(likelihoods, data):
    assert list(qp.extract_samples(qp.prior(likelihoods + PRIORS, data), 1)) == ["a", "b"]


PLAIN = """y ~ normal(mu, 1)
mu <- a["u"] - b*x^2/1e-1
a["u"] ~ normal(-0, 2)
b ~ normal(0, 2)
"""
PASTED = {
    "byte-order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(" ", "\t"),
    "non-breaking spaces": PLAIN.replace(" ", "\u00a0"),
    "thin and zero-width spaces": PLAIN.replace(" ", "\u2009\u200b"),
    "minus signs": PLAIN.replace("-", "−"),
    "dashes": PLAIN.replace("-", "–"),
    "symbols": PLAIN.replace("<-", "←").translate(str.maketrans("~*^/", "∼×ˆ÷")),
    "curly quotes": PLAIN.replace('"u"', "“u”", 1).replace('"u"', "‘u’"),
    "trailing commas": PLAIN.replace(")", ",)").replace("\n", ",\n"),
    "R": "m4.1 <- alist(\n" + PLAIN.replace("normal", "dnorm").replace("\n", " , # it's a line\n") + ")",
}


@pytest.mark.parametrize("variant", PASTED)
def test_pasted_text(variant):
    assert_ridge(fit(PASTED[variant]), {"a[u]": 1, "b": -10 * x**2})


def test_a_caret_stays_in_place_in_pasted_text():
    with pytest.raises(qp.ModelError) as caught:
        fit("\ufeffa ~ flat()\r\n\ty\u00a0∼\tnormal(a, oops)\r\n")
    _, line, carets, *_ = str(caught.value).splitlines()
    assert line.startswith("  line 2:") and line.index("oops") == carets.index("^^^^")
