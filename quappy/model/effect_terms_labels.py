"""The labels of the columns in ``terms(...)``, which the text cannot be expanded without."""

from collections.abc import Sequence

from quappy.data.labels import Label
from quappy.data.source import Source
from quappy.data.table import Needs, Table
from quappy.errors import ModelError
from quappy.language.effect_terms import bare_in_terms, columns_in_terms
from quappy.syntax.tree import Statement

TermLabels = dict[str, list[Label]]


def term_labels_in(statements: Sequence[Statement], source: Source) -> TermLabels:
    """On all rows, before it is known which are fitted."""
    if "terms" not in statements[0].span.source:
        return {}
    columns = {name: is_marked for name, is_marked in columns_in_terms(statements).items() if name in source}
    for bare in bare_in_terms(statements):
        if columns.get(bare.name) and not source.holds_labels(bare.name):
            cause = f"{bare.name!r} is a number here, and labels in factor({bare.name})."
            raise ModelError(cause, bare.span, f"For the number, write I({bare.name}).")
    names = [name for name, is_marked in columns.items() if is_marked or source.holds_labels(name)]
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
