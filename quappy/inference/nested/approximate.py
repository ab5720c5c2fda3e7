"""Nested Laplace approximation, with an estimate of the error of each step.

1. Find the mode of the hyperparameters' marginal density, from several starts.
2. Integrate the latent elements out: exactly if they are Gaussian, else by quadrature or by Laplace's method.
3. Integrate over the hyperparameters: with points along the skewed axes, and as a Gaussian along the others.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from quappy.approximations.mixture import Mixture
from quappy.arrays import Array
from quappy.inference.nested.accuracy import ALLOWED, SMALL, is_allowed, share_of_tolerance
from quappy.inference.nested.conditional_error import (
    Correction,
    laplace_correction,
    next_terms,
    paired_noise,
    quadrature_error,
    uncorrected_shares,
)
from quappy.inference.nested.frame import Frame, fewest_axes
from quappy.inference.nested.integration import LATTICE_AXES, integrate
from quappy.inference.nested.marginal import Conditional, Marginal
from quappy.inference.nested.marginal_mode import MarginalMode, marginal_modes, maximise
from quappy.inference.nested.probes import Probes, probe
from quappy.inference.nested.smoothing import linear_reach, smoothed

# Quadrature makes the coefficients hyperparameters. With few, it is as cheap as checking Laplace's method.
_FEW_HYPERPARAMETERS = 3
_MOST_COEFFICIENTS = 24
_MOST_HYPERPARAMETERS = 100  # Each costs some five inner fits. Beyond this, sampling is quicker.
_MOST_SAMPLED_AXES = 12  # Importance weights along more skewed axes than this are too uneven.
_CHEAP = 10_000  # Rows, below which a second search costs next to nothing.
_RIVAL = 8.0  # Nats. A mode with e⁻⁸ of the mass, 30 sds away, still adds 15% to an sd.
_CONSTRAINT_DRAWS = 1000


@dataclass(frozen=True)
class Hierarchy:
    marginal: Marginal
    coefficients: Array
    """The latent elements that are neither group effects nor part of a long vector."""
    starts: Sequence[Array]
    further_starts: Callable[[], Iterable[Array]]
    is_linear: bool
    """Whether it is a generalised linear mixed model, for which `starts` are enough."""
    has_products: bool
    """Whether a hyperparameter multiplies latent elements, so that they cannot follow it linearly for far."""
    rows: int


@dataclass(frozen=True)
class Nested:
    approximation: Mixture
    mode: Array
    """The hyperparameters' marginal mode, and the latent elements' mode given that. On the model's own scale."""
    log_evidence: float
    errors: dict[str, float]
    """The share of the tolerance that each step is estimated to use."""

    @property
    def is_verified(self) -> bool:
        return is_allowed(self.errors.values())

    @property
    def is_finite(self) -> bool:
        mixture = self.approximation
        variances = mixture.factors[0].conditional_variances + np.square(mixture.spreads[0]).sum(axis=0)
        total = self.log_evidence + mixture.constraints.constrain(mixture.centres).sum() + mixture.spreads.sum()
        return math.isfinite(total + mixture.skews.sum() + np.log(variances).sum())


