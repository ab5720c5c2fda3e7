"""Starts that find a mixture's components.

Given which rows belong to which component, the rest is an ordinary regression with one mode. So the search is over
splits of the rows: fit the components to a split, as in the M step of EM, and climb from there on the mixture itself.
It uses the density of the unconstrained coordinates, in which a component cannot gain by shrinking onto one row.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import form_of
from quappy.density.form import input_slot
from quappy.density.kernel import kernel_for, regroup
from quappy.density.objective import Objective
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.unconstrained import Unconstrained
from quappy.density.values import joined
from quappy.distributions.categories import softmax
from quappy.distributions.family import POSITIVE, REAL, Argument, Family
from quappy.distributions.mixtures import find_mixture, log_joint
from quappy.graph.functions import times
from quappy.graph.node import Node, add
from quappy.inference.optimize.newton import End, Optimum, newton
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.starts import mixture_splits as splits
from quappy.starts.mixture_symmetry import exchangeable, own_elements
from quappy.transforms.constraints import Constraints
from quappy.transforms.ordered import Ordered

_ROWS = 1500  # Enough to see a component with 1% of them.
_RANDOM_SPLITS = 4  # For each component of a mixture of regressions.
_RIVAL = 10.0  # Log mass below the best mode, beyond which another is not worth following up.
_MOST_RIVALS = 3
_MOST_COMPONENTS = 12  # The time grows as the fourth power of their number.
_MOST_CLIMBS = 4  # From each batch of splits. A climb costs as much as ten fits to a split.
_MOST_OWN = 20  # More elements than this in a component are group effects, which their prior holds in place.
_PARTING = 0.1  # In sds.
_SAME = 0.02  # Modes whose log masses are this close are taken for one, or for mirror images.


def mixture_starts(
    model: Model, terms: Sequence[RowTerm], objective_of: Callable[[list[RowTerm]], Objective], centre: Array
) -> list[Array]:
    """The best start first, and then its rivals. Empty if there is no mixture.

    `terms` are those of the likelihoods, and `objective_of` adds the priors to such terms.
    """
    starts: list[Array] = []
    if not any(find_mixture(likelihood.family) for likelihood in model.spec.likelihoods):
        return starts
    few = [replace(subsample(term, _ROWS), weights=None) for term in terms]

    def with_term(position: int, term: RowTerm) -> Objective:
        return objective_of([*few[:position], term, *few[position + 1 :]])

    for position, likelihood in enumerate(model.spec.likelihoods):
        if find_mixture(likelihood.family) and few[position].size > 1:
            search = _Search(
                model, _Rows(likelihood, few[position]), partial(with_term, position), starts[0] if starts else centre
            )
            starts = (search.run() if search.is_worthwhile else []) or starts
    for group in exchangeable(model, objective_of(few), starts[0]) if starts else ():
        starts = [group.ordered(start) for start in starts]
    return starts


@cache
def _with_known_shares(family: Family) -> Family:
    """The expected log density, given each row's shares as further arguments. It ignores truncation and censoring."""
    found = find_mixture(family)
    assert found is not None
    mixture, place = found
    count = len(family.arguments)

    def log_density(x: Any, *arguments: Any) -> Node:
        total = add(*map(times, arguments[count:], log_joint(mixture, x, *arguments[place])))
        return times(arguments[count - 1], total) if family.is_weighted else total

    shares = [Argument("share", REAL)] * len(mixture.parts)
    return replace(family, arguments=(*family.arguments, *shares), log_density=log_density)


class _Rows:
    """The rows of a likelihood that has a mixture in it."""

    def __init__(self, likelihood: Density, term: RowTerm) -> None:
        self.likelihood = likelihood
        self.term = term
        self.form, self.grouping = form_of(likelihood)
        found = find_mixture(likelihood.family)
        assert found is not None
        self.mixture, place = found
        self.count = len(self.mixture.parts)
        self.outcome, *arguments = regroup(self.form.skeleton, self.grouping)
        self.arguments = arguments[place]
        self.joint = log_joint(self.mixture, self.outcome, *self.arguments)

    def values(self, nodes: Sequence[Any], point: Array) -> list[Any]:
        predictors = [design.value(point) for design in self.term.designs]

        def value(node: Any) -> Any:
            if isinstance(node, tuple):
                return tuple(map(value, node))
            return np.broadcast_to(joined(node, predictors, self.term.inputs), self.term.size)

        return list(map(value, nodes))

    def is_possible(self, point: Array) -> Array:
        return np.isfinite(self.values(self.joint, point))

    def shares(self, point: Array) -> Array:
        return np.nan_to_num(softmax(self.values(self.joint, point)))

    def outcomes(self, point: Array) -> Array:
        return self._evened(self.values(flatten([self.outcome]), point))

    def residuals(self, point: Array) -> list[Array]:
        """From each component."""
        arguments, outcomes = self.values(self.arguments, point), self.outcomes(point)
        centres = [(each.centre or each.mean or np.zeros)(*arguments[place]) for each, place in self.mixture.parts]
        return [np.nan_to_num(outcomes - self._evened(centre)) for centre in centres]

    def _evened(self, values: Any) -> Array:
        """As dimensions x rows, on a scale where large values vary no more than small ones."""
        values, support = np.atleast_2d(values), self.mixture.support
        if support is POSITIVE:
            return np.log(np.where(values > 0, values, values[values > 0].min(initial=np.inf)))
        return np.sqrt(np.abs(values)) if support.lower == 0 else values

    def given(self, shares: Array) -> RowTerm:
        known = len(self.form.inputs)
        kernel = kernel_for(
            _with_known_shares(self.likelihood.family),
            (*self.form.skeleton, *map(input_slot, range(known, known + self.count))),
            (*self.grouping, *[None] * self.count),
            known + self.count,
            (True,) * len(self.form.predictors),
            self.likelihood.walls,
        )
        return replace(self.term, kernel=kernel, inputs=[*self.term.inputs[:known], *shares, *self.term.inputs[known:]])


