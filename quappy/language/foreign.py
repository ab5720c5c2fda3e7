"""Refuse what is written for lme4, brms, mgcv or survival, and show the same model in quappy's words."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from quappy.errors import ModelError, Span
from quappy.language.effect_terms import AS_LABELS, is_terms
from quappy.language.family_names import family_called
from quappy.language.foreign_terms import (
    TERMS,
    Translation,
    arguments_of,
    is_bar,
    option_of,
    summands_of,
    translate_term,
)
from quappy.syntax.tree import Call, Chain, Expression, Name, Number, Statement, calls_in, names_in, parts_of

_RESPONSES = ("Surv", "cbind", "mvbind")
_ADDITIONS = ("cens", "trunc", "weights", "trials", "se", "mi", "rate", "subset")
_ALSO_DISTRIBUTIONS = ("gp", "ar1")
_PRIORS = "Choose priors that suit the scale of the data."


@dataclass
class _Likelihood:
    outcome: str
    distribution: str
    mean: str = ""
    """The left of the linear model."""


def refuse_foreign(statements: Sequence[Statement], columns: Collection[str]) -> None:
    suspects = list(filter(_is_suspect, statements))
    if not suspects:
        return
    declared = {name.name for statement in statements for name in names_in(statement.left)} - set(columns)

    def translation() -> Translation:
        used = (name.name for each in statements for side in (each.left, each.right) for name in names_in(side))
        return Translation({*columns, *used})

    for statement in suspects:
        is_formula = statement.tilde and _is_formula(statement, columns, declared)
        if is_formula or (statement.tilde and _has_foreign_left(statement)):
            raise _statement_error(statement, translation(), is_formula=is_formula)
        for term in _foreign_terms(statement.right, columns, declared):
            raise _term_error(term, statement.right, columns, translation())


def _is_suspect(statement: Statement) -> bool:
    if "|" in statement.span.text or (statement.tilde and not family_called(statement.right)):
        return True
    functions = {call.function.name for call in calls_in(statement.right)}
    return _is_call_of(statement.left, _RESPONSES) or not functions.isdisjoint(TERMS)


def _term_error(term: Expression, right: Expression, columns: Collection[str], into: Translation) -> ModelError:
    products = [part for part in parts_of(right) if isinstance(part, Chain) and "*" in part.operators]
    factors = [each for product in products if term in product.operands for each in product.operands]
    into.has_coefficient = any(name.name not in columns for each in factors for name in names_in(each))
    translate_term(term, into)
    if into.has_coefficient and not _is_call_of(term, ("mo", "me", "mi", "offset")):
        into.remarks.append("This has coefficients of its own, so it needs no other.")
    written = " + ".join(into.summands)
    if factors and re.search(r" [-+] ", written):
        written = f"({written})"
    is_in_terms = any(term in parts_of(call) for call in calls_in(right) if is_terms(call))
    lead = "Take it out of terms(...). Beside that, write" if is_in_terms else "In its place write"
    lead += f" {written}" + (", and add" if into.statements else ".")
    cause = f"{term.span.text} is a term of an R formula, and not of quappy's language."
    return _error(cause, term.span, lead, into.statements, into)


def _error(cause: str, span: Span, lead: str, lines: Sequence[str], into: Translation) -> ModelError:
    if into.obstacles:
        return ModelError(cause, span, "\n".join(into.obstacles))
    shown = [lead, *(f"    {line}" for line in lines)]
    closing = [_PRIORS] if into.statements else []
    return ModelError(cause, span, "\n".join([*shown, *dict.fromkeys(into.remarks), *closing]))


def _is_call_of(expression: Expression | None, names: Collection[str]) -> bool:
    return isinstance(expression, Call) and expression.function.name.removeprefix("resp_") in names


def _has_foreign_left(statement: Statement) -> bool:
    additions = summands_of(statement.condition) if statement.condition else []
    return _is_call_of(statement.left, _RESPONSES) or any(_is_call_of(each, _ADDITIONS) for _, each in additions)


def _is_formula(statement: Statement, columns: Collection[str], declared: Collection[str]) -> bool:
    """Whether columns stand on both sides of '~', and no distribution."""
    right = statement.right
    if isinstance(right, Call) and (family_called(right) or right.function.name not in (*TERMS, "log", "I", "scale")):
        return False
    outcome = statement.left.positional if isinstance(statement.left, Call) else [statement.left]
    is_data = bool(outcome) and all(name.name in columns for each in outcome for name in names_in(each))
    is_outcome = (is_data and bool(names_in(statement.left))) or _has_foreign_left(statement)
    in_calls = {name for part in parts_of(right) if isinstance(part, Call) for name in names_in(part)}
    return is_outcome and all(
        name.name not in declared and (name.name in columns or name in in_calls) for name in names_in(right)
    )


def _foreign_terms(right: Expression, columns: Collection[str], declared: Collection[str]) -> Iterator[Expression]:
    in_terms = {part for call in calls_in(right) if is_terms(call) for part in parts_of(call)}
    for part in parts_of(right):
        if part in in_terms and (not isinstance(part, Call) or part.function.name in AS_LABELS):
            continue
        if isinstance(part, Call):
            name = part.function.name
            if name in TERMS and name not in declared and not (part is right and name in _ALSO_DISTRIBUTIONS):
                yield part
        elif isinstance(part, Chain) and is_bar(part):
            # Nobody takes the logical or of a number or a sum.
            first = part.operands[0]
            effects = first.operands[0] if isinstance(first, Chain) and is_bar(first) else first
            terms = [term for _, term in summands_of(effects)]
            if len(terms) > 1 or isinstance(terms[0], Number):
                yield part
        elif isinstance(part, Chain) and part.operators[0] in "+-":
            # An or of no conditions, added to parameters with no coefficient of its own, is a varying slope.
            bars = [each for each in part.operands if isinstance(each, Chain) and is_bar(each)]
            bare = [bar for bar in bars if all(map(_is_no_condition, bar.operands))]
            if bare and any(name.name not in columns for name in names_in(part)):
                yield from bare


def _is_no_condition(expression: Expression) -> bool:
    """A name, a call, or a formula's g/h, g:h or x*z."""
    return isinstance(expression, Name | Call) or (
        isinstance(expression, Chain) and expression.operators[0] in ("/", ":", "*")
    )


