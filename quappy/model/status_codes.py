"""Conditions of censoring that misread how a status is coded. R's survival data has 1 for censored, 2 for an event."""

from collections.abc import Container

import numpy as np

from quappy.distributions.observed import LEFT, RIGHT
from quappy.errors import DataError, listing, refuse_slip
from quappy.graph.node import ZERO, Node, walk
from quappy.language.leaves import Column
from quappy.language.spec import Density, flatten
from quappy.model.reader import Reader


def check_status_codes(likelihood: Density, negated: Container[Node], reader: Reader) -> None:
    """`negated` has the operands of the model's logical nots."""
    for side, value, span in zip(
        likelihood.family.arguments, likelihood.arguments, likelihood.argument_spans, strict=True
    ):
        for status in _compared_with_zero(flatten([value])) if side in (RIGHT, LEFT) else ():
            name = status.value.name
            values = np.unique(reader.value(status))
            codes = values[~np.isnan(values)].tolist()
            if codes == [1, 2]:
                cause = f"{name!r} holds only 1 and 2, so it is 0 in no row."
                remedy = f"If 1 marks a censored row, write {name} == 1. If no row is censored, write {name} < 1."
            elif status in negated and not set(codes) <= {0, 1}:
                shown = listing([int(code) if code.is_integer() else code for code in codes])
                cause = f"'!' is for a column of 0s and 1s, but {name!r} holds {shown}."
                remedy = f"Compare it with the code of a censored row, as in {name} == {codes[0]:g}."
            else:
                continue
            refuse_slip(DataError(cause, span, remedy))


def _compared_with_zero(conditions: list[Node]) -> list[Node]:
    """The columns x of ``x == 0``, which is also what ``!x`` is lowered to."""
    comparisons = [node for node in walk(conditions) if node.op == "equal" and ZERO in node.args]
    return [arg for node in comparisons for arg in node.args if isinstance(arg.value, Column)]
