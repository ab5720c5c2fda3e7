"""A kernel density estimate that is quick for any number of draws, and right at a bound."""

import numpy as np

from quappy.arrays import Array

_CROWD = 10
_MARKS = np.array([0, 0.02, 0.25, 0.75, 0.98, 1])
_HUGE = 1e300  # So that the range does not overflow.
_FENCE = 12  # In robust sds from the median. Draws beyond it are counted, but not drawn.


def kernel_density(values: Array, adjust: float = 1.0, bins: int = 1024) -> tuple[Array, Array]:
    """Evenly spaced places, and the density there. The bandwidth is Silverman's, times `adjust`."""
    from scipy.ndimage import gaussian_filter1d

    ordered = np.sort(values[np.isfinite(values)]).clip(-_HUGE, _HUGE)
    # Measured from the median, so that a large offset leaves room for the bins.
    ordered -= (median := ordered[len(ordered) // 2])
    least, lowish, first, third, highish, most = ordered[np.rint(_MARKS * (len(ordered) - 1)).astype(int)].tolist()
    sd = float(ordered.std())
    spread = min(sd, (third - first) / 1.349) or sd or 1e-3 * (abs(median) or 1.0)
    low, high = max(least, min(-_FENCE * spread, lowish)), min(most, max(_FENCE * spread, highish))
    if low == high:
        low, high = low - 4 * spread, high + 4 * spread
    usual = 0.9 * spread * len(ordered) ** -0.2
    # An end where values crowd is a bound. At any other, the curve gets room to fall.
    low -= 3 * adjust * usual * (ordered.searchsorted(low + usual) < _CROWD)
    high += 3 * adjust * usual * (len(ordered) - ordered.searchsorted(high - usual) < _CROWD)
    width = (high - low) / bins
    edges = low + width * np.arange(bins + 1)
    counts = np.diff(ordered.searchsorted(edges))
    # Reflection keeps the mass that smoothing would spill past a bound.
    smoothed = gaussian_filter1d(counts / (len(values) * width), max(adjust * usual / width, 0.01), mode="reflect")
    return median + edges[:-1] + width / 2, smoothed
