"""An indexed definition, used with other keys than its own."""

from collections.abc import Collection

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.graph.node import Node, walk
from quappy.language.leaves import Across, Column, Element, Key, Lookup, leaves_within, readings, reindexed
from quappy.language.spec import Scope
from quappy.syntax.tree import Name


def instance_of(scope: Scope, name: Name, keys: tuple[Key, ...], span: Span) -> Node:
    definition = scope.definitions[name.name]
    if len(keys) != len(definition.keys) or not isinstance(definition.value, Node):
        raise ModelError(
            f"The number of indices of {name.name!r} is {len(definition.keys)} in its definition, "
            f"and {len(keys)} here.",
            span,
            f"Give the definition and its uses the same index, as in {name.name}[g] = a_bar + z[g]*sigma.",
        )
    swaps: dict[Key, Key] = {
        Column(old): new for old, new in zip(definition.keys, keys, strict=True) if Column(old) != new
    }
    if not swaps:
        return definition.value
    if others := _columns_left_behind(scope, definition.value, swaps, definition.keys):
        raise ModelError(
            f"{name.name!r} depends on the values of the column {others[0]!r}, "
            "so it can only be indexed as it was defined.",
            span,
            f"Write {name.name}[{', '.join(definition.keys)}].",
        )
    (instance,) = reindexed([definition.value], swaps)
    scope.work += len(walk([instance]))
    if scope.work > limits.GRAPH_NODES:
        raise ModelError(
            f"The definitions expand to more than {limits.GRAPH_NODES:,} operations.",
            span,
            "Nest fewer indexed definitions.",
        )
    note_leaves(scope, [instance], span)
    return instance


def note_leaves(scope: Scope, nodes: Collection[Node], span: Span) -> None:
    """Give a place in the text to the leaves that a change of index has made."""
    for leaf in leaves_within(nodes):
        if isinstance(leaf, Element | Lookup | Across):
            scope.spans.setdefault(leaf, span)


def _columns_left_behind(scope: Scope, value: Node, swaps: Collection[Key], keys: Collection[str]) -> list[str]:
    """The columns that would still follow the rows after a change of index, which reaches only other indices."""
    columns = []
    for part in walk([value]):
        for column, _ in readings([part]) if part.op == "leaf" else ():
            is_missed = Column(column) in swaps and not isinstance(part.value, Element | Lookup | Across)
            if is_missed or (column not in keys and scope.kinds.get(column) != "scalar"):
                columns.append(column)
    return columns
