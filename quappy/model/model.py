"""A model bound to its data. Fitting, prediction, simulation and scoring all start from this one object."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, allowing_slips, listing
from quappy.language import editions
from quappy.language.checker import check
from quappy.language.declarations import is_row_index
from quappy.language.imputable import Unknown
from quappy.language.roles import columns_to_come
from quappy.language.spec import Density, Kind, Spec
from quappy.language.stan_code import refuse_stan_code
from quappy.model.conditions import check_conditions, labelled_where_read, rows_read
from quappy.model.effect_terms_labels import on_fitted_rows, term_labels_in
from quappy.model.equation_checks import check_series
from quappy.model.field_matrices import OF_ROWS, matrix_as_given, matrix_facts
from quappy.model.fields import check_definite, row_field
from quappy.model.imputation import imputation_of
from quappy.model.imputed_columns import (
    checked_table,
    outcomes_with_gaps,
    unknowns_of,
    where_observed,
    with_imputed_parameters,
)
from quappy.model.layout import Layout
from quappy.model.learning import learn
from quappy.model.lookups import (
    data_by_label,
    lookups_in,
    read_lookups,
    refuse_indexed_columns,
    replaced_lookups,
    with_row_index,
)
from quappy.model.nesting import cell_facts
from quappy.model.priors import Prior, bind_priors, constraints_of
from quappy.model.reader import Learned, Reader
from quappy.model.status_codes import check_status_codes
from quappy.model.summed_gaps import SummedRows
from quappy.model.validation import check_arguments, check_outcome
from quappy.structures.records import Structure
from quappy.syntax.parser import parse_model
from quappy.syntax.tree import Statement, names_in
from quappy.transforms.constraints import Constraints

_KINDS = "kinds:"  # The fact that lists the data's names, which the table alone does not show.
_SURVEY = "survey:"  # The fact that holds what the checker was told of the values, as its keywords.
_EDITION = "edition:"
_LONGEST_REMEMBERED = 5000  # Characters. The trees of longer texts would hold megabytes.


@dataclass(frozen=True)
class Text:
    """Parsed model text, and the last specification made from it. Data of the same form reuses that."""

    statements: Sequence[Statement]
    names: frozenset[str]
    started: tuple[str, ...]
    spec: Spec | None = None
    """Before its vectors are unrolled."""
    survey: Mapping[str, Any] | None = None
    """What the checker was told of the data's values, to make it."""
    edition: int = editions.CURRENT


@dataclass(frozen=True, eq=False)
class Model:
    text: Text
    spec: Spec
    table: Table
    learned: Learned
    priors: Sequence[Prior]
    constraints: Constraints
    is_prior_only: bool
    unknowns: Sequence[Unknown] = ()
    """The columns whose gaps are imputed."""
    summed: Sequence[SummedRows] = ()
    written: "Model | None" = None
    """Where gaps are imputed, this model is rewritten for fitting, and that is the one that the text describes."""

    def as_written(self, *, is_prior: bool = False) -> "Model":
        """The model to predict with and to save. Under the prior, what was observed says nothing of a gap."""
        model = self.written or self
        if is_prior and model.summed:
            return replace(model, summed=[replace(rows, log_joints=rows.log_priors) for rows in model.summed])
        return model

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
        table = replace(self.as_written().table.take(np.empty(0, np.intp)), row_labels=None)
        return rebind(
            self.text, table, facts, prior_only=self.is_prior_only, needs_likelihood=bool(self.spec.likelihoods)
        )

    def with_lookups_of(self, source: Source) -> "Model":
        """The model with any values by label, such as the Z of ``Z[g]``, that new data gives in place of its own."""
        lookups = replaced_lookups(self.spec, source)
        return replace(self, learned=replace(self.learned, lookups=self.learned.lookups | lookups)) if lookups else self

    def holds(self, name: str) -> bool:
        """Whether it has kept this name of the data."""
        return (
            name in self.table or name in self.learned.lookups or matrix_as_given(name, self.learned.facts) is not None
        )

    def as_given(self, name: str) -> Any:
        """A value of the data, in a form that can be passed in again."""
        table = self.table
        if name in self.learned.lookups:
            return self.learned.lookups[name].as_given()
        if (matrix := matrix_as_given(name, self.learned.facts)) is not None:
            return matrix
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
    is_remembered = isinstance(text, str) and len(text) <= _LONGEST_REMEMBERED
    statements, names = (_remembered if is_remembered else _parsed)(text)
    return Text(statements, names, tuple(str(name).partition("[")[0] for name in start or ()))


