"""Find the elements along which a posterior never falls away, so that it has no finite mass."""

import numpy as np

from quappy.arrays import Array
from quappy.inference.mcmc.reparameterisation import Reparameterised

_RUNGS = 2.0 ** np.arange(-3, 14)
# Nearer than both of these, level ground may yet end at a wall.
_FAR_IN_UNITS, _FAR_IN_SDS = 100.0, 20.0
_LEVEL = 1e-3  # In nats, over a doubling of the distance.


def endless_elements(target: Reparameterised, draws: Array, suspects: Array) -> Array:
    """Move each suspect outward from `draws` of u, with group effects following it, for as far as numbers reach."""
    z = target.inverse(draws)
    sds = z.std(axis=0)
    endless = []
    for element in suspects:
        distances = _RUNGS * max(sds[element], 1.0)
        points = np.tile(z[0], (2, len(distances), 1))
        points[:, :, element] += [distances, -distances]
        u, log_jacobian, _ = target.forward(points.reshape(-1, z.shape[1]))
        for values in (target.unconstrained.log_density(u) + log_jacobian).reshape(2, -1):
            last = int(np.append(np.isfinite(values), False).argmin()) - 1
            is_far = last > 0 and distances[last] > max(_FAR_IN_UNITS, _FAR_IN_SDS * sds[element])
            if is_far and values[last] > values[last - 1] - _LEVEL:
                endless.append(element)
    return np.unique(np.array(endless, np.intp))
