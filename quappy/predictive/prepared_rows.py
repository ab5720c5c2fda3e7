"""Prepare rows for prediction: read what is needed, check it as fitting data is checked, and plan any simulation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from quappy.arrays import Array, Seed, blocks, in_parallel
from quappy.data.source import Source
from quappy.errors import Span
from quappy.graph.node import Node, leaves
from quappy.language.imputable import Unknown
from quappy.language.leaves import Column, Element, Matches, readings
from quappy.language.spec import Density, flatten
from quappy.model.groups import find_groups
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments, check_finite, check_outcome
from quappy.options import generator
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.fields_on_rows import FieldsOnRows
from quappy.predictive.imputed_values import ImputedValues, nodes_behind, unknowns_read
from quappy.predictive.likelihoods import Piece, simulate
from quappy.predictive.mediation import Mediator, plan
from quappy.predictive.noise import Noise, shared_noise
from quappy.predictive.outcomes import Outcome
from quappy.predictive.rows import Rows
from quappy.predictive.sampling import Newcomers

_Result = TypeVar("_Result")

_WORTH_THREADS = 2**20
_BLOCKS_AT_ONCE = 64  # Threads share so many at a time, so that their results never pile up.
_EFFECTS_STREAM = 2


@dataclass(frozen=True)
class PreparedRows:
    model: Model
    reader: Reader
    pieces: Sequence[Piece]
    """Everything that will be evaluated."""
    upstream: Sequence[Mediator]
    """The outcomes to simulate first, each after those that it depends on."""
    groups: Mapping[str, str]
    is_complete: Array | None
    """Which of the rows that were asked for are here, if not all."""
    index: Any
    """The labels of all that were asked for."""
    is_checked: bool
    """Whether fitting has checked the likelihoods' arguments on these rows."""
    source: Source | None = None
    """The new data, from which a covariance over the rows takes its matrices."""
    imputed: Sequence[Unknown] = ()
    """The columns whose gaps, on the fitted rows, are filled from each draw."""

    @property
    def size(self) -> int:
        return self.reader.table.size

    @property
    def nodes(self) -> list[Node]:
        return [node for piece in self.pieces for node in piece.nodes] + nodes_behind(self.model, self.imputed)

    def first_rows(self, count: int) -> "PreparedRows":
        if count == self.size:
            return self
        return replace(self, reader=self.model.reader(self.reader.table.take(slice(count))), index=self.index[:count])

    def with_blanks(self, values: Array) -> Array:
        """Results, with the rows on their second axis, and NaN in place of the rows that were incomplete."""
        if self.is_complete is None:
            return values
        whole = np.full((len(values), len(self.is_complete), *values.shape[2:]), np.nan)
        whole[:, self.is_complete] = values
        return whole

    def run(
        self,
        work: Callable[[Block], _Result],
        points: Array,
        seed: Seed,
        noise: Noise | None = None,
        *,
        is_joint: bool = True,
    ) -> Iterator[_Result]:
        """Call `work` on each block of rows. By default, all rows share their noise.

        Unless it `is_joint`, a field at a new point is drawn without regard to the other new points.
        """
        evaluator = self._evaluator(points, seed, noise, is_joint)
        imputed = ImputedValues(self.model, self.imputed, points)

        def one(rows: slice) -> _Result:
            block = imputed.block(evaluator, rows)
            for mediator in self.upstream:
                block.simulated |= simulate(mediator.outcome.likelihoods, block)
                block.simulated |= {column: block.value(node) for column, node in mediator.solved.items()}
            return work(block)

        slices = evaluator.slices()
        each = in_parallel if self.size * evaluator.draws > _WORTH_THREADS else map
        for some in blocks(len(slices), _BLOCKS_AT_ONCE):
            yield from each(one, slices[some])

    def block(self, rows: slice, points: Array) -> Block:
        """Some of the fitted rows, with nothing simulated."""
        return ImputedValues(self.model, self.imputed, points).block(self._evaluator(points, None, None, False), rows)

    def _evaluator(self, points: Array, seed: Seed, noise: Noise | None, is_joint: bool) -> Evaluator:
        model = self.model
        evaluator = Evaluator(model.spec, self.reader, points, noise=noise or shared_noise(seed))
        if self.groups or model.layout.cells or model.has_structures:
            entropy = int(generator(seed, _EFFECTS_STREAM).integers(2**62))
            evaluator.newcomers = Newcomers(model, self.groups, entropy)
            if model.has_structures:
                FieldsOnRows(model, evaluator, self.source, self.nodes, self.groups, entropy, is_joint=is_joint)
        return evaluator

    def fill(
        self, work: Callable[[Block], Sequence[Any]], count: int, points: Array, seed: Seed, noise: Noise | None = None
    ) -> Array:
        """`count` x rows x draws, from the `count` arrays that `work` gives for each block."""
        values = np.empty((count, self.size, points.shape[1]))

        def store(block: Block) -> None:
            for whole, part in zip(values, work(block), strict=True):
                whole[block.rows] = part

        list(self.run(store, points, seed, noise))
        return self.with_blanks(values)

    def check_laws(self, outcome: Outcome) -> None:
        for likelihood in outcome.likelihoods:
            if likelihood.family.sample is not None:
                self.check_arguments(likelihood)

    def check_arguments(self, density: Density, positions: Sequence[int] | None = None) -> None:
        """Check those arguments of a density that are known before anything is simulated."""
        condition = density.condition
        if self.is_checked or not self.size or (condition is not None and not self._knows([condition])):
            return
        positions = range(len(density.arguments)) if positions is None else positions
        known = [at for at in positions if self._knows(flatten([density.arguments[at]]))]
        check_arguments(density, self.reader, None if len(known) == len(density.arguments) else known)

    def check_observations(self, likelihood: Density) -> None:
        if not self.is_checked:
            self.check_arguments(likelihood)
            check_outcome(likelihood, self.reader)

    def check_node(self, node: Node, span: Span) -> None:
        if self.size and self._knows([node]):
            check_finite([node], self.reader, span)

    def check_labels(self) -> None:
        for piece in self.pieces:
            is_placed = piece.condition is not None and self._knows([piece.condition])
            reader = self.reader.where(piece.condition) if is_placed else self.reader
            for leaf in leaves(piece.nodes) if reader.table.size else ():
                self._check_labels_of(leaf, reader)
            for leaf in leaves([] if piece.condition is None else [piece.condition]):
                self._check_labels_of(leaf, self.reader)

    def _check_labels_of(self, leaf: Any, reader: Reader) -> None:
        model, table = self.model, reader.table
        if isinstance(leaf, Element) and all(key.name in table for key in leaf.keys if isinstance(key, Column)):
            for column, (row, levels) in reader.unseen_columns(leaf).items():
                runs_on = leaf.name in model.learned.fields and leaf.keys[-1] == Column(column)
                if column not in self.groups and not runs_on:
                    raise reader.unseen(column, row, levels, is_group=_has_population(model, leaf.name))
        elif isinstance(leaf, Matches) and leaf.column in table and not model.is_prior_only:
            # A misspelt label would silently count as "all others".
            levels, own = model.table.labels[leaf.column].levels, table.labels[leaf.column]
            is_unseen = (levels.positions(own.levels) < 0)[own.codes]
            if leaf.column not in self.groups and is_unseen.any():
                raise reader.unseen(leaf.column, int(is_unseen.argmax()), levels)

    def _knows(self, nodes: Sequence[Node]) -> bool:
        imputed = [each.column for each in self.imputed]
        return all(name in self.reader.table and name not in imputed for name, _ in readings(nodes))


