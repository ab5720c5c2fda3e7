"""Symbolic derivatives. Rules are written in the graph's own operations, so they can be applied again."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from quappy.graph.functions import LOG_SQRT_TAU, exp, expit, expm1, log, times, where
from quappy.graph.node import ONE, ZERO, Node, add, apply, external, walk
from quappy.graph.special import TAIL_RULES

# A rule takes the result, one argument's derivative, and all arguments. It gives that argument's share.
Rule = Callable[..., Node]


def _through_base(_: Node, d: Node, base: Node, exponent: Node) -> Node:
    slope = exponent * base ** (exponent - 1)
    is_polynomial = exponent.op == "constant" and exponent.value >= 1 and exponent.value.is_integer()
    return d * slope if is_polynomial else times(d, slope)


RULES: dict[str, tuple[Rule, ...]] = {
    "negative": (lambda y, d, x: -d,),
    "multiply": (lambda y, d, a, b: d * b, lambda y, d, a, b: d * a),
    "times": (lambda y, d, a, b: times(d, b), lambda y, d, a, b: times(a, d)),
    "divide": (lambda y, d, a, b: d / b, lambda y, d, a, b: -(y * (d / b))),
    "power": (_through_base, lambda y, d, a, b: d * times(y, log(a))),
    "exp": (lambda y, d, x: d * y,),
    "hazard": (lambda y, d, x: d * y,),
    "expm1": (lambda y, d, x: d * exp(x),),
    "log": (lambda y, d, x: d / x,),
    "log1p": (lambda y, d, x: d / (1 + x),),
    "sqrt": (lambda y, d, x: times(d, 0.5 / y),),
    "abs": (lambda y, d, x: d * apply("sign", x),),
    "sin": (lambda y, d, x: d * apply("cos", x),),
    "cos": (lambda y, d, x: -(d * apply("sin", x)),),
    "tan": (lambda y, d, x: d * (1 + y * y),),
    "atan": (lambda y, d, x: d / (1 + x * x),),
    "acot": (lambda y, d, x: -(d / (1 + x * x)),),
    "sinh": (lambda y, d, x: d * apply("cosh", x),),
    "cosh": (lambda y, d, x: d * apply("sinh", x),),
    "atanh": (lambda y, d, x: d / ((1 - x) * (1 + x)),),
    "tanh": (lambda y, d, x: d * (4 * expit(2 * x) * expit(-2 * x)),),
    "expit": (lambda y, d, x: d * (y * expit(-x)),),
    "softplus": (lambda y, d, x: d * expit(x),),
    "log1mexp": (lambda y, d, x: d * (exp(-x) / -expm1(-x)),),
    "logaddexp": (lambda y, d, a, b: d * expit(a - b), lambda y, d, a, b: d * expit(b - a)),
    "ndtr": (lambda y, d, x: d * exp(-0.5 * x * x - LOG_SQRT_TAU),),
    "log_ndtr": (lambda y, d, x: d * apply("inverse_mills", x),),
    "inverse_mills": (lambda y, d, x: -(d * (y * (x + y))),),
    "inv_cloglog": (lambda y, d, x: d * exp(x - exp(x)),),
    "polygamma": (lambda y, d, x, order: d * apply("polygamma", x, order + 1),),
    "rising": (lambda y, d, x, count, order: d * apply("rising", x, count, order + 1),),
    "maximum": (
        lambda y, d, a, b: where(apply("less", a, b), ZERO, d),
        lambda y, d, a, b: where(apply("less", a, b), d, ZERO),
    ),
    **TAIL_RULES,
    **dict.fromkeys(["sign", "floor", "peak", "wall", "less", "less_equal", "equal", "both", "either"], ()),
}


def gradients(roots: Sequence[Node]) -> list[dict[Node, Node]]:
    """For each root, its derivative in each variable. Derivatives that vanish are left out."""
    known: dict[Node, dict[Node, Node]] = {}
    for node in walk(roots, descend=lambda node: node.degree):
        if not node.degree or node.op == "leaf":
            known[node] = {node: ONE} if node.degree else {}
            continue
        shares: defaultdict[Node, list[Node]] = defaultdict(list)
        if node.op == "add":
            for arg in node.args:
                for leaf, derivative in known[arg].items():
                    shares[leaf].append(derivative)
        elif node.op == "where":
            # A branch is selected, never multiplied by zero: the other one may be undefined.
            condition, yes, no = node.args
            for leaf in known[yes] | known[no]:
                shares[leaf].append(where(condition, known[yes].get(leaf, ZERO), known[no].get(leaf, ZERO)))
        else:
            for rule, arg in zip(_rules_of(node), node.args, strict=False):
                for leaf, derivative in known[arg].items():
                    shares[leaf].append(rule(node, derivative, *node.args))
        known[node] = {leaf: total for leaf, parts in shares.items() if (total := _total(parts)) is not ZERO}
    return [known[root] for root in roots]


def _rules_of(node: Node) -> Sequence[Rule]:
    if node.op != "external":
        return RULES[node.op]

    def through(position: int) -> Rule:
        output = node.value._replace(derivative=tuple(sorted((*node.value.derivative, position))))
        return lambda y, d, *args: d * external(output, *args)

    return [through(position) for position in range(len(node.args))]


def _total(parts: list[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    return 2 * parts[0] if len(parts) == 2 and parts[0] is parts[1] else add(*parts)
