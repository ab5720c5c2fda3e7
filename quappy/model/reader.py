"""The values of a graph's leaves on some rows, given what was learned from the fitted rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, Span, listing, suggest
from quappy.graph.node import Node, compute, evaluate, walk
from quappy.language.leaves import (
    Category,
    Column,
    Element,
    Key,
    Lookup,
    Matches,
    Process,
    Product,
    Spline,
    Summary,
    Whole,
)
from quappy.model import splines
from quappy.model.bound_field import BoundField
from quappy.model.comparisons import COMPARISONS, compare
from quappy.model.layout import Layout
from quappy.model.tabulated import Tabulated

_Fact = TypeVar("_Fact")


@dataclass(frozen=True)
class Learned:
    """Everything taken from the fitted rows, to be replayed on any others."""

    layout: Layout
    categories: Mapping[str, Levels]
    frozen: dict[Summary | Spline, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """What `Reader.learn` has noted. With these and the labels, a model can be bound again without its rows."""
    lookups: dict[Any, Tabulated] = field(default_factory=dict)
    """By the name in the data, or by the summary."""
    fields: Mapping[str, BoundField] = field(default_factory=dict)

    @property
    def axes(self) -> dict[str, Sequence[Levels]]:
        """The labels of each parameter, and of the data that has a value for each label."""
        axes = {name: each.axes for name, each in self.lookups.items() if isinstance(name, str)}
        return axes | {name: parameter.axes for name, parameter in self.layout.parameters.items()}


@dataclass(frozen=True)
class Gather:
    """Row i has the element ``elements[codes[i]]``. An element of -1 is a label that was not fitted."""

    elements: Array
    codes: Array


def rescaling_key(leaf: Product) -> str:
    return f"{leaf.rescaling}:{leaf.matrix}"


class Reader:
    """Each value is computed once, for all rows."""

    def __init__(self, learned: Learned, table: Table, spans: Mapping[Any, Span]) -> None:
        self.learned = learned
        self.table = table
        self.spans = spans
        self._known: dict[Any, Any] = {}
        self._subsets: dict[Node, Reader] = {}

    def learn(self, key: str, compute: Callable[[], _Fact]) -> _Fact:
        """A fact about the fitted rows, in plain values and arrays. `key` is its kind, ':', and the text that asks."""
        facts = self.learned.facts
        if key not in facts:
            facts[key] = compute()
        fact: _Fact = facts[key]
        return fact

    def rows_where(self, condition: Node | None) -> Array:
        if condition is None:
            return np.arange(self.table.size)
        return np.flatnonzero(np.broadcast_to(self.value(condition), self.table.size))

    def where(self, condition: Node | None) -> "Reader":
        """A reader of the rows on which a condition holds."""
        if condition is None:
            return self
        if condition not in self._subsets:
            self._subsets[condition] = Reader(self.learned, self.table.take(self.rows_where(condition)), self.spans)
        return self._subsets[condition]

    def value(self, node: Node) -> Any:
        """An expression of data alone."""
        if not node.args:
            return evaluate(node, self.leaf)
        if node not in self._known:
            self._known[node] = self._computed(node)
        return self._known[node]

    def _computed(self, node: Node) -> Any:
        """Parts that are known already are not visited again, so a chain of summaries stays linear."""
        values: dict[Node, Any] = {}
        for part in walk([node], descend=lambda part: part not in self._known):
            if not part.args or part in self._known:
                values[part] = self.value(part)
            elif self.table.exact and part.op in COMPARISONS:
                values[part] = compare(part, self.table, lambda arg: values[arg] if arg in values else self.value(arg))
            else:
                values[part] = compute(part, [values[arg] for arg in part.args])
        return values[node]

    def leaf(self, leaf: Column | Matches | Category | Summary | Whole | Lookup) -> Any:
        if isinstance(leaf, Lookup):
            return self._looked_up(leaf)
        if isinstance(leaf, Column):
            return self.table.numbers[leaf.name]
        if isinstance(leaf, Whole):
            return np.float64(leaf.value)
        if isinstance(leaf, Summary):
            return self.learned.frozen[leaf]
        column = self.table.labels[leaf.column]
        if isinstance(leaf, Matches):
            values = ((column.codes == column.levels.position(leaf.label)) & (column.codes >= 0)).astype(float)
        else:
            categories = self.learned.categories[leaf.column]
            values = categories.positions(column.levels)[column.codes].astype(float)
            if values.min(initial=0) < 0:
                raise self.unseen(leaf.column, int(values.argmin()), categories)
        return values[0] if leaf.column in self.table.scalars else values

    def _looked_up(self, leaf: Lookup) -> Any:
        if leaf not in self._known:
            tabulated = self.learned.lookups[leaf.source]
            self._known[leaf] = tabulated.at(self._positions(tabulated.axes, leaf.keys))
        return self._known[leaf]

    def _positions(self, axes: Sequence[Levels], keys: Sequence[Key]) -> list[Any]:
        """Along each axis, where each row's label is. -1 for a gap, or a label that is not there."""
        positions: list[Any] = []
        for axis, key in zip(axes, keys, strict=True):
            if isinstance(key, Column):
                column = self.table.labels[key.name]
                positions.append(np.append(axis.positions(column.levels), -1)[column.codes])
            else:
                positions.append(axis.position(key))
        return positions

    def outcome_values(self, name: str, simulated: Array) -> Array:
        """Simulated outcomes as the data has them: a category's position becomes its label."""
        if (levels := self.learned.categories.get(name)) is None:
            return simulated
        is_numeric = not any(isinstance(label, str) for label in levels.labels)
        return np.array(levels.labels, float if is_numeric else object)[simulated.astype(np.intp)]

    def position(self, leaf: Element) -> int | None:
        """The one element that a leaf stands for, or None if a column picks it."""
        parameter, offset = self.learned.layout[leaf.name], 0
        for axis, key in zip(parameter.axes, leaf.keys, strict=True):
            if isinstance(key, Column):
                return None
            offset = offset * len(axis) + axis.position(key)
        if parameter.cells is None:
            return parameter.start + offset
        if (element := int(parameter.locate(self._positions(parameter.axes, leaf.keys)))) < 0:
            raise ModelError(
                f"No fitted row has the labels {listing(leaf.keys)} together, so {leaf.name!r} has no such element.",
                remedy="Use qp.link to predict for them.",
            )
        return element

    def gather(self, leaf: Element) -> Gather:
        if leaf not in self._known and self.learned.layout[leaf.name].cells is not None:
            self._known[leaf] = self._gather_cells(leaf)
        if leaf not in self._known:
            parameter = self.learned.layout[leaf.name]
            offsets, codes = np.zeros(1, np.intp), None
            for axis, key in zip(parameter.axes, leaf.keys, strict=True):
                if isinstance(key, Column):
                    column = self.table.labels[key.name]
                    positions = axis.positions(column.levels)
                    codes = column.codes if codes is None else codes * len(positions) + column.codes
                else:
                    positions = np.array([axis.position(key)])
                unseen = (offsets[:, None] < 0) | (positions < 0)
                offsets = np.where(unseen, -1, offsets[:, None] * len(axis) + positions).ravel()
            assert codes is not None
            self._known[leaf] = Gather(np.where(offsets < 0, -1, parameter.start + offsets), codes)
        gather: Gather = self._known[leaf]
        return gather

    def _gather_cells(self, leaf: Element) -> Gather:
        """With a code for each combination of labels that some row has."""
        parameter = self.learned.layout[leaf.name]
        if leaf.keys not in self._known:
            columns = [self.table.labels[key.name] for key in leaf.keys if isinstance(key, Column)]
            flat = np.ravel_multi_index([c.codes + 1 for c in columns], [len(c.levels) + 1 for c in columns])
            self._known[leaf.keys] = np.unique(flat, return_index=True, return_inverse=True)[1:]
        examples, codes = self._known[leaf.keys]
        return Gather(parameter.locate(self._positions(parameter.axes, leaf.keys))[examples], codes)

    def unseen_columns(self, leaf: Element) -> dict[str, tuple[int, Levels]]:
        """The columns that have labels which were not fitted, each with its first such row and the fitted labels."""
        found = {}
        for axis, key in zip(self.learned.layout[leaf.name].axes, leaf.keys, strict=True):
            if isinstance(key, Column):
                column = self.table.labels[key.name]
                if (is_unseen := (axis.positions(column.levels) < 0)[column.codes]).any():
                    found[key.name] = int(is_unseen.argmax()), axis
        return found

    def unseen(self, column: str, row: int, levels: Levels, *, is_group: bool = False) -> DataError:
        label = self.table.labels[column].label(row)
        remedy = (
            f'Use a fitted label. For a group effect, groups={{"{column}": "new"}} or "average" predicts for others.'
            if is_group
            else "Use a fitted label, or fit again with rows that have this one."
        )
        return DataError(
            f"{column!r} has the label {label!r} in {self.table.row_name(row)}, "
            f"but was fitted with {listing(levels.labels)}.",
            self.spans.get(column),
            suggest(label, map(str, levels.labels[:5000]), remedy) if isinstance(label, str) else remedy,
        )

    def matrix(self, leaf: Product) -> Array:
        """Rows x the parameter's elements."""
        assert not isinstance(leaf.matrix, Process)
        if leaf not in self._known:
            matrix = (
                self._basis(leaf.matrix) if isinstance(leaf.matrix, Spline) else self._columns(leaf.name, leaf.matrix)
            )
            if leaf.rescaling:
                origins, units = self.learned.facts[rescaling_key(leaf)]
                matrix = (matrix - origins) / units
            self._known[leaf] = matrix
        return self._known[leaf]

    def _basis(self, spline: Spline) -> Array:
        x = np.broadcast_to(self.value(spline.operand), self.table.size)
        if not np.isfinite(x).all():
            raise DataError(
                f"bspline has no finite value to work on in {self.table.row_name(int(np.isfinite(x).argmin()))}."
            )
        return splines.basis(x, self.learned.frozen[spline], spline.degree, self.learned.facts.get("spline ends"))

    def _columns(self, parameter: str, name: str) -> Array:
        matrix, (axis,) = self.table.matrices[name], self.learned.layout[parameter].axes
        is_named = matrix.names is not None and not axis.is_numbered
        order = Levels(matrix.names or ()).positions(axis) if is_named else np.arange(len(axis))
        if matrix.values.shape[1] != len(axis) or order.min() < 0:
            has = f"the columns {listing(matrix.names)}" if matrix.names else f"{matrix.values.shape[1]} columns"
            raise DataError(
                f"{name!r} has {has}, but was fitted with {len(axis)}: {listing(axis.labels)}.",
                self.spans.get(name),
                "Pass a matrix with the same columns. One row is a matrix too: [[...]].",
            )
        return matrix.values if (np.diff(order) > 0).all() else matrix.values[:, order]
