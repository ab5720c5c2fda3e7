"""Nested Laplace approximation, with an estimate of the error of each step.

1. Find the mode of the hyperparameters' marginal density, from several starts.
2. Integrate the latent elements out: exactly if they are Gaussian, else by quadrature or by Laplace's method.
3. Integrate over the hyperparameters: with points along the skewed axes, and as a Gaussian along the others.
"""

import math
import operator
from dataclasses import dataclass

import numpy as np

from quappy.approximations.mixture import Mixture
from quappy.arrays import Array
from quappy.inference.nested.conditional_error import Correction, far_error
from quappy.inference.nested.frame import Frame, fewest_axes
from quappy.inference.nested.hierarchical_problem import Hierarchy
from quappy.inference.nested.integration import LATTICE_AXES, integrate
from quappy.inference.nested.latent import integrate_latent, uncorrected
from quappy.inference.nested.marginal import Conditional
from quappy.inference.nested.marginal_mode import MarginalMode, marginal_modes, maximise, ranked
from quappy.inference.nested.probes import Probes, probe
from quappy.inference.nested.smoothing import linear_reach, smoothed
from quappy.inference.nested.tolerance import SMALL, is_allowed, share_of_tolerance
from quappy.transforms.ordered import Ordered

MOST_SEARCHED = 30
"""The most hyperparameters whose modes are worth finding for a sampler."""

_MOST_HYPERPARAMETERS = 100  # Each costs some five inner fits. Beyond this, sampling is quicker.
_MOST_SAMPLED_AXES = 12  # Importance weights along more skewed axes than this are too uneven.
_POINTS_ALONG_AN_AXIS = 6
_SAMPLER_PASSES = 12_000  # About how often the sampler's chains visit each row of an easy model.
_RIVAL = 8.0  # Nats. A mode with e⁻⁸ of the mass, 30 sds away, still adds 15% to an sd.
_CONSTRAINT_DRAWS = 1000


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
        total += sum(factor.log_volume for factor in mixture.factors)
        return math.isfinite(total + mixture.skews.sum() + np.log(variances).sum())


@dataclass(frozen=True)
class _Plan:
    """What is known before any integration points are spent."""

    mode: MarginalMode
    frame: Frame
    errors: dict[str, float]


def nest(hierarchy: Hierarchy, *, verify: bool) -> Nested | None:
    """None if there is no mode. When it is to `verify` and cannot, it stops early, with a sketch to start from."""
    if verify and len(hierarchy.marginal.hyper) > _MOST_HYPERPARAMETERS:
        return None
    plan = _best_plan(hierarchy, verify=verify)
    if plan is None:
        return None
    frame = plan.frame
    probes = frame.probes
    mode = hierarchy.marginal.natural.constrain(probes.mode.u)
    if verify and not is_allowed(plan.errors.values()):
        log_evidence = plan.mode.log_mass + len(plan.mode.covariance) / 2 * math.log(math.tau)
        return Nested(_sketch(probes), mode, log_evidence, plan.errors)
    rule = integrate(frame, may_give_up=verify)
    if rule.detour_error > SMALL:
        frame = Frame(probes, frame.correction, np.zeros(len(probes.axes), bool))
        if not verify or _is_affordable(hierarchy, frame):
            rule = integrate(frame, may_give_up=verify)
    if not rule.points:
        return None
    errors = plan.errors | {"Gaussian axes": max(rule.frame.error, rule.detour_error), "points": rule.error}
    mixture = smoothed(rule, has_products=hierarchy.has_products)
    if not hierarchy.is_linear:
        # Where the latent curvature all but vanishes, a Gaussian is far too wide, and one point can decide an sd.
        errors["stray points"] = share_of_tolerance(sd=mixture.largest_stray_share(hierarchy.marginal.is_latent) / 2)
    return Nested(mixture, mode, rule.log_total + rule.frame.log_volume, errors)


def _best_plan(hierarchy: Hierarchy, *, verify: bool) -> _Plan | None:
    """A small model that fails at its first mode is left to the sampler, which has a search of its own."""
    conditionals = _at_first_starts(hierarchy)
    has_start = bool(conditionals)
    modes = _first_modes(hierarchy, conditionals)
    del conditionals  # Each holds a curvature.
    plan = None
    if verify and hierarchy.is_small and has_start:
        plan = _plan(hierarchy, modes, verify=True)
        if plan is None or not is_allowed(plan.errors.values()):
            return plan
    further = _with_further_modes(hierarchy, modes)
    is_same = len(further) == len(modes) and all(map(operator.is_, further, modes))
    return plan if plan is not None and is_same else _plan(hierarchy, further, verify=verify)


