"""What the leaves of a model's graph stand for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from quappy.data.labels import Label
from quappy.graph.functions import rewrite
from quappy.graph.node import ONE, Node, given, leaves, variable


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
    """A statistic of the fitted rows, frozen. If it is taken `by` columns of labels, a `Lookup` reads it."""

    kind: str
    operand: Node
    by: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Spline:
    operand: Node
    knots: int
    degree: int
    has_stated_knots: bool


@dataclass(frozen=True, slots=True)
class Process:
    """What reads a Gaussian process, at each row's inputs, from the points at which it is held."""

    inputs: tuple[Node, ...]


Key: TypeAlias = Column | Label


def stand_in(name: object) -> Column:
    """A key for an axis that no column indexes. No column can have such a name."""
    return Column(f"\n{name}")


EVERY = stand_in("every")
"""The key along a vector that is given whole, as an argument."""


@dataclass(frozen=True, slots=True)
class Element:
    """A scalar parameter, or the element of a vector that each row's keys pick."""

    name: str
    keys: tuple[Key, ...] = ()


@dataclass(frozen=True, slots=True)
class Product:
    """A matrix of data times the vector parameter `name`."""

    name: str
    matrix: str | Spline | Process
    rescaling: str | None = None
    """'standardize' or 'normalize', if that is done to each column first."""


@dataclass(frozen=True, slots=True)
class Lookup:
    """The value that each row's keys pick from data with one value for each label, or from a summary by label."""

    source: str | Summary
    keys: tuple[Key, ...]


@dataclass(frozen=True)
class Across:
    """An expression for every label of some keys. It is unrolled into plain nodes once the labels are known."""

    kind: str
    """'each' lists the values, as a vector argument. The rest combine them: 'sum', 'max', 'monotonic', ..."""
    operand: Node
    keys: tuple[Column, ...]
    along: str | None = None
    """The parameter whose last axis it must match."""
    column: str | None = None
    """The ordered labels that 'monotonic' reads."""

    @cached_property
    def reads(self) -> list[tuple[str, "Reading"]]:
        """As `readings`, without its own keys."""
        reads = [read for read in dict.fromkeys(readings([self.operand])) if Column(read[0]) not in self.keys]
        return reads if self.column is None else [*reads, (self.column, "labels")]

    @cached_property
    def depth(self) -> int:
        return 1 + max((leaf.depth for leaf in leaves([self.operand]) if isinstance(leaf, Across)), default=0)


Leaf: TypeAlias = Column | Matches | Category | Summary | Element | Product | Lookup | Across
Reading: TypeAlias = Literal["numbers", "labels", "matrices"]


def readings(nodes: Iterable[Node]) -> Iterator[tuple[str, Reading]]:
    """The data that each row needs, and how it is read. A summary needs none, being frozen."""
    for leaf in leaves(nodes):
        match leaf:
            case Column(name):
                yield name, "numbers"
            case Element(_, keys) | Lookup(_, keys):
                yield from ((key.name, "labels") for key in keys if isinstance(key, Column))
            case Matches(name) | Category(name):
                yield name, "labels"
            case Product(_, Spline(operand)):
                yield from readings([operand])
            case Product(_, Process(inputs)):
                yield from readings(inputs)
            case Product(_, str(name)):
                yield name, "matrices"
            case Across():
                yield from leaf.reads


def columns_in(nodes: Iterable[Node]) -> list[str]:
    """The names among the `readings`, each once."""
    return list(dict(readings(nodes)))


def leaves_within(nodes: Iterable[Node]) -> list[Any]:
    """With the leaves inside those that are yet to be unrolled."""
    found = leaves(nodes)
    opened: set[Across] = set()
    # The list grows as it is read.
    for leaf in found:
        if isinstance(leaf, Across) and leaf not in opened:
            opened.add(leaf)
            found += leaves([leaf.operand])
    return found


def parameters_in(nodes: Iterable[Node]) -> list[Element | Product]:
    return [leaf for leaf in leaves_within(nodes) if isinstance(leaf, Element | Product)]


def is_logical(node: Node) -> bool:
    """Whether it is the result of a comparison."""
    if node.op == "add" and len(node.args) == 2 and node.args[0] is ONE and node.args[1].op == "negative":
        node = node.args[1].args[0]
    return node.op in ("less", "less_equal", "equal", "both", "either") or isinstance(node.value, Matches)


def reindexed(nodes: Sequence[Node], swaps: Mapping[Key, Key]) -> list[Node]:
    """The same expressions, with other keys in their indices."""

    def swap(node: Node) -> Node:
        match node.value:
            case Element(name, keys):
                return variable(Element(name, tuple(swaps.get(key, key) for key in keys)))
            case Lookup(source, keys):
                return given(Lookup(source, tuple(swaps.get(key, key) for key in keys)))
            case Across(_, operand, keys) if any(Column(name) in swaps for name, _ in node.value.reads):
                (inner,) = reindexed([operand], {old: new for old, new in swaps.items() if old not in keys})
                return variable(replace(node.value, operand=inner))
        return node

    return rewrite(nodes, swap)
