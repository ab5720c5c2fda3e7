"""Under the prior, an imputed amount is a draw from its column's own likelihood."""

import numpy as np

from quappy.arrays import Array
from quappy.graph.node import given
from quappy.language.leaves import Column
from quappy.model.imputed_columns import is_gap
from quappy.model.model import Model
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.fields_on_rows import FieldsOnRows
from quappy.predictive.imputed_values import with_gaps_filled
from quappy.predictive.likelihoods import Piece, simulate
from quappy.predictive.mediation import plan
from quappy.predictive.rows import fitted_rows


def draw_gaps(model: Model, points: Array, rng: np.random.Generator) -> None:
    """Fill in the imputed elements of `points`, elements x draws, given the others."""
    unknowns = {each.column: each for each in model.unknowns if each.treatment != "left out"}
    estimated = [each for each in unknowns.values() if each.treatment == "estimated"]
    if not estimated:
        return
    table = fitted_rows(model)
    table = table.take(np.flatnonzero(np.any([is_gap(each, table) for each in estimated], axis=0)))
    # The components of one outcome are drawn together, with gaps or without.
    together = {name for each in unknowns.values() for likelihood in each.likelihoods for name in likelihood.names}
    wanted = Piece([given(Column(each.column)) for each in estimated])
    mediators, _ = plan(model, [wanted], lambda column: column not in {*together, *unknowns}, (), {})
    evaluator = Evaluator(model.spec, model.reader(table), points, noise=lambda row, statement: rng)
    FieldsOnRows(model, evaluator, None, [], {}, 0, is_joint=True)
    for rows in evaluator.slices():
        block = Block(evaluator, rows)
        for mediator in mediators:
            settled = dict(block.simulated)
            block.simulated |= simulate(mediator.outcome.likelihoods, block)
            drawn = block.simulated | {column: block.value(node) for column, node in mediator.solved.items()}
            for unknown in (unknowns[column] for column in mediator.outcome.own_columns if column in unknowns):
                codes = table.labels[unknown.key].codes[rows]
                at_gaps = drawn[unknown.column][codes >= 0]
                settled[unknown.column] = with_gaps_filled(block, unknown, at_gaps)
                if unknown.treatment == "estimated":
                    points[model.layout[unknown.name].start + codes[codes >= 0]] = at_gaps
            block.simulated = settled
