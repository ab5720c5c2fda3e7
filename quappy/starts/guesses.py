"""A fixed set of scattered starts, for posteriors that may have several modes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Dense, Part
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.model.model import Model

_SAMPLE_ROWS = 400
_SEPARATE = 3  # The elements of a longer vector move together: no guess would get them all right separately.
_MOST_SUGGESTED = 50  # Elements of one vector.

# The chance of each kind of value. They are rough: a kind only has to turn up often among a few hundred guesses.
_FROM_DATA = 0.7  # For a whole guess, since vague priors say nothing of scale,
_ELEMENT_FROM_DATA = 0.85  # and then for each of its elements.
_AT_CENTRE = 0.3
_NEGATIVE = 0.4
_UNIT_SIZE = 0.35  # As an exponent's share must be.
_AMONG_VALUES = 0.7
_TINY = 0.1  # As a slow rate, or a high power's coefficient, must be.
_LOG_SCATTER = 0.8  # The sd of a suggested value's logarithm, which bridges the gaps between the data's sizes.


def guesses(model: Model, terms: Sequence[RowTerm], centre: Array, rng: np.random.Generator, count: int) -> Array:
    """Points from the priors, and points on the scales that the data suggests."""
    constraints = model.constraints
    suggested = _suggested_values(terms, rng, count)
    points = np.tile(centre, (count, 1))
    from_data = rng.random((count, 1)) < _FROM_DATA
    for prior in model.priors:
        family, elements = prior.density.family, prior.elements[0]
        if family.shape != "scalar":
            continue
        shape = (count, len(elements) if len(elements) <= _SEPARATE else 1)
        if prior.constants is not None and family.sample is not None:
            drawn = family.sample(rng, shape, *prior.constants)
        else:
            drawn = centre[elements] + rng.standard_normal(shape)
        values = np.where(rng.random(shape) < _AT_CENTRE, centre[elements], drawn)
        # An exact 0 is often on the edge of an argument's domain, or on a saddle.
        values = np.where(values == 0, 0.01 * drawn, values)
        signs = np.where((constraints.lower[elements] < 0) & (rng.random(shape) < _NEGATIVE), -1.0, 1.0)
        scaled = np.column_stack(
            [suggested.get(element, centre[element].repeat(count)) for element in elements[:_MOST_SUGGESTED]]
        )
        scaled = scaled if scaled.shape[1] == len(elements) else scaled[:, :1]
        values = np.where(from_data & (rng.random(shape) < _ELEMENT_FROM_DATA), scaled * signs, values)
        points[:, elements] = np.where(
            (values > constraints.lower[elements]) & (values < constraints.upper[elements]), values, centre[elements]
        )
    for transform in constraints.all_joint:
        points[:, transform.elements] = centre[transform.elements]
    return points


def _suggested_values(terms: Sequence[RowTerm], rng: np.random.Generator, count: int) -> dict[int, Array]:
    """For each element, values that make its share of a predictor as large as something in the data."""
    suggested: dict[int, Array] = {}
    for term in (subsample(term, _SAMPLE_ROWS) for term in terms):
        varying = [values for values in (*term.inputs, *(design.offset for design in term.designs)) if np.ndim(values)]
        sizes = np.array(
            [1.0, *(size for values in varying for size in (_rms(values), np.std(values), 1 / np.std(values)))]
        )
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        for design in term.designs:
            for elements, coefficient in (each for part in design.parts for each in _coefficients(part)):
                size = np.where(rng.random(count) < _UNIT_SIZE, 1.0, rng.choice(sizes, count))
                values = size / (_rms(coefficient) or 1.0) * np.exp(_LOG_SCATTER * rng.standard_normal(count))
                if np.ndim(design.offset):
                    # In x - midpoint, or x + half_saturation, the element lies among the values of x.
                    values = np.where(
                        rng.random(count) < _AMONG_VALUES,
                        np.abs(rng.choice(design.offset, count)) / (_rms(coefficient) or 1.0),
                        values,
                    )
                values = np.where(rng.random(count) < _TINY, 1e-3 * values, values)
                suggested |= {
                    element: values for element in elements[:_MOST_SUGGESTED].tolist() if element not in suggested
                }
    return suggested


def _coefficients(part: Part) -> Iterator[tuple[Array, Any]]:
    if isinstance(part, Dense):
        yield from zip(part.elements[:, None], part.matrix, strict=True)
    else:
        yield part.elements, 1.0 if part.coefficient is None else part.coefficient


def _rms(values: Any) -> Any:
    return np.sqrt(np.mean(np.square(values)))
