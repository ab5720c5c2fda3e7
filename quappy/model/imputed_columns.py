"""Let gaps through as unknowns, and give the model an element for each one that is to be estimated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.gaps import Unchecked, missing_value
from quappy.data.labels import Labelled, Levels
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.distributions.family import EXTENDED, REAL, Argument, Family
from quappy.graph.functions import where
from quappy.graph.node import ZERO, Node, apply, given, variable
from quappy.language.imputable import KEY_PREFIX, NotImputable, Unknown, unknown_in
from quappy.language.leaves import Column, Summary
from quappy.language.spec import Axis, Density, Shape, Spec
from quappy.model.conditions import rows_read
from quappy.model.lookups import with_row_index
from quappy.model.tabulated import Tabulated
from quappy.syntax.tree import Statement, names_in

Lookups = Mapping[Any, Tabulated]

DROP_REMEDY = 'Pass missing="drop" to fit the complete rows only, or fill the gaps first.'
_IMPUTE = 'Pass missing="impute" to treat the gaps as unknown, or missing="drop" to fit the complete rows only.'


def _typical(median: Any, low: Any, high: Any) -> Any:
    """The column's median or, where a row's limits exclude that, a value inside them."""
    margin = np.minimum((high - low) / 2, np.abs(median) + 1)
    return np.where(median <= low, low + margin, np.where(median >= high, high - margin, median))


# A gap's density is its column's likelihood. This prior is flat, and gives only its bounds and a place to start.
IMPUTED = Family(
    name="imputed",
    arguments=(Argument("median", REAL), Argument("lower", EXTENDED), Argument("upper", EXTENDED)),
    support=REAL,
    limits=lambda median, low, high: (low, high),
    log_density=lambda x, median, low, high: ZERO,
    sample=lambda rng, size, *arguments: np.broadcast_to(_typical(*arguments), size),
    mean=_typical,
    log_concave=True,
)


def outcomes_with_gaps(statements: Sequence[Statement], source: Source) -> list[str]:
    names = {name.name for statement in statements for name in names_in(statement.left)}
    return sorted(name for name in names if name in source and source.has_gaps(name))


def checked_table(spec: Spec, unchecked: Unchecked, lookups: Lookups, *, drop: bool, impute: bool) -> Table:
    """The rows to fit. Each column with unknown values gains a key to them."""
    rows = rows_read(spec, unchecked.table, lookups)
    if not impute:
        return unchecked.complete(rows, drop=drop, remedy=partial(_advice, spec, unchecked.table, lookups))[0]
    table, gaps = unchecked.with_gaps(rows)
    keys = {}
    for column, is_gap in gaps.items():
        try:
            unknown = _unknown(column, is_gap, spec, table, lookups)
        except NotImputable as refusal:
            remedy = f"It cannot be imputed, because {refusal.reason}.\n{refusal.remedy} {DROP_REMEDY}".replace(
                "\n ", "\n"
            )
            raise missing_value(table, {column: is_gap}, refusal.span, remedy) from None
        keys[unknown.key] = _key(unknown, is_gap, table)
    marks = {name: (key.codes >= 0).astype(float) for name, key in keys.items()}
    return replace(table, numbers=table.numbers | marks, labels=table.labels | keys)


def unknowns_of(spec: Spec, table: Table) -> list[Unknown]:
    return [unknown_in(key.removeprefix(KEY_PREFIX), spec) for key in table.labels if key.startswith(KEY_PREFIX)]


def is_gap(unknown: Unknown, table: Table) -> Array:
    return table.labels[unknown.key].codes >= 0


def where_observed(masks: Mapping[str, Array], unknowns: list[Unknown], table: Table) -> dict[str, Array]:
    """The masks of the rows that are read, without the gaps. A summary is then of the observed values."""
    return {**masks} | {each.column: masks.get(each.column, True) & ~is_gap(each, table) for each in unknowns}


def observed_only(likelihoods: Sequence[Density], unknowns: Sequence[Unknown]) -> tuple[Density, ...]:
    """Each without the rows on which its outcome is a gap, since those are no observations."""

    def restricted(likelihood: Density) -> Density:
        conditions = [each.is_observed for each in unknowns if likelihood in each.likelihoods]
        if not conditions:
            return likelihood
        conditions += [] if likelihood.condition is None else [likelihood.condition]
        return replace(likelihood, condition=reduce(partial(apply, "both"), conditions))

    return tuple(map(restricted, likelihoods))


def with_imputed_parameters(spec: Spec, unknowns: list[Unknown]) -> Spec:
    for unknown in (each for each in unknowns if each.treatment == "estimated"):
        span = unknown.likelihoods[0].span
        scope = spec.scope
        median = Summary("median", given(Column(unknown.column)))
        arguments = (given(median), *_limits(unknown))
        element = unknown.element
        prior = Density(span, (unknown.name,), IMPUTED, variable(element), arguments, (span,) * 3, element.keys)
        scope = replace(
            scope,
            parameters=scope.parameters | {unknown.name: span},
            ranks=scope.ranks | {unknown.name: 1},
            frozen={median: scope.spans[unknown.column]} | scope.frozen,
        )
        shapes = spec.shapes | {unknown.name: Shape(span, [Axis([unknown.key])])}
        spec = replace(spec, scope=scope, priors=(*spec.priors, prior), shapes=shapes)
    return spec


def _limits(unknown: Unknown) -> tuple[Node, Node]:
    """On each row, those of the likelihood that it has there."""
    first, *others = unknown.likelihoods
    low, high = unknown.limits_in(first)
    for likelihood in others:
        assert likelihood.condition is not None
        own_low, own_high = unknown.limits_in(likelihood)
        low = where(likelihood.condition, own_low, low)
        high = where(likelihood.condition, own_high, high)
    return low, high


def _advice(spec: Spec, table: Table, lookups: Lookups, gaps: Mapping[str, Array]) -> str:
    try:
        for column, is_gap in gaps.items():
            _unknown(column, is_gap, spec, table, lookups)
    except NotImputable:
        return DROP_REMEDY
    return _IMPUTE


def _unknown(column: str, is_gap: Array, spec: Spec, table: Table, lookups: Lookups) -> Unknown:
    unknown = unknown_in(column, spec)
    span = unknown.likelihoods[0].span
    if unknown.treatment != "left out" and not spec.scope.lacks(unknown.name):
        raise NotImputable(f"the name {unknown.name!r} is taken", span, "Rename that one.")
    if is_gap.all():
        raise NotImputable("it has no value in any row", span)
    is_modelled = rows_read(replace(spec, likelihoods=unknown.likelihoods, priors=()), table, lookups).get(column, True)
    if (is_orphan := is_gap & ~np.asarray(is_modelled)).any():
        raise NotImputable(f"its own likelihood leaves out {table.row_name(int(is_orphan.argmax()))}", span)
    return unknown


def _key(unknown: Unknown, is_gap: Array, table: Table) -> Labelled:
    if unknown.treatment == "left out":
        return Labelled(np.where(is_gap, 0, -1), Levels(("gap",), is_declared=True))
    gaps = with_row_index(Table(int(is_gap.sum()), row_labels=table.index[is_gap]), unknown.key)
    levels = Levels(gaps.labels[unknown.key].levels.labels, is_declared=True)
    return Labelled(np.where(is_gap, np.cumsum(is_gap) - 1, -1), levels)
