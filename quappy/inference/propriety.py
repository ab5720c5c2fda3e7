"""Find the elements along which a posterior never falls away, so that it has no finite mass."""

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.inference.mcmc.reparameterisation import Reparameterised

_RUNGS = 2.0 ** np.arange(-3, 14)
# Nearer than both of these, level ground may yet end at a wall.
_FAR_IN_UNITS, _FAR_IN_SDS = 100.0, 20.0
_LEVEL = 1e-3  # In nats, over a doubling of the distance.
# In a log scale: far enough for the data to look like one point, and near enough for rounding to spare the effects.
_WIDE_SCALES = np.array([10.0, 20.0])
_WITHIN_ITS_WIDTH = 5.0  # In nats.


def endless_elements(target: Reparameterised, draws: Array, suspects: Array) -> Array:
    """Move each suspect outward from `draws` of u, with group effects following it."""
    z = target.inverse(draws)
    is_scale = target.unconstrained.constraints.edge_below
    locations = suspects[~is_scale[suspects]]
    is_endless = np.zeros(len(suspects), bool)
    for some in blocks(len(suspects), BLOCK_CELLS // (len(_RUNGS) * z.shape[1])):
        is_endless[some] = _stay_level(target, z, suspects[some])
    for place in np.flatnonzero(is_scale[suspects] & ~is_endless):
        is_endless[place] = _widens(target, z[0], suspects[place], locations)
    return suspects[is_endless]


def _stay_level(target: Reparameterised, z: Array, elements: Array) -> Array:
    """On either side, for as far as floating point reaches."""
    sds = z[:, elements].std(axis=0)[:, None]
    distances = _RUNGS * np.maximum(sds, 1.0)
    points = np.tile(z[0], (2, *distances.shape, 1))
    points[:, np.arange(len(elements)), :, elements] += np.stack([distances, -distances], axis=1)
    values = _log_density(target, points)
    reached = np.isfinite(values).cumprod(axis=2).sum(axis=2, keepdims=True)
    is_last = np.arange(2, len(_RUNGS) + 1) == reached
    is_far = distances[:, 1:] > np.maximum(_FAR_IN_UNITS, _FAR_IN_SDS * sds)
    return (is_last & is_far & (np.diff(values) > -_LEVEL)).any(axis=(0, 2))


def _widens(target: Reparameterised, z: Array, scale: int, locations: Array) -> bool:
    """Whether, as a scale grows, the room that it gives to flat locations makes up for the density's fall."""
    points = np.tile(z, (len(_WIDE_SCALES), 1 + len(locations), 1))
    points[:, :, scale] += _WIDE_SCALES[:, None]
    points[:, 1 + np.arange(len(locations)), locations] += 0.1 * np.exp(points[:, :1, scale])
    values = _log_density(target, points)
    widened = (values[:, 1:] > values[:, :1] - _WITHIN_ITS_WIDTH).all(axis=0).sum()
    near, far = values[:, 0] + widened * _WIDE_SCALES
    return bool(np.isfinite(near) and far > near - 100 * _LEVEL)


def _log_density(target: Reparameterised, z: Array) -> Array:
    return target.log_density(z.reshape(-1, z.shape[-1])).reshape(z.shape[:-1])
