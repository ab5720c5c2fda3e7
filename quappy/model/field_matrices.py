"""Square matrices of the data: read and checked once, kept as facts, and matched to labels or rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from quappy import limits
from quappy.arrays import Array
from quappy.data.columns import BadColumn, read_labels, read_matrix
from quappy.data.labels import Levels
from quappy.data.source import Source
from quappy.errors import DataError, Span, listing
from quappy.language.spec import Density, Spec
from quappy.structures.records import Structure

OF_ROWS = "matrix of rows:"
"""How the key of a likelihood's matrix begins. Such a fact goes when the rows do."""

_ASYMMETRY = 1e-6  # As a share of the largest entry. A matrix that was printed with seven digits passes.


@dataclass(frozen=True)
class Square:
    name: str
    span: Span
    values: Any
    """Symmetric. It is sparse if it says who neighbours whom, and otherwise dense."""
    labels: Levels | None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def places(self, levels: Levels, owner: str) -> Array:
        """Where each label is: by name if the matrix has names, and otherwise in order."""
        if self.labels is None:
            if len(levels) != len(self):
                raise DataError(
                    f"{self.name!r} has {len(self):,} rows and columns, but {owner} has {len(levels):,} labels.",
                    self.span,
                    "Label the matrix, as in pandas.DataFrame(matrix, index=labels, columns=labels), "
                    "or make the index a categorical that has all its labels in order.",
                )
            return np.arange(len(self))
        places = self.labels.positions(levels)
        if places.min() < 0:
            raise DataError(
                f"{self.name!r} lacks the label {listing([levels.labels[at] for at in np.flatnonzero(places < 0)])} "
                f"of {owner}. Its own are {listing(self.labels.labels)}.",
                self.span,
                "Add a row and a column for each, or spell the labels alike. To match by order, pass .to_numpy().",
            )
        return places

    def at(self, places: Array) -> Any:
        return self.values[places][:, places]


def matrix_facts(spec: Spec, source: Source, index: Any, *, prior_only: bool) -> dict[str, Any]:
    """The matrices that the structures read. `index` has the labels of all rows, before any is dropped."""
    facts: dict[str, Any] = {}
    for density in (*spec.priors, *spec.likelihoods):
        for name in density.family.matrices if isinstance(density.family, Structure) else ():
            if density not in spec.likelihoods:
                square = read_square(name, density, source)
                facts[_key(name, density)] = {"values": square.values, "labels": square.labels}
            elif name in source or not prior_only:
                values = row_matrix(name, density, source, index)
                diagonal = values.diagonal()
                facts[OF_ROWS + name] = {"values": values, "rows": index}
                facts[f"diagonal:{name}"] = float(diagonal[0]) if np.allclose(diagonal, diagonal[0], atol=0) else None
    return facts


def _key(name: str, density: Density) -> str:
    assert isinstance(density.family, Structure)
    return f"{'matrix' if density.family.formula else 'neighbours'}:{name}"


def squares_of(prior: Density, facts: Mapping[str, Any]) -> list[Square]:
    assert isinstance(prior.family, Structure)
    found = [(name, facts[_key(name, prior)]) for name in prior.family.matrices]
    return [Square(name, prior.span, fact["values"], fact["labels"]) for name, fact in found]


def matrix_as_given(name: str, facts: Mapping[str, Any]) -> Any:
    """In a form that can be passed in again, or None if it is not among the facts."""
    if (fact := facts.get(OF_ROWS + name)) is not None:
        is_positional = fact["rows"].equals(pd.RangeIndex(len(fact["rows"])))
        return fact["values"] if is_positional else pd.DataFrame(fact["values"], fact["rows"], fact["rows"])
    fact = facts.get(f"matrix:{name}") or facts.get(f"neighbours:{name}")
    if fact is None or fact["labels"] is None:
        return fact and fact["values"]
    labels = pd.Index(fact["labels"].labels, object)
    if sparse.issparse(fact["values"]):
        return pd.DataFrame.sparse.from_spmatrix(fact["values"].astype(int), labels, labels)
    return pd.DataFrame(fact["values"], labels, labels)


def row_matrix(name: str, likelihood: Density, source: Source, index: Any) -> Array:
    """In the order of the rows. It is matched by label if both it and the rows have labels."""
    square = read_square(name, likelihood, source)
    is_numbered = index.dtype.kind in "iu"
    if square.labels is not None and not (is_numbered and square.labels.position(index[0]) < 0):
        rows = read_labels(index)
        is_position = isinstance(index, pd.RangeIndex) and square.labels.positions(rows.levels).min() < 0
        if not is_position:
            return square.at(square.places(rows.levels, "the data's index")[rows.codes])
    if len(square) != len(index):
        raise DataError(
            f"{name!r} has {len(square):,} rows and columns, but the data has {len(index):,} rows.",
            likelihood.span,
            "Give it one for each row, or label it as the data's index is labelled.",
        )
    return square.values


