"""Find each row of the data in a labelled matrix, by the index or by the column that holds the matrix's labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import BadColumn, read_factor, read_labels
from quappy.data.labels import Label, Labelled, Levels
from quappy.data.source import Source
from quappy.data.table import row_name
from quappy.errors import DataError, Span, listing

_BY_ORDER = "To match by order, pass the matrix's .to_numpy()."


@dataclass(frozen=True)
class _Key:
    """What may name the rows: a column, or if it has no `name`, the index."""

    name: str | None
    column: Labelled
    places: Array
    """In the matrix, or -1."""

    def __str__(self) -> str:
        return "the data's index" if self.name is None else f"the column {self.name!r}"

    @property
    def is_complete(self) -> bool:
        return bool(self.places.min() >= 0)

    @property
    def is_distinct(self) -> bool:
        return self.column.in_row_order() is not None

    @property
    def has_words(self) -> bool:
        """Numbers may be among a matrix's labels by chance, as counts are."""
        return any(isinstance(label, str) and not label.isdecimal() for label in self.column.levels.labels)


@dataclass(frozen=True)
class RowMatch:
    matrix: str
    span: Span
    labels: Levels
    source: Source
    index: pd.Index
    """Of all the source's rows."""
    kept: Array
    """The positions of those that were not dropped. Only they need a place."""

    def places(self) -> Array | None:
        """Of the kept rows. None if nothing in the data has the labels, so that only the order is left."""
        index = self._key(None, read_factor(self.index))
        is_chosen = self.index.dtype.kind not in "iu" or self.index.name is not None
        if is_chosen and index.is_complete:
            return index.places
        keys = [index, *self._columns()]
        complete = [key for key in keys if key.is_complete and (key is index or key.has_words or key.is_distinct)]
        # A column that repeats, such as the mother in a pedigree, does not name the rows if another can.
        complete = [key for key in complete if key.is_distinct] or complete
        if complete:
            return self._agreed(complete)
        suspects = keys[1:] if isinstance(self.index, pd.RangeIndex) else keys
        if (suspect := next(filter(self._nearly_matches, suspects), None)) is not None:
            raise self._lacking(suspect)
        if self.index.dtype.kind not in "iu":
            raise self._lacking(index)
        return None

    def check_positions(self, positions: Array, parameter: str) -> None:
        """Refuse to give the kept rows these positions in the matrix, if a column names each position otherwise."""
        keys = [key for key in self._columns() if key.is_complete and key.has_words]
        count = len(np.unique(positions))
        keys = [
            key
            for key in keys
            if len(np.unique(key.places)) == count == np.unique([key.places, positions], axis=1).shape[1]
        ]
        if keys and not any(np.array_equal(key.places, positions) for key in keys):
            row = int(np.argmax(keys[0].places != positions))
            raise DataError(
                f"The elements of {parameter!r} are the positions in {self.matrix!r}, but {self._row(row)} has "
                f"{keys[0].column.label(row)!r} in {keys[0]}, which is at position {keys[0].places[row] + 1} "
                f"and not {positions[row] + 1}.",
                self.span,
                f"Write {parameter}[{keys[0].name}], with no declared size. {_BY_ORDER}",
            )

    def _key(self, name: str | None, column: Labelled) -> _Key:
        column = column.take(self.kept)
        return _Key(name, column, np.append(self.labels.positions(column.levels), -1)[column.codes])

    def _columns(self) -> Iterator[_Key]:
        """The levels of a MultiIndex count as columns."""
        levels = range(self.index.nlevels) if isinstance(self.index, pd.MultiIndex) else ()
        for level in levels:
            values = self.index.get_level_values(level)
            yield self._key(str(values.name or level), read_factor(values))
        for name in sorted(self.source.names):
            try:
                raw = self.source.raw(name, None)
                if not self.source.is_scalar(name) and getattr(raw, "ndim", 1) == 1 and len(raw) == len(self.index):
                    yield self._key(name, read_labels(raw))
            except (BadColumn, DataError):
                # A column that the model does not use may hold anything.
                continue

    def _agreed(self, keys: list[_Key]) -> Array:
        first, *others = keys
        for other in others:
            if not np.array_equal(first.places, other.places):
                raise DataError(
                    f"Both {first} and {other} hold labels of {self.matrix!r}, and they differ.",
                    self.span,
                    "Pass a DataFrame that is indexed by the one that names the rows, as with "
                    f".set_index({other.name!r}, drop=False). {_BY_ORDER}",
                )
        is_as_long = len(self.labels) == len(self.index)
        could_be_order = first.name is not None and is_as_long and (self.labels.is_numbered or not first.is_distinct)
        if could_be_order and not np.array_equal(first.places, self.kept):
            raise DataError(
                f"{self.matrix!r} could be matched to the rows in order, or by {first}, and the two differ.",
                self.span,
                f"To match by label, pass a DataFrame with .set_index({first.name!r}, drop=False). {_BY_ORDER}",
            )
        return first.places

    def _nearly_matches(self, key: _Key) -> bool:
        """Whether it and the matrix mostly have the same labels, but for case, spaces and punctuation."""
        if key.has_words:
            own = {_letters(key.column.levels.labels[code]) for code in key.column.codes if code >= 0}
            return 2 * len(own.intersection(map(_letters, self.labels.labels))) > min(len(own), len(self.labels))
        found = key.places[key.places >= 0]
        # Row numbers that only start elsewhere, at 0 and not 1, do not contradict the order.
        is_shifted = self.labels.is_numbered and (np.diff(found) > 0).all()
        return 2 * len(np.unique(found)) > len(key.places) and not is_shifted and not key.is_complete

    def _row(self, row: int) -> str:
        return row_name(self.index, int(self.kept[row]))

    def _lacking(self, key: _Key) -> DataError:
        row = int(key.places.argmin())
        if key.column.codes[row] < 0:
            cause = f"{self.matrix!r} is matched to the rows by {key}, which has no label in {self._row(row)}."
            return DataError(cause, self.span, f"Give the row its label, or remove it. {_BY_ORDER}")
        absent = key.column.take(np.flatnonzero((key.places < 0) & (key.column.codes >= 0)))
        labels = [absent.levels.labels[code] for code in pd.unique(absent.codes)]
        return DataError(
            f"{self.matrix!r} lacks the label {listing(labels)} of {key}. Its own are {listing(self.labels.labels)}.",
            self.span,
            f"Add a row and a column for each, or spell the labels alike. {_BY_ORDER}",
        )


def _letters(label: Label) -> str:
    return "".join(filter(str.isalnum, str(label).casefold()))
