"""Importance sampling of a multilevel posterior, with the nested approximation as the proposal."""

import math
from dataclasses import replace

import numpy as np

from quappy.approximations.mixture import Mixture
from quappy.inference.importance import pareto
from quappy.inference.importance.sampler import Proposal, WeightedDraws, weighted
from quappy.inference.nested.approximate import Hierarchy
from quappy.inference.nested.marginal import Marginal
from quappy.inference.nested.marginal_mode import Tick
from quappy.transforms.constraints import Constraints

_CELLS = 2**24


def reweighted(hierarchy: Hierarchy, mixture: Mixture, coordinates: Constraints, tick: Tick) -> WeightedDraws:
    """Draw the outer elements from a t, and the latent ones from their bell curve given each of those."""
    outer, centre = hierarchy.outer, mixture.weights @ mixture.centres
    marginal, rng = (
        Marginal(hierarchy.objective, hierarchy.constraints, outer, hierarchy.logs),
        np.random.default_rng(0),
    )
    root = (
        np.linalg.cholesky(np.atleast_2d(np.cov(mixture.outer_draws(rng, 4000, outer).T))) if len(outer) else np.eye(0)
    )
    proposal, middle = Proposal(centre[outer], root, max(5.0, 1.5 * len(outer))), marginal.at(centre)
    total = int(np.clip(_CELLS // max(hierarchy.constraints.size, hierarchy.rows // 8), 256, 8192))
    thetas = proposal.points(min(1 << (total // 2).bit_length() - 1, 512))
    points, log_weights = [], []
    for theta, log_density in zip(thetas, proposal.log_density(thetas), strict=True):
        tick()
        if (conditional := middle.moved(theta - middle.theta, tolerance=1e-2)) is None:
            continue
        mean, factor = conditional.moments
        noise = rng.standard_normal((total // len(thetas), factor.rank))
        points.append(mean + factor.unwhiten(noise))
        latent = -0.5 * (np.square(noise).sum(axis=1) + factor.rank * math.log(math.tau)) - factor.log_volume
        log_weights.append(marginal.unconstrained.log_density(points[-1]) - latent - log_density)
    weighted_draws = weighted(np.concatenate(points), np.concatenate(log_weights))
    # Points that share their outer elements are not independent, so their tail is judged by their sums.
    by_theta = weighted_draws.weights.reshape(len(points), -1).sum(axis=1)
    ess = min(weighted_draws.ess, float(len(noise) / np.square(by_theta).sum()))
    k = pareto.smooth(np.logaddexp.reduce(log_weights, axis=1))[1]
    return replace(weighted_draws, k=k, ess=ess).constrained(coordinates)
