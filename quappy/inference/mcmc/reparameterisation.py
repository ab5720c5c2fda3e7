"""The coordinates z that chains move in: a chain of changes of variable that ends in the unconstrained coordinates u.

Any invertible change leaves the posterior as it is, so one that is tuned badly costs only time.
Arrays are points x coordinates, in column-major order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.graph.primitives import softplus
from quappy.transforms.constraints import NO_ELEMENTS
from quappy.transforms.ordered import BoundedOrdered, Ordered

# The central 95% over the central 50%: 2.9 for a normal, 4.3 for a Laplace, and 12.7 for a Cauchy.
_HEAVY_TAILS = 5.0
_CLEARANCE = 2.5  # In sds from a wall. Few paths then end at it.
_SKEWED = 0.3  # Beyond the noise of some hundreds of draws.
_KNEES = np.array([0.5, 1.0, 2.0, 4.0, 8.0])  # In sds. A sharper knee would itself be stiff.
_LOGARITHMIC = -37.0  # Below this, log softplus(z) rounds to z.


class Reparameterisation(Protocol):
    """A change of some coordinates, given others that are changed earlier or never."""

    @property
    def elements(self) -> Array: ...

    @property
    def parents(self) -> Array:
        """The elements that it depends on."""

    def forward(self, u: Array) -> tuple[Array, Any]:
        """Turn its own columns from z into u, in place. Returns the log Jacobian, and a tape for `pull_back`."""

    def pull_back(self, tape: Any, gradient: Array) -> None:
        """Turn the gradient in u into that in z, in place, with the log Jacobian's."""

    def inverse(self, u: Array, z: Array) -> None:
        """Write its own columns of z."""

    def adapted(self, u: Array, rest: "Reparameterised") -> Self:
        """Tuned to draws. The `rest` of the target has the later changes, which have been tuned already."""


