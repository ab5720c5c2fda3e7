"""Prepare rows for prediction: read what is needed, check it as fitting data is checked, and plan any simulation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from quappy.arrays import Array, Seed, in_parallel
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, QuappyError, listing, suggest, warn
from quappy.graph.node import Node, leaves
from quappy.language.leaves import Column, Element, Matches, readings
from quappy.language.spec import Density, flatten
from quappy.model.groups import find_groups
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments, check_finite
from quappy.options import check_choice, generator
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.outcomes import Mediator, own_columns, plan, simulate
from quappy.predictive.sampling import Newcomers

_Result = TypeVar("_Result")
Groups = Mapping[str, str] | None

_UNSEEN = "\0"  # With its name, the label of every row when a grouping column is absent.
_WORTH_THREADS = 2**20
_EFFECTS_STREAM = 2


@dataclass(frozen=True)
class PreparedRows:
    model: Model
    reader: Reader
    nodes: Sequence[Node]
    """Everything that will be evaluated."""
    upstream: Sequence[Mediator]
    """The outcomes to simulate first, each after those that it depends on."""
    groups: Mapping[str, str]
    is_complete: Array | None
    index: Any

    @property
    def size(self) -> int:
        return self.reader.table.size

    def first_rows(self, count: int) -> "PreparedRows":
        if count == self.size:
            return self
        return replace(self, reader=self.model.reader(self.reader.table.take(slice(count))), index=self.index[:count])

    def run(
        self, work: Callable[[Block, Any], _Result], points: Array, noise: Callable[[Block], Any], seed: Seed
    ) -> Iterator[_Result]:
        """Call `work` on each block of rows, with the generator that `noise` gives for it."""
        newcomers = None
        if self.groups:
            newcomers = Newcomers(self.model, self.groups, int(generator(seed, _EFFECTS_STREAM).integers(2**62)))
        evaluator = Evaluator(self.model.spec, self.reader, points, newcomers)

        def one(rows: slice) -> _Result:
            block = Block(evaluator, rows)
            rng = noise(block)
            for mediator in self.upstream:
                block.simulated |= simulate(mediator.likelihood, block, rng)
                block.simulated |= {column: block.value(node) for column, node in mediator.solved.items()}
            return work(block, rng)

        slices = evaluator.slices()
        return in_parallel(one, slices) if self.size * evaluator.draws > _WORTH_THREADS else map(one, slices)


def prepare_rows(
    model: Model,
    data: Any,
    nodes: Sequence[Node],
    *,
    groups: Groups = None,
    missing: str | None = None,
    afresh: Sequence[Density] = (),
    can_simulate: bool = True,
) -> PreparedRows:
    """The rows of `data`, or the fitted ones, with what `nodes` need. `afresh` is simulated even if they have it.

    `missing` is the caller's option of that name, if it has one.
    """
    axes = (axis for shape in model.spec.shapes.values() for axis in shape.axes)
    groups = checked_groups((column for axis in axes for column in axis.columns), groups)
    source = None if data is None else _source(model, data)
    held = model.table if source is None else source
    upstream, nodes = plan(model, nodes, held.__contains__ if can_simulate else lambda _: True, afresh, groups)
    needs = model.spec.scope.needs(nodes).without(column for each in upstream for column in each.columns)
    if source is None:
        if absent := {name: span for name, span in needs.spans().items() if name not in model.table}:
            raise DataError(
                f"This needs the column {next(iter(absent))!r}.", next(iter(absent.values())), "Pass data that has it."
            )
        table, is_complete = model.table, None
    else:
        absent_groups = [name for name in groups if name not in source and name not in needs.numbers]
        if absent_groups:
            source = Source(data, source.constants | {name: _UNSEEN + name for name in absent_groups})
        remedy = "Fill the gaps, or drop those rows from the data first."
        remedy += ' To leave them blank, pass missing="nan".' if missing else ""
        table, is_complete = source.read(needs, drop=missing == "nan", remedy=remedy)
    index = table.index if source is None or is_complete is None else _whole_index(source, len(is_complete))
    prepared = PreparedRows(model, model.reader(table), nodes, upstream, groups, is_complete, index)
    if table.size and (source is not None or model.is_prior_only):
        _check_labels(prepared)
        for mediator in upstream:
            check_rows(prepared, mediator.likelihood)
    return prepared


def _whole_index(source: Source, size: int) -> Any:
    columns = [source.data] if source.is_frame else source.data.values()
    indexed = (each.index for each in columns if isinstance(each, pd.Series | pd.DataFrame) and len(each) == size)
    return next(indexed, pd.RangeIndex(size))


def check_rows(prepared: PreparedRows, density: Density, positions: Sequence[int] | None = None) -> None:
    """Check those arguments of a density that are known before anything is simulated."""
    positions = range(len(density.arguments)) if positions is None else positions
    known = [at for at in positions if _is_known(flatten([density.arguments[at]]), prepared.reader.table)]
    check_arguments(density, prepared.reader, None if len(known) == len(density.arguments) else known)


def check_node(prepared: PreparedRows, node: Node, span: Any) -> None:
    if _is_known([node], prepared.reader.table):
        check_finite([node], prepared.reader, span)


def _is_known(nodes: Sequence[Node], table: Table) -> bool:
    return all(name in table for name, _ in readings(nodes))


def _source(model: Model, data: Any) -> Source:
    source, scope = Source(data), model.spec.scope
    if ignored := sorted(name for name in (*model.layout.parameters, *scope.definitions) if name in source):
        warn(
            f"The data's {listing(ignored)} is ignored, because the model computes it.",
            remedy="To set a parameter's value, pass post=. Otherwise drop the column.",
        )
    if not model.table.scalars:
        return source
    outcomes = {column for each in model.spec.likelihoods for column in own_columns(model, each)}
    remembered = {name: model.as_given(name) for name in model.table.scalars - outcomes if name not in source}
    return Source(data, remembered) if remembered else source


def checked_groups(columns: Iterable[str], groups: Groups) -> Mapping[str, str]:
    if groups is None:
        return {}
    indices = list(columns)
    if not isinstance(groups, Mapping):
        raise QuappyError("groups must be a mapping.", remedy='Write groups={"actor": "new", "block": "average"}.')
    for column, choice in groups.items():
        if column not in indices:
            remedy = suggest(str(column), indices, f"The index columns are {listing(sorted(set(indices)))}.")
            raise ModelError(f"groups names {column!r}, which is not an index column of the model.", remedy=remedy)
        check_choice(f"groups[{column!r}]", choice, ("new", "average"))
    return dict(groups)


def _has_population(model: Model, name: str) -> bool:
    """Whether a vector's prior is a sound source of effects for other labels."""
    if model.is_prior_only or any(prior.parents for prior in model.spec.priors if name in prior.names):
        return True
    found = find_groups(model, None)
    return found is not None and name in found.effects


def _check_labels(prepared: PreparedRows) -> None:
    reader, fitted = prepared.reader, prepared.model.table
    for leaf in leaves(prepared.nodes):
        if isinstance(leaf, Element) and all(key.name in reader.table for key in leaf.keys if isinstance(key, Column)):
            for column, (row, levels) in reader.unseen_columns(leaf).items():
                if column not in prepared.groups:
                    raise reader.unseen(column, row, levels, is_group=_has_population(prepared.model, leaf.name))
        elif isinstance(leaf, Matches) and leaf.column in reader.table and not prepared.model.is_prior_only:
            # A misspelt label would silently count as "all others".
            levels, own = fitted.labels[leaf.column].levels, reader.table.labels[leaf.column]
            if (
                leaf.column not in prepared.groups
                and (is_unseen := (levels.positions(own.levels) < 0)[own.codes]).any()
            ):
                raise reader.unseen(leaf.column, int(is_unseen.argmax()), levels)
