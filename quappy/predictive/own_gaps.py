"""A row's likelihood with its own gaps summed out, where they have finitely many values.

A drawn value has seen the row's outcome, and the values that the outcome rules out are never drawn. So reweighting the
draws would flatter the row, and no diagnostic would tell. With v the ways to fill the row,

    p(yᵢ | y₋ᵢ, θ) = Σ p(v, yᵢ, the row's other outcomes | θ) / Σ p(v, the row's other outcomes | θ)
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.imputed_values import ImputedValues
from quappy.predictive.observations import Observations, fitted_observations, without_nan


def with_gaps_summed(observations: Observations, points: Array) -> Iterator[tuple[Array, Array]]:
    """Some rows at a time, with log p(yᵢ | y₋ᵢ, θ) as rows x draws."""
    if not observations.has_summed_gaps.any():
        return
    model = observations.prepared.model
    scored = {outcome.names for outcome in observations.outcomes}
    others = [each for each in fitted_observations(model) if each.outcomes[0].names not in scored]
    others = [each for each in others if each.has_summed_gaps.any()]
    imputed = ImputedValues(model, [each for each in model.unknowns if each.treatment != "left out"], points)
    of_table = Evaluator(model.spec, observations.prepared.reader, points)
    for summed in (each for each in model.summed if observations.has_summed_gaps[each.positions[0]]):
        of_gaps = Evaluator(model.spec, summed.reader, points)
        for some in of_gaps.slices():
            rows = summed.positions[some]
            block = imputed.block(of_table, rows)
            weights = observations.weights[rows, None]
            share = np.minimum(weights, 1)
            wholes, rests = [], []
            for case, log_prior in zip(summed.cases, Block(of_gaps, some).values(summed.log_priors), strict=True):
                for unknown, value in zip(summed.unknowns, case, strict=True):
                    block.simulated[unknown.column] = np.full(block.shape, value)
                own = without_nan(observations.log_density(block, is_checked=False))
                rest = log_prior + sum(each.counted(each.log_density(block, is_checked=False), rows) for each in others)
                rests.append(without_nan(rest + np.where(weights > 1, (weights - 1) * own, 0)))
                wholes.append(rests[-1] + share * own)
            values = (special.logsumexp(wholes, axis=0) - special.logsumexp(rests, axis=0)) / share
            if (counts := weights[:, 0] > 0).any():
                yield rows[counts], values[counts]
