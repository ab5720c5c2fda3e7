"""Starts for a sine or cosine with an unknown period, whose posterior has a narrow mode for every frequency."""

from collections.abc import Iterator, Sequence

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import form_of
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.values import joined
from quappy.graph.node import Node, walk
from quappy.language.leaves import Column, Element, parameters_in
from quappy.model.model import Model

_PHASE_STEP = 0.7  # In radians, on the row that moves most. A mode is about 2π wide.
_MOST_POINTS = 4096  # Enough for data that spans 450 of the shortest periods.
_COARSE_POINTS = 65
_SPAN = 100.0  # Without bounds, a scan covers this factor on either side.
_MOST_SCANNED = 6
_TURNS = 3  # One of them is within 60° of the true phase, and keeps half of its correlation with the data.
_DIFFERENCE = 1e-5
_ALIKE = 1e-3  # Relative, and far above the rounding of such a difference.
_SAMPLE_ROWS = 100  # They only have to show the range of the data.


def periodic_elements(model: Model) -> list[int]:
    """The single elements inside a sine or cosine."""
    waves = _waves([node for likelihood in model.spec.likelihoods for node in likelihood.argument_nodes])
    names = [
        leaf.name for leaf in parameters_in(waves) if isinstance(leaf, Element) and Column not in map(type, leaf.keys)
    ]
    return [int(element) for element in model.layout.elements(dict.fromkeys(names))[:_MOST_SCANNED]]


def scan(model: Model, terms: Sequence[RowTerm], point: Array, element: int) -> Array:
    """Points along one element, evenly spaced in the phase of the waves: the frequencies of a periodogram."""
    coarse = np.tile(point, (_COARSE_POINTS, 1))
    coarse[:, element] = _range(point[element], model.constraints.lower[element], model.constraints.upper[element])
    turns = np.zeros(_COARSE_POINTS - 1)
    for phases in _phases(model, terms, coarse):
        turns = np.fmax(turns, np.nan_to_num(np.abs(np.diff(phases, axis=0)), posinf=0).max(axis=1))
    travelled = np.append(0, np.cumsum(turns))
    count = int(np.clip(travelled[-1] / _PHASE_STEP, 3, _MOST_POINTS))
    points = np.tile(point, (count, 1))
    points[:, element] = np.interp((np.arange(count) + 0.5) / count * travelled[-1], travelled, coarse[:, element])
    return points


def at_each_phase(model: Model, terms: Sequence[RowTerm], points: Array, element: int) -> Array:
    """Turns x points: a scan along `element`, repeated with the phase of its wave turned, if the model has one."""
    waves = [k for k, slopes in enumerate(_phase_slopes(model, terms, points[:1], element)) if slopes.any()]
    for other in periodic_elements(model):
        if other == element or not waves:
            continue
        slopes = _phase_slopes(model, terms, points, other)[waves[0]]
        # A phase moves every row alike.
        if (np.ptp(slopes, axis=1) < _ALIKE * np.abs(slopes[:, 0])).all():
            cycle = 2 * np.pi / np.abs(slopes[:, 0])
            turned = np.repeat(points[None], _TURNS, axis=0)
            values = points[:, other] + np.arange(_TURNS)[:, None] / _TURNS * cycle
            turned[..., other] = np.where(values < model.constraints.upper[other], values, values - cycle)
            return turned
    return points[None]


def _phase_slopes(model: Model, terms: Sequence[RowTerm], points: Array, element: int) -> list[Array]:
    """For each wave, points x rows of the derivative of its argument."""
    moved = points.copy()
    steps = _DIFFERENCE * (1 + np.abs(points[:, [element]]))
    moved[:, [element]] += steps
    pairs = zip(_phases(model, terms, moved), _phases(model, terms, points), strict=True)
    return [(after - before) / steps for after, before in pairs]


def local_maxima(values: Array) -> Array:
    """Their positions, the highest first."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    positions = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    return positions[np.argsort(-values[positions])]


def _waves(roots: Sequence[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.op in ("sin", "cos") and node.degree]


def _phases(model: Model, terms: Sequence[RowTerm], points: Array) -> Iterator[Array]:
    """For each wave, points x rows of its argument."""
    for likelihood, whole in zip(model.spec.likelihoods, terms, strict=True):
        term = subsample(whole, _SAMPLE_ROWS)
        predictors = [design.value(points) for design in term.designs]
        for wave in _waves(form_of(likelihood)[0].skeleton):
            yield joined(wave.args[0], predictors, term.inputs)


def _range(value: float, lower: float, upper: float) -> Array:
    """Evenly spaced in the logarithm, which serves a period and a frequency alike."""
    if lower < 0 and upper < np.inf:
        return np.linspace(max(lower, -_SPAN * abs(upper)), upper, _COARSE_POINTS)
    size = abs(value) or 1.0
    return np.geomspace(lower if lower > 0 else size / _SPAN, upper if upper < np.inf else size * _SPAN, _COARSE_POINTS)
