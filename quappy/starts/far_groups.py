"""A start for a group that lies far from the others, under a likelihood with heavy tails.

A search from the middle takes all its rows for outliers, and stays there, however much better its own effect fits.
"""

from collections.abc import Sequence

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Indexed, sum_by
from quappy.density.row_term import RowTerm
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.starts.residuals import Residuals, intercepts_of, with_scales_fitted

_FAR = 8.0  # In median absolute residuals, which is over five sds of a normal.


def has_heavy_tails(likelihood: Density) -> bool:
    return not likelihood.family.plain.log_concave and Residuals.apply_to(likelihood)


def at_far_groups(model: Model, terms: Sequence[RowTerm], centre: Array) -> list[Array]:
    """One point with each effect at its rows' mean, or none if no group is far."""
    point, found = centre.copy(), []
    for density, term in zip(model.spec.likelihoods, terms, strict=True):
        if has_heavy_tails(density):
            residuals = Residuals(density, term, rows=term.size)
            if _fit_effects(point, residuals):
                found.append(residuals)
    point = with_scales_fitted(point, found, model.constraints)
    return [point] if found and model.constraints.contains(point) else []


def _fit_effects(point: Array, residuals: Residuals) -> bool:
    """One sweep of backfitting, in place. Returns whether some group is far."""
    location = residuals.skeleton[1 + residuals.density.family.main]
    if location.op != "leaf" or not location.degree:
        return False
    design, is_far = residuals.term.designs[location.value[1]], False
    if (intercepts := intercepts_of(design)) is not None:
        point[intercepts] += np.median(residuals.target - design.value(point))
    for part in design.parts:
        if isinstance(part, Indexed) and part.codes is not None:
            left, count = residuals.target - design.value(point), len(part.elements)
            squares = sum_by(part.codes, part.scaled(part.scaled(np.ones(len(left)))), count)
            point[part.elements] += np.nan_to_num(part.pull(left) / squares)
            moves = left - (residuals.target - design.value(point))
            is_far |= bool(np.abs(moves).max() > _FAR * np.median(np.abs(left)))
    return is_far
