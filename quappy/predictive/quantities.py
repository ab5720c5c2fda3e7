"""Functions of the parameters: derived quantities, and the expressions that `draws` is asked for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.data.labels import Labelled, Levels
from quappy.distributions.correlated import dimension_of
from quappy.errors import DataError, ModelError, Span
from quappy.graph.node import Node, leaves, variable
from quappy.language.leaves import Column, Element, Product, readings
from quappy.language.spec import Scope, Vector
from quappy.model.by_label import label_reader
from quappy.model.model import Model
from quappy.model.questions import lower_question
from quappy.model.reader import Reader
from quappy.model.validation import check_finite
from quappy.options import check_output
from quappy.predictive.evaluator import Evaluator
from quappy.predictive.imputed_quantity import SummedGaps, summed_gaps_named
from quappy.predictive.imputed_values import ImputedValues, unknowns_read
from quappy.predictive.rows import fitted_rows
from quappy.syntax.parser import parse_expression
from quappy.syntax.tree import Index, Name, parts_of


@dataclass(frozen=True)
class Quantity:
    """Nodes that are evaluated for each combination of labels, or else for each fitted row, and stacked."""

    model: Model
    nodes: Sequence[Node]
    span: Span
    keys: Mapping[str, Levels] | None

    @property
    def axes(self) -> tuple[Levels, ...]:
        return tuple((self.keys or {}).values())

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one node."""
        if self.keys is None:
            return (fitted_rows(self.model).size,)
        return tuple(map(len, self.axes)) if self.cells is None else self.cells.shape

    @cached_property
    def cells(self) -> Array | None:
        """The combinations of labels that it has, if a vector in it has elements for only some."""
        found = None
        for leaf in leaves(self.nodes) if self.keys else ():
            if not isinstance(leaf, Element) or Column not in map(type, leaf.keys):
                continue
            parameter = self.model.layout[leaf.name]
            if parameter.cells is None:
                continue
            is_aligned = leaf.keys == tuple(map(Column, self.keys or ())) and parameter.axes == self.axes
            if not is_aligned or not (found is None or np.array_equal(found, parameter.cells)):
                raise ModelError(
                    f"{leaf.name!r} has elements only for the labels that fitted rows have together.",
                    self.span,
                    "Take it whole, or one element of it.",
                )
            found = parameter.cells
        return found

    @property
    def size(self) -> int:
        return len(self.nodes) * math.prod(self.shape)

    def check_size(self) -> None:
        if self.keys and self.size > limits.ELEMENTS:
            raise ModelError(
                f"This has {self.size:,} elements, and the limit is {limits.ELEMENTS:,}.",
                self.span,
                "Leave it out with pars=, and ask qp.draws for single elements.",
            )

    @cached_property
    def reader(self) -> Reader:
        if self.keys is None:
            return self.model.reader(fitted_rows(self.model))
        self.check_size()
        count = math.prod(self.shape)
        cells = np.arange(count) if self.cells is None else self.cells
        codes = np.unravel_index(cells, [*map(len, self.axes)]) if self.axes else ()
        labelled = {key: Labelled(own, axis) for own, (key, axis) in zip(codes, self.keys.items(), strict=True)}
        return label_reader(labelled, count, [name for name, _ in readings(self.nodes)], self.model.reader(), self.span)

    def values(self, points: Array) -> Array:
        """Its elements x draws, given the model's elements x draws."""
        check_output(points.shape[1], self.size, "Leave large derived quantities out with pars=, or use fewer draws.")
        imputed = ImputedValues(self.model, unknowns_read(self.model, self.nodes) if self.keys is None else (), points)
        block = imputed.block(Evaluator(self.model.spec, self.reader, points), slice(0, self.reader.table.size))
        return np.concatenate([block.value(node) for node in self.nodes])


def derived_quantity(model: Model, name: str) -> Quantity:
    definition = model.spec.scope.definitions[name]
    assert isinstance(definition.value, Node)
    nodes, span = [definition.value], definition.span
    return Quantity(model, nodes, span, {key: _labels_of(key, model, nodes, span) for key in definition.keys})


