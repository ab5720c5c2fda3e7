"""A log-posterior seen in unconstrained coordinates."""

from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Expansion, Objective
from quappy.transforms.constraints import Constraints


@dataclass(frozen=True, slots=True)
class Unconstrained:
    """Without the Jacobian it has the posterior's modes. With it, it is the density of the coordinates."""

    objective: Objective
    constraints: Constraints
    jacobian: bool = False

    def log_density(self, us: Array) -> Array:
        points = self.constraints.constrain(us)
        log_densities = self.objective.log_density(points)
        if self.jacobian:
            log_densities = log_densities + self.constraints.log_jacobian(us)
        return np.where(np.isfinite(log_densities) & self.constraints.contains(points), log_densities, -np.inf)

    def gradient(self, u: Array) -> tuple[float, Array]:
        point = self.constraints.constrain(u)
        value, gradient = self.objective.gradient(point)
        if len(self.constraints.curved):
            gradient = self.constraints.pull_back(u, gradient, self.jacobian)[0]
        return value + self._adjustment(u, point), gradient

    def hessian(self, u: Array) -> Expansion:
        point = self.constraints.constrain(u)
        here = self.objective.hessian(point)
        here.value += self._adjustment(u, point)
        if not len(self.constraints.curved):
            return here
        gradient, scale, bend, mixing = self.constraints.pull_back(u, here.gradient, self.jacobian)
        return Expansion(here.value, gradient, here.curvature.transformed(scale, bend, mixing), here.curvature)

    def _adjustment(self, u: Array, point: Array) -> float:
        if self.constraints.is_checked and not self.constraints.contains(point):
            return -np.inf
        return float(self.constraints.log_jacobian(u)) if self.jacobian and len(self.constraints.curved) else 0.0
