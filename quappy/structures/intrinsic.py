"""Fields that say only how neighbours differ: random walks, and the intrinsic autoregression on a map.

The precision is Q / sigma², and the rows of Q sum to 0. So x'Qx is the sum over i < j of -Q[i, j] (x[i] - x[j])²,
which is a sum over rows like any likelihood. The level is then fixed by a sum of 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from quappy.arrays import Array
from quappy.distributions.continuous import NORMAL
from quappy.graph.functions import LOG_SQRT_TAU, log
from quappy.graph.node import ZERO
from quappy.linalg.sparse_factor import SparseFactor, factor_of
from quappy.structures.field import Links, fresh_noise

_SIGMA = NORMAL.arguments[1:]
_DIFFERENCE = replace(
    NORMAL,
    name="difference",
    arguments=_SIGMA,
    log_density=lambda x, sigma, neighbour, weight, share, constant: (
        constant - 0.5 * weight * ((x - neighbour) / sigma) ** 2 - share * log(sigma)
    ),
)
_ISLAND = replace(
    NORMAL, name="island", arguments=_SIGMA, log_density=lambda x, sigma: NORMAL.log_density(x, ZERO, sigma)
)

# The inverse of a tridiagonal matrix with a diagonal twice the rest falls by half or more with each step from its own.
_REACH = 32
_NEGLIGIBLE = 1e-12


class Intrinsic(ABC):
    nullity = 1
    """How many directions of each set Q leaves free."""

    @property
    @abstractmethod
    def precision(self) -> Any:
        """Q."""

    @property
    @abstractmethod
    def sums(self) -> Array: ...

    @property
    @abstractmethod
    def log_determinant(self) -> float:
        """Of Q, without its zero eigenvalues."""

    def links(self) -> list[Links]:
        pairs = sparse.tril(self.precision, -1)
        owners = self.sums[pairs.row]
        # Each pair takes a like share of the normalising constant.
        shares = ((np.bincount(self.sums + 1)[1:] - self.nullity) / np.bincount(owners))[owners]
        constants = 0.5 * self.log_determinant / max(pairs.nnz, 1) - shares * LOG_SQRT_TAU
        # What all pairs share is one number, of which the kernel then takes its powers once.
        inputs = tuple(each[0] if len(each) and not np.ptp(each) else each for each in (-pairs.data, shares, constants))
        links = [
            Links(_DIFFERENCE, pairs.row.astype(np.intp), pairs.col.astype(np.intp), inputs),
            Links(_ISLAND, np.flatnonzero(self.sums < 0), None),
        ]
        return [each for each in links if len(each.elements)]


@dataclass(frozen=True, eq=False)
class Map(Intrinsic):
    """An area with no neighbours is normal(0, sigma)."""

    neighbours: Any
    """Sparse and symmetric, with nothing on its diagonal. An entry is the weight of a pair."""

    @cached_property
    def precision(self) -> Any:
        degrees = self.neighbours.sum(axis=1)
        return sparse.csr_array(sparse.diags_array(np.where(degrees > 0, degrees, 1.0)) - self.neighbours)

    @cached_property
    def sums(self) -> Array:
        parts = csgraph.connected_components(self.neighbours, directed=False)[1]
        is_large = np.bincount(parts) > 1
        return np.where(is_large, is_large.cumsum() - 1, -1)[parts]

    @cached_property
    def _factor(self) -> SparseFactor:
        return factor_of(self.precision, self.sums)

    @property
    def log_determinant(self) -> float:
        return -2 * self._factor.log_volume

    def sample(self, rng: np.random.Generator, arguments: Sequence[Any], draws: int) -> Array:
        return arguments[0] * self._factor.unwhiten(fresh_noise(rng, self._factor.rank, draws).T).T

    def conditional(
        self, sites: Array, known: Callable[[Array], Array], arguments: Sequence[Any], noise: Array, *, is_joint: bool
    ) -> Array:
        """Every area of the map is an element, so a site is an element's position."""
        return known(sites)


