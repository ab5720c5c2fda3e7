"""Draws from a normal distribution that is cut by so many bounds that rejection would never finish."""

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints
from quappy.transforms.ordered import Ordered

_SWEEPS = 12


def expected_violations(centre: Array, factor: Cholesky, constraints: Constraints) -> float:
    """How many bounds and orderings an uncut draw breaks, on average."""
    at = constraints.bounded
    sd = np.sqrt(factor.variances[at])
    total = (
        special.ndtr((constraints.lower[at] - centre[at]) / sd).sum()
        + special.ndtr((centre[at] - constraints.upper[at]) / sd).sum()
    )
    for transform in constraints.all_joint:
        if isinstance(transform, Ordered):
            rows = factor.root[_places(factor, transform.elements)]
            total += special.ndtr(
                -np.diff(centre[transform.elements]) / np.linalg.norm(np.diff(rows, axis=0), axis=1)
            ).sum()
    return float(total)


def cut_draws(rng: np.random.Generator, count: int, centre: Array, factor: Cholesky, constraints: Constraints) -> Array:
    """Gibbs sampling of the dense elements, then of each eliminated block given those."""
    e = factor.elimination
    rest = np.arange(len(centre)) if e is None else e.rest
    values = centre[rest] + rng.standard_normal((count, len(rest))) @ factor.root.T
    neighbours = np.full((2, len(rest)), -1)
    for transform in constraints.all_joint:
        if isinstance(transform, Ordered):
            places = _places(factor, transform.elements)
            values[:, places] = np.sort(values[:, places])
            neighbours[0, places[1:]], neighbours[1, places[:-1]] = places[:-1], places[1:]
    if np.isin(rest, constraints.bounded).any() or constraints.all_joint:
        _gibbs(rng, values[:, None], centre[rest], factor.root[None], constraints, rest[None], neighbours)
    draws = centre + factor.join(values - centre[rest])
    if e is not None:
        means = draws[:, e.local]
        local = means + np.einsum("gij,sgj->sgi", e.block_roots, rng.standard_normal(means.shape))
        _gibbs(rng, local, means, e.block_roots, constraints, e.local, np.full((2, e.local.shape[1]), -1))
        draws[:, e.local] = local
    return draws


def _places(factor: Cholesky, elements: Array) -> Array:
    return elements if factor.elimination is None else np.searchsorted(factor.elimination.rest, elements)


def _gibbs(
    rng: np.random.Generator,
    values: Array,
    means: Array,
    roots: Array,
    constraints: Constraints,
    elements: Array,
    neighbours: Array,
) -> None:
    """Update `values` (draws x blocks x width) in place.

    Only constrained coordinates are sampled, from their marginal. The others follow by regression, since
    sampling those one at a time would mix slowly wherever they are strongly correlated.
    """
    lower, upper = constraints.lower[elements], constraints.upper[elements]
    cut = np.flatnonzero((np.isfinite(lower) | np.isfinite(upper)).any(axis=0) | (neighbours >= 0).any(axis=0))
    covariance = roots @ roots[:, cut].swapaxes(1, 2)
    precision = np.linalg.inv(covariance[:, cut])
    before = values.copy()
    centred = np.ascontiguousarray((values - means)[..., cut])
    means = np.broadcast_to(means, values.shape)
    for _ in range(_SWEEPS if len(cut) > 1 else 1):
        for i, column in enumerate(cut):
            low, high = lower[:, column], upper[:, column]
            below, above = neighbours[:, column]
            low = low if below < 0 else np.maximum(low, values[..., below])
            high = high if above < 0 else np.minimum(high, values[..., above])
            variance = 1 / precision[:, i, i]
            mean = values[..., column] - np.einsum("sgj,gj->sg", centred, precision[:, i]) * variance
            values[..., column] = _truncated_normal(rng, mean, np.sqrt(variance), low, high)
            centred[..., i] = values[..., column] - means[..., column]
    cut_values = values[..., cut]
    values[...] = before + np.einsum(
        "gij,sgj->sgi", covariance @ precision, cut_values - before[..., cut], optimize=True
    )
    values[..., cut] = cut_values


def _truncated_normal(rng: np.random.Generator, mean: Array, sd: Array, lower: Array, upper: Array) -> Array:
    low, high = (lower - mean) / sd, (upper - mean) / sd
    # Mirrored into the lower tail, where the distribution function keeps its digits.
    mirrored = low > 0
    low, high = np.where(mirrored, -high, low), np.where(mirrored, -low, high)
    log_high, share = special.log_ndtr(high), rng.random(mean.shape)
    z = special.ndtri_exp(log_high + np.log1p(share * np.expm1(special.log_ndtr(low) - log_high)))
    return np.clip(mean + sd * np.where(mirrored, -z, z), np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf))
