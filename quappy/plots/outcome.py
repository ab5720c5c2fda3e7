"""An outcome on the scale that it is plotted on: a count of trials becomes a proportion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.comparison import observed
from quappy.analysis.predict import predict
from quappy.arrays import Array, Seed, quietly
from quappy.graph.node import Node
from quappy.language.leaves import parameters_in, readings
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.prepared_rows import Groups, prepare_rows


@dataclass(frozen=True)
class Outcome:
    posterior: Posterior
    likelihood: Density
    name: str
    size: Node | None
    """The number of trials, where the outcome is a count out of several."""
    title: str

    @property
    def model(self) -> Model:
        return self.posterior.model

    @property
    def size_columns(self) -> list[str]:
        return [] if self.size is None else [name for name, _ in readings([self.size])]

    def trials(self, data: Any = None) -> Array:
        """What each row is divided by."""
        if self.size is None:
            return np.ones(1)
        return np.atleast_1d(prepare_rows(self.model, data, [self.size], can_simulate=False).reader.value(self.size))

    @quietly
    def observed(self) -> Array:
        values: Array = observed(self.posterior, self.name)[self.likelihood.names.index(self.name)]
        return values if self.size is None else values / self.trials()

    def predicted(self, data: Any, prob: float, seed: Seed, groups: Groups = None) -> pd.DataFrame:
        """The table of `predict`."""
        table = predict(self.posterior, data, var=self.name, prob=prob, seed=seed, groups=groups)
        return table.div(np.broadcast_to(self.trials(data), len(table)), axis=0)

    def fitted_rows(self, rows: Array) -> dict[str, Any]:
        """The predictors of some of the fitted rows, as new data."""
        table = self.model.table
        columns = {name: self.model.as_given(name) for name in self.likelihood.argument_columns}
        return {
            name: values if name in table.scalars else np.asarray(values)[rows] for name, values in columns.items()
        } | {"": rows}  # A model without predictors still needs to know how many rows there are.


def outcome_of(x: Any, var: str | None, function: str) -> Outcome:
    posterior, model = model_of(x, function)
    likelihood, name = outcome_named(model, var)
    arguments = zip(likelihood.family.arguments, likelihood.arguments, likelihood.argument_spans, strict=True)
    for argument, node, span in arguments:
        if argument.name == "size" and isinstance(node, Node) and not parameters_in([node]):
            text = " ".join(span.text.split())
            title = f"{name} / {text if text.isidentifier() or text.isdecimal() else f'({text})'}"
            if ((outcome := Outcome(posterior, likelihood, name, node, title)).trials() != 1).any():
                return outcome
    return Outcome(posterior, likelihood, name, None, name)


def spread_rows(count: int, most: int) -> Array:
    """All the rows, or a repeatable sample of them. Every k-th row could fall in step with the data's order."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))
