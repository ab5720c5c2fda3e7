"""The mode of a multilevel model's marginal density, and its shape there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.marginal import Conditional, Marginal, NoConditionalMode
from quappy.inference.optimize.newton import End

_PROBE = 1.5  # How many sds out the marginal's shape is measured.
_LONGEST_STEP = 1.5

Tick = Callable[[], object]
LogDensity = Callable[[Conditional], float]


@dataclass(frozen=True)
class MarginalMode:
    """The marginal's mode, and probes on both sides along each axis of its bell curve."""

    mode: Conditional
    axes: Array
    """Rows, each one sd long."""
    probes: Sequence[tuple[Conditional, Conditional]]
    covariance: Array

    def drift(self, change: LogDensity) -> float:
        """How many sds the mode would move if `change` were added to the log-density."""
        return max((abs(change(up) - change(down)) / (2 * _PROBE) for up, down in self.probes), default=0.0)

    def centre(self, log_density: LogDensity) -> Array:
        """The mode, moved toward the marginal's longer side."""
        falls = log_density(self.mode) - np.array([[*map(log_density, pair)] for pair in self.probes]).reshape(-1, 2)
        bend = np.maximum(falls.sum(axis=1) / _PROBE**2, 0.1)
        tilt = (falls[:, 1] - falls[:, 0]) / (2 * _PROBE)
        return self.mode.theta + np.clip(np.nan_to_num(tilt / bend), -10, 10) @ self.axes


def best_start(marginal: Marginal, starts: Sequence[Array]) -> Conditional:
    found: list[Conditional] = []
    for start in starts:
        u = start if not found else np.where(marginal.free, found[-1].optimum.u, start)
        try:
            found.append(marginal.at(u))
        except NoConditionalMode:
            if start is starts[-1] and not found:
                raise
    return max(found, key=lambda conditional: conditional.log_density)


def find_marginal_mode(here: Conditional, axes: Array, tick: Tick) -> MarginalMode:
    """Maximise the marginal by BFGS, from a curvature that is measured along `axes`."""

    def probe(step: Array) -> Conditional:
        tick()
        if (moved := here.moved(step)) is None:
            raise NoConditionalMode(
                replace(here.optimum, end=End.STUCK, suspects=here.marginal.outer[[np.abs(step).argmax()]])
            )
        return moved

    covariance = _inverse(axes, np.array([here.gradient - probe(axis).gradient for axis in axes]))
    is_log = here.marginal.constraints.edge_below[here.marginal.outer]
    for _ in range(200):
        step = covariance @ here.gradient
        if (promised := here.gradient @ step) < 1e-3:
            break
        step = step / max(np.abs(step[is_log]).max(initial=0) / _LONGEST_STEP, 1)
        for _ in range(12):
            tick()
            # Quadrature's gradient is not exactly that of its value, so a very small fall is let through.
            if (there := here.moved(step)) is not None and there.log_density > here.log_density - 1e-3:
                break
            step = step / 3
        else:
            if promised < 0.1:
                break
            raise NoConditionalMode(replace(here.optimum, end=End.STUCK, suspects=here.marginal.outer))
        change = here.gradient - there.gradient
        if (bend := step @ change) > 0.05 * step @ np.linalg.solve(covariance, step):
            keep = np.eye(len(step)) - np.outer(step, change) / bend
            covariance = keep @ covariance @ keep.T + np.outer(step, step) / bend
        else:
            covariance = covariance + 3 * np.outer(step, step) / (step @ np.linalg.solve(covariance, step))
        here = there
        if (escaping := is_log & (np.abs(here.theta) > 60)).any():
            raise NoConditionalMode(replace(here.optimum, end=End.RUNAWAY, suspects=here.marginal.outer[escaping]))
    else:
        raise NoConditionalMode(replace(here.optimum, end=End.STUCK, suspects=here.marginal.outer))
    for _ in range(3):
        axes = _axes(covariance, is_log)
        probes = [(probe(_PROBE * axis), probe(-_PROBE * axis)) for axis in axes]
        covariance = _inverse(2 * _PROBE * axes, np.array([down.gradient - up.gradient for up, down in probes]))
        stretch = np.linalg.eigvalsh(np.linalg.solve(axes.T, np.linalg.solve(axes.T, covariance).T))
        if stretch.min(initial=1) > 0.25 and stretch.max(initial=1) < 4:
            break
    return MarginalMode(here, axes, probes, covariance)


def _axes(covariance: Array, is_log: Array) -> Array:
    axes: Array = np.linalg.cholesky(covariance).T
    return axes / np.maximum(np.abs(axes[:, is_log]).max(axis=1, initial=0, keepdims=True) / _LONGEST_STEP, 1)


def _inverse(steps: Array, changes: Array) -> Array:
    """The inverse of the curvature that turns each step into its fall of the gradient, made positive definite."""
    if not len(steps):
        return steps
    seen = steps @ changes.T
    values, vectors = np.linalg.eigh((seen + seen.T) / 2)
    root = steps.T @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-3))
    return root @ root.T
