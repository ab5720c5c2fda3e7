"""Posterior means and sds in up to three dimensions, by the trapezoid rule. It owes nothing to quappy.

The nodes are sinh(t) for evenly spaced t, in coordinates whitened by the previous pass. They are dense in the bulk
and reach far into the tails, and on a smooth density the error falls exponentially with their number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, softmax

LogDensity = Callable[..., np.ndarray]
"""Takes a column of values for each parameter, and returns a value for each row."""

NODES = {1: 2001, 2: 161, 3: 37}
SCOUTING_PASSES = 8
SETTLED = 0.005


@dataclass(frozen=True)
class Support:
    """A map from the real line, and the log of its slope."""

    value: Callable[[np.ndarray], np.ndarray]
    log_slope: Callable[[np.ndarray], np.ndarray]


REAL = Support(lambda u: u, np.zeros_like)
POSITIVE = Support(np.exp, lambda u: u)
UNIT = Support(expit, lambda u: log_expit(u) + log_expit(-u))


def exact_moments(log_density: LogDensity, supports: Sequence[Support]) -> tuple[np.ndarray, np.ndarray] | None:
    """The means and sds, or None if a finer and wider rule changes them."""
    size = len(supports)
    centre, covariance = np.zeros(size), 4 * np.eye(size)

    def weigh(nodes: int, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        t = np.stack(np.meshgrid(*[np.linspace(-reach, reach, nodes)] * size)).reshape(size, -1)
        u = centre[:, None] + np.linalg.cholesky(covariance) @ np.sinh(t)
        with np.errstate(all="ignore"):
            values = np.array([support.value(row) for support, row in zip(supports, u, strict=True)])
            log_slope = sum(support.log_slope(row) for support, row in zip(supports, u, strict=True))
            log_weight = log_density(*values[:, :, None]) + log_slope + np.log(np.cosh(t)).sum(axis=0)
        weight = softmax(np.where(np.isfinite(log_weight), log_weight, -np.inf))
        return u[:, weight > 0], values[:, weight > 0], weight[weight > 0]

    for _ in range(SCOUTING_PASSES):
        u, _, weight = weigh(NODES[size] // 2, reach=2.5)
        # A share of the old covariance keeps the next pass wide enough if one node took all the weight.
        centre, spread = _moments(u, weight)
        covariance = spread + 0.02 * covariance

    def summarise(nodes: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
        mean, spread = _moments(*weigh(nodes, reach)[1:])
        return mean, np.sqrt(np.diag(spread))

    rough, (mean, sd) = summarise(NODES[size], reach=3.3), summarise(NODES[size] * 3 // 2, reach=3.8)
    return (mean, sd) if np.all(np.abs(np.subtract(rough, (mean, sd))) < SETTLED * sd) else None


def _moments(points: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = points @ weight
    centred = points - mean[:, None]
    return mean, (centred * weight) @ centred.T
