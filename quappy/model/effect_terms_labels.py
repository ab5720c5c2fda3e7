"""The labels of the columns in ``terms(...)``, which the text cannot be expanded without."""

from collections.abc import Sequence

from quappy.data.labels import Label
from quappy.data.source import Source
from quappy.data.table import Needs, Table
from quappy.errors import ModelError
from quappy.language.effect_terms import columns_in_terms
from quappy.syntax.tree import Statement

TermLabels = dict[str, list[Label]]


def term_labels_in(statements: Sequence[Statement], source: Source) -> TermLabels:
    """On all rows, before it is known which are fitted."""
    if "terms" not in statements[0].span.source:
        return {}
    bare, marked = columns_in_terms(statements)
    numbers = {name for name in bare if name in source and not source.holds_labels(name)}
    for name in sorted(numbers & marked.keys()):
        raise ModelError(
            f"{name!r} is a number here, and labels in {marked[name].text}.",
            bare[name],
            f"For the number, write I({name}).",
        )
    names = [name for name in bare | marked if name in source and name not in numbers]
    if not names:
        return {}
    table = source.read_unchecked(Needs(labels=dict.fromkeys(names), factors=set(names))).table
    # A column that has only gaps is read as numbers, and its gaps are reported then.
    return {name: list(column.levels.labels) for name, column in table.labels.items() if column.levels}


def on_fitted_rows(labels: TermLabels, table: Table) -> TermLabels:
    """A label that only rows left out have gets no column."""
    return {
        name: list(table.labels[name].levels.labels) if name in table.labels else own for name, own in labels.items()
    }