@dataclass(frozen=True)
class Tails:
    """x = centre + scale sinh(z), which turns a polynomial tail into an exponential one that HMC can cross."""

    elements: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, draws: Array) -> "Tails":
        far_below, below, median, above, far_above = np.quantile(draws, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
        heavy = np.flatnonzero((far_above - far_below > _HEAVY_TAILS * (above - below)) & (above > below))
        return cls(heavy, median[heavy], (above - below)[heavy])

    def forward(self, u: Array) -> tuple[Array, Any]:
        z = u[:, self.elements]
        u[:, self.elements] = self.centre + self.scale * np.sinh(z)
        slope = self.scale * np.cosh(z)
        return np.log(slope).sum(axis=1), (slope, z)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        slope, z = tape
        gradient[:, self.elements] = gradient[:, self.elements] * slope + np.tanh(z)

    def inverse(self, z: Array) -> None:
        z[:, self.elements] = np.arcsinh((z[:, self.elements] - self.centre) / self.scale)


@dataclass(frozen=True)
class SoftBounds:
    """exp(u) = knee softplus(z), for an element with one bound: its own scale above the knee, and its logarithm below.

    The logarithm of a scale that may be near 0 has a long tail on one side, and on the other a wall that is too steep
    for HMC. It also bends any ridge along which the element is linear.
    """

    elements: Array
    log_knees: Array

    @classmethod
    def of(cls, u: Array, candidates: Array) -> "SoftBounds":
        """With the knees that leave the least skew."""
        elements = candidates[_skewness(u[:, candidates]) < -_SKEWED]
        log_knees = np.log(_KNEES[:, None] * np.exp(u[:, elements]).std(axis=0))
        skews = [_skewness(_softplus_inverse(u[:, elements] - each)) for each in log_knees]
        return cls(elements, log_knees[np.abs(skews).argmin(axis=0), np.arange(len(elements))])

    def forward(self, u: Array) -> tuple[Array, Any]:
        z = u[:, self.elements]
        rising = softplus(z)
        logs = np.where(z < _LOGARITHMIC, z, np.log(rising))
        u[:, self.elements] = self.log_knees + logs
        # du/dz = expit(z) / softplus(z), and log expit(z) = z - softplus(z).
        log_slopes = z - rising - logs
        return log_slopes.sum(axis=1), (np.exp(log_slopes), rising)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        slopes, rising = tape
        gradient[:, self.elements] = (gradient[:, self.elements] - 1) * slopes + np.exp(-rising)

    def inverse(self, z: Array) -> None:
        z[:, self.elements] = _softplus_inverse(z[:, self.elements] - self.log_knees)


def _softplus_inverse(logs: Array) -> Array:
    """From log softplus(z) to z."""
    values = np.exp(logs)
    return np.where(logs < _LOGARITHMIC, logs, values + np.log(-np.expm1(-values)))


@dataclass(frozen=True)
class Anchors:
    """In an ordered vector, an element that keeps clear of the one below is its own coordinate, and not a log gap.

    As a sum of exponentials, one that the data fixes closely would make a thin, curved ridge. The order becomes a wall.
    """

    elements: Array
    is_anchor: Array
    is_gap: Array
    """In u. All are, but for the first element of a vector with no bound, which is always an anchor."""

    @classmethod
    def of(cls, u: Array, ordering: Ordered) -> "Anchors":
        elements = ordering.elements[:: ordering.sign] if isinstance(ordering, BoundedOrdered) else ordering.elements
        is_gap = np.isin(elements, ordering.edges[0])
        gaps = np.exp(np.where(is_gap, u[:, elements], 0.0))
        return cls(elements, gaps.mean(axis=0) > _CLEARANCE * gaps.std(axis=0), is_gap)

    @cached_property
    def _to_gaps(self) -> Array:
        """From anchors and the other elements' gaps, to the anchors' gaps."""
        runs = self.is_anchor.cumsum()
        to_values = np.triu(runs[:, None] == runs).astype(float)
        return np.diff(to_values, prepend=0)[:, self.is_anchor & self.is_gap]

    @property
    def changed(self) -> Array:
        return self.elements[self.is_anchor & self.is_gap]

    def forward(self, u: Array) -> tuple[Array, Any]:
        z = u[:, self.elements]
        slopes = np.exp(np.where(self.is_anchor, 0.0, z))
        gaps = np.where(self.is_anchor, z, slopes) @ self._to_gaps
        u[:, self.changed] = logs = np.log(gaps)
        return -logs.sum(axis=1), (slopes, gaps)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        slopes, gaps = tape
        d_gaps = (gradient[:, self.changed] - 1) / gaps
        gradient[:, self.changed] = 0
        gradient[:, self.elements] += slopes * (d_gaps @ self._to_gaps.T)

    def inverse(self, z: Array) -> None:
        u = z[:, self.elements]
        values = np.exp(u, where=self.is_gap, out=u).cumsum(axis=1)
        z[:, self.elements[self.is_anchor]] = values[:, self.is_anchor]


def _skewness(draws: Array) -> Array:
    offsets = draws - draws.mean(axis=0)
    return (offsets**3).mean(axis=0) / offsets.std(axis=0) ** 3


_NO_TAILS = Tails(NO_ELEMENTS, np.empty(0), np.empty(0))
_ALL_LOGGED = SoftBounds(NO_ELEMENTS, np.empty(0))


@dataclass(frozen=True)
class Reparameterised:
    """The posterior's density in z."""

    unconstrained: Unconstrained
    """Without any priors that the changes count in their log Jacobians."""
    changes: Sequence[Reparameterisation] = ()
    """Each after those that it depends on."""
    tails: Tails = _NO_TAILS
    soft_bounds: SoftBounds = _ALL_LOGGED
    anchors: Sequence[Anchors] = ()

    def forward(self, z: Array) -> tuple[Array, Any, list[tuple[Any, Any]]]:
        """u, the log Jacobian, and each change with its tape."""
        u, log_jacobian, tapes = z.copy(order="F"), 0.0, []
        changes: list[Any] = [self.tails, self.soft_bounds, *self.anchors, *self.changes]
        for change in (each for each in changes if len(each.elements)):
            share, tape = change.forward(u)
            log_jacobian = log_jacobian + share
            tapes.append((change, tape))
        return u, log_jacobian, tapes

    def inverse(self, u: Array) -> Array:
        u = np.asfortranarray(u)
        z = u.copy(order="F")
        for change in self.changes:
            change.inverse(u, z)
        for anchors in self.anchors:
            anchors.inverse(z)
        self.soft_bounds.inverse(z)
        self.tails.inverse(z)
        return z

    def log_density(self, z: Array) -> Array:
        u, log_jacobian, _ = self.forward(z)
        return self.unconstrained.log_density(u) + log_jacobian

    def gradient(self, z: Array) -> tuple[Array, Array, Array]:
        """The log-density, its gradient, and u."""
        u, log_jacobian, tapes = self.forward(z)
        values, gradient = self.unconstrained.gradient(u)
        for change, tape in reversed(tapes):
            change.pull_back(tape, gradient)
        return values + log_jacobian, gradient, u

    def adapted(self, u: Array, mixed: Array | None = None) -> "Reparameterised":
        """Shapes are judged on draws that have `mixed` in one mode, since a chain on its way in looks like a tail."""
        u = np.asfortranarray(u)
        changes: list[Reparameterisation] = []
        for change in reversed(self.changes):
            changes.insert(0, change.adapted(u, Reparameterised(self.unconstrained, changes)))
        adapted = Reparameterised(self.unconstrained, changes)
        if mixed is None:
            return adapted
        constraints = self.unconstrained.constraints
        changed = np.concatenate([NO_ELEMENTS, *(change.elements for change in self.changes)])
        soft_bounds = SoftBounds.of(mixed, np.setdiff1d(constraints.half, changed))
        anchors = [Anchors.of(mixed, each) for each in constraints.joint if isinstance(each, Ordered)]
        adapted = replace(adapted, soft_bounds=soft_bounds, anchors=[each for each in anchors if len(each.changed)])
        return replace(adapted, tails=Tails.of(adapted.inverse(mixed)))