def prepare_rows(
    rows: Rows,
    pieces: Sequence[Piece],
    *,
    missing: str | None = None,
    afresh: Sequence[Outcome] = (),
    can_simulate: bool = True,
) -> PreparedRows:
    """The rows, with what `pieces` need. The outcomes in `afresh` are simulated even if the rows have them.

    `missing` is the caller's option of that name, if it has one.
    """
    model = rows.model
    upstream, pieces = plan(model, pieces, rows.has if can_simulate else lambda _: True, afresh, rows.groups)
    simulated = [column for mediator in upstream for column in mediator.outcome.own_columns]
    table, is_complete, index = rows.read(pieces, simulated, missing)
    is_checked = rows.are_fitted and not model.is_prior_only
    prepared = PreparedRows(
        model, model.reader(table), pieces, upstream, rows.groups, is_complete, index, is_checked, rows.source
    )
    if rows.are_fitted and model.unknowns:
        read = unknowns_read(model, (node for piece in pieces for node in piece.nodes))
        prepared = replace(prepared, imputed=[each for each in read if each.column not in simulated])
    if table.size and not is_checked:
        prepared.check_labels()
        for mediator in upstream:
            prepared.check_laws(mediator.outcome)
    return prepared


def _has_population(model: Model, name: str) -> bool:
    """Whether a vector's prior is a sound source of effects for other labels."""
    if model.is_prior_only or any(prior.parents for prior in model.spec.priors if name in prior.names):
        return True
    found = find_groups(model, None)
    return found is not None and name in found.effects
