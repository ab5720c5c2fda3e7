"""The values of a model's expressions: each predictor from its design, and then the skeleton that joins them."""

from collections.abc import Sequence
from typing import Any

from quappy.arrays import Array
from quappy.density.design import design_of
from quappy.density.form import split
from quappy.graph.node import Node, evaluate
from quappy.model.reader import Reader


def joined(skeleton: Node, predictors: Sequence[Any], inputs: Sequence[Any]) -> Any:
    """One root of a form's skeleton, given the values of its slots."""
    slots = {"predictor": predictors, "input": inputs}
    return evaluate(skeleton, lambda slot: slots[slot[0]][slot[1]])


def value_at(node: Node, reader: Reader, size: int, x: Array) -> Any:
    """An expression on `size` rows, with any leading axes of the parameter vector `x`."""
    form = split((node,))
    predictors = [design_of(affine, reader, size).value(x) for affine in form.predictors]
    return joined(form.skeleton[0], predictors, [*map(reader.value, form.inputs)])
