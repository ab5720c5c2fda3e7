"""Reference cases, read from the folder that --cases names. Their data is not the project's to distribute."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer

from workloads.models import Model

MATRIX = ".matrix.csv"


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def expected(self) -> dict[str, Any]:
        return json.loads((self.folder / "expected.json").read_text(encoding="utf-8"))

    def reference(self, centre: str) -> Answer:
        return Answer(pd.Series(self.expected[centre], dtype=float), pd.Series(self.expected["sd"], dtype=float))

    def model(self) -> Model:
        data = pd.read_csv(self.folder / "data.csv")
        constants = self.expected.get("constants", {})
        extras = {name: np.array(value) if np.ndim(value) else value for name, value in constants.items()}
        extras |= {file.name.removesuffix(MATRIX): _matrix(file) for file in self.folder.glob(f"*{MATRIX}")}
        return Model((self.folder / "model.txt").read_text(encoding="utf-8"), {**data, **extras} if extras else data)


def _matrix(file: Path) -> pd.DataFrame | np.ndarray:
    """Columns that count from 0 are those of an array that had no labels."""
    matrix = pd.read_csv(file, index_col=0)
    return matrix.to_numpy() if matrix.columns[0] == "0" else matrix


def cases_in(folder: Path) -> list[Case]:
    return [Case(path) for path in sorted(folder.iterdir()) if path.is_dir()]
