"""A predictor's constant Jacobian: dense columns for BLAS, and indexed parts for `bincount`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.density.form import Affine
from quappy.graph.node import ONE, ZERO, Node
from quappy.language.leaves import Process, Product
from quappy.model.field_points import stencil_of
from quappy.model.reader import Reader

Rows: TypeAlias = Array | slice

_WIDE = 24


def take(values: Any, rows: Rows) -> Any:
    return values[..., rows] if values is not None and values.ndim else values


class Dense:
    """Elements that every row uses. A piece is one element's coefficient, or elements x rows of a matrix."""

    __slots__ = ("_matrix", "elements", "pieces", "shared", "size")

    def __init__(self, elements: Array, pieces: Sequence[Any], size: int) -> None:
        self.elements, self.pieces, self.size = elements, pieces, size
        self.shared = None if any(piece.ndim for piece in pieces) else np.array(pieces)
        self._matrix: Array | None = None

    @property
    def matrix(self) -> Array:
        """Elements x rows. It is stacked on demand, so that large data is stacked a block at a time."""
        if len(self.pieces) == 1 and self.pieces[0].ndim == 2:
            return self.pieces[0]
        if self._matrix is None:
            # Transposing a wide piece would cost more than its product.
            is_by_row = any(
                piece.ndim == 2 and len(piece) > _WIDE and piece.strides[0] < piece.strides[1] for piece in self.pieces
            )
            self._matrix = self.stack_into(np.empty((len(self.elements), self.size), order="F" if is_by_row else "C"))
        return self._matrix

    def stack_into(self, matrix: Array) -> Array:
        row = 0
        for piece in self.pieces:
            height = len(piece) if piece.ndim == 2 else 1
            matrix[row : row + height] = piece
            row += height
        return matrix

    def scaled(self, weights: Array) -> Array:
        return self.matrix * weights

    def take(self, rows: Rows, size: int) -> "Dense":
        return Dense(self.elements, [take(piece, rows) for piece in self.pieces], size)

    def push(self, x: Array) -> Any:
        """J x. What all rows share stays a scalar, so the kernel takes log(sigma) once."""
        if self.shared is None:
            return x.take(self.elements, -1) @ self.matrix
        return x.take(self.elements, -1) @ (self.shared if x.ndim == 1 else self.shared[:, None])

    def pull(self, slopes: Array) -> Array:
        """J' slopes."""
        return self.matrix @ slopes

    def arrays(self) -> Iterator[Array]:
        for piece in self.pieces:
            yield from piece if piece.ndim == 2 else [piece] * piece.ndim


@dataclass(slots=True)
class Indexed:
    """Row i uses ``elements[codes[i]]``, times its coefficient. None means the identity, and 1."""

    elements: Array
    codes: Array | None = None
    coefficient: Any = None

    def take(self, rows: Rows, size: int) -> "Indexed":
        return Indexed(self.elements, take(self.codes, rows), take(self.coefficient, rows))

    def push(self, x: Array) -> Any:
        values = x.take(self.elements, -1)
        return self.scaled(values if self.codes is None else values.take(self.codes, -1))

    def pull(self, slopes: Array) -> Array:
        return sum_by(self.codes, self.scaled(slopes), len(self.elements))

    def scaled(self, values: Array) -> Array:
        return values if self.coefficient is None else values * self.coefficient

    def arrays(self) -> Iterator[Array]:
        yield from (values for values in (self.codes, self.coefficient) if values is not None and values.ndim)


Part: TypeAlias = Dense | Indexed


def sum_by(codes: Array | None, values: Array, length: int) -> Array:
    return values if codes is None else np.bincount(codes, values, length)


@dataclass(slots=True)
class Design:
    offset: Any
    parts: list[Part]

    def take(self, rows: Rows, size: int) -> "Design":
        return Design(take(self.offset, rows), [part.take(rows, size) for part in self.parts])

    def push(self, x: Array) -> Any:
        total = self.parts[0].push(x)
        for part in self.parts[1:]:
            total = total + part.push(x)
        return total

    def value(self, x: Array) -> Any:
        """The predictor on every row, with any leading axes of `x`."""
        return self.push(x) if self.offset is None else self.push(x) + self.offset

    def idle_rows(self, size: int) -> Array:
        """The rows on which no parameter has any effect."""
        idle = np.ones(size, bool)
        for part in self.parts:
            idle &= ~part.matrix.any(axis=0) if isinstance(part, Dense) else part.scaled(np.ones(size)) == 0
        return idle


