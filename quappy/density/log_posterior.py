"""The log-posterior as a sum of terms, assembled into a value, a gradient and a curvature."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from quappy.arrays import Array
from quappy.density.matrix_forms import matrix_form
from quappy.density.objective import Expansion
from quappy.density.row_term import RowTerm
from quappy.density.term import BlockTerm, Term
from quappy.linalg.cholesky import Cholesky
from quappy.linalg.local import Arrangement
from quappy.linalg.pattern import Pattern

_VALUE, _NOTHING = np.zeros(1, np.intp), np.zeros(0)


class LogPosterior:
    """`local` holds the elements to eliminate: blocks x width, unless their curvature has another `storage`."""

    def __init__(
        self, terms: Sequence[Term], size: int, local: Array | None = None, storage: Arrangement | None = None
    ) -> None:
        self.size = size
        self.local = local
        self.storage = storage
        self.terms: list[Term] = []
        self.constant = 0.0
        for term in terms:
            if not isinstance(term, RowTerm):
                self.terms.append(term)
            elif term.joint is not None:
                self.terms.append(term.joint)
            elif (matrix := matrix_form(term)) is not None:
                self.terms.append(matrix)
            elif term.kernel.root.degree:
                self.terms.append(term)
            else:
                self.constant += term.constant()

    @cached_property
    def _layout(self) -> tuple[Pattern, list[Array], Array]:
        """The curvature's storage, and where `Term.hessian`'s results are summed: each term's cells, and all."""
        cells = [term.cells(self.size) for term in self.terms]
        pattern = Pattern(self.size, np.concatenate([_VALUE[:0], *cells]), self.local, self.storage)
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, cells), initial=0))]
        places = [_VALUE[:0]]
        for term, span in zip(self.terms, spans, strict=True):
            places += [_VALUE, 1 + term.elements, 1 + self.size + pattern.positions[span]]
        joined = np.concatenate(places)
        # They are the largest arrays of a large model, so they are held once.
        del pattern.positions
        ends = list(accumulate(map(len, places)))
        return pattern, [joined[start:end] for start, end in zip(ends[2::3], ends[3::3], strict=True)], joined

    def log_density(self, points: Array) -> Array:
        values = np.full(len(points), self.constant)
        for term in self.terms:
            values += term.log_density(points)
        return values

    def gradient(self, points: Array) -> tuple[Array, Array]:
        points = np.asfortranarray(points)
        values, gradients = np.full(len(points), self.constant), np.zeros(points.shape, order="F")
        for term in self.terms:
            values += term.gradient(points, gradients)
        return values, gradients

    def hessian(self, point: Array) -> Expansion:
        pattern, _, places = self._layout
        results = [array for term in self.terms for array in term.hessian(point)]
        flat = np.bincount(places, np.concatenate(results or [_NOTHING]), 1 + self.size + pattern.length)
        curvature = pattern.unpack(flat[1 + self.size :], partial(self._along, point))
        return Expansion(float(flat[0]) + self.constant, flat[1 : 1 + self.size], curvature)

    def _along(self, point: Array, basis: Array) -> Array:
        return sum((term.along(point, basis) for term in self.terms), np.zeros((len(basis), len(basis))))

    @cached_property
    def is_gaussian(self) -> bool:
        return all(term.is_gaussian for term in self.terms)

    def volume_gradient(self, point: Array, factor: Cholesky) -> Array:
        pattern, cells, _ = self._layout
        covariance = np.append(np.zeros(1 + self.size), pattern.pack(factor))
        return self._gather(
            [term.volume_gradient(point, covariance.take(own)) for term, own in zip(self.terms, cells, strict=True)]
        )

    def _gather(self, gradients: Sequence[Array]) -> Array:
        elements = np.concatenate([_VALUE[:0], *(term.elements for term in self.terms)])
        return np.bincount(elements, np.concatenate([_NOTHING, *gradients]), self.size)

    @cached_property
    def _block_of(self) -> Array:
        """The block of each element. The others share one more, at the end."""
        assert self.local is not None
        block_of = np.full(self.size, len(self.local))
        block_of[self.local] = np.arange(len(self.local))[:, None]
        return block_of

    @cached_property
    def _local_terms(self) -> list[Any]:
        assert self.local is not None
        return [term for term in self.terms if (self._block_of[term.elements] < len(self.local)).any()]

    @property
    def splits_into_blocks(self) -> bool:
        has_blocks = self.local is not None and self.storage is None
        return has_blocks and all(isinstance(term, BlockTerm) for term in self._local_terms)

    def block_log_densities(self, points: Array) -> Array:
        assert self.local is not None
        total = np.zeros((len(points), len(self.local) + 1))
        for term in self._local_terms:
            total += term.block_log_densities(points, self._block_of, total.shape[1])
        return total[:, :-1]

    def mixed_gradient(self, points: Array, weights: Array) -> Array:
        weights = np.column_stack([weights, np.full(len(points), 1 / len(points))])
        total = np.zeros((1, self.size))
        for term in self.terms:
            if any(term is each for each in self._local_terms):
                total += cast(BlockTerm, term).mixed_gradient(points, weights, self._block_of)
            else:
                # The points differ only in their blocks.
                term.gradient(points[:1], total)
        return total[0]
