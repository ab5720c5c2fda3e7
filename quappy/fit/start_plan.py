"""Where the search for a model's modes starts, from the cheapest starts to the dearest.

Starts are made only as the search asks for them, so a posterior with one easy mode pays for the first few alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np

from quappy.arrays import Array
from quappy.density.log_posterior import LogPosterior
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.term import Term
from quappy.density.unconstrained import Unconstrained
from quappy.inference.optimize.newton import is_near, newton
from quappy.inference.problem import Problem
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.starts import centres, periods
from quappy.starts.equation_spans import starts_by_growing_spans
from quappy.starts.guesses import guesses
from quappy.starts.mixture_search import mixture_starts
from quappy.starts.projection import Projection, projection_of
from quappy.starts.residuals import Residuals, is_linear_gaussian, least_squares, with_scales_fitted

_CONFLICT = 3.0  # In nats: a fall in the priors' log-density beyond which they may hold a mode of their own.
_LIKELIHOOD_ROWS = 5000  # Enough to place the likelihood's own mode.
_MOST_PRIOR_MODES = 3

_MOST_SIGNED = 12  # Parameters whose signs are flipped, in every pair.
_COMPARABLE = 10.0  # In nats under the mode. A flip that is lower says nothing of another mode.

_CANDIDATES = 256  # Their log-densities cost about as much as one run of Newton's method.
_CANDIDATES_WITHOUT_A_MODE = 1792  # On a plateau, several elements must be right at once.
_MOST_GUESSES = 24
_GUESSES_BEFORE_PROJECTION = 12  # A posterior with one or two modes has been settled by then.
_PROJECTED_CANDIDATES, _POLISHED, _MOST_PROJECTED = 1024, 48, 4
_DISTINCT = 2  # Decimals of the log-density that tell two polished starts apart.
_MOST_PERIODS = 3  # The highest peak of a periodogram can be an alias, or a side lobe.


class Planned(Problem, Protocol):
    """What the plan needs of a compiled problem."""

    model: Model
    reader: Reader
    full_terms: list[RowTerm]
    row_terms: list[RowTerm]

    @property
    def prior_terms(self) -> Sequence[Term]: ...

    @property
    def centre(self) -> Array: ...

    @property
    def is_spread(self) -> Array: ...

    @property
    def has_linear_arguments(self) -> bool: ...

    @property
    def residuals(self) -> list[Residuals]: ...

    def sum_of(self, terms: Sequence[Term]) -> LogPosterior: ...

    def with_priors(self, terms: Sequence[Term]) -> LogPosterior: ...


class StartPlan:
    def __init__(self, problem: Planned, given: Mapping[str, Any] | None) -> None:
        self.problem = problem
        self.given = given
        self.model = problem.model
        self.constraints = problem.constraints

    def first(self) -> Iterator[Array]:
        centre = self.problem.centre
        if self.given:
            yield centres.user_start(self.model, self.given, centre)
        if own := self._equation_starts or self._mixture_starts:
            yield from own
        else:
            yield self._with_scales(centre if self._least_squares is None else self._least_squares)

    def further(self, mode: Array | None) -> Iterator[Array]:
        """Given the best interior mode that the first starts led to, if any."""
        problem = self.problem
        if mode is not None and self._equation_starts:
            # Scattered guesses were among those. Over the whole span of time they find only poor modes, and slowly.
            return
        if self._least_squares is not None and (mode is None or self._has_conflict(self._least_squares)):
            yield self._with_scales(problem.centre)
        if mode is not None:
            if problem.is_linear or (self._mixture_starts and problem.has_linear_arguments):
                return
            yield from self._periodogram_peaks(mode)
            yield from self._either_side_of_a_conflict(mode)
            yield from self._flipped(mode)
            screened = self._screened_guesses(_CANDIDATES)
            yield from screened[:_GUESSES_BEFORE_PROJECTION]
            yield from self._projected_guesses()
            yield from screened[_GUESSES_BEFORE_PROJECTION:]
        else:
            projected = self._projected_guesses()
            yield from projected
            screened = self._screened_guesses(_CANDIDATES_WITHOUT_A_MODE)
            for best in [*projected, *screened][:1]:
                yield from self._periodogram_peaks(best)
            yield from screened

    @cached_property
    def _equation_starts(self) -> list[Array]:
        problem = self.problem
        if not (self.model.spec.scope.dynamics and problem.full_terms):
            return []
        return starts_by_growing_spans(self.model, problem.reader, problem.full_terms, problem.with_priors)

    @cached_property
    def _mixture_starts(self) -> list[Array]:
        problem = self.problem
        return mixture_starts(self.model, problem.full_terms, problem.with_priors, problem.centre)

    @cached_property
    def _least_squares(self) -> Array | None:
        problem, likelihoods = self.problem, self.model.spec.likelihoods
        if not (likelihoods and all(map(is_linear_gaussian, likelihoods))):
            return None
        objective = problem.subsample_objective or problem.objective
        return least_squares(problem.centre, problem.residuals, objective, self.constraints, problem.is_spread)

    @cached_property
    def _projection(self) -> Projection | None:
        # Each evaluation of a differential equation is a whole solution, and its own starts do this job.
        return None if self.model.spec.scope.dynamics else projection_of(self.model, self.problem.residuals)

    def _with_scales(self, points: Array) -> Array:
        return with_scales_fitted(points, self.problem.residuals, self.constraints)

    def _log_density(self, points: Array) -> Array:
        values = (self.problem.subsample_objective or self.problem.objective).log_density(points)
        return np.where(self.constraints.contains(points) & np.isfinite(values), values, -np.inf)

    def _has_conflict(self, point: Array) -> bool:
        """Whether the priors and the data are so far apart that a large sigma could reconcile them instead."""
        problem = self.problem
        pair = np.array([problem.centre, np.where(problem.is_spread, problem.centre, point)])
        at_centre, at_point = problem.sum_of(problem.prior_terms).log_density(pair)
        # A draw from a normal prior is half a nat under its centre, for each element.
        return not at_centre - at_point < _CONFLICT + 0.5 * len(point)

    def _periodogram_peaks(self, point: Array) -> Iterator[Array]:
        """Along each element inside a wave, the highest local maxima of a scan through `point`."""
        model, terms = self.model, self.problem.full_terms
        for element in periods.periodic_elements(model):
            turned = periods.at_each_phase(model, terms, periods.scan(model, terms, point, element), element)
            points = np.concatenate(turned)
            if self._projection is not None:
                fitted = self._with_scales(self._projection.projected(points))
                points = np.where(self.constraints.contains(fitted)[:, None], fitted, points)
            values = self._log_density(points).reshape(turned.shape[:2])
            peaks = periods.local_maxima(values.max(axis=0))[:_MOST_PERIODS]
            best = points.reshape(turned.shape)[values.argmax(axis=0)[peaks], peaks]
            yield from best
            if len(best) and self._log_density(best[:1])[0] > self._log_density(point[None])[0]:
                # A second wave is sought in what the first leaves unexplained.
                point = best[0]

    def _either_side_of_a_conflict(self, mode: Array) -> Iterator[Array]:
        """With heavy tails, the data and a prior can each hold a mode: try the data's own, and each prior's."""
        problem, spec = self.problem, self.model.spec
        names = (name for prior in spec.priors if not prior.family.log_concave for name in prior.names)
        is_heavy = self.model.layout.mask(names) & ~problem.is_spread
        if not is_heavy.any() and all(each.family.log_concave for each in spec.likelihoods):
            return
        likelihood = problem.sum_of([subsample(term, _LIKELIHOOD_ROWS) for term in problem.row_terms])
        u = self.constraints.unconstrain(mode)
        own = newton(Unconstrained(likelihood, self.constraints), u, tolerance=1e-2, iterations=15)
        point = self.constraints.constrain(own.u)
        if not is_near(u, own, sds=1.0) and self.constraints.contains(point):
            yield point
        for element in np.flatnonzero(is_heavy)[:_MOST_PRIOR_MODES]:
            yield np.where(np.arange(len(mode)) == element, problem.centre, mode)

    def _flipped(self, mode: Array) -> Iterator[Array]:
        """The mode with the signs of its factors changed, if that is nearly as good: b*d is (-b)*(-d)."""
        layout = self.model.layout
        signed = [name for name in sorted(layout.parameters) if self.constraints.lower[layout[name].start] < 0]
        if not signed:
            return
        points = np.where([*map(layout.mask, combinations_with_replacement(signed[:_MOST_SIGNED], 2))], -mode, mode)
        at_mode, *flipped = self._log_density(np.vstack([mode, points]))
        values = np.array(flipped)
        # A sign change near 0 stays within the same mode, where the halfway point is higher.
        is_apart = (values > at_mode - _COMPARABLE) & (self._log_density((points + mode) / 2) < values)
        if is_apart.any():
            yield points[is_apart][values[is_apart].argmax()]

    def _guesses(self, count: int, seed: int) -> Array:
        return guesses(self.model, self.problem.full_terms, self.problem.centre, np.random.default_rng(seed), count)

    def _screened_guesses(self, count: int) -> Array:
        points = self._with_scales(self._guesses(count, seed=0))
        order = _best_first(self._log_density(points))
        return points[order[_thinning_ranks(len(order), _MOST_GUESSES)]]

    def _projected_guesses(self) -> Array:
        """For a curve: guesses of its nonlinear elements alone, each taken most of the way to a least-squares fit."""
        if (projection := self._projection) is None:
            return np.empty((0, self.constraints.size))
        points = self._guesses(_PROJECTED_CANDIDATES, seed=1)
        points = self._with_scales(projection.projected(points))
        points = points[_best_first(self._log_density(points))[:_POLISHED]]
        if not len(points):
            return points
        points = self._with_scales(projection.polished(points))
        values = self._log_density(points)
        distinct = np.unique(values.round(_DISTINCT), return_index=True)[1]
        return points[distinct[_best_first(values[distinct])[:_MOST_PROJECTED]]]


def _best_first(log_densities: Array) -> Array:
    """The positions of those that are finite."""
    return np.argsort(-log_densities, kind="stable")[: np.isfinite(log_densities).sum()]


def _thinning_ranks(total: int, count: int) -> Array:
    """The best few, and ever fewer of the rest of the better half: a poor guess can still lead to the best mode.

    They are interleaved, so that a search that stops early has tried both kinds.
    """
    ranks = np.unique(np.rint(np.geomspace(1, max(total // 2, 1), 2 * count)).astype(int) - 1)[:total]
    return np.concatenate([ranks[::4], ranks[2::4], ranks[1::2]])[:count]
