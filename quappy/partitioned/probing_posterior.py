"""A log-posterior that makes the test of its bell curve in the same pass as the last Newton step.

The test's points follow from the mode and its covariance, and the step before has already fixed both very nearly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quappy.arrays import Array
from quappy.density.log_posterior import LogPosterior
from quappy.density.objective import Expansion
from quappy.density.term import Term
from quappy.inference.fairness import oblique_offsets
from quappy.linalg.cholesky import Cholesky
from quappy.partitioned.partition_term import PartitionedTerm

# A density that is within so many nats of its bell curve at a point is taken to be parallel to it for so many sds.
_CLOSE_FIT, _NEARBY = 0.5, 0.5


class _Probe(NamedTuple):
    points: Array
    log_densities: Array
    mode: Array
    peak: float
    factor: Cholesky

    def bell_curve(self, points: Array) -> Array:
        return self.peak - np.square(self.factor.whiten(points - self.mode)).sum(axis=1) / 2

    def near(self, points: Array) -> Array | None:
        """The log-densities at points that are all but its own. None if it cannot vouch for them."""
        if points.shape != self.points.shape:
            return None
        misfits = self.log_densities - self.bell_curve(self.points)
        distances = np.linalg.norm(self.factor.whiten(points - self.points), axis=1)
        is_known = (np.abs(misfits) < _CLOSE_FIT) & (distances < _NEARBY)
        return self.bell_curve(points) + misfits if is_known.all() else None


class ProbingPosterior(LogPosterior):
    def __init__(self, terms: Sequence[Term], size: int, local: Array | None) -> None:
        super().__init__(terms, size, local)
        self._factor: Cholesky | None = None
        self._probe: _Probe | None = None

    def hessian(self, point: Array) -> Expansion:
        points = None if self._factor is None else point + oblique_offsets(self._factor)
        for term in self.terms:
            if isinstance(term, PartitionedTerm) and points is not None:
                term.fetch(point, points)
        here = super().hessian(point)
        self._factor = factor if here.is_finite and (factor := here.curvature.factor()).is_definite else None
        self._probe = None
        if points is not None and self._factor is not None:
            step = self._factor.solve(here.gradient)
            peak = here.value + here.gradient @ step / 2
            self._probe = _Probe(points, super().log_density(points), point + step, peak, self._factor)
        return here

    def log_density(self, points: Array) -> Array:
        known = None if self._probe is None else self._probe.near(points)
        return super().log_density(points) if known is None else known
