"""`refine`: correct a fit by importance sampling."""

from collections.abc import Sequence

import numpy as np

from quappy import limits
from quappy.approximations.weighted_draws import WeightedDraws as Draws
from quappy.density.unconstrained import Unconstrained
from quappy.errors import FitError
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.inference.importance.sampler import WeightedDraws, centres_of, importance_sample, sample_by_block
from quappy.inference.optimize.search import Mode, find_modes
from quappy.inference.problem import Problem
from quappy.model.reader import Reader

_MOST_POINTS, _FEWEST_POINTS = 8192, 1024
_FEW_ELEMENTS = 8
_AFFORDABLE_CELLS = 2**26


def sample_posterior(inputs: Inputs, reader: Reader | None) -> Result:
    problem = inputs.problem(is_sampled=True)
    modes = find_modes(problem)
    return as_result(cloud_around(problem, modes), modes)


def as_result(cloud: WeightedDraws, modes: Sequence[Mode]) -> Result:
    return Result("refined", Draws(cloud.points, cloud.weights, cloud.k, cloud.ess), modes[0].point, cloud.log_evidence)


def cloud_around(problem: Problem, modes: Sequence[Mode]) -> WeightedDraws:
    size, blocks = problem.constraints.size, problem.independent_blocks()
    if size > (limits.DENSE_ELEMENTS if blocks else limits.REFINED_ELEMENTS):
        raise FitError(
            f"The model has {size:,} elements, and importance sampling takes up to {limits.REFINED_ELEMENTS}.",
            remedy="Use qp.nuts.",
        )
    affordable = 1 << (_AFFORDABLE_CELLS // max(problem.cost, 1)).bit_length()
    count = int(np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS))
    unconstrained, peaks = (
        Unconstrained(problem.objective, problem.constraints, jacobian=True),
        centres_of(problem, modes),
    )
    if blocks and len(peaks) == 1 and size > _FEW_ELEMENTS:
        weighted_draws: WeightedDraws | None = sample_by_block(blocks, problem.constraints, peaks[0].u)
    else:
        weighted_draws = (
            importance_sample(unconstrained, peaks, count) if peaks and size <= limits.REFINED_ELEMENTS else None
        )
    if weighted_draws is None or not weighted_draws.ess:
        raise FitError("Importance sampling found no region that holds the posterior's mass.", remedy="Use qp.nuts.")
    return weighted_draws
