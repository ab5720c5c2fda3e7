"""The change of variable for a field: its centring, tuned to the rest of the posterior as that centring meets it.

Effects that follow the field, as plain ones beside a map's do, are as good as integrated out.

Positive coefficients move with the field, as a, b and g do in ``a*P^b/g*exp(k[society])``. A bell curve suits the
logarithm of a multiplier, but a slope's logarithm bends the ridge that it shares with the field. So a slope is seen in
v, with x = knee softplus(v / knee), which is x itself but for the last stretch to the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.inference.mcmc.field_centring import CholeskyCentring, SpectralCentring
from quappy.inference.mcmc.reparameterisation import Reparameterisation, Reparameterised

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


@dataclass(frozen=True)
class FieldChange:
    centring: SpectralCentring | CholeskyCentring
    rest: Unconstrained
    """The log-posterior without the field's prior."""
    softplus: _Softplus | None = None

    @property
    def elements(self) -> Array:
        return self.centring.elements

    @property
    def parents(self) -> Array:
        return self.centring.parents

    def forward(self, u: Array) -> tuple[Array, Any]:
        inner, inner_tape = self.centring.forward(u)
        outer, outer_tape = self.softplus.forward(u) if self.softplus else (0.0, None)
        return inner + outer, (inner_tape, outer_tape)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        if self.softplus:
            self.softplus.pull_back(tape[1], gradient)
        self.centring.pull_back(tape[0], gradient)

    def inverse(self, u: Array, z: Array) -> None:
        self.centring.inverse(self.softplus.inverse(u) if self.softplus else u, z)

    def adapted(self, u: Array, later: Sequence[Reparameterisation]) -> Self:
        if self.centring.is_settled:
            return self
        positive = np.intersect1d(self.elements, self.rest.constraints.half)
        slopes = positive[_asymmetry(np.exp(u[:, positive])) < _asymmetry(u[:, positive])]
        softplus = _Softplus(slopes, _KNEE * np.exp(u[:, slopes]).std(axis=0))
        rest = Reparameterised(self.rest, [each for each in later if np.isin(each.parents, self.elements).any()])

        def gradient(points: Array) -> Array:
            points = points.copy()
            _, tape = softplus.forward(points)
            gradients = rest.gradient(points)[1]
            softplus.pull_back(tape, gradients)
            return gradients

        centring = self.centring.adapted(softplus.inverse(rest.inverse(u)), gradient)
        return replace(self, centring=centring, softplus=softplus if len(slopes) else None)


def _asymmetry(draws: Array) -> Array:
    """How many times longer one tail is than the other, as a logarithm."""
    low, middle, high = np.quantile(draws, [0.03, 0.5, 0.97], axis=0)
    return np.abs(np.log((high - middle) / (middle - low)))
