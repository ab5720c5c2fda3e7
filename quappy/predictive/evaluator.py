"""Evaluate a model's expressions for many draws, a block of rows at a time.

Arrays here broadcast to rows x draws: a column of data is (rows, 1), and a parameter is (draws,).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.data.labels import Labelled, Levels
from quappy.density.builder import TermBuilder
from quappy.density.form import Affine, split
from quappy.density.kernel import grouping_of, regroup
from quappy.errors import DataError, Span
from quappy.graph.node import ONE, ZERO, Node, evaluate, walk
from quappy.language.leaves import Category, Column, Element, Matches, Product, Spline, readings
from quappy.language.spec import Density, Spec, flatten
from quappy.model import splines
from quappy.model.reader import Reader
from quappy.model.validation import requirement
from quappy.predictive.sampling import Newcomers, population_of

_LINKS = ("exp", "expit", "ndtr", "inv_cloglog")
_TOTAL = ("leaf", "add", "negative", "multiply", "where")


@dataclass
class Evaluator:
    spec: Spec
    reader: Reader
    points: Array
    """Elements x draws."""
    newcomers: Newcomers | None = None

    @property
    def draws(self) -> int:
        return int(self.points.shape[1])

    def slices(self) -> list[slice]:
        return blocks(self.reader.table.size, 2 * BLOCK_CELLS // self.draws)

    def whole(self) -> "Block":
        return Block(self, slice(0, self.reader.table.size))


@lru_cache(maxsize=256)
def can_be_undefined(node: Node) -> bool:
    """Whether finite data can make it NaN or infinite, as in x^b or b/x. A linear model behind a link cannot."""
    parts = walk(node.args if node.op in _LINKS else [node], descend=lambda part: part.degree)
    return any(
        part.degree and part.op not in _TOTAL and not (part.op == "divide" and part.args[1].op == "constant")
        for part in parts
    )


class Block:
    def __init__(self, evaluator: Evaluator, rows: slice) -> None:
        self.evaluator, self.reader, self.rows = evaluator, evaluator.reader, rows
        self.shape = (rows.stop - rows.start, evaluator.draws)
        self.simulated: dict[str, Array] = {}
        """Outcomes that differ from draw to draw. Those with categories are held as positions."""

    def values(self, nodes: Sequence[Node]) -> list[Any]:
        form = split(tuple(nodes))
        slots = {"predictor": [*map(self._affine, form.predictors)], "input": [*map(self._known, form.inputs)]}
        return [evaluate(root, lambda slot: slots[slot[0]][slot[1]]) for root in form.skeleton]

    def value(self, node: Node) -> Array:
        return np.broadcast_to(self.values([node])[0], self.shape)

    def arguments(self, density: Density, positions: Sequence[int] | None = None) -> list[Any]:
        """The arguments' values. Any that leaves its domain on these rows is an error."""
        positions = range(len(density.arguments)) if positions is None else positions
        chosen = [density.arguments[position] for position in positions]
        values = regroup(self.values(flatten(chosen)), grouping_of(chosen))
        for position, nodes, value in zip(positions, chosen, values, strict=True):
            if position in density.risks or position in density.walls or self._follows_simulation(flatten([nodes])):
                self._check_domain(density, position, value)
                continue
            for node, each in zip(flatten([nodes]), value if isinstance(value, tuple) else [value], strict=True):
                self.check_defined(node, each, density.argument_spans[position])
        return values

    def check_defined(self, node: Node, values: Any, span: Span) -> None:
        if not (can_be_undefined(node) or self._is_simulated(node)) or np.isfinite(np.sum(values)):
            return
        values = np.broadcast_to(values, self.shape)
        # An overflow in some draws is what a vague prior says. An infinity in all is a division by 0.
        if (is_bad := np.isnan(values).any(axis=1) | np.isinf(values).all(axis=1)).any():
            raise DataError(
                f"This is undefined for some draws in {self._row_name(is_bad.argmax())}.",
                span,
                "Look for the log, root or power of a negative number, a division by 0, or an overflow.",
            )

    def _follows_simulation(self, nodes: Sequence[Node]) -> bool:
        """Whether a simulated outcome could take these out of their domain, with no link to keep them in."""
        return any(node.op not in _LINKS and self._is_simulated(node) for node in nodes)

    def _check_domain(self, density: Density, position: int, value: Any) -> None:
        if (valid := self._valid(density, position, value)).all():
            return
        row, draw = np.unravel_index(valid.argmin(), self.shape)
        shown = "is not" if isinstance(value, tuple) else f"is {np.broadcast_to(value, self.shape)[row, draw]:.4g}"
        argument = density.family.arguments[position]
        order = " and in rising order" * (argument.shape == "cutpoints")
        raise DataError(
            f"{requirement(density, argument)}{order}, but for some draws it {shown} in {self._row_name(row)}.",
            density.argument_spans[position],
            "Predict nearer the fitted data, or use a link that keeps it in range, such as log(...) or logit(...).",
        )

    def _row_name(self, row: Any) -> str:
        return self.reader.table.row_name(self.rows.start + int(row))

    def allows(self, density: Density) -> Array:
        """Whether each draw keeps every argument inside its domain on these rows."""
        allowed = np.ones(self.shape[1], bool)
        for position in density.risks:
            value = density.arguments[position]
            (values,) = regroup(self.values(flatten([value])), grouping_of([value]))
            allowed &= self._valid(density, position, values).all(axis=0)
        return allowed

    def _valid(self, density: Density, position: int, value: Any) -> Array:
        argument = density.family.arguments[position]
        values = np.stack(
            [np.broadcast_to(each, self.shape) for each in (value if isinstance(value, tuple) else [value])]
        )
        valid = argument.domain.contains(values).all(axis=0)
        return valid & (np.diff(values, axis=0) > 0).all(axis=0) if argument.shape == "cutpoints" else valid

    def log_density(self, density: Density) -> Array:
        if density.risks or density.walls or any(map(can_be_undefined, density.argument_nodes)):
            self.arguments(density)
        form, kernel = TermBuilder().kernel(density)
        run = kernel.value(*map(self._known, form.inputs), 0.0, 0.0)
        return np.broadcast_to(run(*map(self._affine, form.predictors))[0], self.shape)

    def _column(self, values: Any) -> Any:
        return values[self.rows, None] if np.ndim(values) else values

    def _is_simulated(self, node: Node) -> bool:
        return bool(self.simulated) and any(name in self.simulated for name, _ in readings([node]))

    def _known(self, node: Node) -> Any:
        return evaluate(node, self._leaf) if self._is_simulated(node) else self._column(self.reader.value(node))

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Column) and leaf.name in self.simulated:
            return self.reader.outcome_values(leaf.name, self.simulated[leaf.name])
        if isinstance(leaf, Matches | Category) and leaf.column in self.simulated:
            column = self._labels(leaf.column)
            return 1.0 * (
                column.codes == column.levels.position(leaf.label) if isinstance(leaf, Matches) else column.codes
            )
        return self._column(self.reader.leaf(leaf))

    def _labels(self, name: str) -> Labelled:
        if name not in self.simulated:
            column = self.reader.table.labels[name]
            return Labelled(column.codes[self.rows, None], column.levels)
        if (levels := self.reader.learned.categories.get(name)) is not None:
            return Labelled(self.simulated[name].astype(np.intp), levels)
        distinct, codes = np.unique(self.simulated[name], return_inverse=True)
        return Labelled(
            codes.reshape(self.shape), Levels(tuple(int(v) if v.is_integer() else str(v) for v in distinct.tolist()))
        )

    def _affine(self, affine: Affine) -> Any:
        points, terms = self.evaluator.points, []
        elements, coefficients = [], []
        for leaf, node in affine.terms:
            coefficient = self._known(node)
            if isinstance(leaf, Product):
                value = self._product(leaf)
            elif (position := self.reader.position(leaf)) is None:
                value = self._indexed(leaf)
            elif np.shape(coefficient)[1:] in ((), (1,)):
                elements.append(position)
                coefficients.append(coefficient)
                continue
            else:
                value = points[position]
            terms.append(value if node is ONE else value * coefficient)
        if elements:
            terms.append(np.hstack(np.broadcast_arrays(*coefficients)) @ points[elements])
        return sum(terms[1:], terms[0]) if affine.offset is ZERO else sum(terms, self._known(affine.offset))

    def _product(self, leaf: Product) -> Array:
        weights = self.evaluator.points[self.reader.learned.layout[leaf.name].elements]
        if not (isinstance(spline := leaf.matrix, Spline) and self._is_simulated(spline.operand)):
            return self.reader.matrix(leaf)[self.rows] @ weights
        places, knots = np.broadcast_to(self._known(spline.operand), self.shape), self.reader.learned.frozen[spline]
        is_finite = np.isfinite(places)
        values = [
            np.vecdot(splines.basis(row, knots, spline.degree), weights.T) for row in np.where(is_finite, places, 0)
        ]
        return np.where(is_finite, values, np.nan)

    def _indexed(self, leaf: Element) -> Array:
        if any(isinstance(key, Column) and key.name in self.simulated for key in leaf.keys):
            return self._indexed_by_simulation(leaf)
        gather = self.reader.gather(leaf)
        elements = gather.elements[gather.codes[self.rows]]
        values: Array = self.evaluator.points[elements]
        if elements.min() < 0:
            values[elements < 0] = self._unseen(leaf, elements < 0, gather.codes[self.rows])
        return values

    def _indexed_by_simulation(self, leaf: Element) -> Array:
        parameter, offsets = self.reader.learned.layout[leaf.name], np.zeros(self.shape, np.intp)
        for axis, key in zip(parameter.axes, leaf.keys, strict=True):
            column = (
                self._labels(key.name) if isinstance(key, Column) else Labelled(np.zeros(1, np.intp), Levels((key,)))
            )
            positions = axis.positions(column.levels)[column.codes]
            if positions.min() < 0:
                raise DataError(
                    f"A simulated outcome has a label for which {leaf.name!r} has no element.",
                    remedy="Put that column in the data.",
                )
            offsets = offsets * len(axis) + positions
        return np.take_along_axis(self.evaluator.points, parameter.start + offsets, axis=0)

    def _unseen(self, leaf: Element, is_unseen: Array, codes: Array) -> Array:
        newcomers, columns = self.evaluator.newcomers, self.reader.table.labels
        assert newcomers is not None
        prior, nodes = population_of(leaf, self.evaluator.spec)
        arguments = [np.broadcast_to(value, self.shape) for value in self.values(nodes)]
        # A prior that reads a column can differ between the rows of one label.
        is_shared = not any(readings(nodes))
        effects, values = dict[int, Array](), []
        for row in np.flatnonzero(is_unseen):
            if not (is_shared and codes[row] in effects):
                labels = [
                    columns[k.name].label(self.rows.start + row) if isinstance(k, Column) else k for k in leaf.keys
                ]
                effects[codes[row]] = newcomers.effect(leaf, labels, prior, [each[row] for each in arguments])
            values.append(effects[codes[row]])
        return np.array(values)
