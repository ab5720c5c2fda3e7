"""Infer each parameter's axes from how it is indexed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from quappy.data.labels import Label
from quappy.errors import ModelError, Span
from quappy.graph.node import Node, variable
from quappy.language.advice import needs_index, unknown_index
from quappy.language.leaves import Column, Element, Key, Product, parameters_in
from quappy.language.spec import Axis, Density, Scope, Shape
from quappy.syntax.tree import Name


def infer_shapes(
    scope: Scope,
    priors: Sequence[Density],
    nodes: Iterable[Node],
    labels: Mapping[str, tuple[Label, ...]],
) -> dict[str, Shape]:
    """`labels` has the parameters whose labels a distribution fixes."""
    shapes = {
        name: Shape(scope.parameters[name], labels=labels.get(name, ())) for prior in priors for name in prior.names
    }
    used = parameters_in(nodes)
    for leaf in used:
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
    for name, shape in shapes.items():
        for number, axis in enumerate(() if shape.matrices else shape.axes):
            if not (axis.columns or axis.literals):
                raise _without_labels(name, number, priors, scope)
    for leaf in used:
        if isinstance(leaf, Element) and not leaf.keys and (axes := shapes[leaf.name].axes):
            declared = next((prior.keys for prior in priors if leaf.name in prior.names and prior.keys), ())
            keys = [key.name for key in declared if isinstance(key, Column)]
            keys = keys or [next(iter([*a.columns, *map(_as_key, a.literals)]), "1") for a in axes]
            raise needs_index(leaf.name, keys, scope.spans[leaf], has_matrix=bool(shapes[leaf.name].matrices))
    return shapes


def _without_labels(name: str, axis: int, priors: Sequence[Density], scope: Scope) -> ModelError:
    """Only stand-ins such as the j of ``a[j] ~ ...`` index this axis, in a prior or in a definition."""
    uses = [prior.keys for prior in priors if name in prior.names]
    partners = {name, *(other for prior in priors if name in prior.names for other in prior.names)}
    uses += [leaf.keys for leaf in scope.spans if isinstance(leaf, Element) and leaf.name in partners]
    keys = (use[axis] for use in uses if len(use) > axis)
    index = next(key.name for key in keys if isinstance(key, Column) and key.name not in scope.kinds)
    return unknown_index(Name(scope.spans[index], index), scope)


def _as_key(label: Label) -> str:
    is_word = isinstance(label, str) and not label.replace(",", "").isdecimal()
    return f'"{label}"' if is_word else str(label)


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