def nest(hierarchy: Hierarchy, *, verify: bool) -> Nested | None:
    """None if there is no mode. When it is to `verify` and cannot, it stops early, with a sketch to start from."""
    if verify and len(hierarchy.marginal.hyper) > _MOST_HYPERPARAMETERS:
        return None
    modes = modes_of(hierarchy)
    if not modes:
        return None
    has_rival = len(modes) > 1 and modes[1].log_mass > modes[0].log_mass - _RIVAL
    found = _latent_integrated(hierarchy, modes[0], is_in_vain=verify and has_rival, may_give_up=verify)
    if found is None:
        return None
    probes, correction = found
    errors = {
        "other modes": math.inf if has_rival else 0.0,
        "latent elements": correction.error,
        "constraints": _constraint_error(probes),
    }
    frame = _frame(hierarchy, probes, correction)
    if verify and not _is_affordable(hierarchy, frame):
        errors["points"] = math.inf
    mode = hierarchy.marginal.natural.constrain(probes.mode.u)
    if verify and not is_allowed(errors.values()):
        return Nested(_sketch(probes), mode, modes[0].log_mass + len(probes.axes) / 2 * math.log(math.tau), errors)
    rule = integrate(frame, may_give_up=verify)
    if rule.detour_error > SMALL:
        frame = Frame(probes, correction, np.zeros(len(probes.axes), bool))
        if not verify or _is_affordable(hierarchy, frame):
            rule = integrate(frame, may_give_up=verify)
    if not rule.points:
        return None
    errors |= {"Gaussian axes": max(rule.frame.error, rule.detour_error), "points": rule.error}
    mixture = smoothed(rule, has_products=hierarchy.has_products)
    return Nested(mixture, mode, rule.log_total + rule.frame.log_volume, errors)


def _sketch(probes: Probes) -> Mixture:
    """One Gaussian at the mode. The step from there to the mean is in doubt, so it is kept within a few sds."""
    here = probes.mode
    reach = np.where(here.marginal.natural.edge_below, 1, 3) * np.sqrt(probes.variances)
    centre = here.u + np.nan_to_num(here.laplace_mean - here.u).clip(-reach, reach)
    skews = np.zeros(here.laplace.rank - here.laplace.root.shape[1])
    spread = probes.axes @ here.slopes
    return Mixture(np.ones(1), centre[None], [here.laplace], skews[None], spread[None], here.marginal.natural)


def modes_of(hierarchy: Hierarchy) -> list[MarginalMode]:
    marginal = hierarchy.marginal
    found: list[Conditional] = []
    for start in hierarchy.starts:
        # In a linear model the latent elements have one mode, so the last one is the best start.
        warm = np.where(marginal.is_latent, found[-1].u, start) if found and hierarchy.is_linear else start
        if (conditional := marginal.at(warm)) is not None:
            found.append(conditional)
    modes: list[MarginalMode] = []
    for conditional in sorted(found, key=lambda each: -each.log_density):
        if (not modes or hierarchy.rows < _CHEAP) and (mode := maximise(conditional, known=modes)) is not None:
            modes.append(mode)
    return marginal_modes(marginal, () if modes and hierarchy.is_linear else hierarchy.further_starts(), modes)


def _latent_integrated(
    hierarchy: Hierarchy, mode: MarginalMode, *, is_in_vain: bool, may_give_up: bool
) -> tuple[Probes, Correction] | None:
    here = mode.conditional
    if here.marginal.objective.is_gaussian or is_in_vain:
        return _uncorrected(probe(mode), 0.0)
    has_quadrature = _allows_quadrature(hierarchy, here)
    if has_quadrature and len(here.theta) + len(hierarchy.coefficients) <= _FEW_HYPERPARAMETERS:
        return _by_quadrature(hierarchy, mode) or _uncorrected(probe(mode), math.inf)
    noise = paired_noise(here.laplace.rank, hierarchy.rows)
    at_mode = next_terms(here, noise)
    if has_quadrature and at_mode.error > SMALL:
        return _by_quadrature(hierarchy, mode) or _uncorrected(probe(mode), math.inf)
    if (
        here.node_ladder
        and at_mode.error > SMALL
        and not here.marginal.natural.edge_below[here.marginal.objective.local].any()
    ):
        here = replace(here, marginal=replace(here.marginal, block_nodes=here.node_ladder[1]))
        mode = replace(mode, conditional=here)
    probes = probe(mode)
    shares = uncorrected_shares(here)
    error = share_of_tolerance(mean=shares * at_mode.mean, sd=shares * at_mode.variance / 2)
    if probes is None or (may_give_up and error > ALLOWED):
        return _uncorrected(probes, error)
    correction = laplace_correction(probes, at_mode, noise)
    if has_quadrature and correction.error > SMALL:
        return _by_quadrature(hierarchy, mode) or (probes, correction)
    return probes, correction


