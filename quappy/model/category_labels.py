"""The categories of an outcome, or of the ordered predictor that `monotonic` reads."""

from quappy import limits
from quappy.data.labels import Levels, numbered
from quappy.data.table import Table
from quappy.errors import DataError, listing
from quappy.language.spec import Counted


def categories_of(counted: Counted, count: int | None, table: Table) -> Levels:
    """`count` is their number, if the text gives it."""
    name, span = counted.column, counted.span
    if name not in table:
        if count is None:
            raise DataError(
                f"{counted.size!r} takes its length from {name!r}, which is not in the data.",
                span,
                f"Pass it, or declare the length: vector[3]:{counted.size}.",
            )
        return numbered(count)
    levels = table.labels[name].levels
    numbers = [label for label in levels.labels if isinstance(label, int)]
    is_numeric = len(numbers) == len(levels)
    if counted.is_ordered and not levels.is_ordered:
        if not is_numeric:
            raise DataError(
                f"{name!r} is used as ordered, but its labels {listing(levels.labels)} have no stated order.",
                span,
                "Make it an ordered categorical: pandas.Categorical(column, categories=[...], ordered=True).",
            )
        levels = Levels(tuple(sorted(numbers)))
    if count is not None and count > len(levels) and is_numeric and not levels.is_declared:
        # Numbered categories that were never observed.
        first = 0 if 0 in numbers else 1
        if first <= min(numbers) and max(numbers) < first + count:
            return Levels(tuple(range(first, first + count)))
    if len(levels) != (count or len(levels)) or not 2 <= len(levels) <= limits.CATEGORIES:
        wanted = f"the model has {count}" if count else f"from 2 to {limits.CATEGORIES} are needed"
        raise DataError(
            f"The number of categories of {name!r} is {len(levels):,} ({listing(levels.labels)}), but {wanted}.",
            span,
            "There is one cutpoint, or one step of monotonic, fewer than categories."
            if counted.is_ordered
            else "There is one score, or one share of a simplex, for each category.",
        )
    return levels
