"""How long to sample, so that every mean is within 0.2 sd and every sd within 15%."""

from collections.abc import Callable

DEFAULT_ESS = 1000
"""A mean's standard error is then 0.03 sd, which leaves room for the worst of a million elements."""

# The standard error of the least certain sd, of which 15% is three.
_LARGEST_SD_ERROR = 0.05
# An sd may not exist, so at most this many times the default effective size is spent on it.
_MOST_EXTRA_FOR_SDS = 3


def shortfall(wanted: float, ess: float, sd_error: Callable[[], float]) -> float:
    """How many times as many draws are needed. `sd_error` gives the largest relative standard error of an sd."""
    # Whoever asks for a smaller effective size asks for errors in proportion.
    usual = min(wanted, DEFAULT_ESS)
    most = _MOST_EXTRA_FOR_SDS * usual / ess
    for_sds = (sd_error() / _LARGEST_SD_ERROR) ** 2 * usual / DEFAULT_ESS if most > 1 else 0.0
    return max(wanted / ess, min(for_sds, most))
