"""An order of elimination in which a sparse matrix fills in little.

First come singles, which do not touch each other, as independent group effects do not. Then comes a band: a chain
has a width of 1 or 2, and a map of about the root of its size. Last comes a dense border of what touches too much.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from quappy.arrays import Array

_SMALL = 128  # Up to this size, a dense factorisation takes less time than the calls that would avoid it.
_WORTH_SINGLES = 3e6  # Operations. The sparse products that eliminate singles take about as long to set up.
_MANY = 5000  # Elements, among which singles always pay.
_MOST_BORDERS = 4
_FEW_NEIGHBOURS = 8  # Those of a chain or a map. Among fewer, a fall means nothing.
_MOST_NEIGHBOURS = 512  # Eliminating a single joins all its neighbours to each other.


@dataclass(frozen=True)
class Order:
    elements: Array
    singles: int
    band: int
    bandwidth: int

    @property
    def border(self) -> int:
        return len(self.elements) - self.singles - self.band

    @property
    def cells(self) -> int:
        """How many numbers the band and the border hold."""
        return self.band * (self.bandwidth + 1) + self.border * (self.band + self.border)

    @property
    def work(self) -> float:
        return self.band * (self.bandwidth + self.border + 1.0) ** 2 + self.border**3 / 3


def elimination_order(size: int, rows: Array, columns: Array, independent: Array) -> Order:
    """`rows` and `columns` have each cell below the diagonal once. The singles are among the `independent`."""
    if size <= _SMALL:
        return Order(np.arange(size), 0, 0, 0)
    lower = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (size, size))
    graph = lower + lower.T
    is_single = np.zeros(size, bool)
    is_single[independent] = True
    is_single &= np.diff(graph.indptr) <= _MOST_NEIGHBOURS
    is_single[rows[is_single[rows] & is_single[columns]]] = False
    if is_single.all() or not is_single.any():
        return _band_and_border(graph)
    if size < _MANY and (plain := _band_and_border(graph)).work < _WORTH_SINGLES:
        return plain
    singles = np.flatnonzero(is_single)
    kept = np.flatnonzero(~is_single)
    coupling = graph[singles][:, kept]
    inner = _band_and_border(sparse.csr_array(graph[kept][:, kept] + coupling.T @ coupling))
    return Order(np.concatenate([singles, kept[inner.elements]]), len(singles), inner.band, inner.bandwidth)


def _band_and_border(graph: Any) -> Order:
    """The cheapest of a few borders. Each ends where the numbers of neighbours fall by half or more."""
    size = graph.shape[0]
    degrees = np.diff(graph.indptr)
    busiest = np.argsort(-degrees, kind="stable")
    floored = np.maximum(degrees[busiest], _FEW_NEIGHBOURS)
    falls = floored[:-1] / floored[1:]
    steep = np.flatnonzero(falls >= 2)
    best = Order(np.arange(size), 0, 0, 0)
    for border in (*steep[np.argsort(-falls[steep])[:_MOST_BORDERS]] + 1, 0):
        kept = np.sort(busiest[border:])
        elements, bandwidth = _narrow_band(graph[kept][:, kept] if border else graph)
        order = Order(np.concatenate([kept[elements], busiest[:border]]), 0, len(kept), bandwidth)
        best = min(best, order, key=lambda order: order.work)
    return best


def _narrow_band(graph: Any) -> tuple[Array, int]:
    """Reverse Cuthill-McKee. It may start in the middle of a map, so a sweep from its far end is tried too."""
    cells = graph.tocoo()

    def bandwidth(elements: Array) -> int:
        places = np.empty(len(elements), np.intp)
        places[elements] = np.arange(len(elements))
        return int((places[cells.row] - places[cells.col]).max(initial=0))

    candidates = [np.arange(graph.shape[0])]
    if bandwidth(candidates[0]) > 2:
        candidates.append(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
        sweep = csgraph.breadth_first_order(graph, candidates[-1][0], return_predecessors=False)
        candidates.append(np.concatenate([sweep, candidates[-1][~np.isin(candidates[-1], sweep)]]))
    return min(((each, bandwidth(each)) for each in candidates), key=lambda pair: pair[1])
