"""The names by which a distribution is called, and what can be told of it before its arguments are lowered."""

from quappy.distributions import FAMILIES
from quappy.distributions.custom import custom
from quappy.distributions.family import Family
from quappy.syntax.tree import Call, Expression

COMBINATORS = ("truncated", "censored", "weighted", "mixture", "zero_inflated", "hurdle")

LINKED = {
    "bernoulli_logit": ("bernoulli", "inv_logit"),
    "binomial_logit": ("binomial", "inv_logit"),
    "poisson_log": ("poisson", "exp"),
    "neg_binomial_2_log": ("gamma_poisson", "exp"),
    "categorical_logit": ("categorical", "softmax"),
}
"""Stan's names for a family whose main argument comes through a function."""

SPECIAL_CASES = {
    "std_normal": "normal",
    "chi_square": "gamma",
    "dchisq": "gamma",
    "dt": "student_t",
    "neg_binomial": "gamma_poisson_scale",
    "dmvnorm2": "multi_normal",
    **{name: family for name, (family, _) in LINKED.items()},
}
"""R's and Stan's names for a family with other arguments."""

NAMES = (*FAMILIES, *SPECIAL_CASES, *COMBINATORS, "custom")


def family_called(call: Expression) -> Family | None:
    """For a combination, the first plain family in it, which has the same shape and the same kind of value."""
    if not isinstance(call, Call):
        return None
    name = call.function.name
    if name == "logistic" and len(call.positional) == 1 and not call.keywords:
        return None
    if name in COMBINATORS or name == "custom":
        inside = [*call.positional, *(value for _, value in call.keywords)] if name != "custom" else []
        return next(filter(None, map(family_called, inside)), custom())
    return FAMILIES.get(SPECIAL_CASES.get(name, name))
