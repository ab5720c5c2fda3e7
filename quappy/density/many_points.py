"""A kernel's gradient at many points in one call, as a sampler's chains need it.

All predictors are stacked into one matrix J, so a call is J X, the kernel, and J' S. Arrays are rows x points, which
makes an index's gather and scatter work on contiguous runs.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.design import Dense, Design, take
from quappy.density.kernel import Kernel

# A dense product does some eight multiplications in the time of a sparse one, and has less overhead.
_DENSE_ADVANTAGE = 8
_SPARSE_OVERHEAD = 4000


class StackedGradient:
    def __init__(
        self, kernel: Kernel, designs: Sequence[Design], inputs: Sequence[Any], size: int, weights: Array | None
    ) -> None:
        self.kernel, self.inputs, self.size = kernel, inputs, size
        self.weights = np.ones(size) if weights is None else weights
        self.is_weighted = weights is not None
        # A predictor that all rows share takes one row of J.
        heights = [1 if _is_shared(design) else size for design in designs]
        starts = list(accumulate(heights, initial=0))
        self.spans = [slice(start, start + height) for start, height in zip(starts, heights, strict=False)]
        self.offsets = [
            (span, np.reshape(design.offset, (-1, 1)))
            for span, design in zip(self.spans, designs, strict=True)
            if design.offset is not None
        ]
        # An infinite slope times a stored 0 would be NaN.
        self.elements, self.matrix = _stacked(designs, self.spans, may_be_dense=not kernel.is_singular)
        self.transposed = self.matrix.T if isinstance(self.matrix, np.ndarray) else self.matrix.T.tocsr()
        self._programs: dict[int, list[tuple[slice, Callable[..., tuple[Any, ...]]]]] = {}

    def __call__(self, points: Array, total: Array) -> Array:
        predictors = self.matrix @ points.T[self.elements]
        for span, offset in self.offsets:
            predictors[span] += offset
        views = [predictors[span] for span in self.spans]
        shared = {k: np.zeros(len(points)) for k, view in enumerate(views) if len(view) < self.size}
        values = np.zeros(len(points))
        for rows, run in self._bound(len(points)):
            weights = self.weights[rows]
            value, *slopes = run(*[view if k in shared else view[rows] for k, view in enumerate(views)])
            values += _total(value, weights)
            # These rows' predictors are spent, so their slopes take their place. A slope may be such a predictor.
            slopes = [slope.copy() if slope.base is predictors else slope for slope in slopes]
            for k, slope in enumerate(slopes):
                if k in shared:
                    shared[k] += _total(slope, weights)
                else:
                    views[k][rows] = slope * weights[:, None] if self.is_weighted else slope
        for k, slope in shared.items():
            views[k][0] = slope
        total.T[self.elements] += self.transposed @ predictors
        return values

    def _bound(self, count: int) -> list[tuple[slice, Callable[..., tuple[Any, ...]]]]:
        """The kernel on each cache-sized run of rows."""
        step = min(max(BLOCK_CELLS // 2 // count, 16), self.size)
        if step not in self._programs:
            self._programs[step] = [
                (rows, self.kernel.first_order(*[_column(take(each, rows)) for each in self.inputs]))
                for rows in blocks(self.size, step)
            ]
        return self._programs[step]


def _column(values: Any) -> Any:
    return values[:, None] if np.ndim(values) else values


def _total(values: Any, weights: Array) -> Any:
    return weights @ values if values.ndim and len(values) == len(weights) else weights.sum() * values.ravel()


def _is_shared(design: Design) -> bool:
    return not np.ndim(design.offset) and all(isinstance(p, Dense) and p.shared is not None for p in design.parts)


def _stacked(designs: Sequence[Design], spans: Sequence[slice], *, may_be_dense: bool) -> tuple[Array | slice, Any]:
    """The elements that the predictors use, and J."""
    rows, columns, values = [], [], []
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
    elements = slice(used[0], used[-1] + 1) if used[-1] - used[0] < len(used) else used
    shape = spans[-1].stop, len(used)
    if may_be_dense and shape[0] * shape[1] < _DENSE_ADVANTAGE * len(value) + _SPARSE_OVERHEAD:
        return elements, np.bincount(row * shape[1] + column, value, shape[0] * shape[1]).reshape(shape)
    from scipy import sparse

    matrix = sparse.csr_array((value, (row, column)), shape)
    matrix.eliminate_zeros()
    return elements, matrix
