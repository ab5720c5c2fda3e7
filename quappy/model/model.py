"""A model bound to its data. Fitting, prediction, simulation and scoring all start from this one object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from quappy import limits
from quappy.data.labels import Labelled, Levels
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, Span, listing, suggest
from quappy.language.checker import check
from quappy.language.leaves import Matches
from quappy.language.roles import columns_to_come
from quappy.language.spec import Density, Kind, Spec
from quappy.model.conditions import check_conditions, labelled_where_read, rows_read, rows_summarised
from quappy.model.equation_checks import check_series
from quappy.model.layout import Layout, lay_out
from quappy.model.priors import Prior, bind_priors, constraints_of
from quappy.model.reader import Learned, Reader
from quappy.model.summaries import freeze
from quappy.model.validation import check_arguments, check_outcome
from quappy.syntax.parser import parse_model
from quappy.syntax.tree import Statement, names_in
from quappy.transforms.constraints import Constraints

_DROP = 'Pass missing="drop" to fit the complete rows only, or fill the gaps first.'


@dataclass(frozen=True)
class Text:
    """Parsed model text, and the last specification made from it. Data of the same form reuses that."""

    statements: Sequence[Statement]
    names: frozenset[str]
    started: tuple[str, ...]
    spec: Spec | None = None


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

    def without_rows(self) -> "Model":
        """The model with its labels, scalars and learned facts alone."""
        facts = {
            key: replace(fact, row_labels=None) if isinstance(fact, Table) else fact
            for key, fact in self.learned.facts.items()
        }
        table = replace(self.table.take(np.empty(0, np.intp)), row_labels=None)
        return rebind(
            self.text, table, facts, prior_only=self.is_prior_only, needs_likelihood=bool(self.spec.likelihoods)
        )

    def as_given(self, name: str) -> Any:
        """A value of the data, in a form that can be passed in again."""
        table = self.table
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
    unchecked = source.read_unchecked(spec.needs.without(absent))
    table, _ = unchecked.complete(rows_read(spec, unchecked.table), drop=drop, remedy=_DROP)
    if not table.size:
        raise DataError(
            f"No row is complete in {listing(list(spec.needs.spans()))}.",
            remedy="Leave out the column that is mostly missing.",
        )
    return _assemble(text, spec, table, {}, prior_only)


def rebind(
    text: Text,
    table: Table,
    facts: Mapping[str, Any] | None = None,
    *,
    prior_only: bool = False,
    needs_likelihood: bool = True,
) -> Model:
    """Bind to a table that was read for this text before. Given the `facts` learned then, it needs no rows."""
    names = [*table.numbers, *table.labels, *table.matrices]
    kinds: dict[str, Kind] = {name: "scalar" if name in table.scalars else "rows" for name in names}
    spec, _ = _specify(text, kinds, prior_only, needs_likelihood)
    return _assemble(text, spec, table, dict(facts or {}), prior_only)[0]


def _specify(text: Text, kinds: dict[str, Kind], prior_only: bool, needs_likelihood: bool) -> tuple[Spec, set[str]]:
    absent = set()
    if prior_only:
        absent = columns_to_come(text.statements, kinds, needs_likelihood) - kinds.keys() - set(text.started)
    kinds |= dict.fromkeys(absent, "rows")
    if text.spec is not None and all(kinds.get(name) == text.spec.scope.kinds.get(name) for name in text.names):
        return text.spec, absent
    # Data that the text never names shows that an outcome is misspelt, and not that there is none.
    needs_likelihood = not prior_only and (needs_likelihood or not kinds.keys() <= text.names)
    spec = check(
        text.statements, kinds, started=text.started, needs_likelihood=needs_likelihood, keeps_leftovers=prior_only
    )
    return spec, absent


def _assemble(text: Text, spec: Spec, table: Table, facts: dict[str, Any], prior_only: bool) -> tuple[Model, Reader]:
    categories = {name: _categories(name, spec, table) for name in spec.categories}
    counts = {name: len(levels) for name, levels in categories.items()}
    if counts != spec.categories:
        spec = check(
            text.statements, spec.scope.kinds, started=text.started, categories=counts, keeps_leftovers=prior_only
        )
    reader = Reader(Learned(lay_out(spec.shapes, table), categories, {}, facts), table, spec.scope.spans)
    masks = rows_read(spec, table) if table.size else {}
    for what, span in spec.scope.frozen.items():
        if prior_only and (absent := [name for name in spec.scope.needs([what.operand]).spans() if name not in table]):
            raise DataError(
                f"This needs the column {absent[0]!r}, which is not in the data.", span, "Pass data that has it."
            )
        freeze(what, span, reader, rows_summarised(what.operand, masks))
    for leaf, span in spec.scope.spans.items():
        if isinstance(leaf, Matches) and leaf.column in table and not prior_only:
            _check_match(leaf, table.labels[leaf.column].levels, span)
    priors = bind_priors(spec, labelled_where_read(reader, masks))
    if table.size:
        _check_rows(spec, reader)
    text = Text(text.statements, text.names, text.started, spec)
    return Model(text, spec, table, reader.learned, priors, constraints_of(spec, priors, reader), prior_only), reader


def _check_rows(spec: Spec, reader: Reader) -> None:
    check_conditions(spec, reader)
    check_series(spec, reader.table)
    for likelihood in spec.likelihoods:
        if all(column in reader.table for column in likelihood.columns):
            check_arguments(likelihood, reader)
            check_outcome(likelihood, reader)


def _check_match(leaf: Matches, levels: Levels, span: Span) -> None:
    if levels.position(leaf.label) < 0:
        raise DataError(
            f"{leaf.column!r} never has the label {leaf.label!r}. It has {listing(levels.labels)}.",
            span,
            suggest(str(leaf.label), map(str, levels.labels), "Correct the label, or remove the comparison."),
        )


def _categories(name: str, spec: Spec, table: Table) -> Levels:
    likelihood = next(likelihood for likelihood in spec.likelihoods if name in likelihood.names)
    count, span = None if name in spec.counted else spec.categories[name], likelihood.span
    if name not in table:
        if count is None:
            raise DataError(
                f"The cutpoints take their number from {name!r}, which is not in the data.",
                span,
                "Pass it, or write c(a1, a2, ...).",
            )
        return Levels(tuple(range(1, count + 1)))
    column: Labelled = table.labels[name]
    levels = column.levels
    numbers = [label for label in levels.labels if isinstance(label, int)]
    is_numeric = len(numbers) == len(levels)
    if likelihood.family.is_ordinal and not levels.is_ordered:
        if not is_numeric:
            raise DataError(
                f"{name!r} is an ordered outcome, but its labels {listing(levels.labels)} have no stated order.",
                span,
                "Make it an ordered categorical: pandas.Categorical(column, categories=[...], ordered=True).",
            )
        levels = Levels(tuple(sorted(numbers)))
    if count is not None and count > len(levels) and is_numeric and not levels.is_declared:
        # Numbered categories that were never observed.
        first = 0 if 0 in numbers else 1
        if first <= min(numbers) and max(numbers) < first + count:
            return Levels(tuple(range(first, first + count)))
    if len(levels) != (count or len(levels)) or not 2 <= len(levels) <= limits.CATEGORIES:
        wanted = f"the model has {count}" if count else f"from 2 to {limits.CATEGORIES} are needed"
        raise DataError(
            f"The number of categories of {name!r} is {len(levels):,} ({listing(levels.labels)}), but {wanted}.",
            span,
            "softmax takes one score for each category, and there is one cutpoint fewer than categories.",
        )
    return levels
