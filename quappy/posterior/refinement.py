"""`refine`: correct a fit by importance sampling."""

from collections.abc import Sequence

import numpy as np

from quappy import limits
from quappy.arrays import quietly
from quappy.density.objective import Problem
from quappy.density.unconstrained import Surface
from quappy.errors import FitError, QuappyError, warn
from quappy.fit.inputs import Subject
from quappy.inference.importance.sampler import Cloud, centres_of, importance_sample, sample_by_block
from quappy.inference.optimize.search import Mode, find_modes
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.fits import Fit, NestedFit, RefinedFit
from quappy.posterior.multilevel import nested_cloud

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
    if not result.cloud.is_reliable:
        warn(distrust(result), remedy="Use qp.nuts.")
    elif len(unsteady := result.cloud.unsteady()):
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
        cloud = nested_cloud(fit)
        return RefinedFit(fit.subject, fit.peak, cloud.log_evidence, cloud)
    problem = fit.subject.problem(is_sampled=True)
    return refined_around(fit.subject, problem, find_modes(problem))


def refined_around(subject: Subject, problem: Problem, modes: Sequence[Mode]) -> RefinedFit:
    size, blocks = problem.space.size, problem.independent_blocks()
    if size > (limits.DENSE_ELEMENTS if blocks else limits.REFINED_ELEMENTS):
        raise FitError(
            f"The model has {size:,} elements, and importance sampling takes up to {limits.REFINED_ELEMENTS}.",
            remedy="Use qp.nuts.",
        )
    affordable = 1 << (_AFFORDABLE_CELLS // max(problem.cost, 1)).bit_length()
    count = int(np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS))
    surface, peaks = Surface(problem.objective, problem.space, jacobian=True), centres_of(problem, modes)
    if blocks and len(peaks) == 1 and size > _FEW_ELEMENTS:
        cloud: Cloud | None = sample_by_block(blocks, problem.space, peaks[0].u)
    else:
        cloud = importance_sample(surface, peaks, count) if peaks and size <= limits.REFINED_ELEMENTS else None
    if cloud is None or not cloud.ess:
        raise FitError("Importance sampling found no region that holds the posterior's mass.", remedy="Use qp.nuts.")
    return RefinedFit(subject, modes[0].point, cloud.log_evidence, cloud)


def distrust(fit: RefinedFit) -> str:
    return (
        f"The refined fit cannot be trusted: a few points carry too much of the weight "
        f"(Pareto k = {fit.k:z.2f}, effective sample size {fit.ess:,.0f})."
    )
