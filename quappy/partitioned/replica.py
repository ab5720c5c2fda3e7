"""A model in a form that can be sent to workers: its text and what it has learned, and no compiled part."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.gaps import Unchecked
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.language.spec import Spec
from quappy.model.conditions import rows_read
from quappy.model.imputed_columns import DROP_REMEDY
from quappy.model.lookups import lookups_in
from quappy.model.model import Model, parse, rebind, specified


@dataclass(frozen=True, eq=False)
class Replica:
    text: str
    started: tuple[str, ...]
    facts: dict[str, Any]
    constants: Mapping[str, Any]
    """Those that are read beside the columns."""
    drop: bool
    labels: Table = field(default_factory=lambda: Table(0))
    """The model's table without its rows, once the survey has found every label."""

    @classmethod
    def of(cls, model: Model, *, drop: bool) -> "Replica":
        bare = model.without_rows()
        constants = {name: model.as_given(name) for name in model.table.scalars}
        return cls(model.spec.text, model.text.started, bare.learned.facts, constants, drop, bare.table)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replica, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def spec(self) -> Spec:
        return specified(parse(self.text, dict.fromkeys(self.started)), self.facts)

    @cached_property
    def model(self) -> Model:
        return rebind(parse(self.text, dict.fromkeys(self.started)), self.labels, self.facts)

    def read(self, rows: pd.DataFrame) -> tuple[Table, Array | None]:
        """As `Source.read`."""
        unchecked = self._read_in_place(rows)
        masks = rows_read(self.spec, unchecked.table, lookups_in(self.facts))
        return replace(unchecked, is_whole=False).complete(masks, drop=self.drop, remedy=DROP_REMEDY)

    def _read_in_place(self, rows: pd.DataFrame) -> Unchecked:
        """Columns of float64 are not copied, since the table does not outlive the task that was given them."""
        needs = self.spec.needs
        source = Source(rows, self.constants)
        columns = {name: source.raw(name, span) for name, span in needs.numbers.items() if name in rows}
        in_place = {name: column.to_numpy() for name, column in columns.items() if column.dtype == np.float64}
        others = {name: span for name, span in needs.numbers.items() if name not in in_place}
        unchecked = source.read_unchecked(replace(needs, numbers=others))
        numbers = unchecked.table.numbers | in_place
        table = replace(unchecked.table, numbers={name: numbers[name] for name in needs.numbers})
        return replace(unchecked, table=table, needs=needs)

    def with_rows(self, rows: pd.DataFrame) -> Model:
        """The model, as if these were its fitted rows."""
        is_read_whole = not self.drop and all(each.condition is None for each in self.spec.likelihoods)
        # The survey has then shown that there are no gaps.
        table = self._read_in_place(rows).table if is_read_whole else self.read(rows)[0]
        return replace(self.model, table=table)
