"""Expressions on the rows of some likelihoods, summed within each label of a group effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.row_functions import RowFunctions


class LabelSums:
    """Each likelihood has its own `functions`, all with as many outputs, and `labels` from 0 to `count` - 1."""

    def __init__(
        self, functions: Sequence[RowFunctions], labels: Sequence[Array], count: int, *, are_means: bool = False
    ) -> None:
        from scipy import sparse

        self.functions = functions
        self.parents = np.concatenate([each.parents for each in functions])
        rows = np.bincount(np.concatenate(labels), minlength=count)
        weights = 1 / rows.clip(1) if are_means else np.ones(count)
        self._sums = [sparse.csr_array((weights[own], (own, np.arange(len(own)))), (count, len(own))) for own in labels]
        self._transposed = [sums.T.tocsr() for sums in self._sums]

    def forward(self, u: Array) -> tuple[Array, list[Any]]:
        """Outputs x labels x points, and a tape."""
        totals = np.zeros((self.functions[0].count, self._sums[0].shape[0], len(u)))
        tapes = []
        for functions, sums in zip(self.functions, self._sums, strict=True):
            values, tape = functions.forward(u)
            tapes.append(tape)
            for total, each in zip(totals, values, strict=True):
                total += sums @ np.broadcast_to(each, (sums.shape[1], len(u)))
        return totals, tapes

    def pull_back(self, tapes: list[Any], adjoints: Sequence[Array], gradient: Array) -> None:
        for functions, transposed, tape in zip(self.functions, self._transposed, tapes, strict=True):
            functions.pull_back(tape, [transposed @ adjoint for adjoint in adjoints], gradient)
