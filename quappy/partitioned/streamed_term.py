"""A term that is evaluated once, in memory that each batch of rows hands on to the next.

Dask starts its workers with malloc set to return memory at once. Every page of a large temporary is then faulted in
anew, which costs several times the arithmetic on it.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array, blocks
from quappy.density.design import Dense
from quappy.density.row_term import Batch, RowTerm

_ROWS = 4096  # A few columns of these fit in the 128 kB that malloc does keep.


class _Stack(Dense):
    """One batch of a dense part. `space` is 2 x elements x rows: for the matrix, and for it times some weights."""

    def __init__(self, part: Dense, space: Array) -> None:
        super().__init__(part.elements, part.pieces, part.size)
        self._matrix, self._product = space[:, :, : part.size]
        self.stack_into(self._matrix)

    def scaled(self, weights: Array) -> Array:
        return np.multiply(self.matrix, weights, out=self._product)


class StreamedTerm(RowTerm):
    @classmethod
    def of(cls, term: RowTerm) -> "StreamedTerm":
        return cls(*(getattr(term, each.name) for each in fields(term)))

    @cached_property
    def slices(self) -> list[slice]:
        return blocks(self.size, min(super().slices[0].stop, max(_ROWS, 4 * len(self.elements))))

    def log_density(self, points: Array) -> Array:
        def by_point(batch: Batch) -> list[Array]:
            return [batch.log_density(points[some]) for some in blocks(len(points), _ROWS // batch.term.size)]

        return self.total(by_point)[0]

    def total(self, function: Callable[[Batch], list[Array]]) -> list[Array]:
        spaces = {
            (k, place): np.empty((2, len(part.elements), self.slices[0].stop))
            for k, design in enumerate(self.designs)
            for place, part in enumerate(design.parts)
            if isinstance(part, Dense)
        }
        total: Any = 0.0
        for rows in self.slices:
            batch = Batch(self, rows)
            for (k, place), space in spaces.items():
                parts: list[Any] = batch.term.designs[k].parts
                parts[place] = _Stack(parts[place], space)
            total = total + np.concatenate(function(batch))
        return [total]
