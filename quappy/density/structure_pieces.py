"""Cut a term whose rows each use a few neighbouring columns of a matrix, as a spline's do, into narrow pieces."""

from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Dense, Design, Part
from quappy.density.row_term import RowTerm

_FEWEST_ROWS = 2500  # For each piece, so that the calls cost less than the products that they save.
_FEWEST_PIECES = 4
_SAMPLE = 64
_SPARSE = 1 / 3


def narrow_pieces(term: RowTerm) -> list[RowTerm]:
    """Terms with the same sum. A Hessian costs the square of a term's width for each row."""
    count = term.size // _FEWEST_ROWS
    matrices = [piece for _, part in term.parts if isinstance(part, Dense) for piece in part.pieces if piece.ndim == 2]
    sparse = [matrix for matrix in matrices if (matrix[:, :: max(term.size // _SAMPLE, 1)] != 0).mean() < _SPARSE]
    # Each piece would return a gradient for every label of an index.
    is_indexed = any(not isinstance(part, Dense) and len(part.elements) > _FEWEST_ROWS for _, part in term.parts)
    if count < _FEWEST_PIECES or not sparse or is_indexed or term.joint is not None:
        return [term]
    matrix = max(sparse, key=len)
    groups = (matrix != 0).argmax(axis=0) * min(count, len(matrix)) // len(matrix)
    order = np.argsort(groups.astype(np.int16), kind="stable")
    pieces = (term.take(rows) for rows in np.split(order, np.bincount(groups).cumsum()) if len(rows))
    return [replace(piece, designs=[*map(_trimmed_design, piece.designs)]) for piece in pieces]


def _trimmed_design(design: Design) -> Design:
    return Design(design.offset, [*map(_trimmed, design.parts)])


def _trimmed(part: Part) -> Part:
    if not isinstance(part, Dense) or part.shared is not None:
        return part
    is_used: Array = part.matrix.any(axis=1)
    return Dense(part.elements[is_used], [np.ascontiguousarray(part.matrix[is_used])], part.size)
