"""Fit a multilevel model by nested Laplace approximation, if that can be done."""

import numpy as np

from quappy.arrays import one_blas_thread, quietly
from quappy.fit.field_trends import refuse_free_trends
from quappy.fit.hierarchy import hierarchy_of
from quappy.fit.inputs import Inputs
from quappy.fit.progress import progress
from quappy.inference.nested.approximate import Nested, nest
from quappy.model.groups import Groups
from quappy.model.reader import Reader


@quietly
def nested_approximation(inputs: Inputs, reader: Reader, groups: Groups, *, verify: bool) -> Nested | None:
    """None if there is no mode to build on.

    When it is to `verify` and cannot, it stops as early as it can. What it returns is then only a sketch, for a sampler
    to start from. Otherwise it integrates as well as it can, whatever its diagnostics say.
    """
    # NumPy and SciPy each have a pool of BLAS threads. Called in turn, each spins on the cores that the other needs.
    with progress("Integrating group effects") as tick, one_blas_thread:
        hierarchy = hierarchy_of(inputs, reader, groups, tick)
        refuse_free_trends(inputs.model, hierarchy)
        try:
            nested = nest(hierarchy, verify=verify)
        except np.linalg.LinAlgError:
            # Rounding has made a covariance singular, as it does when a scale collapses or runs off.
            return None
    return nested if nested is not None and nested.is_finite else None
