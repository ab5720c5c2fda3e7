"""A model's outcomes: which one is meant, which depend on which, and which must be simulated first."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.source import Source
from quappy.errors import DataError, ModelError, listing, suggest
from quappy.graph.node import Node, add, apply, given
from quappy.language.leaves import Column, Element, parameters_in, readings
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.options import brief
from quappy.predictive.evaluator import Block
from quappy.predictive.sampling import population_of, sample_from

_INVERSES = {"log": "exp", "log1p": "expm1", "negative": "negative", "snap": "snap"}


@dataclass(frozen=True)
class Mediator:
    """An outcome that is simulated for other statements to use."""

    likelihood: Density
    columns: Sequence[str]
    solved: Mapping[str, Node]
    """Where the outcome is an expression, its column in terms of the simulated values."""


def outcomes_of(model: Model) -> dict[str, Density]:
    return {name: likelihood for likelihood in model.spec.likelihoods for name in likelihood.names}


def spelling(name: str) -> str:
    """An expression may be named with other spacing, and without the brackets around it."""
    text = "".join(name.split())
    return text[1:-1] if text.startswith("(") and text.endswith(")") else text


def outcome_named(model: Model, var: Any) -> tuple[Density, str]:
    """The outcome that `var` names, or else the only one that no other depends on."""
    outcomes = outcomes_of(model)
    if var is None:
        likelihood = likelihood_named(model, None)
        if len(likelihood.names) > 1:
            raise _several(model)
        return likelihood, likelihood.names[0]
    if isinstance(var, str):
        for name in [var] if var in outcomes else outcomes:
            if spelling(var) == spelling(name):
                return outcomes[name], name
    remedy = suggest(
        str(var), outcomes, f"The outcomes are {listing(list(outcomes))}. link gives a definition's value."
    )
    raise ModelError(f"var names {brief(var)}, which is not an outcome of the model.", remedy=remedy)


def likelihood_named(model: Model, var: Any) -> Density:
    """As `outcome_named`, where the components of a multivariate outcome need no telling apart."""
    if var is not None:
        return outcome_named(model, var)[0]
    ends = likelihoods = model.spec.likelihoods
    if not likelihoods:
        raise ModelError("The model has no outcome.", remedy="Add a likelihood, or name a definition with link's var=.")
    if len(likelihoods) > 1:
        upstream = _ancestors(model, likelihoods)
        ends = tuple(each for each in likelihoods if each not in upstream)
    if len(ends) != 1:
        raise _several(model)
    return ends[0]


def _several(model: Model) -> ModelError:
    return ModelError(
        f"The model has the outcomes {listing(list(outcomes_of(model)))}.", remedy="Choose one with var=."
    )


def own_columns(model: Model, likelihood: Density) -> list[str]:
    """The columns that it is a model of. In (p*N) ~ binomial(N, ...) or y/scale ~ ..., N and a scalar are given."""
    columns = []
    for node in flatten([likelihood.outcome]):
        own = list(dict.fromkeys(name for name, _ in readings([node])))
        own = [name for name in own if name not in likelihood.argument_columns] or own
        columns += [name for name in own if name not in model.table.scalars] or own
    return columns


def _ancestors(model: Model, likelihoods: Sequence[Density]) -> list[Density]:
    """The likelihoods on whose outcomes any other of these depends, directly or not."""
    owned = {each: set(own_columns(model, each)) for each in model.spec.likelihoods}
    found, pending = list[Density](), list(likelihoods)
    for child in pending:
        for parent, columns in owned.items():
            if parent is not child and parent not in found and not columns.isdisjoint(child.argument_columns):
                found.append(parent)
                pending.append(parent)
    return found


def held_fixed(model: Model, wanted: Sequence[Density], data: Any) -> list[Density]:
    """Those of the `wanted` that are upstream of another, and that `data` sets."""
    if data is None or len(wanted) == 1:
        return []
    source, held = Source(data), []
    for likelihood in _ancestors(model, wanted):
        has = [column in source for column in own_columns(model, likelihood)]
        if likelihood in wanted and (any(has) if len(likelihood.names) > 1 else all(has)):
            held.append(likelihood)
    return held


def simulate(likelihood: Density, block: Block, rng: Any) -> dict[str, Array]:
    drawn = sample_from(likelihood, rng, block.shape, block.arguments(likelihood))
    return {name: np.broadcast_to(each, block.shape) for name, each in zip(likelihood.names, drawn, strict=True)}


def plan(
    model: Model, nodes: Sequence[Node], has: Callable[[str], bool], afresh: Sequence[Density], groups: Collection[str]
) -> tuple[list[Mediator], list[Node]]:
    """The outcomes to simulate in order, and every node that will be evaluated.

    An outcome is simulated if something needs it, and the data lacks it or it is among `afresh`.
    """
    owners = {
        column: each
        for each in model.spec.likelihoods
        for column in own_columns(model, each)
        if not has(column) or (each in afresh and _others_read(model, each, column))
    }
    order: dict[Density, Mediator] = {}
    everything: dict[Node, None] = {}

    def visit(nodes: Sequence[Node], path: tuple[Density, ...]) -> None:
        everything.update(dict.fromkeys(nodes))
        for column in [column for column, _ in readings(nodes) if column in owners] if owners else ():
            if (likelihood := owners[column]) in path:
                raise DataError(
                    f"{column!r} cannot be simulated, as it depends on itself.", likelihood.span, "Put it in the data."
                )
            if likelihood not in order:
                mediator = _mediator(model, likelihood, column, owners)
                visit([*likelihood.argument_nodes, *mediator.solved.values()], (*path, likelihood))
                order[likelihood] = mediator
        for leaf in parameters_in(nodes) if groups else ():
            if isinstance(leaf, Element) and any(isinstance(key, Column) and key.name in groups for key in leaf.keys):
                visit([node for node in population_of(leaf, model.spec)[1] if node not in everything], path)

    visit(nodes, ())
    return list(order.values()), list(everything)


def _others_read(model: Model, likelihood: Density, column: str) -> bool:
    """In W ~ binomial(W + L, p), the likelihood's own argument keeps the W that was observed."""
    return any(column in each.argument_columns for each in model.spec.likelihoods if each is not likelihood)