def coefficient_of(node: Node, reader: Reader) -> Any:
    value = reader.value(node)
    # Validation has shown that an ifelse passes over any row on which this is undefined.
    return np.nan_to_num(value, nan=0, posinf=0, neginf=0) if node.args and not np.isfinite(value).all() else value


def design_of(affine: Affine, reader: Reader, size: int) -> Design:
    elements: list[int] = []
    pieces, parts = [], list[Part]()
    for leaf, node in affine.terms:
        coefficient = coefficient_of(node, reader)
        if isinstance(leaf, Product) and isinstance(leaf.matrix, Process):
            parts += _process_parts(leaf, None if node is ONE else coefficient, reader)
        elif isinstance(leaf, Product) and node is ONE and (own := reader.learned.layout[leaf.name]).size > _WIDE:
            # On its own, a wide matrix is used in place.
            parts.append(Dense(own.elements, [reader.matrix(leaf).T], size))
        elif isinstance(leaf, Product):
            elements += reader.learned.layout[leaf.name].elements.tolist()
            pieces.append(reader.matrix(leaf).T if node is ONE else reader.matrix(leaf).T * coefficient)
        elif (position := reader.position(leaf)) is not None:
            elements.append(position)
            pieces.append(coefficient)
        else:
            gather = reader.gather(leaf)
            codes = gather.codes if len(gather.codes) == size else gather.codes[:size]
            parts.append(Indexed(gather.elements, codes, None if node is ONE else coefficient))
    if pieces:
        parts.insert(0, Dense(np.array(elements), pieces, size))
    return Design(
        None if affine.offset is ZERO else reader.value(affine.offset),
        parts or [Dense(np.zeros(1, np.intp), [np.float64(0)], size)],
    )


def _process_parts(leaf: Product, coefficient: Any, reader: Reader) -> list[Part]:
    """A row that lies at no point of the process gets NaN."""
    elements = reader.learned.layout[leaf.name].elements
    stencil = stencil_of(leaf, reader)
    if stencil.weights is None and stencil.is_covered.all():
        return [Indexed(elements, stencil.codes[0], coefficient)]
    weights = np.where(stencil.is_covered, [[1.0]] if stencil.weights is None else stencil.weights, np.nan)
    weights = weights if coefficient is None else weights * coefficient
    return [Indexed(elements, *each) for each in zip(stencil.codes, weights, strict=True)]


def cells(a: Part, b: Part) -> tuple[Array, Array, Array | None]:
    """The Hessian's cells that two parts fill: their rows and columns, and for indexed parts each data row's cell."""
    if isinstance(a, Dense) or isinstance(b, Dense):
        return a.elements[:, None], b.elements, None
    if a.codes is b.codes:
        return a.elements, b.elements, a.codes
    assert a.codes is not None
    codes, occupied = pd.factorize(a.codes * len(b.elements) + b.codes)
    rows, columns = np.divmod(occupied, len(b.elements))
    return a.elements[rows], b.elements[columns], codes


def cross(a: Part, b: Part, codes: Array | None, count: int, weights: Array) -> Array:
    """J_a' W J_b on its `count` cells. If only one part is dense, it comes first."""
    if isinstance(a, Indexed):
        assert isinstance(b, Indexed)
        return sum_by(codes, a.scaled(b.scaled(weights)), count)
    if isinstance(b, Indexed):
        return np.concatenate([b.pull(row * weights) for row in a.matrix])
    if a is b and len(a.elements) > _WIDE and weights.min() >= 0:
        # BLAS halves the work for a matrix times its own transpose.
        rooted = a.scaled(np.sqrt(weights))
        return (rooted @ rooted.T).ravel()
    return (a.matrix @ b.scaled(weights).T).ravel()


def row_covariances(a: Part, b: Part, codes: Array | None, covariance: Array) -> Array:
    """The diagonal of J_a S J_b', given S on the cells: the adjoint of `cross`."""
    if isinstance(a, Indexed):
        assert isinstance(b, Indexed)
        return a.scaled(b.scaled(covariance if codes is None else covariance[codes]))
    covariance = covariance.reshape(len(a.elements), -1)
    if isinstance(b, Indexed):
        return b.scaled(np.einsum("ij,ij->j", covariance.take(b.codes, 1), a.matrix))  # type: ignore[arg-type]
    return np.einsum("ij,ij->j", covariance @ b.matrix, a.matrix)
