"""A checked model, before it has met the values of any data."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from quappy.data.labels import Label
from quappy.data.table import Needs
from quappy.distributions.family import Argument, Domain, Family
from quappy.distributions.tails import ends
from quappy.errors import Span
from quappy.graph.node import Node
from quappy.language.leaves import Element, Key, Leaf, Process, Spline, Summary, columns_in, parameters_in, readings
from quappy.syntax.tree import Statement

Nodes: TypeAlias = Node | tuple[Node, ...]
Kind: TypeAlias = Literal["scalar", "rows"]
Notice: TypeAlias = tuple[str, Span, str]

CONSTANTS = {"pi": math.pi, "Inf": math.inf, "inf": math.inf, "TRUE": 1.0, "FALSE": 0.0, "True": 1.0, "False": 0.0}


def flatten(values: Iterable[Nodes]) -> list[Node]:
    nodes: list[Node] = []
    for value in values:
        nodes += value if isinstance(value, tuple) else (value,)
    return nodes


@dataclass(frozen=True)
class Vector:
    """``c(...)``, or the scores of ``softmax(...)``."""

    items: tuple[Node, ...]
    is_softmax: bool = False


Value: TypeAlias = Node | Vector | Spline


@dataclass(frozen=True)
class Definition:
    span: Span
    value: Value
    keys: tuple[str, ...] = ()


class Lowered(NamedTuple):
    """A call of a distribution."""

    family: Family
    values: tuple[Nodes, ...]
    spans: tuple[Span, ...]


@dataclass(frozen=True, eq=False)
class Density:
    """A likelihood or a prior."""

    span: Span
    names: tuple[str, ...]
    family: Family
    outcome: Nodes
    arguments: tuple[Nodes, ...]
    argument_spans: tuple[Span, ...]
    keys: tuple[Key, ...] = ()
    """For a prior: which of the parameter's elements it covers."""
    walls: tuple[int, ...] = ()
    """The arguments that the parameters' own bounds do not keep inside their domain."""
    risks: tuple[int, ...] = ()
    """The arguments that can be valid at the mode and yet not for a draw."""
    condition: Node | None = None
    """For a likelihood: an expression of data that is not 0 on its rows. None means every row."""

    @cached_property
    def argument_nodes(self) -> list[Node]:
        return flatten(self.arguments)

    @cached_property
    def has_constant_arguments(self) -> bool:
        return {node.op for node in self.argument_nodes} <= {"constant"}

    @cached_property
    def valid_constants(self) -> tuple[np.float64, ...] | None:
        """The arguments, if they are numbers that the family allows, as those of most priors are."""
        if self.family.shape != "scalar" or not self.has_constant_arguments:
            return None
        for argument, node in zip(self.family.arguments, self.argument_nodes, strict=False):
            if not argument.domain.contains(node.value):
                return None
        if self.family.limits:
            low, high = ends(self.family, *self.arguments)
            if not low.value < high.value:
                return None
        return tuple([np.float64(node.value) for node in self.argument_nodes])

    @cached_property
    def nodes(self) -> list[Node]:
        return flatten([self.outcome, *self.arguments])

    @cached_property
    def columns(self) -> list[str]:
        return columns_in([*self.nodes, *self.condition_nodes])

    @property
    def is_along_last_axis(self) -> bool:
        """Whether it is a joint prior for the elements along one parameter's last axis."""
        return self.family.shape in ("vector", "simplex") and len(self.names) == 1

    @property
    def condition_nodes(self) -> list[Node]:
        return [] if self.condition is None else [self.condition]

    @cached_property
    def argument_columns(self) -> list[str]:
        return [] if self.has_constant_arguments else columns_in(self.argument_nodes)

    @cached_property
    def parents(self) -> list[str]:
        """The parameters in the arguments."""
        moving = [node for node in self.argument_nodes if node.degree]
        return list(dict.fromkeys([leaf.name for leaf in parameters_in(moving)])) if moving else []


def map_nodes(density: Density, change: Callable[[Sequence[Node]], Sequence[Node]]) -> Density:
    """The density with other nodes. `change` may alter the length of a vector."""

    def changed(value: Nodes) -> Nodes:
        return tuple(change(value)) if isinstance(value, tuple) else change([value])[0]

    return replace(density, outcome=changed(density.outcome), arguments=tuple(map(changed, density.arguments)))


class Size(NamedTuple):
    """How many labels an axis has, and the text that says so."""

    span: Span
    count: Node | str  # type: ignore[assignment]
    """An expression of scalars, or the name of a vector in the data that is as long."""


class Counted(NamedTuple):
    """A column whose labels are categories."""

    span: Span
    column: str
    is_ordered: bool
    """Ordered categories have a cutpoint or a step between each two, and others have a score each."""
    size: int | str
    """How many of those the text lists, or the parameter whose last axis has them."""


