"""A row's likelihood, integrated along the direction in which that row moves the whole posterior.

This serves any model: a field, whose elements move together, or a slope that one row decides. The price is that each
node needs the whole log-posterior. Any direction gives the right answer, and a good one gives level weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.inference.problem import Problem
from quappy.language.leaves import Column, Element, parameters_in
from quappy.language.spec import Density
from quappy.model.fields import structured
from quappy.model.model import Model
from quappy.predictive.likelihoods import generative
from quappy.predictive.observations import Observations
from quappy.predictive.pointwise import are_reliable, psis_terms
from quappy.predictive.quadrature import IMPOSSIBLE, log_ratios
from quappy.structures.covariance import Covariance

_NODES = 25
_PILOT_DRAWS = 32
_DRAWS, _MORE_DRAWS = 128, 512
_LEVEL = 0.5  # The sd of log weights that `_DRAWS` average to within 0.05.
_CHANCE_CORRELATION = 4  # Over the root of the number of draws. Few unrelated elements pass it.
_FLOPS_A_ROW = 100  # A factorisation of n elements takes as long as n³ over this many rows.


def line_cost(model: Model, problem: Problem) -> float:
    """Of a typical row, in rows visited."""
    dense = [bound.field.size for bound in model.learned.fields.values() if isinstance(bound.field, Covariance)]
    dense += [model.table.size for _ in structured(model.spec.likelihoods)]
    factorising = sum(size**3 for size in dense) / _FLOPS_A_ROW
    return _NODES * (_PILOT_DRAWS + _DRAWS) * (problem.cost + model.layout.size + factorising)


@dataclass(frozen=True)
class OwnLines:
    observations: Observations
    problem: Problem
    points: Array

    def log_likelihoods(self, row: int) -> Array | None:
        """log p(yᵢ | y₋ᵢ, θ) as 1 x draws, if the nodes reach far enough in some direction."""
        pilots = []
        for direction in self._directions(row):
            if (pilot := self._along(direction, row, slice(-_PILOT_DRAWS, None))) is not None:
                pilots.append((pilot, direction))
                if pilot.std() < _LEVEL / 2:
                    break
        if not pilots:
            return None
        # The mean is log p(yᵢ | y₋ᵢ), plus the divergence of θ that importance sampling is left to cover.
        pilot, direction = min(pilots, key=lambda each: each[0].mean())
        if pilot.std() < _LEVEL:
            values = self._along(direction, row, slice(_DRAWS))
            # The k of so few draws is often too high by chance, and more draws cost far less than a refit.
            if values is None or _is_reliable(values):
                return values
        return self._along(direction, row, slice(_MORE_DRAWS))

    @cached_property
    def _places(self) -> Array:
        """Draws x coordinates."""
        return self.problem.constraints.unconstrain(self.points.T)

    @cached_property
    def _centre(self) -> Array:
        return self._places.mean(axis=0)

    @cached_property
    def _sds(self) -> Array:
        return self._places.std(axis=0)

    def _directions(self, row: int) -> Iterator[Array]:
        """The row's own element, and then the regression of every coordinate on its linear model or its likelihood.

        Among many elements the chance correlations add up, so at first they are left out. A smooth field needs them.
        """
        block = self.observations.prepared.block(slice(row, row + 1), self.points)
        law = generative(next(each for each in self.observations.likelihoods if len(block.rows_where(each.condition))))
        linear = self._regression(block.value(law.argument_nodes[law.family.main])[0])
        outlying = self._regression(self.observations.of_row(row, self.points)[0])
        least = _CHANCE_CORRELATION * self._sds / np.sqrt(len(self._places))
        constraints = self.problem.constraints
        sparse = [slopes * (np.abs(slopes) > least) for slopes in (linear, outlying)]
        for slopes in (self._own_step(law, row), *sparse, linear):
            if slopes.any():
                # There and back, so that no spare coordinate moves.
                yield constraints.unconstrain(constraints.constrain(self._centre + slopes)) - self._centre

    def _own_step(self, law: Density, row: int) -> Array:
        """One sd of the element that the row has in the longest vector that it indexes, if there is one."""
        prepared, step = self.observations.prepared, np.zeros(len(self.points))
        leaves = [leaf for leaf in parameters_in(law.argument_nodes) if isinstance(leaf, Element)]
        if indexed := [leaf for leaf in leaves if Column in map(type, leaf.keys)]:
            gather = prepared.reader.gather(max(indexed, key=lambda leaf: prepared.model.layout[leaf.name].size))
            element = gather.elements[gather.codes[row]]
            step[element] = self._sds[element]
        return step

    def _regression(self, values: Array) -> Array:
        """On their normal scores, which no link changes."""
        ranks = values.argsort().argsort()
        return special.ndtri((ranks + 0.5) / len(ranks)) @ self._places / len(ranks)

    def _along(self, direction: Array, row: int, draws: slice) -> Array | None:
        density = Unconstrained(self.problem.objective, self.problem.constraints, jacobian=True)
        starts = self._places[draws]

        def integrands(distances: Array) -> tuple[Array, Array]:
            places = starts + distances.T * direction
            whole = density.log_density(places)[None]
            own = self.observations.of_row(row, np.ascontiguousarray(density.constrain(places).T))
            return np.fmax(whole, IMPOSSIBLE), whole - np.fmax(own, IMPOSSIBLE)

        ratios, is_reached = log_ratios(integrands, np.zeros((1, len(starts))), 1.0, 1.0, np.zeros(1, np.intp), _NODES)
        return ratios if is_reached.all() else None


def _is_reliable(values: Array) -> bool:
    _, _, k, peak = psis_terms(values)
    return bool(are_reliable(k, peak, values.shape[1]).all())
