"""Tables and columns of other libraries, and lists of records, seen as pandas' arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from quappy.errors import DataError


class LazyColumns(Mapping[str, Any]):
    """A table whose columns are converted when they are first asked for."""

    def __init__(self, names: Iterable[str], size: int, convert: Callable[[str], Any]) -> None:
        self.names = dict.fromkeys(names)
        self.size = size
        self._convert = cache(convert)

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(name)
        return self._convert(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def foreign_table(data: Any) -> LazyColumns | None:
    """None for anything that is no table in memory."""
    if isinstance(data, np.ndarray):
        return LazyColumns(data.dtype.names, len(data), data.__getitem__) if data.dtype.names and data.ndim else None
    if isinstance(data, list | tuple):
        return _records(data) if all(isinstance(record, Mapping) for record in data) else None
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise DataError("The table has several columns with one name.", remedy="Drop or rename all but one.") from None
    if not isinstance(frame, nw.DataFrame):
        return None
    return LazyColumns(frame.columns, len(frame), lambda name: _array(frame[name]))


def with_labels(raw: Any) -> Any:
    """Another library's labelled vector or matrix in pandas, since an array of it would lose the labels."""
    if hasattr(raw, "coords") and hasattr(raw, "to_pandas") and len(raw.indexes) and raw.ndim <= 2:
        return raw.to_pandas()
    if isinstance(raw, pd.DataFrame) or not hasattr(raw, "columns") or (table := foreign_table(raw)) is None:
        return raw
    frame = pd.DataFrame(dict(table))
    # Polars names the columns of a bare array so.
    return frame.to_numpy() if list(table) == [f"column_{number}" for number in range(len(table))] else frame


def foreign_column(raw: Any) -> Any:
    """The array of another library's Series. Anything else passes through."""
    if not hasattr(raw, "null_count"):
        return raw
    import narwhals.stable.v2 as nw

    if hasattr(raw, "dictionary_encode") and not hasattr(raw, "chunks"):
        import pyarrow

        raw = pyarrow.chunked_array([raw])
    series = nw.from_native(raw, allow_series=True, pass_through=True)
    return _array(series) if isinstance(series, nw.Series) else raw


def _records(records: Sequence[Mapping[str, Any]]) -> LazyColumns:
    """A key that a record lacks is a gap."""
    names = (name for record in records for name in record)
    return LazyColumns(names, len(records), lambda name: [record.get(name) for record in records])


def _array(series: Any) -> Any:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if series.implementation.is_pyarrow():
        return pd.arrays.ArrowExtensionArray(series.to_native())
    if dtype == nw.Enum:
        return pd.Categorical(series.to_numpy(), dtype.categories, ordered=True)
    if dtype == nw.Datetime and dtype.time_zone:
        return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone).array
    if dtype.is_integer() and series.null_count():
        # As floats, large whole numbers would merge.
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    return series.to_numpy()
