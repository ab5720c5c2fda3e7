"""A start for the scales of a long random walk, whose outcome spreads far more than its steps or its noise.

With noise of sd s, and shocks of sd tau, the outcome's differences at a lag of m steps have the variance

    order 1:  2 s² + m tau²
    order 2:  6 s² + (2m³ + m)/3 tau²

Two lags give both.
"""

from collections.abc import Sequence

import numpy as np

from quappy.arrays import Array
from quappy.distributions.continuous import NORMAL
from quappy.graph.node import AFFINE
from quappy.language.leaves import Element, parameters_in
from quappy.model.model import Model
from quappy.starts.residuals import Residuals
from quappy.structures.intrinsic import Walk

_LONG = 500  # In steps. A shorter walk is quickly fitted from anywhere, and its variances are noisy.
_LEAST_NOISE = 0.01  # The share of the variance at a lag of 1 that is left to the noise.


def with_steps(model: Model, point: Array, residuals: Sequence[Residuals]) -> Array:
    """`point`, with the scales of each long walk in the mean of a normal outcome, and of that outcome."""
    point = point.copy()
    for each in residuals:
        likelihood = each.density
        mean = likelihood.argument_nodes[0]
        if likelihood.family is not NORMAL or mean.degree > AFFINE:
            continue
        reader = model.reader_of(likelihood)
        for leaf in parameters_in([mean]):
            bound = model.learned.fields.get(leaf.name)
            if not (bound and isinstance(bound.field, Walk) and bound.length >= _LONG):
                continue
            if not isinstance(leaf, Element) or reader.position(leaf) is not None:
                continue
            gather = reader.gather(leaf)
            outcomes = np.full(bound.parameter.size, np.nan)
            outcomes[gather.elements[gather.codes] - bound.parameter.start] = reader.value(likelihood.nodes[0])
            times = bound.field.sites[: bound.length, 1]
            series = outcomes.reshape(-1, bound.length)[:, np.argsort(times)]
            if (scales := variogram_scales(series, bound.field.order, np.ptp(times) / (len(times) - 1))) is not None:
                each.set_scale(point, scales[0], model.constraints)
                _set_shocks(model, leaf.name, point, scales[1])
    return point


def variogram_scales(series: Array, order: int, gap: float) -> tuple[float, float] | None:
    """s and tau, from series x times with NaN where unseen. None if the walk never rises above the noise."""

    def variance(lag: int) -> float:
        differences = series
        for _ in range(order):
            differences = differences[:, lag:] - differences[:, :-lag]
        differences = differences[np.isfinite(differences)]
        return float(differences.var()) if len(differences) else np.nan

    def shocks(lag: int) -> float:
        steps = lag * gap
        return steps if order == 1 else (2 * steps**3 + steps) / 3

    first = variance(1)
    lag = 2
    while 4 * lag < series.shape[1]:
        if (later := variance(lag)) > 2 * first > 0:
            tau_squared = (later - first) / (shocks(lag) - shocks(1))
            noise = max(first - shocks(1) * tau_squared, _LEAST_NOISE * first)
            return np.sqrt(noise / (2 if order == 1 else 6)), np.sqrt(tau_squared)
        lag *= 2
    return None


def _set_shocks(model: Model, name: str, point: Array, tau: float) -> None:
    """If they are a parameter, and it may have that value."""
    (scale,) = next(prior for prior in model.spec.priors if name in prior.names).argument_nodes
    if isinstance(scale.value, Element):
        elements = model.layout[scale.value.name].elements
        is_allowed = (tau > model.constraints.lower[elements]) & (tau < model.constraints.upper[elements])
        point[elements[is_allowed]] = tau
