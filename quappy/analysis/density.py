"""A kernel density estimate that is quick for any number of draws, and right at a bound."""

import numpy as np

from quappy.arrays import Array

_BINS = 1024
_HUGE = 1e300  # So that the range does not overflow.
_FENCE = 12  # In robust sds from the median. Draws beyond it are counted, but not drawn.


def kernel_density(values: Array, adjust: float = 1.0) -> tuple[Array, Array]:
    """Evenly spaced places, and the density there. The bandwidth is Silverman's, times `adjust`."""
    from scipy.ndimage import gaussian_filter1d

    finite = np.clip(values[np.isfinite(values)], -_HUGE, _HUGE)
    # Measured from the median, so that a large offset leaves room for the bins.
    finite = finite - (median := np.median(finite))
    low, first, third, high = np.quantile(finite, [0, 0.25, 0.75, 1])
    spread = min(finite.std(), (third - first) / 1.349) or finite.std() or 1e-3 * (abs(median) or 1.0)
    inner = np.quantile(finite, [0.02, 0.98])
    low = max(low, min(-_FENCE * spread, inner[0]))
    high = min(high, max(_FENCE * spread, inner[1]))
    if low == high:
        low, high = low - 4 * spread, high + 4 * spread
    counts, edges = np.histogram(finite, _BINS, (low, high))
    width, bandwidth = edges[1] - edges[0], adjust * 0.9 * spread * len(finite) ** -0.2
    # Reflection keeps the mass that smoothing would spill past a bound.
    smoothed = gaussian_filter1d(counts / (len(values) * width), max(bandwidth / width, 0.01), mode="reflect")
    return median + edges[:-1] + width / 2, smoothed
