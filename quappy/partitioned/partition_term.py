"""The likelihoods of all partitions, as one term. Each evaluation is a pass, and no worker keeps any rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from quappy.arrays import Array, blocks
from quappy.data.partitions import Partitions
from quappy.density.builder import TermBuilder
from quappy.density.design import Indexed
from quappy.density.row_term import RowTerm
from quappy.errors import DataError
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.model.validation import check_arguments, check_outcome
from quappy.partitioned.replica import Replica
from quappy.partitioned.streamed_term import StreamedTerm

_STACKED_CELLS = 2**21  # Rows x points. A gradient at many points holds every predictor for all of them.


def is_of_rows(likelihood: Density, model: Model) -> bool:
    """One of constants alone is counted once, by the driver."""
    return not model.table.scalars.issuperset(likelihood.columns)


@dataclass(frozen=True)
class Recipe:
    """How a worker builds the terms of a partition."""

    replica: Replica
    builder: TermBuilder
    rewrite: Callable[[Density], Density] | None
    count: int
    """Of all partitions' rows."""
    is_checked: bool = False
    """Whether an earlier pass has held every row against the likelihoods."""

    def terms(self, rows: pd.DataFrame) -> tuple[int, list[StreamedTerm]]:
        """With the number of rows that count."""
        model = self.replica.with_rows(rows)
        reader = model.reader()
        terms = []
        for likelihood in model.spec.likelihoods if model.has_rows else ():
            size = model.rows_of(likelihood)
            if size and is_of_rows(likelihood, model):
                if not self.is_checked:
                    check_arguments(likelihood, reader)
                    check_outcome(likelihood, reader)
                term = self.builder.term(self.rewrite(likelihood) if self.rewrite else likelihood, reader, size)
                if term.elements.min() < 0:
                    raise _changed("It has labels that it did not have before.")
                # The barriers of all rows together weigh no more than one observation.
                barrier = term.inputs[-1] * size / self.count
                terms.append(StreamedTerm.of(replace(term, inputs=[*term.inputs[:-1], barrier])))
        return model.table.size, terms


class PartitionedTerm:
    """`sampled` has the same terms on the sample, which has every label."""

    def __init__(self, partitions: Partitions, recipe: Recipe, sampled: Sequence[RowTerm], elements: int) -> None:
        self.partitions = partitions
        self.recipe = recipe
        self.sampled = sampled
        self.size = recipe.count
        self.elements = np.arange(elements)
        self._cells: Array | None = None
        self._fetched: list[tuple[Array, Array]] = []

    @property
    def is_gaussian(self) -> bool:
        return all(term.is_gaussian for term in self.sampled)

    @property
    def is_rough(self) -> bool:
        return any(term.is_rough for term in self.sampled)

    def cells(self, size: int) -> Array:
        if self._cells is None:
            self._cells = _union([term.cells(size) for term in self.sampled])
            if any(map(_is_crossed, self.sampled)):
                self._cells = _union([self._cells, self._pass(partial(_cells, size), _union)])
        return self._cells

    def fetch(self, point: Array, points: Array) -> None:
        """One pass, for the coming calls of `hessian` and `log_density` with these very arrays."""
        sums = self._pass(partial(_hessian, point, self.cells(len(point)), also=points))
        self._fetched = [(point, sums[: -len(points)]), (points, sums[-len(points) :])]

    def _result_for(self, argument: Array, evaluate: Callable[[StreamedTerm], Array]) -> Array:
        if self._fetched and self._fetched[0][0] is argument:
            return self._fetched.pop(0)[1]
        return self._pass(evaluate)

    def log_density(self, points: Array) -> Array:
        return self._result_for(points, partial(StreamedTerm.log_density, points=points))

    def gradient(self, points: Array, total: Array) -> Array:
        sums = self._pass(partial(_gradient, points))
        total += sums[:, 1:]
        return sums[:, 0]

    def hessian(self, point: Array) -> list[Array]:
        return [self._result_for(point, partial(_hessian, point, self.cells(len(point))))]

    def along(self, point: Array, basis: Array) -> Array:
        return self._pass(partial(RowTerm.along, point=point, basis=basis))

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        return self._pass(partial(_volume_gradient, point, self.cells(len(point)), covariance))

    def block_log_densities(self, points: Array, block_of: Array, count: int) -> Array:
        return self._pass(partial(RowTerm.block_log_densities, points=points, block_of=block_of, count=count))

    def mixed_gradient(self, points: Array, weights: Array, block_of: Array) -> Array:
        return self._pass(partial(RowTerm.mixed_gradient, points=points, weights=weights, block_of=block_of))

    def _pass(self, evaluate: Callable[[StreamedTerm], Array], merge: Callable[[list[Array]], Array] = sum) -> Array:
        found = self.partitions.reduce(partial(_of_partition, self.recipe, evaluate, merge), partial(_merged, merge))
        count, results = found or (0, [])
        if count != self.size:
            raise _changed(f"It had {self.size:,} rows, and now has {count:,}.")
        self.recipe = replace(self.recipe, is_checked=True)
        return results[0]


