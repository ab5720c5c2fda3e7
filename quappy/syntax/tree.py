"""The syntax tree. Every node knows where in the text it came from."""

from dataclasses import dataclass, field
from typing import TypeAlias

from quappy.errors import Span


@dataclass(slots=True, eq=False)
class Number:
    span: Span
    value: float
    integer: int | None = None
    """The exact value, if it is written as a whole number. A float cannot tell ids above 2^53 apart."""


@dataclass(slots=True, eq=False)
class String:
    span: Span
    value: str


@dataclass(slots=True, eq=False)
class Name:
    span: Span
    name: str


@dataclass(slots=True, eq=False)
class _Compound:
    """Many passes look through the same few expressions, so each keeps the lists of what is inside it."""

    inside: list["Expression"] | None = field(default=None, init=False, repr=False)
    names: list[Name] | None = field(default=None, init=False, repr=False)


@dataclass(slots=True, eq=False)
class Unary(_Compound):
    span: Span
    operator: str
    operand: "Expression"


@dataclass(slots=True, eq=False)
class Chain(_Compound):
    """Operands joined from left to right. It is flat, so a sum of a thousand terms is not deep."""

    span: Span
    operands: list["Expression"]
    operators: list[str]
    is_bracketed: bool = False


@dataclass(slots=True, eq=False)
class Call(_Compound):
    span: Span
    function: Name
    positional: list["Expression"]
    keywords: list[tuple[Name, "Expression"]]


@dataclass(slots=True, eq=False)
class Index(_Compound):
    span: Span
    base: "Expression"
    keys: list["Expression"]


@dataclass(slots=True, eq=False)
class Blank:
    """An index that is left empty, as the first of ``v[, 1]`` is."""

    span: Span


Expression: TypeAlias = Number | String | Name | Unary | Chain | Call | Index | Blank

OUTCOME = "!Y"
"""The name that stands for the outcome inside ``custom(...)``."""


@dataclass(slots=True, eq=False)
class Declaration:
    """The ``matrix[G, D]`` of ulam's ``matrix[G, D]:a``."""

    span: Span
    kind: str
    sizes: list[Expression]


@dataclass(slots=True, eq=False)
class Statement:
    left: Expression
    right: Expression
    tilde: bool
    condition: Expression | None = None
    """The rows that ``y | condition ~ ...`` applies to."""
    declaration: Declaration | None = None

    @property
    def expressions(self) -> list[Expression]:
        sizes = self.declaration.sizes if self.declaration else []
        return [*sizes, self.left, *([self.condition] if self.condition else []), self.right]

    @property
    def span(self) -> Span:
        return self.left.span.through(self.right.span)


def parts_of(expression: Expression) -> list[Expression]:
    """The expression and everything inside it, in reading order."""
    if not isinstance(expression, _Compound):
        return [expression]
    if expression.inside is None:
        expression.inside = _inside(expression)
    return [expression, *expression.inside]


def _inside(expression: Expression) -> list[Expression]:
    parts = []
    pending = [expression]
    while pending:
        node = pending.pop()
        parts.append(node)
        if isinstance(node, _Compound):
            pending += _children(node)[::-1]
    return parts[1:]


def _children(node: Unary | Chain | Call | Index) -> list[Expression]:
    if isinstance(node, Chain):
        return node.operands
    if isinstance(node, Call):
        return node.positional + [value for _, value in node.keywords] if node.keywords else node.positional
    return [node.base, *node.keys] if isinstance(node, Index) else [node.operand]


def names_in(expression: Expression) -> list[Name]:
    """The list is shared, so it must not be changed."""
    if not isinstance(expression, _Compound):
        return [expression] if isinstance(expression, Name) else []
    if expression.names is None:
        expression.names = [part for part in parts_of(expression) if isinstance(part, Name)]
    return expression.names


def calls_in(expression: Expression) -> list[Call]:
    return [part for part in parts_of(expression) if isinstance(part, Call)]