def quantity_of(model: Model, text: str) -> tuple[Quantity | SummedGaps, tuple[int, ...]]:
    """With the shape of one draw. A vector's bare name stands for all its elements, and a column for all rows."""
    expression = parse_expression(text)
    if (gaps := summed_gaps_named(model, expression)) is not None:
        return gaps, gaps.shape
    value, whole_keys, own = lower_question(model, expression)
    nodes = list(value.items) if isinstance(value, Vector) else [value]
    _check_leaves(model, nodes, own, expression.span)
    columns = [name for name, _ in readings(nodes) if name not in model.table.scalars]
    written = [key for part in parts_of(expression) if isinstance(part, Index) for key in part.keys]
    keys = [*whole_keys, *(key.name for key in written if isinstance(key, Name) and key.name in columns)]
    if set(columns) <= set(keys) and not any(isinstance(leaf, Product) for leaf in leaves(nodes)):
        # In 0*a, the vector that gives the labels has been simplified away.
        vanished = [
            variable(leaf) for leaf in own.spans if isinstance(leaf, Element) and leaf not in model.spec.scope.spans
        ]
        labels = {key: _labels_of(key, model, [*nodes, *vanished], expression.span) for key in keys}
        quantity = Quantity(model, nodes, expression.span, labels)
    elif whole_keys:
        raise ModelError("This mixes a whole vector with rows of the data.", expression.span, "Index the vector.")
    else:
        quantity = Quantity(model, nodes, expression.span, None)
        if not unknowns_read(model, nodes):
            check_finite(nodes, quantity.reader, expression.span)
        for leaf in leaves(nodes):
            if isinstance(leaf, Element) and quantity.reader.unseen_columns(leaf):
                raise ModelError(f"{leaf.name!r} has other labels than this index.", own.spans.get(leaf))
    if isinstance(value, Vector) and value.is_softmax:
        raise ModelError(
            "The probabilities of categories are not an expression.", expression.span, "Use qp.probs(fit)."
        )
    return quantity, (len(nodes), *quantity.shape) if isinstance(value, Vector) else quantity.shape


def correlation_matrices(elements: Array) -> Array:
    """Draws x rows x columns, from the elements above the diagonal x draws."""
    size = dimension_of(len(elements))
    rows, columns = np.triu_indices(size, 1)
    matrices = np.ones((elements.shape[1], size, size))
    matrices[:, rows, columns] = matrices[:, columns, rows] = elements.T
    return matrices


def _check_leaves(model: Model, nodes: Sequence[Node], scope: Scope, span: Span) -> None:
    for leaf in leaves(nodes):
        if not isinstance(leaf, Element | Product):
            continue
        parameter, at = model.layout.parameters.get(leaf.name), scope.spans.get(leaf, span)
        if parameter is None:
            raise ModelError(f"Nothing in the model uses {leaf.name!r}, so it was not fitted.", at)
        if isinstance(leaf, Product) and leaf not in model.spec.scope.spans:
            raise ModelError(f"The model does not multiply {leaf.name!r} by this matrix.", at, "Use the model's own.")
        if isinstance(leaf, Element):
            if len(leaf.keys) != len(parameter.axes):
                raise ModelError(f"The number of indices of {leaf.name!r} is {len(parameter.axes)}.", at)
            for axis, key in enumerate(leaf.keys):
                if not isinstance(key, Column):
                    parameter.check_label(axis, key, at)
    needs, table = scope.needs(nodes), model.table
    kinds = ((needs.numbers, table.numbers), (needs.labels, table.labels), (needs.matrices, table.matrices))
    absent = [name for needed, held in kinds for name in needed if name not in held]
    if absent or scope.frozen.keys() - model.learned.frozen.keys():
        raise DataError(
            "A posterior keeps only the data and the summaries that its model uses, and this needs more.",
            span,
            "Write the number out, or add a definition to the model.",
        )


def _labels_of(key: str, model: Model, nodes: Sequence[Node], span: Span) -> Levels:
    found = [
        axis
        for leaf in leaves(nodes)
        if isinstance(leaf, Element)
        for axis, used in zip(model.layout[leaf.name].axes, leaf.keys, strict=True)
        if used == Column(key)
    ]
    if found and all(axis.labels == found[0].labels for axis in found):
        return found[0]
    if key not in model.table.labels or any(axis.positions(model.table.labels[key].levels).min() < 0 for axis in found):
        raise ModelError("These vectors do not have the same labels.", span, 'Pick elements: a["x"] - b["y"].')
    return model.table.labels[key].levels