def _changed(evidence: str) -> DataError:
    return DataError(
        f"The data changed between two passes. {evidence}",
        remedy="Write it to files first, or give any random step in its making a seed.",
    )


def _of_partition(
    recipe: Recipe, evaluate: Callable[[StreamedTerm], Array], merge: Callable[..., Array], rows: pd.DataFrame, _: int
) -> tuple[int, list[Array]]:
    count, terms = recipe.terms(rows)
    return _merged(merge, [(count, [evaluate(term) for term in terms])])


def _merged(merge: Callable[..., Array], parts: Sequence[tuple[int, list[Array]]]) -> tuple[int, list[Array]]:
    """The count of rows, and one result, or none if no likelihood has any of them."""
    results = [result for _, own in parts for result in own]
    return sum(count for count, _ in parts), [merge(results)] if results else []


def _is_crossed(term: RowTerm) -> bool:
    """Whether two indices meet in it. Which pairs of their labels occur is more than the sample can tell."""
    return len({id(part.codes) for _, part in term.parts if isinstance(part, Indexed)}) > 1


def _union(cells: Sequence[Array]) -> Array:
    return np.unique(np.concatenate(cells))


def _cells(size: int, term: RowTerm) -> Array:
    return term.cells(size)


def _gradient(points: Array, term: RowTerm) -> Array:
    """Points x the value and the gradient."""
    total = np.zeros(points.shape, order="F")
    values = sum(part.gradient(points, total) for part in _parts(term, _STACKED_CELLS // len(points)))
    return np.column_stack([values, total])


def _parts(term: RowTerm, rows: int) -> Iterator[RowTerm]:
    return (term.take(some) for some in blocks(term.size, rows))


def _hessian(point: Array, cells: Array, term: StreamedTerm, also: Array = ()) -> Array:
    """The value, the gradient and the curvature's `cells`. Then the values at the points `also`."""
    (sums,) = term.total(lambda batch: [*batch.hessian(point), *(batch.log_density(each[None]) for each in also)])
    value, gradient, curvature, others = np.split(sums, [1, 1 + len(term.elements), len(sums) - len(also)])
    gradient = np.bincount(term.elements, gradient, len(point))
    curvature = np.bincount(_places(term, len(point), cells), curvature, len(cells))
    return np.concatenate([value, gradient, curvature, others])


def _volume_gradient(point: Array, cells: Array, covariance: Array, term: RowTerm) -> Array:
    own = covariance[_places(term, len(point), cells)]
    return np.bincount(term.elements, term.volume_gradient(point, own), len(point))


def _places(term: RowTerm, size: int, cells: Array) -> Array:
    own = term.cells(size)
    places = np.minimum(cells.searchsorted(own), len(cells) - 1)
    if not np.array_equal(cells[places], own):
        raise _changed("It has pairs of labels that it did not have before.")
    return places
