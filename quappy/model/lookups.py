"""Read the data that has a value for each label, and the row index, which no column holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.data.columns import BadColumn, read_labels
from quappy.data.labels import Labelled, Levels
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, Span
from quappy.language.leaves import Column, Lookup
from quappy.language.spec import Scope, Spec
from quappy.model.tabulated import Tabulated, read_tabulated
from quappy.syntax.tree import Statement, names_in

_PREFIX = "lookup:"


def data_by_label(statements: Sequence[Statement], names: Collection[str], source: Source) -> list[str]:
    """The vectors in the data that are not as long as the outcome. Only ulam's forms use them without an index."""
    if "i" not in names and not any(statement.declaration for statement in statements):
        return []
    given = [name for name in sorted(names) if name in source and not source.is_scalar(name)]
    if source.is_frame:
        apart = [name for name in given if name in source.constants]
        lengths = [len(source.data)] if apart else []
    else:
        apart = given
        outcomes = (name.name for statement in statements for name in names_in(statement.left) if statement.tilde)
        lengths = [_length(source.raw(name, None)) for name in outcomes if name in given][:1]
    return [name for name in apart if lengths and _length(source.raw(name, None)) != lengths[0]]


def _length(raw: Any) -> int:
    """A sparse matrix has a shape, and no length."""
    return int(raw.shape[0]) if hasattr(raw, "shape") else len(raw)


def read_lookups(scope: Scope, source: Source) -> dict[str, Any]:
    """As facts. Those that the source lacks are left out."""
    return {
        _PREFIX + name: read_tabulated(name, source.raw(name, span), span)
        for name, span in scope.lookups.items()
        if name in source
    }


def lookups_in(facts: Mapping[str, Any]) -> dict[str, Tabulated]:
    return {key.removeprefix(_PREFIX): Tabulated(**fact) for key, fact in facts.items() if key.startswith(_PREFIX)}


def replaced_lookups(spec: Spec, source: Source) -> dict[str, Tabulated]:
    """Those that new data gives."""
    for name, span in spec.scope.lookups.items():
        if name in source and (source.is_frame or source.is_scalar(name)):
            raise DataError(
                f"{name!r} has one value for each label, so it cannot be a column of new rows.",
                span,
                f'Leave it out to keep the fitted values, or pass a mapping with "{name}": {{label: value}}.',
            )
    lookups = lookups_in(read_lookups(spec.scope, source))
    _check_axes(spec.scope, lookups)
    return lookups


def refuse_indexed_columns(spec: Spec, source: Source) -> None:
    """``x[g]`` for a column of the table is a slip: it would pick the values of some other rows."""
    for name, span in spec.scope.lookups.items():
        if name in spec.needs.spans() or (source.is_frame and name in source and name not in source.constants):
            raise _indexed_column(name, span)


def check_lookups(scope: Scope, lookups: Mapping[Any, Tabulated], table: Table) -> None:
    if not scope.lookups:
        return
    for name, span in scope.lookups.items():
        if name not in lookups:
            raise DataError(f"This needs {name!r}, which is not in the data.", span, "Pass data that has it.")
    _check_axes(scope, lookups)
    for leaf, span in scope.spans.items():
        if isinstance(leaf, Lookup) and isinstance(leaf.source, str) and isinstance(leaf.keys[0], Column):
            labels = table.labels.get(leaf.keys[0].name)
            if labels and len(labels.levels) < table.size and _has_a_value_for_each_row(lookups[leaf.source], table):
                raise _indexed_column(leaf.source, span)


def _check_axes(scope: Scope, lookups: Mapping[Any, Tabulated]) -> None:
    for leaf, span in scope.spans.items():
        if isinstance(leaf, Lookup) and leaf.source in lookups and len(lookups[leaf.source].axes) != len(leaf.keys):
            raise DataError(
                f"The number of axes of {leaf.source!r} is {len(lookups[leaf.source].axes)}, "
                f"and of its indices {len(leaf.keys)}.",
                span,
                "Data with an index has one value for each label. If it is meant as a parameter, rename it.",
            )


def _has_a_value_for_each_row(lookup: Tabulated, table: Table) -> bool:
    if lookup.values.shape != (table.size,):
        return False
    labels = lookup.axes[0].labels
    return labels in (tuple(range(table.size)), tuple(range(1, table.size + 1)), tuple(table.index))


def _indexed_column(name: str, span: Span) -> ModelError:
    return ModelError(
        f"{name!r} is a column of the data, so it takes no index.",
        span,
        f"Write {name} alone: a statement applies to every row. If it is meant as a parameter, rename it. "
        "Data with one value for each label goes in constants.",
    )


def with_row_index(table: Table, name: str) -> Table:
    """The table, with a column that labels each row as the data's index does."""
    return replace(table, labels=table.labels | {name: Labelled(np.arange(table.size), _row_labels(table))})


def _row_labels(table: Table) -> Levels:
    index = table.index
    if isinstance(index, pd.RangeIndex):
        return Levels(tuple(index))
    flat = [",".join(map(str, row)) for row in index] if isinstance(index, pd.MultiIndex) else index
    try:
        column = read_labels(flat)
    except BadColumn:
        column = read_labels(index.astype(str))
    if (levels := column.in_row_order()) is None:
        row = int(np.argmax(pd.Series(column.codes).duplicated().to_numpy() | (column.codes < 0)))
        raise DataError(
            f"An element for each row is named by the data's index, which does not tell {table.row_name(row)} "
            "from the others.",
            remedy="Pass data.reset_index(drop=True).",
        )
    return levels
