"""The marginal density's shape around its mode, from a probe on each side along each axis.

With z the coordinates along the axes and g the gradient in them, the probes at ±h give

    the curvature      (g(-h e_k) - g(h e_k)) / 2h
    T[k, i] = ∂³ log p / ∂z_i ∂z_k²  =  (g_i(h e_k) + g_i(-h e_k) - 2 g_i(0)) / h²
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.marginal import Conditional
from quappy.inference.nested.marginal_mode import LONGEST_STEP, MarginalMode, secant_covariance

REACH = math.sqrt(3)  # The nodes of the three-point Gauss-Hermite rule.

_WORST_STRETCH = 3.0  # If a variance differs from the one that set the axes by more, they are set again.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Probes:
    mode: Conditional
    axes: Array
    """Rows, each about one sd long."""
    pairs: Sequence[tuple[Conditional, Conditional]]
    """Forward and back along each axis."""

    def first_differences(self, of: Callable[[Conditional], Array]) -> Array:
        """Along each axis, on a new first one."""
        return self._stacked([of(up) - of(down) for up, down in self.pairs], of) / (2 * REACH)

    def second_differences(self, of: Callable[[Conditional], Array]) -> Array:
        return (self._stacked([of(up) + of(down) for up, down in self.pairs], of) - 2 * of(self.mode)) / REACH**2

    def _stacked(self, values: list[Array], of: Callable[[Conditional], Array]) -> Array:
        return np.reshape(values, (len(values), *np.shape(of(self.mode))))

    @cached_property
    def covariance(self) -> Array:
        """Of z."""
        falls = -self.first_differences(lambda each: each.gradient) @ self.axes.T
        return secant_covariance(np.eye(len(self.axes)), falls)

    def drift(self, tilt: Array) -> tuple[Array, float]:
        """The step in z to the mode, if this gradient is added, and its length in sds."""
        gradient = self.axes @ self.mode.gradient + tilt
        step = self.covariance @ gradient
        return step, math.sqrt(step @ gradient)

    @cached_property
    def third_derivatives(self) -> Array:
        return self.second_differences(lambda each: each.gradient) @ self.axes.T

    @cached_property
    def mean_bends(self) -> Array:
        return self.second_differences(lambda each: each.moments[0])

    @cached_property
    def variance_bends(self) -> Array:
        return self.second_differences(lambda each: each.moments[1].conditional_variances)

    @cached_property
    def variances(self) -> Array:
        """Roughly each coordinate's posterior variance."""
        return self.mode.variances_given(np.linalg.cholesky(self.covariance).T @ self.axes)


def probe(mode: MarginalMode) -> Probes | None:
    """None if the latent elements have no mode at some probe."""
    here = mode.conditional
    covariance = mode.covariance
    for _ in range(_ATTEMPTS):
        axes = _axes(covariance, here.marginal.constraints.edge_below[here.marginal.hyper])
        pairs = []
        for axis in axes:
            up, down = here.moved(REACH * axis), here.moved(-REACH * axis)
            if up is None or down is None:
                return None
            pairs.append((up, down))
        probes = Probes(here, axes, pairs)
        covariance = axes.T @ probes.covariance @ axes
        if (np.abs(np.log(np.linalg.eigvalsh(probes.covariance))) < math.log(_WORST_STRETCH)).all():
            break
    return probes


def _axes(covariance: Array, is_log: Array) -> Array:
    """The least certain scales come first. Later axes hold them fixed, so the skew is confined to a few."""
    order = np.argsort(-np.where(is_log, covariance.diagonal(), 0), kind="stable")
    axes = np.linalg.cholesky(covariance[np.ix_(order, order)]).T[:, np.argsort(order)]
    return axes / np.maximum(np.abs(axes[:, is_log]).max(axis=1, initial=0, keepdims=True) / LONGEST_STEP, 1)
