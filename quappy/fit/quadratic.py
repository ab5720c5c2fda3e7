"""What `quap` returns: the bell curve where that is a fair sketch, and otherwise a verified answer."""

from dataclasses import replace
from functools import cache

import numpy as np

from quappy.approximations.gaussian import Gaussian
from quappy.density.builder import eliminable
from quappy.errors import FitError, listing, warn
from quappy.fit import failures
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.hierarchy import multipliers_of
from quappy.fit.inputs import Inputs
from quappy.fit.mirrors import Mirrors
from quappy.fit.mixture_priors import mixture_priors
from quappy.fit.multilevel import nested_approximation
from quappy.fit.peaks import are_peaks_affordable
from quappy.fit.result import Result
from quappy.fit.sampled import Sampler
from quappy.fit.unfairness import unfairness
from quappy.inference.nested.approximate import Nested
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode, find_modes, mode_from
from quappy.inference.problem import Problem
from quappy.model.groups import Groups, find_groups, pooled_scalars, unsigned_scale
from quappy.model.reader import Reader

_MANY_LABELS = 10
_RANGE_DRAWS = 200
_TIE = 1e-4  # In nats.


def verified(inputs: Inputs, reader: Reader | None) -> Result:
    model = inputs.model
    if mixture_priors(model):
        # No approximation around a mode in one component can tell what the others hold.
        return Sampler(inputs, reader).result()
    if (groups := inputs.integrated() or _latent_values(inputs)) is not None:
        return _nested_or_sampled(Sampler(inputs, reader), groups)
    if not inputs.function and unsigned_scale(model):
        return Sampler(inputs, reader).result()
    problem, modes = _search(inputs, reader)
    best = modes[0]
    sampler = Sampler(inputs, reader, modes)
    if best.end is End.SPIKE and pooled_scalars(model.spec) is not None:
        return sampler.result()
    failures.refuse_hopeless(model, problem, best)
    answer = cache(lambda: _beyond_the_bell_curve(sampler, problem))
    if len(collapsed := problem.collapsed(best.point)):
        objection = failures.no_bell_curve(model, replace(best, end=End.SPIKE, suspects=collapsed))
    elif best.end is End.PEAK and best.gaussian is not None:
        gaussian = Gaussian(best.point, best.gaussian, model.constraints)
        if not (objection := unfairness(inputs, problem, modes, gaussian, answer)):
            return Result("laplace", gaussian, best.point, best.log_mass)
    else:
        objection = failures.no_bell_curve(model, best)
    result = answer()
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
    if (groups := inputs.integrated() or _latent_values(inputs) or pooled_scalars(inputs.model.spec)) is None:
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


def _beyond_the_bell_curve(sampler: Sampler, problem: Problem) -> Result:
    groups = None if problem.independent_blocks() else _long_vectors(sampler.inputs)
    return sampler.result() if groups is None else _nested_or_sampled(sampler, groups)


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


def _latent_values(inputs: Inputs) -> Groups | None:
    """A vector with an element for each row, times another parameter, can fit any data at its joint mode."""
    model = inputs.model
    if model.layout.size <= inputs.row_count or (groups := _long_vectors(inputs)) is None:
        return None
    return groups if multipliers_of(model, groups) and eliminable(model, fewest=inputs.row_count) is not None else None


def _long_vectors(inputs: Inputs) -> Groups | None:
    """Those with fixed priors are integrated as well as any group effects."""
    model = inputs.model
    if inputs.function or (local := eliminable(model, fewest=_MANY_LABELS)) is None:
        return None
    return find_groups(model, tuple(name for name, each in model.layout.parameters.items() if each.start in local))