class _Search:
    def __init__(
        self, model: Model, rows: _Rows, objective_with: Callable[[RowTerm], Objective], centre: Array
    ) -> None:
        self.model = model
        self.centre = centre
        self.is_possible = rows.is_possible(centre)
        self.rows = rows
        self.objective_with = objective_with
        self.own = own_elements(model, rows.likelihood)
        # Components are found in any order, and put in the one that the model asks for afterwards.
        whole = model.constraints
        self.orderings = [each for each in whole.all_joint if isinstance(each, Ordered) and self._owners(each)]
        self.constraints = Constraints(
            whole.lower, whole.upper, [t for t in whole.all_joint if t not in self.orderings]
        )
        self.mixed = Unconstrained(objective_with(rows.term), self.constraints, jacobian=True)
        self.found: list[tuple[float, Optimum]] = []

    @property
    def is_worthwhile(self) -> bool:
        """Components that are fixed leave only their weights, which have one mode."""
        return any(map(len, self.own)) and self.rows.count <= _MOST_COMPONENTS

    def _owners(self, ordering: Ordered) -> list[int]:
        """The component of each element in turn, if the ordering is one of all the components."""
        owners = [k for element in ordering.elements for k, own in enumerate(self.own) if element in own]
        return owners if sorted(owners) == list(range(self.rows.count)) else []

    def run(self) -> list[Array]:
        rows, rng = self.rows, np.random.default_rng(0)
        evenly = np.full((rows.count, rows.term.size), 1 / rows.count)
        pooled = self._fit_to(evenly, self.constraints.unconstrain(self.centre), iterations=50)
        point = self.constraints.constrain(pooled)
        outcomes, residuals = rows.outcomes(point), rows.residuals(point)[0]
        self._try(splits.first_splits(outcomes, residuals, rows.count, rng), pooled)
        if splits.varies_by_row(outcomes, residuals):
            each = min(max(map(len, self.own)), _MOST_OWN) + 2
            count = _RANDOM_SPLITS * rows.count
            self._try((splits.random_split(rows.term.size, rows.count, each, rng) for _ in range(count)), pooled)
        if not self.found:
            return []
        groups = exchangeable(self.model, self.mixed.objective, self._points[0])
        is_settled = self.orderings or any(len(group.elements) == rows.count for group in groups)
        for _ in range(2 * rows.count):
            best = self.found[0][1]
            point = self.constraints.constrain(best.u)
            shares = rows.shares(point)
            self._try(splits.rearrangements(shares, rows.residuals(point)) if rows.count > 2 else (), best.u)
            self._try(() if is_settled else splits.swaps(shares), best.u)
            if self.found[0][1] is best:
                break
        return self._points

    @property
    def _points(self) -> list[Array]:
        rivals = [optimum for score, optimum in self.found[: 1 + _MOST_RIVALS] if score >= self.found[0][0] - _RIVAL]
        return [self.constraints.constrain(self._strictly_ordered(optimum)) for optimum in rivals]

    def _strictly_ordered(self, optimum: Optimum) -> Array:
        """Two components that share a cluster can be equal, which an ordering does not allow."""
        u = optimum.u.copy()
        sds = np.sqrt((optimum.factor or optimum.expansion.curvature.factor()).conditional_variances)
        for ordering in self.orderings:
            at = ordering.elements
            u[at] = np.sort(u[at]) + _PARTING * sds[at].min() * np.arange(len(at))
        return u

    def _fit_to(self, shares: Array, u: Array, iterations: int = 8) -> Array:
        objective = self.objective_with(self.rows.given(np.where(self.is_possible, shares, 0.0)))
        return newton(replace(self.mixed, objective=objective), u, tolerance=0.5, iterations=iterations).u

    def _try(self, candidates: Iterable[Array], u: Array) -> None:
        """Fit each split, starting from `u`, and climb from the most promising."""
        fitted = np.reshape([self._fit_to(shares, u) for shares in candidates], (-1, len(u)))
        for start in fitted[np.argsort(-self.mixed.log_density(fitted))[:_MOST_CLIMBS]] if len(fitted) else ():
            optimum = self._in_order(self._climb(start))
            if optimum.end in (End.KNOWN, End.NO_DENSITY, End.SPIKE):
                continue
            score = _log_mass(optimum)
            if all(abs(score - other) > _SAME for other, _ in self.found):
                self.found = sorted([*self.found, (score, optimum)], key=lambda each: -each[0])

    def _climb(self, u: Array) -> Optimum:
        known = [optimum for _, optimum in self.found if optimum.end is End.PEAK]
        return newton(self.mixed, u, tolerance=1e-2, iterations=30, known=known)

    def _in_order(self, optimum: Optimum) -> Optimum:
        point = self.constraints.constrain(optimum.u)
        if not self.orderings or optimum.end is End.NO_DENSITY or self.orderings[0].contains(point):
            return optimum
        owners = np.array(self._owners(self.orderings[0]))
        moved = owners[np.argsort(point[self.orderings[0].elements])]
        return self._climb(self._fit_to(self.rows.shares(point)[moved[np.argsort(owners)]], optimum.u, iterations=20))


def _log_mass(optimum: Optimum) -> float:
    """Laplace's estimate, up to a constant. A climb that has not ended ranks behind a peak of the same height."""
    factor = optimum.factor or optimum.expansion.curvature.factor()
    return float(optimum.log_density + factor.log_volume - (0 if optimum.end is End.PEAK else _RIVAL))
