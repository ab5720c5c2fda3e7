"""What `quap` returns: the bell curve where that is a fair sketch, and otherwise a verified answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.density.builder import eliminable
from quappy.errors import FitError, listing, warn
from quappy.fit import failures
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.inputs import Inputs
from quappy.fit.mirrors import Mirrors
from quappy.fit.mixture_priors import mixture_priors
from quappy.fit.multilevel import nested_approximation
from quappy.fit.peaks import are_peaks_affordable
from quappy.fit.result import Result
from quappy.fit.sampled import Sampler
from quappy.inference import fairness
from quappy.inference.nested.approximate import Nested
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode, find_modes, mode_from
from quappy.inference.problem import Problem
from quappy.model.groups import Groups, find_groups, pooled_scalars, unsigned_scale
from quappy.model.reader import Reader

_NOTABLE_SHARE = 0.05
_MANY_LABELS = 10
_RANGE_DRAWS = 200
_TIE = 1e-4  # In nats.
_GENTLEST_FALL = 0.4  # A bell curve falls by 1.28 at the ends of its 89% interval.


def verified(inputs: Inputs, reader: Reader | None) -> Result:
    model = inputs.model
    if mixture_priors(model):
        # No approximation around a mode in one component can tell what the others hold.
        return Sampler(inputs, reader).result()
    if (groups := inputs.groups()) is not None:
        return _nested_or_sampled(Sampler(inputs, reader), groups)
    if not inputs.function and unsigned_scale(model):
        return Sampler(inputs, reader).result()
    problem, modes = _search(inputs, reader)
    best = modes[0]
    sampler = Sampler(inputs, reader, modes)
    if best.end is End.SPIKE and pooled_scalars(model.spec) is not None:
        return sampler.result()
    failures.refuse_hopeless(model, problem, best)
    if len(collapsed := problem.collapsed(best.point)):
        objection = failures.no_bell_curve(model, replace(best, end=End.SPIKE, suspects=collapsed))
    elif best.end is End.PEAK and best.gaussian is not None:
        gaussian = Gaussian(best.point, best.gaussian, model.constraints)
        if not (objection := _unfairness(inputs, problem, modes, gaussian)):
            return Result("laplace", gaussian, best.point, best.log_mass)
    else:
        objection = failures.no_bell_curve(model, best)
    groups = None if problem.independent_blocks() else _long_vectors(inputs)
    result = sampler.result() if groups is None else _nested_or_sampled(sampler, groups)
    plain = 'Pass method="laplace" for the plain bell curve.' if best.gaussian and not inputs.function else ""
    warn(f"{objection}, so this fit is not the bell curve: it was {_HOW[result.method]}.", remedy=plain)
    return result


_HOW = {
    "refined": "refined by importance sampling",
    "sampled": "sampled by MCMC",
    "nested": "refined by nested Laplace approximation",
}


def plain(inputs: Inputs, reader: Reader | None) -> Result:
    """The bell curve, fair or not."""
    model = inputs.model
    problem, (best, *_) = _search(inputs, reader)
    failures.refuse_hopeless(model, problem, best)
    if len(collapsed := problem.collapsed(best.point)):
        raise failures.failure(model, End.SPIKE, collapsed)
    if best.gaussian is None:
        raise failures.failure(model, best.end, best.suspects)
    if (groups := inputs.groups()) is not None:
        warn(
            f"This is the joint mode, which understates the spread of the group effects {listing(groups.effects)}.",
            remedy='Leave out method="laplace" to integrate them.',
        )
    elif best.end is not End.PEAK:
        warn(
            f"{failures.no_bell_curve(model, best)}, so the bell curve misleads.", remedy='Leave out method="laplace".'
        )
    return Result("laplace", Gaussian(best.point, best.gaussian, model.constraints), best.point, best.log_mass)


def unverified_nested(inputs: Inputs, reader: Reader | None) -> Result:
    """With nothing to integrate, the nested approximation is the bell curve."""
    if (groups := inputs.groups() or pooled_scalars(inputs.model.spec)) is None:
        return plain(inputs, reader)
    nested = nested_approximation(inputs, reader or inputs.model.reader(), groups, verify=False)
    if nested is None:
        raise FitError(
            f"The search found no mode around which to integrate {listing(groups.effects)}.",
            remedy='Leave out method="nested", and the posterior is sampled.',
        )
    return _as_result(nested, groups)


def _as_result(nested: Nested, groups: Groups) -> Result:
    return Result("nested", nested.approximation, nested.mode, nested.log_evidence, groups.effects)


def _nested_or_sampled(sampler: Sampler, groups: Groups) -> Result:
    inputs, model = sampler.inputs, sampler.inputs.model
    if inputs.has_flat_prior(groups.scales):
        # A nested approximation would integrate only the hill beside an endless plain. Starting chains tests for one.
        sampler.ensemble(lambda: None)
    nested = nested_approximation(inputs, sampler.reader or model.reader(), groups, verify=True)
    if nested is None:
        return sampler.result()
    if nested.is_verified:
        return _as_result(nested, groups)
    # What was not verified can be far off, so chains start from it only where they could not find their own peak.
    problem = sampler.problem
    if isinstance(problem, CompiledProblem) and problem.is_linear and not are_peaks_affordable(problem):
        sampler.sketch = nested.approximation
    result = sampler.result()
    draws = result.approximation.sample(np.random.default_rng(0), _RANGE_DRAWS)
    is_among_draws = ((nested.mode >= draws.min(axis=0)) & (nested.mode <= draws.max(axis=0))).all()
    return replace(result, mode=nested.mode) if is_among_draws else result


def _search(inputs: Inputs, reader: Reader | None) -> tuple[Problem, list[Mode]]:
    """The best mode comes first, and mirror images are left out."""
    inputs.check_searchable()
    problem = inputs.problem(reader)
    best, *others = modes = find_modes(problem)
    if not isinstance(problem, CompiledProblem) or problem.is_linear or best.end is not End.PEAK:
        return problem, modes
    mirrors = Mirrors(problem, best.point)
    images = [other for other in others if mirrors.are_images(best.point, other.point)]
    rivals = [other for other in others if not any(other is image for image in images)]
    ties = [best, *(image for image in images if image.log_density > best.log_density - _TIE)]
    best = min(ties, key=lambda mode: tuple(np.round(mode.point, 4)))
    if not np.array_equal(folded := mirrors.folded(best.point), best.point):
        best = mode_from(problem, folded)
    return problem, [best, *rivals]


def _unfairness(inputs: Inputs, problem: Problem, modes: Sequence[Mode], gaussian: Gaussian) -> str:
    """Why the bell curve at an interior mode is no fair sketch, if it is not."""
    describe, objective, at_mode = inputs.model.layout.describe, problem.objective, modes[0].log_density
    at_mode -= float(problem.constraints.adjustment(np.zeros(len(gaussian.mean)), jacobian=False))
    if len(crossing := fairness.crossing_bounds(gaussian)):
        return f"The 89% interval of {describe(crossing)} would cross a bound"
    if (rival := _rival(modes)) is not None:
        return f"The posterior has another mode, at {failures.place_of(inputs.model, rival, gaussian)}"
    empty = fairness.empty_ends(objective, gaussian, at_mode, problem.cost)
    if isinstance(problem, CompiledProblem):
        empty = np.append(empty, fairness.empty_ends_of_blocks(problem.objective, gaussian))
    if len(empty):
        return f"The 89% interval of {describe(empty)} would end where the posterior has next to no density"
    if inputs.function:
        # Model text shows its kinks, and a function can only be probed for them.
        falls = fairness.falls_at_ends(objective, gaussian, at_mode, np.arange(len(gaussian.mean)))
        gentle = np.flatnonzero(falls.max(axis=0) < _GENTLEST_FALL)
        return f"The density of {describe(gentle)} falls far more slowly than a bell curve" if len(gentle) else ""
    if len(pulled := fairness.pulled_modes(objective, gaussian, inputs.row_count)):
        return f"Among so many elements, the mode of {describe(pulled)} is far from the mean"
    return ""


def _rival(modes: Sequence[Mode]) -> Array | None:
    """The weightiest other mode, if the others hold a notable share of the mass."""
    if len(modes) == 1:
        return None
    shares = special.softmax([mode.log_mass for mode in modes])
    return modes[1 + shares[1:].argmax()].point if 1 - shares[0] > _NOTABLE_SHARE else None


def _long_vectors(inputs: Inputs) -> Groups | None:
    """Those with fixed priors are integrated as well as any group effects."""
    model = inputs.model
    if inputs.function or (local := eliminable(model, fewest=_MANY_LABELS)) is None:
        return None
    return find_groups(model, tuple(name for name, each in model.layout.parameters.items() if each.start in local))
