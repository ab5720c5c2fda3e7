"""Rewrite the likelihoods of data with gaps, so that fitting sees an ordinary model.

Each likelihood is cut by row. Complete rows keep it as written, and so keep its shortcuts. On rows with a gap in an
amount B, B becomes ``where(gap, B_impute[row], B)``. Rows with a gap that has finitely many values sum it out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled
from quappy.data.table import Table
from quappy.distributions.family import REAL, Argument, Family
from quappy.errors import Span
from quappy.graph.derivative import gradients
from quappy.graph.functions import log, logsumexp, rewrite, where
from quappy.graph.node import ZERO, Node, given, variable
from quappy.language.domains import positive_parameters, with_risks
from quappy.language.imputable import Unknown
from quappy.language.leaves import Column
from quappy.language.spec import Density, Spec
from quappy.model.imputed_columns import is_gap, observed_only
from quappy.model.reader import Reader
from quappy.model.summed_gaps import SummedRows, patterns, reads_a_gap, rewritten, summed_rows
from quappy.model.validation import check_arguments, check_outcome

_WRITTEN_OUT = Family(
    name="written out",
    arguments=(Argument("log_density", REAL),),
    support=REAL,
    log_density=lambda x, log_density: log_density,
    sample=None,
    mean=None,
)


@dataclass(frozen=True)
class Imputation:
    """The likelihoods to fit, and the table with the columns that choose their rows."""

    likelihoods: tuple[Density, ...]
    table: Table
    summed: tuple[SummedRows, ...]


def imputation_of(spec: Spec, unknowns: Sequence[Unknown], reader: Reader) -> Imputation:
    """It also checks the rows, as far as they are known."""
    table = reader.table
    left_out, estimated, summed = (
        [each for each in unknowns if each.treatment == treatment] for treatment in ("left out", "estimated", "summed")
    )
    rows_of = {each: _mask(reader.rows_where(each.condition), table.size) for each in spec.likelihoods}
    for likelihood, rows in rows_of.items():
        rows &= ~reads_a_gap(likelihood, left_out, table)
    for likelihood in observed_only(spec.likelihoods, unknowns):
        check_outcome(likelihood, reader)
    cuts = _Cuts(_with_elements(table, estimated))
    with_elements = _with_elements_for_gaps(spec, estimated)

    likelihoods = []
    for likelihood, rows in rows_of.items():
        rows = rows & ~reads_a_gap(likelihood, summed, table)
        has_gap = reads_a_gap(likelihood, estimated, table)
        if likelihood.family.shape not in ("scalar", "vector"):
            likelihoods += cuts.on(rows, with_elements[likelihood])
            continue
        likelihoods += cuts.on(rows & ~has_gap, likelihood)
        likelihoods += cuts.on(rows & has_gap, with_elements[likelihood])
    for unknown in estimated:
        for likelihood in unknown.likelihoods:
            if (outcome := unknown.outcome_in(likelihood)).args:
                jacobian = _written_out(_log_jacobian(outcome, unknown), likelihood.span)
                likelihoods += cuts.on(rows_of[likelihood] & is_gap(unknown, table), jacobian)
    for likelihood in likelihoods:
        if likelihood.family is not _WRITTEN_OUT:
            check_arguments(likelihood, Reader(reader.learned, cuts.table, reader.spans))
    sums = []
    for rows, own, readers in patterns(summed, rows_of, table):
        own_reader = Reader(reader.learned, cuts.table.take(rows), reader.spans)
        sums.append(summed_rows(rows, own, {each: with_elements[each] for each in readers}, estimated, own_reader))
        marginal = _written_out(logsumexp(sums[-1].log_joints), own[0].likelihoods[0].span)
        likelihoods += cuts.on(_mask(rows, table.size), marginal)
    return Imputation(tuple(likelihoods), cuts.table, tuple(sums))


class _Cuts:
    """Restricts densities to rows, by adding to a table the columns that mark them."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def on(self, rows: Array, density: Density) -> list[Density]:
        if not rows.any():
            return []
        if rows.all():
            return [density]
        name = f"\nrows {len(self.table.numbers)}"
        self.table = replace(self.table, numbers=self.table.numbers | {name: rows})
        return [replace(density, condition=given(Column(name)))]


def _mask(rows: Array, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask


def _with_elements(table: Table, estimated: Sequence[Unknown]) -> Table:
    """Every row needs an element, even where it passes it over. That of a nearby gap keeps the Hessian banded."""
    keys = {}
    for unknown in estimated:
        key = table.labels[unknown.key]
        keys[unknown.key] = Labelled(np.maximum.accumulate(np.maximum(key.codes, 0)), key.levels)
    return replace(table, labels=table.labels | keys)


def _with_elements_for_gaps(spec: Spec, estimated: Sequence[Unknown]) -> dict[Density, Density]:
    replacement = {}
    for unknown in estimated:
        column = given(Column(unknown.column))
        replacement[column] = where(unknown.is_observed, column, variable(unknown.element))
    positive = positive_parameters(spec.priors, spec.uses)
    return {each: with_risks(rewritten(each, replacement), positive) for each in spec.likelihoods}


def _log_jacobian(outcome: Node, unknown: Unknown) -> Node:
    """The density of ``log(B) ~ ...`` is that of log(B), and the element is B."""
    element = variable(unknown.element)
    (formula,) = rewrite([outcome], lambda node: element if node.value == Column(unknown.column) else node)
    (slopes,) = gradients([formula])
    return 0.5 * log(slopes[element] ** 2)


def _written_out(log_density: Node, span: Span) -> Density:
    return Density(span, (), _WRITTEN_OUT, ZERO, (log_density,), (span,))
