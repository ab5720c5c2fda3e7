"""Why the bell curve at an interior mode is no fair sketch, if it is not."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.failures import place_of
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.inference import fairness
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode
from quappy.inference.problem import Problem

_NOTABLE_SHARE = 0.05


def unfairness(
    inputs: Inputs, problem: Problem, modes: Sequence[Mode], gaussian: Gaussian, verified: Callable[[], Result]
) -> str:
    """The start of a sentence, or nothing. The `verified` answer is asked for only if the density leaves a doubt."""
    layout, objective = inputs.model.layout, problem.objective
    if len(crossing := fairness.crossing_bounds(gaussian)):
        return f"The 89% interval of {layout.describe(crossing)} would cross a bound"
    if (rival := _rival(modes)) is not None:
        return f"The posterior has another mode, at {place_of(inputs.model, rival, gaussian)}"

    at_mode = modes[0].log_density - problem.constraints.adjustment(np.zeros(layout.size), jacobian=False)
    ends = fairness.interval_ends(objective, gaussian, at_mode, problem.cost)
    empty = ends.empty
    if isinstance(problem, CompiledProblem) and problem.local is not None:
        empty = np.append(empty, fairness.empty_ends_of_blocks(problem.objective, gaussian))
    if len(empty):
        return f"The 89% interval of {layout.describe(empty)} would end where the posterior has next to no density"

    if isinstance(problem, CompiledProblem):
        if len(pulled := fairness.pulled_modes(objective, gaussian, inputs.row_count)):
            return f"Among so many elements, the mode of {layout.describe(pulled)} is far from the mean"
        # In many of the book's regressions a scale has few rows and a long tail, and the sketch is still the book's.
        doubted = ends.gentle[~problem.is_spread[ends.gentle]]
        doubted = doubted if problem.is_linear else np.union1d(doubted, ends.very_gentle)
    else:
        # A Python function does not say which elements are scales, and is dear to sample.
        doubted = ends.level
    if len(doubted) and len(narrow := fairness.too_narrow(gaussian, verified().approximation, doubted)):
        return f"The 89% interval of {layout.describe(narrow)} would be far too narrow"
    return ""


def _rival(modes: Sequence[Mode]) -> Array | None:
    """The weightiest other mode, if the others hold a notable share of the mass."""
    if len(modes) == 1:
        return None
    # A mode on a bound has no bell curve, and is taken to be as wide as the best.
    best = modes[0]
    shares = special.softmax(
        [
            each.log_mass - best.log_mass if each.end is End.PEAK else each.log_density - best.log_density
            for each in modes
        ]
    )
    return modes[1 + shares[1:].argmax()].point if 1 - shares[0] > _NOTABLE_SHARE else None
