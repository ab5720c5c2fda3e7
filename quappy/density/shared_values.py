"""Predictors that are the same on every row, as one small affine map."""

from collections.abc import Sequence

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Dense, Design


class SharedValues:
    def __init__(self, designs: Sequence[Design]) -> None:
        parts = [(k, part) for k, design in enumerate(designs) for part in design.parts if isinstance(part, Dense)]
        self.offsets = np.array([0.0 if design.offset is None else design.offset for design in designs])
        self.elements = np.unique(np.concatenate([np.empty(0, np.intp), *(part.elements for _, part in parts)]))
        self.jacobian = np.zeros((len(designs), len(self.elements)))
        for k, part in parts:
            np.add.at(self.jacobian[k], np.searchsorted(self.elements, part.elements), np.array(part.pieces))

    def values(self, points: Array) -> Array:
        return self.offsets + points[..., self.elements] @ self.jacobian.T

    def add_gradient(self, gradients: Array, total: Array) -> None:
        total[:, self.elements] += gradients @ self.jacobian
