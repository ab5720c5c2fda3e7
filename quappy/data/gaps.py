"""Columns as they came, with gaps and junk, and the judgement of those on the rows that matter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.columns import BadColumn
from quappy.data.labels import Labelled
from quappy.data.table import Needs, Table
from quappy.errors import DataError, Span, listing, warn


@dataclass(frozen=True)
class Junk:
    """The cells of a column that `reader` refused, such as text among numbers."""

    name: str
    cells: Array
    """The column's values, with None for those that were read."""
    reader: Callable[[Any], Any]


@dataclass(frozen=True)
class Unchecked:
    """A table that may hold infinite numbers. Its gaps and junk are NaN among numbers, and the code -1 among labels."""

    table: Table
    needs: Needs
    junk: tuple[Junk, ...] = ()
    is_whole: bool = True
    """A part of the data leaves warnings to whoever sees all its labels."""

    def complete(
        self,
        rows: Mapping[str, Array] | None = None,
        *,
        drop: bool = False,
        remedy: str | Callable[[Mapping[str, Array]], str] = "",
    ) -> tuple[Table, Array | None]:
        """The table, and which rows were complete if some were dropped.

        `rows` masks, for some columns, the rows that matter. Elsewhere they may keep a gap or an infinite number,
        and a label that only those other rows have becomes a gap. `remedy` is the advice for a missing value,
        or gives that from the gaps.
        """
        table, gaps = self.with_gaps(rows or {})
        if not gaps:
            return table, None
        if not drop:
            raise missing_value(
                table, gaps, self.needs.spans()[next(iter(gaps))], remedy if isinstance(remedy, str) else remedy(gaps)
            )
        is_complete = ~np.logical_or.reduce(list(gaps.values()))
        table = table.take(np.flatnonzero(is_complete))
        return replace(table, labels={name: column.compact() for name, column in table.labels.items()}), is_complete

    def with_gaps(self, rows: Mapping[str, Array]) -> tuple[Table, dict[str, Array]]:
        """The table, checked for all but its gaps, and those."""
        self._refuse_junk(rows)
        table = _without_unread_labels(self.table, rows)
        if self.is_whole:
            self._warn_of_lookalikes(table)
        return table, self.gaps(rows)

    def gaps(self, rows: Mapping[str, Array]) -> dict[str, Array]:
        """The columns that have gaps where it matters, each with a mask of those rows. Infinity there is an error."""
        table = self.table
        gaps = {name: column.codes < 0 for name, column in table.labels.items() if column.codes.min() < 0}
        for name, values in [*table.numbers.items(), *((name, each.values) for name, each in table.matrices.items())]:
            if np.isfinite(values).all():
                continue
            by_row = values.reshape(table.size, -1) if np.ndim(values) else np.full((table.size, 1), values)
            is_infinite = np.isinf(by_row) & np.reshape(rows.get(name, True), (-1, 1))
            if name not in self.needs.unbounded and is_infinite.any():
                row, column = np.argwhere(is_infinite)[0]
                raise DataError(
                    f"{name!r} has the value {by_row[row, column]} in {table.row_name(row)}.",
                    self.needs.spans()[name],
                    "It often comes from log(0) or a division by 0. Mend or remove the row.",
                )
            gaps[name] = np.isnan(by_row).any(axis=1)
        gaps = {name: gap & rows.get(name, True) for name, gap in gaps.items()}
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def _refuse_junk(self, rows: Mapping[str, Array]) -> None:
        for junk in self.junk:
            try:
                junk.reader(np.where(rows.get(junk.name, True), junk.cells, np.array(None)))
            except BadColumn as bad:
                raise bad.about(junk.name, self.needs.spans()[junk.name], self.table.row_name) from None

    def _warn_of_lookalikes(self, table: Table) -> None:
        for name, column in table.labels.items():
            if alike := column.levels.lookalikes():
                warn(
                    f"{name!r} has the labels {listing(alike)}, which are treated as different.",
                    self.needs.labels[name],
                    "If they are the same, spell them alike. If not, say so with .astype('category').",
                )


def missing_value(table: Table, gaps: Mapping[str, Array], span: Span | None, remedy: str) -> DataError:
    name, gap = next(iter(gaps.items()))
    others = f", and in {gap.sum() - 1:,} more" if gap.sum() > 1 else ""
    also = f" There are gaps in {listing(list(gaps)[1:], 12)} too." if len(gaps) > 1 else ""
    return DataError(
        f"{name!r} has a missing value in {table.row_name(int(gap.argmax()))}{others}.{also}", span, remedy
    )


def _without_unread_labels(table: Table, rows: Mapping[str, Array]) -> Table:
    """A stray label would otherwise become an element of a parameter, or a category of an outcome."""
    if not rows:
        return table
    labels = dict(table.labels)
    for name in labels.keys() & rows.keys():
        codes = labels[name].codes
        if not labels[name].levels.is_declared:
            labels[name] = Labelled(
                np.where(np.isin(codes, codes[rows[name]]), codes, -1), labels[name].levels
            ).compact()
    return replace(table, labels=labels)
