"""How a model with a field is sampled: by its conditionals where chains would be dear, and otherwise from them."""

from collections.abc import Callable

import numpy as np

from quappy.fit.field_trends import refuse_free_trends
from quappy.fit.hierarchy import hierarchy_of
from quappy.fit.inputs import Inputs
from quappy.inference.nested.approximate import MOST_SEARCHED, modes_of
from quappy.inference.nested.field_sampling import ConditionalSampler
from quappy.model.fields import structured
from quappy.model.groups import interpolating
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.structures.covariance import Covariance

# A draw by importance costs one inner fit, and one by MCMC some thirty gradients of one chain. Those are the dearer
# beyond these sizes: with a factorisation for each, and with a dense basis.
_MOST_FACTORISED = 24
_MOST_ROTATED = 600


def conditional_sampler(
    inputs: Inputs, reader: Reader | None, rng: np.random.Generator, tick: Callable[[], object]
) -> ConditionalSampler | None:
    """None if there is no mode to build on, or if the modes may be mirror images."""
    model = inputs.model
    if not (model.has_structures or interpolating(model)) or (groups := inputs.integrated()) is None:
        return None
    hierarchy = hierarchy_of(inputs, reader or model.reader(), groups, tick)
    if len(hierarchy.marginal.hyper) > MOST_SEARCHED:
        return None
    refuse_free_trends(model, hierarchy)
    try:
        modes = modes_of(hierarchy)
        sampler = ConditionalSampler(modes, rng) if modes else None
    except np.linalg.LinAlgError:
        return None
    return sampler if sampler and (hierarchy.is_linear or len(sampler.modes) == 1) else None


def has_dear_gradients(model: Model) -> bool:
    """Or so many of them that importance sampling is the better route."""
    if interpolating(model):
        return True
    for bound in model.learned.fields.values():
        is_factorised = isinstance(bound.field, Covariance) and bound.field.separated is None
        if bound.length > (_MOST_FACTORISED if is_factorised else _MOST_ROTATED):
            return True
    formulas = (structure.formula for _, structure in structured(model.spec.likelihoods))
    return model.table.size > _MOST_FACTORISED and any(formula and not formula.separated for formula in formulas)
