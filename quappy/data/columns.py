"""Read one column as numbers, as labels or as a matrix. Missing values become NaN or the code -1."""

import numbers
from collections.abc import Callable, KeysView, Mapping, Set, ValuesView
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.labels import Label, Labelled, Levels, sort_key, text_label
from quappy.data.other_tables import foreign_column, foreign_table
from quappy.errors import DataError, Span

_LARGEST_EXACT = 2**53  # Beyond it, float64 skips whole numbers.


class BadColumn(Exception):
    """What is wrong with a column, for the caller to tell with the column's name and the row's."""

    def __init__(self, complaint: str, remedy: str, row: int | None = None) -> None:
        self.complaint = complaint
        self.remedy = remedy
        self.row = row

    def about(self, name: str, span: Span | None, row_name: Callable[[int], str]) -> DataError:
        place = "" if self.row is None else f" in {row_name(self.row)}"
        return DataError(f"{name!r} {self.complaint}{place}.", span, self.remedy)


@dataclass(frozen=True)
class Matrix:
    values: Array
    names: tuple[Label, ...] | None


def as_array(raw: Any) -> Any:
    """A NumPy or pandas array with the same values, which may share memory with `raw`."""
    if type(raw) is np.ndarray and raw.dtype.kind in "fiub":
        return raw
    if isinstance(raw, pd.Series | pd.Index):
        return raw.values if isinstance(raw.dtype, np.dtype) else raw.array
    raw = foreign_column(raw)
    if isinstance(raw, pd.api.extensions.ExtensionArray):
        return raw
    if isinstance(raw, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(raw), None, raw.data.astype(object))  # type: ignore[call-overload]
    if isinstance(raw, KeysView | ValuesView):
        raw = list(raw)
    if isinstance(raw, Set | Mapping) or hasattr(raw, "__next__"):
        raise BadColumn(f"is a {type(raw).__name__}, which has no rows", "Pass a list or an array.")
    try:
        values = raw.toarray() if hasattr(raw, "toarray") else np.asarray(raw)
    except ValueError:
        raise BadColumn("has rows of different lengths", "Give one value to a row, or a rectangular matrix.") from None
    # NumPy turns [1, "a"] into two strings.
    return np.asarray(raw, object) if values.dtype.kind in "US" else values


def read_numbers(raw: Any) -> Array:
    """A fresh float64 array, with no axes for a scalar."""
    return _to_floats(_one_column(raw))


def read_exactly(raw: Any, floats: Array) -> Array | None:
    """The column in its own type, if a comparison could come out otherwise for its `floats`. A gap holds 0 or NaN."""
    if getattr(raw, "dtype", None) is floats.dtype:
        return None
    values = _one_column(raw)
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)
    if dtype.kind == "f":
        return floats.astype(dtype) if isinstance(dtype, np.dtype) and dtype.itemsize < 8 else None
    if not floats.size or not max(np.fmax.reduce(floats, None), -np.fmin.reduce(floats, None)) >= _LARGEST_EXACT:
        return None
    if isinstance(values, np.ndarray) and dtype.kind in "iu":
        return values.copy()
    cells = np.where(np.isnan(floats), 0, np.asarray(values.astype(object)))
    if not all(isinstance(cell, numbers.Integral) for cell in cells.flat):
        return None
    try:
        return cells.astype(np.int64 if cells.min() < 0 else np.uint64)
    except OverflowError:
        # No integer type of pandas holds these either.
        return None


def read_matrix(raw: Any) -> Matrix:
    if not isinstance(raw, pd.DataFrame) and hasattr(raw, "columns"):
        # As an array it would lose its column names, and new data would be matched by position.
        if (table := foreign_table(raw)) is None:
            raise BadColumn("is a table that cannot be read", "Convert it to a pandas DataFrame.")
        raw = pd.DataFrame(dict(table))
    if isinstance(raw, pd.DataFrame):
        names = tuple(_label(name, lenient=True) for name in raw.columns)
        if len(set(map(str, names))) < len(names):
            raise BadColumn("has two columns with the same name", "Give each column of the matrix its own name.")
        values = np.empty(raw.shape, order="F")
        for position, (_, column) in enumerate(raw.items()):
            values[:, position] = read_numbers(column)
        is_unnamed = names == tuple(range(len(names)))
        matrix = Matrix(values, None if is_unnamed else names)
    else:
        values = as_array(raw)
        if values.ndim not in (1, 2):
            raise BadColumn(f"has {values.ndim} axes, and a matrix has 2", "Pass an array of rows by columns.")
        matrix = Matrix(_to_floats(values).reshape(len(values), values.shape[-1] if values.ndim == 2 else 1), None)
    if not matrix.values.shape[1]:
        raise BadColumn("has no columns", "Pass an array of rows by columns.")
    return matrix


