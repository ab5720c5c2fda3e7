"""A pandas index as plain parts, and back. The parts' names belong to the file format."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

_AS_TEXT = {datetime.date: "date", datetime.time: "time", Decimal: "decimal", UUID: "uuid", complex: "complex"}
_READERS: dict[str, Callable[..., Any]] = {
    "bytes": bytes.fromhex,
    "complex": complex,
    "date": datetime.date.fromisoformat,
    "decimal": Decimal,
    "duration": pd.Timedelta,
    "interval": pd.Interval,
    "missing": lambda text: pd.NaT if text == "NaT" else pd.NA,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "time": datetime.time.fromisoformat,
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "uuid": UUID,
}


def index_parts(index: Any) -> dict[str, Any]:
    return {**_values_of(index), "names": list(index.names)}


def index_of(parts: dict[str, Any]) -> Any:
    return _unnamed_index(parts).set_names(parts["names"])


def _values_of(index: Any) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        return {"levels": list(index.levels), "codes": [np.asarray(codes) for codes in index.codes]}
    if isinstance(index, pd.CategoricalIndex):
        return {"codes": index.codes, "categories": index.categories, "ordered": index.ordered}
    if isinstance(index, pd.IntervalIndex):
        return {"left": index.left, "right": index.right, "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return {"ordinals": index.asi8, "freq": index.freqstr}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        zone = getattr(index, "tz", None)
        times = (index if zone is None else index.tz_convert(None)).to_numpy()
        return {"times": times, "zone": _zone_name(zone, index[0] if len(index) else None), "freq": index.freqstr}
    is_plain = isinstance(index.dtype, np.dtype) and index.dtype.kind != "O"
    return {"values": index.to_numpy() if is_plain else index.tolist(), "dtype": str(index.dtype)}


def _unnamed_index(parts: dict[str, Any]) -> Any:
    if "range" in parts:
        return pd.RangeIndex(*parts["range"])
    if "levels" in parts:
        return pd.MultiIndex(parts["levels"], parts["codes"])
    if "codes" in parts:
        return pd.CategoricalIndex(pd.Categorical.from_codes(parts["codes"], parts["categories"], parts["ordered"]))
    if "left" in parts:
        return pd.IntervalIndex.from_arrays(parts["left"], parts["right"], parts["closed"])
    if "ordinals" in parts:
        return pd.PeriodIndex.from_ordinals(parts["ordinals"], freq=parts["freq"])
    if "times" in parts:
        index = _in_zone(pd.Index(parts["times"]), parts["zone"])
        # A frequency's name leaves out a custom calendar's holidays.
        with suppress(ValueError):
            index.freq = parts["freq"]
        return index
    # Some Arrow types have no name that pandas reads, and the machine that loads may lack Arrow.
    with suppress(TypeError, ValueError, NotImplementedError, ImportError):
        return pd.Index(parts["values"], dtype=parts["dtype"], tupleize_cols=False)
    return pd.Index(parts["values"], tupleize_cols=False)


def label_parts(label: Any) -> list[Any] | None:
    """Its kind, then what is needed to make it again. None for a label that can only be kept as text."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = pd.Index([label])[0]
    if label is pd.NA or label is pd.NaT:
        return ["missing", str(label)]
    if isinstance(label, datetime.datetime):
        moment = pd.Timestamp(label)
        utc = moment if moment.tz is None else moment.tz_convert(None)
        return ["timestamp", utc.isoformat(), _zone_name(moment.tz, moment)]
    if isinstance(label, datetime.timedelta):
        return ["duration", str(pd.Timedelta(label))]
    if isinstance(label, pd.Period):
        return ["period", label.ordinal, label.freqstr]
    if isinstance(label, pd.Interval):
        return ["interval", label.left, label.right, label.closed]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    return next(([kind, str(label)] for type_, kind in _AS_TEXT.items() if isinstance(label, type_)), None)


def label_of(kind: str, *parts: Any) -> Any:
    return _READERS[kind](*parts)


def _zone_name(zone: Any, moment: Any) -> str | int | None:
    """A name that pandas reads back, or else the offset in seconds. The instants are exact either way."""
    if zone is None:
        return None
    with suppress(LookupError, ValueError, OSError):
        if pd.DatetimeTZDtype(tz=str(zone)) == pd.DatetimeTZDtype(tz=zone):
            return str(zone)
    offset = zone.utcoffset(None if pd.isna(moment) else moment)
    return int(offset.total_seconds()) if offset else 0


def _in_zone(times: Any, zone: str | int | None) -> Any:
    if zone is None:
        return times
    named = zone if isinstance(zone, str) else datetime.timezone(datetime.timedelta(seconds=zone))
    return times.tz_localize("UTC").tz_convert(named)
