"""Whether a density's arguments stay inside their domains, on some rows and for every draw."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.kernel import grouping_of, regroup
from quappy.errors import DataError, Span
from quappy.graph.node import Node, walk
from quappy.graph.primitives import INVERSE_LINKS
from quappy.language.spec import Density, flatten
from quappy.model.validation import requirement
from quappy.predictive.equation_failures import check_solved
from quappy.predictive.evaluator import Block
from quappy.structures.records import Structure

_TOTAL = ("leaf", "add", "negative", "multiply", "where")


@lru_cache(maxsize=256)
def _can_be_undefined(node: Node) -> bool:
    """Whether finite data can make it NaN or infinite, as in x^b or b/x. A linear model behind a link cannot."""
    parts = walk(node.args if node.op in INVERSE_LINKS else [node], descend=lambda part: part.degree)
    return any(
        part.degree and part.op not in _TOTAL and not (part.op == "divide" and part.args[1].op == "constant")
        for part in parts
    )


def checked_log_density(block: Block, density: Density) -> Array:
    is_doubtful = density.risks or density.walls or any(map(_can_be_undefined, density.argument_nodes))
    if is_doubtful and not isinstance(density.family, Structure):
        checked_arguments(block, density)
    return block.log_density(density)


def checked_arguments(block: Block, density: Density, positions: Sequence[int] | None = None) -> list[Any]:
    """The arguments' values. Any that leaves its domain on these rows is an error."""
    positions = range(len(density.arguments)) if positions is None else positions
    chosen = [density.arguments[position] for position in positions]
    values = regroup(block.values(flatten(chosen)), grouping_of(chosen))
    for position, nodes, value in zip(positions, chosen, values, strict=True):
        if position in density.risks or position in density.walls or _follows_simulation(block, flatten([nodes])):
            _check_domain(block, density, position, value)
            continue
        for node, each in zip(flatten([nodes]), value if isinstance(value, tuple) else [value], strict=True):
            check_defined(block, node, each, density.argument_spans[position])
    return values


def check_defined(block: Block, node: Node, values: Any, span: Span) -> None:
    if not (_can_be_undefined(node) or block.is_simulated(node)) or np.isfinite(np.sum(values)):
        return
    values = np.broadcast_to(values, block.shape)
    # An overflow in some draws is what a vague prior says. An infinity in all is a division by 0.
    if (is_bad := np.isnan(values).any(axis=1) | np.isinf(values).all(axis=1)).any():
        check_solved([node], block.value, block.row_name, span)
        raise DataError(
            f"This is undefined for some draws in {block.row_name(is_bad.argmax())}.",
            span,
            "Look for the log, root or power of a negative number, a division by 0, or an overflow.",
        )


def _follows_simulation(block: Block, nodes: Sequence[Node]) -> bool:
    """Whether a simulated outcome could take these out of their domain, with no link to keep them in."""
    return any(node.op not in INVERSE_LINKS and block.is_simulated(node) for node in nodes)


def _check_domain(block: Block, density: Density, position: int, value: Any) -> None:
    if (valid := _valid(block, density, position, value)).all():
        return
    check_solved(flatten([density.arguments[position]]), block.value, block.row_name, density.argument_spans[position])
    row, draw = np.unravel_index(valid.argmin(), block.shape)
    shown = "is not" if isinstance(value, tuple) else f"is {np.broadcast_to(value, block.shape)[row, draw]:.4g}"
    argument = density.family.arguments[position]
    order = " and in rising order" if argument.shape == "cutpoints" else ""
    raise DataError(
        f"{requirement(density, argument)}{order}, but for some draws it {shown} in {block.row_name(row)}.",
        density.argument_spans[position],
        "Predict nearer the fitted data, or use a link that keeps it in range, such as log(...) or logit(...).",
    )


def allowed_on(block: Block, density: Density) -> Array:
    """Whether each draw keeps every argument inside its domain on these rows."""
    allowed = np.ones(block.shape[1], bool)
    for position in density.risks:
        value = density.arguments[position]
        (values,) = regroup(block.values(flatten([value])), grouping_of([value]))
        allowed &= _valid(block, density, position, values).all(axis=0)
    return allowed


def _valid(block: Block, density: Density, position: int, value: Any) -> Array:
    argument = density.family.arguments[position]
    values = np.stack([np.broadcast_to(each, block.shape) for each in (value if isinstance(value, tuple) else [value])])
    valid = argument.domain.contains(values).all(axis=0)
    return valid & (np.diff(values, axis=0) > 0).all(axis=0) if argument.shape == "cutpoints" else valid
