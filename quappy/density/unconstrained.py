"""A log-posterior seen in unconstrained coordinates."""

from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Expansion, Objective
from quappy.transforms.constraints import Space


@dataclass(frozen=True, slots=True)
class Surface:
    """Without the Jacobian it has the posterior's modes. With it, it is the density of the coordinates."""

    objective: Objective
    space: Space
    jacobian: bool = False

    def heights(self, us: Array) -> Array:
        points = self.space.constrain(us)
        heights = self.objective.heights(points)
        if self.jacobian:
            heights = heights + self.space.log_jacobian(us)
        return np.where(np.isfinite(heights) & self.space.contains(points), heights, -np.inf)

    def slope(self, u: Array) -> tuple[float, Array]:
        point = self.space.constrain(u)
        value, gradient = self.objective.slope(point)
        if len(self.space.curved):
            gradient = self.space.pull_back(u, gradient, self.jacobian)[0]
        return value + self._adjustment(u, point), gradient

    def expand(self, u: Array) -> Expansion:
        point = self.space.constrain(u)
        here = self.objective.expand(point)
        here.value += self._adjustment(u, point)
        if not len(self.space.curved):
            return here
        gradient, scale, bend, mixing = self.space.pull_back(u, here.gradient, self.jacobian)
        return Expansion(here.value, gradient, here.curvature.transformed(scale, bend, mixing), here.curvature)

    def _adjustment(self, u: Array, point: Array) -> float:
        if self.space.is_checked and not self.space.contains(point):
            return -np.inf
        return float(self.space.log_jacobian(u)) if self.jacobian and len(self.space.curved) else 0.0
