"""Values to JSON and back, with their arrays as members of a ZIP archive.

The tags and the records' field names are the file format. To change one, raise the version and migrate.
"""

import io
import zipfile
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from quappy.approximations.mixture import Mixture
from quappy.data.columns import Matrix
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table
from quappy.fit.inputs import Options
from quappy.inference.grid_axes import Axis
from quappy.inference.importance.sampler import WeightedDraws
from quappy.linalg.cholesky import Cholesky, Elimination
from quappy.storage.row_labels import index_of, index_parts, label_of, label_parts

_RECORDS: dict[str, Any] = {
    "axis": Axis,
    "cloud": WeightedDraws,
    "elimination": Elimination,
    "factor": Cholesky,
    "labelled": Labelled,
    "levels": Levels,
    "matrix": Matrix,
    "mixture": Mixture,
    "options": Options,
    "table": Table,
}
_TAGS = {kind: tag for tag, kind in _RECORDS.items()}
_PLAIN = (str, bool, int, float, type(None))


class Encoder:
    """Anything that is not plain JSON becomes ``{tag: content}``."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.written = archive, dict[int, tuple[Any, str]]()

    def __call__(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, np.ndarray):
            return {"array": self._member(value)}
        if isinstance(value, np.generic) and value.dtype.kind in "fiub":
            return {"float64": float(value)} if value.dtype.kind == "f" else value.item()
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [*map(self, value)]}
        if isinstance(value, frozenset):
            return {"frozenset": [*map(self, sorted(value, key=str))]}
        if isinstance(value, dict):
            return {"dict": {key: self(each) for key, each in value.items()}}
        if type(value) in _TAGS:
            return {_TAGS[type(value)]: {each.name: self(getattr(value, each.name)) for each in fields(value)}}
        if isinstance(value, pd.Index):
            return {"index": self(index_parts(value))}
        if hasattr(value, "indptr"):
            matrix = value.tocsr()
            return {"csr": self([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
        # Only a row's label can be anything else.
        assert not type(value).__module__.startswith("quappy."), f"{type(value).__name__} needs a tag in _RECORDS."
        parts = label_parts(value)
        return str(value) if parts is None else {"label": self(parts)}

    def _member(self, array: Any) -> str:
        if id(array) not in self.written:
            self.written[id(array)] = array, f"{len(self.written)}.npy"
            with self.archive.open(self.written[id(array)][1], "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        return self.written[id(array)][1]


class Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "array":
                # Read whole, so that the checksum is tested before NumPy believes the array's header.
                return np.lib.format.read_array(io.BytesIO(self.archive.read(content)), allow_pickle=False)
            case "float64":
                return np.float64(content)
            case "list" | "tuple" | "frozenset":
                return {"list": list, "tuple": tuple, "frozenset": frozenset}[tag](map(self, content))
            case "dict":
                return {key: self(each) for key, each in content.items()}
            case "index":
                return index_of(self(content))
            case "label":
                return label_of(*self(content))
            case "csr":
                from scipy import sparse

                *arrays, shape = self(content)
                return sparse.csr_array(tuple(arrays), shape)
        return _RECORDS[tag](**{name: self(each) for name, each in content.items()})
