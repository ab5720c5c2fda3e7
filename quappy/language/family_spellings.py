"""Rewrite R's and Stan's ways of calling a distribution as quappy's own, with the meaning that they have there."""

from quappy.distributions import FAMILIES
from quappy.language.calls import match_arguments
from quappy.language.family_names import LINKED, SPECIAL_CASES
from quappy.syntax.tree import Call, Chain, Expression, Name, Number

_HALVES = {"half_normal": "normal", "half_cauchy": "cauchy", "half_student_t": "student_t"}
_LOCATIONS = ("mu", "mean", "location")


def respelled(call: Call) -> Call:
    name = call.function.name
    keywords = [keyword.name for keyword, _ in call.keywords]
    if name in _HALVES:
        is_located = len(call.positional) + len(keywords) > len(FAMILIES[name].arguments)
        return _cut_at_zero(call) if is_located or any(keyword in _LOCATIONS for keyword in keywords) else call
    if name == "dnbinom" and "mu" in keywords:
        size, mu = _arguments(call, "size", "mu")
        return _call(call, "gamma_poisson", mu, size)
    if name in LINKED:
        return _linked(call)
    if name in SPECIAL_CASES:
        return _call(call, SPECIAL_CASES[name], *_special_arguments(call))
    return call


def _cut_at_zero(call: Call) -> Call:
    whole = Call(call.span, Name(call.function.span, _HALVES[call.function.name]), call.positional, call.keywords)
    half = FAMILIES[call.function.name]
    at = len(half.arguments) - 1
    location = call.positional[at] if not call.keywords and len(call.positional) == at + 2 else None
    if isinstance(location, Number) and location.value == 0:
        return _call(call, half.name, *call.positional[:at], call.positional[-1])
    return _call(call, "truncated", whole, Number(call.span, 0.0))


def _linked(call: Call) -> Call:
    name, inverse_link = LINKED[call.function.name]
    family = FAMILIES[name]
    names = [argument.name for argument in family.arguments]
    names[family.main] = "eta"
    arguments = _arguments(call, *names)
    arguments[family.main] = _call(arguments[family.main], inverse_link, arguments[family.main])
    return _call(call, name, *arguments)


def _special_arguments(call: Call) -> list[Expression]:
    def number(value: float) -> Number:
        return Number(call.span, value)

    def ratio(top: Expression, bottom: Expression) -> Chain:
        return Chain(call.span, [top, bottom], ["/"])

    match call.function.name:
        case "chi_square" | "dchisq":
            return [ratio(*_arguments(call, "df"), number(2)), number(0.5)]  # type: ignore[call-arg]
        case "dt":
            return _arguments(call, "df")
        case "neg_binomial":
            alpha, beta = _arguments(call, "alpha", "beta")
            return [ratio(alpha, beta), ratio(number(1), beta)]
        case "dmvnorm2":
            mu, sigma, rho = _arguments(call, "Mu", "sigma", "Rho")
            return [mu, rho, sigma]
    return _arguments(call)


def _arguments(call: Call, *names: str) -> list[Expression]:
    matched = match_arguments(call, names, names)
    return [matched[name] for name in names]


def _call(source: Expression, name: str, *positional: Expression) -> Call:
    return Call(source.span, Name(source.span, name), list(positional), [])