def _mediator(model: Model, likelihood: Density, needed: str, absent: Collection[str]) -> Mediator:
    columns, solved = own_columns(model, likelihood), {}
    if len(columns) != len(likelihood.names):
        raise _unsolvable(likelihood, needed)
    if present := [column for column in columns if column not in absent]:
        raise DataError(
            f"The data has {present[0]!r} and lacks {needed!r}, but these are simulated together.",
            likelihood.span,
            "Put both in the data, or neither.",
        )
    for name, column, node in zip(likelihood.names, columns, flatten([likelihood.outcome]), strict=True):
        if name != column:
            if (solution := _solve(node, column, given(Column(name)))) is None:
                raise _unsolvable(likelihood, column)
            solved[column] = solution
    return Mediator(likelihood, columns, solved)


def _unsolvable(likelihood: Density, column: str) -> DataError:
    return DataError(
        f"This needs {column!r}, which cannot be worked out from a simulated {likelihood.names[0]}.",
        likelihood.span,
        "Pass data that has it.",
    )


def _solve(node: Node, column: str, value: Node) -> Node | None:
    """The column for which `node` equals `value`, if each step down to it can be undone."""
    while node.args:
        inner = [arg for arg in node.args if (column, "numbers") in readings([arg])]
        others = [arg for arg in node.args if arg not in inner]
        if len(inner) != 1:
            return None
        if node.op in _INVERSES:
            value = apply(_INVERSES[node.op], value)
        elif node.op == "add":
            value = value - add(*others)
        elif node.op == "multiply":
            value = value / others[0]
        elif node.op == "divide":
            value = value * others[0] if inner[0] is node.args[0] else others[0] / value
        else:
            return None
        node = inner[0]
    return value if isinstance(node.value, Column) else None
