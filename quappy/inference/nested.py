"""Nested Laplace approximation: find the outer elements' marginal mode, then integrate over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.inference.importance import Proposal
from quappy.inference.marginal import Conditional, Marginal, NoConditionalMode
from quappy.inference.mixture import Mixture
from quappy.inference.newton import End
from quappy.inference.objective import GroupedObjective
from quappy.inference.space import Space

_PROBE = 1.5  # How many sds out the marginal's shape is measured.
_NARROW = 0.08  # An sd of a log scale below which one Gaussian does for the whole marginal.
_MOST_FIXED_OUTER = 24
_LONGEST_STEP = 1.5
_CHEAP = 20_000  # Rows.

Tick = Callable[[], object]


@dataclass(frozen=True)
class Hierarchy:
    objective: GroupedObjective
    space: Space
    outer: Array
    fixed: Array
    """The latent elements that are not group effects."""
    starts: Sequence[Array]
    rows: int
    has_products: bool
    """Whether a scale multiplies latent elements, so that they cannot follow it linearly for far."""


@dataclass(frozen=True)
class Nested:
    mixture: Mixture
    outer: Array
    mode: Array
    log_evidence: float
    is_exact: bool
    laplace_error: float
    """How far, in sds, quadrature moves the outer elements, where it could only be used as a correction."""
    ess: float
    """The effective number of outer points. Infinite when one Gaussian is enough."""


@dataclass(frozen=True)
class Top:
    """The marginal's mode, and probes on both sides along each axis of its bell curve."""

    mode: Conditional
    axes: Array
    """Rows, each one sd long."""
    probes: Sequence[tuple[Conditional, Conditional]]
    covariance: Array

    def drift(self) -> float:
        return max((abs(up.correction - down.correction) / (2 * _PROBE) for up, down in self.probes), default=0.0)


def nest(hierarchy: Hierarchy, tick: Tick) -> Nested:
    """`tick` is called for each inner fit. Raises NoConditionalMode if the model cannot be fitted."""
    marginal = Marginal(hierarchy.objective, hierarchy.space, hierarchy.outer)
    top = _top(_best_start(marginal, hierarchy.starts), 0.1 * np.eye(len(hierarchy.outer)), tick)
    if not hierarchy.objective.is_gaussian:
        top = _sharpened(hierarchy, top, tick)
    marginal, drift = top.mode.marginal, top.drift()
    is_corrected = not marginal.is_exact and drift > 0.03

    def log_density(conditional: Conditional) -> float:
        return conditional.log_density + (conditional.correction if is_corrected else 0.0)

    proposal, is_gaussian = _proposal(top, log_density, len(hierarchy.outer))
    if is_gaussian and (not hierarchy.has_products or _smoothing(top.mode, proposal.root.T, 1.0) == 1):
        centre = top.mode.moved(proposal.centre - top.mode.theta) or top.mode
        mean, factor = centre.moments
        mixture, ess = Mixture(np.ones(1), mean[None], [factor], (proposal.root.T @ centre.slopes)[None]), np.inf
        log_evidence = log_density(centre) + np.linalg.slogdet(proposal.root * np.sqrt(2 * np.pi))[1]
    else:
        mixture, ess, log_evidence = _integrate(hierarchy, top.mode, proposal, log_density, tick)
    return Nested(
        mixture,
        marginal.outer,
        top.mode.summit.u,
        float(log_evidence),
        marginal.is_exact,
        0.0 if marginal.is_exact else drift,
        ess,
    )


def _best_start(marginal: Marginal, starts: Sequence[Array]) -> Conditional:
    found: list[Conditional] = []
    for start in starts:
        u = start if not found else np.where(marginal.free, found[-1].summit.u, start)
        try:
            found.append(marginal.at(u))
        except NoConditionalMode:
            if start is starts[-1] and not found:
                raise
    return max(found, key=lambda conditional: conditional.log_density)


def _top(here: Conditional, axes: Array, tick: Tick) -> Top:
    """Maximise the marginal by BFGS, from a curvature that is measured along `axes`."""

    def probe(step: Array) -> Conditional:
        tick()
        if (moved := here.moved(step)) is None:
            raise NoConditionalMode(
                replace(here.summit, end=End.STUCK, suspects=here.marginal.outer[[np.abs(step).argmax()]])
            )
        return moved

    covariance = _inverse(axes, np.array([here.gradient - probe(axis).gradient for axis in axes]))
    is_log = here.marginal.space.edge_below[here.marginal.outer]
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
            raise NoConditionalMode(replace(here.summit, end=End.STUCK, suspects=here.marginal.outer))
        change = here.gradient - there.gradient
        if (bend := step @ change) > 0.05 * step @ np.linalg.solve(covariance, step):
            keep = np.eye(len(step)) - np.outer(step, change) / bend
            covariance = keep @ covariance @ keep.T + np.outer(step, step) / bend
        else:
            covariance = covariance + 3 * np.outer(step, step) / (step @ np.linalg.solve(covariance, step))
        here = there
        if (escaping := is_log & (np.abs(here.theta) > 60)).any():
            raise NoConditionalMode(replace(here.summit, end=End.RUNAWAY, suspects=here.marginal.outer[escaping]))
    else:
        raise NoConditionalMode(replace(here.summit, end=End.STUCK, suspects=here.marginal.outer))
    for _ in range(3):
        axes = _axes(covariance, is_log)
        probes = [(probe(_PROBE * axis), probe(-_PROBE * axis)) for axis in axes]
        covariance = _inverse(2 * _PROBE * axes, np.array([down.gradient - up.gradient for up, down in probes]))
        stretch = np.linalg.eigvalsh(np.linalg.solve(axes.T, np.linalg.solve(axes.T, covariance).T))
        if stretch.min(initial=1) > 0.25 and stretch.max(initial=1) < 4:
            break
    return Top(here, axes, probes, covariance)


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


