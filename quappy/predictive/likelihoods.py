"""One likelihood's part in prediction: where it applies, the laws inside it, and what it simulates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.distributions.family import Family
from quappy.errors import ModelError
from quappy.graph.node import ONE, Node
from quappy.language.spec import Density, flatten
from quappy.predictive.argument_checks import checked_arguments
from quappy.predictive.evaluator import Block
from quappy.predictive.sampling import sample_from
from quappy.structures.records import Structure


@dataclass(frozen=True)
class Piece:
    """Expressions that are wanted on the rows where a condition holds, or on all."""

    nodes: Sequence[Node]
    condition: Node | None = None

    @property
    def all_nodes(self) -> list[Node]:
        return [*self.nodes] if self.condition is None else [*self.nodes, self.condition]


def weight_of(likelihood: Density) -> Node:
    return flatten(likelihood.arguments[-1:])[0] if likelihood.family.is_weighted else ONE


def unweighted(likelihood: Density) -> Density:
    """The density of one observation."""
    return _inner(likelihood, likelihood.family.unweighted) if likelihood.family.is_weighted else likelihood


def generative(likelihood: Density) -> Density:
    """The law of a new outcome, without the weights and censoring that say how the fitted ones were recorded."""
    family = likelihood.family.uncensored
    return likelihood if family is likelihood.family else _inner(likelihood, family)


@lru_cache(maxsize=64)
def _inner(likelihood: Density, family: Family) -> Density:
    count = len(family.arguments)
    return replace(
        likelihood,
        family=family,
        arguments=likelihood.arguments[:count],
        argument_spans=likelihood.argument_spans[:count],
        walls=tuple(position for position in likelihood.walls if position < count),
        risks=tuple(position for position in likelihood.risks if position < count),
    )


def trials_position(likelihood: Density) -> int | None:
    """Which argument is a number of trials, if one is and data decides it."""
    for position, (argument, node) in enumerate(zip(likelihood.family.arguments, likelihood.arguments, strict=True)):
        if argument.name == "size" and isinstance(node, Node) and not node.degree:
            return position
    return None


def with_argument(likelihood: Density, position: int, node: Node) -> Density:
    arguments = likelihood.arguments
    return replace(likelihood, arguments=(*arguments[:position], node, *arguments[position + 1 :]))


def piecewise(
    block: Block, likelihoods: Sequence[Density], compute: Callable[[Density, Block], Mapping[Any, Any]]
) -> dict[Any, Any]:
    """What `compute` gives for each likelihood on its own rows, put together. Rows that none covers are left out."""
    if len(likelihoods) == 1 and likelihoods[0].condition is None:
        return dict(compute(likelihoods[0], block))
    whole: dict[Any, Array] = {}
    for likelihood in likelihoods:
        condition = likelihood.condition
        rows = block.rows_where(condition)
        if not len(rows):
            continue
        part = block.take(rows)
        # A condition that reads a simulated outcome differs from draw to draw.
        holds = True if condition is None else part.values([condition])[0] != 0
        for key, values in compute(likelihood, part).items():
            if key not in whole:
                whole[key] = np.full(block.shape, np.nan)
            whole[key][rows] = np.where(holds, values, whole[key][rows])
    return whole


def simulate(likelihoods: Sequence[Density], block: Block) -> dict[str, Array]:
    """Each component of an outcome. It is NaN on the rows that no likelihood covers."""

    def draw(likelihood: Density, part: Block) -> dict[str, Array]:
        require_generative(likelihood)
        drawn = draw_outcome(likelihood, part, checked_arguments(part, likelihood))
        return dict(zip(likelihood.names, drawn, strict=True))

    drawn = piecewise(block, likelihoods, draw)
    return {name: np.broadcast_to(drawn.get(name, np.nan), block.shape) for name in likelihoods[0].names}


def draw_outcome(likelihood: Density, block: Block, arguments: Sequence[Any]) -> list[Array]:
    if isinstance(likelihood.family, Structure) and block.evaluator.fields:
        return [arguments[0] + block.evaluator.fields.residuals(likelihood, block)]
    return sample_from(likelihood, block.rng(likelihood), block.shape, arguments)


def require_generative(likelihood: Density) -> None:
    if likelihood.family.sample is None:
        raise ModelError(
            f"This likelihood of {likelihood.names[0]!r} is a custom log-density, so it cannot be simulated.",
            likelihood.span,
            "Use link with var=, or pass only rows that another likelihood covers. "
            "Or write it with censored, truncated, mixture, hurdle or zero_inflated.",
        )
