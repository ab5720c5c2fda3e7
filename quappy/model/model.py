"""A model bound to its data. Fitting, prediction, simulation and scoring all start from this one object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.data.labels import Levels
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.distributions.family import CATEGORY
from quappy.errors import DataError, Span, listing, suggest
from quappy.language.checker import check
from quappy.language.declarations import is_row_index
from quappy.language.leaves import Matches, Product, Summary
from quappy.language.roles import columns_to_come
from quappy.language.spec import Density, Kind, Spec
from quappy.language.unrolling import unrolled
from quappy.model.conditions import check_conditions, labelled_where_read, rows_read, rows_summarised
from quappy.model.equation_checks import check_series
from quappy.model.field_matrices import OF_ROWS, matrix_facts
from quappy.model.fields import check_definite, row_field, with_fields
from quappy.model.labelling import lay_out
from quappy.model.layout import Layout
from quappy.model.lookups import (
    check_lookups,
    lookups_in,
    read_lookups,
    refuse_indexed_columns,
    replaced_lookups,
    with_row_index,
)
from quappy.model.priors import Prior, bind_priors, constraints_of
from quappy.model.reader import Learned, Reader
from quappy.model.summaries import freeze, freeze_rescaling
from quappy.model.tabulated import Tabulated
from quappy.model.validation import check_arguments, check_outcome
from quappy.structures.records import Structure
from quappy.syntax.parser import parse_model
from quappy.syntax.tree import Statement, names_in
from quappy.transforms.constraints import Constraints

_KINDS = (
    "kinds:"  # The fact that lists the names that the data had. Not all are in the table, nor all of it among them.
)
_DROP = 'Pass missing="drop" to fit the complete rows only, or fill the gaps first.'


@dataclass(frozen=True)
class Text:
    """Parsed model text, and the last specification made from it. Data of the same form reuses that."""

    statements: Sequence[Statement]
    names: frozenset[str]
    started: tuple[str, ...]
    spec: Spec | None = None
    """Before its vectors are unrolled."""


@dataclass(frozen=True, eq=False)
class Model:
    text: Text
    spec: Spec
    table: Table
    learned: Learned
    priors: Sequence[Prior]
    constraints: Constraints
    is_prior_only: bool

    @property
    def layout(self) -> Layout:
        return self.learned.layout

    def reader(self, table: Table | None = None) -> Reader:
        return Reader(self.learned, table or self.table, self.spec.scope.spans)

    def reader_of(self, likelihood: Density, reader: Reader | None = None) -> Reader:
        """A reader of the likelihood's own rows."""
        return (reader or self.reader()).where(likelihood.condition)

    @property
    def has_rows(self) -> bool:
        return self.table.size > 0

    @property
    def has_structures(self) -> bool:
        return any(isinstance(each.family, Structure) for each in (*self.spec.likelihoods, *self.spec.priors))

    def without_rows(self) -> "Model":
        """The model with its labels, scalars and learned facts alone."""
        facts = {
            key: replace(fact, row_labels=None) if isinstance(fact, Table) else fact
            for key, fact in self.learned.facts.items()
            if not key.startswith(OF_ROWS)
        }
        table = replace(self.table.take(np.empty(0, np.intp)), row_labels=None)
        return rebind(
            self.text, table, facts, prior_only=self.is_prior_only, needs_likelihood=bool(self.spec.likelihoods)
        )

    def with_lookups_of(self, source: Source) -> "Model":
        """The model with any values by label, such as the Z of ``Z[g]``, that new data gives in place of its own."""
        lookups = replaced_lookups(self.spec, source)
        return replace(self, learned=replace(self.learned, lookups=self.learned.lookups | lookups)) if lookups else self

    def holds(self, name: str) -> bool:
        """Whether it has kept this name of the data."""
        return name in self.table or name in self.learned.lookups

    def as_given(self, name: str) -> Any:
        """A value of the data, in a form that can be passed in again."""
        table = self.table
        if name in self.learned.lookups:
            return self.learned.lookups[name].as_given()
        if name in table.matrices:
            return pd.DataFrame(table.matrices[name].values, table.index, table.matrices[name].names)
        if name in table.numbers:
            return table.exact.get(name, table.numbers[name])
        column = table.labels[name]
        return (
            column.levels.labels[0]
            if name in table.scalars
            else np.array([*column.levels.labels, None], object)[column.codes]
        )

    def rows_of(self, likelihood: Density, table: Table | None = None) -> int:
        """A likelihood of scalars alone is one observation, however many rows the others have."""
        table = table or self.table
        if all(column in table.scalars for column in likelihood.columns):
            return 1
        return table.size if likelihood.condition is None else len(self.reader(table).rows_where(likelihood.condition))


def parse(text: str, start: Mapping[str, Any] | None = None) -> Text:
    statements = parse_model(text)
    names = frozenset(name.name for s in statements for part in s.expressions for name in names_in(part))
    return Text(statements, names, tuple(str(name).partition("[")[0] for name in start or ()))


