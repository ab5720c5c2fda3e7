"""The values that a model's elements may take, and unconstrained coordinates for all of them together."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.transforms.bounds import OneBound, TwoBounds
from quappy.transforms.simplex import Simplex
from quappy.transforms.structure_sums import SumToZero
from quappy.transforms.transform import JointTransform, Transform

NO_ELEMENTS = np.empty(0, np.intp)

_OUTWARD = 0.1  # A Newton step toward a mode on an edge is about 1 in its coordinate, however near the edge is.


class Constraints:
    """Bounds and joint constraints. Arrays have any leading axes.

    Elements in `plain` keep their own scale, and their constraints are only checked.
    """

    def __init__(
        self, lower: Array, upper: Array, joint: Sequence[JointTransform] = (), plain: Array = NO_ELEMENTS
    ) -> None:
        self.lower, self.upper, self.size = lower, upper, len(lower)
        self.all_joint, self.plain = joint, plain
        self.joint = [transform for transform in joint if transform.elements[0] not in plain]
        self.with_spares = [transform for transform in self.joint if isinstance(transform, Simplex | SumToZero)]
        has_lower, has_upper = lower > -np.inf, upper < np.inf
        self.bounded = (has_lower | has_upper).nonzero()[0]
        self.is_checked = bool(len(plain)) or any(map(self._escapes_its_bounds, self.joint))
        """Whether some coordinates give values that are not allowed."""
        for elements in (plain, *(transform.elements for transform in self.joint)):
            has_lower[elements] = has_upper[elements] = False
        self.half = half = (has_lower ^ has_upper).nonzero()[0]
        self.between = between = (has_lower & has_upper).nonzero()[0]
        self.sign = np.where(has_lower[half], 1.0, -1.0)
        self.bounds: list[OneBound | TwoBounds] = []
        if len(half):
            self.bounds.append(OneBound(half, np.where(has_lower, lower, upper)[half], self.sign))
        if len(between):
            self.bounds.append(TwoBounds(between, lower[between], upper[between]))
        self.transforms: list[Transform] = [*self.bounds, *self.joint]
        # Where a coordinate's infinity is a finite edge.
        self.edge_below, self.edge_above = has_lower | has_upper, has_lower & has_upper
        for transform in self.joint:
            below, above = transform.edges
            self.edge_below[below] = self.edge_above[above] = True
        self.curved = self.edge_below.nonzero()[0]

    def _escapes_its_bounds(self, transform: JointTransform) -> bool:
        lowest, highest = transform.limits
        return bool(self.lower[transform.elements].max() > lowest or self.upper[transform.elements].min() < highest)

    def keeping_plain(self, plain: Array) -> "Constraints":
        return Constraints(self.lower, self.upper, self.all_joint, plain)

    def around(self, elements: Array) -> tuple[Array, "Constraints"]:
        """These elements with any that are constrained together with them, in order, and their own constraints."""
        joint = [transform for transform in self.joint if np.isin(transform.elements, elements).any()]
        chosen = np.unique(np.concatenate([elements, *(transform.elements for transform in joint)]))
        return chosen, Constraints(self.lower[chosen], self.upper[chosen], [each.within(chosen) for each in joint])

    def contains(self, points: Array) -> Any:
        values = points[..., self.bounded]
        inside = ((values > self.lower[self.bounded]) & (values < self.upper[self.bounded])).all(axis=-1)
        for transform in self.all_joint:
            inside = inside & transform.contains(points)
        return inside

    def constrain(self, u: Array) -> Array:
        points = u.copy(order="K")
        for transform in self.transforms:
            points[..., transform.elements] = transform.forward(u[..., transform.elements])
        return points

    @cached_property
    def _representable(self) -> tuple[Array, Array, Array]:
        elements = np.concatenate([NO_ELEMENTS, *(bound.elements for bound in self.bounds)])
        lowest, highest = np.hstack([np.empty((2, 0)), *(bound.representable for bound in self.bounds)])
        return elements, lowest, highest

    def representable(self, u: Array) -> Array:
        """`u` itself, or a copy with the coordinates moved in whose values would round onto their bounds."""
        if not self.bounds:
            return u
        elements, lowest, highest = self._representable
        bounded = u[..., elements]
        if not np.count_nonzero((bounded < lowest) | (bounded > highest)):
            return u
        moved = u.copy(order="K")
        moved[..., elements] = bounded.clip(lowest, highest)
        return moved

    def unconstrain(self, points: Array) -> Array:
        u = points.copy(order="K")
        for transform in self.transforms:
            u[..., transform.elements] = transform.inverse(points[..., transform.elements])
        return u

    def log_jacobian(self, u: Array) -> Any:
        return sum(transform.log_jacobian(u[..., transform.elements]) for transform in self.transforms)

    def adjustment(self, u: Array, jacobian: bool) -> Any:
        """What the density of the coordinates adds to that of the elements. `gradient` includes its gradient."""
        spare = sum(each.spare_log_density(u[..., each.elements]) for each in self.with_spares)
        return spare + self.log_jacobian(u) if jacobian else spare

    def log_slopes(self, u: Array) -> Array:
        """Each element's share of the log Jacobian of the bounds."""
        shares = np.zeros_like(u)
        for bound in self.bounds:
            shares[..., bound.elements] = bound.log_slopes(u[..., bound.elements])
        return shares

    def gradient(self, u: Array, gradient: Array, jacobian: bool) -> Array:
        """The gradient in u, given that in the elements."""
        pulled = gradient.copy(order="K")
        for transform in self.transforms:
            at = transform.elements
            pulled[..., at] = transform.pull_back(u[..., at], gradient[..., at], jacobian)
        return pulled

    def second_order(
        self, u: Array, gradient: Array, jacobian: bool
    ) -> tuple[Array, Array, Array, list[tuple[Array, Array, Array]]]:
        """At one point: the gradient in u, and then the arguments of `Curvature.transformed`."""
        pulled, slopes, seconds = gradient.copy(), np.ones(self.size), np.zeros(self.size)
        for bound in self.bounds:
            at = bound.elements
            pulled[at], slopes[at], seconds[at] = bound.second_order(u[at], gradient[at], jacobian)
        mixing = []
        for transform in self.joint:
            at = transform.elements
            pulled[at], slope, second = transform.second_order(u[at], gradient[at], jacobian)
            mixing.append((at, slope, -second))
        return pulled, slopes, -seconds, mixing

    def heading_out(self, step: Array) -> Array:
        """Whether each coordinate of a step makes for a finite edge."""
        return ((step < -_OUTWARD) & self.edge_below) | ((step > _OUTWARD) & self.edge_above)
