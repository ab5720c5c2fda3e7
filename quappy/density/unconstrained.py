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
    longest_log_step: float = 4.0
    """How far a search may move a transformed coordinate at once."""

    def constrain(self, us: Array) -> Array:
        """Values that lie strictly inside their bounds."""
        return self.constraints.constrain(self.constraints.representable(us))

    def log_density(self, us: Array) -> Array:
        """For points x coordinates. It is -inf wherever it is not finite."""
        points = self.constraints.constrain(us)
        values = self.objective.log_density(points) + self.constraints.adjustment(us, self.jacobian)
        values = np.where(np.isfinite(values) & self.constraints.contains(points), values, -np.inf)
        if self.jacobian and (inner := self.constraints.representable(us)) is not us:
            is_beyond = (inner != us).any(axis=1)
            values[is_beyond] = self.gradient(us[is_beyond])[0]
        return values

    def gradient(self, us: Array) -> tuple[Array, Array]:
        """As `log_density`, with the gradients."""
        constraints = self.constraints
        inner = constraints.representable(us) if self.jacobian else us
        points = constraints.constrain(inner)
        values, gradients = self.objective.gradient(points)
        values = values + constraints.adjustment(inner, self.jacobian)
        gradients = constraints.gradient(inner, gradients, self.jacobian)
        if inner is not us:
            # Half of gamma(0.001, 0.001) lies under the smallest float. So near a bound, a density is a power of the
            # distance, and its logarithm goes on in a straight line.
            values += np.where(us == inner, 0.0, gradients * (us - inner)).sum(axis=1)
        is_valid = np.isfinite(values) & constraints.contains(points) if constraints.is_checked else np.isfinite(values)
        return np.where(is_valid, values, -np.inf), gradients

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
