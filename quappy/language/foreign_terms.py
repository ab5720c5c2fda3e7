"""The terms of lme4's, brms's, mgcv's and survival's formulas, written as quappy writes them, in the user's names."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from quappy.syntax.tree import Call, Chain, Expression, Number, String, Unary


@dataclass
class Translation:
    """A sum of terms, and the statements and remarks that go with it."""

    taken: set[str]
    summands: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """What keeps it from being the same model."""
    has_coefficient: bool = False
    """Whether the user has already multiplied the term by one."""

    def name(self, stem: str, *sources: Expression) -> str:
        """One that neither the data nor the model uses."""
        name = "_".join([stem, *(word for each in sources for word in re.findall(r"\w+", each.span.text))])
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def parameter(self, stem: str, *sources: Expression, prior: str = "normal(0, 1)") -> str:
        name = self.name(stem, *sources)
        self.statements.append(f"{name} ~ {prior}")
        return name

    def scale(self, stem: str, *sources: Expression) -> str:
        return self.parameter(stem, *sources, prior="exponential(1)")

    def coefficient(self, source: Expression) -> str:
        return "" if self.has_coefficient else f"{self.parameter('b', source)}*"

    def give_up(self, term: Expression, remark: str = "") -> None:
        self.obstacles.append(f"quappy has no form for {term.span.text}. {remark}".strip())


def summands_of(expression: Expression) -> list[tuple[str, Expression]]:
    """Each with its sign."""
    if isinstance(expression, Chain) and expression.operators[0] in "+-":
        signed = zip(["+", *expression.operators], expression.operands, strict=True)
        return [
            part for sign, operand in signed for part in (summands_of(operand) if sign == "+" else [(sign, operand)])
        ]
    return (
        [(expression.operator, expression.operand)]
        if isinstance(expression, Unary) and expression.operator == "-"
        else [("+", expression)]
    )


def is_bar(expression: Expression) -> bool:
    return isinstance(expression, Chain) and expression.operators == ["|"]


def arguments_of(call: Call, *names: str) -> dict[str, Expression]:
    """By R's rules, and forgiving anything else."""
    matched = {keyword.name: value for keyword, value in call.keywords}
    return dict(zip([name for name in names if name not in matched], call.positional, strict=False)) | matched


def option_of(call: Call, name: str) -> str | None:
    value = arguments_of(call).get(name)
    return None if value is None else value.value if isinstance(value, String) else value.span.text


def translate_term(term: Expression, into: Translation) -> None:
    if isinstance(term, Chain):
        _group_effects(term, into)
    elif isinstance(term, Call) and (term.positional or term.function.name in ("ar", "car")):
        TERMS[term.function.name](term, into)
    else:
        into.give_up(term)


def _group_effects(bar: Chain, into: Translation) -> None:
    effects, group = bar.operands
    signed = summands_of(effects)
    slopes = [term for _, term in signed if not isinstance(term, Number)]
    has_intercept = not any(isinstance(term, Number) and (term.value == 0 or sign == "-") for sign, term in signed)
    is_plain = not any(isinstance(slope, Chain) for slope in slopes) and (slopes or has_intercept)
    if isinstance(group, Call) and group.positional and not slopes:
        _special_group(bar, group, into)
    elif isinstance(group, Call) or not is_plain:
        into.give_up(bar, "Give each effect its own name, and write c(u, v)[g] ~ multi_normal(0, Rho, tau).")
    else:
        is_nested = isinstance(group, Chain) and group.operators[0] == "/"
        levels = _factors(group)
        for depth in range(1 if is_nested else len(levels), len(levels) + 1):
            _vary(levels[:depth], slopes, into, has_intercept=has_intercept, is_correlated="||" not in bar.span.text)


def _factors(group: Expression) -> list[Expression]:
    return [factor for each in group.operands for factor in _factors(each)] if isinstance(group, Chain) else [group]


def _vary(
    levels: list[Expression],
    slopes: Collection[Expression],
    into: Translation,
    *,
    has_intercept: bool = True,
    is_correlated: bool = False,
) -> None:
    index = f"[{', '.join(level.span.text for level in levels)}]"
    effects = {into.name("a", *levels): ""} if has_intercept else {}
    effects |= {into.name("b", slope, *levels): f"*{slope.span.text}" for slope in slopes}
    into.summands += [name + index + factor for name, factor in effects.items()]
    if is_correlated and len(effects) > 1:
        spread = f"{into.parameter('Rho', *levels, prior='lkj_corr(2)')}, {into.scale('tau', *levels)}"
        into.statements.insert(-2, f"c({', '.join(effects)}){index} ~ multi_normal(0, {spread})")
        return
    for name in effects:
        statement = f"{name}{index} ~ normal(0, {into.scale('sigma_' + name)})"
        into.statements.insert(-1, statement)


