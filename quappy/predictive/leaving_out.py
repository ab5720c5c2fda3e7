"""A model without one observation, for leave-one-out by refitting."""

from dataclasses import replace

import numpy as np

from quappy.graph.node import Node, apply, given
from quappy.language.leaves import Column
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.predictive.likelihoods import weight_of, with_argument
from quappy.predictive.observations import Observations

_LEFT_OUT = "\0left out"  # No column of a user's has this name.


def can_leave_out(observations: Observations) -> bool:
    """Whether each row has a likelihood of its own, and others would remain. A sum over gaps joins several outcomes."""
    is_by_row = all(each.family.shape in ("scalar", "vector") for each in observations.likelihoods)
    return is_by_row and not observations.prepared.model.summed and int(np.count_nonzero(observations.weights)) > 1


def without_observation(model: Model, observations: Observations, row: int) -> Model:
    """`model` is as it was fitted. Its labels, knots and summaries stay, and so do the row's other outcomes.

    A weighted row loses 1 from its weight, or all of it if that is less.
    """
    removed = np.zeros(model.table.size)
    removed[row] = min(observations.weights[row], 1)
    scored = {likelihood.names for likelihood in observations.likelihoods}
    likelihoods = [
        _less(each, given(Column(_LEFT_OUT))) if each.names in scored else each for each in model.spec.likelihoods
    ]
    table = replace(model.table, numbers=model.table.numbers | {_LEFT_OUT: removed})
    remaining = tuple(likelihood for likelihood in likelihoods if model.rows_of(likelihood, table))
    return replace(model, spec=replace(model.spec, likelihoods=remaining), table=table)


def _less(likelihood: Density, removed: Node) -> Density:
    if likelihood.family.is_weighted:
        return with_argument(likelihood, len(likelihood.arguments) - 1, weight_of(likelihood) - removed)
    condition = likelihood.condition
    return replace(likelihood, condition=1 - removed if condition is None else apply("both", condition, 1 - removed))
