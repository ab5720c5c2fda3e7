"""Where a scale's posterior runs on toward 0, while other hyperparameters take over its variance.

The marginal density is nearly Gaussian in the variances. So as a log scale moves by δ, the others follow it as if it
had moved by (exp(2δ) - 1)/2, which levels off. A proposal that is fitted at the mode runs straight on, and misses that.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.marginal import Conditional
from quappy.inference.nested.marginal_mode import maximise

_STRETCHES = ((-0.3, 0.15), (-0.7, 0.3), (-1.7, 0.7))  # Of a tail: the δ of its middle, and its sd.
_NEAR = 1.5  # In sds. Any proposal covers a stretch that is nearer.
_OUT_OF_REACH = 8.0  # In sds, for the first stretch.
_HELD = 1e-9  # The variance that holds the scale in place during a search.
_SETTLED = 0.2  # The square of the step that may remain, in sds.
_NOTABLE = 0.03  # The share of the scale's variance that a stretch may hold unseen.


@dataclass(frozen=True)
class Tail:
    """A stretch of one, as a bell curve in θ."""

    centre: Array
    covariance: Array
    log_height: float
    """Of the density there, above the mode's."""


def scale_tails(mode: Conditional, covariance: Array) -> Iterator[Tail]:
    constraints = mode.marginal.constraints
    is_scale = np.isin(mode.marginal.hyper, np.append(constraints.half, constraints.between))
    for scale in np.flatnonzero(is_scale).tolist():
        if _OUT_OF_REACH * math.sqrt(covariance[scale, scale]) > -_STRETCHES[0][0]:
            yield from _tail_of(scale, mode, covariance, is_scale)


def _tail_of(scale: int, mode: Conditional, covariance: Array, is_scale: Array) -> Iterator[Tail]:
    sd = math.sqrt(covariance[scale, scale])
    slopes = covariance[scale] / sd**2
    given = covariance - np.outer(slopes, slopes) * sd**2
    given[scale, scale] = _HELD
    last, last_move = mode, 0.0
    for move, width in [each for each in _STRETCHES if -each[0] > _NEAR * sd] or _STRETCHES[-1:]:
        step = slopes * (math.exp(2 * move) - math.exp(2 * last_move)) / 2
        # A scale that takes over does so in its own variance.
        step = np.where(is_scale & (step > 0), np.log1p(2 * np.abs(step)) / 2, step)
        step[scale] = move - last_move
        guess = last.moved(step)
        if guess is None or (found := maximise(guess, given, tolerance=_SETTLED)) is None:
            return
        here = found.conditional
        log_height = here.log_density - mode.log_density
        if log_height + math.log(width / sd * (math.expm1(move) / sd) ** 2) < math.log(_NOTABLE):
            return
        # The ridge levels off, so here the others follow half as fast as they did on the way.
        along = (here.theta - last.theta) / (move - last_move) / 2
        along[scale] = 1
        yield Tail(here.theta, found.covariance + width**2 * np.outer(along, along), log_height)
        last, last_move, given = here, move, found.covariance