def _sharpened(hierarchy: Hierarchy, top: Top, tick: Tick) -> Top:
    """Where Laplace's method is strained, make the fixed coefficients outer too, and use quadrature if possible."""
    mode, fixed = top.mode, hierarchy.fixed
    if len(fixed) > _MOST_FIXED_OUTER:
        return top
    factor, e = mode.laplace, mode.laplace.elimination
    shift = (np.abs(mode.moments[0] - mode.summit.u)[fixed] / np.sqrt(factor.spreads[fixed])).max(initial=0)
    can_be_exact = mode.can_correct and e is not None and len(e.rest) == len(fixed) + len(hierarchy.outer)
    if not (shift > 1.5 or (can_be_exact and top.drift() > (0.05 if len(fixed) <= 4 else 0.25))):
        return top
    outer = np.concatenate([hierarchy.outer, fixed])
    units = np.zeros((len(fixed), hierarchy.space.size))
    units[np.arange(len(fixed)), fixed] = 1
    slopes = mode.slopes[:, outer]
    covariance = slopes.T @ top.covariance @ slopes
    covariance[len(hierarchy.outer) :, len(hierarchy.outer) :] += factor.solve(units)[:, fixed]
    wider = Marginal(hierarchy.objective, hierarchy.space, outer, can_be_exact)
    return _top(wider.at(mode.moments[0]), 0.5 * np.linalg.cholesky(covariance).T, tick)


def _proposal(top: Top, log_density: Callable[[Conditional], float], scales: int) -> tuple[Proposal, bool]:
    """A bell curve for the marginal, moved toward its longer side, and whether it is as good as the marginal."""
    falls = log_density(top.mode) - np.array([[*map(log_density, pair)] for pair in top.probes]).reshape(-1, 2)
    bend = np.maximum(falls.sum(axis=1) / _PROBE**2, 0.1)
    tilt = (falls[:, 1] - falls[:, 0]) / (2 * _PROBE)
    centre = top.mode.theta + np.clip(tilt / bend, -10, 10) @ top.axes
    is_narrow = np.sqrt(top.covariance.diagonal()[:scales]).max(initial=0) < _NARROW
    return Proposal(centre, np.linalg.cholesky(top.covariance), freedom=max(5.0, 1.5 * len(centre))), bool(is_narrow)


def _integrate(
    hierarchy: Hierarchy, mode: Conditional, proposal: Proposal, log_density: Callable[[Conditional], float], tick: Tick
) -> tuple[Mixture, float, float]:
    size = len(proposal.centre)
    count = (
        min(32 << (size - 1).bit_length(), 512) if hierarchy.rows < _CHEAP else max(16 << (size - 1).bit_length(), 32)
    )
    for attempt in range(4):
        thetas = proposal.points(count, attempt)
        log_weights, kept = -proposal.log_density(thetas), {}
        for number, theta in enumerate(thetas):
            tick()
            conditional = mode.moved(theta - mode.theta, tolerance=1e-2)
            log_weights[number] += (
                -np.inf if conditional is None else np.nan_to_num(log_density(conditional), nan=-np.inf)
            )
            if conditional is not None and log_weights[number] > log_weights[: number + 1].max() - 12:
                kept[number] = (*conditional.moments, conditional.slopes)
        log_evidence = np.logaddexp.reduce(log_weights) - np.log(count)
        weights = np.exp(log_weights - log_weights.max())[list(kept)]
        weights, thetas = weights / weights.sum(), thetas[list(kept)]
        ess = float(1 / np.square(weights).sum())
        if ess > 0.4 * count or ess > 100:
            break
        proposal, count = proposal.adapted(thetas, weights), min(2 * count, 1024)

    # Each point becomes a narrow bell, drawn in toward the mean so that the variance stays as it is.
    means, factors, slopes = zip(*kept.values(), strict=True)
    offsets = thetas - weights @ thetas
    axes = np.linalg.qr(offsets * np.sqrt(weights)[:, None]).R
    width = _smoothing(mode, axes, 0.25) if hierarchy.has_products else 0.25
    centres = np.array(means) + (np.sqrt(1 - width**2) - 1) * np.einsum("jd,jdp->jp", offsets, slopes)
    return Mixture(weights, centres, factors, width * axes @ np.array(slopes)), ess, float(log_evidence)


def _smoothing(mode: Conditional, axes: Array, width: float) -> float:
    """The widest bell, as a share of `axes`, over which moving the latent elements linearly spoils nothing."""
    rng, surface = np.random.default_rng(0), mode.marginal.surface
    draws = mode.summit.u + mode.laplace.colour(rng.standard_normal((8, mode.laplace.rank)))
    moves = rng.choice([-1.0, 1.0], (8, len(axes))) @ axes @ mode.slopes
    before = surface.heights(draws)
    for _ in range(10):
        losses = before - (surface.heights(draws + width * moves) + surface.heights(draws - width * moves)) / 2
        if np.median(np.nan_to_num(losses)) < 1 + 2 * len(axes) * width**2:
            break
        width /= 2
    return width
