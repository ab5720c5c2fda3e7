"""The bell curve that normal likelihoods give each label's effect, exactly, at any values of the other elements.

A row y ~ normal(c u + rest, sigma) adds c²/sigma² to p, and c (y - rest)/sigma² to h, in exp(h u - p u²/2).
Where a label has a row or two, sigma can be near 0 and pin its effect. This takes that funnel out too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.row_functions import RowFunctions


@dataclass(frozen=True)
class ExactSite:
    shares: Sequence[RowFunctions]
    """For each likelihood: a row's shares of p and of h."""
    labels: Sequence[Array]
    """For each likelihood: each row's label."""
    sums: Sequence[Any]
    """For each likelihood: the sparse matrix, labels x rows, that adds a label's rows."""

    @classmethod
    def of(cls, shares: Sequence[RowFunctions], labels: Sequence[Array], count: int) -> "ExactSite":
        from scipy import sparse

        sums = [sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))), (count, len(own))) for own in labels]
        return cls(shares, labels, sums)

    @property
    def parents(self) -> Array:
        return np.concatenate([each.parents for each in self.shares])

    def forward(self, u: Array) -> tuple[Array, Array, list[Any]]:
        """p and h, as labels x points, and a tape."""
        totals, tapes = np.zeros((2, self.sums[0].shape[0], len(u))), []
        for shares, sums in zip(self.shares, self.sums, strict=True):
            values, tape = shares.forward(u)
            tapes.append(tape)
            for total, each in zip(totals, values, strict=True):
                total += sums @ np.broadcast_to(each, (sums.shape[1], len(u)))
        return totals[0], totals[1], tapes

    def pull_back(self, tapes: list[Any], d_p: Array, d_h: Array, gradient: Array) -> None:
        for shares, labels, tape in zip(self.shares, self.labels, tapes, strict=True):
            shares.pull_back(tape, [d_p[labels], d_h[labels]], gradient)