def _parsed(text: str) -> tuple[Sequence[Statement], frozenset[str]]:
    statements = tuple(parse_model(text))
    parts = [part for statement in statements for part in statement.expressions]
    return statements, frozenset([name.name for part in parts for name in names_in(part)])


# A loop of fits reads the same few texts, and parsing is a tenth of a small fit.
_remembered = lru_cache(maxsize=16)(_parsed)


def bind(
    text: Text,
    source: Source,
    *,
    drop: bool = False,
    impute: bool = False,
    prior_only: bool = False,
    needs_likelihood: bool = True,
    known: Mapping[str, Any] | None = None,
) -> tuple[Model, Reader]:
    """Check the text against the data's names, read what it uses, and check that.

    A model that is `prior_only` may lack columns. Unless it `needs_likelihood`, it may be priors alone.
    If the source is a sample, `known` has the facts of the whole.
    """
    if known is None:
        spec, absent, facts = before_rows(
            text, source, impute=impute, prior_only=prior_only, needs_likelihood=needs_likelihood
        )
    else:
        spec, absent, facts = specified(text, known), set(), dict(known)
    unchecked = source.read_unchecked(spec.needs.without(absent))
    table = checked_table(spec, unchecked, lookups_in(facts), drop=drop, impute=impute)
    if not table.size:
        raise DataError(
            f"No row is complete in {listing(list(spec.needs.spans()))}.",
            remedy="Leave out the column that is mostly missing.",
        )
    facts |= matrix_facts(spec, source, unchecked.table.index, table, prior_only=prior_only)
    facts |= cell_facts(spec, table)
    if (labels := on_fitted_rows(spec.scope.term_labels, table)) != spec.scope.term_labels:
        facts[_SURVEY] = facts[_SURVEY] | {"term_labels": labels}
        spec, _ = _specify(text, facts[_KINDS], facts[_SURVEY], prior_only, needs_likelihood)
    if spec.scope.has_row_index:
        table = with_row_index(table, spec.scope.row)
    return _assemble(text, spec, table, facts, prior_only)


def before_rows(
    text: Text, source: Source, *, impute: bool = False, prior_only: bool = False, needs_likelihood: bool = True
) -> tuple[Spec, set[str], dict[str, Any]]:
    """The specification, the columns that are yet to come, and the facts that need no row to be read."""
    kinds: dict[str, Kind] = {
        name: "scalar" if name in text.names and source.is_scalar(name) else "rows" for name in source.names
    }
    survey = {
        "term_labels": term_labels_in(text.statements, source),
        "with_gaps": outcomes_with_gaps(text.statements, source) if impute else [],
        "by_label": data_by_label(text.statements, text.names, source),
    }
    try:
        spec, absent = _specify(text, kinds, survey, prior_only, needs_likelihood)
    except ModelError as error:
        if error.span is None or error.span.text not in source.index_names():
            raise
        cause = f"{error.span.text!r} is the name of the data's index, and not of a column."
        raise ModelError(cause, error.span, "Pass data.reset_index().") from None
    refuse_indexed_columns(spec, source)
    facts = read_lookups(spec.scope, source)
    facts[_KINDS] = {name: kinds[name] for name in sorted(kinds) if name in text.names or is_row_index(name)}
    facts[_SURVEY] = survey
    facts[_EDITION] = text.edition
    return spec, absent, facts


def specified(text: Text, facts: Mapping[str, Any]) -> Spec:
    """The specification that `before_rows` gave with these facts."""
    text = replace(text, edition=facts[_EDITION])
    with allowing_slips():
        return _specify(text, facts[_KINDS], facts[_SURVEY], prior_only=False, needs_likelihood=True)[0]


