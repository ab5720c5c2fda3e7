"""Why a prediction that passes through a differential equation has no value."""

from collections.abc import Callable, Sequence

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.errors import DataError, Span
from quappy.graph.node import Node, walk
from quappy.ode.solution import is_state


def check_solved(
    nodes: Sequence[Node], value: Callable[[Node], Array], row_name: Callable[[int], str], span: Span
) -> None:
    """`value` gives a node's values as rows x draws."""
    for state in filter(is_state, walk(nodes)):
        shares = np.isnan(value(state)).mean(axis=1)
        if shares.any():
            row = int((shares > 0).argmax())
            raise DataError(
                f"For {shares[row]:.1%} of the draws, the equations have no solution as far as {row_name(row)}. "
                f"It blows up, meets an undefined rate, or needs over {limits.SOLVER_STEPS:,} steps.",
                span,
                "Predict at earlier times, or tighten the priors.",
            )
