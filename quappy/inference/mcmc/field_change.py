"""The change of variable for a field: its centring, tuned to the rest of the posterior as that centring meets it.

Effects that follow the field, as plain ones beside a map's do, are as good as integrated out.

Positive coefficients move with the field, as a, b and g do in ``a*P^b/g*exp(k[society])``. A bell curve suits the
logarithm of a multiplier, but a slope's logarithm bends the ridge that it shares with the field. So the centring sees
a slope through a soft bound.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.inference.mcmc.field_centring import CholeskyCentring, SpectralCentring
from quappy.inference.mcmc.reparameterisation import Reparameterised, SoftBounds

_KNEE = 0.3  # In sds.


@dataclass(frozen=True)
class FieldChange:
    centring: SpectralCentring | CholeskyCentring
    prior: Unconstrained
    """The field's."""
    soft_bounds: SoftBounds | None = None

    @property
    def elements(self) -> Array:
        return self.centring.elements

    @property
    def parents(self) -> Array:
        return self.centring.parents

    def forward(self, u: Array) -> tuple[Array, Any]:
        inner, inner_tape = self.centring.forward(u)
        outer, outer_tape = self.soft_bounds.forward(u) if self.soft_bounds else (0.0, None)
        return inner + outer, (inner_tape, outer_tape)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        if self.soft_bounds:
            self.soft_bounds.pull_back(tape[1], gradient)
        self.centring.pull_back(tape[0], gradient)

    def inverse(self, u: Array, z: Array) -> None:
        if self.soft_bounds:
            u = u.copy(order="F")
            self.soft_bounds.inverse(u)
        self.centring.inverse(u, z)

    def adapted(self, u: Array, rest: Reparameterised) -> Self:
        if self.centring.is_settled:
            return self
        soft_bounds = _for_slopes(u, np.intersect1d(self.elements, self.prior.constraints.half))
        followers = [each for each in rest.changes if np.isin(each.parents, self.elements).any()]
        rest = replace(rest, changes=followers, soft_bounds=soft_bounds)

        def without_prior(z: Array) -> Array:
            _, gradients, points = rest.gradient(z)
            # The prior has none of the coefficients, and the field's own elements are the same in z.
            return gradients - self.prior.gradient(points)[1]

        centring = self.centring.adapted(rest.inverse(u), without_prior)
        return replace(self, centring=centring, soft_bounds=soft_bounds if len(soft_bounds.elements) else None)


def _for_slopes(u: Array, positive: Array) -> SoftBounds:
    """A slope is known by being more symmetric on its own scale than in its logarithm."""
    slopes = positive[_asymmetry(np.exp(u[:, positive])) < _asymmetry(u[:, positive])]
    return SoftBounds(slopes, np.log(_KNEE * np.exp(u[:, slopes]).std(axis=0)))


def _asymmetry(draws: Array) -> Array:
    """How many times longer one tail is than the other, as a logarithm."""
    low, middle, high = np.quantile(draws, [0.03, 0.5, 0.97], axis=0)
    return np.abs(np.log((high - middle) / (middle - low)))
