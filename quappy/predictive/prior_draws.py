"""Draws from a model's prior, and the probability that its constraints cut away."""

import math

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder
from quappy.density.kernel import grouping_of, regroup
from quappy.errors import ModelError
from quappy.model.fields import structured
from quappy.model.model import Model
from quappy.model.priors import Prior, support_of
from quappy.predictive.argument_checks import allowed_on
from quappy.predictive.deciding_rows import deciding_rows
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.imputed_prior import draw_gaps
from quappy.predictive.likelihoods import Piece, generative
from quappy.predictive.outcomes import columns_in
from quappy.predictive.sampling import sample_from
from quappy.structures.records import Structure
from quappy.transforms.ordered import Ordered
from quappy.transforms.transform import JointTransform

_MOST_REDRAWS = 20_000
_MASS_DRAWS, _MASS_CELLS = 20_000, 2**22
_FEWEST_ALLOWED = 50  # With fewer, the log of their share is off by over 0.14.


def allowed_draws(model: Model, draws: Array) -> Array:
    """Whether each draw obeys the bounds, the orderings, and every argument's domain on the fitted rows."""
    allowed: Array = model.constraints.contains(draws)
    # A covariance that is not positive definite gives NaN.
    allowed &= ~np.isnan(draws[:, model.layout.elements(model.learned.fields)]).any(axis=1)
    risky = [(prior.density, prior.reader) for prior in model.priors if prior.density.risks]
    risky += [
        (law, model.reader_of(law))
        for law in map(generative, model.spec.likelihoods)
        if law.risks and all(c in model.table for c in columns_in(Piece(law.argument_nodes, law.condition).all_nodes))
    ]
    for density, reader in risky:
        evaluator = Evaluator(model.spec, deciding_rows(density, reader, model.spec), np.ascontiguousarray(draws.T))
        for rows in evaluator.slices():
            allowed &= allowed_on(Block(evaluator, rows), density)
    return allowed


def require_proper(model: Model, purpose: str) -> None:
    for prior in model.priors:
        if prior.density.family.sample is None:
            raise ModelError(
                f"{prior.density.names[0]!r} has a flat prior, so {purpose}.",
                prior.density.span,
                "Give it a proper prior, such as normal(0, 10).",
            )


def draw_prior(model: Model, rng: np.random.Generator, count: int) -> Array:
    """Draws x elements, for `allowed_draws` to sift.

    Only a fixed prior is redrawn to fit its bounds. A fit cuts the joint density, so where a prior has parents,
    a draw outside the bounds counts against the parents too.
    """
    points = np.zeros((model.layout.size, count))
    for prior in model.priors:
        density, size = prior.density, (prior.elements.shape[1], count)
        flat = Evaluator(model.spec, prior.reader, points).whole().values(density.argument_nodes)
        if prior.constants is not None:
            points[prior.elements[0]] = _within_bounds(
                model, prior, rng, [np.broadcast_to(value, size) for value in flat]
            )
        elif isinstance(density.family, Structure):
            mean = 0.0 if density.family.formula is None else flat.pop(0)
            points[prior.elements[0]] = mean + model.learned.fields[density.names[0]].field.sample(rng, flat, count)
        else:
            # Where an argument is undefined, the draw will be refused.
            flat = [np.nan_to_num(value) for value in flat]
            shape = (len(prior.elements), *size) if density.family.shape == "correlation" else size
            points[prior.elements] = sample_from(density, rng, shape, regroup(flat, grouping_of(density.arguments)))
        for transform in model.constraints.all_joint:
            if (
                np.isin(transform.elements, prior.elements).any()
                and _is_exchangeable(model, transform)
                and points[transform.elements].all()
            ):
                points[transform.elements] = np.sort(points[transform.elements], axis=0)
    draw_gaps(model.as_written(), points, rng)
    return points.T