def _structured(into: Translation, name: str, index: str, prior: str, parameters: int = 1) -> None:
    """An effect whose prior has just added that many parameters."""
    into.summands.append(name + index)
    into.statements.insert(-parameters, f"{name}{index} ~ {prior}")


def _special_group(bar: Chain, group: Call, into: Translation) -> None:
    first, options = group.positional[0], arguments_of(group)
    if group.function.name == "mm" and not options:
        name = into.name("a", first)
        members = " + ".join(f"{name}[{member.span.text}]" for member in group.positional)
        into.summands.append(f"({members})/{len(group.positional)}")
        statement = f"{name} ~ normal(0, {into.scale('sigma', first)})"
        into.statements.insert(-1, statement)
    elif group.function.name == "gr" and list(options) == ["cov"]:
        prior = f"multi_normal(0, {options['cov'].span.text}*{into.scale('sigma', first)}^2)"
        _structured(into, into.name("a", first), f"[{first.span.text}]", prior)
    elif group.function.name in ("gr", "factor", "as.factor") and not options:
        _vary([first], [], into)
    else:
        into.give_up(bar)


def _smooth(call: Call, into: Translation) -> None:
    first, basis = call.positional[0], option_of(call, "bs")
    by = option_of(call, "by")
    is_spline = len(call.positional) == 1 and call.function.name != "gp" and basis not in ("re", "mrf")
    if basis in ("cc", "cp", "fs", "sos") or call.function.name == "ti" or (by and not is_spline):
        into.give_up(call, "A plain smooth is bspline(x) @ w, with w ~ random_walk(sigma, order=2).")
    elif by:
        spline = f"bspline({first.span.text}, knots={option_of(call, 'k') or 10})"
        into.obstacles.append(
            f'For {call.span.text}, write a smooth for each label of {by}: ({by} == "A")*({spline} @ w_A) + '
            f'({by} == "B")*({spline} @ w_B), with w_A ~ random_walk(sigma_A, order=2, spacing="x"), and so on. '
            f"If {by} is a number, write {by}*({spline} @ w)."
        )
    elif basis == "re":
        *slopes, group = call.positional
        _vary([group], slopes, into, has_intercept=not slopes)
    elif basis == "mrf":
        _structured(into, into.name("u", first), f"[{first.span.text}]", f"icar(W, {into.scale('sigma', first)})")
        into.remarks.append("W is the matrix of neighbours, which goes in the data.")
    elif len(call.positional) > 1 or call.function.name == "gp":
        _gaussian_process(call, into)
    else:
        weights = into.name("w", first)
        into.summands.append(f"bspline({first.span.text}, knots={option_of(call, 'k') or 10}) @ {weights}")
        statement = f'{weights} ~ random_walk({into.scale("sigma", first)}, order=2, spacing="x")'
        into.statements.insert(-1, statement)


def _gaussian_process(call: Call, into: Translation) -> None:
    inputs = ", ".join(each.span.text for each in call.positional)
    if len(call.positional) > 1:
        inputs = f"c({inputs})"
    name = into.name("f", *call.positional)
    length = f"{into.scale('sigma_' + name)}, {into.parameter('length_' + name, prior='lognormal(0, 1)')}"
    _structured(into, name, "", f"gp({inputs}, {length})", 2)
    if call.function.name != "gp":
        into.remarks.append(f"A Gaussian process is the nearest form to {call.span.text}. Put its inputs on one scale.")


def _basis(call: Call, into: Translation) -> None:
    first = call.positional[0]
    into.summands.append(f"bspline({first.span.text}, knots=5) @ {into.parameter('w', first)}")
    into.remarks.append(f"Choose the number of knots. The basis is not quite that of {call.function.name}.")


def _polynomial(call: Call, into: Translation) -> None:
    x, degree = call.positional[0], arguments_of(call, "x", "degree").get("degree")
    if not (isinstance(degree, Number) and degree.value in range(1, 10)):
        into.give_up(call, "Write the powers out.")
        return
    for power in range(1, int(degree.value) + 1):
        into.summands.append(f"{into.parameter(f'b{power}', x)}*standardize({x.span.text})" + f"^{power}" * (power > 1))


