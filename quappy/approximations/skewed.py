"""Standard normals bent into shifted lognormals, with mean 0, variance 1 and about a given skewness."""

import numpy as np

from quappy.arrays import Array
from quappy.linalg.block_diagonal import per_block
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def skewed(z: Array, skewness: Array) -> Array:
    bend, unit = _shape(skewness)
    return np.expm1(bend * z - bend**2 / 2) / unit


def unskewed(x: Array, skewness: Array) -> Array:
    bend, unit = _shape(skewness)
    return np.log1p(np.maximum(x * unit, -1)) / bend + bend / 2


def _shape(skewness: Array) -> tuple[Array, Array]:
    """The sd of the logarithm, and that of a lognormal with mean 1. Both have the sign of the skewness."""
    bend = np.where(skewness == 0, 1e-12, np.arcsinh(skewness / 3))
    return bend, np.copysign(np.sqrt(np.expm1(bend**2)), bend)


def skewness_of(factor: Cholesky, skews: Array, sds: Array) -> Array:
    """Of each element, with these `sds`, when the noise of the factor's eliminated blocks has these `skews`."""
    third = np.zeros(len(sds))
    if (e := factor.elimination) is not None and skews.any():
        local = e.local.ravel()
        third[local] = per_block(e.block_roots**3, skews) / sds[local] ** 3
    return third


def natural_moments(constraints: Constraints, means: Array, sds: Array, skewness: Array) -> tuple[Array, Array]:
    """Means and sds inside the elements' bounds, given those of their coordinates. Joint transforms are left out."""
    means, sds = means.copy(), sds.copy()
    for bound in constraints.bounds:
        at = (..., bound.elements)
        nodes = skewed(_NODES.reshape(-1, *[1] * means.ndim), skewness[at])
        values = bound.forward(means[at] + sds[at] * nodes)
        means[at] = np.tensordot(_WEIGHTS, values, 1)
        sds[at] = np.sqrt(np.tensordot(_WEIGHTS, np.square(values - means[at]), 1))
    return means, sds
