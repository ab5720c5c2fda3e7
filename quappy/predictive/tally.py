"""Count whole numbers or labels, such as simulated outcomes, by the rules that a model reads them with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import BadColumn, read_labels
from quappy.data.labels import Label, Labelled, pooled
from quappy.errors import DataError


@dataclass(frozen=True)
class Tally:
    labels: tuple[Label, ...]
    counts: list[Array]
    """For each set of values, how often each label occurs."""
    is_numeric: bool
    """Whether the labels are amounts, so that the gaps between them count."""


def tally(sets: Sequence[Any]) -> Tally:
    """Each set may have any shape."""
    if not sets:
        raise DataError("simplehist was given no values.")
    columns = [*map(_labelled, sets)]
    levels = pooled([column.levels for column in columns])
    counts = [np.bincount(levels.positions(column.levels)[column.codes], minlength=len(levels)) for column in columns]
    return Tally(levels.labels, counts, all(type(label) is int for label in levels.labels) and not levels.is_declared)


def _labelled(values: Any) -> Labelled:
    flat = values if isinstance(values, pd.Series | pd.Categorical) else np.ravel(np.asarray(values, _dtype(values)))
    if not len(flat):
        raise DataError("simplehist was given no values.")
    try:
        column = read_labels(flat)
    except BadColumn:
        raise DataError(
            "simplehist counts whole numbers or labels.", remedy="For other numbers, use qp.dens."
        ) from None
    if column.codes.min() < 0:
        raise DataError("simplehist was given missing values.", remedy="Drop them first, if that is meant.")
    return column


def _dtype(values: Any) -> Any:
    """NumPy would turn a list of words and gaps into text."""
    return None if isinstance(values, np.ndarray) else object