@dataclass(frozen=True, eq=False)
class Walk(Intrinsic):
    """Q = D' inv(T) D, where the contrasts D x have the covariance sigma² T.

    In the first order, they are the steps, and T has the gaps h on its diagonal. In the second, they are the changes of
    slope. A gap then spreads h - 1 unseen shocks over the contrasts at its two ends, so T is tridiagonal.
    """

    sites: Array
    """Elements x 2: the series, numbered from 0, and the time, a whole number."""
    order: int

    @property
    def nullity(self) -> int:  # type: ignore[override]
        return self.order

    @cached_property
    def sums(self) -> Array:
        return self.sites[:, 0].astype(np.intp)

    @cached_property
    def _sequence(self) -> Array:
        return np.lexsort(self.sites.T[::-1])

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """The places in `_sequence` at which a step starts, and its gap."""
        series, times = self.sites[self._sequence].T
        starts = np.flatnonzero(np.diff(series) == 0)
        return starts, np.diff(times)[starts]

    def _contrasts(self) -> tuple[Any, Array]:
        """D, and T as its diagonal and the one below."""
        starts, gaps = self._steps
        identity = sparse.eye_array(len(self.sites), format="csr")
        steps = identity[self._sequence[starts + 1]] - identity[self._sequence[starts]]
        if self.order == 1:
            return steps, np.array([gaps, np.zeros(len(gaps))])
        slopes = sparse.diags_array(1 / gaps) @ steps
        before = np.flatnonzero(np.diff(starts) == 1)
        spread = (gaps - 1) * (2 * gaps - 1) / (6 * gaps)
        shared = ((gaps**2 - 1) / (6 * gaps))[before + 1]
        shared[np.diff(before, append=-1) != 1] = 0
        return slopes[before + 1] - slopes[before], np.array([1 + spread[before] + spread[before + 1], shared])

    @property
    def precision(self) -> Any:
        contrasts, covariance = self._contrasts()
        return sparse.csr_array(contrasts.T @ _tridiagonal_inverse(covariance) @ contrasts)

    @property
    def log_determinant(self) -> float:
        """In the second order the trend has no proper prior, so there is no constant to get right."""
        return float(np.log(np.bincount(self.sums)).sum() - np.log(self._steps[1]).sum()) if self.order == 1 else 0.0

    def sample(self, rng: np.random.Generator, arguments: Sequence[Any], draws: int) -> Array:
        """In the second order, with no linear trend."""
        starts, gaps = self._steps
        root = linalg.cholesky_banded(self._contrasts()[1], lower=True)
        noise = fresh_noise(rng, root.shape[1], draws)
        steps = root[0, :, None] * noise
        steps[1:] += root[1, :-1, None] * noise[:-1]
        if self.order == 2:
            changes = np.zeros((len(starts), draws))
            changes[1:][np.diff(starts) == 1] = steps
            steps = gaps[:, None] * changes.cumsum(axis=0)
        values = np.zeros((len(self.sites), draws))
        values[self._sequence[starts + 1]] = steps
        # A series inherits a level and a slope from the one before, which is then removed with its own.
        values[self._sequence] = values[self._sequence].cumsum(axis=0)
        values -= self._means(values)
        if self.order == 2:
            times = self.centred_times
            values -= times * self._means(times * values) / self._means(times**2)
        return arguments[0] * values

    @property
    def centred_times(self) -> Array:
        """Elements x 1: the direction of each series' trend."""
        return self.sites[:, 1:] - self._means(self.sites[:, 1:])

    def _means(self, values: Array) -> Array:
        members = sparse.csr_array((np.ones(len(self.sums)), (self.sums, np.arange(len(self.sums)))))
        return (members @ values / np.bincount(self.sums)[:, None])[self.sums]

    def conditional(
        self, sites: Array, known: Callable[[Array], Array], arguments: Sequence[Any], noise: Array, *, is_joint: bool
    ) -> Array:
        """With Q over old and new sites together, the new have the precision Q[new, new] and mean that zeroes Q x."""
        size = len(self.sites)
        rows = Walk(np.vstack([self.sites, sites]), self.order).precision[size:]
        near = np.unique(rows.indices[rows.indices < size])
        factor = factor_of(rows[:, size:], np.full(len(sites), -1))
        mean = -factor.solve((rows[:, near] @ known(near)).T).T
        spread = factor.unwhiten(noise.T).T if is_joint else np.sqrt(factor.variances)[:, None] * noise
        return mean + arguments[0] * spread


class SplineWalk(Walk):
    """Of the second order, on a spline's weights. The times are their places along x, so a line in x costs nothing.

    A shock is twice a weight's distance from the line through its neighbours. With the gaps h and k on its two sides,
    that is the change of slope times 2hk/(h + k), and if they are equal it is the change of step. So the curve may bend
    more where the knots are close, and sigma has the units of the weights whatever those of x.
    """

    def _contrasts(self) -> tuple[Any, Array]:
        starts, gaps = self._steps
        before = np.flatnonzero(np.diff(starts) == 1)
        variances = ((1 / gaps[before] + 1 / gaps[before + 1]) / 2) ** 2
        return super()._contrasts()[0], np.array([variances, np.zeros(len(before))])


def _tridiagonal_inverse(bands: Array) -> Any:
    """To rounding error, as a sparse matrix. Columns that lie far apart are found by one solve."""
    size = bands.shape[1]
    if not bands[1].any():
        return sparse.diags_array(1 / bands[0])
    period = 2 * _REACH + 1
    solved = linalg.solveh_banded(bands, np.eye(period)[np.arange(size) % period], lower=True)
    rows = np.arange(size)[:, None].repeat(period, axis=1)
    columns = rows + np.arange(-_REACH, _REACH + 1)
    is_inside = (columns >= 0) & (columns < size)
    rows, columns = rows[is_inside], columns[is_inside]
    values = solved[rows, columns % period]
    kept = np.abs(values) * np.sqrt(bands[0, rows] * bands[0, columns]) > _NEGLIGIBLE
    return sparse.csr_array((values[kept], (rows[kept], columns[kept])), (size, size))
