"""Several predictors' Jacobians as one matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Dense, Design

# A dense product does some eight multiplications in the time of a sparse one, and has less overhead.
_DENSE_ADVANTAGE = 8
_SPARSE_OVERHEAD = 4000


def is_shared(design: Design) -> bool:
    return not np.ndim(design.offset) and all(isinstance(p, Dense) and p.shared is not None for p in design.parts)


def stacked(designs: Sequence[Design], spans: Sequence[slice], *, may_be_dense: bool) -> tuple[Array | slice, Any]:
    """The elements that the predictors use, and J."""
    rows, columns, values = [np.empty(0, np.intp)], [np.empty(0, np.intp)], [np.empty(0)]
    for design, span in zip(designs, spans, strict=True):
        own = np.arange(span.start, span.stop)
        for part in design.parts:
            if isinstance(part, Dense):
                rows.append(np.tile(own, len(part.elements)))
                columns.append(part.elements.repeat(len(own)))
                values.append(part.matrix[:, : len(own)].ravel())
            else:
                rows.append(own)
                columns.append(part.elements if part.codes is None else part.elements[part.codes])
                values.append(part.scaled(np.ones(len(own))))
    row, value = np.concatenate(rows), np.concatenate(values)
    used, column = np.unique(np.concatenate(columns), return_inverse=True)
    elements = slice(used[0], used[-1] + 1) if len(used) and used[-1] - used[0] < len(used) else used
    shape = spans[-1].stop, len(used)
    if may_be_dense and shape[0] * shape[1] < _DENSE_ADVANTAGE * len(value) + _SPARSE_OVERHEAD:
        return elements, np.bincount(row * shape[1] + column, value, shape[0] * shape[1]).reshape(shape)
    from scipy import sparse

    matrix = sparse.csr_array((value, (row, column)), shape)
    matrix.eliminate_zeros()
    return elements, matrix
