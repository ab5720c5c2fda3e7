"""Read the data with a row for each label, as a prior or a derived quantity does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table, absent
from quappy.errors import DataError, ModelError, Span
from quappy.model.reader import Reader


def label_reader(
    keys: Mapping[str, Labelled], size: int, columns: Sequence[str], reader: Reader, span: Span | None, name: str = ""
) -> Reader:
    """A reader with the rows of `keys`, and the data's `columns` at the value that they have for those labels.

    Given a `name`, it learns those values, so that they outlive the rows.
    """
    table = reader.table
    for column in columns:
        if column not in table and column not in keys:
            raise absent(column, span)
    varying = [
        c for c in columns if c not in table.scalars and (c not in keys or (c in table.numbers and c in table.labels))
    ]

    def at_labels() -> Table:
        labelled = _labelled_rows(_only(table, [*varying, *keys]), keys)
        return _only(labelled, varying).take(_first_rows(keys, labelled, varying, span))

    own = Table(size) if not varying else reader.learn(f"by label:{name}", at_labels) if name else at_labels()
    scalars = _only(table, [column for column in columns if column in table.scalars])
    repeated = {column: Labelled(np.zeros(size, np.intp), each.levels) for column, each in scalars.labels.items()}
    own = replace(own, numbers=own.numbers | scalars.numbers, labels=own.labels | repeated | dict(keys))
    return Reader(reader.learned, replace(own, scalars=table.scalars, exact=own.exact | scalars.exact), reader.spans)


def _only(table: Table, columns: Sequence[str]) -> Table:
    return replace(
        table,
        numbers={name: values for name, values in table.numbers.items() if name in columns},
        labels={name: values for name, values in table.labels.items() if name in columns},
        matrices={name: values for name, values in table.matrices.items() if name in columns},
        exact={name: values for name, values in table.exact.items() if name in columns},
    )


def _labelled_rows(table: Table, keys: Mapping[str, Labelled]) -> Table:
    """A row that no likelihood reads has no label."""
    is_labelled = np.all([table.labels[name].codes >= 0 for name in keys if name in table.labels], axis=0)
    return table if is_labelled.all() else table.take(np.flatnonzero(is_labelled))


def _first_rows(keys: Mapping[str, Labelled], table: Table, columns: Sequence[str], span: Span | None) -> Array:
    if not keys or not all(name in table.labels for name in keys):
        raise ModelError(
            f"This prior varies with the column {columns[0]!r}, but no column says which rows belong to which element.",
            span,
            "Index it by a column of the data, as in a[g].",
        )
    shape = [len(key.levels) for key in keys.values()]
    of_rows = np.ravel_multi_index([_positions(key.levels, table.labels[name]) for name, key in keys.items()], shape)
    first = np.full(np.prod(shape), -1)
    first[of_rows[::-1]] = np.arange(table.size)[::-1]
    rows: Array = first[np.ravel_multi_index([key.codes for key in keys.values()], shape)]
    if rows.min() < 0:
        labels = ", ".join(repr(key.label(int(rows.argmin()))) for key in keys.values())
        raise DataError(
            f"This prior needs {columns[0]!r} for the label {labels}, which no row has.",
            span,
            "Remove unused categories: column.cat.remove_unused_categories().",
        )
    for name in columns:
        values = _values(table, name)
        if (differs := (values != values[first[of_rows]]).reshape(table.size, -1).any(axis=1)).any():
            row = int(differs.argmax())
            raise DataError(
                f"This prior depends on {name!r}, which differs between {table.row_name(first[of_rows[row]])} and "
                f"{table.row_name(row)} although they share a label.",
                span,
                "A prior may use only columns that are constant within each label. Move this one to the likelihood.",
            )
    return rows


def _values(table: Table, name: str) -> Array:
    if name in table.numbers:
        return table.numbers[name]
    return table.labels[name].codes if name in table.labels else table.matrices[name].values


def _positions(levels: Levels, column: Labelled) -> Array:
    return levels.positions(column.levels)[column.codes]
