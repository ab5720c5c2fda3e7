"""Evaluate a model's expressions for many draws, a block of rows at a time.

Arrays here broadcast to rows x draws: a column of data is (rows, 1), and a parameter is (draws,).
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.compiler.design import coefficient_of
from quappy.compiler.form import Affine, split
from quappy.compiler.kernel import grouping_of, regroup
from quappy.compiler.terms import TermBuilder
from quappy.data.labels import Labelled, Levels
from quappy.errors import DataError
from quappy.graph.node import ONE, ZERO, Node, evaluate
from quappy.language.leaves import Category, Column, Element, Matches, Product, Spline, readings, reindexed
from quappy.language.spec import Density, Spec, flatten
from quappy.model.reader import Reader
from quappy.model.validation import requirement

_TINY, _HUGE = 1e-300, 1e300


@dataclass
class Scorer:
    spec: Spec
    reader: Reader
    points: Array
    """Elements x draws."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """What to do with the labels of each column that were not fitted: "new" or "average"."""
    entropy: int = 0
    """Fixes the effects that are drawn for new labels."""
    coefficients: dict[Node, Any] = field(default_factory=dict)

    @property
    def draws(self) -> int:
        return int(self.points.shape[1])

    def slices(self) -> list[slice]:
        return blocks(self.reader.table.size, 2 * BLOCK_CELLS // self.draws)

    def whole(self) -> "Block":
        return Block(self, slice(0, self.reader.table.size))


def population_of(leaf: Element, spec: Spec) -> tuple[Density, list[Node]]:
    """The prior that an unseen label's element would have, and its arguments on the rows that use `leaf`."""
    general = [prior for prior in spec.priors if leaf.name in prior.names and Column in map(type, prior.keys)]
    if not general or general[0].family.sample is None:
        raise DataError(
            f"{leaf.name!r} has no proper prior for a label that was not fitted.", remedy="Give all its elements one."
        )
    prior = max(general, key=lambda prior: sum(isinstance(key, Column) for key in prior.keys))
    return prior, reindexed(prior.argument_nodes, dict(zip(prior.keys, leaf.keys, strict=True)))


