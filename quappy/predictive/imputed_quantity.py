"""`cat_impute`: gaps that were summed out, shown beside the derived quantities."""

from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.errors import ModelError, Span
from quappy.language.imputable import Unknown
from quappy.model.model import Model
from quappy.options import check_output
from quappy.predictive.imputed_values import gap_values
from quappy.predictive.rows import fitted_rows
from quappy.syntax.tree import Expression, Index, Name, Number, String, names_in


@dataclass(frozen=True)
class SummedGaps:
    """It stands wherever a `Quantity` can."""

    model: Model
    unknown: Unknown
    only: int | None = None
    cells = None

    @property
    def axes(self) -> tuple[Levels, ...]:
        return (self.model.table.labels[self.unknown.key].levels,) if self.only is None else ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return len(self.axes[0]) if self.axes else 1

    def check_size(self) -> None:
        fitted_rows(self.model)

    def values(self, points: Array) -> Array:
        """Gaps x draws. Categories that are words count from 1, in their order."""
        check_output(points.shape[1], self.size, "Leave the imputed values out with pars=, or use fewer draws.")
        values = gap_values(self.model, self.unknown, points)
        values = values if self.only is None else values[[self.only]]
        categories = self.model.learned.categories.get(self.unknown.column)
        if categories is None:
            return values
        has_words = any(isinstance(label, str) for label in categories.labels)
        return values + 1 if has_words else np.array(categories.labels, float)[values.astype(np.intp)]


def summed_gaps(model: Model) -> dict[str, SummedGaps]:
    return {each.name: SummedGaps(model.as_written(), each) for each in model.unknowns if each.treatment == "summed"}


def summed_gaps_named(model: Model, expression: Expression) -> SummedGaps | None:
    """The gaps that an expression names, if it has any."""
    known = summed_gaps(model)
    name = next((name for name in names_in(expression) if name.name in known), None)
    if name is None:
        return None
    gaps = known[name.name]
    match expression:
        case Name():
            return gaps
        case Index(_, Name(), [Number() | String() as key]):
            label = key.value if isinstance(key, String) else key.span.text
            if (position := gaps.axes[0].position(label)) < 0:
                raise ModelError(f"{gaps.unknown.column!r} has no gap in a row with this label.", key.span)
            return SummedGaps(gaps.model, gaps.unknown, position)
    raise _in_a_formula(name.name, name.span)


def _in_a_formula(name: str, span: Span) -> ModelError:
    return ModelError(
        f"{name!r} was summed out, so it can be drawn, but cannot be part of a formula.",
        span,
        f'Compute from qp.draws(fit, "{name}"). Its draws line up with all others.',
    )
