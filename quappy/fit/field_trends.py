"""The trend of a second-order walk has a flat prior, so the data must say what it is."""

import numpy as np

from quappy.distributions.continuous import FLAT
from quappy.errors import FitError, listing
from quappy.inference.nested.hierarchical_problem import Hierarchy
from quappy.model.fields import structured
from quappy.model.model import Model
from quappy.structures.intrinsic import Walk

_ROUNDING = 1e-12  # A curvature that is a smaller share of its diagonal's cannot be told from 0.
_MOST_CELLS = 2**24


def refuse_free_trends(model: Model, hierarchy: Hierarchy) -> None:
    """In a linear model, a direction with no curvature at one point has none anywhere."""
    layout, marginal = model.layout, hierarchy.marginal
    walks = [prior.names[0] for prior, structure in structured(model.spec.priors) if structure.order > 1]
    if not walks or not hierarchy.is_linear:
        return
    flat = layout.mask(prior.names[0] for prior in model.spec.priors if prior.family is FLAT) & marginal.is_latent
    count = flat.sum() + sum(layout[name].size // layout[name].shape[-1] for name in walks)
    if count * max(layout.size, hierarchy.rows) > _MOST_CELLS:
        return
    directions = [np.arange(layout.size) == np.flatnonzero(flat)[:, None]]
    for name in walks:
        walk = model.learned.fields[name].field
        assert isinstance(walk, Walk)
        trends = np.zeros((walk.sums.max() + 1, layout.size))
        trends[walk.sums, layout[name].elements] = walk.centred_times[:, 0]
        directions.append(trends)
    basis = np.vstack(directions)
    expansion = marginal.objective.hessian(marginal.constraints.constrain(hierarchy.starts[0]))
    if not expansion.is_finite or expansion.curvature.along is None:
        return
    basis /= np.sqrt(np.square(basis) @ np.abs(expansion.curvature.diagonal()) + 1e-300)[:, None]
    values, vectors = np.linalg.eigh(expansion.curvature.along(basis))
    shares = np.square(vectors[:, np.abs(values) < _ROUNDING]).sum(axis=1)
    is_free = basis[shares > np.sqrt(_ROUNDING)].any(axis=0)
    if free := [name for name in walks if is_free[layout[name].elements].any()]:
        raise FitError(
            f"The trend of {listing(free)} has a flat prior, and the data does not identify it.",
            remedy="Only one term in a predictor can have a free trend. Use order=1, or leave the other term out.",
        )
