"""What "verified" means, and how the estimated errors of an approximation's steps are held against it."""

import math
from collections.abc import Iterable

import numpy as np

from quappy.arrays import Array

MEAN_TOLERANCE = 0.2
"""In posterior sds. The ends of an interval are held to it too."""
SD_TOLERANCE = 0.15

# The errors are themselves estimates, so a quarter of the tolerance is kept back.
ALLOWED = 0.75
# Three steps can err. One that uses no more than this is not worth refining.
SMALL = ALLOWED / math.sqrt(3)

# Cornish-Fisher: a skewness of 1 moves the ends of an 89% interval by (1.6² - 1)/6 sds.
INTERVAL_SHIFT = 0.26


def share_of_tolerance(*, mean: Array = 0.0, sd: Array = 0.0) -> float:
    """For the worst element, given errors of means in sds, and relative errors of sds. Infinite if one is NaN."""
    shares = np.append(np.abs(mean) / MEAN_TOLERANCE, np.abs(sd) / SD_TOLERANCE)
    return math.inf if np.isnan(shares).any() else float(shares.max())


def is_allowed(shares: Iterable[float]) -> bool:
    """The steps err independently, and mostly in different elements, so their shares add in squares."""
    return math.hypot(*shares) <= ALLOWED