def _within_bounds(model: Model, prior: Prior, rng: np.random.Generator, arguments: list[Array]) -> Array:
    shape = arguments[0].shape
    lower, upper = (
        np.broadcast_to(bound[prior.elements[0], None], shape).ravel()
        for bound in (model.constraints.lower, model.constraints.upper)
    )
    arguments = [values.ravel() for values in arguments]
    values, pending = np.empty(lower.size), np.arange(lower.size)
    for _ in range(_MOST_REDRAWS):
        (drawn,) = sample_from(prior.density, rng, pending.shape, [each[pending] for each in arguments])
        values[pending] = drawn
        pending = pending[~((drawn > lower[pending]) & (drawn < upper[pending]))]
        if not len(pending):
            return values.reshape(shape)
    raise ModelError(
        f"Almost none of the prior for {prior.density.names[0]!r} lies between {lower[pending[0]]:g} and "
        f"{upper[pending[0]]:g}, where its use requires it to be.",
        prior.density.span,
        "Give it a prior on that range.",
    )


def _is_exchangeable(model: Model, transform: JointTransform) -> bool:
    """Whether an ordering's elements have one prior, so that sorting independent draws gives the cut prior."""
    priors = [prior for prior in model.priors if np.isin(prior.elements, transform.elements).any()]
    laws = {(prior.density.family, prior.density.arguments) for prior in priors}
    return (
        isinstance(transform, Ordered)
        and len(laws) == 1
        and not any(np.ndim(value) for value in priors[0].constants or ())
    )


def log_prior_mass(model: Model) -> float:
    """The log of the share of the priors, as written, that the constraints leave."""
    require_proper(model, "the model has no marginal likelihood")
    for prior, structure in structured(model.spec.priors):
        if structure.order > 1:
            raise ModelError(
                f"The trend of {prior.names[0]!r} has a flat prior, so the model has no marginal likelihood.",
                prior.span,
                "Compare by PSIS, or use order=1.",
            )
    cut = [prior for prior in model.priors if _is_cut(model, prior).any()]
    total = sum(_log_mass_in_bounds(model, prior) for prior in cut if prior.constants is not None)
    orderings = [transform for transform in model.constraints.all_joint if isinstance(transform, Ordered)]
    exchangeable = [transform for transform in orderings if _is_exchangeable(model, transform)]
    total -= sum(math.lgamma(len(transform.elements) + 1) for transform in exchangeable)
    if (
        len(exchangeable) < len(orderings)
        or any(prior.constants is None for prior in cut)
        or any(density.risks for density in (*model.spec.likelihoods, *model.spec.priors))
    ):
        total += math.log(_share_allowed(model))
    return float(total)


def _share_allowed(model: Model) -> float:
    rng, count = np.random.default_rng(0), int(np.clip(_MASS_CELLS // model.layout.size, 8, _MASS_DRAWS))
    allowed = drawn = 0
    while allowed < _MASS_DRAWS // 4 and drawn < 10 * _MASS_DRAWS:
        allowed, drawn = allowed + int(allowed_draws(model, draw_prior(model, rng, count)).sum()), drawn + count
    if allowed < _FEWEST_ALLOWED:
        raise ModelError(
            "The model's constraints rule out almost all of its prior, so that cannot be renormalised.",
            remedy="Use priors that respect the constraints, or a link that keeps each argument in range.",
        )
    return allowed / drawn


def _is_cut(model: Model, prior: Prior) -> Array:
    low, high = support_of(prior)
    return (model.constraints.lower[prior.elements] > low) | (model.constraints.upper[prior.elements] < high)


def _log_mass_in_bounds(model: Model, prior: Prior) -> float:
    from scipy.integrate import tanhsinh

    assert prior.constants is not None
    lower, upper = model.constraints.lower[prior.elements[0]], model.constraints.upper[prior.elements[0]]
    family, (term,) = prior.density.family, TermBuilder().priors([prior])
    centre = family.centre or family.mean
    assert centre is not None
    # In units of the prior's own width, and split at its centre, where the quadrature's nodes crowd.
    middle = np.clip(centre(*prior.constants), lower, upper)

    def density(x: Array, *inputs: Array) -> Array:
        return np.broadcast_to(np.exp(term.kernel.value(*inputs)(x)[0]), x.shape)

    width = np.clip(1 / density(middle, *term.inputs), 1e-100, 1e100)
    sides = np.array([lower - middle, upper - middle]) / width
    halves = tanhsinh(
        lambda z, at, unit, *inputs: density(at + unit * z, *inputs) * unit,
        0,
        sides,
        args=(middle, width, *term.inputs),
    )
    return float(np.log(np.abs(np.nan_to_num(halves.integral)).sum(axis=0))[_is_cut(model, prior)[0]].sum())
