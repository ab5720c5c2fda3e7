"""The values of the fitted rows' gaps, draw by draw.

An amount is an element of the draw. A gap that was summed out is drawn from its posterior given the draw. The
noise for that is a hash of the draw itself, so every call sees the same value without any being stored.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pandas.util import hash_array

from quappy.arrays import Array
from quappy.graph.node import Node, variable
from quappy.language.imputable import Unknown
from quappy.language.leaves import parameters_in, readings
from quappy.model.model import Model
from quappy.model.summed_gaps import SummedRows
from quappy.predictive.evaluator import Block, Evaluator


def unknowns_read(model: Model, nodes: Iterable[Node]) -> list[Unknown]:
    """The imputed columns that these read."""
    columns = {name for name, _ in readings(nodes)} if model.unknowns else ()
    return [each for each in model.unknowns if each.column in columns and each.treatment != "left out"]


def nodes_behind(model: Model, unknowns: Sequence[Unknown]) -> list[Node]:
    """The expressions of parameters that decide their values."""
    nodes = [variable(each.element) for each in unknowns if each.treatment == "estimated"]
    sums = (rows for rows in model.summed if not set(rows.unknowns).isdisjoint(unknowns))
    return nodes + [node for rows in sums for node in rows.log_joints]


@dataclass(frozen=True)
class ImputedValues:
    model: Model
    unknowns: Sequence[Unknown]
    points: Array

    @cached_property
    def at_gaps(self) -> Mapping[str, Array]:
        """For each column, gaps x draws. A category is its position."""
        return {each.column: gap_values(self.model, each, self.points) for each in self.unknowns}

    def block(self, evaluator: Evaluator, rows: slice | Array) -> Block:
        """A block of fitted rows, in which the gaps differ from draw to draw."""
        block = Block(evaluator, rows)
        for unknown in self.unknowns:
            codes = block.reader.table.labels[unknown.key].codes[rows]
            block.simulated[unknown.column] = with_gaps_filled(
                block, unknown, self.at_gaps[unknown.column][codes[codes >= 0]]
            )
        return block


def with_gaps_filled(block: Block, unknown: Unknown, at_gaps: Array) -> Array:
    """Rows x draws of the column, as `Block.simulated` holds it."""
    table = block.reader.table
    categories = block.reader.learned.categories.get(unknown.column)
    if categories is None:
        observed = table.numbers[unknown.column][block.rows]
    else:
        column = table.labels[unknown.column]
        observed = categories.positions(column.levels)[column.codes[block.rows]].astype(float)
    values = np.repeat(observed[:, None], block.shape[1], axis=1)
    values[table.labels[unknown.key].codes[block.rows] >= 0] = at_gaps
    return values


def gap_values(model: Model, unknown: Unknown, points: Array) -> Array:
    if unknown.treatment == "estimated":
        parameter = model.layout[unknown.name]
        return points[parameter.start : parameter.start + parameter.size]
    key = model.table.labels[unknown.key]
    values = np.empty((len(key.levels), points.shape[1]))
    for rows in (each for each in model.summed if unknown in each.unknowns):
        values[key.codes[rows.positions]] = rows.cases[_drawn_cases(model, rows, points), rows.unknowns.index(unknown)]
    return values


def _drawn_cases(model: Model, rows: SummedRows, points: Array) -> Array:
    """Rows x draws: which way each row is filled."""
    evaluator = Evaluator(model.spec, rows.reader, points)
    keys = _keys(model, rows.log_joints, points)
    cases = np.empty((len(rows.positions), evaluator.draws), np.intp)
    for some in evaluator.slices():
        block = Block(evaluator, some)
        log_joints = np.array([np.broadcast_to(each, block.shape) for each in block.values(rows.log_joints)])
        log_joints = np.fmax(log_joints, -np.inf)
        cumulative = np.exp(log_joints - log_joints.max(axis=0)).cumsum(axis=0)
        bits = hash_array((hash_array(rows.positions[some])[:, None] ^ keys).ravel())
        uniform = bits.reshape(block.shape) / 2.0**64
        cases[some] = (cumulative[:-1] <= uniform * cumulative[-1]).sum(axis=0)
    return cases


def _keys(model: Model, nodes: Sequence[Node], points: Array) -> Array:
    """A number for each draw, from the bits of an element of each parameter in `nodes`."""
    keys = np.zeros(points.shape[1], np.uint64)
    for leaf in parameters_in(nodes):
        first = model.layout[leaf.name].select(getattr(leaf, "keys", ())).flat[0]
        keys = hash_array(keys ^ hash_array(points[first]))
    return keys
