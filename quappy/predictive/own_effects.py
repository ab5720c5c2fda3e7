"""A row's likelihood with its own effect integrated out.

Where a row is most of what is known about an effect u, leaving it out moves u too far for importance sampling.
But given all the other parameters θ, u is one number, and quadrature gives

    p(yᵢ | y₋ᵢ, θ) = ∫ p(u | θ) p(y | u, θ) du / ∫ p(u | θ) p(y₋ᵢ | u, θ) du

Importance sampling then has only θ to move (Vehtari, Mononen, Tolvanen, Sivula and Winther).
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
from quappy.predictive.observations import Observations
from quappy.transforms.constraints import Constraints

_NODES = np.linspace(-1, 1, 49)
_REACH = 30  # In sds of the effects. The nodes thin out with distance, so a long reach is cheap.
_MOST_AT_THE_ENDS = 1e-3  # With more of an integral on its end nodes, the reach was too short.
_IMPOSSIBLE = -1e8  # Low enough to vanish, and high enough to be subtracted from a sum again.
_FEW_ROWS = 5  # One of more rows than this seldom holds half of what is known of their effect.
_MOST_CELLS = 2 * 10**7  # Rows x draws, which take about ten seconds.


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
    name: str
    of_rows: Array
    """Each scored row's element, or -1."""
    others: Sequence[_Use]
    """The likelihoods that are not scored, and the priors that have parameters or data in their arguments."""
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
        spread = _spread(self.observations.prepared.model, self.name, points)
        for some in np.split(elements, np.flatnonzero(np.diff(cells // (2 * BLOCK_CELLS))) + 1):
            wanted = rows[np.isin(self.of_rows[rows], some)]
            values, is_reached = _Integral(self, some, wanted, points).ratios(spread)
            if is_reached.any():
                yield wanted[is_reached], values[is_reached]


def own_effects(observations: Observations) -> Iterator[OwnEffects]:
    """Each vector that the scored rows read one element of, those with the most elements first."""
    model, scored = observations.prepared.model, observations.likelihoods
    if model.unknowns:
        # The densities that were fitted are not these, which still have their gaps.
        return
    names = dict.fromkeys(leaf.name for likelihood in scored for leaf in parameters_in(likelihood.nodes))
    joint = {element for transform in model.constraints.all_joint for element in transform.elements}
    for name in sorted(names, key=lambda name: -model.layout[name].size):
        if model.layout[name].start in joint:
            continue
        densities = [(each, observations.prepared.reader) for each in model.spec.likelihoods]
        densities += [(prior.density, prior.reader) for prior in model.priors if prior.constants is None]
        uses = _uses(name, densities)
        if uses is None:
            continue
        of_rows = np.full(observations.prepared.size, -1)
        own = [use for use in uses if use.density in scored]
        for use in own:
            of_rows[use.rows] = use.elements
        if all((of_rows[use.rows] == use.elements).all() for use in own):
            fixed = [prior for prior in model.priors if prior.constants is not None and name in prior.density.names]
            yield OwnEffects(observations, name, of_rows, [use for use in uses if use not in own], fixed)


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
        self.points = points
        self.model = effects.observations.prepared.model
        self.coordinates = _coordinates(self.model, elements)
        self.others = [use for use in (use.only(elements) for use in effects.others) if len(use.rows)]
        rows = np.flatnonzero(np.isin(effects.of_rows, elements))
        self.block = self._block(effects.observations.prepared.reader, rows)
        self.blocks = [self._block(use.reader, use.rows) for use in self.others]
        self.wanted = np.searchsorted(rows, wanted)
        self.owners = np.searchsorted(elements, effects.of_rows[wanted])

    def ratios(self, spread: Array) -> tuple[Array, Array]:
        """The log of each wanted row's ratio, and whether the nodes reached far enough for it."""
        drawn = self.points[self.elements]
        centre = self.coordinates.unconstrain(drawn.T).T
        step = centre.std(axis=1, keepdims=True)
        at_centre, without_at_centre = self._log_integrands(centre)
        sides = self._log_integrands(centre - step)[0] + self._log_integrands(centre + step)[0]
        # A draw is near its own conditional mode. Nodes at centre + scale sinh(t) resolve that peak,
        # and still span the far wider integrand that lacks the row.
        scale = 0.7 * step / np.sqrt(np.fmax(2 * at_centre - sides, 1))
        extent = np.arcsinh(_REACH * np.maximum(spread, step) / scale)
        whole = np.zeros(centre.shape)
        without, at_the_ends = np.zeros((2, *without_at_centre.shape))
        for node in _NODES:
            with_all, with_others = self._log_integrands(centre + scale * np.sinh(extent * node))
            width = np.cosh(extent * node)
            whole += width * np.exp(with_all - at_centre)
            term = width[self.owners] * np.exp(with_others - without_at_centre)
            without += term
            if abs(node) == 1:
                at_the_ends += term
        self.points[self.elements] = drawn
        ratios = (np.log(whole) + at_centre)[self.owners] - np.log(without) - without_at_centre
        return ratios, ((at_the_ends / without).mean(axis=1) < _MOST_AT_THE_ENDS) & np.isfinite(ratios).all(axis=1)

    def _log_integrands(self, places: Array) -> tuple[Array, Array]:
        """For each element with all its rows, and for each wanted row without one observation of it."""
        observations = self.effects.observations
        self.points[self.elements] = self.coordinates.constrain(places.T).T
        rest = self.coordinates.log_slopes(places.T).T + self._fixed_log_prior()
        for use, block in zip(self.others, self.blocks, strict=True):
            rest += self._summed(use.elements, np.fmax(block.log_density(use.density), _IMPOSSIBLE))
        each = np.fmax(observations.log_density(self.block, is_checked=False), _IMPOSSIBLE)
        scored = self._summed(self.effects.of_rows[self.block.rows], observations.counted(each, self.block.rows))
        return rest + scored, rest[self.owners] + (scored[self.owners] - each[self.wanted])

    def _fixed_log_prior(self) -> Array:
        total = np.zeros((len(self.elements), self.points.shape[1]))
        for prior in self.effects.fixed_priors:
            assert prior.constants is not None
            _, own, theirs = np.intersect1d(self.elements, prior.elements[0], return_indices=True)
            constants = [np.broadcast_to(each, prior.elements.shape[1])[theirs, None] for each in prior.constants]
            values = dict(enumerate([self.points[self.elements[own]], *constants]))
            node = prior.density.family.log_density_at(*map(given, values))
            total[own] = np.fmax(evaluate(node, values.__getitem__), _IMPOSSIBLE)
        return total

    def _summed(self, elements: Array, values: Array) -> Array:
        order = np.argsort(elements, kind="stable")
        present, starts = np.unique(elements[order], return_index=True)
        total = np.zeros((len(self.elements), values.shape[1]))
        total[np.searchsorted(self.elements, present)] = np.add.reduceat(values[order], starts)
        return total

    def _block(self, reader: Reader, rows: Array) -> Block:
        return Block(Evaluator(self.model.spec, reader, self.points), rows)
