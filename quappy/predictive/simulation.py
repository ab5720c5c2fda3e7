"""Several outcomes, simulated jointly."""

from collections.abc import Callable, Sequence

from quappy.arrays import Array
from quappy.language.spec import flatten
from quappy.predictive.evaluator import Block
from quappy.predictive.likelihoods import Piece, simulate
from quappy.predictive.mediation import held_fixed
from quappy.predictive.outcomes import Outcome
from quappy.predictive.prepared_rows import PreparedRows, prepare_rows
from quappy.predictive.rows import Rows


def plan_simulation(rows: Rows, outcomes: Sequence[Outcome]) -> tuple[PreparedRows, Callable[[Block], list[Array]]]:
    """The rows, and the function that gives each outcome's values on a block of them.

    New rows hold fixed the upstream outcomes that they have. On the fitted rows, all are simulated.
    """
    wanted = list({outcome.names: outcome for outcome in outcomes}.values())
    held = [] if rows.are_fitted or len(wanted) == 1 else held_fixed(wanted, rows.has)
    fresh = [outcome.for_prediction(rows.has) for outcome in wanted if outcome not in held]
    given = {
        name: node
        for outcome in held
        for name, node in zip(outcome.names, flatten([outcome.likelihoods[0].outcome]), strict=True)
    }
    pieces = [Piece([*given.values()]), *(piece for outcome in fresh for piece in outcome.pieces)]
    prepared = prepare_rows(rows, pieces, afresh=wanted if rows.are_fitted else ())
    for outcome in held:
        prepared.check_node(given[outcome.name], outcome.span)
    for outcome in fresh:
        prepared.check_laws(outcome)

    def work(block: Block) -> list[Array]:
        drawn = block.simulated | {name: block.value(node) for name, node in given.items()}
        for outcome in fresh:
            if not any(mediator.outcome.names == outcome.names for mediator in prepared.upstream):
                drawn |= simulate(outcome.likelihoods, block)
        return [drawn[outcome.name] for outcome in outcomes]

    return prepared, work
