"""Correlated normals and their priors need K³ scalar nodes, and K⁵ for a Hessian. Most can be matrix algebra."""

import numpy as np

from quappy.arrays import Array
from quappy.density.correlated_rows import CorrelatedRows
from quappy.density.correlation_prior import CorrelationPrior
from quappy.density.design import Dense, Design
from quappy.density.row_term import RowTerm
from quappy.density.shared_values import SharedValues
from quappy.density.stacking import is_shared
from quappy.distributions.correlated import LKJ_CORR, MULTI_NORMAL
from quappy.errors import ModelError, Span
from quappy.graph.node import Node

_MOST_UNROLLED = 9  # Its Hessian has 137,000 nodes.


def matrix_form(term: RowTerm) -> CorrelatedRows | CorrelationPrior | None:
    """None unless all rows share a matrix whose arguments are affine. A pair is quicker as scalars, too."""
    kernel = term.kernel
    if kernel.family not in (MULTI_NORMAL, LKJ_CORR) or any(node.args for node in kernel.skeleton):
        return None
    designs = [_design_of(node, term) for node in kernel.skeleton]
    width = kernel.grouping[0] or 0
    shared = slice(width if kernel.family is MULTI_NORMAL else 0, None)
    if width < 3 or not all(map(is_shared, designs[shared])):
        return None
    is_held = not any(kernel.latent[node.value[1]] for node in kernel.skeleton[shared] if node.degree)
    if kernel.family is MULTI_NORMAL:
        weights = np.ones(term.size) if term.weights is None else term.weights
        residuals, weights = _with_fewer_rows(designs[:width], weights)
        return CorrelatedRows(residuals, SharedValues(designs[shared]), weights, is_held=is_held)
    *entries, eta = designs
    return None if eta.parts else CorrelationPrior(SharedValues(entries), float(eta.offset), is_held=is_held)


def _design_of(slot: Node, term: RowTerm) -> Design:
    if slot.op == "constant":
        return Design(np.float64(slot.value), [])
    return term.designs[slot.value[1]] if slot.degree else Design(term.inputs[slot.value[1]], [])


def _with_fewer_rows(residuals: list[Design], weights: Array) -> tuple[list[Design], Array]:
    """Without an index, only the columns' cross-products matter, and the triangle of their QR has the same."""
    parts = [part for design in residuals for part in design.parts]
    dense = [part for part in parts if isinstance(part, Dense)]
    count = len(residuals) + sum(len(part.elements) for part in dense)
    if len(dense) < len(parts) or len(weights) < 4 * count:
        return residuals, weights
    offsets = [np.broadcast_to(0.0 if each.offset is None else each.offset, len(weights)) for each in residuals]
    weight = weights.sum() / count
    columns = np.vstack([*offsets, *(part.matrix for part in dense)]) * np.sqrt(weights / weight)
    triangle = np.transpose(np.linalg.qr(columns.T, mode="r"))
    pieces = iter(np.split(triangle[len(residuals) :], np.cumsum([len(part.elements) for part in dense])))
    reduced = [
        Design(offset, [Dense(part.elements, [next(pieces)], count) for part in design.parts])
        for offset, design in zip(triangle, residuals, strict=False)
    ]
    return reduced, np.full(count, weight)


def check_unrolled(term: RowTerm, span: Span) -> None:
    kernel = term.kernel
    if kernel.family is MULTI_NORMAL and (kernel.grouping[0] or 0) > _MOST_UNROLLED and matrix_form(term) is None:
        raise ModelError(
            f"With more than {_MOST_UNROLLED} components, multi_normal needs means that are linear in the parameters, "
            "and scales and correlations that are plain parameters or numbers, the same on every row.",
            span,
            "Give each scale a positive prior of its own, in place of exp() of another parameter.",
        )
    if kernel.family is LKJ_CORR and (kernel.grouping[0] or 0) > _MOST_UNROLLED**2 // 2 and matrix_form(term) is None:
        raise ModelError(f"With more than {_MOST_UNROLLED} components, the eta of lkj_corr must be a number.", span)
