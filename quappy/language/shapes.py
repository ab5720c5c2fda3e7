"""Infer each parameter's axes from how it is indexed, declared, and used beside others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from quappy.data.labels import Label
from quappy.errors import ModelError, Span
from quappy.graph.node import Node
from quappy.language.advice import needs_index, unknown_index
from quappy.language.leaves import (
    EVERY,
    Across,
    Column,
    Element,
    Key,
    Product,
    leaves_within,
    parameters_in,
    stand_in,
)
from quappy.language.spec import Axis, Density, Scope, Shape, Size
from quappy.language.vector_arguments import VectorArguments
from quappy.syntax.tree import Name

_Place: TypeAlias = tuple[str, int]
"""A parameter, and one of its axes."""


@dataclass(frozen=True)
class Uses:
    """One statement's nodes. A key on its left that is no column stands for one axis, wherever it appears in them."""

    nodes: Sequence[Node]
    keys: Sequence[Key] = ()
    names: Sequence[str] = ()
    """The parameters that have those keys, if it is a prior."""
    sizes: Sequence[Size | Column] = ()
    """What its declaration says of the last keys: a number of labels, or the column that has them."""
    is_modelled: bool = True


@dataclass
class _Inference:
    scope: Scope
    shapes: dict[str, Shape]
    links: dict[_Place, list[_Place]] = field(default_factory=lambda: defaultdict(list))
    maybe_rows: list[_Place] = field(default_factory=list)
    """Axes that the row index picks in a definition alone."""
    prior_keys: dict[str, list[Sequence[Key]]] = field(default_factory=lambda: defaultdict(list))

    def axis(self, place: _Place) -> Axis:
        return self.shapes[place[0]].axes[place[1]]

    def add_axes(self, name: str, count: int, span: Span) -> None:
        shape = self.shapes[name]
        shape.axes = shape.axes or [Axis() for _ in range(count)]
        if len(shape.axes) != count:
            raise ModelError(
                f"The number of indices of {name!r} is {len(shape.axes)} elsewhere, and {count} here.",
                span,
                "Use the same number everywhere, or use two parameters.",
            )

    def add_keys(self, name: str, keys: Sequence[Key], span: Span) -> None:
        self.add_axes(name, len(keys), span)
        for axis, key in zip(self.shapes[name].axes, keys, strict=True):
            if not isinstance(key, Column):
                axis.literals.setdefault(key, span)
            elif key.name in self.scope.kinds:
                _add_column(axis, key.name)

    def add_leaves(self, nodes: Iterable[Node]) -> list[Element | Product]:
        used = parameters_in(nodes)
        for leaf in used:
            span = self.scope.spans[leaf]
            if isinstance(leaf, Product):
                self.add_axes(leaf.name, 1, span)
                self.shapes[leaf.name].matrices.append(leaf.matrix)
            elif leaf.keys:
                self.add_keys(leaf.name, leaf.keys, span)
        return used

    def link_statement(self, uses: Uses) -> None:
        leaves = list(leaves_within(uses.nodes))
        elements = [*(Element(name, tuple(uses.keys)) for name in uses.names), *leaves]
        for key in uses.keys:
            if isinstance(key, Column) and key.name not in self.scope.kinds:
                self.link(list(_places(elements, key)))
        for key, size in zip(reversed(uses.keys), reversed(uses.sizes), strict=False):
            # A definition is as long as the vectors in it.
            for place in _places(elements[: len(uses.names)] or leaves, key):
                if isinstance(size, Column):
                    _add_column(self.axis(place), size.name)
                else:
                    self.axis(place).sizes.append(size)
        for leaf in leaves:
            for key in leaf.keys if isinstance(leaf, Across) and leaf.kind != "pairs" else ():
                along = [(leaf.along, len(self.shapes[leaf.along].axes) - 1)] if leaf.along else []
                self.link([*along, *_places(leaves_within([leaf.operand]), key)])
        row = Column(self.scope.row)
        for place in () if row in uses.keys else _places(leaves, row):
            if uses.is_modelled:
                _add_column(self.axis(place), row.name)
            else:
                self.maybe_rows.append(place)

    def link(self, places: Sequence[_Place]) -> None:
        for other in places[1:]:
            self.links[places[0]].append(other)
            self.links[other].append(places[0])

    def share_labels(self) -> None:
        """An axis without labels of its own takes those of one that it is linked to, the best informed first."""
        sized = {each.size for each in self.scope.counted}
        counted = {(name, len(shape.axes) - 1) for name, shape in self.shapes.items() if name in sized}
        places = [(name, number) for name, shape in self.shapes.items() for number in range(len(shape.axes))]
        settled: set[_Place] = set()

        def spread(sources: Iterable[_Place]) -> None:
            pending = [place for place in sources if place not in settled]
            settled.update(pending)
            for source in pending:
                for place in self.links.get(source, ()):
                    if place not in settled:
                        self.axis(place).like = source
                        self.axis(place).columns = list(self.axis(source).columns)
                        settled.add(place)
                        pending.append(place)

        def has_names(place: _Place) -> bool:
            shape = self.shapes[place[0]]
            return bool(self.axis(place).columns or shape.matrices or shape.labels or shape.pairs_of)

        spread(place for place in places if has_names(place) or place in counted)
        spread(place for place in places if self.axis(place).sizes)
        # Linked vectors that only quoted or numbered labels index have all of those.
        for place in places:
            if place not in settled and self.axis(place).literals:
                before = set(settled)
                spread([place])
                for other in settled - before:
                    self.axis(place).literals |= self.axis(other).literals
        for place in self.maybe_rows:
            if place not in settled:
                _add_column(self.axis(place), self.scope.row)
                spread([place])
        for place in places:
            if place not in settled:
                raise self.without_labels(*place)

    def without_labels(self, name: str, axis: int) -> ModelError:
        """Only stand-ins such as the j of ``a[j] ~ ...`` index this axis."""
        shape, scope = self.shapes[name], self.scope
        partners = {name, *(other for other, each in self.shapes.items() if each.axes is shape.axes)}
        uses = [keys for other in partners for keys in self.prior_keys.get(other, ())]
        uses += [leaf.keys for leaf in scope.spans if isinstance(leaf, Element) and leaf.name in partners]
        keys = (use[axis] for use in uses if len(use) > axis)
        written = [key.name for key in keys if isinstance(key, Column) and key.name in scope.spans]
        if written and scope.spans[written[0]].text == written[0]:
            return unknown_index(Name(scope.spans[written[0]], written[0]), scope)
        return ModelError(
            f"{name!r} is used as a vector, but nothing gives its length.",
            shape.span,
            f"Index it by a column or by numbers, as in {name}[g] or {name}[1], or declare it: vector[3]:{name}.",
        )


