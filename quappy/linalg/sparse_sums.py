"""The sets of a sparse matrix's elements that sum to 0, grouped by the parts of the matrix that do not touch.

Each set costs two solves. But those of different parts do not interfere, so one solve serves the j-th set of every
part, and a panel of separate series costs no more than one long series.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from quappy.arrays import Array

_FEW_SETS = 8  # So few are quicker as one part.


@dataclass(frozen=True)
class ZeroSums:
    """Elements are numbered in the order of elimination."""

    sets: Array
    """For each element, its set, or -1."""
    parts: Array
    """For each element. One that no set touches is in the first."""
    pinned: Array
    """Parts x slots: one element of each of the part's sets, and then -1."""

    @classmethod
    def of(cls, sets: Array, pinned: Array, rows: Array, columns: Array) -> "ZeroSums":
        """`pinned` has an element of each set, and `rows` and `columns` have the cells of the matrix."""
        size = len(sets)
        whole = cls(sets, np.broadcast_to(0, size), pinned[None])
        if len(pinned) <= _FEW_SETS:
            return whole
        members = np.flatnonzero(sets >= 0)
        edges = np.append(rows, members), np.append(columns, pinned[sets[members]])
        graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), (size, size))
        components = csgraph.connected_components(graph, directed=False)[1]
        touched, owners, counts = np.unique(components[pinned], return_inverse=True, return_counts=True)
        # Parts are padded to the same number of slots, which does not pay if one has most of the sets.
        if len(counts) * counts.max() ** 2 > len(pinned) ** 2:
            return whole
        numbers = np.zeros(size, np.intp)
        numbers[touched] = np.arange(len(touched))
        padded = np.full((len(counts), counts.max()), -1)
        padded[np.arange(counts.max()) < counts[:, None]] = pinned[np.argsort(owners, kind="stable")]
        return cls(sets, numbers[components], padded)

    @cached_property
    def is_used(self) -> Array:
        """Parts x slots."""
        return self.pinned >= 0

    @cached_property
    def sizes(self) -> Array:
        """Parts x slots."""
        return np.where(self.is_used, np.bincount(self.sets + 1)[1 + self.sets[self.pinned]], 1)

    @cached_property
    def levels(self) -> Array:
        """Slots x elements: within each part, the unit vector that moves all of a set alike."""
        slots = np.full(self.is_used.sum() + 1, -1)
        slots[self.sets[self.pinned[self.is_used]]] = self.is_used.nonzero()[1]
        is_member = slots[self.sets] == np.arange(self.pinned.shape[1])[:, None]
        return is_member / np.sqrt(self.sizes.T)[:, self.parts]

    @cached_property
    def separate_levels(self) -> Any:
        return self.separated(self.levels)

    def separated(self, vectors: Array) -> Any:
        """Elements x (parts x vectors): each part's share of each vector, as a column of its own."""
        if len(self.pinned) == 1:
            return vectors.T
        count, size = vectors.shape
        columns = (count * self.parts[:, None] + np.arange(count)).ravel()
        return sparse.csr_array(
            (vectors.T.ravel(), columns, count * np.arange(size + 1)), (size, count * len(self.pinned))
        )

    @cached_property
    def members(self) -> list[tuple[Array, int]]:
        """Each part's elements, and its number of sets."""
        elements = np.split(np.argsort(self.parts, kind="stable"), np.bincount(self.parts).cumsum()[:-1])
        return list(zip(elements, self.is_used.sum(axis=1).tolist(), strict=True))

    @cached_property
    def is_free(self) -> Array:
        """False for as many of each part's first elements as it has sets."""
        is_free = np.ones(len(self.sets), bool)
        for elements, count in self.members:
            is_free[elements[:count]] = False
        return is_free
