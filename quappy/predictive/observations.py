"""The rows that a likelihood scores: their outcomes, their weights, and their log-likelihoods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.errors import DataError, ModelError, listing
from quappy.graph.functions import equal
from quappy.graph.node import ONE, ZERO, Node, apply, constant
from quappy.language.spec import Density, flatten
from quappy.model.imputed_columns import observed_only
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.predictive.argument_checks import checked_log_density
from quappy.predictive.evaluator import Block
from quappy.predictive.likelihoods import Piece, unweighted, weight_of
from quappy.predictive.outcomes import Outcome, joint_outcomes, names_asked, outcome_named
from quappy.predictive.prepared_rows import PreparedRows, prepare_rows
from quappy.predictive.rows import Rows


@dataclass(frozen=True)
class Observations:
    """One or more outcomes on some rows. A row is one observation of them all."""

    outcomes: Sequence[Outcome]
    prepared: PreparedRows

    @property
    def likelihoods(self) -> list[Density]:
        return [likelihood for outcome in self.outcomes for likelihood in outcome.likelihoods]

    @cached_property
    def weights(self) -> Array:
        """How many times each row counts. A row that no likelihood covers counts 0 times."""
        reader = self.prepared.reader
        each = np.array([by_row(outcome, reader, weight_of) for outcome in self.outcomes])
        weights = np.fmax.reduce(each)
        if (differs := weights > np.fmin.reduce(each)).any():
            raise DataError(
                f"The outcomes have different weights in {reader.table.row_name(int(differs.argmax()))}, "
                "so they cannot be scored together.",
                remedy="Score them one at a time with var=.",
            )
        return np.nan_to_num(weights)

    @cached_property
    def has_summed_gaps(self) -> Array:
        """Whether each fitted row has a gap that was summed out, in a column that these likelihoods read."""
        has_gaps = np.zeros(self.prepared.size, bool)
        for rows in self.prepared.model.summed:
            if not set(rows.unknowns).isdisjoint(self.prepared.imputed):
                has_gaps[rows.positions] = True
        return has_gaps

    def values(self) -> Array:
        """Components x rows, as the data has them. They are NaN where no likelihood covers a row."""
        return np.array([self._component(outcome, name) for outcome in self.outcomes for name in outcome.names])

    def are_probabilities(self) -> Array:
        """Components x rows: 1 where the likelihood is a probability, 0 where it is a density, and NaN if unknown."""
        reader = self.prepared.reader
        return np.array([by_row(outcome, reader, _is_probability) for outcome in self.outcomes for _ in outcome.names])

    def bounds(self) -> tuple[Array, Array]:
        """Between which each row's true value of the first outcome lies. They are equal unless it is censored."""
        outcome, reader = self.outcomes[0], self.prepared.reader
        recorded = self._component(outcome, outcome.name)
        left, right, until = (by_row(outcome, reader, partial(_censoring, name)) for name in ("left", "right", "until"))
        return np.where(left > 0, -np.inf, recorded), np.where(right > 0, np.inf, np.fmax(recorded, until))

    def log_density(self, block: Block, *, is_checked: bool = True) -> Array:
        """Of one observation of each row, whatever its weight."""
        log_density = checked_log_density if is_checked else Block.log_density
        laws = [unweighted(likelihood) for likelihood in self.likelihoods]
        if len(laws) == 1 and laws[0].condition is None:
            return log_density(block, laws[0])
        total = np.zeros(block.shape)
        for law in laws:
            rows = block.rows_where(law.condition)
            if len(rows):
                total[rows] += log_density(block.take(rows), law)
        return total

    def of_row(self, row: int, points: Array) -> Array:
        """`log_density`, as 1 x draws."""
        return without_nan(self.log_density(self.prepared.block(slice(row, row + 1), points), is_checked=False))

    def counted(self, values: Array, rows: slice | Array = slice(None)) -> Array:
        """Values with the rows first, times their weights. A row that does not count gives 0, even if impossible."""
        weights = self.weights[rows].reshape(-1, *[1] * (values.ndim - 1))
        return values if (weights == 1).all() else np.where(weights > 0, weights * values, 0.0)

    def log_likelihood(self, block: Block) -> Array:
        return self.counted(without_nan(self.log_density(block)), block.rows)

    def _component(self, outcome: Outcome, name: str) -> Array:
        def node(likelihood: Density) -> Node:
            return flatten([likelihood.outcome])[likelihood.names.index(name)]

        return outcome.labelled(by_row(outcome, self.prepared.reader, node))


