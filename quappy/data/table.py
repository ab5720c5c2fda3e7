"""Checked data, and what a model asks of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import Matrix
from quappy.data.labels import Labelled
from quappy.errors import Span


@dataclass
class Needs:
    """The columns to read in each way, each with a place in the model text that uses it."""

    numbers: dict[str, Span | None] = field(default_factory=dict)
    labels: dict[str, Span | None] = field(default_factory=dict)
    matrices: dict[str, Span | None] = field(default_factory=dict)

    def spans(self) -> dict[str, Span | None]:
        return self.numbers | self.labels | self.matrices

    def without(self, names: Iterable[str]) -> "Needs":
        dropped = set(names)
        kinds = (self.numbers, self.labels, self.matrices)
        return Needs(*({name: span for name, span in kind.items() if name not in dropped} for kind in kinds))


@dataclass(frozen=True)
class Table:
    """Complete, finite columns of one length, in arrays that nobody else holds. A scalar number has no axes."""

    size: int
    numbers: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Labelled] = field(default_factory=dict)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    scalars: frozenset[str] = frozenset()
    row_labels: Any = None

    @property
    def index(self) -> Any:
        return pd.RangeIndex(self.size) if self.row_labels is None else self.row_labels

    def __contains__(self, name: str) -> bool:
        return name in self.numbers or name in self.labels or name in self.matrices

    def row_name(self, row: int) -> str:
        label = self.index[row]
        return f"row {label!r}" if isinstance(label, str) else f"row {label}"

    def take(self, rows: Array | slice) -> "Table":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return replace(
            self,
            size=size,
            numbers={name: values[rows] if np.ndim(values) else values for name, values in self.numbers.items()},
            labels={name: column.take(rows) for name, column in self.labels.items()},
            matrices={name: Matrix(matrix.values[rows], matrix.names) for name, matrix in self.matrices.items()},
            row_labels=self.index[rows],
        )
