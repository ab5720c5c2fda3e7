"""Bind each prior to the elements that it covers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table
from quappy.distributions.family import POSITIVE, Domain
from quappy.errors import DataError, ModelError, Span
from quappy.graph.node import AFFINE, Node, lift
from quappy.language.leaves import Column, Element
from quappy.language.spec import Density, Spec
from quappy.model.layout import Layout
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments
from quappy.transforms.constraints import Constraints
from quappy.transforms.joint import JointTransform


@dataclass(frozen=True)
class Prior:
    density: Density
    elements: Array
    """Components x rows. There is one component unless the family is multivariate."""
    reader: Reader
    """Has a row for each element, unless the arguments are `constants`."""
    constants: tuple[Any, ...] | None


def bind_priors(spec: Spec, reader: Reader) -> list[Prior]:
    layout = reader.learned.layout
    is_covered = np.zeros(layout.size, bool)
    bound = {}
    # A prior for one label goes before the prior for all.
    for density in sorted(spec.priors, key=lambda prior: -sum(not isinstance(key, Column) for key in prior.keys)):
        first = layout[density.names[0]]
        elements = first.select(density.keys).reshape(-1, 1)
        if density.family.shape != "correlation":
            own = elements[~is_covered[elements]]
            elements = (
                own[None]
                if len(density.names) == 1
                else np.array([own - first.start + layout[n].start for n in density.names])
            )
        if len(density.names) > 1 and (is_covered[elements].any() or elements.shape[1] < first.size):
            raise ModelError(
                "An element of correlated effects cannot have a prior of its own.",
                density.span,
                "Remove the other prior.",
            )
        is_covered[elements] = True
        if elements.size:
            bound[density] = _bind(density, elements, reader)
    if not is_covered.all():
        missing = np.flatnonzero(~is_covered)
        name = layout.names[missing[0]].partition("[")[0]
        raise ModelError(
            f"There is no prior for {layout.describe(missing)}.",
            remedy=f"A prior for {name} alone covers every element that has none.",
        )
    return [bound[density] for density in spec.priors if density in bound]


def _bind(density: Density, elements: Array, reader: Reader) -> Prior:
    nodes = density.argument_nodes
    if density.family.shape == "scalar" and all(node.op == "constant" for node in nodes):
        constants = tuple(np.float64(node.value) for node in nodes)
        if density.family.limits or not all(
            a.domain.contains(n.value) for a, n in zip(density.family.arguments, nodes, strict=True)
        ):
            check_arguments(density, reader)
        return Prior(density, elements, reader, constants)
    own = element_reader(density, elements, reader)
    check_arguments(density, own)
    is_constant = density.family.shape == "scalar" and not density.parents
    return Prior(density, elements, own, tuple(own.value(node) for node in nodes) if is_constant else None)


def element_reader(prior: Density, elements: Array, reader: Reader) -> Reader:
    """A reader with a row for each element that a prior covers."""
    parameter, keys = reader.learned.layout[prior.names[0]], {}
    if prior.keys:
        codes = np.unravel_index(elements[0] - parameter.start, parameter.shape)
        keys = {
            k.name: Labelled(c, axis)
            for k, c, axis in zip(prior.keys, codes, parameter.axes, strict=True)
            if isinstance(k, Column)
        }
    return label_reader(keys, elements.shape[1], prior.argument_columns, reader, prior.span)


def label_reader(
    keys: Mapping[str, Labelled], size: int, columns: Sequence[str], reader: Reader, span: Span | None
) -> Reader:
    """A reader with the rows of `keys`, and the data's `columns` at the value that they have for those labels."""
    table = reader.table
    for column in columns:
        if column not in table and column not in keys:
            raise DataError(
                f"This needs the column {column!r}, which is not in the data.", span, "Pass data that has it."
            )
    varying = [
        c for c in columns if c not in table.scalars and (c not in keys or (c in table.numbers and c in table.labels))
    ]
    wanted = replace(
        table,
        numbers={name: values for name, values in table.numbers.items() if name in columns},
        labels={name: values for name, values in table.labels.items() if name in columns},
        matrices={name: values for name, values in table.matrices.items() if name in columns},
    ).take(_first_rows(keys, table, varying, span) if varying else np.zeros(size, np.intp))
    return Reader(reader.learned, replace(wanted, labels=wanted.labels | dict(keys)), reader.spans)