def _monotonic(call: Call, into: Translation) -> None:
    x = call.positional[0]
    size = into.coefficient(x)
    into.summands.append(f"{size}monotonic({x.span.text}, {into.parameter('delta', x, prior='dirichlet(2)')})")


def _mismeasured(call: Call, into: Translation) -> None:
    matched = arguments_of(call, "x", "sdx", "gr")
    x, index = call.positional[0], matched["gr"].span.text if "gr" in matched else "i"
    if "sdx" not in matched:
        into.give_up(call)
        return
    true = f"{into.name('true', x)}[{index}]"
    into.summands.append(f"{into.coefficient(x)}{true}")
    into.statements.append(f"{x.span.text} ~ normal({true}, {matched['sdx'].span.text})")
    _population(true, x, into)
    if "gr" in matched:
        into.remarks.append(
            f"Count each measurement once: limit the likelihood of {x.span.text} to one row of each {index}."
        )


def _imputed(call: Call, into: Translation) -> None:
    x = call.positional[0]
    into.summands.append(f"{into.coefficient(x)}{x.span.text}")
    _population(x.span.text, x, into)
    into.remarks.append('Fit it with missing="impute".')


def _population(left: str, x: Expression, into: Translation) -> None:
    statement = f"{left} ~ normal({into.parameter('mean', x)}, {into.scale('sd', x)})"
    into.statements.insert(-2, statement)


def _autoregression(call: Call, into: Translation) -> None:
    matched = arguments_of(call, "time", "gr", "p")
    if isinstance(bar := matched.get("time"), Chain) and is_bar(bar):
        times = [term for _, term in summands_of(bar.operands[0]) if not isinstance(term, Number)]
        matched = dict(zip(["gr", "time"], [bar.operands[1], *times], strict=False))
    if "time" not in matched or ("p" in matched and matched["p"].span.text != "1"):
        into.give_up(call, "Order 1, on a column of times, is e[t] ~ ar1(rho, sigma).")
        return
    index = ", ".join(matched[name].span.text for name in ("gr", "time") if name in matched)
    prior = f"ar1({into.parameter('rho', prior='uniform(-1, 1)')}, {into.scale('sigma_e')})"
    _structured(into, into.name("e"), f"[{index}]", prior, 2)
    if call.function.name == "ar":
        into.remarks.append("The autoregression is an effect, and the outcome's own noise is independent beside it.")


def _neighbours(call: Call, into: Translation) -> None:
    matched = arguments_of(call, "M", "gr")
    if "M" not in matched or "gr" not in matched or option_of(call, "type") != "icar":
        into.give_up(call, "The intrinsic model is u[area] ~ icar(W, sigma).")
        return
    area = matched["gr"]
    prior = f"icar({matched['M'].span.text}, {into.scale('sigma', area)})"
    _structured(into, into.name("u", area), f"[{area.span.text}]", prior)


def _factor(call: Call, into: Translation) -> None:
    column = call.positional[0]
    into.summands.append(f"{into.parameter('b', column)}[{column.span.text}]")
    into.remarks.append("Any column can be an index as it is. Each label gets an effect, and none is a baseline.")


def _strata(call: Call, into: Translation) -> None:
    index = ", ".join(each.span.text for each in call.positional)
    into.obstacles.append(f"In place of {call.span.text}, give each stratum a shape: weibull(shape[{index}], scale).")


TERMS: dict[str, Callable[[Call, Translation], None]] = {
    "offset": lambda call, into: into.summands.append(call.positional[0].span.text),
    **dict.fromkeys(["s", "te", "ti", "t2", "pspline", "gp"], _smooth),
    **dict.fromkeys(["bs", "ns", "rcs"], _basis),
    **dict.fromkeys(["factor", "as.factor", "C"], _factor),
    **dict.fromkeys(["ar", "ar1"], _autoregression),
    **dict.fromkeys(["ma", "arma", "cosy", "unstr", "sar", "cs", "tt"], lambda call, into: into.give_up(call)),
    "poly": _polynomial,
    "mo": _monotonic,
    "me": _mismeasured,
    "mi": _imputed,
    "car": _neighbours,
    "frailty": lambda call, into: _vary(call.positional[:1], [], into),
    "strata": _strata,
    "cluster": lambda call, into: into.give_up(
        call, "A group effect models the dependence instead: a[g] ~ normal(0, tau)."
    ),
}
