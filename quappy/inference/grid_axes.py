"""The axes of a grid, with ranges that hold all but a negligible part of the mass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quappy.approximations.grid_masses import Axis, just_inside, marginal, points_of
from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.objective import Objective
from quappy.density.unconstrained import Unconstrained
from quappy.transforms.constraints import Constraints

_NEGLIGIBLE = 2e-6  # The share of the mass that an outermost slice of cells may hold.
_TRIAL_POINTS = {1: 200, 2: 48, 3: 24, 4: 14}
_FIRST_REACH, _WIDENING, _MOST_WIDENINGS = 2.5, 0.5, 12  # In t, so from 6 sds to a few thousand.
_FULLEST = 0.12  # The share of the mass in one even cell, above which cells are warped instead.
_ALONE = 0.05


@dataclass(frozen=True)
class Cells:
    """An axis, and the coordinate in which its cells' masses are density times width."""

    axis: Axis
    middles: Array
    widths: Array
    is_warped: bool = False
    """Whether that is the unconstrained coordinate, which reaches mass too near a bound for floating point."""

    @classmethod
    def of(cls, axis: Axis) -> "Cells":
        """Given values that are evenly spaced all count alike."""
        if axis.edges is not None:
            return cls(axis, axis.values, np.diff(axis.edges))
        return cls(axis, axis.values, np.gradient(axis.values) if len(axis.values) > 1 else np.ones(1))


def log_masses(objective: Objective, constraints: Constraints, cells: Sequence[Cells]) -> Array:
    plain = np.flatnonzero([not each.is_warped for each in cells])
    unconstrained = Unconstrained(
        objective, Constraints(constraints.lower, constraints.upper, (), plain), jacobian=True
    )
    middles = [Axis(each.middles) for each in cells]
    shape = [len(each.middles) for each in cells]
    masses = np.empty(np.prod(shape))
    for some in blocks(len(masses), 4 * BLOCK_CELLS):
        us = points_of(middles, np.arange(some.start, some.stop))
        if all(each.axis.edges is None for each in cells):
            masses[some] = _closed_log_density(objective, constraints, us)
            continue
        us[:, plain] = np.where(_is_within(us, constraints), just_inside(us, constraints), us)[:, plain]
        is_allowed = constraints.contains(unconstrained.constrain(us))
        masses[some] = np.where(is_allowed, unconstrained.log_density(us), -np.inf)
    return masses.reshape(shape) + sum(np.ix_(*(np.log(each.widths) for each in cells)))


def _is_within(points: Array, constraints: Constraints) -> Array:
    return (points >= constraints.lower) & (points <= constraints.upper)


def _closed_log_density(objective: Objective, constraints: Constraints, points: Array) -> Array:
    """The log-density, also on the bounds themselves, where a formula such as 0 log 0 has only a limit."""
    inner = just_inside(points, constraints)
    values = objective.log_density(points)
    if (undefined := np.isnan(values) & (inner != points).any(axis=1)).any():
        values[undefined] = objective.log_density(inner[undefined])
    is_inside = _is_within(points, constraints).all(axis=1) & constraints.contains(inner)
    return np.where(is_inside & ~np.isnan(values), values, -np.inf)