def bind(
    text: Text, source: Source, *, drop: bool = False, prior_only: bool = False, needs_likelihood: bool = True
) -> tuple[Model, Reader]:
    """Check the text against the data's names, read what it uses, and check that.

    A model that is `prior_only` may lack columns. Unless it `needs_likelihood`, it may be priors alone.
    """
    kinds: dict[str, Kind] = {
        name: "scalar" if name in text.names and source.is_scalar(name) else "rows" for name in source.names
    }
    spec, absent = _specify(text, kinds, prior_only, needs_likelihood)
    refuse_indexed_columns(spec, source)
    facts = read_lookups(spec.scope, source)
    facts[_KINDS] = {name: kinds[name] for name in sorted(kinds) if name in text.names or is_row_index(name)}
    unchecked = source.read_unchecked(spec.needs.without(absent))
    facts |= matrix_facts(spec, source, unchecked.table.index, prior_only=prior_only)
    table, _ = unchecked.complete(rows_read(spec, unchecked.table, lookups_in(facts)), drop=drop, remedy=_DROP)
    if not table.size:
        raise DataError(
            f"No row is complete in {listing(list(spec.needs.spans()))}.",
            remedy="Leave out the column that is mostly missing.",
        )
    if spec.scope.has_row_index:
        table = with_row_index(table, spec.scope.row)
    return _assemble(text, spec, table, facts, prior_only)


def rebind(
    text: Text,
    table: Table,
    facts: Mapping[str, Any] | None = None,
    *,
    prior_only: bool = False,
    needs_likelihood: bool = True,
) -> Model:
    """Bind to a table that was read for this text before. Given the `facts` learned then, it needs no rows."""
    facts = dict(facts or {})
    names = [*table.numbers, *table.labels, *table.matrices]
    kinds: dict[str, Kind] = {name: "scalar" if name in table.scalars else "rows" for name in names}
    kinds = facts.get(_KINDS, kinds)
    spec, _ = _specify(text, kinds, prior_only, needs_likelihood)
    return _assemble(text, spec, table, facts, prior_only)[0]


def _specify(text: Text, kinds: dict[str, Kind], prior_only: bool, needs_likelihood: bool) -> tuple[Spec, set[str]]:
    absent = set()
    if prior_only:
        absent = columns_to_come(text.statements, kinds, needs_likelihood) - kinds.keys() - set(text.started)
    kinds = kinds | dict.fromkeys(absent, "rows")
    if text.spec is not None and all(
        kinds.get(name) == text.spec.scope.kinds.get(name) for name in (*text.names, text.spec.scope.row)
    ):
        return text.spec, absent
    # Data that the text never names shows that an outcome is misspelt, and not that there is none.
    needs_likelihood = not prior_only and (needs_likelihood or not kinds.keys() <= text.names)
    spec = check(
        text.statements, kinds, started=text.started, needs_likelihood=needs_likelihood, keeps_leftovers=prior_only
    )
    return spec, absent


def _assemble(text: Text, spec: Spec, table: Table, facts: dict[str, Any], prior_only: bool) -> tuple[Model, Reader]:
    text = replace(text, spec=spec)
    learned = Learned(Layout({}), {}, {}, facts, dict[Any, Tabulated](lookups_in(facts)))
    reader = Reader(learned, table, spec.scope.spans)
    check_lookups(spec.scope, learned.lookups, table)
    masks = rows_read(spec, table, learned.lookups) if table.size else {}
    for what, span in spec.scope.frozen.items():
        columns = [*spec.scope.needs([what.operand]).spans(), *(what.by if isinstance(what, Summary) else ())]
        if absent := [name for name in columns if name not in table]:
            raise DataError(
                f"This needs the column {absent[0]!r}, which is not in the data.", span, "Pass data that has it."
            )
        freeze(what, span, reader, rows_summarised(what, masks))
    for leaf, span in spec.scope.spans.items():
        if isinstance(leaf, Matches) and leaf.column in table and not prior_only:
            _check_match(leaf, table.labels[leaf.column].levels, span)
    layout, categories = lay_out(spec, reader)
    learned = replace(learned, layout=layout, categories=categories)
    if spec.is_open:
        spec = unrolled(spec, learned.axes)
    if categories:
        outcomes = {name for each in spec.likelihoods if each.family.support is CATEGORY for name in each.names}
        spec = replace(spec, categories={name: len(categories[name]) for name in categories if name in outcomes})
    reader = Reader(learned, table, spec.scope.spans)
    for leaf, span in spec.scope.spans.items():
        if isinstance(leaf, Product) and leaf.rescaling:
            freeze_rescaling(leaf, span, reader, masks.get(str(leaf.matrix)))
    reader = with_fields(spec, reader, masks, prior_only=prior_only)
    priors = bind_priors(spec, labelled_where_read(reader, masks))
    if table.size:
        _check_rows(spec, reader)
    return Model(text, spec, table, reader.learned, priors, constraints_of(spec, priors, reader), prior_only), reader


def _check_rows(spec: Spec, reader: Reader) -> None:
    check_conditions(spec, reader)
    check_series(spec, reader.table)
    for likelihood in spec.likelihoods:
        if all(column in reader.table for column in likelihood.columns):
            check_arguments(likelihood, reader)
            check_outcome(likelihood, reader)
            if isinstance(likelihood.family, Structure):
                check_definite(likelihood, row_field(likelihood, reader.where(likelihood.condition)))


def _check_match(leaf: Matches, levels: Levels, span: Span) -> None:
    if levels.position(leaf.label) < 0:
        raise DataError(
            f"{leaf.column!r} never has the label {leaf.label!r}. It has {listing(levels.labels)}.",
            span,
            suggest(str(leaf.label), map(str, levels.labels), "Correct the label, or remove the comparison."),
        )
