"""Conditions on data, in the columns' own types, so that they compare as pandas does.

In float64, whole numbers above 2⁵³ merge, and a float32 0.1 is not the 0.1 of the text.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quappy.data.table import Table
from quappy.graph.node import Node, compute, walk
from quappy.language.leaves import Column, Whole

COMPARISONS = ("less", "less_equal", "equal")
_ARITHMETIC = ("add", "negative", "multiply", "abs")


def compare(node: Node, table: Table, value_of: Callable[[Node], Any]) -> Any:
    """One of the COMPARISONS, as 0 or 1. `value_of` gives any other node in float64."""
    parts = walk(node.args, descend=lambda part: part.op in _ARITHMETIC)
    values: dict[Node, Any] = {}
    for part in parts:
        if part.op in _ARITHMETIC:
            values[part] = compute(part, [values[arg] for arg in part.args])
        elif isinstance(part.value, Whole):
            values[part] = part.value.value
        elif isinstance(part.value, Column) and part.value.name in table.exact:
            values[part] = _exact(table.exact[part.value.name])
        else:
            values[part] = _weak(value_of(part))
    return np.asarray(compute(node, [values[arg] for arg in node.args]), float)[()]


def _exact(values: Any) -> Any:
    """Python's integers cannot overflow, whatever is added to them."""
    return values if values.dtype.kind == "f" else values.astype(object)[()]


def _weak(value: Any) -> Any:
    """A Python number takes the type of the column that it meets, which a NumPy scalar does not."""
    if np.ndim(value):
        return value
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)