@dataclass(frozen=True)
class _Range:
    """One element's range: its unconstrained coordinate is centre + sd sinh(t), for t between the two `ends`."""

    constraints: Constraints
    centre: float
    sd: float
    ends: Array

    @classmethod
    def of(cls, draws: Array, lower: Array, upper: Array) -> "_Range":
        constraints = Constraints(lower, upper)
        u = constraints.unconstrain(draws[:, None])[:, 0]
        low, centre, high = np.quantile(u, [0.16, 0.5, 0.84])
        return cls(constraints, centre, float((high - low) / 2 or np.std(u)), np.array([-_FIRST_REACH, _FIRST_REACH]))

    def _values(self, u: Array) -> Array:
        return self.constraints.constrain(self.constraints.representable(u[:, None]))[:, 0]

    def ts(self, count: int) -> Array:
        """The walls and middles of cells, in the order of their values."""
        ts = np.linspace(self.ends[0], self.ends[1], 2 * count + 1)
        return ts[::-1] if (self.constraints.sign < 0).any() else ts

    def warped(self, count: int) -> Cells:
        """Cells that crowd near the centre and near a bound."""
        u = self.centre + self.sd * np.sinh(self.ts(count))
        values = self._values(u)
        return Cells(Axis(values[1::2], values[::2]), u[1::2], np.abs(np.diff(u[::2])), is_warped=True)

    def even(self, count: int) -> Cells:
        low, high = np.sort(self._values(self.centre + self.sd * np.sinh(self.ends)))
        (lower,), (upper,) = self.constraints.lower, self.constraints.upper
        slack = 0.05 * (high - low)
        values = np.linspace(
            lower if low - lower < slack else low, upper if upper - high < slack else high, 2 * count + 1
        )
        return Cells.of(Axis(values[1::2], values[::2]))

    def fitted(self, trial: Cells, shares: Array, count: int) -> Cells:
        """Cut to where a trial grid found mass. Cells are evenly spaced, unless that would blur the posterior."""
        kept = np.flatnonzero((shares.cumsum() > _NEGLIGIBLE) & (shares[::-1].cumsum()[::-1] > _NEGLIGIBLE))
        walls = self.ts(len(shares))[::2]
        cut = replace(self, ends=np.sort(walls[[kept[0], kept[-1] + 1]]))
        even = cut.even(count)
        edges, even_edges = np.asarray(trial.axis.edges), np.asarray(even.axis.edges)
        fullest = np.diff(np.interp(even_edges, edges, np.append(0, shares.cumsum()))).max()
        is_spiked = np.nanmax((shares / np.diff(edges))[kept]) > 2 * fullest / even.widths[0]
        return cut.warped(count) if is_spiked or fullest > max(_FULLEST, 6 / count) else even


def find_cells(
    objective: Objective, constraints: Constraints, draws: Array, given: Sequence[Axis | None], count: int
) -> tuple[list[Cells], list[int]] | None:
    """Cells for every element, from rough `draws`, and the elements whose tail is still cut off. None without mass."""
    ranges = {
        i: _Range.of(draws[:, i], constraints.lower[i : i + 1], constraints.upper[i : i + 1])
        for i, axis in enumerate(given)
        if axis is None
    }
    for widenings_left in reversed(range(_MOST_WIDENINGS)):
        cells = [
            Cells.of(axis) if axis else ranges[i].warped(_TRIAL_POINTS[len(given)]) for i, axis in enumerate(given)
        ]
        masses = log_masses(objective, constraints, cells)
        if not np.isfinite(masses.max()):
            return None
        masses = np.exp(masses - masses.max())
        shares = {i: marginal(masses, i) / masses.sum() for i in ranges}
        is_open = {i: shares[i][[0, -1]] > _NEGLIGIBLE for i in ranges}
        cut_off = [i for i in ranges if is_open[i].any()]
        if not cut_off or not widenings_left:
            break
        for i in cut_off:
            ends = ranges[i].ts(1)[::2]
            ranges[i] = replace(ranges[i], ends=np.sort(np.where(is_open[i], ends + _WIDENING * np.sign(ends), ends)))
    return [ranges[i].fitted(each, shares[i], count) if i in ranges else each for i, each in enumerate(cells)], cut_off


def blur(masses: Array) -> float:
    """The share of the mass in cells that have no comparable neighbour along some axis."""
    worst = 0.0
    for axis in (axis for axis, length in enumerate(masses.shape) if length > 2):
        lines = np.moveaxis(masses, axis, 0)
        is_alone = np.maximum(lines[:-2], lines[2:]) < _ALONE * lines[1:-1]
        worst = max(worst, float(lines[1:-1][is_alone].sum()))
    return worst
