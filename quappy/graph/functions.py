"""Functions of nodes. Their simplifications fuse a link with a density: log(expit(x)) becomes a softplus."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from quappy.graph.node import (
    ONE,
    ZERO,
    Node,
    Operand,
    add,
    apply,
    constant,
    divide,
    external,
    lift,
    multiply,
    negative,
    power,
    walk,
)

LOG_SQRT_TAU = 0.5 * math.log(math.tau)

exp = partial(apply, "exp")
expm1 = partial(apply, "expm1")
log1p = partial(apply, "log1p")
sqrt = partial(apply, "sqrt")
absolute = partial(apply, "abs")
tanh = partial(apply, "tanh")
expit = partial(apply, "expit")
softplus = partial(apply, "softplus")
log1mexp = partial(apply, "log1mexp")
logaddexp = partial(apply, "logaddexp")
ndtr = partial(apply, "ndtr")
inv_cloglog = partial(apply, "inv_cloglog")
maximum = partial(apply, "maximum")


def log(x: Node) -> Node:
    match x.op:
        case "exp":
            return x.args[0]
        case "expit":
            return -softplus(-x.args[0])
        case "ndtr":
            return apply("log_ndtr", x.args[0])
        case "inv_cloglog":
            return log1mexp(apply("hazard", x.args[0]))
    return apply("log", x)


def complement(p: Node) -> Node:
    """1 - p, without cancellation when p comes through a link."""
    if p.op in ("expit", "ndtr"):
        return apply(p.op, -p.args[0])
    return exp(-apply("hazard", p.args[0])) if p.op == "inv_cloglog" else 1 - p


def minimum(a: Node, b: Node) -> Node:
    return -maximum(-a, -b)


def log1m(p: Node) -> Node:
    return log(complement(p)) if p.op in ("expit", "ndtr", "inv_cloglog") else log1p(-p)


def logit(p: Node) -> Node:
    return log(p) - log(complement(p))


def times(a: Node, b: Node) -> Node:
    """a * b, where a zero `a` wins over an infinite or undefined `b`."""
    if a.op == "constant" or (b.op == "constant" and math.isfinite(b.value)):
        return a * b
    return -times(a, b.args[0]) if b.op == "negative" else apply("times", a, b)


def xlogy(x: Node, y: Node) -> Node:
    """x log y, which is 0 where x is."""
    logarithm = log(y)
    return times(x, logarithm) if logarithm.op in ("log", "constant") else x * logarithm


def lgamma(x: Node) -> Node:
    return apply("polygamma", x, constant(-1))


def log_rising(x: Node, count: Node) -> Node:
    """lgamma(x + count) - lgamma(x), for a `count` that is whole and known."""
    return apply("rising", x, count, constant(-1))


def log_factorial(count: Node) -> Node:
    return log_rising(ONE, count)


def log_choose(n: Node, k: Node) -> Node:
    return ZERO if n is ONE else log_rising(n - k + 1, k) - log_factorial(k)


def log_beta(a: Node, b: Node) -> Node:
    return add(lgamma(a), lgamma(b), -lgamma(a + b))


def logsumexp(terms: Sequence[Node]) -> Node:
    # The shift cancels, so it needs no derivative.
    shift = apply("peak", *terms)
    return shift + log(add(*(exp(term - shift) for term in terms)))


def log_difference(larger: Node, smaller: Node) -> Node:
    """log(exp(larger) - exp(smaller))."""
    return larger + log1mexp(larger - smaller)


def log_mix(p: Node, first: Node, second: Node) -> Node:
    """log(p exp(first) + (1 - p) exp(second))."""
    return logaddexp(log(p) + first, log1m(p) + second)


def less(a: Operand, b: Operand) -> Node:
    return apply("less", lift(a), lift(b))


def equal(a: Node, b: Operand) -> Node:
    return apply("equal", a, lift(b))


def where(condition: Node, yes: Node, no: Node) -> Node:
    if condition.op == "constant":
        return yes if condition.value else no
    return yes if yes is no else apply("where", condition, yes, no)


_SIMPLIFIERS: dict[str, Callable[..., Node]] = {
    "add": add,
    "negative": negative,
    "multiply": multiply,
    "divide": divide,
    "power": power,
    "log": log,
    "times": times,
    "where": where,
}


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments."""
    if node.op == "external":
        return external(node.value, *args)
    simplify = _SIMPLIFIERS.get(node.op)
    return simplify(*args) if simplify else apply(node.op, *args)


def rewrite(roots: Sequence[Node], replace: Callable[[Node], Node]) -> list[Node]:
    """Rebuild expressions from the leaves up, passing every node through `replace`."""
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = tuple([new[arg] for arg in node.args])
        new[node] = replace(node if args == node.args else rebuild(node, args))
    return [new[root] for root in roots]
