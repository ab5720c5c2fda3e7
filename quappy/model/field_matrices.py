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
from quappy.data.labels import Levels, numbered
from quappy.data.other_tables import with_labels
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, Span, listing
from quappy.language.spec import Density, Spec
from quappy.model.field_rows import RowMatch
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


def matrix_facts(spec: Spec, source: Source, index: Any, table: Table, *, prior_only: bool) -> dict[str, Any]:
    """The matrices that the structures read. `index` has the labels of all rows, and `table` those not dropped."""
    facts: dict[str, Any] = {}
    for density in (*spec.priors, *spec.likelihoods):
        for name in density.family.matrices if isinstance(density.family, Structure) else ():
            if density not in spec.likelihoods:
                square = read_square(name, density, source)
                _check_declared(square, density, spec, source, index, table)
                facts[_key(name, density)] = {"values": square.values, "labels": square.labels}
            elif name in source or not prior_only:
                facts[OF_ROWS + name] = fact = on_rows(name, density, source, index, table.index)
                diagonal = fact["values"].diagonal()[fact.get("places", slice(None))]
                facts[f"diagonal:{name}"] = float(diagonal[0]) if np.allclose(diagonal, diagonal[0], atol=0) else None
    return facts


def _check_declared(square: Square, prior: Density, spec: Spec, source: Source, index: Any, table: Table) -> None:
    """The elements of vector[N] are positions in a matrix of other labels. No column may show that they are not."""
    (name,) = prior.names
    axes = spec.shapes[name].axes
    if square.labels is None or not axes or not axes[-1].sizes or len(kept := _kept(index, table.index)) != table.size:
        return
    match = RowMatch(square.name, square.span, square.labels, source, index, kept)
    for column in axes[-1].columns:
        if column == spec.scope.row:
            match.check_positions(np.arange(table.size), name)
        elif column in table.labels and square.labels.positions((own := table.labels[column]).levels).max() < 0:
            every = numbered(len(square)).positions(own.levels)
            match.check_positions(every[own.codes] if every.min() >= 0 else own.codes, name)


def _only_counts(index: Any) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _kept(index: Any, remaining: Any) -> Array:
    return np.arange(len(index)) if len(index) == len(remaining) else np.flatnonzero(index.isin(remaining))


def _key(name: str, density: Density) -> str:
    assert isinstance(density.family, Structure)
    return f"{'matrix' if density.family.formula else 'neighbours'}:{name}"


def squares_of(prior: Density, facts: Mapping[str, Any]) -> list[Square]:
    assert isinstance(prior.family, Structure)
    found = [(name, facts[_key(name, prior)]) for name in prior.family.matrices]
    return [Square(name, prior.span, fact["values"], fact["labels"]) for name, fact in found]


def matrix_as_given(name: str, facts: Mapping[str, Any]) -> Any:
    """In a form that can be passed in again, or None if it is not among the facts."""
    fact = facts.get(OF_ROWS + name) or facts.get(f"matrix:{name}") or facts.get(f"neighbours:{name}")
    if fact is None:
        return None
    if fact.get("labels") is not None:
        labels = pd.Index(fact["labels"].labels, object)
    elif "rows" in fact:
        labels = pd.RangeIndex(len(fact["rows"])) if _only_counts(fact["rows"]) else fact["rows"]
    else:
        return fact["values"]
    if sparse.issparse(fact["values"]):
        return pd.DataFrame.sparse.from_spmatrix(fact["values"].astype(int), labels, labels)
    return pd.DataFrame(fact["values"], labels, labels)


def on_rows(name: str, likelihood: Density, source: Source, index: Any, remaining: Any) -> dict[str, Any]:
    """The fact of a likelihood's matrix: its `values`, the `rows` that it covers, and any `places` of those in it.

    `index` has the labels of all the source's rows, and `remaining` of those that were not dropped.
    """
    square, kept = read_square(name, likelihood, source), _kept(index, remaining)
    places = RowMatch(name, square.span, square.labels, source, index, kept).places() if square.labels else None
    if places is None:
        if len(square) != len(index):
            raise DataError(
                f"{name!r} has {len(square):,} rows and columns, but the data has {len(index):,} rows.",
                square.span,
                "Give it one for each row, or label it as the data's index is labelled.",
            )
        is_numbered = square.labels is None and isinstance(source.raw(name, None), pd.DataFrame)
        if is_numbered and index.dtype.kind in "iu" and index.isin(range(len(index))).all() and not _only_counts(index):
            raise DataError(
                f"{name!r} and the data both have row numbers for an index, but in different orders.",
                square.span,
                f"To match by number, pass {name}.loc[data.index, data.index].to_numpy() in constants. "
                f"To match by order, pass {name}.to_numpy().",
            )
        # A refit finds its rows by this index, unless it only counts.
        return {"values": square.values, "labels": square.labels if _only_counts(index) else None, "rows": index}
    if len(places) > limits.DENSE_ELEMENTS:
        raise DataError(
            f"A covariance over {len(places):,} rows is past the limit of {limits.DENSE_ELEMENTS:,}.",
            square.span,
            "Where rows share labels, give each label an effect: k[g] ~ multi_normal(0, K).",
        )
    return {"values": square.values, "labels": square.labels, "rows": index[kept], "places": places}


def over_rows(name: str, fact: Mapping[str, Any], index: Any, span: Span) -> Array:
    """The matrix of a fact, over those of its rows that `index` has."""
    rows, values = fact["rows"], fact["values"]
    if rows.equals(index):
        return values[np.ix_(fact["places"], fact["places"])] if "places" in fact else values
    if not rows.is_unique:
        raise DataError(
            f"This uses some of the rows, and the data's index repeats, so it cannot say where they are in {name!r}.",
            span,
            "Give the data a unique index, as .reset_index(drop=True) does.",
        )
    places = fact.get("places", np.arange(len(rows)))[rows.get_indexer(index)]
    return values[np.ix_(places, places)]


def read_square(name: str, density: Density, source: Source) -> Square:
    assert isinstance(density.family, Structure)
    is_map = density.family.formula is None
    span = density.span
    raw = with_labels(source.raw(name, span))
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
