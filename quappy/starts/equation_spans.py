"""Starts for differential equations, found by fitting a growing span of time.

A solution with the wrong period is in phase with some peaks of a long series and not with others, so the posterior has
many poor modes. Over a span shorter than a period it has none of those, and its mode foretells a span twice as long.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Objective
from quappy.density.row_term import RowTerm
from quappy.density.unconstrained import Unconstrained
from quappy.inference.optimize.newton import End, Optimum, newton
from quappy.language.leaves import parameters_in
from quappy.language.spec import flatten
from quappy.model.groups import spread_parameters
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.ode.solution import step_limit
from quappy.starts.centres import prior_centres
from quappy.starts.guesses import guesses
from quappy.starts.residuals import residuals_of, with_scales_fitted

_FEWEST_TIMES = 5
_MOST_SPANS = 6
_CANDIDATES = 256
_ENOUGH_REPEATS = 3  # For each distinct end.
_RANKS = [0, 1, 2, 4, 8, 16, 32]  # The candidates that are followed. One can be low, and still lead to the top.
_NOISE = 0.3  # The share of an outcome's sd that is taken to be noise, until a solution has been found.
_ROUGHLY = 0.03  # In sds. The next span moves the mode by more.
_ITERATIONS = 25
_LONGEST_LOG_STEP = 1.0  # A rate that is far too high takes long to solve, and fits nothing.
_SCREENING_STEPS = 250  # Likewise. Enough for a stiff system to get through the first span.
_HOPELESS = 20.0  # A fall in log-density below the best mode of a span, past which a mode is not followed.


@dataclass
class _Span:
    density: Unconstrained
    modes: list[Optimum] = field(default_factory=list)


def starts_by_growing_spans(
    model: Model, reader: Reader, terms: Sequence[RowTerm], with_priors: Callable[[list[RowTerm]], Objective]
) -> list[Array]:
    """Where the priors' centre and some scattered guesses lead. `terms` are those of the likelihoods."""
    constraints = model.constraints
    residuals = residuals_of(model.spec.likelihoods, terms)
    centre = prior_centres(model)
    for each in residuals:
        each.set_scale(centre, _NOISE * (each.sd or 1.0), constraints)
    is_held = _is_scale(model)
    # With the Jacobian, a rate that the early rows say nothing about stays away from its bound.
    spans = [
        _Span(Unconstrained(with_priors(early), constraints, jacobian=True, longest_log_step=_LONGEST_LOG_STEP))
        for early in _early_terms(model, reader, terms)
    ]
    pool = np.where(is_held, centre, guesses(model, terms, centre, np.random.default_rng(0), _CANDIDATES))
    pool = constraints.unconstrain(pool)
    with step_limit(_SCREENING_STEPS):
        ranking = np.argsort(-spans[0].density.log_density(pool), kind="stable")
    starts = []
    repeats = 0
    for u in [constraints.unconstrain(centre), *pool[ranking[_RANKS]]]:
        mode = _followed(u, spans, ~is_held)
        if mode is None:
            continue
        if mode.end is End.KNOWN:
            repeats += 1
        else:
            starts.append(with_scales_fitted(constraints.constrain(mode.u), residuals, constraints))
        if repeats >= _ENOUGH_REPEATS * len(starts) > 0:
            break
    return starts


def _followed(u: Array, spans: Sequence[_Span], free: Array) -> Optimum | None:
    """The mode of the last span, or where the path joined an earlier one. None if it fell far behind."""
    for span in spans:
        mode = newton(span.density, u, free=free, known=span.modes, tolerance=_ROUGHLY, iterations=_ITERATIONS)
        if mode.end is End.KNOWN:
            break
        best = max((each.log_density for each in span.modes), default=-np.inf)
        if mode.end is End.NO_DENSITY or mode.log_density < best - _HOPELESS:
            return None
        if mode.end is End.PEAK:
            span.modes.append(mode)
        u = mode.u
    return mode


def _is_scale(model: Model) -> Array:
    """The elements that only set a spread. They are held, because a few early rows could be fitted exactly."""
    spec = model.spec
    scales = {name for each in (*spec.likelihoods, *spec.priors) for name in spread_parameters(each)}
    for each in spec.likelihoods:
        others = flatten(value for at, value in enumerate(each.arguments) if at not in each.family.spread)
        scales -= {leaf.name for leaf in parameters_in(others)}
    return model.layout.mask(scales)


def _early_terms(model: Model, reader: Reader, terms: Sequence[RowTerm]) -> Iterator[list[RowTerm]]:
    """The terms on ever longer spans, each with twice the times of the one before. The last has all."""
    dynamics = model.spec.scope.dynamics
    assert dynamics is not None
    elapsed = []
    for likelihood, term in zip(model.spec.likelihoods, terms, strict=True):
        own = model.reader_of(likelihood, reader)
        is_timed = dynamics.time in likelihood.columns
        times = own.table.numbers[dynamics.time] - own.value(dynamics.start) if is_timed else 0.0
        elapsed.append(np.broadcast_to(times, term.size))
    distinct = np.unique(np.concatenate(elapsed))
    counts = len(distinct) >> np.arange(_MOST_SPANS)[::-1]
    for end in distinct[counts[counts >= min(_FEWEST_TIMES, len(distinct))] - 1]:
        rows = [np.flatnonzero(times <= end) for times in elapsed]
        yield [term.take(own) for term, own in zip(terms, rows, strict=True) if len(own)]
