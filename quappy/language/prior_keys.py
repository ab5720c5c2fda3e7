"""Give a prior a key for each of its parameter's axes, once those are known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from quappy.errors import ModelError
from quappy.graph.node import Node, variable
from quappy.language.instances import note_leaves
from quappy.language.leaves import EVERY, Across, Column, Element, Key, reindexed, stand_in
from quappy.language.spec import Density, Scope, Shape, map_nodes


def with_outcome(prior: Density, shapes: Mapping[str, Shape], scope: Scope) -> Density:
    """The prior, with a key for each axis, and with the elements that it covers as its outcome."""
    name = prior.names[0]
    shape = shapes[name]
    if prior.family.shape == "correlation":
        if shape.pairs_of:
            pairs = Across("pairs", variable(Element(name, (EVERY,))), (EVERY,), shape.pairs_of)
            return replace(prior, outcome=(variable(pairs),))
        if not shape.labels:
            raise ModelError(f"No multi_normal gives {name!r} its size.", prior.span, "Use it in one, or remove it.")
        return replace(prior, outcome=tuple(variable(Element(name, (label,))) for label in shape.labels))
    keys = _keys_of(prior, shape, scope)
    swaps = {old: new for old, new in zip(prior.keys, keys, strict=False) if old != new}
    is_along = prior.is_along_last_axis
    if is_along and not isinstance(keys[-1], Column):
        raise ModelError(
            f"{prior.family.name} is a prior for all of the last index, and not for one label of it.",
            prior.span,
            f"Write {name} alone on the left.",
        )
    if swaps or is_along:
        prior = map_nodes(prior, lambda nodes: _rekeyed(nodes, swaps, keys[-1] if is_along else None))
        note_leaves(scope, prior.argument_nodes, prior.span)
    if is_along:
        each = Across("each", variable(Element(name, (*keys[:-1], EVERY))), (EVERY,), name)
        scope.spans.setdefault(each, prior.span)
        return replace(prior, keys=keys, outcome=(variable(each),))
    nodes = tuple(variable(Element(name, keys)) for name in prior.names)
    return replace(prior, keys=keys, outcome=nodes if prior.family.shape == "vector" else nodes[0])


def _keys_of(prior: Density, shape: Shape, scope: Scope) -> tuple[Key, ...]:
    """A stand-in becomes a column that indexes its axis, if there is one, so that it can use that column's data."""
    keys: list[Key] = []
    for number, axis in enumerate(shape.axes):
        key = prior.keys[number] if number < len(prior.keys) else stand_in(number)
        if isinstance(key, Column) and key.name not in scope.kinds:
            free = [column for column in axis.columns if Column(column) not in (*keys, *prior.keys[number + 1 :])]
            key = Column(free[0]) if free else stand_in(number)
        keys.append(key)
    return tuple(keys)


def _rekeyed(nodes: Sequence[Node], swaps: Mapping[Key, Key], last: Key | None) -> list[Node]:
    """In an argument that runs along the last axis, that axis's key picks each label in turn."""
    nodes = reindexed(nodes, swaps)
    return [
        variable(replace(node.value, operand=reindexed([node.value.operand], {last: EVERY})[0]))
        if last is not None and isinstance(node.value, Across) and node.value.along
        else node
        for node in nodes
    ]
