"""Values that go with labels and not with rows: the data ``Z`` of ``Z[g]``, and summaries by label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import BadColumn, read_labels, read_matrix, read_numbers
from quappy.data.labels import Levels, numbered
from quappy.data.other_tables import with_labels
from quappy.errors import DataError, Span


def offsets_in(axes: Sequence[Levels], cells: Array | None, positions: Sequence[Any]) -> Array:
    """Where combinations of labels are among all, or among the sorted flat `cells`. -1 for those that are not."""
    positions = np.broadcast_arrays(*positions)
    flat = np.ravel_multi_index(positions, [len(axis) for axis in axes], mode="clip")
    is_found = np.min(positions, axis=0) >= 0
    if cells is None:
        return np.where(is_found, flat, -1)
    offsets = np.searchsorted(cells, flat).clip(max=len(cells) - 1)
    return np.where(is_found & (cells[offsets] == flat), offsets, -1)


@dataclass(frozen=True)
class Tabulated:
    axes: Sequence[Levels]
    values: Array
    """With one axis for each of `axes`, or else one value for each of `cells`."""
    cells: Array | None = None
    """The combinations of labels that have a value, as sorted flat positions."""

    def at(self, positions: Sequence[Any]) -> Any:
        """NaN where a position is -1, or there is no value."""
        offsets = offsets_in(self.axes, self.cells, positions)
        return np.where(offsets < 0, np.nan, self.values.ravel()[offsets])[()]

    def as_given(self) -> Any:
        """In a form that can be passed in again."""
        labels = [list(axis.labels) for axis in self.axes]
        return pd.Series(self.values, *labels) if len(labels) == 1 else pd.DataFrame(self.values, *labels)


def read_tabulated(name: str, raw: Any, span: Span | None) -> dict[str, Any]:
    """The fields of a `Tabulated`. The labels are a Series' index or a mapping's keys, or else count from 1."""
    raw = pd.Series(dict(raw)) if isinstance(raw, Mapping) else raw
    raw = with_labels(raw) if hasattr(raw, "coords") else raw
    try:
        is_matrix = np.ndim(raw) == 2 and np.shape(raw)[1] > 1
        values = read_matrix(raw).values if is_matrix else read_numbers(raw)
        indexes = raw.axes if isinstance(raw, pd.Series | pd.DataFrame) else [None] * values.ndim
        axes = [_levels(index, size) for index, size in zip(indexes, values.shape, strict=False)]
    except BadColumn as bad:
        raise DataError(f"{name!r} {bad.complaint}.", span, bad.remedy) from None
    except ValueError:
        raise DataError(f"{name!r} has rows of different lengths.", span, "Pass a rectangular array.") from None
    if not values.size:
        raise DataError(f"{name!r} is empty.", span, "Give it one value for each label.")
    return {"axes": axes, "values": values}


def _levels(index: Any, size: int) -> Levels:
    if index is None:
        return numbered(size)
    if (levels := read_labels(index).in_row_order()) is None:
        raise BadColumn("has a label twice, or a blank one, in its index", "Give it one value for each label.")
    return levels
