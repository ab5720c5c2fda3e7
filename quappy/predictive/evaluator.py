"""Evaluate a model's expressions for many draws, a block of rows at a time.

Arrays here broadcast to rows x draws: a column of data is (rows, 1), and a parameter is (draws,).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.builder import TermBuilder
from quappy.density.design import Dense, Design, Part, design_of
from quappy.density.form import Affine, split
from quappy.density.values import joined
from quappy.errors import DataError
from quappy.graph.node import ONE, ZERO, Node, variable
from quappy.language.leaves import Column, Element, Process, Product, Spline, readings
from quappy.language.spec import Density, Spec
from quappy.model import splines
from quappy.model.reader import Reader
from quappy.predictive.data_block import DataBlock
from quappy.predictive.noise import Noise
from quappy.predictive.sampling import Newcomers, population_of
from quappy.structures.records import Structure

_EMPTY = Design(None, [])
_KEPT_CELLS = 2**22  # New effects are kept up to 32 MB. Any more are drawn again, and come out the same.


class Fields(Protocol):
    """What a structure gives a block from all rows together."""

    def extends(self, leaf: Element | Product) -> bool:
        """Whether some row reads a field where it was not fitted."""

    def values(self, leaf: Element | Product, block: "Block") -> Array: ...

    def log_density(self, likelihood: Density, block: "Block") -> Array: ...

    def residuals(self, likelihood: Density, block: "Block") -> Array: ...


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
    new_effects: dict[tuple[Any, ...], Array] = field(default_factory=dict)
    """Draws for labels that were not fitted, since a later block may have the same."""

    def extends(self, leaf: Element | Product) -> bool:
        return self.fields is not None and self.fields.extends(leaf)

    @property
    def draws(self) -> int:
        return int(self.points.shape[1])

    def slices(self) -> list[slice]:
        return blocks(self.reader.table.size, 2 * BLOCK_CELLS // self.draws)

    def whole(self) -> "Block":
        return Block(self, slice(0, self.reader.table.size))


class Block(DataBlock):
    """Some rows, and every draw of the parameters."""

    def __init__(self, evaluator: Evaluator, rows: slice | Array) -> None:
        super().__init__(evaluator.reader, rows, evaluator.draws)
        self.evaluator = evaluator

    def take(self, rows: Array) -> "Block":
        part = Block(self.evaluator, self.numbers[rows])
        part.simulated = {name: values[rows] for name, values in self.simulated.items()}
        return part

    def rng(self, likelihood: Density) -> Any:
        """Each statement has its own stream, so a row's noise does not depend on which others its block needs."""
        assert self.evaluator.noise is not None
        statement = [each.span for each in self.evaluator.spec.likelihoods].index(likelihood.span)
        return self.evaluator.noise(int(self.numbers[0]), statement)

    def values(self, nodes: Sequence[Node]) -> list[Any]:
        form = split(tuple(nodes))
        predictors = [*map(self._affine, form.predictors)]
        inputs = [*map(self.known, form.inputs)]
        return [joined(root, predictors, inputs) for root in form.skeleton]

    def value(self, node: Node) -> Array:
        return np.broadcast_to(self.values([node])[0], self.shape)

    def log_density(self, density: Density) -> Array:
        """It is NaN or -inf where an argument is outside its domain."""
        if isinstance(density.family, Structure) and self.evaluator.fields:
            return self.evaluator.fields.log_density(density, self)
        form, kernel = TermBuilder().kernel(density)
        run = kernel.value(*map(self.known, form.inputs), 0.0, 0.0)
        return np.broadcast_to(run(*map(self._affine, form.predictors))[0], self.shape)

    def _affine(self, affine: Affine) -> Any:
        key = (affine, *self.simulated)
        if key not in self.evaluator.designs:
            self.evaluator.designs[key] = self._divided(affine)
        design, rest = self.evaluator.designs[key]
        terms = [self._part(part) for part in design.parts]
        for leaf, coefficient in rest.terms:
            value = self._parameter(leaf)
            terms.append(value if coefficient is ONE else value * self.known(coefficient))
        if rest.offset is not ZERO:
            terms.append(self.known(rest.offset))
        return sum(terms[1:], terms[0]) if terms else np.float64(0)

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
            if self.is_simulated(variable(leaf)):
                raise DataError("The input of a gp cannot be simulated.", remedy="Pass data that has it.")
            return self._affine(Affine(ZERO, ((leaf, ONE),)))
        weights = self.evaluator.points[self.reader.learned.layout[leaf.name].elements]
        if not (isinstance(spline := leaf.matrix, Spline) and self.is_simulated(spline.operand)):
            return self.reader.matrix(leaf)[self.rows] @ weights
        learned = self.reader.learned
        places = np.broadcast_to(self.known(spline.operand), self.shape)
        is_finite = np.isfinite(places)
        bases = (
            splines.basis(row, learned.frozen[spline], spline.degree, learned.facts.get("spline ends"))
            for row in np.where(is_finite, places, 0)
        )
        return np.where(is_finite, [np.vecdot(basis, weights.T) for basis in bases], np.nan)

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
        elements = np.broadcast_to(parameter.locate(self.positions(parameter.axes, leaf.keys)), self.shape)
        if elements.min() < 0:
            raise DataError(
                f"A simulated outcome has a label for which {leaf.name!r} has no element.",
                remedy="Put that column in the data.",
            )
        return np.take_along_axis(self.evaluator.points[parameter.elements], elements - parameter.start, axis=0)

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
        is_by_row = any(readings(nodes))
        _, examples, inverse = np.unique(self.numbers if is_by_row else codes, return_index=True, return_inverse=True)
        drawn, effects = self.evaluator.new_effects, []
        for row in examples:
            labels = [columns[k.name].label(self.numbers[row]) if isinstance(k, Column) else k for k in leaf.keys]
            if (effect := drawn.get((leaf, *labels))) is None:
                effect = newcomers.effect(leaf, labels, prior, [each[row] for each in arguments], components[row])
                if not is_by_row and len(drawn) * len(effect) < _KEPT_CELLS:
                    drawn[leaf, *labels] = effect
            effects.append(effect)
        return np.array(effects)[inverse]