def rebind(
    text: Text,
    table: Table,
    facts: Mapping[str, Any] | None = None,
    *,
    prior_only: bool = False,
    needs_likelihood: bool = True,
) -> Model:
    """Bind to a table that was read for this text before. Given the `facts` learned then, it needs no rows.

    The model was accepted then, so it keeps the meaning that it had, and nothing in it is refused as a slip.
    """
    facts = dict(facts or {})
    text = replace(text, edition=facts.setdefault(_EDITION, editions.FIRST))
    names = [*table.numbers, *table.labels, *table.matrices]
    kinds: dict[str, Kind] = {name: "scalar" if name in table.scalars else "rows" for name in names}
    kinds = facts.get(_KINDS, kinds)
    with allowing_slips():
        spec, _ = _specify(text, kinds, facts.get(_SURVEY, {}), prior_only, needs_likelihood)
        return _assemble(text, spec, table, facts, prior_only)[0]


def _specify(
    text: Text, kinds: dict[str, Kind], survey: Mapping[str, Any], prior_only: bool, needs_likelihood: bool
) -> tuple[Spec, set[str]]:
    absent = set()
    if prior_only:
        # Finding the outcomes would stumble on Stan's code first, and give worse advice.
        refuse_stan_code(text.statements)
        absent = columns_to_come(text.statements, kinds, needs_likelihood) - kinds.keys() - set(text.started)
    kinds = kinds | dict.fromkeys(absent, "rows")
    if (
        text.spec is not None
        and survey == text.survey
        and all(kinds.get(name) == text.spec.scope.kinds.get(name) for name in (*text.names, text.spec.scope.row))
    ):
        return text.spec, absent
    # Data that the text never names shows that an outcome is misspelt, and not that there is none.
    needs_likelihood = not prior_only and (needs_likelihood or not kinds.keys() <= text.names)
    # A refit keeps the text that was accepted for the fit.
    with nullcontext() if text.spec is None else allowing_slips():
        spec = check(
            text.statements,
            kinds,
            started=text.started,
            needs_likelihood=needs_likelihood,
            keeps_leftovers=prior_only,
            edition=text.edition,
            **survey,
        )
    return spec, absent


def _assemble(text: Text, spec: Spec, table: Table, facts: dict[str, Any], prior_only: bool) -> tuple[Model, Reader]:
    if spec is not text.spec:
        text = replace(text, spec=spec, survey=facts.get(_SURVEY))
    unknowns = unknowns_of(spec, table)
    masks = where_observed(rows_read(spec, table, lookups_in(facts)), unknowns, table) if table.size else {}
    spec, reader = learn(with_imputed_parameters(spec, unknowns), table, facts, masks, prior_only=prior_only)
    priors = bind_priors(spec, labelled_where_read(reader, masks))
    if table.size:
        _check_rows(spec, reader, has_gaps=bool(unknowns))
    model = Model(text, spec, table, reader.learned, priors, constraints_of(spec, priors, reader), prior_only)
    return _imputed(model, reader) if unknowns else (model, reader)


def _imputed(model: Model, reader: Reader) -> tuple[Model, Reader]:
    model = replace(model, unknowns=unknowns_of(model.spec, model.table))
    if not model.has_rows:
        return model, reader
    imputation = imputation_of(model.spec, model.unknowns, reader)
    spec = replace(model.spec, likelihoods=imputation.likelihoods)
    model = replace(model, spec=spec, table=imputation.table, written=replace(model, summed=imputation.summed))
    return model, model.reader()


def _check_rows(spec: Spec, reader: Reader, *, has_gaps: bool) -> None:
    """Imputation checks the likelihoods that it makes."""
    check_conditions(spec, reader)
    check_series(spec, reader.table)
    for likelihood in spec.likelihoods:
        if likelihood.family.is_censored and all(column in reader.table for column in likelihood.columns):
            check_status_codes(likelihood, spec.scope.negated, reader)
    for likelihood in () if has_gaps else spec.likelihoods:
        if all(column in reader.table for column in likelihood.columns):
            check_arguments(likelihood, reader)
            check_outcome(likelihood, reader)
            if isinstance(likelihood.family, Structure):
                check_definite(likelihood, row_field(likelihood, reader.where(likelihood.condition)))
