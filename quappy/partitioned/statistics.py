"""The summaries that a model freezes, such as the mean and sd of standardize(x), taken over all partitions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quappy.data.table import Table
from quappy.errors import Span
from quappy.graph.node import Node, leaves
from quappy.language.leaves import Lookup, Spline, Summary
from quappy.language.spec import Spec
from quappy.model.conditions import rows_read, rows_summarised
from quappy.model.layout import Layout
from quappy.model.lookups import lookups_in
from quappy.model.reader import Learned, Reader
from quappy.model.summaries import fact_key, freeze, statistic_of, summarised_values
from quappy.partitioned.sketches import Moments, Quantiles

# By the key of the fact that each will give.
Sketches = dict[str, Any]


def summaries_in(node: Node) -> list[Summary]:
    found = (leaf.source if isinstance(leaf, Lookup) else leaf for leaf in leaves([node]))
    return [each for each in found if isinstance(each, Summary)]


def next_summaries(spec: Spec, facts: Mapping[str, Any]) -> dict[Summary | Spline, Span]:
    """Those that the next pass can take. A summary of a summary needs another pass."""
    frozen = spec.scope.frozen
    unknown = {what: span for what, span in frozen.items() if fact_key(what, span) not in facts}
    return {what: span for what, span in unknown.items() if unknown.keys().isdisjoint(summaries_in(what.operand))}


def reader_of(spec: Spec, facts: Mapping[str, Any], table: Table) -> Reader:
    """One that can compute any expression of data whose summaries are known."""
    reader = Reader(
        Learned(Layout({}), {}, {}, dict(facts), dict[Any, Any](lookups_in(facts))), table, spec.scope.spans
    )
    for what, span in spec.scope.frozen.items():
        if fact_key(what, span) in facts:
            freeze(what, span, reader, None)
    return reader


def sketch(spec: Spec, facts: Mapping[str, Any], reader: Reader) -> Sketches:
    masks = rows_read(spec, reader.table, reader.learned.lookups)
    sketches: Sketches = {}
    for what, span in next_summaries(spec, facts).items():
        is_read = rows_summarised(what, masks)
        if is_read is not None and not is_read.any():
            continue
        values = summarised_values(what, span, reader, is_read)
        if isinstance(what, Spline) or what.kind == "median":
            sketches[fact_key(what, span)] = Quantiles.of(values)
            continue
        by = [reader.table.labels[name].take(slice(None) if is_read is None else is_read) for name in what.by]
        sketches[fact_key(what, span)] = Moments.of(np.broadcast_to(values, by[0].codes.shape) if by else values, by)
    return sketches


def merged(parts: Sequence[Sketches]) -> Sketches:
    alike = {key: [part[key] for part in parts if key in part] for part in parts for key in part}
    return {key: own[0].merged(own) for key, own in alike.items()}


def facts_from(spec: Spec, sketches: Sketches) -> dict[str, Any]:
    facts = {}
    for what, span in spec.scope.frozen.items():
        found = sketches.get(key := fact_key(what, span))
        if isinstance(found, Quantiles):
            facts[key] = statistic_of(what, span, found.values)
        elif found is not None and isinstance(what, Summary):
            facts[key] = found.tabulated(what.kind) if what.by else float(found.statistic(what.kind)[0])
    return facts
