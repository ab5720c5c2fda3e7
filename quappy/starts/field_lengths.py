"""Starts for the length of a Gaussian process, whose marginal can have a mode for each scale at which data varies."""

import numpy as np

from quappy.arrays import Array
from quappy.language.leaves import Element
from quappy.model.field_points import points_key
from quappy.model.fields import structured
from quappy.model.model import Model
from quappy.structures.records import GP

_COUNT = 5


def with_lengths(model: Model, point: Array) -> list[Array]:
    """`point` with several lengths, from the spacing of the inputs to their range. Nothing if none is a parameter."""
    tried = {}
    for prior, structure in structured(model.spec.priors):
        length = prior.argument_nodes[-1]
        is_logged = length.op == "exp"
        leaf = length.args[0].value if is_logged else length.value
        if structure.name == GP.name and isinstance(leaf, Element):
            coordinates = model.learned.facts[points_key(prior.names[0])]["coordinates"]
            extent = np.ptp(coordinates, axis=0).max() or 1.0
            lengths = np.geomspace(extent / len(coordinates) ** (1 / coordinates.shape[1]), extent, _COUNT)
            tried[model.reader().position(leaf)] = np.log(lengths) if is_logged else lengths
    points = np.tile(point, (_COUNT if tried else 0, 1))
    for element, lengths in tried.items():
        is_allowed = (lengths > model.constraints.lower[element]) & (lengths < model.constraints.upper[element])
        points[is_allowed, element] = lengths[is_allowed]
    return list(points)
