"""Choose how to integrate the latent elements out: the cheapest way whose estimated error is small.

Gaussian         exact
Laplace          with the next term of its series added to the marginal, and the one after taken as the error
  with blocks    the same, but quadrature integrates each eliminated block, given the other latent elements
quadrature       if only one factor's effects and a few coefficients are latent; those become hyperparameters
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from quappy.inference.nested.conditional_error import (
    Correction,
    laplace_correction,
    next_terms,
    paired_noise,
    quadrature_error,
    uncorrected_shares,
)
from quappy.inference.nested.frame import fewest_axes
from quappy.inference.nested.hierarchical_problem import Hierarchy
from quappy.inference.nested.integration import LATTICE_AXES
from quappy.inference.nested.marginal_mode import MarginalMode, maximise
from quappy.inference.nested.probes import Probes, probe
from quappy.inference.nested.tolerance import ALLOWED, SMALL, share_of_tolerance

_MOST_COEFFICIENTS = 24
# If the correction moves θ's mode by more sds than this, everything is measured again there.
_SHORT_DRIFT = 0.5
_MOST_RECENTRINGS = 4

Integrated = tuple[Probes, Correction]


def integrate_latent(hierarchy: Hierarchy, mode: MarginalMode, *, may_give_up: bool) -> Integrated | None:
    """None if the latent elements have no mode at some θ near this one."""
    here = mode.conditional
    if here.marginal.objective.is_gaussian:
        return uncorrected(probe(mode), 0.0)
    others = here.laplace.root.shape[1]
    if not (here.node_ladder and others == len(hierarchy.coefficients) <= _MOST_COEFFICIENTS):
        return _without_quadrature(hierarchy, mode, ALLOWED if may_give_up else math.inf)
    # With so few hyperparameters, quadrature is as cheap as checking Laplace's method.
    if len(here.theta) + others <= LATTICE_AXES:
        return _by_quadrature(hierarchy, mode) or uncorrected(probe(mode), math.inf)
    laplace = _by_laplace(hierarchy, mode, SMALL) or uncorrected(probe(mode), math.inf)
    if laplace is None or laplace[1].error <= SMALL:
        return laplace
    if may_give_up and hierarchy.is_small and len(fewest_axes(*laplace).axes) > LATTICE_AXES:
        return laplace
    return _by_quadrature(hierarchy, mode) or laplace


def uncorrected(probes: Probes | None, error: float) -> Integrated | None:
    return None if probes is None else (probes, Correction.none(len(probes.axes), error))


def _without_quadrature(hierarchy: Hierarchy, mode: MarginalMode, limit: float) -> Integrated | None:
    here = mode.conditional
    marginal = here.marginal
    if here.node_ladder and not marginal.natural.edge_below[marginal.objective.local].any():
        plain = _by_laplace(hierarchy, mode, SMALL)
        if plain is not None and plain[1].error <= SMALL:
            return plain
        mode = replace(mode, conditional=replace(here, marginal=replace(marginal, block_nodes=here.node_ladder[1])))
    return _by_laplace(hierarchy, mode, limit) or uncorrected(probe(mode), math.inf)


def _by_laplace(hierarchy: Hierarchy, mode: MarginalMode, limit: float) -> Integrated | None:
    """None if the error at the mode is already over `limit`."""
    found = None
    for _ in range(_MOST_RECENTRINGS):
        here = mode.conditional
        noise = paired_noise(here.laplace.rank, hierarchy.rows)
        at_mode = next_terms(here, noise)
        shares = uncorrected_shares(here)
        error = share_of_tolerance(mean=shares * at_mode.mean, sd=shares * at_mode.variance / 2)
        probes = probe(mode) if error <= limit else None
        if probes is None:
            return None if error > limit else found
        correction = laplace_correction(probes, at_mode, noise)
        found = probes, correction
        step, length = probes.drift(correction.tilt)
        # Under a tight limit there is a better method to turn to.
        is_final = length < _SHORT_DRIFT or limit <= SMALL < correction.error
        there = None if is_final else here.moved(step @ probes.axes)
        if there is None:
            break
        mode = MarginalMode(there, probes.axes.T @ probes.covariance @ probes.axes)
    return found


def _by_quadrature(hierarchy: Hierarchy, laplace: MarginalMode) -> Integrated | None:
    """With the fewest nodes that more would not change. None if there are never enough."""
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
        error = quadrature_error(mode, mode.conditional, finer)
        # A rule that is too coarse has a gradient that leads nowhere.
        if error > ALLOWED:
            continue
        found = maximise(mode.conditional, mode.covariance)
        if found is None:
            error = math.inf
        elif found.conditional is not mode.conditional:
            mode = found
            error = quadrature_error(mode, mode.conditional, finer)
        if error <= SMALL / 2:
            break
    probes = probe(mode) if error <= ALLOWED else None
    if probes is not None and probes.pairs and hierarchy.is_small:
        widest = max((each for pair in probes.pairs for each in pair), key=lambda each: each.laplace.log_volume)
        # About a quarter of the posterior is like this probe.
        error = max(error, quadrature_error(mode, widest, finer) / 4)
    return uncorrected(probes, error)
