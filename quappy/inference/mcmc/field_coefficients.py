"""Positive coefficients that move with a field, as a, b and g do in ``a*P^b/g*exp(k[society])``.

A centring takes the rest of the posterior as a bell curve. That suits the logarithm of a multiplier, but a slope's
logarithm bends the ridge that it shares with the field. So a slope is seen in v, with x = knee softplus(v / knee),
which is x itself but for the last stretch to the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.inference.mcmc.field_centring import CholeskyCentring, Gradient, SpectralCentring
from quappy.inference.mcmc.reparameterisation import Reparameterisation

_KNEE = 0.3  # In sds.


@dataclass(frozen=True)
class _Softplus:
    """Between v and u = log x."""

    elements: Array
    knees: Array

    def forward(self, points: Array) -> tuple[Array, Any]:
        ratios = points[:, self.elements] / self.knees
        values = self.knees * np.logaddexp(0, ratios)
        points[:, self.elements] = np.log(values)
        rises = special.expit(ratios)
        slopes = rises / values
        return np.log(slopes).sum(axis=1), (slopes, (1 - rises) / self.knees - slopes)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        slopes, of_jacobian = tape
        gradient[:, self.elements] = gradient[:, self.elements] * slopes + of_jacobian

    def inverse(self, u: Array) -> Array:
        values = np.exp(u[:, self.elements])
        points = u.copy(order="F")
        points[:, self.elements] = values + self.knees * np.log(-np.expm1(-values / self.knees))
        return points

    def seen_through(self, gradient_in_u: Gradient) -> Gradient:
        def gradient_in_v(points: Array) -> tuple[Array, Array]:
            u = points.copy()
            log_jacobian, tape = self.forward(u)
            log_densities, gradient = gradient_in_u(u)
            self.pull_back(tape, gradient)
            return log_densities + log_jacobian, gradient

        return gradient_in_v


@dataclass(frozen=True)
class WithPositiveCoefficients:
    centring: SpectralCentring | CholeskyCentring
    candidates: Array
    """Those of its coefficients that have one bound."""
    rest: Gradient
    """The centring's, in u."""
    softplus: _Softplus | None = None

    @property
    def elements(self) -> Array:
        return self.centring.elements

    @property
    def parents(self) -> Array:
        return self.centring.parents

    def forward(self, u: Array) -> tuple[Array, Any]:
        assert self.softplus is not None
        inner, inner_tape = self.centring.forward(u)
        outer, outer_tape = self.softplus.forward(u)
        return inner + outer, (inner_tape, outer_tape)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        assert self.softplus is not None
        self.softplus.pull_back(tape[1], gradient)
        self.centring.pull_back(tape[0], gradient)

    def inverse(self, u: Array, z: Array) -> None:
        assert self.softplus is not None
        self.centring.inverse(self.softplus.inverse(u), z)

    def adapted(self, u: Array, later: Sequence[Reparameterisation]) -> Self:
        if self.softplus is not None and self.centring.is_settled:
            return self
        logs = u[:, self.candidates]
        slopes = self.candidates[_asymmetry(np.exp(logs)) < _asymmetry(logs)]
        softplus = _Softplus(slopes, _KNEE * np.exp(u[:, slopes]).std(axis=0))
        centring = replace(self.centring, rest=softplus.seen_through(self.rest))
        return replace(self, centring=centring.adapted(softplus.inverse(u), later), softplus=softplus)


def _asymmetry(draws: Array) -> Array:
    """How many times longer one tail is than the other, as a logarithm."""
    low, middle, high = np.quantile(draws, [0.03, 0.5, 0.97], axis=0)
    return np.abs(np.log((high - middle) / (middle - low)))
