"""Errors for a function or a distribution that the language lacks.

A near name is offered only for a slip of the keyboard: asinh is not sinh, and skew_normal is not normal.
"""

from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from quappy.distributions import FAMILIES
from quappy.errors import ModelError, listing
from quappy.language.advice import GAP_REMEDY
from quappy.language.family_names import COMBINATORS, NAMES
from quappy.structures.records import STRUCTURES
from quappy.syntax.tree import Name

_SAME_FAMILY = {
    **dict.fromkeys(["N", "gaussian", "rnorm", "norm"], "normal"),
    **dict.fromkeys(["t", "student"], "student_t"),
    **dict.fromkeys(["exp", "Exp", "rexp", "expon"], "exponential"),
    **dict.fromkeys(["U", "runif", "unif"], "uniform"),
    **dict.fromkeys(["binom", "rbinom"], "binomial"),
    **dict.fromkeys(["pois", "rpois"], "poisson"),
    **dict.fromkeys(["bern", "rbern"], "bernoulli"),
    **dict.fromkeys(["lnorm", "rlnorm"], "lognormal"),
    **dict.fromkeys(["lkj", "lkj_corr_cholesky"], "lkj_corr"),
}

_FAMILY_FORMS = {
    **dict.fromkeys(
        ["negativebinomial", "negbinomial", "negbin", "nbinom", "nbinom2", "nb"],
        "Write gamma_poisson(mu, phi), whose variance is mu + mu^2/phi. For R's size and prob, write dnbinom.",
    ),
    **dict.fromkeys(["nbinom1", "quasipoisson"], "gamma_poisson_scale(mu, scale) has the variance mu*(1 + scale)."),
    **dict.fromkeys(
        ["dmvnorm", "mvnormal", "multivariatenormal", "mvrnorm", "multinormalcholesky"],
        "Write c(a, b) ~ multi_normal(means, Rho, scales), or k[g] ~ multi_normal(0, K) for a covariance matrix K.",
    ),
    **dict.fromkeys(
        ["truncnorm", "dtruncnorm", "truncatednormal", "truncnormal"],
        "Write truncated(normal(mu, sigma), lower = 0, upper = 1), with either limit or both.",
    ),
    **dict.fromkeys(["trunc", "truncate"], "Write truncated(d, lower = 0, upper = 1), with either limit or both."),
    **dict.fromkeys(["cens", "censor", "tobit"], "Write censored(normal(mu, sigma), left = y == 0), or right = ..."),
    **{
        f"{prefix}{name}": f"Write {prefix.replace('zeroi', 'zero_i')}(p, {form})."
        for prefix in ("hurdle", "zeroinflated")
        for name, form in {
            "poisson": "poisson(rate)",
            "negbinomial": "gamma_poisson(mu, phi)",
            "negativebinomial": "gamma_poisson(mu, phi)",
            "gamma": "gamma(shape, shape/mu)",
            "lognormal": "lognormal(mu, sigma)",
            "beta": "beta2(mu, phi)",
            "betabinomial": "beta_binomial(n, mu, phi)",
        }.items()
    },
    "normalmixture": "Write mixture(p, normal(mu1, sigma1), normal(mu2, sigma2)).",
    "cumulative": "With a logit link, write ordered_logistic(phi, cutpoints).",
    "multinomial": "Give each category's count a row, and write y ~ weighted(categorical(p), count).",
    "loglogistic": "Write log(y) ~ logistic(mu, s).",
    "horseshoe": "Write w[j] ~ normal(0, tau*lam[j]), with lam[j] ~ half_cauchy(1) and a prior for tau.",
    **dict.fromkeys(["wishart", "invwishart"], "Give a covariance as Rho ~ lkj_corr(2), with a prior on the scales."),
    **dict.fromkeys(["pareto", "dpareto"], "Write log(y/minimum) ~ exponential(alpha)."),
}

