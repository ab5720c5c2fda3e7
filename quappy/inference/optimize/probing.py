"""Test a bell curve against the density that it stands for."""

from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.inference.optimize.newton import End, Optimum
from quappy.linalg.cholesky import Cholesky

_MOST_PROBES = 32
# In nats. A bell curve falls by 0.5 over one sd, and by 5e-7 over a near step.
_NEAR_STEP = 1e-3
_LEVEL = 1e-3  # A fall over one sd that is as good as none,
_STEEP = 1.0  # and one that is twice the bell curve's.
_CLIFF = 0.05  # A fall over a near step that no smooth density has.
_OVERSHOOT = 0.01  # Far more than the error of a last Newton step.
_SUSPECT_SHARE = 0.01  # Of the largest movement along a failing axis, for an element to be named.


def checked(unconstrained: Unconstrained, optimum: Optimum, has_flat_prior: Array) -> Optimum:
    """A peak must fall away on both sides, and at first about as its curvature says."""
    if optimum.end is not End.PEAK or not optimum.is_doubtful:
        return optimum
    assert optimum.factor is not None
    inflation = np.sqrt(np.abs(optimum.expansion.curvature.diagonal()))
    axes = _longest_axes(optimum.factor, inflation)
    at_mode, drops = _drops(unconstrained, optimum.u, axes, [1, -1, _NEAR_STEP, -_NEAR_STEP])
    level = drops[:2].min(axis=0) < _LEVEL
    cliff = np.isfinite(drops[2:]) & (drops[2:] > _CLIFF)
    if at_mode < optimum.log_density - _OVERSHOOT:
        # The last step, which was taken on trust, went over an edge.
        return replace(optimum, end=End.STUCK, log_density=at_mode)
    if not (failing := level | cliff.any(axis=0)).any():
        return optimum
    reach = np.abs(axes[failing] * inflation).max(axis=0)
    suspects = np.flatnonzero(reach > _SUSPECT_SHARE * reach.max())
    if not (level.any() or has_flat_prior[suspects].any()):
        # Only a very vague prior holds these elements, and beside them the data is a wall.
        return replace(optimum, end=End.KINK, suspects=suspects, is_doubtful=False)
    one_sided = (cliff[0] ^ cliff[1]) | (level & (drops[:2].max(axis=0) > _STEEP))
    return replace(optimum, end=End.RUNAWAY if one_sided.any() else End.RIDGE, suspects=suspects)


def misfit(unconstrained: Unconstrained, u: Array, factor: Cholesky) -> float:
    """By what factor, at worst, the density's fall over one sd differs from the bell curve's, on its gentler side."""
    _, drops = _drops(unconstrained, u, _longest_axes(factor, factor.conditional_variances**-0.5), [1, -1])
    return float(np.exp(np.abs(np.log(2 * np.maximum(drops.min(axis=0), drops.mean(axis=0).clip(1e-300, 0.5)))).max()))


def _longest_axes(factor: Cholesky, inflation: Array) -> Array:
    """Rows, each one sd long."""
    axes = factor.join(factor.root.T)
    axes = axes[np.argsort(-np.abs(axes * inflation).max(axis=1))[:_MOST_PROBES]]
    if factor.elimination is None:
        return axes
    widest = np.argsort(-factor.conditional_variances)[:_MOST_PROBES]
    lone = np.zeros((len(widest), len(factor.conditional_variances)))
    lone[np.arange(len(widest)), widest] = np.sqrt(factor.conditional_variances[widest])
    return np.concatenate([axes, lone])


def _drops(unconstrained: Unconstrained, u: Array, axes: Array, distances: list[float]) -> tuple[float, Array]:
    """The log-density at `u`, and distances x axes of the fall from it."""
    log_densities = unconstrained.log_density(np.vstack([u, *(u + distance * axes for distance in distances)]))
    return log_densities[0], (log_densities[0] - log_densities[1:]).reshape(len(distances), -1)
