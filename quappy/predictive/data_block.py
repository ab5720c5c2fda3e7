"""The data on a block of rows, where outcomes that were simulated or imputed differ from draw to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled, Levels
from quappy.graph.node import Node, evaluate, given
from quappy.language.leaves import Category, Column, Key, Lookup, Matches, readings
from quappy.model.reader import Reader


class DataBlock:
    """Its values broadcast to rows x draws."""

    def __init__(self, reader: Reader, rows: slice | Array, draws: int) -> None:
        self.reader = reader
        self.rows = rows
        self.numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        """Where each row is in the table."""
        self.shape = (len(self.numbers), draws)
        self.simulated: dict[str, Array] = {}
        """Outcomes that differ from draw to draw. Those with categories are held as positions."""

    def rows_where(self, condition: Node | None) -> Array:
        """Those on which a condition holds in some draw."""
        holds = True if condition is None else np.atleast_2d(self.known(condition)).any(axis=1)
        return np.flatnonzero(np.broadcast_to(holds, self.shape[0]))

    def row_name(self, row: Any) -> str:
        return self.reader.table.row_name(int(self.numbers[row]))

    def positions(self, axes: Sequence[Levels], keys: Sequence[Key]) -> list[Any]:
        columns = [
            self._labels(key.name) if isinstance(key, Column) else Labelled(np.zeros(1, np.intp), Levels((key,)))
            for key in keys
        ]
        return [axis.positions(column.levels)[column.codes] for axis, column in zip(axes, columns, strict=True)]

    def _column(self, values: Any) -> Any:
        return values[self.rows, None] if np.ndim(values) else values

    def is_simulated(self, node: Node) -> bool:
        return bool(self.simulated) and any(name in self.simulated for name, _ in readings([node]))

    def known(self, node: Node) -> Any:
        """An expression of data alone."""
        return evaluate(node, self._leaf) if self.is_simulated(node) else self._column(self.reader.value(node))

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Column) and leaf.name in self.simulated:
            return self.reader.outcome_values(leaf.name, self.simulated[leaf.name])
        if isinstance(leaf, Matches | Category) and leaf.column in self.simulated:
            column = self._labels(leaf.column)
            values = column.codes == column.levels.position(leaf.label) if isinstance(leaf, Matches) else column.codes
            return values.astype(float)
        if isinstance(leaf, Lookup) and self.is_simulated(given(leaf)):
            tabulated = self.reader.learned.lookups[leaf.source]
            return tabulated.at(self.positions(tabulated.axes, leaf.keys))
        return self._column(self.reader.leaf(leaf))

    def _labels(self, name: str) -> Labelled:
        if name not in self.simulated:
            column = self.reader.table.labels[name]
            return Labelled(column.codes[self.rows, None], column.levels)
        if (levels := self.reader.learned.categories.get(name)) is not None:
            return Labelled(self.simulated[name].astype(np.intp), levels)
        distinct, codes = np.unique(self.simulated[name], return_inverse=True)
        return Labelled(
            codes.reshape(self.shape), Levels(tuple(int(v) if v.is_integer() else str(v) for v in distinct.tolist()))
        )
