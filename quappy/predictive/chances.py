"""The probabilities of an outcome's categories, or of a mixture's components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.errors import ModelError
from quappy.graph.node import Node
from quappy.language.spec import Density
from quappy.predictive.argument_checks import checked_arguments
from quappy.predictive.evaluator import Block
from quappy.predictive.likelihoods import Piece, piecewise, require_generative, unweighted
from quappy.predictive.outcomes import Outcome, columns_in
from quappy.predictive.prepared_rows import PreparedRows, prepare_rows
from quappy.predictive.rows import Rows


@dataclass(frozen=True)
class Chances:
    prepared: PreparedRows
    count: int
    likelihoods: Sequence[Density]
    memberships: Mapping[Density, Sequence[Node]]
    """For a mixture, the log probability of each component."""

    def values(self, block: Block) -> list[Any]:
        found = piecewise(block, self.likelihoods, lambda law, part: dict(enumerate(self._of(law, part))))
        return [found.get(number, np.nan) for number in range(self.count)]

    def _of(self, law: Density, block: Block) -> Sequence[Any]:
        require_generative(law)
        arguments = checked_arguments(block, law)
        if self.memberships:
            return [np.exp(each) for each in block.values(self.memberships[law])]
        assert law.family.probabilities is not None
        return law.family.probabilities(*arguments)


def chances_of(rows: Rows, outcome: Outcome) -> Chances:
    outcome_for_rows = outcome.for_prediction(rows.has)
    if outcome.categories is not None and any(law.family.probabilities for law in outcome_for_rows.likelihoods):
        prepared = prepare_rows(rows, outcome_for_rows.pieces)
        prepared.check_laws(outcome_for_rows)
        return Chances(prepared, len(outcome.categories), outcome_for_rows.likelihoods, {})
    # A censored row says less about its component. Rows without the columns that say so are taken as seen.
    laws = [unweighted(likelihood) for likelihood in outcome.likelihoods]
    if not all(rows.has(column) for law in laws for column in columns_in(law.argument_nodes)):
        laws = list(outcome_for_rows.likelihoods)
    memberships = {law: law.family.memberships(law.outcome, *law.arguments) for law in laws if law.family.memberships}
    counts = {len(nodes) for nodes in memberships.values()}
    if len(counts) != 1:
        raise ModelError(
            f"{outcome.name!r} has no categories, and is not one mixture.",
            outcome.span,
            "probs is for ordered and categorical outcomes, and mixtures. Use link.",
        )
    pieces = [Piece(law.nodes, law.condition) for law in memberships]
    prepared = prepare_rows(rows, pieces, can_simulate=False)
    for law in memberships:
        prepared.check_observations(law)
    return Chances(prepared, counts.pop(), [*memberships], memberships)
