"""From the points of a rule to a smooth mixture with the same means and variances.

Each point θ_j becomes a Gaussian with w² times θ's covariance, centred at mean + sqrt(1 - w²) (θ_j - mean), as in
Liu and West's kernel shrinkage. The latent elements follow θ linearly over that short way.
"""

import numpy as np

from quappy.approximations.mixture import Mixture
from quappy.arrays import Array
from quappy.inference.nested.integration import Rule
from quappy.inference.nested.marginal import Conditional

_WIDTHS = (0.25, 0.35, 0.4, 0.5)  # w for 1, 2, 3 and more axes: enough to fill the gaps between points.
_SHRINKINGS = 3
_TRIAL_DRAWS = 8
_OFF_THE_CURVE = 0.1  # In nats. If one group has all of that fall, its product is off by under half an sd.
_MOST_HALVINGS = 10


def smoothed(rule: Rule, *, has_products: bool) -> Mixture:
    """For a scale, it keeps the mean and variance of the scale itself, whose logarithm has a long tail toward 0."""
    mode = rule.frame.probes.mode
    marginal = mode.marginal
    weights = rule.weights
    is_log = np.isin(marginal.hyper, marginal.constraints.half)
    thetas = rule.means[:, marginal.hyper]
    offsets = thetas - weights @ thetas

    def log_mean_exp(values: Array) -> Array:
        return np.where(is_log, np.logaddexp.reduce(values + np.log(weights)[:, None]), 0)

    def as_lognormal(values: Array) -> Array:
        """A lognormal has log(E[x²] / E[x]²) as the variance of its logarithm."""
        return np.maximum(log_mean_exp(2 * values) - 2 * log_mean_exp(values), 0)

    axes = np.linalg.qr(offsets * np.sqrt(weights)[:, None]).R
    log_variances = as_lognormal(offsets)
    axes = axes * np.where(is_log, np.sqrt(np.fmin(log_variances / np.square(axes).sum(axis=0), 1)), 1)
    width = _WIDTHS[min(len(rule.frame.axes), len(_WIDTHS)) - 1]
    if has_products:
        width = linear_reach(mode, axes, width)
    moved = np.sqrt(1 - width**2) * offsets
    # A skewed logarithm must shrink by more, to leave room for the kernel's share of the variance.
    for _ in range(_SHRINKINGS):
        moved *= np.sqrt(np.fmin((1 - width**2) * log_variances / as_lognormal(moved), 1))
    moved += log_mean_exp(offsets) - log_mean_exp(moved) - np.where(is_log, np.square(width * axes).sum(axis=0) / 2, 0)

    slopes = np.array([point.slopes for point in rule.points])
    root = np.linalg.qr(np.vstack([width * axes, rule.frame.gaussian_axes])).R
    return Mixture(
        weights=weights,
        centres=rule.means + np.einsum("jd,jdp->jp", moved - offsets, slopes),
        factors=[point.factor for point in rule.points],
        skews=np.array([point.skews for point in rule.points]),
        spreads=root @ slopes,
        constraints=marginal.natural,
    )


def linear_reach(mode: Conditional, axes: Array, width: float) -> float:
    """The largest share of `axes`, up to `width`, over which the latent elements can follow θ linearly.

    Data that fixes z times sigma puts z on a hyperbola. A straight line leaves it, and the density then falls by more
    than the width²/2 for each axis that θ's own spread explains.
    """
    rng = np.random.default_rng(0)
    log_density = mode.marginal.unconstrained.log_density
    draws = mode.u + mode.laplace.unwhiten(rng.standard_normal((_TRIAL_DRAWS, mode.laplace.rank)))
    moves = rng.choice([-1.0, 1.0], (_TRIAL_DRAWS, len(axes))) @ axes @ mode.slopes
    before = log_density(draws)
    for _ in range(_MOST_HALVINGS):
        falls = before - (log_density(draws + width * moves) + log_density(draws - width * moves)) / 2
        if np.median(np.nan_to_num(falls)) < _OFF_THE_CURVE + 2 * len(axes) * width**2:
            break
        width /= 2
    return width
