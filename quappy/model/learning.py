"""Take from the fitted rows all that a model needs of them: summaries, labels, lengths and fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.data.table import Table, absent
from quappy.distributions.family import CATEGORY
from quappy.errors import DataError, Span, listing, suggest
from quappy.language.leaves import Matches, Product, Spline, Summary
from quappy.language.spec import Spec
from quappy.language.unrolling import unrolled
from quappy.model.conditions import rows_summarised
from quappy.model.fields import with_fields
from quappy.model.labelling import lay_out
from quappy.model.layout import Layout
from quappy.model.lookups import check_lookups, lookups_in
from quappy.model.reader import Learned, Reader
from quappy.model.summaries import freeze, freeze_rescaling


def learn(
    spec: Spec, table: Table, facts: dict[str, Any], masks: Mapping[str, Array], *, prior_only: bool
) -> tuple[Spec, Reader]:
    """The specification with its vectors unrolled, and a reader of the table.

    What is in `facts` is not computed again. `masks` has the rows of the columns that are read on only some.
    """
    spans = spec.scope.spans
    learned = Learned(Layout({}), {}, facts=facts)
    learned.lookups.update(lookups_in(facts))
    check_lookups(spec.scope, learned.lookups, table)
    # A size may be a summary, so these come before the layout.
    early = Reader(learned, table, spans)
    for what, span in spec.scope.frozen.items():
        if prior_only:
            _check_present(what, span, spec, table)
        freeze(what, span, early, rows_summarised(what, masks))
    for leaf, span in spans.items():
        if isinstance(leaf, Matches) and leaf.column in table and not prior_only:
            _check_match(leaf, table.labels[leaf.column].levels, span)
    layout, categories = lay_out(spec, early)
    learned = replace(learned, layout=layout, categories=categories)
    if spec.is_open:
        spec = unrolled(spec, learned.axes | _in_category_order(spec, learned))
    if categories:
        outcomes = {name for each in spec.likelihoods if each.family.support is CATEGORY for name in each.names}
        spec = replace(spec, categories={name: len(categories[name]) for name in categories if name in outcomes})
    reader = Reader(learned, table, spec.scope.spans)
    for leaf, span in spans.items():
        if isinstance(leaf, Product) and leaf.rescaling:
            freeze_rescaling(leaf, span, reader, masks.get(str(leaf.matrix)))
    return spec, with_fields(spec, reader, masks, prior_only=prior_only)


def _in_category_order(spec: Spec, learned: Learned) -> dict[str, Sequence[Levels]]:
    """A simplex is numbered, so an `alpha` of dirichlet that is named by category is put in the categories' order."""
    axes: dict[str, Sequence[Levels]] = {}
    for counted in spec.scope.counted:
        if counted.is_ordered or isinstance(counted.size, int):
            continue
        categories = learned.categories[counted.column]
        for size in spec.shapes[counted.size].axes[-1].sizes:
            if not isinstance(size.count, str):
                continue
            (own,) = learned.lookups[size.count].axes
            if own.positions(categories).min() >= 0 and not own.is_numbered:
                axes[size.count] = [categories]
            elif any(isinstance(label, str) for label in own.labels):
                raise DataError(
                    f"{size.count!r} has the labels {listing(own.labels)}, "
                    f"but the categories of {counted.column!r} are {listing(categories.labels)}.",
                    size.span,
                    "Spell them alike, or pass a list in the order of the categories.",
                )
    return axes


def _check_present(what: Summary | Spline, span: Span, spec: Spec, table: Table) -> None:
    columns = [*spec.scope.needs([what.operand]).spans(), *(what.by if isinstance(what, Summary) else ())]
    for name in columns:
        if name not in table:
            raise absent(name, span)


def _check_match(leaf: Matches, levels: Levels, span: Span) -> None:
    if levels.position(leaf.label) < 0:
        raise DataError(
            f"{leaf.column!r} never has the label {leaf.label!r}. It has {listing(levels.labels)}.",
            span,
            suggest(str(leaf.label), map(str, levels.labels), "Correct the label, or remove the comparison."),
        )
