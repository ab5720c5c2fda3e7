"""An outcome on the scale that it is plotted on: a count of trials becomes a proportion."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.predict import predict
from quappy.arrays import Array, Seed, quietly
from quappy.plots.heavy_tails import is_swamped, with_median
from quappy.posterior.base import Posterior, model_of
from quappy.posterior.partition_questions import refuse_partitions
from quappy.predictive.likelihoods import generative, require_generative
from quappy.predictive.observations import observations_of, trials_of
from quappy.predictive.outcomes import Outcome, outcome_named
from quappy.predictive.rows import Groups, Rows, fitted_rows

_NO_WIDTH = 1e-9  # Both ends of so narrow an interval are the median.


@dataclass(frozen=True)
class Plotted:
    posterior: Posterior
    outcome: Outcome

    @cached_property
    def is_proportion(self) -> bool:
        return self.outcome.trials is not None and bool((trials_of(self.outcome, None) != 1).any())

    @property
    def is_binary(self) -> bool:
        """Whether the outcome can only be 0 or 1."""
        if self.outcome.trials is not None:
            return not self.is_proportion
        return self.outcome.categories is None and all(
            each.family.support.whole and each.family.support.upper == 1 for each in self.outcome.likelihoods
        )

    @property
    def is_observed(self) -> bool:
        """A prior may have been given no outcome."""
        return all(column in self.outcome.model.table for column in self.outcome.own_columns)

    @property
    def predictors(self) -> list[str]:
        """The columns that prediction reads, but for scalars."""
        return [name for name in self.outcome.argument_columns if name not in self.outcome.model.table.scalars]

    @property
    def title(self) -> str:
        if self.outcome.trials is None or not self.is_proportion:
            return self.outcome.name
        text = self.outcome.trials[1]
        return f"{self.outcome.name} / {text if text.isidentifier() or text.isdecimal() else f'({text})'}"

    def trials(self, data: Any = None) -> Array:
        """What each row is divided by."""
        return trials_of(self.outcome, data) if self.is_proportion else np.ones(1)

    @cached_property
    @quietly
    def observations(self) -> pd.DataFrame:
        """By the position of each row that counts: its `value` and `weight`, and the true value's `lower` and `upper`.

        A category's value is its position.
        """
        outcome = self.outcome
        seen = observations_of(Rows(outcome.model), outcome.name)
        values = seen.values()[outcome.names.index(outcome.name)]
        if outcome.categories is not None:
            values = pd.Index(outcome.categories).get_indexer(values)
        is_amount = outcome.categories is None and len(outcome.names) == 1
        lower, upper = seen.bounds() if is_amount else (values, values)
        table = pd.DataFrame({"value": values, "lower": lower, "upper": upper})
        table = table.div(np.broadcast_to(self.trials(), len(table)), axis=0).assign(weight=seen.weights)
        is_shown = table["weight"] > 0
        # A row with an imputed predictor has no one place on a plot.
        for unknown in seen.prepared.imputed:
            is_shown &= seen.prepared.reader.value(unknown.is_observed) > 0
        return table[is_shown]

    @property
    def is_censored(self) -> bool:
        return self.is_observed and bool((self.observations["lower"] < self.observations["upper"]).any())

    def predicted(self, data: Any, prob: float, seed: Seed, groups: Groups = None) -> pd.DataFrame:
        """The table of `predict`, with the median in place of a mean that a few draws decide."""
        summarise = partial(predict, self.posterior, data, var=self.outcome.name, seed=seed, groups=groups)
        table = summarise(prob=prob)
        if is_swamped(table):
            table = with_median(table, summarise(prob=_NO_WIDTH)["lower"].to_numpy())
        return table.div(np.broadcast_to(self.trials(data), len(table)), axis=0)

    def some_rows(self, rows: Array) -> dict[str, Any]:
        """The predictors of some of the fitted rows, as new data."""
        model = self.outcome.model
        columns = {name: model.as_given(name) for name in self.outcome.argument_columns}
        return {
            name: values if name in model.table.scalars else np.asarray(values)[rows]
            for name, values in columns.items()
        } | {"": rows}  # A model without predictors still needs to know how many rows there are.


def plotted_outcome(x: Any, var: str | None, function: str) -> Plotted:
    posterior, model = model_of(x, function)
    refuse_partitions(posterior, function, "Draw from qp.predict, or plot fit.refit(sample) for a sample in memory.")
    fitted_rows(model)
    outcome = outcome_named(model, var)
    if not any(generative(each).family.sample for each in outcome.likelihoods):
        require_generative(outcome.likelihoods[0])
    return Plotted(posterior, outcome)


def spread_rows(count: int, most: int) -> Array:
    """All the rows, or a repeatable sample of them. Every k-th row could fall in step with the data's order."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))
