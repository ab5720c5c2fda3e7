"""A kernel summed over rows, a cache-sized batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks, in_parallel
from quappy.density.design import Dense, Design, Indexed, Part, Rows, cells, cross, row_covariances, take
from quappy.density.kernel import Kernel
from quappy.density.many_points import StackedGradient
from quappy.density.term import Term
from quappy.graph.node import evaluate

_KEPT_CELLS = 2**22  # A term whose stacked designs are smaller than this keeps them between calls.
_WORTH_THREADS = 2**20


class Pair(NamedTuple):
    """Two parts, and the cells of the Hessian that they fill."""

    predictors: tuple[int, int]
    output: int
    first: int
    second: int
    rows: Array
    columns: Array
    codes: Array | None
    count: int  # type: ignore[assignment]

    @property
    def is_mirrored(self) -> bool:
        return self.first != self.second


@dataclass(frozen=True)
class RowTerm:
    kernel: Kernel
    designs: Sequence[Design]
    inputs: Sequence[Any]
    size: int
    weights: Array | None = None
    joint: Term | None = None
    """If the rows are not independent: their true density. The kernel then serves only to choose starts."""

    @cached_property
    def parts(self) -> list[tuple[int, Part]]:
        return [(k, part) for k, design in enumerate(self.designs) for part in design.parts]

    @cached_property
    def pairs(self) -> list[Pair]:
        numbers: list[list[int]] = [[] for _ in self.designs]
        for number, (k, _) in enumerate(self.parts):
            numbers[k].append(number)
        pairs = []
        for output, (row, column) in enumerate(self.kernel.curvatures, 1 + len(self.designs)):
            chosen = (
                combinations_with_replacement(numbers[row], 2)
                if row == column
                else product(numbers[row], numbers[column])
            )
            for first, second in chosen:
                if isinstance(self.parts[second][1], Dense):
                    first, second = second, first
                rows, columns, codes = cells(self.parts[first][1], self.parts[second][1])
                count = len(rows) * (len(columns) if rows.ndim == 2 else 1)
                pairs.append(Pair((row, column), output, first, second, rows, columns, codes, count))
        return pairs

    @cached_property
    def elements(self) -> Array:
        return np.concatenate([part.elements for _, part in self.parts])

    @property
    def is_gaussian(self) -> bool:
        return self.kernel.is_gaussian

    @property
    def is_rough(self) -> bool:
        return self.kernel.is_rough

    def cells(self, size: int) -> Array:
        keys = [np.empty(0, np.intp)]
        for pair in self.pairs:
            keys.append((pair.rows * size + pair.columns).ravel())
            if pair.is_mirrored:
                keys.append((pair.columns * size + pair.rows).ravel())
        return np.concatenate(keys)

    def log_density(self, points: Array) -> Array:
        return np.concatenate(self.total(partial(_log_density, points)))

    def gradient(self, points: Array, total: Array) -> Array:
        if len(points) > 1:
            return self._stacked_gradient(points, total)
        # One point does not repay a stacked copy of the designs.
        flat = np.concatenate(self.total(lambda batch: batch.gradient(points[0])))
        total[0] += np.bincount(self.elements, flat[1:], total.shape[1])
        return flat[:1]

    @cached_property
    def _stacked_gradient(self) -> StackedGradient:
        return StackedGradient(self.kernel, self.designs, self.inputs, self.size, self.weights)

    def hessian(self, point: Array) -> list[Array]:
        return self.total(lambda batch: batch.hessian(point))

    def along(self, point: Array, basis: Array) -> Array:
        return self.total(lambda batch: batch.along(point, basis))[0].reshape(len(basis), -1)

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        covariances, start = [], 0
        for pair in self.pairs:
            end = start + pair.count * (2 if pair.is_mirrored else 1)
            covariances.append(covariance[start:end].reshape(-1, pair.count).sum(axis=0))
            start = end
        return np.concatenate(self.total(partial(Batch.volume_gradient, x=point, covariances=covariances)))

    def block_log_densities(self, points: Array, block_of: Array, count: int) -> Array:
        def by_block(batch: Batch) -> list[Array]:
            owners = batch.row_blocks(block_of, count - 1)
            rows = (row for some in point_chunks(points, batch) for row in batch.row_log_densities(points[some]))
            return [np.bincount(owners, row, count) for row in rows]

        return np.concatenate(self.total(by_block)).reshape(len(points), count)

    def mixed_gradient(self, points: Array, weights: Array, block_of: Array) -> Array:
        def mixed(batch: Batch) -> list[Array]:
            owners = batch.row_blocks(block_of, weights.shape[1] - 1)
            chunks = point_chunks(points, batch)
            return [sum(np.concatenate(batch.mixed_gradient(points[at], weights[at].take(owners, 1))) for at in chunks)]

        return np.bincount(self.elements, self.total(mixed)[0], points.shape[1])

    def row_log_densities(self, points: Array) -> Array:
        """Points x rows, without the weights."""
        (values,) = self.kernel.value(*self.inputs)(*(design.value(points) for design in self.designs))
        return np.broadcast_to(values, (len(points), self.size))

    def constant(self) -> float:
        """The sum, for a kernel that no parameter enters, such as a uniform prior's."""
        inputs = dict(zip((slot.value for slot in self.kernel.inputs), self.inputs, strict=True))
        return float(
            (
                evaluate(self.kernel.root, inputs.get) * (np.ones(self.size) if self.weights is None else self.weights)
            ).sum()
        )

    def take(self, rows: Rows, weights: Array | None = None) -> "RowTerm":
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        designs = [design.take(rows, size) for design in self.designs]
        # Parts that shared their codes still do, which `cells` relies on to see that they meet only on a diagonal.
        shared: dict[int, Array | None] = {}
        for (_, old), new in zip(self.parts, (part for design in designs for part in design.parts), strict=True):
            if isinstance(old, Indexed) and isinstance(new, Indexed):
                new.codes = shared.setdefault(id(old.codes), new.codes)
        weights = take(self.weights, rows) if weights is None else weights
        return replace(
            self, designs=designs, inputs=[take(value, rows) for value in self.inputs], size=size, weights=weights
        )

    def arrays(self) -> Iterator[Array]:
        """Everything that varies from row to row."""
        yield from (value for value in (*self.inputs, *(design.offset for design in self.designs)) if np.ndim(value))
        for _, part in self.parts:
            yield from part.arrays()

    @cached_property
    def width(self) -> int:
        return sum(len(part.elements) for _, part in self.parts if isinstance(part, Dense))

    @cached_property
    def slices(self) -> list[slice]:
        if self.size <= 2048 or any(isinstance(part, Indexed) and part.codes is None for _, part in self.parts):
            return [slice(0, self.size)]
        outputs = len(self.kernel.curvatures) + len(self.designs)
        rows = min(max(12 * BLOCK_CELLS // (self.width + outputs), 2048), BLOCK_CELLS)
        # Each batch returns its own cells, so it must be long enough to be worth them.
        rows = max(rows, 4 * max((len(part.elements) for _, part in self.parts), default=0))
        return blocks(self.size, -(-self.size // -(-self.size // rows)))

    @cached_property
    def kept(self) -> list["Batch"] | None:
        if len(self.slices) == 1:
            return [Batch(self, None)]
        return [Batch(self, rows) for rows in self.slices] if self.size * self.width < _KEPT_CELLS else None

    def total(self, function: Callable[["Batch"], list[Array]]) -> list[Array]:
        """Sum lists of arrays over the batches. The result has the same concatenation."""
        if len(self.slices) == 1:
            assert self.kept is not None
            return function(self.kept[0])
        total: Any = 0.0
        # A few batches at a time, since each may return a whole dense Hessian.
        step = max(_KEPT_CELLS // max(self.width**2, 1), 4)
        for some in blocks(len(self.slices), step):

            def run(number: int) -> Array:
                return np.concatenate(function(self.kept[number] if self.kept else Batch(self, self.slices[number])))

            total = total + sum(in_parallel(run, range(some.start, some.stop)))
        return [total]


class Batch:
    """Some rows of a term, ready to evaluate. `x` is one point, or points x elements where stated."""

    def __init__(self, whole: RowTerm, rows: slice | None) -> None:
        self.whole, self.rows = whole, rows
        self.term = term = whole if rows is None else whole.take(rows)
        self.weights = np.ones(term.size) if term.weights is None else term.weights
        self._programs: dict[Any, Callable[..., tuple[Any, ...]]] = {}
        idle = [design.idle_rows(term.size) for design in term.designs] if term.kernel.is_singular else []
        self._idle = idle if any(rows.any() for rows in idle) else None

    def run(self, program: Any, x: Array) -> tuple[Any, ...]:
        if (function := self._programs.get(program)) is None:
            function = self._programs[program] = program(*self.term.inputs)
        return function(*[design.value(x) for design in self.term.designs])

    def _weighted(self, outputs: Sequence[Any], first_slope: int = 1) -> list[Array]:
        weights, is_weighted = self.weights, self.term.weights is not None
        weighted = [output if output.ndim and not is_weighted else output * weights for output in outputs]
        if self._idle is not None:
            # (k*x)^b has an infinite derivative in k*x at x = 0, where k has no effect at all.
            idle = [*self._idle, *(self._idle[row] | self._idle[column] for row, column in self.term.kernel.curvatures)]
            weighted[first_slope:] = [
                np.where(rows, 0.0, output) for rows, output in zip(idle, weighted[first_slope:], strict=False)
            ]
        return weighted

    def log_density(self, points: Array) -> Array:
        """For points x elements."""
        (values,) = self.run(self.term.kernel.value, points)
        if values.shape != (len(points), self.term.size):
            values = np.broadcast_to(values, (len(points), self.term.size))
        return values @ self.weights

    def row_blocks(self, block_of: Array, none: int) -> Array:
        for _, part in self.term.parts:
            if isinstance(part, Indexed) and (owners := block_of[part.elements]).min() < none:
                return owners if part.codes is None else owners[part.codes]
        return np.full(self.term.size, none)

    def row_log_densities(self, points: Array) -> Array:
        """Points x rows."""
        return np.broadcast_to(
            self.run(self.term.kernel.value, points)[0] * self.weights, (len(points), self.term.size)
        )

    def gradient(self, x: Array) -> list[Array]:
        """The value, then each part's share of the gradient."""
        outputs = self._weighted(self.run(self.term.kernel.first_order, x))
        return [np.add.reduce(outputs[0], keepdims=True), *[part.pull(outputs[1 + k]) for k, part in self.term.parts]]

    def mixed_gradient(self, points: Array, weights: Array) -> list[Array]:
        """As `gradient`, summed over points with `weights` (points x rows), and without the value."""
        outputs = self._weighted(self.run(self.term.kernel.first_order, points))[1:]
        mixed = [np.where(weights > 0, output * weights, 0.0).sum(axis=0) for output in outputs]
        return [part.pull(mixed[k]) for k, part in self.term.parts]

    def hessian(self, x: Array) -> list[Array]:
        """As `gradient`, then each pair's cells, and again for their mirror image."""
        outputs, parts = self._weighted(self.run(self.term.kernel.second_order, x)), self.term.parts
        results = [np.add.reduce(outputs[0], keepdims=True)]
        results += [part.pull(outputs[1 + k]) for k, part in parts]
        for _, output, first, second, _, _, codes, count in self.whole.pairs:
            values = cross(parts[first][1], parts[second][1], self._own(codes), count, outputs[output])
            results += [values] if first == second else [values, values]
        return results

    def along(self, x: Array, basis: Array) -> list[Array]:
        """The curvature between the rows of `basis`, from the designs as seen in that basis."""
        outputs = self._weighted(self.run(self.term.kernel.second_order, x))[1 + len(self.term.designs) :]
        seen = [np.broadcast_to(design.push(basis), (len(basis), self.term.size)) for design in self.term.designs]
        total = np.zeros((len(basis), len(basis)))
        for (row, column), weights in zip(self.term.kernel.curvatures, outputs, strict=True):
            block = (seen[row] * weights) @ seen[column].T
            total += block if row == column else block + block.T
        return [total.ravel()]

    def volume_gradient(self, x: Array, covariances: Sequence[Array]) -> list[Array]:
        """Each part's share of the gradient of -1/2 log det, given the covariance on each pair's cells."""
        kernel, parts = self.term.kernel, self.term.parts
        variances: dict[tuple[int, int], Any] = dict.fromkeys(kernel.latent_pairs, 0.0)
        for pair, covariance in zip(self.whole.pairs, covariances, strict=True):
            if pair.predictors in variances:
                variances[pair.predictors] += row_covariances(
                    parts[pair.first][1], parts[pair.second][1], self._own(pair.codes), covariance
                )
        run = kernel.third_order(*self.term.inputs, *variances.values())
        outputs = self._weighted(run(*[design.value(x) for design in self.term.designs]), first_slope=0)
        return [part.pull(outputs[k]) for k, part in parts]

    def _own(self, codes: Array | None) -> Array | None:
        return codes if self.rows is None or codes is None else codes[self.rows]


def point_chunks(points: Array, batch: Batch) -> list[slice]:
    return blocks(len(points), BLOCK_CELLS // batch.term.size)


def _log_density(points: Array, batch: Batch) -> list[Array]:
    cells = len(points) * batch.term.size
    if cells <= BLOCK_CELLS:
        return [batch.log_density(points)]
    chunks = [points[some] for some in point_chunks(points, batch)]
    return list((in_parallel if cells > _WORTH_THREADS else map)(batch.log_density, chunks))
