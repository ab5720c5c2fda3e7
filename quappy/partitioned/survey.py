"""The first pass over the partitions, and the model that is bound to what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.partitions import Partitions, naming_partitions, with_places
from quappy.data.source import Source
from quappy.density.builder import TermBuilder
from quappy.density.row_term import RowTerm
from quappy.density.term import Term
from quappy.errors import DataError, listing
from quappy.language.effect_terms import columns_in_terms
from quappy.language.spec import Density
from quappy.model.model import Model, Text, before_rows, bind
from quappy.model.reader import Reader
from quappy.partitioned import sample, statistics
from quappy.partitioned.partition_term import PartitionedTerm, Recipe, is_of_rows
from quappy.partitioned.refusals import refuse_unpartitionable
from quappy.partitioned.replica import Replica


@dataclass(frozen=True, eq=False)
class Survey:
    """What joins a model that is bound to a sample with the rest of the rows."""

    partitions: Partitions
    model: Model
    replica: Replica
    count: int
    weights: Array
    """How many rows each row of the sample stands for."""

    def stand_ins(self, terms: Sequence[RowTerm]) -> list[RowTerm]:
        """The likelihoods' `terms` on the sample, weighted so that they estimate those on all rows."""
        reader = self.model.reader()
        return [
            replace(term, weights=self.weights[reader.rows_where(each.condition)])
            if is_of_rows(each, self.model)
            else term
            for each, term in zip(self.model.spec.likelihoods, terms, strict=True)
        ]

    def on_all_rows(
        self, terms: Sequence[RowTerm], builder: TermBuilder, rewrite: Callable[[Density], Density] | None = None
    ) -> list[Term]:
        """In place of the `terms` that `builder` made on the sample, from the likelihoods as `rewrite` gives them."""
        of_rows = [is_of_rows(each, self.model) for each in self.model.spec.likelihoods]
        sampled = [term for term, has_rows in zip(terms, of_rows, strict=True) if has_rows]
        others: list[Term] = [term for term, has_rows in zip(terms, of_rows, strict=True) if not has_rows]
        recipe = Recipe(self.replica, builder, rewrite, self.count)
        return (
            [*others, PartitionedTerm(self.partitions, recipe, sampled, self.model.layout.size)] if sampled else others
        )

    def impossible_row(self, likelihood: Density, points: Array) -> str | None:
        """The name of the first row that the likelihood gives no density at any of the points."""
        position = self.model.spec.likelihoods.index(likelihood)
        return self.partitions.reduce(partial(_impossible_row, self.replica, position, points), itemgetter(0))


class _Findings(NamedTuple):
    size: int
    rows: pd.DataFrame | None
    sketches: statistics.Sketches


def bind_partitions(
    text: Text, partitions: Partitions, source: Source, missing: str
) -> tuple[Model, Reader, Survey | None]:
    """The model on a sample. There is no survey if that turned out to be all the rows.

    `source` has the constants, and the columns without their rows.
    """
    spec, _, facts = before_rows(text, _with_term_labels(text, partitions, source))
    text = replace(text, spec=spec)
    refuse_unpartitionable(spec, source, missing)
    needed = spec.needs.spans()
    partitions = partitions.only(needed)
    scalars = {name: value for name, value in source.constants.items() if name in needed}
    replica = Replica(spec.text, text.started, facts, scalars, drop=missing == "drop")
    plan = sample.plan_of(spec, list(partitions.empty.columns), len(partitions.tasks))
    found = partitions.reduce(partial(_survey, replica, plan), partial(_joined, plan.witnesses))
    if found is None:
        raise DataError("The data has no rows.", remedy="Check the filter or the files that it came from.")
    if found.rows is None:
        raise DataError(
            f"No row is complete in {listing(list(needed))}.", remedy="Leave out the column that is mostly missing."
        )
    is_whole = found.size == len(found.rows)
    if not is_whole:
        facts = _with_summaries(replica, found.sketches, partitions)

    def bound(rows: pd.DataFrame) -> tuple[Model, Reader]:
        return bind(text, Source(rows, source.constants), drop=replica.drop, known=facts)

    model, reader = naming_partitions(bound, found.rows, found.rows[sample.PARTITION].to_numpy())
    if is_whole:
        return model, reader, None
    weights = np.maximum(found.rows[sample.WEIGHT].to_numpy(), 1)
    return model, reader, Survey(partitions, model, Replica.of(model, drop=replica.drop), found.size, weights)


def _with_term_labels(text: Text, partitions: Partitions, source: Source) -> Source:
    """``terms(...)`` cannot be expanded without its columns' labels, so these get a short pass of their own."""
    dtypes = partitions.empty.dtypes
    in_terms = columns_in_terms(text.statements)
    names = [name for name, dtype in dtypes.items() if name in in_terms and (in_terms[name] or dtype.kind in "OU")]
    witnesses = [sample.Witness((name,)) for name in names]
    if not names:
        return source
    labels = partitions.only(names).reduce(partial(sample.witnesses_in, witnesses), partial(sample.joined, witnesses))
    return source if labels is None else Source(labels.reindex(columns=dtypes.index.unique()), source.constants)


def _with_summaries(replica: Replica, sketches: statistics.Sketches, partitions: Partitions) -> dict[str, Any]:
    spec = replica.spec
    while sketches:
        replica = replace(replica, facts=replica.facts | statistics.facts_from(spec, sketches))
        if not statistics.next_summaries(spec, replica.facts):
            break
        sketches = partitions.reduce(partial(_sketches, replica), statistics.merged) or {}
    return replica.facts


def _survey(replica: Replica, plan: sample.Plan, rows: pd.DataFrame, number: int) -> _Findings:
    table, is_complete = replica.read(rows)
    if not table.size:
        return _Findings(0, None, {})
    spec = replica.spec
    reader = statistics.reader_of(spec, replica.facts, table)
    complete = rows if is_complete is None else rows[is_complete]
    drawn = sample.sample_of(complete, number, plan, spec, reader)
    return _Findings(table.size, drawn, statistics.sketch(spec, replica.facts, reader))


def _sketches(replica: Replica, rows: pd.DataFrame, _: int) -> statistics.Sketches:
    table = replica.read(rows)[0]
    spec = replica.spec
    return (
        statistics.sketch(spec, replica.facts, statistics.reader_of(spec, replica.facts, table)) if table.size else {}
    )


def _impossible_row(replica: Replica, position: int, points: Array, rows: pd.DataFrame, number: int) -> str | None:
    model = replica.with_rows(rows)
    likelihood = model.spec.likelihoods[position]
    if not (model.has_rows and (size := model.rows_of(likelihood))):
        return None
    term = TermBuilder().term(likelihood, model.reader(), size)
    is_possible = np.any([np.isfinite(term.row_log_densities(point[None])[0]) for point in points], axis=0)
    if is_possible.all():
        return None
    return replica.with_rows(with_places(rows, number)).reader_of(likelihood).table.row_name(int(is_possible.argmin()))


def _joined(witnesses: Sequence[sample.Witness], parts: Sequence[_Findings]) -> _Findings:
    samples = [part.rows for part in parts if part.rows is not None]
    return _Findings(
        sum(part.size for part in parts),
        sample.joined(witnesses, samples) if samples else None,
        statistics.merged([part.sketches for part in parts]),
    )
