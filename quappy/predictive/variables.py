"""Parameters and derived quantities as arrays with named, labelled axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from quappy.arrays import Array
from quappy.data.labels import Label, Levels
from quappy.model.layout import joined_labels
from quappy.model.model import Model
from quappy.predictive.quantities import derived_quantity


@dataclass(frozen=True)
class Variable:
    name: str
    values: Array
    """Elements x draws."""
    axes: list[tuple[str, list[Label]]]
    """For each, its index column ("" if it has none) and its labels."""


def variables_of(model: Model, points: Array) -> Iterator[Variable]:
    for name, parameter in model.layout.parameters.items():
        columns = [next(iter(axis.columns), "") for axis in model.spec.shapes[name].axes]
        axes = _named(columns, parameter.axes, parameter.cells)
        yield Variable(name, points[parameter.elements], axes)
    for name in model.spec.derived:
        quantity = derived_quantity(model, name)
        axes = _named([*(quantity.keys or ())], quantity.axes, quantity.cells)
        yield Variable(name, quantity.values(points), axes)


def _named(columns: Sequence[str], axes: Sequence[Levels], cells: Array | None) -> list[tuple[str, list[Label]]]:
    if cells is not None:
        return [("_".join(columns), [*joined_labels(axes, cells)])]
    return [(column, [*levels.labels]) for column, levels in zip(columns, axes, strict=True)]
