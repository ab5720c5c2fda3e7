"""The points at which a Gaussian process is held, and how rows read it there."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.errors import DataError
from quappy.graph.node import variable
from quappy.language.leaves import Process, Product, readings
from quappy.language.spec import Density
from quappy.model.conditions import rows_that_read
from quappy.model.reader import Reader
from quappy.structures.process import Points, Stencil, grid_count, is_markov
from quappy.structures.records import Structure

# An exact process costs the cube of its points. Past this many, a first fit is made on a grid of about this size.
_CHEAP = 200
_FIRST_GRID = {1: 100, 2: 150}


def points_key(name: str) -> str:
    return f"points:{name}"


def inputs_of(leaf: Product, reader: Reader) -> Array:
    """Rows x dimensions."""
    assert isinstance(leaf.matrix, Process)
    return np.column_stack([np.broadcast_to(reader.value(node), reader.table.size) for node in leaf.matrix.inputs])


def stencil_of(leaf: Product, reader: Reader) -> Stencil:
    points = Points.from_arrays(reader.learned.facts[points_key(leaf.name)])
    inputs = inputs_of(leaf, reader)
    is_finite: Array = np.isfinite(inputs).all(axis=1)
    stencil = points.stencil(np.where(is_finite[:, None], inputs, points.coordinates[0]))
    return Stencil(np.maximum(stencil.codes, 0), stencil.weights, stencil.is_covered & is_finite)


def first_points(prior: Density, leaf: Product, reader: Reader, masks: Mapping[str, Array], *, is_exact: bool) -> Any:
    """The fact, before any fit has shown how fine a grid must be. `masks` has the rows on which columns are read."""
    if absent := [column for column, _ in readings([variable(leaf)]) if column not in reader.table]:
        raise DataError(
            f"This needs the column {absent[0]!r}, which is not in the data.", prior.span, "Pass data that has it."
        )
    inputs = inputs_of(leaf, reader)
    is_read = rows_that_read(variable(leaf), masks)
    is_read = np.ones(len(inputs), bool) if is_read is None else is_read
    if (is_bad := is_read & ~np.isfinite(inputs).all(axis=1)).any():
        raise DataError(
            f"The gp has no finite input in {reader.table.row_name(int(is_bad.argmax()))}.",
            prior.span,
            "Mend or remove the row. The inputs of a gp cannot be imputed.",
        )
    distinct = np.unique(inputs[is_read], axis=0)
    extents = np.ptp(distinct, axis=0)
    if is_exact and len(distinct) <= limits.DENSE_FIELD:
        return Points(distinct).to_arrays()
    spacing = extents.max()
    if len(distinct) > _CHEAP and len(extents) in _FIRST_GRID:
        while _grid_size(extents, spacing) < (limits.DENSE_FIELD // 4 if is_exact else _FIRST_GRID[len(extents)]):
            spacing /= 1.05
    return points_at(prior, distinct, spacing).to_arrays()


def points_at(prior: Density, distinct: Array, spacing: float) -> Points:
    """A grid of this spacing, unless the exact process is nearly as cheap."""
    assert isinstance(prior.family, Structure)
    count, dimensions = distinct.shape
    if count <= _CHEAP or is_markov(prior.family.kernel, dimensions):
        return Points(distinct)
    on_grid = _grid_size(np.ptp(distinct, axis=0), spacing) if dimensions in _FIRST_GRID else math.inf
    if count <= limits.DENSE_FIELD and count < 1.5 * on_grid:
        return Points(distinct)
    if on_grid <= limits.DENSE_FIELD:
        return Points.grid(distinct, spacing)
    grid = "A grid serves only one or two inputs." if math.isinf(on_grid) else f"A fine enough grid has {on_grid:,}."
    raise DataError(
        f"An exact gp on {count:,} distinct points is too large for memory: "
        f"the limit is {limits.DENSE_FIELD:,}. {grid}",
        prior.span,
        'Round the inputs, or add up processes of single inputs. On one input, kernel="matern12" has no limit.',
    )


def _grid_size(extents: Array, spacing: float) -> int:
    return math.prod(grid_count(extent, spacing) for extent in extents)
