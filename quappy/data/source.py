"""The user's data, before anything has been read from it."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from quappy.arrays import Array, in_parallel
from quappy.data.columns import (
    BadColumn,
    Matrix,
    as_array,
    holds_labels,
    read_exactly,
    read_factor,
    read_labels,
    read_matrix,
    read_numbers,
    split_junk,
)
from quappy.data.gaps import Junk, Unchecked
from quappy.data.labels import Labelled
from quappy.data.other_tables import LazyColumns, foreign_table
from quappy.data.partitions import is_partitioned
from quappy.data.table import Needs, Table, row_name
from quappy.errors import DataError, Span, listing, suggest

_Read = TypeVar("_Read")
_WORTH_THREADS = 200_000  # Rows. With fewer, a column is copied before a thread has started.
_SMALL_FRAME = 20_000  # Cells. Up to here, one more copy of them costs less than a Series.


class Source:
    """A table or a mapping, and constants beside it. Only the columns that are asked for are touched."""

    def __init__(self, data: Any, constants: Mapping[str, Any] | None = None) -> None:
        self.data = _as_columns({} if data is None else data)
        self.is_frame = isinstance(self.data, pd.DataFrame)
        if constants is not None and not (
            isinstance(constants, Mapping) and all(isinstance(n, str) for n in constants)
        ):
            raise DataError("constants must be a mapping from names to values.", remedy='Write constants={"xbar": 45}.')
        self.constants = dict(constants or {})
        self._columns = self.data.columns.to_numpy(object).tolist() if self.is_frame else list(self.data)
        self.names = {name for name in self._columns if isinstance(name, str)}
        if shared := sorted(self.names & self.constants.keys()):
            raise DataError(f"{listing(shared)} is both in the data and in constants.", remedy="Give it once.")
        self.names |= self.constants.keys()

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def is_scalar(self, name: str) -> bool:
        if isinstance(self.data, pd.DataFrame | LazyColumns) and name not in self.constants:
            return False
        raw = self.raw(name, None)
        return isinstance(raw, str | bytes) or not hasattr(raw, "__len__") or getattr(raw, "ndim", 1) == 0

    def index_names(self) -> list[str]:
        """Those of a DataFrame's index that no column has."""
        return (
            [name for name in self.data.index.names if isinstance(name, str) and name not in self]
            if self.is_frame
            else []
        )

    def index_of(self, names: Collection[str]) -> Any:
        """That of the table which reading these columns gives, before any row is dropped."""
        raws = {name: self.raw(name, None) for name in names if not self.is_scalar(name)}
        index = self._index(raws)
        return pd.RangeIndex(self._size({name: len(raw) for name, raw in raws.items()})) if index is None else index

    def has_gaps(self, name: str) -> bool:
        try:
            return bool(np.any(pd.isna(as_array(self.raw(name, None)))))
        except BadColumn:
            return False

    def holds_labels(self, name: str) -> bool:
        """For a column whose use does not say how to read it."""
        try:
            return holds_labels(self.raw(name, None))
        except BadColumn as bad:
            raise bad.about(name, None, partial(row_name, None)) from None

    def read(self, needs: Needs, *, drop: bool = False, remedy: str = "") -> tuple[Table, Array | None]:
        """The needed columns, and which rows were complete if some were dropped.

        `remedy` is the advice for a missing value.
        """
        return self.read_unchecked(needs).complete(drop=drop, remedy=remedy)

    def read_unchecked(self, needs: Needs) -> Unchecked:
        """The needed columns with their gaps, for a caller that knows only afterwards which rows matter."""
        spans = needs.spans()
        at_hand = self._in_one_array(needs)
        raws = {name: at_hand[name] if name in at_hand else self.raw(name, span) for name, span in spans.items()}
        index = self._index(raws)
        junk: list[Junk] = []
        is_large = index is not None and len(index) > _WORTH_THREADS

        def read(reader: Callable[[Any], _Read], names: Collection[str]) -> dict[str, _Read]:
            def one(name: str) -> _Read:
                try:
                    return reader(raws[name])
                except BadColumn as bad:
                    parts = None if bad.row is None else split_junk(raws[name], reader)
                    if parts is None:
                        raise bad.about(name, spans[name], partial(row_name, index)) from None
                    junk.append(Junk(name, parts[1], reader))
                    return reader(parts[0])

            return dict(zip(names, (in_parallel if is_large else map)(one, list(names)), strict=True))

        numbers = read(read_numbers, needs.numbers)
        labels = read(read_labels, [name for name in needs.labels if name not in needs.factors])
        labels |= read(read_factor, [name for name in needs.labels if name in needs.factors])
        matrices = read(read_matrix, needs.matrices)
        exact = {name: read_exactly(raws[name], values) for name, values in numbers.items()}
        exact = {name: values for name, values in exact.items() if values is not None}
        junk.sort(key=lambda each: list(spans).index(each.name))
        return Unchecked(self._table(numbers, labels, matrices, index, exact), needs, tuple(junk))

    def _table(
        self,
        numbers: dict[str, Any],
        labels: dict[str, Labelled],
        matrices: dict[str, Matrix],
        index: Any,
        exact: dict[str, Array],
    ) -> Table:
        """A scalar number stays one, and a scalar label is repeated for each row."""
        arrays = numbers | {name: column.codes for name, column in labels.items()}
        arrays |= {name: matrix.values for name, matrix in matrices.items()}
        size = self._size({name: len(values) for name, values in arrays.items() if values.ndim})
        scalars = frozenset([name for name, values in arrays.items() if not values.ndim])
        for name in scalars & numbers.keys():
            numbers[name] = numbers[name][()]
        for name in scalars & labels.keys():
            labels[name] = Labelled(np.full(size, labels[name].codes), labels[name].levels)
        return Table(size, numbers, labels, matrices, scalars, index, exact)

    def raw(self, name: str, span: Span | None) -> Any:
        if name in self.constants:
            return self.constants[name]
        if name not in self.names:
            remedy = suggest(name, self.names, f"Add it. The data has {listing(sorted(self.names))}.")
            raise DataError(f"The data has no column {name!r}.", span, remedy)
        raw = self.data[name]
        if self.is_frame and isinstance(raw, pd.DataFrame) and self.data.columns.nlevels == 1:
            raise DataError(f"The data has {raw.shape[1]} columns named {name!r}.", span, "Drop or rename all but one.")
        return raw

    def _in_one_array(self, needs: Needs) -> dict[str, Array]:
        """The columns of a small DataFrame of numbers. Making each a Series would be a twentieth of a small fit.

        One array has one type, so this serves no model that needs the columns' own.
        """
        width = len(self._columns)
        if not self.is_frame or needs.labels or needs.is_compared or width > 2 * len(needs.numbers):
            return {}
        if width * len(self.data) > _SMALL_FRAME or len(set(self._columns)) < width:
            return {}
        values = self.data.to_numpy()
        return dict(zip(self._columns, values.T, strict=True)) if values.dtype.kind in "fi" else {}

    def _index(self, raws: Mapping[str, Any]) -> Any:
        """The rows' labels. Columns that have an index must agree, because rows are matched by position."""
        index = self.data.index if self.is_frame else None
        owner = "The data"
        for name, raw in raws.items():
            if (name in self.constants or not self.is_frame) and isinstance(raw, pd.Series | pd.DataFrame):
                if index is None:
                    index = raw.index
                    owner = repr(name)
                elif len(raw) == len(index) and not raw.index.equals(index):
                    pairs = enumerate(zip(index, raw.index, strict=True))
                    row = next((i for i, (a, b) in pairs if str(a) != str(b)), 0)
                    raise DataError(
                        f"{owner} and {name!r} have different indexes: at position {row} they have "
                        f"{listing([index[row], raw.index[row]])}.",
                        remedy="Align them in one DataFrame, or pass .to_numpy() to match them by position.",
                    )
        if not self.is_frame and index is not None and index.inferred_type == "string":
            self._check_unindexed(index, owner)
        return index

    def _check_unindexed(self, index: Any, owner: str) -> None:
        """A mapping's column that has no index may still show, by holding these labels, that its rows are reordered."""
        reordered = []
        for name in sorted(self.names - self.constants.keys()):
            raw = self.data[name]
            if self.is_scalar(name) or isinstance(raw, pd.Series) or getattr(raw, "ndim", 1) > 1:
                continue
            if len(raw) == len(index) and all(isinstance(cell, str) for cell in raw):
                if list(raw) == list(index):
                    return
                if set(raw) == set(index):
                    reordered.append(name)
        if reordered:
            raise DataError(
                f"The column {reordered[0]!r} has the labels of the index of {owner}, but in another order.",
                remedy="Put the rows in one order with .loc[labels], or pass .to_numpy() to match them by position.",
            )

    def _size(self, lengths: dict[str, int]) -> int:
        is_table = isinstance(self.data, pd.DataFrame | LazyColumns)
        if not lengths and not is_table:
            # Nothing that is needed has rows, so the other columns say how many were meant.
            others = [name for name in sorted(self.names - self.constants.keys()) if not self.is_scalar(name)]
            # A matrix may be over labels, and not over the rows.
            columns = [name for name in others if len(getattr(self.data[name], "shape", ())) < 2]
            lengths = {name: len(self.data[name]) for name in columns or others}
        first, size = next(iter(lengths.items()), ("", 1))
        if is_table:
            size = len(self.data) if self.is_frame else self.data.size
        for name, length in lengths.items():
            if length != size:
                raise DataError(
                    f"{'The data' if is_table else repr(first)} has {size:,} rows, but {name!r} has {length:,}.",
                    remedy="Give every column the same length. A single value for all rows goes in as a scalar, "
                    f"and a value for each label needs an index: {name}[g].",
                )
        if not size:
            raise _no_rows()
        return size


def _no_rows() -> DataError:
    return DataError("The data has no rows.", remedy="Check the filter or the file that it came from.")


def _as_columns(data: Any) -> Any:
    if isinstance(data, pd.DataFrame | Mapping):
        return data
    if is_partitioned(data):
        raise DataError(
            "This needs its rows in memory, and was given a Dask DataFrame.",
            remedy="Pass some of them, as data.head(1000). Fitting, predict and expected(average=...) take them all.",
        )
    if (table := foreign_table(data)) is not None:
        if not table.size:
            raise _no_rows()
        return table
    if isinstance(data, str | os.PathLike):
        remedy = "Read the file first: pandas.read_csv(path), or qp.load_data(name) for the book's data."
    elif isinstance(data, pd.Series):
        remedy = "Pass data.to_frame() if it is a column, or data.to_dict() if it is a row."
    else:
        method = next((name for name in ("collect", "compute", "read_all", "to_pandas") if hasattr(data, name)), None)
        remedy = f"Pass data.{method}()." if method else 'Pass pandas.DataFrame(data), or {"y": values}.'
    kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}".removeprefix("builtins.")
    raise DataError(
        f"The data must be a table in memory, a list of records or a mapping of columns, not a {kind}.", remedy=remedy
    )