def _uncorrected(probes: Probes | None, error: float) -> tuple[Probes, Correction] | None:
    return None if probes is None else (probes, Correction.none(len(probes.axes), error))


def _allows_quadrature(hierarchy: Hierarchy, here: Conditional) -> bool:
    others = here.laplace.root.shape[1]
    return bool(here.node_ladder) and others == len(hierarchy.coefficients) <= _MOST_COEFFICIENTS


def _by_quadrature(hierarchy: Hierarchy, laplace: MarginalMode) -> tuple[Probes, Correction] | None:
    """With the coefficients as hyperparameters too, and the fewest nodes that more would not change."""
    here = laplace.conditional
    ladder = here.node_ladder
    hyper = np.concatenate([here.marginal.hyper, hierarchy.coefficients])
    root = np.vstack([laplace.axes @ here.slopes, here.laplace.join(here.laplace.root.T)])[:, hyper]
    start = replace(here.marginal, hyper=hyper, nodes=ladder[0]).at(here.laplace_mean)
    if start is None:
        return None
    mode = MarginalMode(start, root.T @ root)
    for nodes, finer in pairwise(ladder):
        mode = replace(mode, conditional=mode.conditional.with_nodes(nodes))
        # A rule that is too coarse has a gradient that leads nowhere.
        error = quadrature_error(mode, mode.conditional, finer)
        if error > ALLOWED:
            continue
        found = maximise(mode.conditional, mode.covariance)
        mode = found or mode
        error = quadrature_error(mode, mode.conditional, finer) if found else math.inf
        if error <= SMALL / 2:
            break
    if not is_allowed([error]):
        return None
    probes = probe(mode)
    if probes is None:
        return None
    widest = max(
        (each for pair in probes.pairs for each in pair), key=lambda each: each.laplace.log_volume, default=None
    )
    if widest is not None and hierarchy.rows < _CHEAP:
        # About a quarter of the posterior is like this probe.
        error = max(error, quadrature_error(mode, widest, finer) / 4)
    return _uncorrected(probes, error)


def _frame(hierarchy: Hierarchy, probes: Probes, correction: Correction) -> Frame:
    frame = fewest_axes(probes, correction)
    if hierarchy.has_products and linear_reach(probes.mode, frame.gaussian_axes, 1) < 1:
        return Frame(probes, correction, np.zeros(len(probes.axes), bool))
    return frame


def _is_affordable(hierarchy: Hierarchy, frame: Frame) -> bool:
    """Whether integrating is likely to be verified, and to cost less than the sampler that it would save."""
    mode = frame.probes.mode
    if len(frame.axes) <= LATTICE_AXES:
        return True
    if len(frame.axes) > _MOST_SAMPLED_AXES:
        return False
    # Hundreds of points are needed. On little data each costs a step of 64 chains, or several if not Gaussian.
    return mode.marginal.objective.is_gaussian or (hierarchy.rows > _CHEAP // 5 and mode.marginal.nodes < 15)


def _constraint_error(probes: Probes) -> float:
    """An ordering of latent elements is only checked. To cut a share p off a Gaussian takes about 3p off its sd."""
    here = probes.mode
    natural = here.marginal.natural
    orderings = [
        transform for transform in natural.all_joint if transform not in natural.joint and transform.kind == "ordered"
    ]
    if not orderings:
        return 0.0
    elements = np.concatenate([ordering.elements for ordering in orderings])
    axes = np.linalg.cholesky(probes.covariance).T @ probes.axes
    root = np.linalg.qr(np.vstack([axes @ here.slopes, here.laplace.join(here.laplace.root.T)])[:, elements]).R
    draws = here.u[elements] + np.random.default_rng(0).standard_normal((_CONSTRAINT_DRAWS, len(root))) @ root
    is_inside = ((draws > natural.lower[elements]) & (draws < natural.upper[elements])).all(axis=1)
    for ordering in orderings:
        is_inside &= ordering.within(elements).contains(draws)
    return share_of_tolerance(sd=3 * (1 - is_inside.mean()))
