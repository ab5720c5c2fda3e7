"""Evaluate a model's expressions for many draws, a block of rows at a time.

Arrays here broadcast to rows x draws: a column of data is (rows, 1), and a parameter is (draws,).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.data.labels import Labelled, Levels
from quappy.density.builder import TermBuilder
from quappy.density.design import Dense, Design, Part, design_of
from quappy.density.form import Affine, split
from quappy.density.kernel import grouping_of, regroup
from quappy.density.values import joined
from quappy.errors import DataError, Span
from quappy.graph.node import ONE, ZERO, Node, evaluate, given, variable, walk
from quappy.language.leaves import Category, Column, Element, Key, Lookup, Matches, Process, Product, Spline, readings
from quappy.language.spec import Density, Spec, flatten
from quappy.model import splines
from quappy.model.reader import Reader
from quappy.model.validation import requirement
from quappy.predictive.equation_failures import check_solved
from quappy.predictive.noise import Noise
from quappy.predictive.sampling import Newcomers, population_of
from quappy.structures.records import Structure

_LINKS = ("exp", "expit", "ndtr", "inv_cloglog")
_TOTAL = ("leaf", "add", "negative", "multiply", "where")
_EMPTY = Design(None, [])


class Fields(Protocol):
    """What a structure gives a block from all rows together."""

    def extends(self, leaf: Element | Product) -> bool:
        """Whether some row reads a field where it was not fitted."""

    def values(self, leaf: Element | Product, block: "Block") -> Array: ...

    def log_density(self, likelihood: Density, block: "Block") -> Array: ...

    def simulate(self, likelihood: Density, block: "Block") -> Array: ...


@dataclass
class Evaluator:
    spec: Spec
    reader: Reader
    points: Array
    """Elements x draws."""
    newcomers: Newcomers | None = None
    noise: Noise | None = None
    designs: dict[tuple[Any, ...], tuple[Design, Affine]] = field(default_factory=dict)
    """For each predictor, the part that data alone decides, and the rest."""
    fields: Fields | None = None

    def extends(self, leaf: Element | Product) -> bool:
        return self.fields is not None and self.fields.extends(leaf)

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
    def __init__(self, evaluator: Evaluator, rows: slice | Array) -> None:
        self.evaluator = evaluator
        self.reader = evaluator.reader
        self.rows = rows
        self.numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        """Where each row is in the table."""
        self.shape = (len(self.numbers), evaluator.draws)
        self.simulated: dict[str, Array] = {}
        """Outcomes that differ from draw to draw. Those with categories are held as positions."""

    def take(self, rows: Array) -> "Block":
        part = Block(self.evaluator, self.numbers[rows])
        part.simulated = {name: values[rows] for name, values in self.simulated.items()}
        return part

    def rows_where(self, condition: Node | None) -> Array:
        """Those on which a condition holds in some draw."""
        holds = True if condition is None else np.atleast_2d(self._known(condition)).any(axis=1)
        return np.flatnonzero(np.broadcast_to(holds, self.shape[0]))

    def rng(self, likelihood: Density) -> Any:
        """Each statement has its own stream, so a row's noise does not depend on which others its block needs."""
        assert self.evaluator.noise is not None
        statement = [each.span for each in self.evaluator.spec.likelihoods].index(likelihood.span)
        return self.evaluator.noise(int(self.numbers[0]), statement)

    def values(self, nodes: Sequence[Node]) -> list[Any]:
        form = split(tuple(nodes))
        predictors = [*map(self._affine, form.predictors)]
        inputs = [*map(self._known, form.inputs)]
        return [joined(root, predictors, inputs) for root in form.skeleton]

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
            check_solved([node], self.value, self._row_name, span)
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
        check_solved(
            flatten([density.arguments[position]]), self.value, self._row_name, density.argument_spans[position]
        )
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
        return self.reader.table.row_name(int(self.numbers[row]))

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

    def log_density(self, density: Density, *, is_checked: bool = True) -> Array:
        if isinstance(density.family, Structure) and self.evaluator.fields:
            return self.evaluator.fields.log_density(density, self)
        if is_checked and (density.risks or density.walls or any(map(can_be_undefined, density.argument_nodes))):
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
        if isinstance(leaf, Lookup) and self._is_simulated(given(leaf)):
            tabulated = self.reader.learned.lookups[leaf.source]
            return tabulated.at(self._positions(tabulated.axes, leaf.keys))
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
        key = (affine, *self.simulated)
        if key not in self.evaluator.designs:
            self.evaluator.designs[key] = self._divided(affine)
        design, rest = self.evaluator.designs[key]
        terms = [self._part(part) for part in design.parts]
        for leaf, coefficient in rest.terms:
            value = self._parameter(leaf)
            terms.append(value if coefficient is ONE else value * self._known(coefficient))
        if rest.offset is not ZERO:
            terms.append(self._known(rest.offset))
        return sum(terms[1:], terms[0])

    def _divided(self, affine: Affine) -> tuple[Design, Affine]:
        """The terms that the fit's own design can hold, and those that follow a simulation or a new label."""
        varying = {*self.simulated, *(self.evaluator.newcomers.choices if self.evaluator.newcomers else ())}
        fixed, rest = list[Any](), list[Any]()
        for leaf, coefficient in affine.terms:
            is_varying = varying and any(name in varying for name, _ in readings([variable(leaf), coefficient]))
            may_be_unseen = leaf.name in self.reader.learned.layout.cells or self.evaluator.extends(leaf)
            (rest if is_varying or may_be_unseen else fixed).append((leaf, coefficient))
        design = design_of(Affine(ZERO, tuple(fixed)), self.reader, self.reader.table.size) if fixed else _EMPTY
        return design, Affine(affine.offset, tuple(rest))

    def _part(self, part: Part) -> Array:
        """As `Part.push`, with the draws last, and reading only the elements that these rows use."""
        points, part = self.evaluator.points, part.take(self.rows, self.shape[0])
        if isinstance(part, Dense):
            return (part.matrix.T if part.shared is None else part.shared) @ points[part.elements]
        values = points[part.elements[part.codes]]
        return values if part.coefficient is None else values * part.coefficient[..., None]

    def _parameter(self, leaf: Element | Product) -> Array:
        if self.evaluator.fields and self.evaluator.extends(leaf):
            return self.evaluator.fields.values(leaf, self)
        if isinstance(leaf, Product):
            return self._product(leaf)
        position = self.reader.position(leaf)
        return self._indexed(leaf) if position is None else self.evaluator.points[position]

    def _product(self, leaf: Product) -> Array:
        if isinstance(leaf.matrix, Process):
            if self._is_simulated(variable(leaf)):
                raise DataError("The input of a gp cannot be simulated.", remedy="Pass data that has it.")
            return self._affine(Affine(ZERO, ((leaf, ONE),)))
        weights = self.evaluator.points[self.reader.learned.layout[leaf.name].elements]
        if not (isinstance(spline := leaf.matrix, Spline) and self._is_simulated(spline.operand)):
            return self.reader.matrix(leaf)[self.rows] @ weights
        places, knots = np.broadcast_to(self._known(spline.operand), self.shape), self.reader.learned.frozen[spline]
        is_finite = np.isfinite(places)
        values = [
            np.vecdot(splines.basis(row, knots, spline.degree, self.reader.learned.facts.get("spline ends")), weights.T)
            for row in np.where(is_finite, places, 0)
        ]
        return np.where(is_finite, values, np.nan)

    def _indexed(self, leaf: Element) -> Array:
        if any(isinstance(key, Column) and key.name in self.simulated for key in leaf.keys):
            return self._indexed_by_simulation(leaf)
        gather, newcomers = self.reader.gather(leaf), self.evaluator.newcomers
        codes = gather.codes[self.rows]
        elements = gather.elements[codes]
        is_unseen = (elements < 0) | (newcomers is not None and newcomers.replaces_fitted(leaf))
        if not is_unseen.any():
            return self.evaluator.points[elements]
        values = np.empty(self.shape)
        values[~is_unseen] = self.evaluator.points[elements[~is_unseen]]
        values[is_unseen] = self.take(np.flatnonzero(is_unseen))._unseen(leaf, codes[is_unseen])
        return values

    def _indexed_by_simulation(self, leaf: Element) -> Array:
        parameter = self.reader.learned.layout[leaf.name]
        elements = np.broadcast_to(parameter.locate(self._positions(parameter.axes, leaf.keys)), self.shape)
        if elements.min() < 0:
            raise DataError(
                f"A simulated outcome has a label for which {leaf.name!r} has no element.",
                remedy="Put that column in the data.",
            )
        return np.take_along_axis(self.evaluator.points[parameter.elements], elements - parameter.start, axis=0)

    def _positions(self, axes: Sequence[Levels], keys: Sequence[Key]) -> list[Any]:
        columns = [
            self._labels(key.name) if isinstance(key, Column) else Labelled(np.zeros(1, np.intp), Levels((key,)))
            for key in keys
        ]
        return [axis.positions(column.levels)[column.codes] for axis, column in zip(axes, columns, strict=True)]

    def _unseen(self, leaf: Element, codes: Array) -> Array:
        """Effects from the population, for rows that all need one."""
        newcomers, columns = self.evaluator.newcomers, self.reader.table.labels
        assert newcomers is not None
        prior, nodes = population_of(leaf, self.evaluator.spec)
        arguments = [np.broadcast_to(value, self.shape) for value in self.values(nodes)]
        components = newcomers.components(leaf, prior, self.reader, self.numbers)
        if not newcomers.draws_any(leaf) and not components.any():
            return newcomers.average(leaf, prior, arguments, 0)
        # A prior that reads a column can differ between the rows of one label.
        kinds = self.numbers if any(readings(nodes)) else codes
        _, examples, inverse = np.unique(kinds, return_index=True, return_inverse=True)
        effects = []
        for row in examples:
            labels = [columns[k.name].label(self.numbers[row]) if isinstance(k, Column) else k for k in leaf.keys]
            effects.append(newcomers.effect(leaf, labels, prior, [each[row] for each in arguments], components[row]))
        return np.array(effects)[inverse]
