"""`quap`: from text and data to a fit, by the method that the posterior's shape allows."""

from collections.abc import Mapping, Sequence
from typing import Any

from quappy.arrays import quietly
from quappy.data.source import Source
from quappy.errors import FitError, listing, warn
from quappy.fit import failures
from quappy.fit.inputs import Inputs, inputs_of
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import MODES, Mode, find_modes
from quappy.inference.problem import Problem
from quappy.model.groups import pooled_scalars, unsigned_scale
from quappy.model.reader import Reader
from quappy.options import check_choice
from quappy.posterior.fits import Fit, LaplaceFit, RefinedFit
from quappy.posterior.multilevel import fit_nested
from quappy.posterior.refinement import distrust, refined_around


@quietly
def quap(
    model: str,
    data: Any,
    *,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
    method: str = "auto",
    integrate: Sequence[str] | None = None,
) -> Fit:
    """Fit a model by quadratic approximation.

    Parameters
    ----------
    model
        The model's text.
    data
        A DataFrame, or a mapping of columns, scalars and matrices.
    constants
        More values that the text names. They are remembered for prediction and for `refit`.
    start
        One more place to search from. A name that has a start value and no prior gets a flat one.
    missing
        ``"drop"`` leaves out the rows that are incomplete in the columns used.
    method
        ``"laplace"`` is the bell curve at the mode. ``"auto"`` is that, unless the bell curve is impossible, when
        it is refined, or the model is multilevel, when the approximation is nested.
    integrate
        The group effects, if not those that are recognised.

    Examples
    --------
    >>> fit = qp.quap("water ~ binomial(9, p); p ~ uniform(0, 1)", {"water": 6})
    >>> qp.precis(fit).round(2)
       mean    sd  5.5%  94.5%
    p  0.67  0.16  0.42   0.92
    """
    check_choice("method", method, ("auto", "laplace"))
    inputs, reader = inputs_of(
        model, data, constants=constants, start=start, missing=missing, method=method, integrate=integrate
    )
    return fit_inputs(inputs, reader)


@quietly
def refit(inputs: Inputs, data: Any, constants: Mapping[str, Any] | None) -> Fit:
    options, model = inputs.options, inputs.model
    if options.constants:
        given = Source(data, constants)
        constants = {name: model.as_given(name) for name in options.constants if name not in given} | given.constants
    return fit_inputs(
        *inputs_of(
            model.text,
            data,
            constants=constants,
            start=options.start,
            missing=options.missing,
            method=options.method,
            integrate=options.integrate,
        )
    )


def fit_inputs(inputs: Inputs, reader: Reader | None = None) -> Fit:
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
    return LaplaceFit(inputs, best.point, best.log_mass, best.gaussian)


def _instead_of_the_bell(inputs: Inputs, problem: Problem, modes: Sequence[Mode], objection: str) -> RefinedFit | None:
    best = modes[0]
    if best.end is End.STUCK or best.is_improper(problem.constraints):
        return None
    try:
        fit = refined_around(inputs, problem, modes)
    except FitError:
        return None
    if fit.weighted_draws.is_reliable:
        plain = 'Pass method="laplace" for the plain bell curve.' if best.gaussian else ""
        rival = failures.rival(inputs.model, modes)
        warn(f"{objection}, so this fit was refined by importance sampling. {rival}".rstrip(), remedy=plain)
        return fit
    if best.gaussian is None and best.end in MODES:
        warn(f"{objection}, so this fit was refined by importance sampling. {distrust(fit)}", remedy="Use qp.nuts.")
        return fit
    return None
