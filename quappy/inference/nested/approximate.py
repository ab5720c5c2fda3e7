"""Nested Laplace approximation: find the outer elements' marginal mode, then integrate over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.approximations.mixture import Mixture
from quappy.arrays import Array
from quappy.density.objective import GroupedObjective
from quappy.inference.nested.integration import LATTICE_STEPS, Rule, by_sampling, on_lattice
from quappy.inference.nested.marginal import Conditional, Marginal
from quappy.inference.nested.marginal_mode import LogDensity, MarginalMode, Tick, best_start, find_marginal_mode
from quappy.transforms.constraints import NO_ELEMENTS, Constraints

_NARROW = 0.08  # An sd of a log scale below which its marginal is as good as Gaussian.
_NOTICEABLE = 0.03  # In sds of an outer element.
_MOST_FIXED_OUTER = 24
_CHEAP = 10_000  # Rows.
_WIDTHS = (0.25, 0.35, 0.4, 0.5)  # Of the bell around each point, in sds, for 1, 2, 3 and more axes.


@dataclass(frozen=True)
class Hierarchy:
    objective: GroupedObjective
    constraints: Constraints
    outer: Array
    fixed: Array
    """The latent elements that are neither group effects nor part of a long vector."""
    logs: Array
    starts: Sequence[Array]
    rows: int
    has_products: bool
    """Whether an outer element multiplies latent ones, so that they cannot follow it linearly for far."""


@dataclass(frozen=True)
class Nested:
    mixture: Mixture
    outer: Array
    mode: Array
    log_evidence: float
    is_exact: bool
    doubt: float
    """How far, in sds, the outer elements were moved by a correction that is itself only approximate."""
    ess: float
    """The effective number of outer points, if they were sampled."""
    long_tailed: Array
    """The effects whose sds still grow with the reach of the quadrature."""


def nest(hierarchy: Hierarchy, tick: Tick) -> Nested:
    """`tick` is called for each inner fit. Raises NoConditionalMode if the model cannot be fitted."""
    marginal = Marginal(hierarchy.objective, hierarchy.constraints, hierarchy.outer, hierarchy.logs)
    top = find_marginal_mode(best_start(marginal, hierarchy.starts), 0.1 * np.eye(len(hierarchy.outer)), tick)
    if not hierarchy.objective.is_gaussian:
        top = _sharpened(hierarchy, top, tick)
    log_density, doubt = _corrected(hierarchy, top)
    centre = top.mode.moved(top.centre(log_density) - top.mode.theta) or top.mode
    wide, narrow = _split_axes(hierarchy, top)
    rule = Rule(log_density, tick)
    if len(wide) in LATTICE_STEPS:
        rule = on_lattice(rule, centre, wide)
    else:
        count = 128 if len(wide) == 4 else 512
        rule = by_sampling(rule, centre, wide, count if hierarchy.rows < _CHEAP else count // 4)
    log_volume = np.linalg.slogdet(top.covariance)[1] / 2 + len(narrow) / 2 * math.log(math.tau)
    mixture, marginal = _mixture(hierarchy, top.mode, rule, narrow), top.mode.marginal
    return Nested(
        mixture,
        marginal.outer,
        top.mode.optimum.u,
        float(rule.log_total + log_volume),
        marginal.is_exact,
        doubt,
        rule.ess,
        _long_tailed(top.mode),
    )


def _sharpened(hierarchy: Hierarchy, top: MarginalMode, tick: Tick) -> MarginalMode:
    """Where Laplace's method is strained, make the fixed coefficients outer too, and use quadrature if possible."""
    mode, fixed = top.mode, hierarchy.fixed
    if len(fixed) > _MOST_FIXED_OUTER:
        return top
    factor, e = mode.laplace, mode.laplace.elimination
    shift = (np.abs(mode.moments[0] - mode.optimum.u)[fixed] / np.sqrt(factor.conditional_variances[fixed])).max(
        initial=0
    )
    can_be_exact = mode.can_correct and e is not None and len(e.rest) == len(fixed) + len(hierarchy.outer)
    # Each further outer element multiplies the points that are needed.
    enough = 0.05 if len(hierarchy.outer) + len(fixed) <= 3 else 0.25
    if not (
        shift > 1.5
        or (
            can_be_exact
            and (len(hierarchy.logs) or mode.widening.max() > 1.12 or top.drift(lambda each: each.correction) > enough)
        )
    ):
        return top
    outer = np.concatenate([hierarchy.outer, fixed])
    units = np.zeros((len(fixed), hierarchy.constraints.size))
    units[np.arange(len(fixed)), fixed] = 1
    slopes = mode.slopes[:, outer]
    covariance = slopes.T @ top.covariance @ slopes
    covariance[len(hierarchy.outer) :, len(hierarchy.outer) :] += factor.solve(units)[:, fixed]
    wider = Marginal(hierarchy.objective, hierarchy.constraints, outer, hierarchy.logs, can_be_exact)
    top = find_marginal_mode(wider.at(mode.moments[0]), 0.5 * np.linalg.cholesky(covariance).T, tick)
    if can_be_exact and _needs_more_nodes(hierarchy, top):
        top = find_marginal_mode(top.mode.finer, 0.5 * top.axes, tick)
    return top


