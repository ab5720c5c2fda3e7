"""The rows that a question is asked of: the fitted ones, or new ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.gaps import Unchecked
from quappy.data.labels import Label, Labelled, Levels
from quappy.data.source import Source
from quappy.data.table import Needs, Table
from quappy.errors import DataError, ModelError, QuappyError, listing, suggest, warn
from quappy.model.imputed_columns import where_observed
from quappy.model.model import Model
from quappy.options import check_choice
from quappy.predictive.likelihoods import Piece
from quappy.predictive.outcomes import columns_in, joint_outcomes
from quappy.predictive.sampling import CHOICES

Groups = Mapping[str, str] | None

_UNSEEN = "\0"  # With its name, the label of every row when a grouping column is absent.


class Rows:
    """`data` or, if that is None, the fitted rows. `groups` says what becomes of their labels.

    Rows that `are_independent` each get a new effect of their own, where the model has one for each row.
    """

    def __init__(self, model: Model, data: Any = None, groups: Groups = None, *, are_independent: bool = False) -> None:
        axes = (axis for shape in model.spec.shapes.values() for axis in shape.axes)
        self.model = model
        self.are_independent = are_independent
        self.groups = checked_groups((column for axis in axes for column in axis.columns), groups)
        self.source = None if data is None else _source(model, data)
        if self.source is None:
            fitted_rows(model)
            _refuse_idle(self.groups)
        else:
            self.model = model.with_lookups_of(self.source)

    @property
    def are_fitted(self) -> bool:
        return self.source is None

    def has(self, column: str) -> bool:
        return column in (self.model.table if self.source is None else self.source)

    def read(
        self, pieces: Sequence[Piece], simulated: Collection[str], missing: str | None
    ) -> tuple[Table, Array | None, Any]:
        """The table, which rows were complete if some are left out, and the labels of them all."""
        needs = self.model.spec.scope.needs(node for piece in pieces for node in piece.all_nodes).without(simulated)
        if self.source is None:
            return self._fitted(needs, pieces)
        source, row = self.source, self.model.spec.scope.row
        if row in needs.labels and row not in source and row not in self.groups:
            raise DataError(
                "The model has an element for each fitted row, and these rows do not say which is theirs.",
                needs.labels[row],
                f'Pass groups={{"{row}": "new"}} or "average", or give fitted rows\' labels in a column {row!r}.',
            )
        if absent := [name for name in self.groups if name not in source and name not in needs.numbers]:
            source = Source(source.data, source.constants | {name: _UNSEEN + name for name in absent})
        remedy = "Fill the gaps, or drop those rows from the data first."
        remedy += ' To leave them blank, pass missing="nan".' if missing else ""
        unchecked = source.read_unchecked(needs)
        readers = self._rows_that_read(unchecked.table, pieces)
        table, is_complete = unchecked.complete(readers, drop=missing == "nan", remedy=remedy)
        if self.are_independent and row in absent and row in table:
            own = Labelled(np.arange(table.size), Levels(tuple(f"{_UNSEEN}{number}" for number in range(table.size))))
            table = replace(table, labels=table.labels | {row: own}, scalars=table.scalars - {row})
        return table, is_complete, unchecked.table.index

    def labels(self, column: str) -> tuple[Array, list[Label]]:
        """Any column of the rows, as positions among the labels that they have."""
        source, table = self.source, self.model.table
        if source is None:
            if column not in table:
                raise DataError(
                    f"The model does not use {column!r}, so the posterior has not kept it.",
                    remedy="Pass data that has it.",
                )
            source = Source(pd.DataFrame({column: self.model.as_given(column)}, table.index))
        read = source.read(Needs(labels={column: None}), remedy="Give every row a label.")[0].labels[column]
        levels = table.labels[column].levels if self.source is None and column in table.labels else read.levels
        used, codes = np.unique(levels.positions(read.levels)[read.codes], return_inverse=True)
        return codes, [levels.labels[position] for position in used]

    def _fitted(self, needs: Needs, pieces: Sequence[Piece]) -> tuple[Table, Array | None, Any]:
        table = self.model.table
        for name, span in needs.spans().items():
            if name not in table:
                raise DataError(f"This needs the column {name!r}.", span, "Pass data that has it.")
        unknowns = self.model.unknowns
        if not unknowns and all(likelihood.condition is None for likelihood in self.model.spec.likelihoods):
            return table, None, table.index
        # Rows outside a likelihood's condition may have gaps in the columns that only it reads.
        unread = {name: np.zeros(table.size, bool) for name in [*table.numbers, *table.labels, *table.matrices]}
        readers = {name: rows for name, rows in unread.items() if name not in needs.spans()}
        readers |= self._rows_that_read(table, pieces)
        readers = where_observed(readers, [each for each in unknowns if each.treatment != "left out"], table)
        gaps = Unchecked(table, self.model.spec.needs).gaps(readers)
        if not gaps:
            return table, None, table.index
        is_complete = ~np.logical_or.reduce(list(gaps.values()))
        return table.take(np.flatnonzero(is_complete)), is_complete, table.index

    def _rows_that_read(self, table: Table, pieces: Sequence[Piece]) -> dict[str, Array]:
        """For each column that is read only under conditions, the rows on which one of them holds."""
        if all(piece.condition is None for piece in pieces):
            return {}
        reader = self.model.reader(table)
        masks: dict[str, Array] = {}
        everywhere = set()
        for piece in pieces:
            deciding = [] if piece.condition is None else columns_in([piece.condition])
            everywhere.update(deciding)
            if piece.condition is None or not all(column in table for column in deciding):
                everywhere.update(columns_in(piece.nodes))
                continue
            holds = np.broadcast_to(reader.value(piece.condition) != 0, table.size)
            for column in columns_in(piece.nodes):
                masks[column] = holds | masks.get(column, False)
        return {column: mask for column, mask in masks.items() if column in table and column not in everywhere}


def fitted_rows(model: Model) -> Table:
    if not model.has_rows:
        raise DataError(
            "This needs the rows that were fitted, and the posterior does not hold them. "
            "It was saved without them, or fitted to a Dask DataFrame.",
            remedy="Pass rows in memory as data, where the call takes it. "
            "A fit that was made in memory keeps its rows if it is saved with data=True.",
        )
    return model.table


def _source(model: Model, data: Any) -> Source:
    source, scope = Source(data), model.spec.scope
    if ignored := sorted(name for name in (*model.layout.parameters, *scope.definitions) if name in source):
        warn(
            f"The data's {listing(ignored)} is ignored, because the model computes it.",
            remedy="To set a parameter's value, pass post=. Otherwise drop the column.",
        )
    if not model.table.scalars:
        return source
    outcomes = {column for outcome in joint_outcomes(model) for column in outcome.own_columns}
    remembered = {name: model.as_given(name) for name in model.table.scalars - outcomes if name not in source}
    return Source(source.data, remembered) if remembered else source


def _refuse_idle(groups: Mapping[str, str]) -> None:
    for column, choice in groups.items():
        if not choice.startswith("all"):
            raise QuappyError(
                f'"{choice}" is for labels that were not fitted, and without data {column!r} has none.',
                remedy=f'For the fitted labels too, write groups={{"{column}": "all {choice}"}}.',
            )


def checked_groups(columns: Iterable[str], groups: Groups) -> Mapping[str, str]:
    if groups is None:
        return {}
    indices = list(columns)
    if not isinstance(groups, Mapping):
        raise QuappyError("groups must be a mapping.", remedy='Write groups={"actor": "new", "block": "average"}.')
    for column, choice in groups.items():
        if column not in indices:
            remedy = suggest(str(column), indices, f"The index columns are {listing(sorted(set(indices)))}.")
            raise ModelError(f"groups names {column!r}, which is not an index column of the model.", remedy=remedy)
        check_choice(f"groups[{column!r}]", choice, CHOICES)
    return dict(groups)
