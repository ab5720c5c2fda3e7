"""`quap`: from text and data to a fit, by the method that the posterior's shape allows."""

from collections.abc import Sequence

from quappy.approximations.gaussian import Gaussian
from quappy.errors import FitError, listing, warn
from quappy.fit import failures
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.fit.sampled import as_result, cloud_around
from quappy.fit.unverified import fit_nested
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode, find_modes
from quappy.inference.problem import Problem
from quappy.model.groups import pooled_scalars, unsigned_scale
from quappy.model.reader import Reader


def fit_inputs(inputs: Inputs, reader: Reader | None = None) -> Result:
    model, is_auto = inputs.model, inputs.options.method == "auto"
    if (groups := inputs.groups()) is not None and is_auto:
        return fit_nested(inputs, reader or model.reader(), groups)
    problem = inputs.problem(reader)
    modes = find_modes(problem)
    best = modes[0]
    if best.end is not End.NO_DENSITY and len(collapsed := problem.collapsed(best.point)):
        raise failures.failure(model, End.SPIKE, collapsed)
    objection = failures.objection(model, best) if best.end is not End.NO_DENSITY else ""
    if objection and is_auto and (refined := _instead_of_the_bell(inputs, problem, modes, objection)):
        return refined
    if best.end is End.SPIKE and is_auto and (pooled := pooled_scalars(model.spec)) is not None:
        return fit_nested(inputs, model.reader(), pooled)
    if best.gaussian is None:
        raise failures.failure(model, best.end, best.suspects)
    if objection and is_auto:
        warn(
            f"{objection}, and importance sampling could not mend that. This is the bell curve, cut to the bounds.",
            remedy="Use qp.nuts for the posterior itself.",
        )
    elif groups is not None:
        warn(
            f"This is the joint mode, which understates the spread of the group effects {listing(groups.effects)}.",
            remedy='Leave out method="laplace" to integrate them.',
        )
    elif is_auto and (unsigned := unsigned_scale(model)):
        warn(
            "{1!r} multiplies {0!r} as a scale would, but may be negative, so this is only a joint mode.".format(
                *unsigned
            ),
            remedy="If it is a scale, give it a positive prior, such as exponential(1), for a multilevel fit.",
        )
    elif best.end is not End.PEAK:
        warn(f"{objection}, so the bell curve misleads.", remedy='Leave out method="laplace", or use qp.refine.')
    elif rival := failures.rival(model, modes):
        warn(rival, remedy="Use priors that choose between the modes, or qp.refine, which weighs them all.")
    return Result("laplace", Gaussian(best.point, best.gaussian, model.constraints), best.point, best.log_mass)


def _instead_of_the_bell(inputs: Inputs, problem: Problem, modes: Sequence[Mode], objection: str) -> Result | None:
    best = modes[0]
    if best.end is End.STUCK or best.is_improper(problem.constraints):
        return None
    try:
        cloud = cloud_around(problem, modes)
    except FitError:
        return None
    warn(f"{objection}, so this fit was refined by importance sampling.")
    return as_result(cloud, modes)
