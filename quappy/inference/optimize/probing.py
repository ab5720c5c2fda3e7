"""Test a bell curve against the density that it stands for."""

from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Surface
from quappy.inference.optimize.newton import End, Summit
from quappy.linalg.cholesky import Factor

_MOST_PROBES = 32


def checked(surface: Surface, summit: Summit, has_flat_prior: Array) -> Summit:
    """A peak must fall away on both sides, and at first about as its curvature says."""
    if summit.end is not End.PEAK or not summit.is_doubtful:
        return summit
    assert summit.factor is not None
    inflation = np.sqrt(np.abs(summit.expansion.curvature.diagonal()))
    axes = _longest_axes(summit.factor, inflation)
    top, drops = _drops(surface, summit.u, axes, [1, -1, 1e-3, -1e-3])
    level, cliff = drops[:2].min(axis=0) < 1e-3, np.isfinite(drops[2:]) & (drops[2:] > 0.05)
    if top < summit.height - 0.01:
        # The last step, which was taken on trust, went over an edge.
        return replace(summit, end=End.STUCK, height=top)
    if not (failing := level | cliff.any(axis=0)).any():
        return summit
    reach = np.abs(axes[failing] * inflation).max(axis=0)
    suspects = np.flatnonzero(reach > 0.01 * reach.max())
    if not (level.any() or has_flat_prior[suspects].any()):
        # Only a very vague prior holds these elements, and beside them the data is a wall.
        return replace(summit, end=End.KINK, suspects=suspects, is_doubtful=False)
    one_sided = (cliff[0] ^ cliff[1]) | (level & (drops[:2].max(axis=0) > 1))
    return replace(summit, end=End.RUNAWAY if one_sided.any() else End.RIDGE, suspects=suspects)


def misfit(surface: Surface, u: Array, factor: Factor) -> float:
    """By what factor, at worst, the density's fall over one sd differs from the bell curve's, on its gentler side."""
    _, drops = _drops(surface, u, _longest_axes(factor, factor.spreads**-0.5), [1, -1])
    return float(np.exp(np.abs(np.log(2 * np.maximum(drops.min(axis=0), drops.mean(axis=0).clip(1e-300, 0.5)))).max()))


def _longest_axes(factor: Factor, inflation: Array) -> Array:
    """Rows, each one sd long."""
    axes = factor.join(factor.root.T)
    axes = axes[np.argsort(-np.abs(axes * inflation).max(axis=1))[:_MOST_PROBES]]
    if factor.elimination is None:
        return axes
    widest = np.argsort(-factor.spreads)[:_MOST_PROBES]
    lone = np.zeros((len(widest), len(factor.spreads)))
    lone[np.arange(len(widest)), widest] = np.sqrt(factor.spreads[widest])
    return np.concatenate([axes, lone])


def _drops(surface: Surface, u: Array, axes: Array, distances: list[float]) -> tuple[float, Array]:
    """The height at `u`, and distances x axes of the fall from it."""
    heights = surface.heights(np.vstack([u, *(u + distance * axes for distance in distances)]))
    return heights[0], (heights[0] - heights[1:]).reshape(len(distances), -1)
