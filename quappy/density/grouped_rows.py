"""Fewer rows for ``y ~ normal(X b + Z u[g], sigma)``, with the same sum.

Among rows that share all their labels, only the cross-products of X, Z and y matter. The triangle of their QR
factorisation has the same, in as many rows as there are columns.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.density.design import Dense, Design, Indexed, Part
from quappy.density.row_term import RowTerm

_MOST_COLUMNS = 24  # The factorisation makes a pass over the rows for each pair.
_WORTHWHILE = 2.0  # Times as many rows before as after.
_ONE = np.float64(1)


def reduce_within_groups(term: RowTerm, mean: int) -> RowTerm:
    """The outcome is input 0, and the mean is predictor `mean`. Anything else may vary only with the labels."""
    design = term.designs[mean]
    labels = [part.codes for _, part in term.parts if isinstance(part, Indexed)]
    rest = replace(term, designs=[each for each in term.designs if each is not design], inputs=term.inputs[1:])
    if term.weights is not None or not labels or any(codes is None for codes in labels):
        return term
    if any(all(values is not codes for codes in labels) for values in rest.arrays()):
        return term
    target = term.inputs[0] if design.offset is None else term.inputs[0] - design.offset
    coefficients = [_coefficients(part) for part in design.parts]
    columns = {_key(column): column for column in (*(each for own in coefficients for each in own), target)}
    if len(columns) > _MOST_COLUMNS:
        return term
    groups = _combinations(labels)
    counts = np.bincount(groups)
    if _WORTHWHILE * len(counts) * len(columns) > term.size:
        return term

    # A group's rows keep their total weight, which counts in the normalising constant.
    weights = np.tile(counts / len(columns), len(columns))
    triangles = _triangles(np.array([np.broadcast_to(each, term.size) for each in columns.values()], float), groups)
    reduced = dict(zip(columns, triangles.reshape(len(columns), -1) / np.sqrt(weights), strict=True))
    examples = np.empty(len(counts), np.intp)
    examples[groups] = np.arange(term.size)
    fewer = term.take(np.tile(examples, len(columns)), weights)
    parts = [
        _with_coefficients(part, [reduced[_key(column)] for column in own])
        for part, own in zip(fewer.designs[mean].parts, coefficients, strict=True)
    ]
    designs = [*fewer.designs[:mean], Design(None, parts), *fewer.designs[mean + 1 :]]
    return replace(fewer, designs=designs, inputs=[reduced[_key(target)], *fewer.inputs[1:]])


def _coefficients(part: Part) -> list[Any]:
    if isinstance(part, Indexed):
        return [_ONE if part.coefficient is None else part.coefficient]
    return [row for piece in part.pieces for row in (piece if piece.ndim == 2 else [piece])]


def _with_coefficients(part: Part, coefficients: list[Array]) -> Part:
    if isinstance(part, Indexed):
        return Indexed(part.elements, part.codes, coefficients[0])
    return Dense(part.elements, coefficients, part.size)


def _key(column: Any) -> object:
    """A column that has both a fixed and a varying slope counts once."""
    return id(column) if column.ndim else float(column)


def _combinations(labels: list[Any]) -> Array:
    """A number from 0 for each combination of labels that some row has."""
    groups = np.zeros(len(labels[0]), np.intp)
    for codes in {id(codes): codes for codes in labels}.values():
        groups = pd.factorize(groups * (codes.max() + 1) + codes)[0]
    return groups


def _triangles(columns: Array, groups: Array) -> Array:
    """Columns x rows x groups: each group's R, by modified Gram-Schmidt. It overwrites `columns`."""
    triangles = np.zeros((len(columns), len(columns), groups.max() + 1))
    for j, column in enumerate(columns):
        triangles[j, j] = lengths = np.sqrt(np.bincount(groups, column * column))
        unit = column / np.where(lengths > 0, lengths, 1.0)[groups]
        for k in range(j + 1, len(columns)):
            triangles[k, j] = np.bincount(groups, unit * columns[k])
            columns[k] -= unit * triangles[k, j][groups]
    return triangles
