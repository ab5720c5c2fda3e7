"""Which outcomes must be simulated first, because other statements read them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from quappy.errors import DataError
from quappy.graph.node import Node, add, apply, given
from quappy.language.leaves import Column, Element, parameters_in, readings
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.predictive.likelihoods import Piece
from quappy.predictive.outcomes import Outcome, joint_outcomes, upstream_of
from quappy.predictive.sampling import population_of

_INVERSES = {"log": "exp", "log1p": "expm1", "negative": "negative", "snap": "snap"}


@dataclass(frozen=True)
class Mediator:
    """An outcome that is simulated for other statements to use."""

    outcome: Outcome
    solved: Mapping[str, Node]
    """Where the outcome is an expression, its column in terms of the simulated values."""


def held_fixed(wanted: Sequence[Outcome], has: Callable[[str], bool]) -> list[Outcome]:
    """Those of the `wanted` that are upstream of another, and that the data sets."""
    upstream = upstream_of(wanted)
    return [
        outcome
        for outcome in wanted
        if outcome.names in upstream and (any if len(outcome.names) > 1 else all)(map(has, outcome.own_columns))
    ]


def plan(
    model: Model,
    pieces: Sequence[Piece],
    has: Callable[[str], bool],
    afresh: Sequence[Outcome],
    groups: Collection[str],
) -> tuple[list[Mediator], list[Piece]]:
    """The outcomes to simulate in order, and everything that will be evaluated.

    An outcome is simulated if something needs it, and the data lacks it or it is among `afresh`.
    """
    renewed = {outcome.names for outcome in afresh}
    owners = {
        column: outcome
        for outcome in joint_outcomes(model)
        for column in outcome.own_columns
        if not has(column) or (outcome.names in renewed and _others_read(outcome, column))
    }
    order: dict[Outcome, Mediator] = {}
    everything: list[Piece] = []
    populations: set[Element] = set()

    def visit(piece: Piece, path: tuple[Outcome, ...]) -> None:
        everything.append(piece)
        for column in [column for column, _ in readings(piece.all_nodes) if column in owners] if owners else ():
            outcome = owners[column]
            if outcome in path:
                raise DataError(
                    f"{column!r} cannot be simulated, as it depends on itself.", outcome.span, "Put it in the data."
                )
            if outcome not in order:
                mediator = _mediator(outcome.for_prediction(has), column, owners)
                for needed in [*mediator.outcome.pieces, Piece([*mediator.solved.values()])]:
                    visit(needed, (*path, outcome))
                order[outcome] = mediator
        for leaf in parameters_in(piece.nodes) if groups else ():
            if isinstance(leaf, Element) and leaf not in populations and any(Column(g) in leaf.keys for g in groups):
                populations.add(leaf)
                visit(Piece(population_of(leaf, model.spec)[1], piece.condition), path)

    for piece in pieces:
        visit(piece, ())
    return list(order.values()), everything


def _others_read(outcome: Outcome, column: str) -> bool:
    """In W ~ binomial(W + L, p), the likelihood's own argument keeps the W that was observed."""
    others = (each for each in joint_outcomes(outcome.model) if each.names != outcome.names)
    return any(column in each.argument_columns for each in others)


def _mediator(outcome: Outcome, needed: str, absent: Collection[str]) -> Mediator:
    likelihood, columns = outcome.likelihoods[0], outcome.own_columns
    if len(columns) != len(outcome.names):
        raise _unsolvable(likelihood, needed)
    if present := [column for column in columns if column not in absent]:
        raise DataError(
            f"The data has {present[0]!r} and lacks {needed!r}, but these are simulated together.",
            likelihood.span,
            "Put both in the data, or neither.",
        )
    solved = {}
    for name, column, node in zip(outcome.names, columns, flatten([likelihood.outcome]), strict=True):
        if name != column:
            if (solution := _solve(node, column, given(Column(name)))) is None:
                raise _unsolvable(likelihood, column)
            solved[column] = solution
    return Mediator(outcome, solved)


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
