"""Parameters and derived quantities as arrays with named, labelled axes."""

from collections.abc import Iterator
from dataclasses import dataclass

from quappy.arrays import Array
from quappy.data.labels import Label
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
        axes = [(column, [*levels.labels]) for column, levels in zip(columns, parameter.axes, strict=True)]
        yield Variable(name, points[parameter.elements], axes)
    for name in model.spec.derived:
        quantity = derived_quantity(model, name)
        axes = [(column, [*levels.labels]) for column, levels in (quantity.keys or {}).items()]
        yield Variable(name, quantity.values(points), axes)
