"""Where a scale's posterior runs on toward 0, while other hyperparameters take over its variance.

The marginal density is nearly Gaussian in the variances. So as a log scale moves by δ, the others follow it as if it
had moved by (exp(2δ) - 1)/2, which levels off. A proposal that is fitted at the mode runs straight on, and misses that.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.frame import Frame
from quappy.inference.nested.marginal import Conditional

_STRETCHES = ((-0.7, 0.3), (-1.7, 0.7))  # Of a tail: the δ of its middle, and its sd.
_OUT_OF_REACH = 6.0  # In sds of the variance.
_SETTLING_STEPS = 6
_SETTLED = 0.1  # In nats.
_NOTABLE = 0.03  # The share of the scale's variance that a stretch may hold unseen.


@dataclass(frozen=True)
class Tail:
    """A stretch of one, in the coordinates of `Frame.axes`."""

    centre: Array
    root: Array
    log_height: float
    """Of the density there, above the mode's."""


def scale_tails(frame: Frame) -> Iterator[Tail]:
    mode = frame.probes.mode
    axes = np.vstack([frame.axes, frame.gaussian_axes])
    covariance = axes.T @ axes
    to_frame = np.linalg.inv(axes)[:, : len(frame.axes)]
    at_mode = frame.integrand(mode)[0]
    constraints = mode.marginal.constraints
    is_scale = np.isin(mode.marginal.hyper, np.append(constraints.half, constraints.between))
    for scale in np.flatnonzero(is_scale):
        sd = math.sqrt(covariance[scale, scale])
        own = np.arange(len(axes)) == scale
        slopes = covariance[scale] / sd**2
        given = covariance - np.outer(slopes, slopes) * sd**2
        best, before = mode, 0.0
        for move, width in _STRETCHES:
            followed = math.expm1(2 * move) / 2
            step = slopes * (followed - before)
            # A scale that takes over does so in its own variance.
            step = np.where(is_scale & (step > 0), np.log1p(2 * np.abs(step)) / 2, step)
            step[scale] = mode.theta[scale] + move - best.theta[scale]
            if -followed > _OUT_OF_REACH * sd or (guess := best.moved(step)) is None:
                break
            best, before = _settled(guess, given), followed
            log_height = frame.integrand(best)[0] - at_mode
            if log_height + math.log(width / sd * (math.expm1(move) / sd) ** 2) < math.log(_NOTABLE):
                break
            along = width * np.where(own, 1, slopes * math.exp(2 * move))
            spread = to_frame.T @ (given + np.outer(along, along)) @ to_frame
            yield Tail((best.theta - mode.theta) @ to_frame, np.linalg.cholesky(spread), log_height)


def _settled(here: Conditional, covariance: Array) -> Conditional:
    """Roughly the highest point within the span of the `covariance`."""
    length = 1.0
    for _ in range(_SETTLING_STEPS):
        step = length * covariance @ here.gradient
        if step @ here.gradient / 2 < _SETTLED:
            break
        there = here.moved(step)
        if there is not None and there.log_density > here.log_density:
            here = there
        else:
            length /= 3
    return here
