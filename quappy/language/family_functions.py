"""The functions that a log-density is written with: Stan's ``normal_lpdf(y | mu, sigma)`` and its kin."""

from dataclasses import replace
from typing import NoReturn

from quappy.distributions import FAMILIES
from quappy.distributions.family import PROBABILITY, Argument
from quappy.distributions.tails import log_ccdf, log_cdf, log_density_anywhere
from quappy.errors import ModelError, suggest
from quappy.graph import functions as fn
from quappy.graph.node import Node, apply
from quappy.language.calls import match_arguments
from quappy.language.family_lowering import FamilyLowering
from quappy.language.family_names import COMBINATORS, NAMES
from quappy.language.lowerer import Lowerer
from quappy.language.spec import Vector
from quappy.syntax.tree import Call, Expression, Name, Unary

_SUFFIXES = {"lpdf": log_density_anywhere, "lpmf": log_density_anywhere, "lcdf": log_cdf, "lccdf": log_ccdf}


def lower_log_probability(lowerer: Lowerer, call: Call) -> Node | None:
    """None if the call is of any other function."""
    name = call.function.name
    if name == "log_mix":
        names = ["p", "a", "b"]
        matched = match_arguments(call, names, names)
        chance, first, second = (lowerer.node(matched[each]) for each in names)
        lowerer.scope.bounded.setdefault((Argument("log_mix's p", PROBABILITY), chance), matched["p"].span)
        return fn.log_mix(chance, first, second)
    if name == "log_sum_exp":
        return _log_sum_exp(lowerer, call)
    return _of_a_family(lowerer, call) if name.rpartition("_")[2] in _SUFFIXES and "_" in name else None


def _log_sum_exp(lowerer: Lowerer, call: Call) -> Node:
    if len(call.positional) == 1 and isinstance(listed := lowerer.value(call.positional[0]), Vector):
        terms = list(listed.items) if not listed.is_softmax else []
    else:
        terms = [lowerer.node(each) for each in call.positional]
    if call.keywords or len(terms) < 2:
        raise ModelError("log_sum_exp takes two or more values.", call.span, "Write log_sum_exp(a, b).")
    return fn.logsumexp(terms)


def _of_a_family(lowerer: Lowerer, call: Call) -> Node:
    name, _, suffix = call.function.name.rpartition("_")
    plain = [each for each in NAMES if each not in (*COMBINATORS, "custom")]
    if name not in plain:
        remedy = suggest(call.function.name, [f"{each}_{suffix}" for each in plain], "Write its formula out.")
        raise ModelError(f"{name!r} is not a distribution that has an {suffix}.", call.function.span, remedy)
    if not call.positional:
        raise ModelError(f"{call.function.name} needs a value.", call.span, f"Write {call.function.name}(y | ...).")

    if isinstance(value := call.positional[0], Unary) and value.operator == "!":
        raise ModelError(
            f"Here {value.span.text} would be a logical not. Only !Y inside custom(...) is the outcome.",
            value.span,
            f"Write the outcome's name. For the opposite of a 0/1 column, write 1 - {value.operand.span.text}.",
        )

    def refuse_vector(argument: Argument, expression: Expression) -> NoReturn:
        raise ModelError(
            f"{call.function.name} is not available, as {name} takes a vector.",
            call.function.span,
            "Write the formula out, or use the distribution itself, in mixture(...) or weighted(...).",
        )

    x = lowerer.node(call.positional[0])
    distribution = Call(call.span, Name(call.function.span, name), call.positional[1:], call.keywords)
    family, values, spans = FamilyLowering(lowerer, refuse_vector, x).lower(distribution)
    is_short = family is FAMILIES.get(name) and len(call.positional) + len(call.keywords) <= len(family.arguments)
    if is_short and "|" not in call.span.text:
        # With the defaults, normal_lpdf(mu, sigma) would be a density too.
        raise ModelError(
            f"{call.function.name} takes a value first, and then all the arguments of {name}.",
            call.span,
            f"Write {call.function.name}(y | {', '.join(argument.name for argument in family.arguments)}).",
        )
    if family.log_tail is None:
        raise ModelError(f"{name} has no {suffix}.", call.function.span, "Write the formula out.")
    if family.support.whole and x.degree:
        raise ModelError(f"{name} gives counts, so its value must be data.", call.positional[0].span, "Use a column.")
    for argument, node, span in zip(family.arguments, values, spans, strict=True):
        if argument.domain.is_bounded and isinstance(node, Node):
            lowerer.scope.bounded.setdefault((replace(argument, name=f"{name}'s {argument.name}"), node), span)
    return _SUFFIXES[suffix](family, apply("snap", x) if family.support.whole and x.args else x, *values)