def _needs_more_nodes(hierarchy: Hierarchy, top: MarginalMode) -> bool:
    if hierarchy.rows < _CHEAP and (top.mode.finer.widening / top.mode.widening).max() > 1.05:
        return True
    # On much data a probe with many nodes is dear, and is needed only if the few have already changed much.
    return (
        top.mode.widening.max() > 1.05
        and top.drift(lambda each: each.finer.correction - each.correction) > 5 * _NOTICEABLE
    )


def _long_tailed(mode: Conditional) -> Array:
    if not mode.marginal.is_fine or mode.laplace.elimination is None:
        return NO_ELEMENTS
    coarse = replace(mode, marginal=replace(mode.marginal, is_fine=False))
    return mode.laplace.elimination.local.ravel()[mode.widening > 1.25 * coarse.widening]


def _corrected(hierarchy: Hierarchy, top: MarginalMode) -> tuple[LogDensity, float]:
    """The best affordable marginal log-density, and the doubt that remains."""
    mode, marginal = top.mode, top.mode.marginal
    if marginal.objective.is_gaussian:
        return lambda each: each.log_density, 0.0
    if marginal.is_exact:
        coarser = replace(marginal, is_fine=False)
        doubt = (
            top.drift(lambda each: replace(each, marginal=coarser).correction - each.correction)
            if marginal.is_fine
            else 0
        )
        return lambda each: each.log_density, doubt / 2
    can_sample = hierarchy.rows < _CHEAP and mode.sampled_correction[1] > (0.4 if mode.can_correct else 0.05)

    def correction(each: Conditional) -> float:
        return each.sampled_correction[0] if can_sample else each.correction

    drift = top.drift(correction)
    return lambda each: each.log_density + (correction(each) if drift > _NOTICEABLE else 0.0), drift


def _split_axes(hierarchy: Hierarchy, top: MarginalMode) -> tuple[Array, Array]:
    """Rows of a root of the marginal's covariance: those to integrate along, and those where it is Gaussian."""
    scales = len(hierarchy.outer)
    sds = np.where(
        hierarchy.constraints.edge_below[top.mode.marginal.outer], np.sqrt(top.covariance.diagonal()), np.inf
    )
    # Beside a wide scale, a narrow one bends with it.
    is_narrow = sds < (_NARROW if sds[:scales].max(initial=0) < _NARROW else _NARROW / 2)
    is_narrow[scales:] = is_narrow[:scales].all()
    order, wide = np.argsort(is_narrow, kind="stable"), int(np.count_nonzero(~is_narrow))
    axes = np.linalg.cholesky(top.covariance[np.ix_(order, order)]).T[:, np.argsort(order)]
    if hierarchy.has_products and _smoothing(top.mode, axes[wide:], 1.0) < 1:
        wide = len(axes)
    return axes[:wide], axes[wide:]


def _mixture(hierarchy: Hierarchy, mode: Conditional, rule: Rule, narrow: Array) -> Mixture:
    """Each point becomes a narrow bell, drawn in toward the mean so that means and variances stay as they are.

    For a scale, those are the mean and variance of the scale itself. Its logarithm has a long tail toward 0.
    """
    means, factors, skews, slopes = zip(*rule.parts, strict=True)
    weights, is_log = rule.weights, np.isin(mode.marginal.outer, hierarchy.constraints.half)
    offsets = rule.thetas - weights @ np.array(rule.thetas)
    axes = np.linalg.qr(offsets * np.sqrt(weights)[:, None]).R

    def log_mean(values: Array) -> Array:
        return np.where(is_log, np.logaddexp.reduce(values + np.log(weights)[:, None]), 0)

    relative_variances = np.maximum(log_mean(2 * offsets) - 2 * log_mean(offsets), 0)
    axes = axes * np.where(is_log, np.sqrt(np.fmin(relative_variances / np.square(axes).sum(axis=0), 1)), 1)
    width = _WIDTHS[min(len(is_log) - len(narrow), len(_WIDTHS)) - 1]
    width = _smoothing(mode, axes, width) if hierarchy.has_products else width
    moved = np.sqrt(1 - width**2) * offsets
    moved += log_mean(offsets) - log_mean(moved) - is_log * np.square(width * axes).sum(axis=0) / 2
    centres = np.array(means) + np.einsum("jd,jdp->jp", moved - offsets, slopes)
    return Mixture(weights, centres, factors, np.array(skews), np.vstack([width * axes, narrow]) @ np.array(slopes))


def _smoothing(mode: Conditional, axes: Array, width: float) -> float:
    """The widest bell, as a share of `axes`, over which moving the latent elements linearly spoils nothing."""
    rng, unconstrained = np.random.default_rng(0), mode.marginal.unconstrained
    draws = mode.optimum.u + mode.laplace.unwhiten(rng.standard_normal((8, mode.laplace.rank)))
    moves = rng.choice([-1.0, 1.0], (8, len(axes))) @ axes @ mode.slopes
    before = unconstrained.log_density(draws)
    for _ in range(10):
        losses = (
            before
            - (unconstrained.log_density(draws + width * moves) + unconstrained.log_density(draws - width * moves)) / 2
        )
        if np.median(np.nan_to_num(losses)) < 1 + 2 * len(axes) * width**2:
            break
        width /= 2
    return width