def _statement_error(statement: Statement, into: Translation, *, is_formula: bool) -> ModelError:
    additions = [each for _, each in summands_of(statement.condition)] if statement.condition else []
    likelihood = _likelihood(statement, additions, into, is_formula=is_formula)
    lines = [f"{likelihood.outcome} ~ {likelihood.distribution}"]
    if not is_formula:
        written = statement.left.span.through((statement.condition or statement.left).span)
        return _error(
            f"{written.text} is the left side of an R formula.", written, "Write", [*lines, *into.statements], into
        )
    _linear_model(statement.right, into)
    lines += [f"{likelihood.mean} = {' + '.join(into.summands) or 0}", *into.statements]
    cause = "This is an R formula. quappy needs a distribution on the right of '~', and a name for each coefficient."
    return _error(cause, statement.right.span, "Write", lines, into)


def _linear_model(right: Expression, into: Translation) -> None:
    signed = summands_of(right)
    if not any(isinstance(term, Number) and (term.value == 0 or sign == "-") for sign, term in signed):
        into.summands.append(into.parameter("a"))
    else:
        into.remarks.append("Without an intercept, write a column of labels as b[column], to give each an effect.")
    terms = [(sign, term) for sign, term in signed if not isinstance(term, Number)]
    special = [term for _, term in terms if is_bar(term) or _is_call_of(term, TERMS)]
    plain = [(sign, term) for sign, term in terms if term not in special]
    for sign, term in plain:
        if sign == "-" or any(_is_call_of(part, TERMS) for part in parts_of(term)):
            into.give_up(term, "Write each term out, with a coefficient of its own.")
    if plain:
        listed = " + ".join(term.span.text.replace("scale(", "standardize(") for _, term in plain)
        into.summands.append(f"terms({listed}) @ {into.parameter('b')}")
    for term in special:
        translate_term(term, into)


def _likelihood(
    statement: Statement, additions: Sequence[Expression], into: Translation, *, is_formula: bool
) -> _Likelihood:
    left = statement.left
    calls = {each.function.name.removeprefix("resp_"): each for each in additions if isinstance(each, Call)}
    for each in additions:
        is_empty = isinstance(each, Call) and not (each.positional or each.keywords or each.function.name == "mi")
        if is_empty or not _is_call_of(each, _ADDITIONS):
            into.give_up(each)
    response = left if isinstance(left, Call) and left.function.name in _RESPONSES else None
    if response and (response.function.name == "mvbind" or not response.positional):
        into.give_up(
            left, "Give each outcome a likelihood, or write c(y1, y2) ~ multi_normal(c(mu1, mu2), Rho, sigma)."
        )
        return _Likelihood("", "")
    outcome = response.positional[0].span.text if response else left.span.text
    if is_formula:
        result = _Likelihood(outcome, *_default_distribution(response, calls, into))
    else:
        result = _Likelihood(outcome, statement.right.span.text)
        for each in filter(None, [calls.get("trials"), calls.get("se"), calls.get("rate"), response]):
            if each.function.name != "Surv":
                example = _default_distribution(response, calls, Translation(set()))[0]
                into.obstacles.append(
                    f"Write {outcome} alone on the left, and the rest in the distribution: {example}."
                )
    if response and response.function.name == "Surv":
        _survival(response, result, into)
    _wrap(calls, result, into)
    return result