def _add_column(axis: Axis, column: str) -> None:
    if column not in axis.columns:
        axis.columns.append(column)


def _places(leaves: Iterable[object], key: Key) -> Iterator[_Place]:
    for leaf in leaves:
        if isinstance(leaf, Element):
            yield from ((leaf.name, number) for number, own in enumerate(leaf.keys) if own == key)


def infer_shapes(
    scope: Scope, priors: Sequence[Density], statements: Sequence[Uses], vectors: VectorArguments
) -> dict[str, Shape]:
    """`statements` has the priors too."""
    shapes = {
        name: Shape(scope.parameters[name], labels=vectors.labels.get(name, ()), pairs_of=vectors.pairs_of.get(name))
        for prior in priors
        for name in prior.names
    }
    inference = _Inference(scope, shapes)
    used = inference.add_leaves(node for uses in statements for node in uses.nodes if node.degree)
    for prior in priors:
        name = prior.names[0]
        is_along = prior.is_along_last_axis or name in vectors.ordered
        keys = prior.keys
        if prior.family.shape == "correlation" and shapes[name].labels:
            inference.add_axes(name, 1, prior.span)
        if is_along and (len(shapes[name].axes) == len(keys) + 1 or not (keys or shapes[name].axes)):
            keys += (stand_in("last"),)
        for name in prior.names if keys else ():
            _refuse_transposed(name, keys, shapes[name], prior.span)
            inference.prior_keys[name].append(keys)
            inference.add_keys(name, keys, prior.span)
        if len(prior.names) > 1:
            _share_axes(prior, shapes)
    if any(shape.axes for shape in shapes.values()):
        for uses in statements:
            inference.link_statement(uses)
        _note_whole_vectors(shapes, priors, vectors)
        inference.share_labels()
    for leaf in used:
        if isinstance(leaf, Element) and not leaf.keys and shapes[leaf.name].axes:
            raise _needs_index(leaf, priors, shapes[leaf.name], scope)
    return shapes


def _refuse_transposed(name: str, keys: Sequence[Key], shape: Shape, span: Span) -> None:
    """With ``a[g, h]`` in use, a prior on ``a[h, g]`` would pool the labels of both, and run along the wrong one."""
    for axis, key in zip(shape.axes, keys, strict=False):
        if not isinstance(key, Column) or key.name in axis.columns:
            continue
        if any(key.name in other.columns for other in shape.axes):
            raise ModelError(
                f"{key.name!r} is in another place among the indices of {name!r} here than where {name!r} is used.",
                span,
                "Put the indices in the same order everywhere.",
            )


def _note_whole_vectors(shapes: Mapping[str, Shape], priors: Sequence[Density], vectors: VectorArguments) -> None:
    for name, sizes in vectors.scope.lengths.items():
        if name in shapes:
            shapes[name].axes[-1].sizes += sizes
    whole = {*vectors.ordered, *vectors.scope.simplexes}
    for prior in priors:
        used = parameters_in(prior.argument_nodes) if prior.is_along_last_axis else []
        whole |= {leaf.name for leaf in used if isinstance(leaf, Element) and EVERY in leaf.keys}
    for name in whole & shapes.keys():
        shapes[name].is_whole = True


def _needs_index(leaf: Element, priors: Sequence[Density], shape: Shape, scope: Scope) -> ModelError:
    declared = next((prior.keys for prior in priors if leaf.name in prior.names and prior.keys), ())
    keys = [key.name for key in declared if isinstance(key, Column) and key.name in scope.kinds]
    if len(keys) != len(shape.axes):
        keys = [
            next(iter([*axis.columns, *map(_as_key, axis.literals)]), "j" if axis.sizes else "1") for axis in shape.axes
        ]
    return needs_index(leaf.name, keys, scope.spans[leaf], has_matrix=bool(shape.matrices))


def _as_key(label: Label) -> str:
    is_word = isinstance(label, str) and not label.replace(",", "").isdecimal()
    return f'"{label}"' if is_word else str(label)


def _share_axes(prior: Density, shapes: Mapping[str, Shape]) -> None:
    first, *others = (shapes[name] for name in prior.names)
    for name, other in zip(prior.names[1:], others, strict=True):
        if len(other.axes) != len(first.axes) or first.matrices or other.matrices:
            raise ModelError(
                f"{prior.names[0]!r} and {name!r} are correlated, but are not indexed alike.",
                prior.span,
                "Write c(a, b)[g].",
            )
        for shared, axis in zip(first.axes, other.axes, strict=True):
            shared.columns += [column for column in axis.columns if column not in shared.columns]
            shared.literals |= axis.literals
        other.axes = first.axes
