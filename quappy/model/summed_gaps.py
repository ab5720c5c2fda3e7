"""Gaps with finitely many values, which are summed out of the likelihood row by row.

For a row whose gaps can take the values v, the likelihoods that read them become one: log Σ_v Π_l p_l(y_l | v).
Rows that have the same gaps, and the same likelihoods, share that expression.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.data.labels import Label, Labelled, Levels
from quappy.data.table import Table
from quappy.distributions.family import CATEGORY
from quappy.errors import DataError, listing
from quappy.graph.functions import log, maximum, rewrite, where
from quappy.graph.node import ZERO, Node, add, apply, constant, variable, walk
from quappy.language.imputable import Unknown
from quappy.language.leaves import Column, Element, readings
from quappy.language.spec import Density, flatten, map_nodes
from quappy.model.imputed_columns import is_gap
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments


@dataclass(frozen=True, eq=False)
class SummedRows:
    """Rows that have the same gaps, and the ways to fill them."""

    positions: Array
    reader: Reader
    """Of these rows alone."""
    unknowns: tuple[Unknown, ...]
    cases: Array
    """Ways x unknowns. A category is its position, and anything else its value."""
    log_joints: tuple[Node, ...]
    """For each way, the log-density of the row with those values."""
    log_priors: tuple[Node, ...]
    """The same, without the likelihoods of what was observed."""


def patterns(
    unknowns: Sequence[Unknown], rows_of: Mapping[Density, Array], table: Table
) -> Iterator[tuple[Array, list[Unknown], list[Density]]]:
    """Sets of rows, each with its gaps and the likelihoods that read them. `rows_of` masks each likelihood's rows."""
    if not unknowns:
        return
    gaps = [is_gap(each, table) for each in unknowns]
    readers = [rows & reads_a_gap(likelihood, unknowns, table) for likelihood, rows in rows_of.items()]
    flags = np.column_stack([*gaps, *readers])
    rows = np.flatnonzero(np.any(gaps, axis=0))
    distinct, codes = np.unique(flags[rows], axis=0, return_inverse=True)
    for code, pattern in enumerate(distinct):
        own = [each for each, flag in zip(unknowns, pattern, strict=False) if flag]
        likelihoods = [each for each, flag in zip(rows_of, pattern[len(unknowns) :], strict=True) if flag]
        yield rows[codes.ravel() == code], own, likelihoods


def reads_a_gap(likelihood: Density, unknowns: Sequence[Unknown], table: Table) -> Array:
    gaps = [is_gap(each, table) for each in unknowns if each.column in likelihood.columns]
    return np.any([np.zeros(table.size, bool), *gaps], axis=0)


def summed_rows(
    positions: Array,
    unknowns: Sequence[Unknown],
    likelihoods: Mapping[Density, Density],
    estimated: Sequence[Unknown],
    reader: Reader,
) -> SummedRows:
    """`likelihoods` maps each, as it was written, to the form that is to be summed."""
    owners = [next(each for each in unknown.likelihoods if each in likelihoods) for unknown in unknowns]
    ranges = [_values(unknown, owner, reader) for unknown, owner in zip(unknowns, owners, strict=True)]
    count = math.prod(map(len, ranges))
    if count > limits.SUMMED_VALUES:
        raise DataError(
            f"The gaps of {listing([each.column for each in unknowns])} in {reader.table.row_name(0)} can be filled "
            f"in {count:,} ways, and the limit is {limits.SUMMED_VALUES}.",
            owners[0].span,
            "Merge categories, model a count as an amount, or leave out the rows that have many gaps.",
        )
    cases = list(product(*ranges))
    log_joints = []
    log_priors = []
    for case in cases:
        filled = [replace(each, condition=None) for each in likelihoods.values()]
        exclusions = []
        for unknown, owner, value in zip(unknowns, owners, case, strict=True):
            number, log_allowed = _within_limits(unknown, owner, value)
            filled = [_filled(each, unknown.column, value, number, reader) for each in filled]
            exclusions.append(log_allowed)
        for likelihood in filled:
            check_arguments(likelihood, reader)
        terms = dict(zip(likelihoods, map(_log_density, filled), strict=True))
        log_joints.append(add(*terms.values(), *exclusions))
        of_amounts = [
            where(each.is_observed, ZERO, terms[own]) for each in estimated for own in each.likelihoods if own in terms
        ]
        log_priors.append(add(*(terms[owner] for owner in owners), *of_amounts, *exclusions))
    return SummedRows(positions, reader, tuple(unknowns), np.array(cases, float), tuple(log_joints), tuple(log_priors))


