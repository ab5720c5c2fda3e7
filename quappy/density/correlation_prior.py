"""`lkj_corr` as matrix algebra: log p = (η - 1) log det Ρ + const."""

import math

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.density.shared_values import SharedValues
from quappy.distributions.correlated import dimension_of, lkj_shapes
from quappy.linalg.correlation_matrix import inverse_and_log_determinant, square_of


class CorrelationPrior:
    """A `Term`. If the `entries` are held, as hyperparameters are, it has no curvature."""

    is_rough = False

    def __init__(self, entries: SharedValues, eta: float, *, is_held: bool) -> None:
        self.entries = entries
        self.elements = entries.elements
        self.size = len(entries.offsets)
        self.is_gaussian = is_held
        self.power = eta - 1
        width = dimension_of(self.size)
        self.upper = np.triu_indices(width, 1)
        shapes = np.array(lkj_shapes(width, eta))
        self.log_volume = float(((2 * shapes - 1) * math.log(2) + special.betaln(shapes, shapes)).sum())

    def cells(self, size: int) -> Array:
        return self.elements[:0] if self.is_gaussian else (self.elements[:, None] * size + self.elements).ravel()

    def _at(self, points: Array) -> tuple[Array, Array]:
        """The log-density, and the inverse of Ρ."""
        inverse, log_determinant = inverse_and_log_determinant(square_of(self.entries.values(points)))
        return self.power * log_determinant - self.log_volume, inverse

    def log_density(self, points: Array) -> Array:
        return self._at(points)[0]

    def gradient(self, points: Array, total: Array) -> Array:
        values, inverse = self._at(points)
        self.entries.add_gradient(2 * self.power * inverse[:, *self.upper], total)
        return values

    def hessian(self, point: Array) -> list[Array]:
        value, inverse = self._at(point)
        jacobian = self.entries.jacobian
        results = [np.array([value]), 2 * self.power * inverse[self.upper] @ jacobian]
        if self.is_gaussian:
            return results
        i, j = self.upper
        curvature = inverse[np.ix_(i, i)] * inverse[np.ix_(j, j)] + inverse[np.ix_(i, j)] * inverse[np.ix_(j, i)]
        return [*results, 2 * self.power * (jacobian.T @ curvature @ jacobian).ravel()]

    def along(self, point: Array, basis: Array) -> Array:
        if self.is_gaussian:
            return np.zeros((len(basis), len(basis)))
        own = basis[:, self.elements]
        return own @ self.hessian(point)[2].reshape(own.shape[1], -1) @ own.T

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        return np.zeros(len(self.elements))