def _plan(hierarchy: Hierarchy, modes: list[MarginalMode], *, verify: bool) -> _Plan | None:
    if not modes:
        return None
    best = modes[0]
    has_rival = len(modes) > 1 and modes[1].log_mass > best.log_mass - _RIVAL
    found = (
        uncorrected(probe(best), 0.0) if verify and has_rival else integrate_latent(hierarchy, best, may_give_up=verify)
    )
    if found is None:
        return None
    probes, correction = found
    frame = _frame(hierarchy, probes, correction)
    within_groups = 0.0 if hierarchy.is_linear else far_error(probes.mode)
    errors = {
        "other modes": math.inf if has_rival else within_groups,
        "latent elements": correction.error,
        "constraints": _constraint_error(probes),
        "points": math.inf if verify and not _is_affordable(hierarchy, frame) else 0.0,
    }
    return _Plan(best, frame, errors)


def _sketch(probes: Probes) -> Mixture:
    """One Gaussian at the mode. The step from there to the mean is in doubt, so it is kept within a few sds."""
    here = probes.mode
    reach = np.where(here.marginal.natural.edge_below, 1, 3) * np.sqrt(probes.variances)
    centre = here.u + np.nan_to_num(here.laplace_mean - here.u).clip(-reach, reach)
    skews = np.zeros(here.laplace.rank - here.laplace.root.shape[1])
    spread = probes.axes @ here.slopes
    return Mixture(np.ones(1), centre[None], [here.laplace], skews[None], spread[None], here.marginal.natural)


def modes_of(hierarchy: Hierarchy) -> list[MarginalMode]:
    """The heaviest first."""
    return _with_further_modes(hierarchy, first_modes_of(hierarchy))


def first_modes_of(hierarchy: Hierarchy) -> list[MarginalMode]:
    return _first_modes(hierarchy, _at_first_starts(hierarchy))


def _at_first_starts(hierarchy: Hierarchy) -> list[Conditional]:
    marginal = hierarchy.marginal
    found: list[Conditional] = []
    for start in hierarchy.starts:
        # In a linear model the latent elements have one mode, so the last one is the best start.
        warm = np.where(marginal.is_latent, found[-1].u, start) if found and hierarchy.is_linear else start
        if (conditional := marginal.at(warm)) is not None:
            found.append(conditional)
    return sorted(found, key=lambda each: -each.log_density)


def _first_modes(hierarchy: Hierarchy, conditionals: list[Conditional]) -> list[MarginalMode]:
    modes: list[MarginalMode] = []
    for conditional in conditionals:
        if (not modes or hierarchy.is_small) and (mode := maximise(conditional, known=modes)) is not None:
            modes.append(mode)
    return ranked(modes)


def _with_further_modes(hierarchy: Hierarchy, modes: list[MarginalMode]) -> list[MarginalMode]:
    if modes and hierarchy.is_linear:
        return modes
    modes = marginal_modes(hierarchy.marginal, hierarchy.further_starts(), modes)
    if not modes:
        return modes
    # A product is the same with the signs of both factors changed.
    best = modes[0].conditional
    flipped = np.where(hierarchy.marginal.natural.edge_below, best.u, -best.u)
    return marginal_modes(hierarchy.marginal, [flipped], modes)


def _frame(hierarchy: Hierarchy, probes: Probes, correction: Correction) -> Frame:
    frame = fewest_axes(probes, correction)
    if hierarchy.has_products and linear_reach(probes.mode, frame.gaussian_axes, 1) < 1:
        return Frame(probes, correction, np.zeros(len(probes.axes), bool))
    return frame


def _is_affordable(hierarchy: Hierarchy, frame: Frame) -> bool:
    """Whether integrating is likely to be verified, and to cost less than the sampler that it would save."""
    marginal = frame.probes.mode.marginal
    axes = len(frame.axes)
    if axes > LATTICE_AXES:
        # Hundreds of points are needed, and each costs several steps of the sampler unless the model is Gaussian.
        return axes <= _MOST_SAMPLED_AXES and (marginal.objective.is_gaussian or not hierarchy.is_small)
    local = marginal.objective.local
    passes = _POINTS_ALONG_AN_AXIS**axes * (
        marginal.nodes ** local.shape[1] if marginal.nodes and local is not None else 1
    )
    return passes <= _SAMPLER_PASSES or not hierarchy.is_small


def _constraint_error(probes: Probes) -> float:
    """An ordering of latent elements is only checked. To cut a share p off a Gaussian takes about 3p off its sd."""
    here = probes.mode
    natural = here.marginal.natural
    orderings = [
        transform
        for transform in natural.all_joint
        if transform not in natural.joint and isinstance(transform, Ordered)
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
