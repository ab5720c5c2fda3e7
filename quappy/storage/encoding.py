"""Values to JSON and back, with their arrays as members of a ZIP archive.

Every tag and key here belongs to the file format, which docs/saving.md states. To change one, raise the version.
"""

import io
import zipfile
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.columns import Matrix
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table
from quappy.storage.row_labels import index_of, index_parts, label_of, label_parts

_PLAIN = (str, bool, int, float, type(None))


class Encoder:
    """Anything that is not plain JSON or a list becomes ``{tag: content}``."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # Each array is held, so that no other takes its id.
        self._written: dict[int, tuple[Array, str]] = {}

    def __call__(self, value: Any) -> Any:
        match value:
            case _ if type(value) in _PLAIN:
                return value
            case np.ndarray():
                return {"array": self.array(value)}
            case np.floating():
                return {"float64": float(value)}
            case np.integer() | np.bool_() | np.str_() if not isinstance(value, np.timedelta64):
                return value.item()
            case list():
                return [*map(self, value)]
            case tuple():
                return {"tuple": [*map(self, value)]}
            case dict():
                assert all(isinstance(key, str) for key in value), "JSON would turn the other keys into text."
                return {"dict": {key: self(each) for key, each in value.items()}}
            case Table():
                return {"table": self.table(value)}
            case Levels():
                return {"labels": _labels(value)}
            case Labelled():
                return {"coded": self._coded(value)}
            case Matrix():
                return {"matrix": self._matrix(value)}
            case pd.Index():
                return {"index": self(index_parts(value))}
            case _ if hasattr(value, "tocsr"):
                matrix = value.tocsr()
                return {"csr": self([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
        # Only a row's label can be anything else.
        assert not type(value).__module__.startswith("quappy."), f"The format has no {type(value).__name__}."
        parts = label_parts(value)
        return str(value) if parts is None else {"label": self(parts)}

    def array(self, array: Any) -> str:
        """The name of the member that holds it."""
        if id(array) not in self._written:
            name = f"{len(self._written)}.npy"
            self._written[id(array)] = array, name
            with self._archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        return self._written[id(array)][1]

    def table(self, table: Table) -> dict[str, Any]:
        return {
            "rows": table.size,
            "index": self(table.row_labels),
            "scalars": sorted(table.scalars),
            "numbers": {name: self.array(values) for name, values in table.numbers.items()},
            "exact": {name: self.array(values) for name, values in table.exact.items()},
            "labelled": {name: self._coded(column) for name, column in table.labels.items()},
            "matrices": {name: self._matrix(matrix) for name, matrix in table.matrices.items()},
        }

    def _coded(self, column: Labelled) -> dict[str, Any]:
        return {**_labels(column.levels), "codes": self.array(column.codes)}

    def _matrix(self, matrix: Matrix) -> dict[str, Any]:
        return {"values": self.array(matrix.values), "columns": matrix.names}


class Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._read: dict[str, Array] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return [*map(self, value)]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        return self.tagged(tag, content)

    def tagged(self, tag: str, content: Any) -> Any:
        match tag:
            case "array":
                return self.array(content)
            case "float64":
                return np.float64(content)
            case "tuple":
                return tuple(self(content))
            case "dict":
                return {key: self(each) for key, each in content.items()}
            case "table":
                return self.table(content)
            case "labels":
                return _levels(content)
            case "coded":
                return self._labelled(content)
            case "matrix":
                return self._matrix(content)
            case "index":
                return index_of(self(content))
            case "label":
                return label_of(*self(content))
            case "csr":
                return _sparse(*self(content))
        raise ValueError(f"The format has no tag {tag!r}.")

    def array(self, member: str) -> Array:
        if member not in self._read:
            # Read whole, so that the checksum is tested before NumPy believes the array's header.
            content = io.BytesIO(self._archive.read(member))
            self._read[member] = np.lib.format.read_array(content, allow_pickle=False)
        return self._read[member]

    def table(self, content: dict[str, Any]) -> Table:
        return Table(
            size=content["rows"],
            row_labels=self(content["index"]),
            scalars=frozenset(content["scalars"]),
            numbers={name: self.array(member)[()] for name, member in content["numbers"].items()},
            exact={name: self.array(member)[()] for name, member in content["exact"].items()},
            labels={name: self._labelled(column) for name, column in content["labelled"].items()},
            matrices={name: self._matrix(matrix) for name, matrix in content["matrices"].items()},
        )

    def _labelled(self, content: dict[str, Any]) -> Labelled:
        return Labelled(self.array(content["codes"]), _levels(content))

    def _matrix(self, content: dict[str, Any]) -> Matrix:
        names = content["columns"]
        return Matrix(self.array(content["values"]), None if names is None else tuple(names))


def _labels(levels: Levels) -> dict[str, Any]:
    return {"labels": levels.labels, "declared": levels.is_declared, "ordered": levels.is_ordered}


def _levels(content: dict[str, Any]) -> Levels:
    return Levels(tuple(content["labels"]), content["declared"], content["ordered"])


def _sparse(values: Array, columns: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    matrix = sparse.csr_array((values, columns, row_starts), shape)
    # Compiled code trusts these indices.
    matrix.check_format(full_check=True)
    return matrix
