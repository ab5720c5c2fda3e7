"""The values that the elements may take, and unconstrained coordinates for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from quappy.arrays import Array
from quappy.graph.primitives import softplus
from quappy.transforms.joint import JointTransform

NO_ELEMENTS = np.empty(0, np.intp)


class Constraints:
    """Bounds, orderings and correlation matrices.

    An element with one bound is ``bound ± exp(u)``, and one with two is a logistic between them.
    Elements in `plain` keep their own scale, and their constraints are only checked.
    """

    def __init__(
        self, lower: Array, upper: Array, joint: Sequence[JointTransform] = (), plain: Array = NO_ELEMENTS
    ) -> None:
        self.lower, self.upper, self.all_joint, self.size = lower, upper, joint, len(lower)
        has_lower, has_upper = lower > -np.inf, upper < np.inf
        self.bounded = (has_lower | has_upper).nonzero()[0]
        self.joint = [transform for transform in joint if transform.elements[0] not in plain]
        self.is_checked = bool(len(plain)) or any(has_lower[c.elements].any() for c in joint if c.kind == "ordered")
        for elements in (plain, *(transform.elements for transform in self.joint)):
            has_lower[elements] = has_upper[elements] = False
        self.half = (has_lower ^ has_upper).nonzero()[0]
        self.between = (has_lower & has_upper).nonzero()[0]
        self.sign = np.where(has_lower[self.half], 1.0, -1.0)
        self.anchor = np.where(has_lower, lower, upper)[self.half]
        self.ends = lower[self.between], upper[self.between]
        self.straddles_zero = bool(len(self.between) and (self.ends[0] * self.ends[1] < 0).any())
        # Where a coordinate's infinity is a finite edge of the space.
        self.edge_below, self.edge_above = has_lower | has_upper, has_lower & has_upper
        for transform in self.joint:
            self.edge_below[transform.elements[transform.kind == "ordered" :]] = True
            self.edge_above[transform.elements] = transform.kind == "correlation"
        self.curved = self.edge_below.nonzero()[0]

    def keeping_plain(self, plain: Array) -> "Constraints":
        return Constraints(self.lower, self.upper, self.all_joint, plain)

    def contains(self, points: Array) -> Any:
        values = points[..., self.bounded]
        inside = ((values > self.lower[self.bounded]) & (values < self.upper[self.bounded])).all(axis=-1)
        for transform in self.all_joint:
            inside = inside & transform.contains(points)
        return inside

    def constrain(self, u: Array) -> Array:
        points = u.copy()
        if len(self.half):
            points[..., self.half] = self.anchor + self.sign * np.exp(u.take(self.half, -1))
        if len(self.between):
            (low, high), v = self.ends, u.take(self.between, -1)
            values = low * expit(-v) + high * expit(v)
            if self.straddles_zero:
                # Near the middle of such a range, that sum cancels.
                values = np.where(np.abs(v) < 1, (low + high) / 2 + (high - low) / 2 * np.tanh(v / 2), values)
            points[..., self.between] = values
        for transform in self.joint:
            points[..., transform.elements] = transform.constrain(u)[0]
        return points

    def unconstrain(self, point: Array) -> Array:
        u = point.copy()
        if len(self.half):
            u[..., self.half] = np.log(self.sign * (point.take(self.half, -1) - self.anchor))
        if len(self.between):
            values = point[..., self.between]
            u[..., self.between] = np.log((values - self.ends[0]) / (self.ends[1] - values))
        for transform in self.joint:
            u[transform.elements] = transform.unconstrain(point)
        return u

    def log_jacobian(self, u: Array) -> Any:
        total = u[..., self.half].sum(axis=-1)
        if len(self.between):
            total = total + self._log_slopes_between(u).sum(axis=-1)
        return total + sum(transform.constrain(u)[1] for transform in self.joint)

    def log_slopes(self, u: Array) -> Array:
        """Each element's share of the log Jacobian, but for the charts."""
        shares = np.zeros_like(u)
        shares[..., self.half], shares[..., self.between] = u[..., self.half], self._log_slopes_between(u)
        return shares

    def _log_slopes_between(self, u: Array) -> Array:
        v = u[..., self.between]
        return np.log(self.ends[1] - self.ends[0]) + v - 2 * softplus(v)

    def pull_back(
        self, u: Array, gradient: Array, weight: float
    ) -> tuple[Array, Array, Array, list[tuple[Array, Array, Array]]]:
        """The chain rule, with `weight` times the log Jacobian added.

        Returns the gradient in `u`, and the arguments of `Curvature.transformed`.
        """
        scale, bend, pulled = np.ones(self.size), np.zeros(self.size), gradient.copy()
        if len(self.half):
            scale[self.half] = slope = self.sign * np.exp(u[self.half])
            push = gradient[self.half] * slope
            pulled[self.half], bend[self.half] = push + weight, -push
        if len(self.between):
            v = u[self.between]
            p, q = expit(v), expit(-v)
            scale[self.between] = slope = (self.ends[1] - self.ends[0]) * p * q
            push = gradient[self.between] * slope
            pulled[self.between], bend[self.between] = push + weight * (q - p), 2 * weight * p * q - push * (q - p)
        mixing = []
        for transform in self.joint:
            jacobian, pulled[transform.elements], hessian = transform.pull_back(u, gradient, weight)
            mixing.append((transform.elements, jacobian, -hessian))
        return pulled, scale, bend, mixing

    def heading_out(self, step: Array) -> Array:
        """Whether each coordinate of a step makes for a finite edge."""
        return ((step < -0.1) & self.edge_below) | ((step > 0.1) & self.edge_above)
