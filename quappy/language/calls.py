"""The language's functions and links, and R's rules for matching arguments."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from quappy.distributions.family import Family
from quappy.errors import ModelError, listing, suggest
from quappy.graph import functions as fn
from quappy.graph.node import Node, apply
from quappy.language.family_names import family_called
from quappy.structures.records import STRUCTURES
from quappy.syntax.tree import Call, Expression

_R_NO_OPS = ("I", "as.vector", "as.numeric")

ELEMENTWISE: dict[str, Callable[[Node], Node]] = {
    **{name: partial(apply, name) for name in ("exp", "expm1", "log1p", "sqrt", "abs", "sin", "cos", "tan", "tanh")},
    **{name: partial(apply, name) for name in ("atan", "atanh", "sinh", "cosh")},
    "log1m": fn.log1m,
    "log2": lambda x: fn.log(x) / math.log(2),
    "log10": lambda x: fn.log(x) / math.log(10),
    "lgamma": fn.lgamma,
    "logit": fn.logit,
    "inv_logit": fn.expit,
    "logistic": fn.expit,
    **dict.fromkeys(_R_NO_OPS, lambda x: x),
}
EXTREMES: dict[str, Callable[[Sequence[Node]], Node]] = {
    "pmax": lambda nodes: reduce(fn.maximum, nodes),
    "pmin": lambda nodes: reduce(fn.minimum, nodes),
}
SUMMARIES = ("sum", "mean", "sd", "median", "min", "max", "standardize", "normalize")
FUNCTIONS = (
    *ELEMENTWISE,
    *EXTREMES,
    *SUMMARIES,
    "log",
    "pnorm",
    "ifelse",
    "softmax",
    "c",
    "bspline",
    "terms",
    "monotonic",
    "log_mix",
    "log_sum_exp",
)

INVERSE_LINKS: dict[str, Callable[[Node], Node]] = {
    "log": fn.exp,
    "logit": fn.expit,
    "probit": fn.ndtr,
    "cloglog": fn.inv_cloglog,
    "exp": fn.log,
}


def family_of(expression: Expression) -> Family | None:
    """The distribution that an expression names, if it is a call of one."""
    if isinstance(expression, Call) and expression.function.name in STRUCTURES:
        return STRUCTURES[expression.function.name]
    return family_called(expression)


def match_arguments(
    call: Call, names: Sequence[str], required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> dict[str, Expression]:
    """Keywords claim their places first, and positional arguments fill the rest in order."""
    if not call.keywords and len(call.positional) == len(names):
        return dict(zip(names, call.positional, strict=True))
    function = call.function.name
    aliases = aliases or {}
    usage = f"Write {function}({', '.join(names)})."
    matched: dict[str, Expression] = {}
    for keyword, value in call.keywords:
        name = keyword.name if keyword.name in names else aliases.get(keyword.name)
        if name is None:
            if function == "ifelse":
                usage = f"To compare, write {keyword.name} == {value.span.text}."
            raise ModelError(
                f"{function} has no argument {keyword.name!r}.",
                keyword.span,
                suggest(keyword.name, [*names, *aliases], usage),
            )
        if name in matched:
            raise ModelError(f"{function} is given {name!r} twice.", keyword.span, usage)
        matched[name] = value
    open_names = [name for name in names if name not in matched]
    if len(call.positional) > len(open_names):
        if re.search(r"\d,\d", call.span.text):
            usage += " Decimals take a point: 0.5, not 0,5."
        count = f"{len(names)} argument{'s' * (len(names) != 1)}"
        raise ModelError(
            f"{function} takes {count}, but is given {len(call.positional) + len(matched)}.",
            call.positional[len(open_names)].span,
            usage,
        )
    matched |= zip(open_names, call.positional, strict=False)
    if missing := [name for name in required if name not in matched]:
        taken = "".join(f" It takes {matched[n].span.text} as its {n!r}." for n in open_names if n in matched)
        raise ModelError(f"{function} needs {listing(missing)}.{taken}", call.span, usage)
    return matched
