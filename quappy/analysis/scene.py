"""Prepare rows for prediction: read what is needed, check it as fitting data is checked, and plan any simulation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, in_parallel
from quappy.compiler.scorer import Block, Scorer, population_of, sample_from
from quappy.data.source import Source
from quappy.data.table import Table
from quappy.errors import DataError, ModelError, QuappyError, listing, suggest, warn
from quappy.graph.node import Node, leaves
from quappy.language.leaves import Category, Column, Element, Matches, parameters_in, readings
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments, check_finite
from quappy.options import check_choice, generator
from quappy.posterior.base import Posterior, as_posterior

_Result = TypeVar("_Result")
Groups = Mapping[str, str] | None

_UNSEEN = "\0"  # The label of every row, when a grouping column is absent.
_WORTH_THREADS = 2**20
_EFFECTS_STREAM = 2


@dataclass(frozen=True)
class Scene:
    model: Model
    reader: Reader
    upstream: Sequence[Density]
    """The outcomes to simulate first, each after those that it depends on."""
    groups: Mapping[str, str]
    is_complete: Array | None
    index: Any

    @property
    def size(self) -> int:
        return self.reader.table.size

    def first_rows(self, count: int) -> "Scene":
        if count == self.size:
            return self
        return replace(self, reader=self.model.reader(self.reader.table.take(slice(count))), index=self.index[:count])

    def run(
        self, work: Callable[[Block, Any], _Result], points: Array, noise: Callable[[Block], Any], seed: Seed
    ) -> Iterator[_Result]:
        """Call `work` on each block of rows, with the generator that `noise` gives for it."""
        entropy = int(generator(seed, _EFFECTS_STREAM).integers(2**62)) if self.groups else 0
        scorer = Scorer(self.model.spec, self.reader, points, self.groups, entropy)

        def one(rows: slice) -> _Result:
            block = Block(scorer, rows)
            rng = noise(block)
            for density in self.upstream:
                block.simulated |= zip(density.names, simulate(density, block, rng), strict=True)
            return work(block, rng)

        slices = scorer.slices()
        return in_parallel(one, slices) if self.size * scorer.draws > _WORTH_THREADS else map(one, slices)


def simulate(density: Density, block: Block, rng: Any) -> list[Array]:
    return [
        np.broadcast_to(each, block.shape) for each in sample_from(density, rng, block.shape, block.arguments(density))
    ]


def model_of(x: Any, function: str) -> tuple[Posterior, Model]:
    posterior = as_posterior(x, function)
    if posterior.subject.function:
        raise QuappyError(
            f"{function} needs a model with data, and this is the fit of a Python function.",
            remedy="Compute it from qp.extract_samples(fit).",
        )
    return posterior, posterior.model


def outcome_named(model: Model, var: Any) -> tuple[Density, str]:
    """The likelihood that `var` names, or else the only one that no other depends on."""
    outcomes = {name: likelihood for likelihood in model.spec.likelihoods for name in likelihood.names}
    if not outcomes:
        raise ModelError("The model has no outcome.", remedy="Add a likelihood, or name a definition with link's var=.")
    if var is None:
        used = {
            column for each in model.spec.likelihoods for column in each.argument_columns if column not in each.names
        }
        ends = [name for name, each in outcomes.items() if used.isdisjoint(_outcome_columns(each, name))]
        if len(ends) != 1:
            raise ModelError(f"The model has the outcomes {listing(list(outcomes))}.", remedy="Choose one with var=.")
        return outcomes[ends[0]], ends[0]
    for name, likelihood in outcomes.items():
        if isinstance(var, str) and "".join(var.split()) == "".join(name.split()):
            return likelihood, name
    remedy = suggest(
        str(var), outcomes, f"The outcomes are {listing(list(outcomes))}. link gives a definition's value."
    )
    raise ModelError(f"var names {var!r}, which is not an outcome of the model.", remedy=remedy)


def _outcome_columns(likelihood: Density, name: str) -> list[str]:
    return [column for column, _ in readings([flatten([likelihood.outcome])[likelihood.names.index(name)]])]


def stage(
    model: Model,
    data: Any,
    nodes: Sequence[Node],
    *,
    groups: Groups = None,
    drop: bool = False,
    afresh: Sequence[Density] = (),
    can_simulate: bool = True,
) -> Scene:
    """The rows of `data`, or the fitted ones, with what `nodes` need. `afresh` is simulated even if they have it."""
    groups, outcomes = _checked_groups(model, groups), _plain_outcomes(model)
    source = None if data is None else _source(model, data, groups, outcomes)
    held = model.table if source is None else source
    sources = {name: each for name, each in outcomes.items() if can_simulate and (name not in held or each in afresh)}
    upstream, nodes = _plan(model, nodes, sources, groups)
    needs = model.spec.scope.needs(nodes).without(name for each in upstream for name in each.names)
    if source is None:
        if absent := {name: span for name, span in needs.spans().items() if name not in model.table}:
            raise DataError(
                f"This needs the column {next(iter(absent))!r}.", next(iter(absent.values())), "Pass data that has it."
            )
        table, is_complete = model.table, None
    else:
        remedy = 'Fill it or drop the row. predict leaves such rows blank if given missing="nan".'
        table, is_complete = source.read(needs, drop=drop, remedy=remedy)
    index = table.index if source is None or is_complete is None else _whole_index(source, len(is_complete))
    scene = Scene(model, model.reader(table), upstream, groups, is_complete, index)
    if table.size and (source is not None or model.is_prior_only):
        _check_labels(scene, nodes)
        for density in upstream:
            check_rows(scene, density)
    return scene


def _whole_index(source: Source, size: int) -> Any:
    columns = [source.data] if source.is_frame else source.data.values()
    indexed = (each.index for each in columns if isinstance(each, pd.Series | pd.DataFrame) and len(each) == size)
    return next(indexed, pd.RangeIndex(size))


def check_rows(scene: Scene, density: Density, positions: Sequence[int] | None = None) -> None:
    """Check those arguments of a density that are known before anything is simulated."""
    positions = range(len(density.arguments)) if positions is None else positions
    known = [at for at in positions if _is_known(flatten([density.arguments[at]]), scene.reader.table)]
    check_arguments(density, scene.reader, None if len(known) == len(density.arguments) else known)


def check_node(scene: Scene, node: Node, span: Any) -> None:
    if _is_known([node], scene.reader.table):
        check_finite([node], scene.reader, span)


def _is_known(nodes: Sequence[Node], table: Table) -> bool:
    return all(name in table for name, _ in readings(nodes))


def _plain_outcomes(model: Model) -> dict[str, Density]:
    """The outcomes that are columns as they stand, and so can be simulated for other statements to use."""
    return {
        name: likelihood
        for likelihood in model.spec.likelihoods
        for name, node in zip(likelihood.names, flatten([likelihood.outcome]), strict=True)
        if isinstance(node.value, Column | Category)
    }


def _source(model: Model, data: Any, groups: Mapping[str, str], outcomes: Mapping[str, Density]) -> Source:
    source, scope = Source(data), model.spec.scope
    if ignored := sorted(name for name in (*model.layout.parameters, *scope.definitions) if name in source):
        warn(
            f"The data's {listing(ignored)} is ignored, because the model computes it.",
            remedy="To set a parameter's value, pass post=. Otherwise drop the column.",
        )
    observed = {
        column for each in model.spec.likelihoods for name in each.names for column in _outcome_columns(each, name)
    }
    predictors = {column for each in model.spec.likelihoods for column in each.argument_columns} - outcomes.keys()
    remembered = {name: model.as_given(name) for name in model.table.scalars - (observed - predictors)}
    supplied = {
        name: value for name, value in (remembered | dict.fromkeys(groups, _UNSEEN)).items() if name not in source
    }
    return Source(data, supplied) if supplied else source


def _plan(
    model: Model, nodes: Sequence[Node], sources: Mapping[str, Density], groups: Mapping[str, str]
) -> tuple[list[Density], list[Node]]:
    """The outcomes to simulate in order, and every node that will be evaluated."""
    order: list[Density] = []
    everything: dict[Node, None] = {}

    def visit(nodes: Sequence[Node], path: tuple[Density, ...]) -> None:
        everything.update(dict.fromkeys(nodes))
        for name in (name for name, _ in readings(nodes) if name in sources) if sources else ():
            if sources[name] in path:
                raise DataError(
                    f"{name!r} cannot be simulated, as it depends on itself.", sources[name].span, "Put it in the data."
                )
            if sources[name] not in order:
                visit(sources[name].argument_nodes, (*path, sources[name]))
                order.append(sources[name])
        for leaf in parameters_in(nodes) if groups else ():
            if isinstance(leaf, Element) and any(isinstance(key, Column) and key.name in groups for key in leaf.keys):
                visit([node for node in population_of(leaf, model.spec)[1] if node not in everything], path)

    visit(nodes, ())
    return order, list(everything)


def _checked_groups(model: Model, groups: Groups) -> Mapping[str, str]:
    if groups is None:
        return {}
    indices = [column for shape in model.spec.shapes.values() for axis in shape.axes for column in axis.columns]
    if not isinstance(groups, Mapping):
        raise QuappyError("groups must be a mapping.", remedy='Write groups={"actor": "new", "block": "average"}.')
    for column, choice in groups.items():
        if column not in indices:
            remedy = suggest(str(column), indices, f"The index columns are {listing(sorted(set(indices)))}.")
            raise ModelError(f"groups names {column!r}, which is not an index column of the model.", remedy=remedy)
        check_choice(f"groups[{column!r}]", choice, ("new", "average"))
    return dict(groups)


def _check_labels(scene: Scene, nodes: Sequence[Node]) -> None:
    reader, fitted = scene.reader, scene.model.table
    for leaf in leaves(nodes):
        if isinstance(leaf, Element) and all(key.name in reader.table for key in leaf.keys if isinstance(key, Column)):
            for column, error in reader.unseen_columns(leaf).items():
                if column not in scene.groups:
                    raise error
        elif isinstance(leaf, Matches) and leaf.column in reader.table and not scene.model.is_prior_only:
            # A misspelt label would silently count as "all others".
            levels, own = fitted.labels[leaf.column].levels, reader.table.labels[leaf.column]
            if leaf.column not in scene.groups and (is_unseen := (levels.positions(own.levels) < 0)[own.codes]).any():
                raise reader.unseen(leaf.column, int(is_unseen.argmax()), levels)


def check_post(scene: Scene, points: Array, nodes: Sequence[Node]) -> None:
    """Draws that a user supplied must have every element that is used."""
    model = scene.model
    needed = [*nodes, *(node for density in scene.upstream for node in density.argument_nodes)]
    elements = model.layout.elements(dict.fromkeys(leaf.name for leaf in parameters_in(needed)))
    if len(lacking := elements[~np.isfinite(points[elements]).all(axis=1)]):
        raise DataError(
            f"post has no finite draws of {model.layout.describe(lacking)}.", remedy="Start from extract_samples."
        )
    space = model.space
    inside = (points[elements] >= space.lower[elements, None]) & (points[elements] <= space.upper[elements, None])
    if len(outside := elements[~inside.all(axis=1)]):
        raise DataError(f"post has draws of {model.layout.describe(outside)} that are outside its bounds.")