def _first_rows(keys: Mapping[str, Labelled], table: Table, columns: Sequence[str], span: Span | None) -> Array:
    if not keys or not all(name in table.labels for name in keys):
        raise ModelError(
            f"This prior varies with the column {columns[0]!r}, but no column says which rows belong to which element.",
            span,
            "Index it by a column of the data, as in a[g].",
        )
    shape = [len(key.levels) for key in keys.values()]
    of_rows = np.ravel_multi_index([_positions(key.levels, table.labels[name]) for name, key in keys.items()], shape)
    first = np.full(np.prod(shape), -1)
    first[of_rows[::-1]] = np.arange(table.size)[::-1]
    rows: Array = first[np.ravel_multi_index([key.codes for key in keys.values()], shape)]
    if rows.min() < 0:
        labels = ", ".join(repr(key.label(int(rows.argmin()))) for key in keys.values())
        raise DataError(
            f"This prior needs {columns[0]!r} for the label {labels}, which no row has.",
            span,
            "Remove unused categories: column.cat.remove_unused_categories().",
        )
    for name in columns:
        values = (
            table.numbers[name]
            if name in table.numbers
            else table.labels[name].codes
            if name in table.labels
            else table.matrices[name].values
        )
        if (differs := (values != values[first[of_rows]]).reshape(table.size, -1).any(axis=1)).any():
            row = int(differs.argmax())
            raise DataError(
                f"This prior depends on {name!r}, which differs between {table.row_name(first[of_rows[row]])} and "
                f"{table.row_name(row)} although they share a label.",
                span,
                "A prior may use only columns that are constant within each label. Move this one to the likelihood.",
            )
    return rows


def _positions(levels: Levels, column: Labelled) -> Array:
    return levels.positions(column.levels)[column.codes]


def support_of(prior: Prior) -> tuple[Any, Any]:
    family = prior.density.family
    if family.limits is None:
        return family.support.lower, family.support.upper
    low, high = (prior.reader.value(lift(limit)) for limit in family.limits(*prior.density.arguments))
    return low, high


def _scaled_uses(spec: Spec, reader: Reader) -> Iterator[tuple[Element, Domain, Span]]:
    """In ``poisson(exposure*rate)``, the rate is as positive as if it stood alone."""
    for density, position in ((each, position) for each in spec.likelihoods for position in each.risks):
        node, domain = density.arguments[position], density.family.arguments[position].domain
        if (
            isinstance(node, Node)
            and domain.lower == 0
            and all(name in reader.table for name in density.argument_columns)
        ):
            while node.op in ("multiply", "divide") and node.degree == AFFINE:
                factor, inner = sorted(node.args, key=lambda arg: arg.degree)
                if not np.all(reader.value(factor) >= 0):
                    break
                node = inner
            if isinstance(node.value, Element):
                yield node.value, POSITIVE, density.argument_spans[position]


def constraints_of(spec: Spec, priors: Sequence[Prior], reader: Reader) -> Constraints:
    """Bounds come from the priors, and from the use of a name as a scale, a rate or a probability."""
    layout: Layout = reader.learned.layout
    lower, upper = np.empty(layout.size), np.empty(layout.size)
    for prior in priors:
        lower[prior.elements], upper[prior.elements] = support_of(prior)
    for leaf, domain, span in (*spec.uses, *_scaled_uses(spec, reader)):
        if leaf.name in layout.parameters:
            at = layout[leaf.name].select(leaf.keys)
            lower[at], upper[at] = np.maximum(lower[at], domain.lower), np.minimum(upper[at], domain.upper)
            if (lower[at] >= upper[at]).any():
                raise ModelError(
                    f"Here {leaf.name!r} must be {domain.description}, which its prior rules out.",
                    span,
                    "Change the prior.",
                )
    joint = [JointTransform("ordered", np.array([reader.position(leaf) for leaf in chain])) for chain in spec.orderings]
    joint += [
        JointTransform("correlation", prior.elements[:, 0])
        for prior in priors
        if prior.density.family.shape == "correlation"
    ]
    return Constraints(lower, upper, joint)
