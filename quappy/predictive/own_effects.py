"""A row's likelihood with its own effect, or its own imputed amount, integrated out.

Given the other parameters, such elements are independent, so many are integrated at once, each over its own few rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array
from quappy.graph.node import evaluate, given
from quappy.language.leaves import Column, Element, parameters_in
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.imputed_values import ImputedValues
from quappy.predictive.observations import Observations
from quappy.predictive.quadrature import IMPOSSIBLE, log_ratios
from quappy.transforms.constraints import Constraints

_NODES = 49
_FEW_ROWS = 5  # One of more rows than this seldom holds half of what is known of their effect.
_MOST_CELLS = 2 * 10**7  # Rows x draws, which take under a minute.


@dataclass(frozen=True, eq=False)
class _Use:
    """The rows of a density that each read one element of a vector."""

    density: Density
    reader: Reader
    rows: Array
    elements: Array

    def only(self, elements: Array) -> "_Use":
        is_kept = np.isin(self.elements, elements)
        return _Use(self.density, self.reader, self.rows[is_kept], self.elements[is_kept])


@dataclass(frozen=True)
class OwnEffects:
    """A vector whose elements are independent, given the other parameters."""

    observations: Observations
    model: Model
    """As it was fitted, with elements in place of its gaps."""
    name: str
    of_rows: Array
    """Each scored row's element, or -1."""
    uses: Sequence[_Use]
    """The likelihoods, and the priors that have parameters or data in their arguments."""
    fixed_priors: Sequence[Prior]

    def rows_with_few_others(self) -> Array:
        """Whether each row is one of a few that have its element."""
        counts = np.bincount(self.of_rows + 1)
        return (self.of_rows >= 0) & (counts[self.of_rows + 1] <= _FEW_ROWS)

    def log_likelihoods(self, rows: Array, points: Array) -> Iterator[tuple[Array, Array]]:
        """Some of `rows` at a time, with log p(yᵢ | y₋ᵢ, θ) as rows x draws. Those that cannot be had are left out."""
        rows = rows[(self.of_rows[rows] >= 0) & (self.observations.weights[rows] >= 1)]
        elements = np.unique(self.of_rows[rows])
        cells = np.cumsum(np.bincount(self.of_rows[self.of_rows >= 0])[elements]) * points.shape[1]
        if not len(rows) or cells[-1] > _MOST_CELLS:
            return
        points = points.copy()
        spread = _spread(self.model, self.name, points)
        for some in np.split(elements, np.flatnonzero(np.diff(cells // BLOCK_CELLS)) + 1):
            wanted = rows[np.isin(self.of_rows[rows], some)]
            values, is_reached = _Integral(self, some, wanted, points).ratios(spread)
            if is_reached.any():
                yield wanted[is_reached], values[is_reached]


def own_effects(observations: Observations, model: Model) -> Iterator[OwnEffects]:
    """Each vector that the scored rows read one element of, those with the most elements first."""
    if observations.prepared.size != model.table.size:
        return
    outcomes = {likelihood.names for likelihood in observations.likelihoods}
    scored = [likelihood for likelihood in model.spec.likelihoods if likelihood.names in outcomes]
    names = dict.fromkeys(leaf.name for likelihood in scored for leaf in parameters_in(likelihood.nodes))
    joint = {element for transform in model.constraints.all_joint for element in transform.elements}
    reader = model.reader()
    densities = [(likelihood, reader) for likelihood in model.spec.likelihoods]
    densities += [(prior.density, prior.reader) for prior in model.priors if prior.constants is None]
    for name in sorted(names, key=lambda name: -model.layout[name].size):
        if model.layout[name].start in joint or (uses := _uses(name, densities)) is None:
            continue
        of_rows = np.full(model.table.size, -1)
        own = [use for use in uses if use.density in scored]
        for use in own:
            of_rows[use.rows] = use.elements
        if all((of_rows[use.rows] == use.elements).all() for use in own):
            of_rows[observations.has_summed_gaps] = -1
            fixed = [prior for prior in model.priors if prior.constants is not None and name in prior.density.names]
            yield OwnEffects(observations, model, name, of_rows, uses, fixed)


def _uses(name: str, densities: Sequence[tuple[Density, Reader]]) -> list[_Use] | None:
    """None unless each row of each density reads at most one element, which a column picks."""
    uses = []
    for density, reader in densities:
        leaves = [leaf for leaf in parameters_in(density.nodes) if leaf.name == name]
        if not leaves:
            continue
        leaf = leaves[0]
        is_by_row = density.family.shape in ("scalar", "vector")
        if len(leaves) > 1 or not isinstance(leaf, Element) or Column not in map(type, leaf.keys) or not is_by_row:
            return None
        rows = reader.rows_where(density.condition)
        gather = reader.gather(leaf)
        uses.append(_Use(density, reader, rows, gather.elements[gather.codes[rows]]))
    return uses


def _coordinates(model: Model, elements: Array) -> Constraints:
    return Constraints(model.constraints.lower[elements], model.constraints.upper[elements])


def _spread(model: Model, name: str, points: Array) -> Array:
    """In each draw, the sd among a vector's elements, in unconstrained coordinates."""
    elements = model.layout[name].elements
    return _coordinates(model, elements).unconstrain(points[elements].T).std(axis=1)


class _Integral:
    """Over some elements at once. It writes each node into `points`, and then puts the draws back."""

    def __init__(self, effects: OwnEffects, elements: Array, wanted: Array, points: Array) -> None:
        self.effects = effects
        self.elements = elements
        self.wanted = wanted
        self.points = points
        self.coordinates = _coordinates(effects.model, elements)
        self.uses = [use for use in (use.only(elements) for use in effects.uses) if len(use.rows)]
        self.blocks = [Block(Evaluator(effects.model.spec, use.reader, points), use.rows) for use in self.uses]
        prepared = effects.observations.prepared
        self.scoring = Evaluator(prepared.model.spec, prepared.reader, points)
        self.amounts = ImputedValues(prepared.model, [u for u in prepared.imputed if u.treatment != "summed"], points)
        self.owners = np.searchsorted(elements, effects.of_rows[wanted])

    def ratios(self, spread: Array) -> tuple[Array, Array]:
        drawn = self.points[self.elements]
        centre = self.coordinates.unconstrain(drawn.T).T
        step = centre.std(axis=1, keepdims=True)
        found = log_ratios(self._log_integrands, centre, step, spread, self.owners, _NODES)
        self.points[self.elements] = drawn
        return found

    def _log_integrands(self, places: Array) -> tuple[Array, Array]:
        """For each element with all its rows, and for each wanted row without one observation of it."""
        self.points[self.elements] = self.coordinates.constrain(places.T).T
        whole = self.coordinates.log_slopes(places.T).T + self._fixed_log_prior()
        for use, block in zip(self.uses, self.blocks, strict=True):
            self._add(whole, use.elements, np.fmax(block.log_density(use.density), IMPOSSIBLE))
        own = self.effects.observations.log_density(self.amounts.block(self.scoring, self.wanted), is_checked=False)
        return whole, whole[self.owners] - np.fmax(own, IMPOSSIBLE)

    def _fixed_log_prior(self) -> Array:
        total = np.zeros((len(self.elements), self.points.shape[1]))
        for prior in self.effects.fixed_priors:
            assert prior.constants is not None
            _, own, theirs = np.intersect1d(self.elements, prior.elements[0], return_indices=True)
            constants = [np.broadcast_to(each, prior.elements.shape[1])[theirs, None] for each in prior.constants]
            values = dict(enumerate([self.points[self.elements[own]], *constants]))
            node = prior.density.family.log_density_at(*map(given, values))
            total[own] = np.fmax(evaluate(node, values.__getitem__), IMPOSSIBLE)
        return total

    def _add(self, totals: Array, elements: Array, values: Array) -> None:
        """Each row of `values` to the total of its element."""
        from scipy import sparse

        count = len(elements)
        places = np.searchsorted(self.elements, elements)
        totals += sparse.csc_array((np.ones(count), places, np.arange(count + 1)), (len(totals), count)) @ values
