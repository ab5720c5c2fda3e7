"""Checked data, and what a model asks of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import Matrix
from quappy.data.labels import Labelled
from quappy.errors import DataError, Span


@dataclass
class Needs:
    """The columns to read in each way, each with a place in the model text that uses it."""

    numbers: dict[str, Span | None] = field(default_factory=dict)
    labels: dict[str, Span | None] = field(default_factory=dict)
    matrices: dict[str, Span | None] = field(default_factory=dict)
    unbounded: set[str] = field(default_factory=set)
    """The numbers that may be infinite, as the open end of an interval is."""

    factors: set[str] = field(default_factory=set)
    """The labels that may be fractions, as doses are, since ``terms`` was told that they are labels."""

    is_compared: bool = True
    """Whether a condition may compare numbers, which it does in the types that they came in."""

    def spans(self) -> dict[str, Span | None]:
        return self.numbers | self.labels | self.matrices

    def without(self, names: Iterable[str]) -> "Needs":
        if not (dropped := set(names)):
            return self

        def kept(spans: dict[str, Span | None]) -> dict[str, Span | None]:
            return {name: span for name, span in spans.items() if name not in dropped}

        return replace(self, numbers=kept(self.numbers), labels=kept(self.labels), matrices=kept(self.matrices))


def absent(name: str, span: Span | None) -> DataError:
    """For a prior alone, whose data may lack columns."""
    return DataError(f"This needs the column {name!r}, which is not in the data.", span, "Pass data that has it.")


def row_name(index: Any, row: int) -> str:
    label = row if index is None else index[row]
    return f"row {label!r}" if isinstance(label, str) else f"row {label}"


@dataclass(frozen=True)
class Table:
    """Columns of one length, in arrays that nobody else holds. A scalar number has no axes.

    Once checked, it is complete and finite wherever the model reads it.
    """

    size: int
    numbers: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Labelled] = field(default_factory=dict)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    scalars: frozenset[str] = frozenset()
    row_labels: Any = None
    exact: dict[str, Array] = field(default_factory=dict)
    """Some of the numbers again, in the type that they came in: float32, or whole numbers that float64 would merge."""

    @property
    def index(self) -> Any:
        return pd.RangeIndex(self.size) if self.row_labels is None else self.row_labels

    def __contains__(self, name: str) -> bool:
        return name in self.numbers or name in self.labels or name in self.matrices

    def row_name(self, row: int) -> str:
        return row_name(self.row_labels, row)

    def take(self, rows: Array | slice) -> "Table":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return replace(
            self,
            size=size,
            numbers={name: values[rows] if np.ndim(values) else values for name, values in self.numbers.items()},
            labels={name: column.take(rows) for name, column in self.labels.items()},
            matrices={name: Matrix(matrix.values[rows], matrix.names) for name, matrix in self.matrices.items()},
            row_labels=self.index[rows],
            exact={name: values[rows] if np.ndim(values) else values for name, values in self.exact.items()},
        )
