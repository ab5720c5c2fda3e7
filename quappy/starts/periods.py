"""Starts for a sine or cosine with an unknown period, whose posterior has a narrow mode for every frequency."""

from collections.abc import Callable, Iterator

import numpy as np

from quappy.arrays import Array
from quappy.graph.node import walk
from quappy.language.leaves import Column, Element, parameters_in
from quappy.model.model import Model

_SCAN_POINTS = 4096  # Some ten to a mode, for data that spans a hundred of the shortest periods.
_SPAN = 100.0  # Without bounds, a scan covers this factor on either side.
_BEST = 3
_MOST_SCANNED = 6


def periodic_elements(model: Model) -> list[int]:
    """The single elements inside a sine or cosine."""
    arguments = [node for likelihood in model.spec.likelihoods for node in likelihood.argument_nodes if node.degree]
    waves = [node for node in walk(arguments) if node.op in ("sin", "cos")]
    names = [
        leaf.name for leaf in parameters_in(waves) if isinstance(leaf, Element) and Column not in map(type, leaf.keys)
    ]
    return [int(element) for element in model.layout.elements(dict.fromkeys(names))[:_MOST_SCANNED]]


def scanned_starts(model: Model, point: Array, log_density: Callable[[Array], Array]) -> Iterator[Array]:
    """Along each such element, the highest local maxima of a fine scan through `point`.

    That is a periodogram. Within a mode's width the wave passes through every phase, so the other elements can stay.
    """
    for element in periodic_elements(model):
        points = np.tile(point, (_SCAN_POINTS, 1))
        points[:, element] = _values(point[element], model.constraints.lower[element], model.constraints.upper[element])
        values = log_density(points)
        peaks = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
        yield from points[peaks[np.argsort(-values[peaks])[:_BEST]]]


def _values(value: float, lower: float, upper: float) -> Array:
    """Evenly spaced in the logarithm, which serves a period and a frequency alike."""
    if lower < 0 and upper < np.inf:
        return np.linspace(max(lower, -_SPAN * abs(upper)), upper, _SCAN_POINTS)
    size = abs(value) or 1.0
    return np.geomspace(lower if lower > 0 else size / _SPAN, upper if upper < np.inf else size * _SPAN, _SCAN_POINTS)
