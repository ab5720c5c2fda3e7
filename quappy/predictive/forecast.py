"""An outcome's mean and a new value of it, row by row and draw by draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.language.spec import Density
from quappy.predictive.argument_checks import checked_arguments
from quappy.predictive.evaluator import Block
from quappy.predictive.likelihoods import draw_outcome, piecewise, require_generative
from quappy.predictive.outcomes import Outcome
from quappy.predictive.prepared_rows import PreparedRows, prepare_rows
from quappy.predictive.rows import Rows


@dataclass(frozen=True)
class Forecast:
    """Its values are NaN on the rows that no likelihood covers."""

    outcome: Outcome
    prepared: PreparedRows
    scores: Array | None
    """The numbers that the categories stand for."""

    def expected(self, block: Block) -> Any:
        def mean(law: Density, part: Block) -> dict[str, Any]:
            require_generative(law)
            return {"mean": self._mean(law, checked_arguments(part, law))}

        return piecewise(block, self.outcome.likelihoods, mean).get("mean", np.nan)

    def expected_and_simulated(self, block: Block) -> tuple[Any, Any]:
        def both(law: Density, part: Block) -> dict[str, Any]:
            require_generative(law)
            arguments = checked_arguments(part, law)
            drawn = draw_outcome(law, part, arguments)[law.names.index(self.outcome.name)]
            new = drawn if self.scores is None else self.scores[drawn.astype(np.intp)]
            return {"mean": self._mean(law, arguments), "new": new}

        found = piecewise(block, self.outcome.likelihoods, both)
        return found.get("mean", np.nan), found.get("new", np.nan)

    def _mean(self, law: Density, arguments: Sequence[Any]) -> Any:
        family = law.family
        if self.scores is not None and family.probabilities is not None:
            return sum(score * p for score, p in zip(self.scores, family.probabilities(*arguments), strict=True))
        mean = family.mean or family.centre
        assert mean is not None
        values = mean(*arguments)
        if isinstance(values, tuple):
            return values[law.names.index(self.outcome.name)]
        if family.centre is not None and np.isnan(values).any():
            # Where the tails are too heavy for a mean, the centre stands in.
            return np.where(np.isnan(values), family.centre(*arguments), values)
        return values


def forecast_of(rows: Rows, outcome: Outcome, missing: str | None = None) -> Forecast:
    scores = outcome.scores()
    outcome = outcome.for_prediction(rows.has).per_trial(rows.has)
    prepared = prepare_rows(rows, outcome.pieces, missing=missing)
    prepared.check_laws(outcome)
    return Forecast(outcome, prepared, scores)
