"""Infer each parameter's axes from how it is indexed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from quappy.data.labels import Label
from quappy.errors import ModelError, Span, suggest
from quappy.graph.node import Node, variable
from quappy.language.advice import needs_index
from quappy.language.leaves import Column, Element, Key, Product, parameters_in
from quappy.language.spec import Axis, Density, Scope, Shape


def infer_shapes(
    scope: Scope,
    priors: Sequence[Density],
    in_densities: Iterable[Node],
    elsewhere: Iterable[Node],
    labels: Mapping[str, tuple[Label, ...]],
) -> dict[str, Shape]:
    """`labels` has the parameters whose labels a distribution fixes."""
    shapes = {
        name: Shape(scope.parameters[name], labels=labels.get(name, ())) for prior in priors for name in prior.names
    }
    modelled = parameters_in(in_densities)
    for leaf in dict.fromkeys([*modelled, *parameters_in(elsewhere)]):
        shape, span = shapes[leaf.name], scope.spans[leaf]
        if isinstance(leaf, Product):
            _add_axes(leaf.name, shape, 1, span)
            shape.matrices.append(leaf.matrix)
        elif leaf.keys:
            _add_keys(leaf.name, shape, leaf.keys, span, scope)
    for prior in priors:
        for name in prior.names if prior.keys else ():
            _add_keys(name, shapes[name], prior.keys, prior.span, scope)
        if len(prior.names) > 1:
            _share_axes(prior, shapes)
    for leaf in modelled:
        if isinstance(leaf, Element) and not leaf.keys and (axes := shapes[leaf.name].axes):
            declared = next((prior.keys for prior in priors if leaf.name in prior.names and prior.keys), ())
            keys = [key.name for key in declared if isinstance(key, Column)]
            keys = keys or [next(iter([*a.columns, *map(_as_key, a.literals)]), "1") for a in axes]
            raise needs_index(leaf.name, keys, scope.spans[leaf], has_matrix=bool(shapes[leaf.name].matrices))
    for name, shape in shapes.items():
        if not shape.matrices and not all(axis.columns or axis.literals for axis in shape.axes):
            index = next(
                key.name for prior in priors if name in prior.names for key in prior.keys if isinstance(key, Column)
            )
            raise ModelError(
                f"The index {index!r} is not in the data.",
                shape.span,
                suggest(index, scope.kinds, "Add it to the data."),
            )
    return shapes


def _as_key(label: Label) -> str:
    return f'"{label}"' if isinstance(label, str) else str(label)


def _add_axes(name: str, shape: Shape, count: int, span: Span) -> None:
    shape.axes = shape.axes or [Axis() for _ in range(count)]
    if len(shape.axes) != count:
        raise ModelError(
            f"The number of indices of {name!r} is {len(shape.axes)} elsewhere, and {count} here.",
            span,
            "Use the same number everywhere, or use two parameters.",
        )


def _add_keys(name: str, shape: Shape, keys: Sequence[Key], span: Span, scope: Scope) -> None:
    _add_axes(name, shape, len(keys), span)
    for axis, key in zip(shape.axes, keys, strict=True):
        if not isinstance(key, Column):
            axis.literals.setdefault(key, span)
        elif key.name in scope.kinds and key.name not in axis.columns:
            axis.columns.append(key.name)


def _share_axes(prior: Density, shapes: Mapping[str, Shape]) -> None:
    first, *others = (shapes[name] for name in prior.names)
    for name, other in zip(prior.names[1:], others, strict=True):
        if len(other.axes) != len(first.axes) or first.matrices or other.matrices:
            raise ModelError(
                f"{prior.names[0]!r} and {name!r} are correlated, but are not indexed alike.",
                prior.span,
                "Write c(a, b)[g].",
            )
        for shared, axis in zip(first.axes, other.axes, strict=True):
            shared.columns += [column for column in axis.columns if column not in shared.columns]
            shared.literals |= axis.literals
        other.axes = first.axes


def with_outcome(prior: Density, shapes: Mapping[str, Shape]) -> Density:
    """The prior, with the elements that it covers as its outcome."""
    axes = shapes[prior.names[0]].axes
    if prior.family.shape == "correlation":
        if not (labels := shapes[prior.names[0]].labels):
            raise ModelError(
                f"No multi_normal gives {prior.names[0]!r} its size.", prior.span, "Use it in one, or remove it."
            )
        return replace(prior, outcome=tuple(variable(Element(prior.names[0], (label,))) for label in labels))
    # An axis without a column of its own still needs a key. No column can have this name.
    keys = prior.keys or tuple(Column(axis.columns[0] if axis.columns else f"\n{i}") for i, axis in enumerate(axes))
    nodes = tuple(variable(Element(name, keys)) for name in prior.names)
    return replace(prior, keys=keys, outcome=nodes if prior.family.shape == "vector" else nodes[0])
