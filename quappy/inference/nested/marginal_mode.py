"""The mode of the hyperparameters' marginal density, by BFGS: it has an exact gradient, but no Hessian."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.marginal import Conditional, Marginal

LONGEST_STEP = 1.5  # In the logarithm of a scale. Further off, a quadratic says little about it.

_FIRST_DIFFERENCE = 0.1
_FEW = 3
_CONVERGED = 1e-3  # The square of the step that remains, in sds.
_NEARLY_CONVERGED = 0.1
_NOISE = 1e-3  # Quadrature's gradient is not exactly that of its value, nor the inner modes exact.
_MOST_STEPS = 200
_MOST_RETREATS = 12
_ENDLESS = 60.0  # A log scale that only an improper posterior reaches.
_ALIKE = 0.1  # In sds.
_APART = 12.0
_SAME_BASIN = 2.0  # In sds. Integration reaches further than this.


@dataclass(frozen=True)
class MarginalMode:
    conditional: Conditional
    covariance: Array
    """Of θ, as far as the search has learned it."""

    @property
    def axes(self) -> Array:
        """Rows, each one sd long."""
        return np.linalg.cholesky(self.covariance).T

    @property
    def log_mass(self) -> float:
        return self.conditional.log_density + float(np.linalg.slogdet(self.covariance)[1]) / 2

    def is_negative_image_of(self, other: "MarginalMode") -> bool:
        """Whether they differ only in signs, and lie so far apart that integrating around `other` never gets here."""
        own, theirs = self.conditional, other.conditional
        sds = np.sqrt(own.variances_given(self.axes))
        flipped = np.flatnonzero(np.abs(own.theta - theirs.theta) > _APART * sds[own.marginal.hyper])
        is_alike = (np.abs(np.abs(own.u) - np.abs(theirs.u)) < _ALIKE * sds).all()
        is_tied = abs(own.log_density - theirs.log_density) < _ALIKE**2
        return bool(is_alike and is_tied and len(flipped) and own.theta[flipped[0]] < 0)

    def is_near(self, other: Conditional) -> bool:
        here = self.conditional
        step = other.theta - here.theta
        if step @ np.linalg.solve(self.covariance, step) > _SAME_BASIN**2 * max(len(step) / 2, 1):
            return False
        return bool((np.square(other.u - here.u) <= _SAME_BASIN**2 * here.variances_given(self.axes)).all())


def marginal_modes(
    marginal: Marginal, starts: Iterable[Array], known: Sequence[MarginalMode] = ()
) -> list[MarginalMode]:
    """The `known` modes and any others that the starts lead to, the heaviest first."""
    modes = list(known)
    for start in starts:
        if (here := marginal.at(start)) is not None and (mode := maximise(here, known=modes)) is not None:
            modes.append(mode)
    return ranked(modes)


def ranked(modes: Sequence[MarginalMode]) -> list[MarginalMode]:
    """The heaviest first. Mirror images are one mode, for which the positive one stands."""
    kept = [mode for mode in modes if not any(mode.is_negative_image_of(other) for other in modes if other is not mode)]
    return sorted(kept, key=lambda mode: -mode.log_mass)


def maximise(
    here: Conditional,
    covariance: Array | None = None,
    known: Sequence[MarginalMode] = (),
    tolerance: float = _CONVERGED,
) -> MarginalMode | None:
    """None if there is no mode this way, or if it is a `known` one."""
    is_log = here.marginal.constraints.edge_below[here.marginal.hyper]
    for _ in range(_MOST_STEPS):
        if any(mode.is_near(here) for mode in known) or np.abs(here.theta[is_log]).max(initial=0) > _ENDLESS:
            return None
        if covariance is None:
            covariance = known[0].covariance if known else _first_covariance(here)
        step = covariance @ here.gradient
        promised = here.gradient @ step
        if promised < tolerance:
            return MarginalMode(here, covariance)
        step = step / max(np.abs(step[is_log]).max(initial=0) / LONGEST_STEP, 1)
        there = _uphill(here, step)
        if there is None:
            return MarginalMode(here, covariance) if promised < _NEARLY_CONVERGED else None
        covariance = _updated(covariance, there.theta - here.theta, here.gradient - there.gradient)
        here = there
    return None


def _first_covariance(here: Conditional) -> Array:
    """From differences of the gradient. Many hyperparameters are first tried in one step, as if independent."""
    size = len(here.theta)
    if size > _FEW and (there := here.moved(np.full(size, _FIRST_DIFFERENCE))) is not None:
        curvatures = (here.gradient - there.gradient) / _FIRST_DIFFERENCE
        if (curvatures > 1).all():
            return np.diag(1 / curvatures)
    steps = _FIRST_DIFFERENCE * np.eye(size)
    # Where a neighbour has no mode, the step is taken to be one sd.
    falls = [
        step / _FIRST_DIFFERENCE**2 if (there := here.moved(step)) is None else here.gradient - there.gradient
        for step in steps
    ]
    return secant_covariance(steps, np.reshape(falls, steps.shape))


def _uphill(here: Conditional, step: Array) -> Conditional | None:
    for retreats in range(_MOST_RETREATS if np.isfinite(step).all() else 0):
        there = here.moved(step)
        if there is not None and there.log_density > here.log_density + (_NOISE if retreats else -_NOISE):
            return there
        if here.gradient @ step < _NOISE:
            break
        step = step / 3
    return None


def _updated(covariance: Array, step: Array, fall: Array) -> Array:
    """BFGS. Where the density hardly curves along the step, that variance is made four times as large instead."""
    expected = step @ np.linalg.solve(covariance, step)
    found = step @ fall
    if not found > 0.05 * expected:
        return covariance + 3 * np.outer(step, step) / expected
    keep = np.eye(len(step)) - np.outer(step, fall) / found
    return keep @ covariance @ keep.T + np.outer(step, step) / found


def secant_covariance(steps: Array, falls: Array) -> Array:
    """The inverse of the curvature that turns each step into its fall of the gradient, made positive definite."""
    seen = steps @ falls.T
    values, vectors = np.linalg.eigh((seen + seen.T) / 2)
    # No sd is taken to be more than about 30 steps long.
    root = steps.T @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-3))
    return root @ root.T
