"""Fit a multilevel model by nested Laplace approximation, and say where that cannot be trusted."""

import numpy as np

from quappy.errors import FitError, listing, warn
from quappy.fit.failures import failure
from quappy.fit.hierarchy import coordinates, hierarchy_of
from quappy.fit.inputs import Inputs
from quappy.fit.progress import progress
from quappy.inference.importance.sampler import WeightedDraws
from quappy.inference.nested.approximate import Nested, nest
from quappy.inference.nested.marginal import NoConditionalMode
from quappy.inference.nested.reweighting import reweighted
from quappy.model.groups import Groups, pooled_scalars
from quappy.model.reader import Reader
from quappy.posterior.fits import NestedFit

_FEWEST_EFFECTIVE = 40
_LARGEST_DOUBT = 1.0


def nested_of(inputs: Inputs, reader: Reader, groups: Groups) -> Nested:
    model = inputs.model
    try:
        with progress("Integrating group effects") as tick:
            nested = nest(hierarchy_of(model, reader, groups, inputs.options.start), tick)
    except NoConditionalMode as stopped:
        if inputs.problem(reader).softened(1.0) is not None:
            raise FitError(
                "The density has a kink or an edge, "
                f"so {listing(groups.effects)} cannot be integrated by a bell curve.",
                remedy="Use qp.nuts, or a smooth model: student_t for laplace, and a link for a rate or a probability.",
            ) from None
        raise failure(model, stopped.optimum.end, stopped.optimum.suspects) from None
    if not np.isfinite(nested.mixture.centres).all():
        raise FitError(f"The posterior of {listing(groups.scales)} could not be integrated.", remedy="Use qp.nuts.")
    return nested


def fit_nested(inputs: Inputs, reader: Reader, groups: Groups) -> NestedFit:
    model, nested = inputs.model, nested_of(inputs, reader, groups)
    peak = coordinates(model, nested.outer).constrain(nested.mode)
    fit = NestedFit(inputs, peak, nested.log_evidence, nested.mixture, nested.outer, groups.effects, nested.is_exact)
    scales = listing(groups.scales) if groups.scales else "the other parameters"
    if nested.doubt > _LARGEST_DOUBT:
        warn(
            f"The groups of {listing(groups.effects)} hold too little data each for a Laplace approximation, "
            f"so {scales} may be off.",
            remedy="Check the fit with qp.nuts.",
        )
    elif len(nested.long_tailed):
        warn(
            f"The posterior of {model.layout.describe(nested.long_tailed)} has a longer tail than this fit can show.",
            remedy="Their sds may be too small. Check them with qp.nuts.",
        )
    elif nested.ess < _FEWEST_EFFECTIVE:
        warn(
            f"The posterior of {scales} is too far from a bell curve to be integrated well.",
            remedy="Tighten the priors, or use qp.nuts.",
        )
    return fit


def nested_draws(fit: NestedFit) -> WeightedDraws:
    groups = fit.inputs.groups() or pooled_scalars(fit.model.spec)
    assert groups is not None
    hierarchy = hierarchy_of(fit.model, fit.model.reader(), groups, None)
    with progress("Weighing draws") as tick:
        return reweighted(hierarchy, fit.mixture, fit.coordinates, tick)