def observations_of(rows: Rows, var: Any) -> Observations:
    """Those of the outcomes that `var` names, or else of the only one that no other depends on."""
    model = rows.model
    named = [outcome_named(model, name, is_joint=True) for name in names_asked(var)]
    outcomes = list({outcome.names: outcome for outcome in named}.values())
    if rows.are_fitted and model.unknowns:
        outcomes = [replace(each, likelihoods=observed_only(each.likelihoods, model.unknowns)) for each in outcomes]
    likelihoods = [likelihood for outcome in outcomes for likelihood in outcome.likelihoods]
    pieces = [Piece(likelihood.nodes, likelihood.condition) for likelihood in likelihoods]
    prepared = prepare_rows(rows, pieces, can_simulate=False)
    for likelihood in likelihoods:
        prepared.check_observations(likelihood)
    table = prepared.reader.table
    # A likelihood of scalars alone is one observation, however many rows the others have.
    single = [each for each in likelihoods if table.size > 1 and table.scalars.issuperset(each.columns)]
    if single and len(single) < len(likelihoods):
        raise ModelError(
            f"{listing(single[0].names)} is one observation, so it cannot be scored with the rows of another outcome.",
            single[0].span,
            "Score them one at a time with var=.",
        )
    return Observations(outcomes, prepared.first_rows(1) if single else prepared)


def fitted_observations(model: Model) -> list[Observations]:
    """Those of each outcome, as far as the model has their rows."""
    if not model.has_rows:
        return []
    return [
        observations_of(Rows(model), outcome.name)
        for outcome in joint_outcomes(model)
        if all(column in model.table for likelihood in outcome.likelihoods for column in likelihood.columns)
    ]


def trials_of(outcome: Outcome, data: Any = None) -> Array:
    """Each row's number of trials. It is 1 where the outcome has none, or the rows do not say."""
    rows = Rows(outcome.model, data)
    if (trials := outcome.per_trial(rows.has).trials) is None:
        return np.ones(1)
    prepared = prepare_rows(rows, [Piece([trials[0]])], can_simulate=False)
    return prepared.with_blanks(np.broadcast_to(prepared.reader.value(trials[0]), (1, prepared.size)))[0]


def by_row(outcome: Outcome, reader: Reader, node_of: Callable[[Density], Node]) -> Array:
    """An expression of data, which each likelihood supplies for its own rows. It is NaN on the others."""
    values = np.full(reader.table.size, np.nan)
    for likelihood in outcome.likelihoods:
        condition = likelihood.condition
        holds = True if condition is None else reader.value(condition) != 0
        np.copyto(values, reader.value(node_of(likelihood)), where=holds)
    return values


def without_nan(log_likelihoods: Array) -> Array:
    """Where a vague prior makes an argument overflow, the formula is undefined and the likelihood is 0."""
    return np.fmax(log_likelihoods, -np.inf)


def _censoring(name: str, likelihood: Density) -> Node:
    """One argument of `censored`, or NaN if it was not given."""
    law = unweighted(likelihood)
    for position in range(len(law.family.uncensored.arguments), len(law.arguments)):
        if law.family.arguments[position].name == name:
            return flatten([law.arguments[position]])[0]
    return constant(np.nan)


def _is_censored(likelihood: Density) -> Node:
    law = unweighted(likelihood)
    return ZERO if law.family.is_censored is None else law.family.is_censored(law.outcome, *law.arguments)


def _is_probability(likelihood: Density) -> Node:
    family = likelihood.family.uncensored
    if family.sample is None:
        return constant(np.nan)
    if family.support.whole:
        return ONE
    is_zero = equal(flatten([likelihood.outcome])[0], ZERO) if family.has_zero_mass else ZERO
    return apply("either", is_zero, _is_censored(likelihood))