def rewritten(density: Density, replacement: Mapping[Node, Node]) -> Density:
    return map_nodes(density, lambda nodes: rewrite(nodes, lambda node: replacement.get(node, node)))


def _values(unknown: Unknown, owner: Density, reader: Reader) -> range:
    if owner.family.support is CATEGORY:
        return range(len(reader.learned.categories[unknown.column]))
    low, high = map(reader.value, unknown.limits_in(owner))
    if not np.isfinite(high).all():
        row = reader.table.row_name(int(np.argmin(np.isfinite(high))))
        raise DataError(f"The gap of {unknown.column!r} in {row} has no known upper limit.", owner.span, "Fill it in.")
    return range(math.ceil(np.min(low)), math.floor(np.max(high)) + 1)


def _within_limits(unknown: Unknown, owner: Density, value: int) -> tuple[Node, Node]:
    """A count that a row's own limits rule out is moved inside them, where it can be evaluated, and given log 0."""
    low, high = unknown.limits_in(owner)
    number = constant(value)
    is_allowed = apply("less_equal", low, number) * apply("less_equal", number, high)
    return -maximum(-maximum(number, low), -high), log(is_allowed)


def _filled(likelihood: Density, column: str, value: int, number: Node, reader: Reader) -> Density:
    """The likelihood, given that the column has this value."""
    categories = reader.learned.categories.get(column)
    label: Label = value if categories is None else categories.labels[value]
    numbers = {} if isinstance(label, str) else {column: np.array([label], float)}
    alone = Table(1, numbers, {column: Labelled(np.zeros(1, np.intp), Levels((label,)))})
    replacement = {}
    for leaf in (node for node in walk(likelihood.nodes) if node.op == "leaf" and column in dict(readings([node]))):
        if isinstance(leaf.value, Element):
            replacement[leaf] = _element(leaf.value, column, label, reader)
        elif isinstance(leaf.value, Column) and categories is None:
            replacement[leaf] = number
        else:
            replacement[leaf] = constant(Reader(reader.learned, alone, reader.spans).value(leaf)[0])
    return rewritten(likelihood, replacement)


def _element(leaf: Element, column: str, label: Label, reader: Reader) -> Node:
    for axis, key in zip(reader.learned.layout[leaf.name].axes, leaf.keys, strict=True):
        if key == Column(column) and axis.position(label) < 0:
            raise DataError(
                f"A gap of {column!r} could be {label!r}, but no row has that value, so {leaf.name!r} has no element "
                "for it.",
                reader.spans.get(leaf),
                "Make the column a categorical that lists all its values.",
            )
    return variable(Element(leaf.name, tuple(label if key == Column(column) else key for key in leaf.keys)))


def _log_density(likelihood: Density) -> Node:
    """A formula can be finite where an argument has left its domain, so that is walled off."""
    family = likelihood.family
    terms = [family.log_density_at(likelihood.outcome, *likelihood.arguments)]
    for position in likelihood.walls:
        domain = family.arguments[position].domain
        for argument in flatten([likelihood.arguments[position]]):
            terms.append(apply("wall", argument - domain.lower))
            if domain.upper < math.inf:
                terms.append(apply("wall", domain.upper - argument))
    return add(*terms)
