"""Write out the vectors whose length only the data can give, so that every later layer sees plain nodes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product

from quappy import limits
from quappy.data.labels import Label, Levels
from quappy.errors import DataError, ModelError, Span, listing
from quappy.graph import functions as fn
from quappy.graph.node import Node, add, apply, constant, given, variable, walk
from quappy.language.domains import with_domains
from quappy.language.instances import note_leaves
from quappy.language.leaves import EVERY, Across, Category, Column, Element, Key, Lookup, leaves_within, reindexed
from quappy.language.spec import Definition, Scope, Shape, Spec, Vector, map_nodes
from quappy.language.vector_arguments import correlation_labels

_COMBINATIONS: dict[str, Callable[[Sequence[Node]], Node]] = {
    "sum": lambda items: add(*items),
    "mean": lambda items: add(*items) / len(items),
    "max": lambda items: reduce(fn.maximum, items),
    "min": lambda items: reduce(fn.minimum, items),
}


@dataclass
class Unroller:
    scope: Scope
    axes: Mapping[str, Sequence[Levels]]
    """The labels of each parameter, and of the data that has a value for each label."""
    combined: dict[Across, Node] = field(default_factory=dict)

    def nodes(self, nodes: Sequence[Node]) -> list[Node]:
        """A vector argument becomes its elements."""
        unrolled = []
        for node in fn.rewrite(nodes, self._combined):
            unrolled += self._items(node.value) if isinstance(node.value, Across) else [node]
        return unrolled

    def _combined(self, node: Node) -> Node:
        leaf = node.value
        if not isinstance(leaf, Across) or leaf.kind in ("each", "pairs"):
            return node
        if leaf not in self.combined:
            self.combined[leaf] = self._combine(leaf)
        return self.combined[leaf]

    def _combine(self, leaf: Across) -> Node:
        items = self._items(leaf)
        if leaf.column is None:
            return _COMBINATIONS[leaf.kind](items)
        position = given(Category(leaf.column))
        return add(*(step * apply("less", constant(number), position) for number, step in enumerate(items)))

    def _items(self, leaf: Across) -> list[Node]:
        span = self.scope.spans.get(leaf)
        if leaf.kind == "pairs":
            assert leaf.along is not None
            name, labels = leaf.operand.value.name, correlation_labels(len(self.axes[leaf.along][-1]))
            if self.axes[name][0].labels != labels:
                raise ModelError(f"{name!r} has one size here and another elsewhere.", span, "Use two parameters.")
            return [variable(Element(name, (label,))) for label in labels]
        indexed = [each for each in leaves_within([leaf.operand]) if isinstance(each, Element | Lookup)]
        labels_of = [self._labels(key, leaf, indexed, span) for key in leaf.keys]
        self._count(math.prod(len(labels[None]) for labels in labels_of) * len(walk([leaf.operand])), span)
        items = []
        for positions in product(*(range(len(labels[None])) for labels in labels_of)):
            picks = list(zip(leaf.keys, labels_of, positions, strict=True))
            items.append(_picked(leaf.operand, picks))
        items = fn.rewrite(items, self._combined)
        if span:
            note_leaves(self.scope, items, span)
        return items

    def _labels(
        self, key: Column, leaf: Across, indexed: Sequence[Element | Lookup], span: Span | None
    ) -> dict[str | None, Sequence[Label]]:
        """The labels that a key runs over, under None, and those of any vector that is matched by position."""
        found = [(leaf.along, self.axes[leaf.along][-1])] if leaf.along else []
        for each in indexed:
            name = each.name if isinstance(each, Element) else each.source
            if isinstance(name, str) and name in self.axes:
                found += [(name, axis) for axis, own in zip(self.axes[name], each.keys, strict=False) if own == key]
        if not found:
            raise ModelError("This has no fitted vector in it to reduce.", span, "Name a vector of the model.")
        (first, levels), *others = found
        labels: dict[str | None, Sequence[Label]] = {None: levels.labels}
        for name, axis in others:
            if len(axis) == len(levels) and axis.positions(levels).min() >= 0:
                continue
            if len(axis) != len(levels) or not (leaf.along and axis.is_numbered != levels.is_numbered):
                raise ModelError(
                    f"{first!r} has the labels {listing(levels.labels)}, but {name!r} has {listing(axis.labels)}.",
                    span,
                    "Vectors that are used whole together need the same labels.",
                )
            labels[name] = axis.labels
        return labels

    def _count(self, operations: int, span: Span | None) -> None:
        self.scope.work += operations
        if self.scope.work > limits.GRAPH_NODES:
            raise ModelError(
                f"The whole vectors come to more than {limits.GRAPH_NODES:,} operations.",
                span,
                "Take the vector from qp.draws, and reduce it with NumPy.",
            )


def _picked(operand: Node, picks: Sequence[tuple[Column, Mapping[str | None, Sequence[Label]], int]]) -> Node:
    def pick(node: Node) -> Node:
        if node.op != "leaf":
            return node
        leaf = node.value
        name = leaf.name if isinstance(leaf, Element) else leaf.source if isinstance(leaf, Lookup) else None
        swaps: dict[Key, Key] = {key: labels.get(name, labels[None])[at] for key, labels, at in picks}  # type: ignore[arg-type]
        return reindexed([node], swaps)[0]

    return fn.rewrite([operand], pick)[0]


def unrolled(spec: Spec, axes: Mapping[str, Sequence[Levels]]) -> Spec:
    scope = replace(spec.scope, spans=dict(spec.scope.spans))
    unroller = Unroller(scope, axes)
    for prior in spec.priors:
        if prior.is_along_last_axis:
            _check_length(prior.names[0], prior.family.name, len(axes[prior.names[0]][-1]), prior.span)
    for name in (chain[0].name for chain in spec.orderings if chain[0].keys == (EVERY,)):
        _check_order(name, spec.shapes[name], axes[name][-1])
    scope.definitions = {name: _definition(each, unroller) for name, each in scope.definitions.items()}
    shapes = {
        name: replace(shape, labels=axes[name][0].labels)
        if (shape.is_whole or shape.pairs_of) and len(shape.axes) == 1
        else shape
        for name, shape in spec.shapes.items()
    }
    return with_domains(
        replace(
            spec,
            scope=scope,
            likelihoods=tuple(map_nodes(each, unroller.nodes) for each in spec.likelihoods),
            priors=tuple(map_nodes(each, unroller.nodes) for each in spec.priors),
            shapes=shapes,
            orderings=tuple(chain for ordering in spec.orderings for chain in _chains(ordering, axes)),
            is_open=False,
        )
    )


def _check_length(name: str, family: str, length: int, span: Span) -> None:
    most = limits.CORRELATED_EFFECTS if family == "multi_normal" else limits.CATEGORIES
    if not 2 <= length <= most:
        raise ModelError(
            f"{family} needs from 2 to {most} labels along the last index of {name!r}, which has {length:,}.",
            span,
            "The last index is the one that the prior runs along, so put the groups first: a[group, treatment].",
        )


def _check_order(name: str, shape: Shape, levels: Levels) -> None:
    """The alphabet would put high before low."""
    is_stated = levels.is_declared or bool(shape.matrices)
    if not is_stated and any(isinstance(label, str) for label in levels.labels):
        raise DataError(
            f"{name!r} is ordered, but its labels {listing(levels.labels)} have no stated order.",
            shape.span,
            "Index it by numbers, or by a categorical: pandas.Categorical(column, categories=[...], ordered=True).",
        )


def _definition(definition: Definition, unroller: Unroller) -> Definition:
    value = definition.value
    if isinstance(value, Vector):
        return replace(definition, value=replace(value, items=tuple(unroller.nodes(value.items))))
    return replace(definition, value=unroller.nodes([value])[0]) if isinstance(value, Node) else definition


def _chains(ordering: tuple[Element, ...], axes: Mapping[str, Sequence[Levels]]) -> list[tuple[Element, ...]]:
    """A parameter that increases along its last axis does so for each label of the others."""
    name = ordering[0].name
    if ordering[0].keys != (EVERY,):
        return [ordering]
    *others, last = axes[name]
    if len(last) < 2:
        return []
    return [
        tuple(Element(name, (*keys, label)) for label in last.labels)
        for keys in product(*(axis.labels for axis in others))
    ]
