"""Starts for the length of a Gaussian process, whose marginal can have a mode for each scale at which data varies."""

import numpy as np

from quappy.arrays import Array
from quappy.language.leaves import Element
from quappy.model.field_points import points_key
from quappy.model.fields import structured
from quappy.model.model import Model
from quappy.structures.records import GP

_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0)  # Of the inputs' range.


def with_lengths(model: Model, point: Array) -> list[Array]:
    """`point` with each of several lengths, on the inputs' own scale. Nothing if no length is a parameter."""
    extents = {}
    for prior, structure in structured(model.spec.priors):
        length = prior.argument_nodes[-1]
        is_logged = length.op == "exp"
        leaf = length.args[0].value if is_logged else length.value
        if structure.name == GP.name and isinstance(leaf, Element):
            coordinates = model.learned.facts[points_key(prior.names[0])]["coordinates"]
            extents[model.reader().position(leaf)] = np.ptp(coordinates, axis=0).max(), is_logged
    points = np.tile(point, (len(_SHARES) if extents else 0, 1))
    for element, (extent, is_logged) in extents.items():
        lengths = extent * np.array(_SHARES)
        lengths = np.log(lengths) if is_logged else lengths
        is_allowed = (lengths > model.constraints.lower[element]) & (lengths < model.constraints.upper[element])
        points[is_allowed, element] = lengths[is_allowed]
    return list(points)
