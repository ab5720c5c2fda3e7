"""The side of its mirrors that a posterior is reported on. Points are on the model's own scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array


@dataclass(frozen=True)
class Side:
    folded: Callable[[Array], Array]
    """Takes each point to its image on this side, under the symmetries that are known exactly.

    Chains pass through these mirrors freely. As walls they would cut paths that only a change of labels continues.
    """
    normals: Array
    """With the offsets, the walls halfway to any other mirror images: normals · x > offsets."""
    offsets: Array

    def is_within_walls(self, points: Array) -> Array:
        return (points @ self.normals.T > self.offsets).all(axis=-1)

    def contains(self, points: Array) -> Array:
        return self.is_within_walls(points) & np.all(self.folded(points) == points, axis=-1)
