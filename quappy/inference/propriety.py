"""Find the elements along which a posterior never falls away, so that it has no finite mass."""

import numpy as np

from quappy.arrays import Array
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
    return suspects[
        np.flatnonzero(
            [
                _stays_level(target, z, element) or (is_scale[element] and _widens(target, z[0], element, locations))
                for element in suspects
            ]
        )
    ]


def _stays_level(target: Reparameterised, z: Array, element: int) -> bool:
    """On either side, for as far as floating point reaches."""
    sd = z[:, element].std()
    distances = _RUNGS * max(sd, 1.0)
    points = np.tile(z[0], (2, len(distances), 1))
    points[:, :, element] += [distances, -distances]
    for values in _log_density(target, points):
        last = int(np.append(np.isfinite(values), False).argmin()) - 1
        is_far = last > 0 and distances[last] > max(_FAR_IN_UNITS, _FAR_IN_SDS * sd)
        if is_far and values[last] > values[last - 1] - _LEVEL:
            return True
    return False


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