def read_labels(raw: Any) -> Labelled:
    values = _one_column(raw)
    shape = values.shape
    if isinstance(values.dtype, pd.ArrowDtype) and hasattr(values.dtype.pyarrow_dtype, "ordered"):
        # Arrow's form of a categorical.
        values = values.__arrow_array__().to_pandas().array
    if isinstance(values, pd.Categorical):
        labels = [_label(label, lenient=True) for label in values.categories]
        return _merged(values.codes, labels, Levels((), is_declared=True, is_ordered=bool(values.ordered)))
    if isinstance(values, np.ndarray) and values.dtype.kind == "i" and (counted := _counted(values)) is not None:
        return counted
    try:
        codes, distinct = pd.factorize(values if shape else values.reshape(1))
    except (TypeError, NotImplementedError):
        raise BadColumn("holds lists or other containers", "Labels are strings, whole numbers or booleans.") from None
    if distinct.dtype.kind in "iu":
        order = np.argsort(np.asarray(distinct))
        # The last entry keeps the code of a missing value at -1.
        recode = np.append(np.argsort(order), -1)
        return Labelled(recode[codes].reshape(shape), Levels(tuple(np.asarray(distinct)[order].tolist())))
    labels = []
    for code, value in enumerate(distinct):
        try:
            labels.append(_label(value))
        except BadColumn as problem:
            problem.row = int((codes == code).argmax())
            raise
    return _merged(codes.reshape(shape), labels, Levels(()))


def read_factor(raw: Any) -> Labelled:
    """As `read_labels`, but a fraction is a label too."""
    values = _one_column(raw)
    if (
        values.dtype == object
        and values.ndim
        and pd.api.types.infer_dtype(values) in ("floating", "mixed-integer-float")
    ):
        values = _to_floats(values)
    if values.dtype.kind != "f":
        return read_labels(values)
    codes, distinct = pd.factorize(values if values.ndim else values.reshape(1), sort=True)
    labels = [_label(value, lenient=True) for value in distinct]
    return Labelled(codes.reshape(values.shape), Levels(tuple(labels)))


def _counted(values: Array) -> Labelled | None:
    """Whole numbers that lie close together need no hashing and no sorting. None for any others."""
    if values.size < 2:
        return None
    low = int(values.min())
    if int(values.max()) - low > values.size:
        return None
    offsets = values.astype(np.intp) - low
    is_present = np.bincount(offsets) > 0
    labels = is_present.nonzero()[0] + low
    return Labelled((is_present.cumsum() - 1)[offsets], Levels(tuple(labels.tolist())))


def holds_labels(raw: Any) -> bool:
    """Whether it is a categorical or text."""
    values = _one_column(raw)
    if isinstance(values, pd.Categorical) or hasattr(getattr(values.dtype, "pyarrow_dtype", None), "ordered"):
        return True
    if values.dtype.kind in "fiubMm":
        return False
    cells = pd.Series(np.ravel(values) if isinstance(values, np.ndarray) else values).dropna()
    kinds = set(map(type, cells if values.dtype == object else cells[:1]))
    if all(_is_number(kind) or issubclass(kind, date | timedelta) for kind in kinds):
        return False
    # One stray word makes pandas read a whole column of numbers as text.
    is_number = pd.to_numeric(cells.astype(str).drop_duplicates().str.replace(",", ""), errors="coerce").notna()
    if is_number.mean() > 0.5:
        raise BadColumn(
            "is text, but most of its values read as numbers",
            "Convert it with pandas.to_numeric. If they are labels, write factor(...), or use .astype('category').",
        )
    return True


