"""Checks of values against the model: the same for fitted rows and for new ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.distributions import FAMILIES
from quappy.distributions.family import CATEGORY, Argument, Family
from quappy.distributions.observed import UNTIL
from quappy.distributions.tails import ends
from quappy.errors import DataError, ModelError, QuappyError, Span, listing, refuse_slip
from quappy.graph.node import Node, leaves, walk
from quappy.language.leaves import Column, Element, Lookup, readings
from quappy.language.spec import Density, flatten
from quappy.model.equation_checks import check_times
from quappy.model.reader import Reader


def check_finite(nodes: Sequence[Node], reader: Reader, span: Span | None) -> None:
    """Refuse rows on which an expression of data is undefined, unless an ifelse passes it over."""
    if all(map(_is_finite_as_written, nodes)):
        return
    if reader.learned.lookups:
        _check_lookups(nodes, reader)
    order = walk(nodes, descend=lambda node: node.degree)
    check_times(order, reader)
    # A column was checked when it was read.
    fixed = [node for node in order if not node.degree and (node.op != "leaf" or not np.ndim(reader.value(node)))]
    # In b/x, the data alone is finite where the coefficient of b is not.
    inverses = {
        node: 1 / node.args[1] for node in order if node.op == "divide" and node.degree and not node.args[1].degree
    }
    fixed += inverses.values()
    broken = {node: ~finite for node in fixed if not (finite := np.isfinite(reader.value(node))).all()}
    if not broken:
        return
    tainted: dict[Node, Any] = {}
    for node in order:
        parts = [tainted[arg] for arg in node.args] if node.degree else []
        if parts and node.op == "where" and not node.args[0].degree:
            parts = [parts[0], np.where(reader.value(node.args[0]) != 0, parts[1], parts[2])]
        elif parts and node.op in ("where", "less", "less_equal"):
            # The parameters decide it, so its constants belong to a support, as in lognormal_lpdf(y - shift | ...).
            parts = [tainted[arg] for arg in node.args if arg.op != "constant"]
        tainted[node] = broken.get(inverses.get(node, node), np.False_) | np.any(
            np.broadcast_arrays(False, *parts), axis=0
        )
    bad = np.broadcast_to(np.any(np.broadcast_arrays(*(tainted[node] for node in nodes)), axis=0), reader.table.size)
    if bad.any():
        row = int(bad.argmax())
        culprit = next(node for node, rows in broken.items() if np.broadcast_to(rows, bad.shape)[row])
        # A constant can be at fault on just the rows that choose it, as the -inf of an impossible value is.
        place = _where(culprit, reader, row) or ("" if bad.all() else f" in {reader.table.row_name(row)}")
        raise (_fault(culprit) if bad.all() else DataError)(
            f"A formula gives {_at(reader.value(culprit), row)}{place}.",
            _origin(culprit, row, reader, span),
            "Look for the log or root of a number that is not positive, a division by 0, "
            "or the sd of a constant column.",
        )


def _origin(culprit: Node, row: int, reader: Reader, argument: Span | None) -> Span | None:
    """The argument, unless it takes the undefined value from a definition. Then the place in that."""

    def is_broken(node: Node) -> bool:
        return not np.isfinite(np.broadcast_to(reader.value(node), reader.table.size)[row])

    parts = walk([culprit], descend=is_broken)
    innermost = next((reader.spans[part] for part in parts if part in reader.spans and is_broken(part)), None)
    return argument if innermost is None or (argument and innermost.text in argument.text) else innermost


def _is_finite_as_written(node: Node) -> bool:
    return isinstance(node.value, Element) or (node.op == "constant" and math.isfinite(node.value))


def _check_lookups(nodes: Sequence[Node], reader: Reader) -> None:
    for leaf in leaves(nodes):
        if not isinstance(leaf, Lookup) or (is_finite := np.isfinite(reader.leaf(leaf))).all():
            continue
        row, table = int(is_finite.argmin()), reader.table
        labels = [table.labels[key.name].label(row) if isinstance(key, Column) else key for key in leaf.keys]
        axes = reader.learned.lookups[leaf.source].axes
        is_known = all(axis.position(label) >= 0 for axis, label in zip(axes, labels, strict=True))
        if isinstance(leaf.source, str):
            cause = f"{leaf.source!r} has no finite value for the label {listing(labels)}."
            remedy = f"Its labels are {listing(axes[0].labels)}: those of a Series' index, or else from 1."
            remedy = "Give it one." if is_known else remedy
        else:
            cause = f"The fitted rows give no {leaf.source.kind} for the label {listing(labels)}."
            remedy = "A summary is frozen at the fit. To give a value of your own, put it in a column instead."
            remedy = "An sd needs two rows with the label." if is_known and leaf.source.kind == "sd" else remedy
        raise DataError(cause, reader.spans.get(leaf), remedy)


def check_arguments(density: Density, reader: Reader, positions: Sequence[int] | None = None) -> None:
    """Check the arguments that are data alone."""
    reader = reader.where(density.condition)
    for position in range(len(density.arguments)) if positions is None else positions:
        argument, span = density.family.arguments[position], density.argument_spans[position]
        nodes = flatten([density.arguments[position]])
        if not argument.domain.infinite:
            check_finite(nodes, reader, span)
        for node in nodes:
            if not node.degree and not (inside := argument.domain.contains(values := reader.value(node))).all():
                row = int(np.argmin(inside))
                raise _fault(node)(
                    f"{requirement(density, argument)}, but is {_at(values, row)}{_where(node, reader, row)}.",
                    span,
                    _usage(density.family),
                )
    if density.family.limits and not density.family.support.whole and positions is None:
        low, high = map(reader.value, ends(density.family, *density.arguments))
        if (is_empty := low >= high).any():
            row = int(is_empty.argmax())
            there = f" in {reader.table.row_name(row)}" if np.ndim(is_empty) else ""
            raise (DataError if there else ModelError)(
                f"The lower limit of {density.family.name} must be below the upper, "
                f"but they are {_at(low, row)} and {_at(high, row)}{there}.",
                density.span,
                "Swap them, or widen them.",
            )


def _usage(family: Family) -> str:
    if family.name not in FAMILIES:
        return "Mend the value, or check the order of the arguments."
    return f"The order is {family.name}({', '.join(argument.name for argument in family.arguments)})."


def requirement(density: Density, argument: Argument) -> str:
    return f"{density.family.name}'s {argument.name!r} must be {argument.domain.description}"


def check_outcome(density: Density, reader: Reader) -> None:
    family = density.family
    reader = reader.where(density.condition)
    for name, node in zip(density.names, flatten([density.outcome]), strict=True):
        check_finite([node], reader, density.span)
        values = reader.value(node)
        if family.support is CATEGORY or not (family.support.is_bounded or family.limits or family.rules):
            continue
        # What is recorded for a censored row is only a limit, such as the 0 at which a first interval starts.
        is_limit = reader.value(family.is_censored(node, *density.arguments)) != 0 if family.is_censored else False
        inside = family.support.contains(values) | is_limit
        needed = family.support.description
        for rule in family.rules if inside.all() else ():
            if not np.all(holds := reader.value(rule.holds(node, *density.arguments))):
                row = int(np.argmin(holds))
                cause = f"{name!r} is {_at(values, row)} in {reader.table.row_name(row)}, {rule.fault}."
                raise DataError(cause, density.span, rule.remedy)
        if inside.all() and family.limits:
            low, high = map(reader.value, ends(family, *density.arguments))
            inside = ((values >= low) & (values <= high)) | is_limit
            needed = f"between {_at(low, int(inside.argmin()))} and {_at(high, int(inside.argmin()))} there"
        if not inside.all():
            row = int(inside.argmin())
            raise DataError(
                f"{name!r} is {_at(values, row)} in {reader.table.row_name(row)}, "
                f"but an outcome of {family.name} must be {needed}.",
                density.span,
                "Mend the row, or choose a distribution that allows such values.",
            )
        if family.is_censored:
            _check_censoring_limits(density, values, reader)


def _check_censoring_limits(density: Density, values: Any, reader: Reader) -> None:
    """A limit may be at an end of the range, or be the infinite start of an interval."""
    family = density.family
    low, high = family.support.lower, family.support.upper
    # An interval may overlap a row's own limits, and "fewer than 5" may be said of 3 trials.
    if not (UNTIL in family.arguments or family.support.whole):
        low, high = map(reader.value, ends(family, *density.arguments))
    if (is_outside := np.isfinite(values) & ((values < low) | (values > high))).any():
        row = int(is_outside.argmax())
        cause = (
            f"{density.names[0]!r} is censored at {_at(values, row)} in {reader.table.row_name(row)}, "
            f"but {family.uncensored.name} ranges from {_at(low, row)} to {_at(high, row)}."
        )
        refuse_slip(DataError(cause, density.span, "Mend the row, or choose a distribution that allows such values."))


def _fault(node: Node) -> type[QuappyError]:
    return ModelError if node.op == "constant" else DataError


def _at(values: Any, row: int) -> str:
    return f"{values[row] if np.ndim(values) else values:.15g}"


def _where(node: Node, reader: Reader, row: int) -> str:
    numbers = reader.table.numbers
    names = dict.fromkeys(name for name, _ in readings([node]) if name in numbers)
    values = " and ".join(f"{name!r} is {_at(numbers[name], row)}" for name in list(names)[:4])
    return f" in {reader.table.row_name(row)}, where {values}" if values else ""