class Block:
    def __init__(self, scorer: Scorer, rows: slice) -> None:
        self.scorer, self.reader, self.rows = scorer, scorer.reader, rows
        self.shape = (rows.stop - rows.start, scorer.draws)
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
        for position, value in zip(positions, values, strict=True):
            if (position in density.risks or position in density.walls or self.simulated) and not (
                valid := self._valid(density, position, value)
            ).all():
                row, draw = np.unravel_index(valid.argmin(), self.shape)
                argument = density.family.arguments[position]
                shown = (
                    "is not" if isinstance(value, tuple) else f"is {np.broadcast_to(value, self.shape)[row, draw]:.4g}"
                )
                raise DataError(
                    f"{requirement(density, argument)}, "
                    f"but for some draws it {shown} in {self.reader.table.row_name(self.rows.start + row)}.",
                    density.argument_spans[position],
                    "Predict nearer the fitted data, or use a link that keeps it in range, "
                    "such as log(...) or logit(...).",
                )
        return values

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
        if density.risks or density.walls:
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

    def _coefficient(self, node: Node) -> Any:
        if self._is_simulated(node):
            return self._known(node)
        if node not in self.scorer.coefficients:
            self.scorer.coefficients[node] = coefficient_of(node, self.reader)
        return self._column(self.scorer.coefficients[node])

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Column) and leaf.name in self.simulated:
            return self.reader.outcome_values(leaf.name, self.simulated[leaf.name])
        if isinstance(leaf, Matches | Category) and leaf.column in self.simulated:
            column = self._labels(leaf.column)
            return 1.0 * (
                column.codes == column.levels.position(leaf.label) if isinstance(leaf, Matches) else column.codes
            )
        return self._column(self.reader.leaf(leaf))

    def observed(self, name: str) -> Any:
        """An outcome that the data holds, in the form of a simulated one."""
        if name in self.reader.learned.categories and name in self.reader.table.labels:
            return self._column(self.reader.leaf(Category(name)))
        if name in self.reader.table.numbers:
            levels, values = self.reader.learned.categories.get(name), self.reader.table.numbers[name]
            return self._column(values if levels is None else np.searchsorted(np.array(levels.labels, float), values))
        column = self.reader.table.labels[name]
        return self._column(np.array(column.levels.labels, float)[column.codes])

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
        points, terms = self.scorer.points, []
        elements, coefficients = [], []
        for leaf, node in affine.terms:
            coefficient = self._coefficient(node)
            if isinstance(leaf, Product):
                if isinstance(leaf.matrix, Spline) and self._is_simulated(leaf.matrix.operand):
                    raise DataError(
                        "A spline cannot be built on a simulated outcome.", remedy="Put that column in the data."
                    )
                value = self.reader.matrix(leaf)[self.rows] @ points[self.reader.learned.layout[leaf.name].elements]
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

    def _indexed(self, leaf: Element) -> Array:
        if any(isinstance(key, Column) and key.name in self.simulated for key in leaf.keys):
            return self._indexed_by_simulation(leaf)
        gather = self.reader.gather(leaf)
        elements = gather.elements[gather.codes[self.rows]]
        values: Array = self.scorer.points[elements]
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
        return np.take_along_axis(self.scorer.points, parameter.start + offsets, axis=0)

    def _unseen(self, leaf: Element, is_unseen: Array, codes: Array) -> Array:
        """Effects for labels that were not fitted. A label's draws depend on the label, and not on its neighbours."""
        prior, nodes = population_of(leaf, self.scorer.spec)
        family, columns = prior.family, [key.name for key in leaf.keys if isinstance(key, Column)]
        flat = [np.broadcast_to(value, self.shape)[is_unseen] for value in self.values(nodes)]
        grouping = grouping_of(prior.arguments)

        def own(values: Any) -> Any:
            return values[prior.names.index(leaf.name)] if isinstance(values, tuple) else values

        centre = family.centre or family.mean
        assert centre is not None
        assert family.sample is not None
        values = np.array(np.broadcast_to(own(centre(*regroup(flat, grouping))), flat[0].shape))
        axes = [
            axis
            for axis, key in zip(self.reader.learned.layout[leaf.name].axes, leaf.keys, strict=True)
            if isinstance(key, Column)
        ]
        rows, codes = self.rows.start + np.flatnonzero(is_unseen), codes[is_unseen]
        for first in np.unique(codes, return_index=True)[1]:
            labels = [self.reader.table.labels[column].label(rows[first]) for column in columns]
            if any(
                self.scorer.groups.get(c) == "new" and axis.position(label) < 0
                for c, axis, label in zip(columns, axes, labels, strict=True)
            ):
                rng = np.random.default_rng(
                    [self.scorer.entropy, *(zlib.crc32(str(word).encode()) for word in (prior.names[0], *labels))]
                )
                same = codes == codes[first]
                values[same] = own(
                    family.sample(rng, self.shape[1], *regroup([each[first] for each in flat], grouping))
                )
        return values


def sample_from(density: Density, rng: Any, size: tuple[int, ...], arguments: Sequence[Any]) -> list[Array]:
    """One array for each component of the outcome."""
    family = density.family
    if family.sample is None:
        raise DataError(
            f"{density.names[0]!r} is flat(), which cannot be drawn from.",
            density.span,
            "Give it a proper distribution.",
        )
    # Behind a link, a vague prior can round an argument to the very edge of an open domain.
    inside = [
        np.clip(value, a.domain.lower + _TINY, min(a.domain.upper - 1e-16, _HUGE))
        if a.shape == "scalar" and a.domain.is_bounded and not a.domain.closed
        else value
        for a, value in zip(family.arguments, arguments, strict=True)
    ]
    drawn = family.sample(rng, size, *inside)
    return [np.asarray(each, float) for each in (drawn if isinstance(drawn, tuple) else [drawn])]