def _default_distribution(response: Call | None, calls: dict[str, Call], into: Translation) -> tuple[str, str]:
    """The distribution that the left side implies, and the left of its linear model."""
    given = {name: call.positional[0].span.text for name, call in calls.items() if call.positional}
    if response and response.function.name == "cbind":
        given["trials"] = " + ".join(each.span.text for each in response.positional)
    if "trials" in given:
        chance = into.name("p")
        return f"binomial({given['trials']}, {chance})", f"logit({chance})"
    if "rate" in given:
        rate = into.name("rate")
        return f"poisson({given['rate']}*{rate})", f"log({rate})"
    if response:
        scale = into.name("scale")
        into.remarks.append("This is survreg's Weibull model, and not Cox's.")
        return f"weibull({into.parameter('shape', prior='lognormal(0, 1)')}, {scale})", f"log({scale})"
    mean = into.name("mu")
    if "se" not in given:
        into.remarks.append("For another family, change the distribution, and put its link on the left: log(mu) = ...")
        return f"normal({mean}, {into.scale('sigma')})", mean
    has_noise = option_of(calls["se"], "sigma") in ("TRUE", "T")
    spread = f"sqrt({given['se']}^2 + {into.scale('sigma')}^2)" if has_noise else given["se"]
    return f"normal({mean}, {spread})", mean


def _survival(call: Call, likelihood: _Likelihood, into: Translation) -> None:
    given = {name: each.span.text for name, each in arguments_of(call, "time", "time2", "event").items()}
    kind, inner = option_of(call, "type"), likelihood.distribution
    if kind == "interval2" and "time2" in given:
        likelihood.distribution = f"censored({inner}, until = {given['time2']})"
        into.remarks.append(
            f"Where an end is open, make {given['time']} 0 (or -Inf), or {given['time2']} infinite, and not NA."
        )
        return
    if kind not in (None, "right", "left", "counting"):
        into.give_up(call, "Intervals are written as low ~ censored(d, until = high).")
    if "time2" in given and "event" in given:
        likelihood.outcome = given["time2"]
        inner = f"truncated({inner}, lower = {given['time']})"
    if event := given.get("event", given.get("time2")):
        is_name = event.replace(".", "_").isidentifier()
        condition = f"{event} == 0" if is_name else f"!({event})"
        likelihood.distribution = f"censored({inner}, {'left' if kind == 'left' else 'right'} = {condition})"
        if is_name:
            into.remarks.append(f"If {event} is 1 when censored and 2 at an event, write {event} == 1.")


def _wrap(calls: dict[str, Call], likelihood: _Likelihood, into: Translation) -> None:
    """brms's additions, from the inside out."""

    def given(name: str, *keywords: str) -> dict[str, str]:
        matched = arguments_of(calls[name], *keywords) if name in calls else {}
        return {keyword: matched[keyword].span.text for keyword in keywords if keyword in matched}

    if limits := given("trunc", "lb", "ub"):
        named = ", ".join(f"{'lower' if end == 'lb' else 'upper'} = {value}" for end, value in limits.items())
        likelihood.distribution = f"truncated({likelihood.distribution}, {named})"
    if "x" in (marks := given("cens", "x", "y2")):
        code = marks["x"] if marks["x"].replace(".", "_").isidentifier() else f"({marks['x']})"
        until = f", until = ifelse({code} == 2, {marks['y2']}, {likelihood.outcome})" if "y2" in marks else ""
        likelihood.distribution = (
            f"censored({likelihood.distribution}, right = {code} == 1, left = {code} == -1{until})"
        )
        into.remarks.append(f'If {code} holds words, compare it with them: right = {code} == "right".')
    if weight := given("weights", "x"):
        likelihood.distribution = f"weighted({likelihood.distribution}, {weight['x']})"
    if rows := given("subset", "x"):
        likelihood.outcome += f" | ({rows['x']}) == 1"
    if given("mi", "sdy"):
        into.give_up(
            calls["mi"], "Give the true value a name: y ~ normal(true[i], se) and true[i] ~ normal(mu, sigma)."
        )
    elif "mi" in calls:
        into.remarks.append('Fit it with missing="impute".')
