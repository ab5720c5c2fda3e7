"""A model as quappy's user has it, and a way to make it new again."""

import itertools
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

_SUFFIXES = (f"_v{number}_" for number in itertools.count())
# Any name but a function's, or a keyword's, which has no space before its "=".
_VARIABLE = re.compile(r"\b[A-Za-z_]\w*\b(?![(=])")


@dataclass(frozen=True)
class Model:
    text: str
    data: pd.DataFrame | dict[str, Any]


def renamed(text: str, data: pd.DataFrame | dict[str, Any]) -> tuple[str, pd.DataFrame | dict[str, Any]]:
    """The same model or formula under names never used before, so that no cache of compiled models knows it."""
    suffix = next(_SUFFIXES)
    columns = {name + suffix: column for name, column in data.items()}
    return _VARIABLE.sub(rf"\g<0>{suffix}", text), type(data)(columns)


def original(name: str) -> str:
    return re.sub(r"_v\d+_", "", name)