@dataclass
class Axis:
    """Where the labels along one axis of a parameter come from."""

    columns: list[str] = field(default_factory=list)
    literals: dict[Label, Span] = field(default_factory=dict)
    sizes: list[Size] = field(default_factory=list)
    like: tuple[str, int] | None = None
    """Another parameter's axis, whose labels it takes."""


@dataclass
class Shape:
    span: Span
    axes: list[Axis] = field(default_factory=list)
    matrices: list[str | Spline | Process] = field(default_factory=list)
    labels: tuple[Label, ...] = ()
    """The labels, where a distribution fixes them, as it does for cutpoints and correlations."""
    pairs_of: str | None = None
    """For a correlation matrix: the parameter whose last axis gives its size."""
    is_whole: bool = False
    """Whether its last axis is used as one thing, as a simplex or a vector of cutpoints is."""


@dataclass(frozen=True)
class Dynamics:
    """The differential equations as they were written. Elsewhere, the graph has their solution."""

    time: str
    start: Node
    rates: dict[Span, Node]
    initial: dict[Span, Node]


@dataclass
class Scope:
    """What the names of a model mean, and where each leaf first appeared."""

    kinds: Mapping[str, Kind]
    parameters: dict[str, Span]
    correlations: frozenset[str] = frozenset()
    definitions: dict[str, Definition] = field(default_factory=dict)
    spans: dict[Leaf | str, Span] = field(default_factory=dict)
    """Columns are listed by name."""
    frozen: dict[Summary | Spline, Span] = field(default_factory=dict)
    """In an order in which they can be computed."""
    bounded: dict[tuple[Argument, Node], Span] = field(default_factory=dict)
    """The bounded arguments in calls such as normal_lpdf(...)."""
    unbounded: set[str] = field(default_factory=set)
    """The columns that may be infinite."""
    structured: dict[str, Statement] = field(default_factory=dict)
    """The Gaussian processes and the definitions of covariance matrices, which are lowered where they are used."""
    work: int = 0
    """Operations spent on expanding indexed definitions."""
    states: tuple[str, ...] = ()
    """The names that follow a differential equation."""
    dynamics: Dynamics | None = None
    row: str = "i"
    """The index that stands for each row, or in a statement that has it on the left, for an axis."""
    ranks: dict[str, int] = field(default_factory=dict)
    """How many indices each vector or matrix parameter has."""
    declared: frozenset[str] = frozenset()
    """The parameters that are declared as vectors, and so may be used without an index."""
    simplexes: frozenset[str] = frozenset()
    counted: list[Counted] = field(default_factory=list)
    lengths: dict[str, list[Size]] = field(default_factory=lambda: defaultdict(list))
    """The lengths that distributions require of parameters' last axes."""
    lookups: dict[str, Span] = field(default_factory=dict)
    """The data that has a value for each label, and not for each row."""
    by_label: frozenset[str] = frozenset()
    """The data whose length shows that it is such."""
    term_labels: dict[str, list[Label]] = field(default_factory=dict)
    """The labels of the columns in ``terms(...)`` that hold any."""
    term_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each parameter that multiplies ``terms(...)``."""
    has_comparisons: bool = False
    has_row_index: bool = False
    """Whether a parameter has an element for each row, so that the table gains the column `row`."""
    unknown: dict[str, Span] | None = None
    """While a model is being checked, the names that have no meaning. Otherwise the first is an error."""

    def lacks(self, name: str) -> bool:
        return not (name in self.kinds or name in self.parameters or name in self.definitions or name in CONSTANTS)

    def needs(self, nodes: Iterable[Node]) -> Needs:
        needs = Needs(unbounded=set(self.unbounded), factors=set(self.term_labels), is_compared=self.has_comparisons)
        for name, reading in readings(nodes):
            if name in self.kinds or (name == self.row and self.has_row_index):
                getattr(needs, reading)[name] = self.spans.get(name)
        return needs


@dataclass(frozen=True, eq=False)
class Spec:
    text: str
    scope: Scope
    likelihoods: tuple[Density, ...]
    priors: tuple[Density, ...]
    """Each after the priors of the parameters that it depends on."""
    shapes: dict[str, Shape]
    """In the order of the priors in the text."""
    uses: tuple[tuple[Element, Domain, Span], ...]
    """Parameters that are given directly as a bounded argument."""
    orderings: tuple[tuple[Element, ...], ...]
    """The increasing vectors. Until they are unrolled, a whole one is a single element with the key EVERY."""
    categories: dict[str, int]
    """How many categories each ordered or categorical outcome has, once the data has been read."""
    derived: dict[str, bool]
    """The definitions of parameters alone, and whether each is an end in itself."""
    needs: Needs
    warnings: tuple[Notice, ...]
    is_open: bool = False
    """Whether it has vectors whose length only the data can give, which are yet to be unrolled."""
