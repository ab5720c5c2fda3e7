"""The expected outcome, averaged over the rows of each label."""

import numpy as np

from quappy.arrays import Array, Seed
from quappy.predictive.evaluator import Block
from quappy.predictive.forecast import Forecast
from quappy.predictive.likelihoods import Piece, weight_of
from quappy.predictive.noise import Noise
from quappy.predictive.observations import by_row
from quappy.predictive.outcomes import Outcome, columns_in
from quappy.predictive.prepared_rows import prepare_rows
from quappy.predictive.rows import Rows


def row_weights(outcome: Outcome, rows: Rows) -> Array:
    """How many times each row counts in an average: as in the model, if the rows have its weights, or else once."""
    pieces = [Piece([weight_of(each)], each.condition) for each in outcome.likelihoods]
    columns = columns_in(node for piece in pieces for node in piece.all_nodes)
    if not any(each.family.is_weighted for each in outcome.likelihoods) or not all(map(rows.has, columns)):
        return np.ones(1)
    prepared = prepare_rows(rows, pieces, can_simulate=False)
    for likelihood in outcome.likelihoods:
        if likelihood.family.is_weighted:
            prepared.check_arguments(likelihood, [len(likelihood.arguments) - 1])
    return np.nan_to_num(by_row(outcome, prepared.reader, weight_of))


def averaged(forecast: Forecast, codes: Array, weights: Array, points: Array, seed: Seed, noise: Noise) -> Array:
    """Labels x draws."""
    totals, counts = sums_by_label(forecast, codes, weights, points, seed, noise)
    return totals / counts


def sums_by_label(
    forecast: Forecast, codes: Array, weights: Array, points: Array, seed: Seed, noise: Noise
) -> tuple[Array, Array]:
    """Of the expected outcome, and of the weights, without the rows that no likelihood covers.

    `codes` and `weights` broadcast to the rows.
    """
    from scipy import sparse

    prepared = forecast.prepared
    kept = slice(None) if prepared.is_complete is None else prepared.is_complete
    labels = int(codes.max()) + 1
    codes, weights = (np.broadcast_to(each, len(prepared.index))[kept] for each in (codes, weights))
    has_conditions = any(law.condition is not None for law in forecast.outcome.likelihoods)

    def sums(block: Block) -> tuple[Array, Array, Array]:
        present, places = np.unique(codes[block.rows], return_inverse=True)
        adding = sparse.csc_array((weights[block.rows], places, np.arange(len(places) + 1)), copy=True)
        adding.eliminate_zeros()
        values = np.broadcast_to(forecast.expected(block), block.shape)
        if not has_conditions:
            return present, adding @ values, adding.sum(axis=1)[:, None]
        is_covered = ~np.isnan(values)
        return present, adding @ np.where(is_covered, values, 0), adding @ is_covered

    totals = np.zeros((labels, points.shape[1]))
    counts = np.zeros((labels, points.shape[1] if has_conditions else 1))
    for present, total, count in prepared.run(sums, points, seed, noise):
        totals[present] += total
        counts[present] += count
    return totals, counts
