"""A kernel's gradient at many points in one call, as a sampler's chains need it.

All predictors are stacked into one matrix J, so a call is J X, the kernel, and J' S. Arrays are rows x points, which
makes an index's gather and scatter work on contiguous runs.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.design import Design, take
from quappy.density.kernel import Kernel
from quappy.density.stacking import is_shared, stacked


class StackedDesigns:
    """Several predictors as one matrix J, over the `elements` that they use."""

    def __init__(self, designs: Sequence[Design], size: int, *, may_be_dense: bool = True) -> None:
        # A predictor that all rows share takes one row of J.
        heights = [1 if is_shared(design) else size for design in designs]
        self.spans = [slice(*ends) for ends in pairwise(accumulate(heights, initial=0))]
        self.offsets = [
            (span, np.reshape(design.offset, (-1, 1)))
            for span, design in zip(self.spans, designs, strict=True)
            if design.offset is not None
        ]
        self.places, self.matrix = stacked(designs, self.spans, may_be_dense=may_be_dense)
        self.elements = np.r_[self.places]
        self.transposed = self.matrix.T if isinstance(self.matrix, np.ndarray) else self.matrix.T.tocsr()

    def predictors(self, values: Array) -> tuple[Array, list[Array]]:
        """From elements x points: all predictors stacked, and a view of each."""
        whole = self.matrix @ values
        for span, offset in self.offsets:
            whole[span] += offset
        return whole, [whole[span] for span in self.spans]


class StackedGradient:
    def __init__(
        self, kernel: Kernel, designs: Sequence[Design], inputs: Sequence[Any], size: int, weights: Array | None
    ) -> None:
        self.kernel, self.inputs, self.size = kernel, inputs, size
        self.weights = np.ones(size) if weights is None else weights
        self.is_weighted = weights is not None
        # An infinite slope times a stored 0 would be NaN.
        self.designs = StackedDesigns(designs, size, may_be_dense=not kernel.is_singular)
        self._programs: dict[int, list[tuple[slice, Callable[..., tuple[Any, ...]]]]] = {}

    def __call__(self, points: Array, total: Array) -> Array:
        predictors, views = self.designs.predictors(points.T[self.designs.places])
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
        total.T[self.designs.places] += self.designs.transposed @ predictors
        return values

    def _bound(self, count: int) -> list[tuple[slice, Callable[..., tuple[Any, ...]]]]:
        """The kernel on each cache-sized run of rows."""
        step = min(max(BLOCK_CELLS // 2 // count, 16), self.size)
        if step not in self._programs:
            self._programs[step] = [
                (rows, self.kernel.first_order(*[as_column(take(each, rows)) for each in self.inputs]))
                for rows in blocks(self.size, step)
            ]
        return self._programs[step]


def as_column(values: Any) -> Any:
    return values[:, None] if np.ndim(values) else values


def _total(values: Any, weights: Array) -> Any:
    return weights @ values if values.ndim and len(values) == len(weights) else weights.sum() * values.ravel()
