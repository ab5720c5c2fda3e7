"""A field on the rows of a prediction: its fitted elements, and draws from its conditional distribution elsewhere."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.data.labels import Labelled, Levels
from quappy.errors import DataError
from quappy.graph.node import variable
from quappy.language.leaves import Column, Element, Product, readings
from quappy.language.spec import Density
from quappy.model.field_points import inputs_of, stencil_of
from quappy.model.model import Model
from quappy.options import check_output
from quappy.predictive.evaluator import Block, Evaluator
from quappy.predictive.sampling import population_of
from quappy.structures.covariance import Covariance
from quappy.structures.field import Field
from quappy.structures.intrinsic import Map
from quappy.structures.process import conditional_process
from quappy.structures.records import Structure

_FITTED, _AVERAGE = -1, -2


@dataclass(frozen=True)
class FieldRows:
    """Row i is ``drawn[codes[i]]``, or if that code is negative, a weighted sum of fitted elements."""

    elements: Array
    weights: Array | None
    codes: Array
    drawn: Array

    def at(self, rows: Array, points: Array) -> Array:
        codes = self.codes[rows]
        values = np.empty((len(rows), points.shape[1]))
        values[codes >= 0] = self.drawn[codes[codes >= 0]]
        if len(fitted := rows[codes < 0]):
            parts = [points[elements] for elements in self.elements[:, fitted]]
            weights = np.ones((1, 1)) if self.weights is None else self.weights[:, fitted]
            values[codes < 0] = sum(part * weight[:, None] for part, weight in zip(parts, weights, strict=True))
        return values


@dataclass(frozen=True)
class Extension:
    """Extends one field to the rows. Several `leaves` may read it, as s[t] and s[before] do, and they share a path."""

    model: Model
    evaluator: Evaluator
    name: str
    groups: Mapping[str, str]
    entropy: int
    is_joint: bool

    def rows(self, leaves: Sequence[Element | Product]) -> dict[Element | Product, FieldRows]:
        """Nothing, if fitted elements serve every row."""
        if isinstance(leaves[0], Product) and self._structure.name == "gp":
            return self._of_process(leaves[0])
        table = self.evaluator.reader.table
        indexed = [
            leaf
            for leaf in leaves
            if isinstance(leaf, Element) and all(column in table for column, _ in readings([variable(leaf)]))
        ]
        return self._of_labels(indexed) if indexed else {}

    @property
    def _prior(self) -> Density:
        return next(prior for prior in self.model.spec.priors if self.name in prior.names)

    @property
    def _structure(self) -> Structure:
        assert isinstance(self._prior.family, Structure)
        return self._prior.family

    def _fitted_arguments(self, positions: Array) -> list[Any]:
        prior = next(prior for prior in self.model.priors if prior.density is self._prior)
        evaluator = Evaluator(self.model.spec, prior.reader, self.evaluator.points)
        return Block(evaluator, positions).values(self._prior.argument_nodes)

    def _known(self, positions: Array) -> Array:
        values = self.evaluator.points[self.model.layout[self.name].start + positions]
        return values if self._structure.formula is None else values - self._fitted_arguments(positions)[0]

    def _generator(self, *words: Any) -> np.random.Generator:
        digest = hashlib.sha256(ascii([self.name, *words]).encode()).digest()
        return np.random.default_rng([self.entropy, int.from_bytes(digest[:8])])

    def _noise(self, sites: Array, *words: Any) -> Array:
        """Each site has its own stream, so that calls line up. Values that need not be joint share one."""
        draws = self.evaluator.draws
        check_output(draws, len(sites), "Predict fewer new points at a time, or use fewer draws.")
        if not self.is_joint:
            return np.broadcast_to(self._generator(*words).standard_normal(draws), (len(sites), draws))
        return np.array([self._generator(*words, site).standard_normal(draws) for site in sites.tolist()])

    def _checked(self, values: Array) -> Array:
        if np.isnan(values).any():
            raise DataError(
                f"For some draws, the covariance of {self.name!r} is not positive definite with these new points.",
                self._prior.span,
                "If one of them is like another in every way, add a little to the diagonal.",
            )
        return values

    def _of_process(self, leaf: Product) -> dict[Element | Product, FieldRows]:
        reader = self.evaluator.reader
        if absent := [column for column, _ in readings([variable(leaf)]) if column not in reader.table]:
            raise DataError(
                f"The input {absent[0]!r} of a gp cannot be simulated.", self._prior.span, "Pass data that has it."
            )
        stencil = stencil_of(leaf, reader)
        if stencil.is_covered.all():
            return {}
        inputs = inputs_of(leaf, reader)
        is_new = ~stencil.is_covered & np.isfinite(inputs).all(axis=1)
        sites, inverse = np.unique(inputs[is_new], axis=0, return_inverse=True)
        drawn = np.empty((0, self.evaluator.draws))
        if len(sites):
            drawn = conditional_process(
                self.model.learned.fields[self.name].field,
                self._structure.kernel,
                sites,
                self._known,
                self._fitted_arguments(np.zeros(1, np.intp)),
                self._noise,
                is_joint=self.is_joint,
            )
        codes = np.where(stencil.is_covered, _FITTED, len(sites))
        codes[is_new] = inverse.ravel()
        # A row with no input has no value.
        drawn = np.vstack([self._checked(drawn), np.full(self.evaluator.draws, np.nan)])
        return {leaf: FieldRows(self.model.layout[self.name].start + stencil.codes, stencil.weights, codes, drawn)}

    def _of_labels(self, leaves: Sequence[Element]) -> dict[Element | Product, FieldRows]:
        names: dict[tuple[Any, ...], int] = {}
        places = np.concatenate([self._places(leaf, names) for leaf in leaves])
        is_drawn = places[:, 0] < 0
        if not is_drawn.any():
            return {}
        size = self.evaluator.reader.table.size
        distinct, first, inverse = np.unique(places[is_drawn, 1:], axis=0, return_index=True, return_inverse=True)
        examples = np.flatnonzero(is_drawn)[first]
        drawn = np.empty((len(distinct), self.evaluator.draws))
        words = {number: name for name, number in names.items()}
        for path in np.unique(distinct[:, 0]).astype(int).tolist():
            own = np.flatnonzero(distinct[:, 0] == path)
            series, sites = distinct[own, 1].astype(np.intp), distinct[own, 2]
            if path == _FITTED and self._structure.formula is None:
                arguments = self._fitted_arguments(series * self.model.learned.fields[self.name].length)
            else:
                arguments = self._arguments_on(leaves, examples[own])
            mean = 0.0 if self._structure.formula is None else arguments.pop(0)
            is_joint = self.is_joint or len(leaves) > 1
            spread = 0.0 if path == _AVERAGE else self._path(words.get(path), series, sites, arguments, is_joint)
            drawn[own] = mean + spread
        codes = np.full(len(places), _FITTED)
        codes[is_drawn] = inverse.ravel()
        elements = places[:, 0].astype(np.intp).reshape(len(leaves), 1, size)
        self._checked(drawn)
        return {leaf: FieldRows(elements[k], None, codes.reshape(-1, size)[k], drawn) for k, leaf in enumerate(leaves)}

    def _places(self, leaf: Element, names: dict[tuple[Any, ...], int]) -> Array:
        """Rows x 4: the fitted element or -1, the path, the fitted series, and the site.

        The path is the fitted one, the average, or the number in `names` of a series that is drawn afresh.
        """
        reader, bound = self.evaluator.reader, self.model.learned.fields[self.name]
        size = reader.table.size
        columns = [
            reader.table.labels[key.name]
            if isinstance(key, Column)
            else Labelled(np.zeros(size, np.intp), Levels((key,)))
            for key in leaf.keys
        ]
        choices = [self.groups.get(key.name, "") if isinstance(key, Column) else "" for key in leaf.keys]
        positions = [axis.positions(c.levels)[c.codes] for axis, c in zip(bound.parameter.axes, columns, strict=True)]
        is_average, is_fresh = np.zeros((2, size), bool)
        for axis, (choice, own) in enumerate(zip(choices, positions, strict=True), 1):
            is_chosen = (own < 0) | choice.startswith("all")
            if choice.endswith("average"):
                is_average |= is_chosen
            elif axis < len(columns) or choice == "all new":
                is_fresh |= is_chosen
        is_unread = np.any([column.codes < 0 for column in columns], axis=0)
        is_fitted = ((positions[-1] >= 0) & ~is_fresh & ~is_average) | is_unread
        offsets = np.ravel_multi_index(positions, bound.parameter.shape, mode="clip")
        places = np.zeros((size, 4))
        places[:, 0] = np.where(is_fitted, bound.parameter.start + offsets, -1)
        if is_fitted.all():
            return places
        places[:, 1] = np.where(is_average, _AVERAGE, _FITTED)
        for row in np.flatnonzero(is_fresh & ~is_average & ~is_unread).tolist():
            places[row, 1] = names.setdefault(tuple(str(column.label(row)) for column in columns[:-1]), len(names))
        places[:, 2] = np.where(is_fresh, 0, offsets // bound.length)
        places[:, 3] = np.nan_to_num(sites := bound.locate(columns[-1].levels)[columns[-1].codes])
        if (is_lost := np.isnan(sites) & ~is_average & ~is_unread).any():
            raise self._no_place(leaf, columns[-1], int(is_lost.argmax()))
        return places

    def _no_place(self, leaf: Element, column: Labelled, row: int) -> DataError:
        key = leaf.keys[-1]
        assert isinstance(key, Column)
        label = column.label(row)
        cause = f"{key.name!r} has the label {label!r} in {self.evaluator.reader.table.row_name(row)}"
        if str(label).startswith("\0"):
            cause = f"The data has no column {key.name!r}, so nothing says where on {self.name!r} a row is"
        elif self._structure.matrices:
            cause += f", which was not in {self._structure.matrices[0]!r} when the model was fitted"
        else:
            cause += f", which is no whole number of steps from the times that {self.name!r} was fitted at"
        remedy = f'Give each row a label that has a place, or pass groups={{"{key.name}": "average"}} for no effect.'
        return DataError(cause + ".", self._prior.span, remedy)

    def _arguments_on(self, leaves: Sequence[Element], examples: Array) -> list[Any]:
        """The prior's arguments for labels that it has not met, from rows of the leaves, stacked."""
        table = self.evaluator.reader.table
        values = np.empty((len(self._prior.arguments), len(examples), self.evaluator.draws))
        for k, leaf in enumerate(leaves):
            nodes = population_of(leaf, self.model.spec)[1]
            if absent := [column for column, _ in readings(nodes) if column not in table]:
                key = leaf.keys[-1]
                raise DataError(
                    f"For a label that was not fitted, the prior of {self.name!r} needs the column {absent[0]!r}.",
                    self._prior.span,
                    f'Put it in the data, and pass groups={{"{getattr(key, "name", key)}": "new"}}.',
                )
            if (own := examples // table.size == k).any():
                block = Block(self.evaluator, examples[own] % table.size)
                values[:, own] = [block.value(node) for node in nodes]
        return list(values)

    def _path(self, name: Any, series: Array, places: Array, arguments: list[Any], is_joint: bool) -> Array:
        """The fitted field at new sites or, given the `name` of a series, a fresh one at any."""
        bound = self.model.learned.fields[self.name]
        field: Field = bound.field
        known: Callable[[Array], Array] = self._known
        values = np.empty((len(places), self.evaluator.draws))
        is_new = np.ones(len(places), bool)
        if name is not None:
            field = bound.of_series(1)
            arguments = [each[:1] for each in arguments]
            fresh = field.sample(self._generator(name), arguments, self.evaluator.draws)
            known = fresh.__getitem__
            fitted = {place: position for position, place in enumerate(bound.locate(bound.parameter.axes[-1]).tolist())}
            positions = np.array([fitted.get(place, -1) for place in places.tolist()])
            is_new = positions < 0
            values[~is_new] = fresh[positions[~is_new]]
        if not is_new.any():
            return values
        if isinstance(field, Covariance | Map):
            sites = places[is_new].astype(np.intp)
            if is_joint and len(sites) > limits.DENSE_FIELD:
                raise DataError(f"At most {limits.DENSE_FIELD:,} new labels can be drawn together.", self._prior.span)
        else:
            sites = np.column_stack([series, places])[is_new]
        noise = replace(self, is_joint=is_joint)._noise(sites, name)
        values[is_new] = field.conditional(sites, known, arguments, noise, is_joint=is_joint)
        return values
