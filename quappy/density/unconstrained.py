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
        """For points x coordinates. It is -inf wherever it is not finite."""
        points = self.constraints.constrain(us)
        values = self.objective.log_density(points) + self.constraints.adjustment(us, self.jacobian)
        return np.where(np.isfinite(values) & self.constraints.contains(points), values, -np.inf)

    def gradient(self, us: Array) -> tuple[Array, Array]:
        """As `log_density`, with the gradients."""
        constraints = self.constraints
        points = constraints.constrain(us)
        values, gradients = self.objective.gradient(points)
        values = values + constraints.adjustment(us, self.jacobian)
        is_valid = np.isfinite(values) & constraints.contains(points) if constraints.is_checked else np.isfinite(values)
        return np.where(is_valid, values, -np.inf), constraints.gradient(us, gradients, self.jacobian)

    def hessian(self, u: Array) -> Expansion:
        constraints = self.constraints
        point = constraints.constrain(u)
        here = self.objective.hessian(point)
        if constraints.is_checked and not constraints.contains(point):
            here.value = -np.inf
        if not constraints.transforms:
            return here
        value = here.value + float(constraints.adjustment(u, self.jacobian))
        gradient, slopes, seconds, mixing = constraints.second_order(u, here.gradient, self.jacobian)
        return Expansion(value, gradient, here.curvature.transformed(slopes, seconds, mixing), here.curvature)
