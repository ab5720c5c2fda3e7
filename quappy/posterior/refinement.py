"""`refine`: correct a fit by importance sampling."""

from collections.abc import Sequence

import numpy as np

from quappy import limits
from quappy.arrays import quietly
from quappy.density.unconstrained import Unconstrained
from quappy.errors import FitError, QuappyError, warn
from quappy.fit.inputs import Inputs
from quappy.inference.importance.sampler import WeightedDraws, centres_of, importance_sample, sample_by_block
from quappy.inference.optimize.search import Mode, find_modes
from quappy.inference.problem import Problem
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.fits import Fit, NestedFit, RefinedFit
from quappy.posterior.multilevel import nested_draws

_MOST_POINTS, _FEWEST_POINTS = 8192, 1024
_FEW_ELEMENTS = 8
_AFFORDABLE_CELLS = 2**26


@quietly
def refine(fit: Posterior) -> RefinedFit:
    """Correct a fit for skew, bounds and other modes, by importance sampling.

    The result has `k` and `ess`. It warns if they show that it cannot be trusted.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> qp.refine(fit).coef.round(2).to_dict()  # The exact mean is 7/11.
    {'p': 0.64}
    """
    result = refined(fit, "refine")
    if not result.weighted_draws.is_reliable:
        warn(distrust(result), remedy="Use qp.nuts.")
    elif len(unsteady := result.weighted_draws.unsteady()):
        warn(
            f"The posterior of {result.model.layout.describe(unsteady)} has so long a tail that its sd is uncertain.",
            remedy="Report the interval, or use qp.grid or qp.nuts.",
        )
    return result


def refined(x: Posterior, function: str) -> RefinedFit:
    fit = as_posterior(x, function)
    if not isinstance(fit, Fit):
        raise QuappyError(
            f"{function} corrects an approximation, and a posterior by {fit.method} is none.",
            remedy="Pass what quap returned.",
        )
    if isinstance(fit, RefinedFit):
        return fit
    if isinstance(fit, NestedFit):
        weighted_draws = nested_draws(fit)
        return RefinedFit(fit.inputs, fit.peak, weighted_draws.log_evidence, weighted_draws)
    problem = fit.inputs.problem(is_sampled=True)
    return refined_around(fit.inputs, problem, find_modes(problem))


def refined_around(inputs: Inputs, problem: Problem, modes: Sequence[Mode]) -> RefinedFit:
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
    return RefinedFit(inputs, modes[0].point, weighted_draws.log_evidence, weighted_draws)


def distrust(fit: RefinedFit) -> str:
    return (
        f"The refined fit cannot be trusted: a few points carry too much of the weight "
        f"(Pareto k = {fit.k:z.2f}, effective sample size {fit.ess:,.0f})."
    )
