"""Values to JSON and back, with their arrays as members of a ZIP archive.

The tags and the records' field names are the file format. To change one, raise the version and migrate.
"""

import datetime
import zipfile
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from quappy.data.columns import Matrix
from quappy.data.labels import Labelled, Levels
from quappy.data.table import Table
from quappy.inference.factor import Elimination, Factor
from quappy.inference.grid import Axis
from quappy.inference.importance import Cloud
from quappy.inference.mixture import Mixture
from quappy.posterior.subject import Options

_RECORDS: dict[str, Any] = {
    "axis": Axis,
    "cloud": Cloud,
    "elimination": Elimination,
    "factor": Factor,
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
        if isinstance(value, list | tuple | frozenset):
            return {type(value).__name__: [*map(self, sorted(value) if isinstance(value, frozenset) else value)]}
        if isinstance(value, dict):
            return {"dict": {key: self(each) for key, each in value.items()}}
        if type(value) in _TAGS:
            return {_TAGS[type(value)]: {each.name: self(getattr(value, each.name)) for each in fields(value)}}
        if isinstance(value, pd.Index):
            return {"index": self({**_index_parts(value), "names": list(value.names)})}
        if hasattr(value, "indptr"):
            matrix = value.tocsr()
            return {"csr": self([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
        # Only a row's label can be anything else.
        if value is pd.NA or value is pd.NaT:
            return None
        return {"date": value.isoformat()} if type(value) is datetime.date else str(value)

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
                with self.archive.open(content) as member:
                    return np.lib.format.read_array(member, allow_pickle=False)
            case "float64":
                return np.float64(content)
            case "list" | "tuple" | "frozenset":
                return {"list": list, "tuple": tuple, "frozenset": frozenset}[tag](map(self, content))
            case "dict":
                return {key: self(each) for key, each in content.items()}
            case "index":
                parts = self(content)
                return _index_of(parts).set_names(parts["names"])
            case "date":
                return datetime.date.fromisoformat(content)
            case "csr":
                from scipy import sparse

                *arrays, shape = self(content)
                return sparse.csr_array(tuple(arrays), shape)
        return _RECORDS[tag](**{name: self(each) for name, each in content.items()})


def _index_parts(index: Any) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        return {"levels": [index.get_level_values(level) for level in range(index.nlevels)]}
    if isinstance(index, pd.CategoricalIndex):
        return {"codes": index.codes, "categories": index.categories, "ordered": index.ordered}
    if isinstance(index, pd.IntervalIndex):
        return {"left": index.left, "right": index.right, "closed": index.closed}
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return {"utc": index.tz_convert(None), "zone": str(index.tz)}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return {"values": index.to_numpy(), "dtype": str(index.dtype)}
    return {"values": index.tolist(), "dtype": str(index.dtype)}


def _index_of(parts: dict[str, Any]) -> Any:
    if "range" in parts:
        return pd.RangeIndex(*parts["range"])
    if "levels" in parts:
        return pd.MultiIndex.from_arrays(parts["levels"])
    if "codes" in parts:
        return pd.CategoricalIndex(pd.Categorical.from_codes(parts["codes"], parts["categories"], parts["ordered"]))
    if "left" in parts:
        return pd.IntervalIndex.from_arrays(parts["left"], parts["right"], parts["closed"])
    if "utc" in parts:
        return parts["utc"].tz_localize("UTC").tz_convert(parts["zone"])
    return pd.Index(parts["values"], dtype=parts["dtype"], tupleize_cols=False)
