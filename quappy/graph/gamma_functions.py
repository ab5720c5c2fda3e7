"""The log gamma function's derivatives, and their differences over a count."""

from typing import Any

import numpy as np
from scipy import special


def polygamma(x: Any, order: Any) -> Any:
    """The derivatives of lgamma, counted so that order -1 is lgamma itself."""
    if order < 0:
        return special.gammaln(x)
    if order == 0:
        return special.digamma(x)
    return (-1.0) ** (order + 1) * special.gamma(order + 1) * special.zeta(order + 1, x)


def rising(x: Any, count: Any, order: Any) -> Any:
    """polygamma(x + count) - polygamma(x), for a whole `count`. Order -1 is the log of the rising factorial."""
    if np.ndim(x) == 0 and np.size(count) > 200 and np.min(count) >= 0 and np.max(count) < np.size(count):
        # Counts repeat, and special functions are dear.
        return rising(np.atleast_1d(x), np.arange(np.max(count) + 1), order)[count.astype(np.intp)]
    if order < 0:
        # The plain difference cancels to nothing when x is huge, as for a gamma-Poisson that is nearly Poisson.
        return np.where(count == 0, 0.0, special.gammaln(count) - special.betaln(x, count))[()]
    return polygamma(x + count, order) - polygamma(x, order)