_FUNCTION_FORMS = {
    **dict.fromkeys(
        ["sapply", "lapply", "apply", "for", "function", "seq", "with"],
        "A statement already applies to every row: write mu = a + b*x, or X @ w for a matrix.",
    ),
    "s": "To index a parameter, write s[...]. A smooth is bspline(x) @ w, with w ~ random_walk(tau, order=2).",
    "rep": "One value serves for a whole vector: dirichlet(2). To give the length too, write rep_vector(2, 7).",
    **dict.fromkeys(["is.na", "isna", "isnan", "complete.cases"], GAP_REMEDY),
    "if": "Write ifelse(condition, yes, no).",
    "scale": "Write standardize(x).",
    "ln": "Write log(x).",
    **dict.fromkeys(["plogis", "expit", "sigmoid", "invlogit", "inv.logit", "ilogit"], "Write inv_logit(x)."),
    "qlogis": "Write logit(p).",
    **dict.fromkeys(["Phi", "normcdf"], "Write pnorm(x)."),
    "pow": "Write x^y.",
    "square": "Write x^2.",
    "inv": "Write 1/x.",
    "var": "Write sd(x)^2.",
    "fabs": "Write abs(x).",
    "arctan": "Write atan(x).",
    "arctanh": "Write atanh(x).",
    **dict.fromkeys(["asin", "arcsin"], "Write atan(x/sqrt(1 - x^2))."),
    **dict.fromkeys(["acos", "arccos"], "Write pi/2 - atan(x/sqrt(1 - x^2))."),
    **dict.fromkeys(["asinh", "arcsinh"], "Write log(x + sqrt(x^2 + 1))."),
    **dict.fromkeys(["acosh", "arccosh"], "Write log(x + sqrt(x^2 - 1))."),
    **dict.fromkeys(["softplus", "log1p_exp"], "Write log_sum_exp(0, x)."),
    "log_inv_logit": "Write log(inv_logit(x)).",
    "log1m_inv_logit": "Write log1m(inv_logit(x)).",
    "inv_cloglog": "A link goes on the left: cloglog(p) = a + b*x.",
    **dict.fromkeys(["fmax", "maximum"], "Write pmax(a, b)."),
    **dict.fromkeys(["fmin", "minimum"], "Write pmin(a, b)."),
    "log1m_exp": "Write log(-expm1(x)).",
    "log_diff_exp": "Write a + log(-expm1(b - a)).",
    "exp2": "Write 2^x.",
    "atan2": "Where x is positive, atan2(y, x) is atan(y/x).",
    **dict.fromkeys(["floor", "ceiling", "round", "cut", "lag", "diff", "cumsum"], "Add the result to the data."),
    "as.integer": "Any column can be an index as it is: a[column].",
    **dict.fromkeys(["probit", "cloglog", "qnorm"], "A link goes on the left: probit(p) = a + b*x."),
}
_CLOSE = 0.8  # The share of its letters that a word keeps after one slip, if it has five or more.


def unknown_function(function: Name, functions: Collection[str]) -> ModelError:
    word = function.name
    unqualified = word.rpartition(".")[2]
    match = unqualified if unqualified in functions else _mistyped(word, [*functions, *NAMES])
    remedy = _FUNCTION_FORMS.get(word) or _FAMILY_FORMS.get(_letters(word)) or (match and f"Did you mean {match!r}?")
    otherwise = (
        f"If {word} is a parameter or a column, write {word}[...] to index it, or {word}*(...) to multiply.\n"
        f"The functions are {', '.join(sorted(name for name in functions if name.islower() and '.' not in name))}."
    )
    return ModelError(f"{word!r} is not a function of the model language.", function.span, remedy or otherwise)


def unknown_family(function: Name) -> ModelError:
    word = function.name
    if word == "logistic":
        cause = "With one argument, logistic is the inverse logit and not a distribution."
        return ModelError(cause, function.span, "Write logistic(location, scale).")
    match = _SAME_FAMILY.get(word) or _mistyped(word, [*NAMES, *STRUCTURES])
    remedy = _FAMILY_FORMS.get(_letters(word)) or (match and f"Did you mean {match!r}?")
    otherwise = (
        f"The distributions are {listing(sorted({family.name for family in FAMILIES.values()}), 60)}.\n"
        f"Build others with {', '.join(COMBINATORS)} or custom."
    )
    return ModelError(f"{word!r} is not a distribution.", function.span, remedy or otherwise)


def _letters(word: str) -> str:
    return word[:100].casefold().replace("_", "").replace(".", "")


def _mistyped(word: str, names: Iterable[str]) -> str | None:
    typed = _letters(word)

    def likeness(name: str) -> float:
        letters = _letters(name)
        if sorted(letters) == sorted(typed):
            return 1.0 + (letters == typed)
        is_near = letters[0] == typed[:1] and abs(len(letters) - len(typed)) <= 1
        return SequenceMatcher(None, letters, typed).ratio() if is_near else 0.0

    best = max(names, key=likeness)
    return best if likeness(best) >= _CLOSE else None