def split_junk(raw: Any, reader: Callable[[Any], Any]) -> tuple[Array, Array] | None:
    """The cells that `reader` takes and those that it refuses, each with None for the others. None if it takes none."""
    if reader is read_matrix or not (values := _one_column(raw)).ndim:
        return None
    cells = pd.Series(values).to_numpy(object)
    is_present = ~pd.isna(cells)
    takes = _is_label if reader is not read_numbers else lambda cell: _is_number(type(cell))
    is_sound = np.zeros(len(cells), bool)
    is_sound[is_present] = [takes(cell) for cell in cells[is_present]]
    return (np.where(is_sound, cells, None), np.where(is_sound, None, cells)) if is_sound.any() else None


def _is_label(value: Any) -> bool:
    return isinstance(value, numbers.Integral) or not _is_number(type(value)) or float(value).is_integer()


def _merged(codes: Array, labels: list[Label], kind: Levels) -> Labelled:
    """Join labels that read the same, count blank ones as missing, and sort unless the order is declared."""
    distinct = list({str(label): label for label in labels if label != ""}.values())
    levels = Levels(
        tuple(distinct if kind.is_declared else sorted(distinct, key=sort_key)), kind.is_declared, kind.is_ordered
    )
    return Labelled(np.array([*map(levels.position, labels), -1], np.intp)[codes], levels)


def _label(value: Any, *, lenient: bool = False) -> Label:
    if isinstance(value, str):
        return text_label(value)
    if isinstance(value, np.timedelta64):
        # NumPy counts a duration as an integer.
        return str(pd.Timedelta(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        if float(value).is_integer():
            return int(float(value))
        if not lenient:
            raise BadColumn(
                f"is used as an index, but has the value {value}",
                "Labels are strings, whole numbers or booleans. To give each value its own, use .astype('category').",
            )
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    return str(value).removesuffix(" 00:00:00")


def _one_column(raw: Any) -> Any:
    values = as_array(raw.iloc[:, 0] if isinstance(raw, pd.DataFrame) and raw.shape[1] == 1 else raw)
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim > 1:
        raise BadColumn(
            f"is a matrix of shape {values.shape}, but is used as one column", "Multiply it by a vector: X @ w."
        )
    return values


def _is_number(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, numbers.Real | Decimal | np.bool_)


def _to_floats(values: Any) -> Array:
    kind = values.dtype.kind
    if kind in "fiub":
        if isinstance(values, np.ndarray):
            return values.astype(np.float64)
        return values.to_numpy(np.float64, na_value=np.nan, copy=True)
    if kind in "Mm" and values.size:
        times = pd.Series(values.ravel())
        row = int(times.notna().argmax())
        raise BadColumn(
            f"is used in arithmetic, but has the date or duration {times.iloc[row]}",
            "Turn it into a number first, as in (dates - dates.min()).dt.days.",
            row * len(values) // len(times) if values.ndim else None,
        )
    objects = np.asarray(values, object)
    flat = objects.ravel()
    present = ~pd.isna(flat)
    strangers = {kind for kind in set(map(type, flat[present])) if not _is_number(kind)}
    if strangers:
        suspects = np.flatnonzero(present & np.array([type(value) in strangers for value in flat]))
        # One stray word makes pandas read a whole column as text, so point at the word.
        unreadable = suspects[pd.isna(pd.to_numeric(pd.Series(flat[suspects]).astype(str), errors="coerce")).to_numpy()]
        first = int((unreadable if len(unreadable) else suspects)[0])
        raise BadColumn(
            f"is used in arithmetic, but has the {'text' if isinstance(flat[first], str) else 'value'} {flat[first]!r}",
            "If it should be a number, convert the column (pandas.to_numeric, or read_csv's decimal= and na_values=). "
            'If it is a category, use it as an index, a[column], or compare it, column == "label".',
            first * len(objects) // len(flat) if objects.ndim else None,
        )
    try:
        return np.where(present, flat, np.nan).astype(np.float64).reshape(objects.shape)
    except OverflowError:
        raise BadColumn("has a number too large for floating point", "Rescale the column.") from None
