"""Leave the fitted rows out of a posterior, and keep what they decided."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.fit.inputs import AbsentRows, Inputs


def without_rows(inputs: Inputs, count: int, first_draws: Callable[[Inputs], Array]) -> Inputs:
    """`count` rows were fitted. `first_draws` gives the elements x draws that the posterior has with some inputs."""
    model = inputs.model
    table = model.table
    if not model.has_rows:
        return inputs
    if table.scalars.issuperset([*table.numbers, *table.labels, *table.matrices]):
        return replace(inputs, model=replace(model, table=replace(table, row_labels=None)))
    bare_model = replace(model.without_rows(), constraints=model.constraints)
    bare = replace(inputs, model=bare_model, absent_rows=AbsentRows(count))
    if inputs.rows_limit_draws:
        allowed = first_draws(inputs)
        if not np.array_equal(allowed, first_draws(bare)):
            return replace(bare, absent_rows=AbsentRows(count, allowed))
    return bare