def read_square(name: str, density: Density, source: Source) -> Square:
    assert isinstance(density.family, Structure)
    is_map = density.family.formula is None
    span = density.span
    raw = source.raw(name, span)
    shape = getattr(raw, "shape", None) or np.shape(np.array(raw, object))
    if len(shape) != 2 or shape[0] != shape[1]:
        raise DataError(
            f"{name!r} must be a square matrix here, but has the shape {tuple(shape)}.",
            span,
            "Give it a row and a column for each label. If a column holds the labels, make that the index.",
        )
    if not is_map and shape[0] > limits.DENSE_ELEMENTS:
        raise DataError(
            f"{name!r} has {shape[0]:,} rows and columns, and the limit for a covariance is {limits.DENSE_ELEMENTS:,}.",
            span,
            "For distances between coordinates use gp, and for neighbours use icar.",
        )
    try:
        values = _numbers(raw)
        labels, columns = _labels(raw) if isinstance(raw, pd.DataFrame) else (None, None)
    except BadColumn as bad:
        raise bad.about(name, span, lambda row: f"row {row}") from None
    values = values if columns is None else values[:, columns]
    square = Square(name, span, values, labels)
    _check_entries(square, is_map)
    if not is_map:
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return Square(name, span, (dense + dense.T) / 2, labels)
    lower = sparse.tril(sparse.csr_array(values), -1, format="csr")
    lower.eliminate_zeros()
    return Square(name, span, sparse.csr_array(lower + lower.T), labels)


def _numbers(raw: Any) -> Any:
    """A large map stays sparse, and so does a DataFrame that labels one."""
    if isinstance(raw, pd.DataFrame) and all(isinstance(dtype, pd.SparseDtype) for dtype in raw.dtypes):
        return sparse.csr_array(raw.sparse.to_coo(), dtype=float)
    return sparse.csr_array(raw, dtype=float, copy=True) if sparse.issparse(raw) else read_matrix(raw).values


def _labels(frame: pd.DataFrame) -> tuple[Levels | None, Array | None]:
    """The labels in the order of the rows, and the order that the columns need to match."""
    sides = []
    for side in (frame.index, frame.columns):
        if not (isinstance(side, pd.RangeIndex) and side.equals(pd.RangeIndex(len(side)))):
            read = read_labels(side)
            if read.codes.min() < 0 or len(np.unique(read.codes)) < len(side):
                raise BadColumn("has a label that is missing or repeated", "Give each row and column its own.")
            sides.append(Levels(tuple(map(read.label, range(len(side))))))
    if len(sides) < 2:
        return next(iter(sides), None), None
    columns = sides[1].positions(sides[0])
    if columns.min() < 0:
        raise BadColumn(
            f"has the row {sides[0].labels[columns.argmin()]!r}, but no such column",
            "Give its rows and columns the same labels, or pass .to_numpy() to match it by order.",
        )
    return sides[0], columns


def _check_entries(square: Square, is_map: bool) -> None:
    def entry(row: int, column: int) -> str:
        labels: Sequence[Any] = square.labels.labels if square.labels else range(len(square))
        return f"{square.values[row, column]:.8g} at [{labels[row]!r}, {labels[column]!r}]"

    def first(cells: Any, is_bad: Array) -> tuple[int, int] | None:
        return (cells.row[is_bad.argmax()], cells.col[is_bad.argmax()]) if is_bad.any() else None

    cells = sparse.coo_array(square.values)
    if at := first(cells, ~np.isfinite(cells.data)):
        raise DataError(f"{square.name!r} has {entry(*at)}.", square.span, "Give every pair a finite number.")
    if is_map and (at := first(cells, (cells.data != 0) & (cells.data != 1))):
        raise DataError(
            f"{square.name!r} must be 1 for neighbours and otherwise 0, but has {entry(*at)}.",
            square.span,
            f"If it holds weights, pass {square.name} > 0. If it holds distances, use cov_GPL1 or cov_GPL2.",
        )
    skew = sparse.coo_array(square.values - square.values.T)
    if at := first(skew, np.abs(skew.data) > _ASYMMETRY * np.abs(cells.data).max(initial=0)):
        raise DataError(
            f"{square.name!r} is not symmetric: it has {entry(*at)}, and {entry(*at[::-1])}.",
            square.span,
            "Mend the pair, and see that its rows and columns are in the same order.",
        )
