"""What the leaves of a model's graph stand for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from quappy.data.labels import Label
from quappy.graph.functions import rewrite
from quappy.graph.node import ONE, Node, leaves, variable


@dataclass(frozen=True, slots=True)
class Column:
    """A column or scalar of the data: its numbers as a leaf, and its labels as a key."""

    name: str


@dataclass(frozen=True, slots=True)
class Matches:
    """1 where a column has this label."""

    column: str
    label: Label


@dataclass(frozen=True, slots=True)
class Category:
    """The position of an outcome among its categories."""

    column: str


@dataclass(frozen=True, slots=True)
class Whole:
    """A whole number in a comparison, too large for a constant to hold exactly."""

    value: int


@dataclass(frozen=True, slots=True)
class Summary:
    """A statistic of the fitted rows, frozen."""

    kind: str
    operand: Node


@dataclass(frozen=True, slots=True)
class Spline:
    operand: Node
    knots: int
    degree: int


Key: TypeAlias = Column | Label


@dataclass(frozen=True, slots=True)
class Element:
    """A scalar parameter, or the element of a vector that each row's keys pick."""

    name: str
    keys: tuple[Key, ...] = ()


@dataclass(frozen=True, slots=True)
class Product:
    """A matrix of data times the vector parameter `name`."""

    name: str
    matrix: str | Spline


Leaf: TypeAlias = Column | Matches | Category | Summary | Element | Product
Reading: TypeAlias = Literal["numbers", "labels", "matrices"]


def readings(nodes: Iterable[Node]) -> Iterator[tuple[str, Reading]]:
    """The data that each row needs, and how it is read. A summary needs none, being frozen."""
    for leaf in leaves(nodes):
        match leaf:
            case Column(name):
                yield name, "numbers"
            case Element(_, keys):
                yield from ((key.name, "labels") for key in keys if isinstance(key, Column))
            case Matches(name) | Category(name):
                yield name, "labels"
            case Product(_, Spline(operand)):
                yield from readings([operand])
            case Product(_, str(name)):
                yield name, "matrices"


def parameters_in(nodes: Iterable[Node]) -> list[Element | Product]:
    return [leaf for leaf in leaves(nodes) if isinstance(leaf, Element | Product)]


def is_logical(node: Node) -> bool:
    """Whether it is the result of a comparison."""
    if node.op == "add" and len(node.args) == 2 and node.args[0] is ONE and node.args[1].op == "negative":
        node = node.args[1].args[0]
    return node.op in ("less", "less_equal", "equal", "both", "either") or isinstance(node.value, Matches)


def reindexed(nodes: Sequence[Node], swaps: Mapping[Key, Key]) -> list[Node]:
    """The same expressions, with other keys in their indices."""

    def swap(node: Node) -> Node:
        if isinstance(node.value, Element):
            return variable(Element(node.value.name, tuple(swaps.get(key, key) for key in node.value.keys)))
        return node

    return rewrite(nodes, swap)
