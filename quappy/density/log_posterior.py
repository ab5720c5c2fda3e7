"""The log-posterior as a sum of terms, assembled into a value, a gradient and a curvature."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks, in_parallel
from quappy.density.design import Indexed
from quappy.density.objective import Expansion
from quappy.density.row_term import Batch, RowTerm
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.pattern import Pattern

_VALUE, _NOTHING = np.zeros(1, np.intp), np.zeros(0)
_WORTH_THREADS = 2**20


class LogPosterior:
    """`local` (blocks x width) holds the elements whose block-diagonal curvature is to be eliminated."""

    def __init__(self, terms: Sequence[RowTerm], size: int, local: Array | None = None) -> None:
        self.size, self.local = size, local
        self.terms = [term for term in terms if term.kernel.root.degree]
        self.constant = sum(term.constant() for term in terms if not term.kernel.root.degree)

    @cached_property
    def _slope_places(self) -> list[Array]:
        """Where each term's results go, in a vector that holds the value and then the gradient."""
        return [np.concatenate([_VALUE, *(part.elements + 1 for _, part in term.parts)]) for term in self.terms]

    @cached_property
    def _layout(self) -> tuple[Pattern, Array]:
        """The curvature's storage, and where every result of `Batch.expand` goes when that follows the gradient."""
        keys, lengths = [_VALUE[:0]], []
        for term in self.terms:
            lengths.append(0)
            for pair in term.pairs:
                keys.append((pair.rows * self.size + pair.columns).ravel())
                if pair.is_mirrored:
                    keys.append((pair.columns * self.size + pair.rows).ravel())
                lengths[-1] += pair.count * (1 + pair.is_mirrored)
        pattern = Pattern(self.size, np.concatenate(keys), self.local)
        positions, places, start = pattern.positions + (1 + self.size), [], 0
        for slope_places, length in zip(self._slope_places, lengths, strict=True):
            places += [slope_places, positions[start : start + length]]
            start += length
        return pattern, np.concatenate(places or [_VALUE[:0]])

    def log_density(self, points: Array) -> Array:
        log_densities = np.full(len(points), self.constant, float)
        for term in self.terms:
            log_densities += np.concatenate(term.total(partial(_log_density, points)))
        return log_densities

    def gradient(self, point: Array) -> tuple[float, Array]:
        flat = self._gather([term.total(lambda batch: batch.gradient(point)) for term in self.terms])
        return float(flat[0]) + self.constant, flat[1:]

    def _gather(self, results: Sequence[list[Array]]) -> Array:
        values = np.concatenate([_NOTHING, *(array for arrays in results for array in arrays)])
        return np.bincount(self._all_slope_places, values, 1 + self.size)

    @cached_property
    def _all_slope_places(self) -> Array:
        return np.concatenate(self._slope_places)

    def hessian(self, point: Array) -> Expansion:
        pattern, places = self._layout
        results = [array for term in self.terms for array in term.total(lambda batch: batch.hessian(point))]
        flat = np.bincount(places, np.concatenate(results or [_NOTHING]), 1 + self.size + pattern.length)
        curvature = pattern.unpack(flat[1 + self.size :], partial(self._along, point))
        return Expansion(float(flat[0]) + self.constant, flat[1 : 1 + self.size], curvature)

    def _along(self, point: Array, basis: Array) -> Array:
        total = sum(term.total(lambda batch: batch.along(point, basis))[0] for term in self.terms)
        return np.reshape(total, (len(basis), len(basis)))

    @cached_property
    def is_gaussian(self) -> bool:
        return all(term.kernel.is_gaussian for term in self.terms)

    def volume_gradient(self, point: Array, factor: Cholesky) -> Array:
        pattern, _ = self._layout
        stored, results, start = pattern.pack(factor)[pattern.positions], [], 0
        for term in self.terms:
            covariances = []
            for pair in term.pairs:
                end = start + pair.count * (1 + pair.is_mirrored)
                covariances.append(stored[start:end].reshape(-1, pair.count).sum(axis=0))
                start = end
            results.append(term.total(partial(Batch.volume_gradient, x=point, covariances=covariances)))
        return self._gather(results)[1:]

    @cached_property
    def _block_of(self) -> Array:
        """The block of each element. The others share one more, at the end."""
        assert self.local is not None
        block_of = np.full(self.size, len(self.local))
        block_of[self.local] = np.arange(len(self.local))[:, None]
        return block_of

    def _row_blocks(self, batch: Batch) -> Array:
        assert self.local is not None
        for _, part in batch.term.parts:
            if isinstance(part, Indexed) and (owners := self._block_of[part.elements]).min() < len(self.local):
                return owners if part.codes is None else owners[part.codes]
        return np.full(batch.term.size, len(self.local))

    def block_log_densities(self, points: Array) -> Array:
        assert self.local is not None
        length = len(self.local) + 1

        def by_block(batch: Batch) -> list[Array]:
            owners = self._row_blocks(batch)
            return [
                np.bincount(owners, row, length)
                for some in _chunks(points, batch)
                for row in batch.row_log_densities(points[some])
            ]

        log_densities = np.reshape(
            sum(np.concatenate(term.total(by_block)) for term in self.terms), (len(points), length)
        )
        return log_densities[:, :-1]

    def mixed_gradient(self, points: Array, weights: Array) -> Array:
        weights = np.column_stack([weights, np.full(len(points), 1 / len(points))])

        def mixed(batch: Batch) -> list[Array]:
            owners = self._row_blocks(batch)
            slopes = (
                batch.mixed_gradient(points[some], weights[some].take(owners, 1)) for some in _chunks(points, batch)
            )
            return [sum(map(np.concatenate, slopes))]

        return self._gather([term.total(mixed) for term in self.terms])[1:]


def _chunks(points: Array, batch: Batch) -> list[slice]:
    return blocks(len(points), BLOCK_CELLS // batch.term.size)


def _log_density(points: Array, batch: Batch) -> list[Array]:
    cells = len(points) * batch.term.size
    if cells <= BLOCK_CELLS:
        return [batch.log_density(points)]
    chunks = [points[some] for some in _chunks(points, batch)]
    return list((in_parallel if cells > _WORTH_THREADS else map)(batch.log_density, chunks))
