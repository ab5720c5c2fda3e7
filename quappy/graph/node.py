"""Interned nodes and their arithmetic. Equal expressions are one object, so sharing is free."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from quappy.graph.primitives import PRIMITIVES

# How a node depends on the variables.
FIXED, AFFINE, NONLINEAR = 0, 1, 2


class Node:
    """An operation on other nodes, a constant, or a leaf whose `value` says what it stands for."""

    __slots__ = ("__weakref__", "args", "degree", "op", "value")
    __array_ufunc__ = None

    def __init__(self, op: str, args: tuple["Node", ...], value: Any, degree: int) -> None:
        self.op = op
        self.args = args
        self.value = value
        self.degree = degree

    def __add__(self, other: "Operand") -> "Node":
        return add(self, lift(other))

    def __radd__(self, other: float) -> "Node":
        return add(lift(other), self)

    def __sub__(self, other: "Operand") -> "Node":
        return add(self, negative(lift(other)))

    def __rsub__(self, other: float) -> "Node":
        return add(lift(other), negative(self))

    def __mul__(self, other: "Operand") -> "Node":
        return multiply(self, lift(other))

    __rmul__ = __mul__

    def __truediv__(self, other: "Operand") -> "Node":
        return divide(self, lift(other))

    def __rtruediv__(self, other: float) -> "Node":
        return divide(lift(other), self)

    def __pow__(self, other: "Operand") -> "Node":
        return power(self, lift(other))

    def __neg__(self) -> "Node":
        return negative(self)


Operand: TypeAlias = Node | float

_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
_interning = Lock()


def _intern(op: str, args: tuple[Node, ...], value: Hashable, degree: int) -> Node:
    key = (op, args, value, degree)
    with _interning:
        node = _interned.get(key)
        if node is None:
            node = _interned[key] = Node(op, args, value, degree)
    return node


def constant(value: float) -> Node:
    return _constant(float(value) + 0.0)  # Adding 0 turns -0 into 0.


@lru_cache(maxsize=256)  # Most models use the same few numbers, which would otherwise be freed and made again.
def _constant(value: float) -> Node:
    return _intern("constant", (), value, FIXED)


def given(meaning: Hashable) -> Node:
    """A leaf that is known before the variables are."""
    return _intern("leaf", (), meaning, FIXED)


def variable(meaning: Hashable) -> Node:
    """A leaf that derivatives are taken in."""
    return _intern("leaf", (), meaning, AFFINE)


ZERO, ONE = constant(0), constant(1)


def lift(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def apply(op: str, *args: Node) -> Node:
    """The node for an operation, folded if its arguments are constants, and otherwise as given."""
    degree = max([arg.degree for arg in args])
    if degree == FIXED:
        if all(arg.op == "constant" for arg in args):
            with np.errstate(all="ignore"):
                return constant(PRIMITIVES[op](*(np.float64(arg.value) for arg in args)))
    elif not _keeps_degree(op, args):
        degree = NONLINEAR
    return _intern(op, args, None, degree)


class Output(NamedTuple):
    """One result of a function that has no formula, such as the solution of a differential equation."""

    function: Callable[..., Sequence[Any]]
    """Elementwise. It is called with a sequence of the outputs that are wanted, and then the arguments."""
    component: int
    derivative: tuple[int, ...] = ()
    """The positions of the arguments that it is differentiated in, sorted."""


def external(output: Output, *args: Node) -> Node:
    return _intern("external", args, output, NONLINEAR if any(arg.degree for arg in args) else FIXED)


def _keeps_degree(op: str, args: tuple[Node, ...]) -> bool:
    if op == "multiply":
        return FIXED in (args[0].degree, args[1].degree)
    if op == "divide":
        return args[1].degree == FIXED
    return op in ("add", "negative") or (op == "where" and args[0].degree == FIXED)


def add(*terms: Node) -> Node:
    kept = [term for term in terms if term is not ZERO]
    return apply("add", *kept) if len(kept) > 1 else kept[0] if kept else ZERO


def negative(x: Node) -> Node:
    return x.args[0] if x.op == "negative" else apply("negative", x)


def multiply(a: Node, b: Node) -> Node:
    if b.op == "constant":
        a, b = b, a
    if ZERO in (a, b):
        return ZERO
    if a is ONE or b is ONE:
        return b if a is ONE else a
    # Signs move outward, where they cancel or become subtractions.
    if a.op == "negative":
        return negative(multiply(a.args[0], b))
    if b.op == "negative":
        return negative(multiply(a, b.args[0]))
    if a.op == "constant":
        if a.value == -1:
            return negative(b)
        if b.op == "multiply" and b.args[0].op == "constant":
            return multiply(constant(a.value * b.args[0].value), b.args[1])
    return apply("multiply", a, b)


def divide(a: Node, b: Node) -> Node:
    if b is ONE or (a is ZERO and b is not ZERO):
        return a
    return negative(divide(a.args[0], b)) if a.op == "negative" else apply("divide", a, b)


def power(base: Node, exponent: Node) -> Node:
    if exponent is ZERO:
        return ONE
    if exponent is ONE:
        return base
    if exponent.op == "constant" and exponent.value == 2:
        return apply("multiply", base, base)
    return apply("power", base, exponent)


def walk(roots: Iterable[Node], descend: Callable[[Node], object] | None = None) -> list[Node]:
    """Each node once, after its arguments. A node that fails `descend` is listed without them."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node, Iterator[Node]]] = []
    pending = iter(roots)
    while True:
        for node in pending:
            if node not in seen:
                seen.add(node)
                if node.args and (descend is None or descend(node)):
                    path.append((node, pending))
                    pending = iter(node.args)
                    break
                order.append(node)
        else:
            if not path:
                return order
            node, pending = path.pop()
            order.append(node)


def leaves(roots: Iterable[Node]) -> list[Any]:
    """What the leaves beneath `roots` stand for, in reading order."""
    return [node.value for node in walk(roots) if node.op == "leaf"]


def compute(node: Node, args: Sequence[Any]) -> Any:
    """An operation's value, given those of its arguments."""
    return node.value.function([node.value], *args)[0] if node.op == "external" else PRIMITIVES[node.op](*args)


def evaluate(root: Node, read: Callable[[Any], Any]) -> Any:
    """Compute an expression once, without the cost of generating code. `read` gives each leaf's value."""
    if not root.args:
        return read(root.value) if root.op == "leaf" else np.float64(root.value)
    values: dict[Node, Any] = {}
    for node in walk([root]):
        values[node] = compute(node, [values[arg] for arg in node.args]) if node.args else evaluate(node, read)
    return values[root]
