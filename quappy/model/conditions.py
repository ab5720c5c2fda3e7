"""Row conditions: which rows each likelihood has, and so on which rows each column matters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled
from quappy.data.table import Table
from quappy.errors import DataError
from quappy.graph.node import Node, walk
from quappy.language.leaves import Column, Lookup, Spline, Summary, leaves_within, readings
from quappy.language.spec import Spec
from quappy.model.layout import Layout
from quappy.model.reader import Learned, Reader
from quappy.model.summaries import freeze
from quappy.model.tabulated import Tabulated


def rows_read(spec: Spec, table: Table, lookups: Mapping[Any, Tabulated] | None = None) -> dict[str, Array]:
    """A mask of rows for each column that is read on some rows only. The table may have gaps."""
    if all(likelihood.condition is None for likelihood in spec.likelihoods):
        return {}
    reader = Reader(Learned(Layout({}), {}, lookups=dict(lookups or {})), table, spec.scope.spans)
    masks: dict[str, Array] = {}

    def read(columns: Iterable[str], rows: Any) -> None:
        for column in columns:
            masks[column] = masks.get(column, np.zeros(table.size, bool)) | rows

    for likelihood in spec.likelihoods:
        condition = likelihood.condition
        rows: Any = True
        if condition is not None and all(column in table for column in _columns_in([condition])):
            _freeze_for_now(condition, spec, reader)
            is_open = _is_undecided(condition, reader)
            rows = (reader.value(condition) != 0) & ~is_open
            for column in _columns_in([condition]):
                read([column], is_open | ~_is_gap(column, table))
        read(_columns_in(likelihood.nodes), rows)
    # Every row has an element of u[i], whether a likelihood reads it or not.
    read([spec.scope.row], True)
    for prior in spec.priors:
        keys = [key.name for key in prior.keys if isinstance(key, Column)]
        rows = _shared(masks, keys)
        read({*keys, *_columns_in(prior.argument_nodes)}, True if rows is None else rows)
    return {column: rows for column, rows in masks.items() if column in table and not rows.all()}


def rows_summarised(what: Summary | Spline, masks: Mapping[str, Array]) -> Array | None:
    """A summary is over the rows on which the model reads its columns."""
    by = what.by if isinstance(what, Summary) else ()
    return _shared(masks, {*_columns_in([what.operand]), *by}) if masks else None


def rows_that_read(node: Node, masks: Mapping[str, Array]) -> Array | None:
    return _shared(masks, _columns_in([node]))


def labelled_where_read(reader: Reader, masks: Mapping[str, Array]) -> Reader:
    """A prior takes a label's data from the rows that a likelihood reads, so the others lose their labels."""
    if not masks:
        return reader
    labels = {
        name: Labelled(np.where(masks.get(name, True), column.codes, -1), column.levels)
        for name, column in reader.table.labels.items()
    }
    return Reader(reader.learned, replace(reader.table, labels=labels), reader.spans)


def _shared(masks: Mapping[str, Array], columns: Iterable[str]) -> Array | None:
    own = [masks[column] for column in columns if column in masks]
    return reduce(np.logical_and, own) if own else None


def _columns_in(nodes: Iterable[Node]) -> set[str]:
    """With those that are only summarised."""
    columns, seen = set[str](), set[Summary]()
    pending = list(nodes)
    while pending:
        columns |= {name for name, _ in readings(pending)}
        sources = (leaf.source if isinstance(leaf, Lookup) else leaf for leaf in leaves_within(pending))
        fresh = {source for source in sources if isinstance(source, Summary)} - seen
        seen |= fresh
        pending = [summary.operand for summary in fresh]
    return columns


def _freeze_for_now(condition: Node, spec: Spec, reader: Reader) -> None:
    """In ``y | x > mean(x)``, the mean is needed before any row has been judged."""
    columns = _columns_in([condition])
    for what, span in spec.scope.frozen.items():
        if isinstance(what, Summary) and {*_columns_in([what.operand]), *what.by} <= columns:
            is_known = np.isfinite(np.broadcast_to(reader.value(what.operand), reader.table.size))
            for column in what.by:
                is_known = is_known & ~_is_gap(column, reader.table)
            freeze(what, span, reader, is_known if is_known.any() else None)


def _is_gap(column: str, table: Table) -> Any:
    if column in table.labels:
        return table.labels[column].codes < 0
    return np.isnan(table.numbers[column]) if column in table.numbers else np.False_


def _is_undecided(condition: Node, reader: Reader) -> Any:
    """Where a gap leaves the condition open. As in R, FALSE & NA is FALSE, and TRUE | NA is TRUE."""
    undecided: dict[Node, Any] = {}
    for node in walk([condition]):
        parts = [undecided[arg] for arg in node.args]
        if not parts:
            parts = [_is_gap(column, reader.table) for column, _ in readings([node])]
        undecided[node] = reduce(np.logical_or, parts, np.False_)
        for arg in node.args if node.op in ("both", "either") else ():
            settles = ~undecided[arg] & ((reader.value(arg) != 0) == (node.op == "either"))
            undecided[node] = undecided[node] & ~settles
    return undecided[condition]


def check_conditions(spec: Spec, reader: Reader) -> None:
    """Each likelihood has rows, and no value of an outcome is counted twice."""
    table = reader.table
    rows = {
        likelihood: reader.rows_where(likelihood.condition)
        for likelihood in spec.likelihoods
        if likelihood.condition is not None and all(column in table for column in likelihood.columns)
    }
    for likelihood, own in rows.items():
        assert likelihood.condition is not None
        values = np.broadcast_to(reader.value(likelihood.condition), table.size)
        if (others := own[values[own] != 1]).size:
            raise DataError(
                f"A row condition must be 0 or 1, "
                f"but this one is {values[others[0]]:g} in {table.row_name(others[0])}.",
                likelihood.span,
                "Write a comparison after '|', as in y | k == 1. Trials go in binomial(n, p), and weights in weighted.",
            )
        if not own.size:
            raise DataError(
                "No row meets the condition of this likelihood.",
                likelihood.span,
                "Correct the condition, or remove the statement.",
            )
    for first, second in combinations(rows, 2):
        if names := [name for name in first.names if name in second.names]:
            shared = np.intersect1d(rows[first], rows[second], assume_unique=True)
            if shared.size:
                more = f", and in {shared.size - 1:,} more" if shared.size > 1 else ""
                raise DataError(
                    f"{names[0]!r} has two likelihoods in {table.row_name(shared[0])}{more}.\n" + first.span.show(),
                    second.span,
                    "Give them conditions that no row meets together.",
                )
