"""Exact posteriors on a grid, with ranges that hold all but a negligible part of the mass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from quappy.approximations.grid_masses import Axis as Axis
from quappy.approximations.grid_masses import just_inside, marginal, points_of
from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.density.objective import Objective
from quappy.inference.importance.sampler import WeightedDraws
from quappy.transforms.constraints import Constraints

LogDensity = Callable[[Array], Array]

_NEGLIGIBLE = 2e-6  # The share of the mass that an outermost slice of cells may hold.
_TRIAL_POINTS = {1: 200, 2: 48, 3: 24, 4: 14}


def closed_log_density(objective: Objective, constraints: Constraints, points: Array) -> Array:
    """The log-density, also on the bounds themselves, where a formula such as 0 log 0 has only a limit."""
    inner = just_inside(points, constraints)
    log_densities = objective.log_density(points)
    if (undefined := np.isnan(log_densities) & (inner != points).any(axis=1)).any():
        log_densities[undefined] = objective.log_density(inner[undefined])
    is_inside = ((points >= constraints.lower) & (points <= constraints.upper)).all(axis=1) & constraints.contains(
        inner
    )
    return np.where(is_inside & ~np.isnan(log_densities), log_densities, -np.inf)


def log_masses(log_density: LogDensity, axes: Sequence[Axis]) -> Array:
    shape = [len(axis.values) for axis in axes]
    masses = np.empty(np.prod(shape))
    for cells in blocks(len(masses), 4 * BLOCK_CELLS):
        masses[cells] = log_density(points_of(axes, np.arange(cells.start, cells.stop)))
    masses = masses.reshape(shape) + sum(np.ix_(*map(_log_widths, axes)))
    # A cell that rounding has pushed onto a spike at a bound holds nothing. A given value there is for the caller.
    is_lost = np.isnan(masses) | ((masses == np.inf) & all(axis.edges is not None for axis in axes))
    return np.where(is_lost, -np.inf, masses)


@dataclass
class Range:
    """One element's range, in its unconstrained coordinate, as sinh(t) sds from the centre."""

    constraints: Constraints
    centre: float
    sd: float
    reach: Array

    def at(self, t: Array) -> Array:
        return self.constraints.constrain((self.centre + self.sd * np.sinh(t))[:, None])[:, 0]

    def warped(self, count: int) -> Axis:
        """Cells that crowd near the centre and near a bound."""
        ts = np.linspace(self.reach[0], self.reach[1], 2 * count + 1)
        values = self.at(ts[:: 1 if self.at(ts[-1:]) > self.at(ts[:1]) else -1])
        return Axis(values[1::2], values[::2])

    def even(self, count: int) -> Axis:
        low, high = np.sort(self.at(self.reach))
        (lower,), (upper,) = self.constraints.lower, self.constraints.upper
        slack = 0.05 * (high - low)
        values = np.linspace(
            lower if low - lower < slack else low, upper if upper - high < slack else high, 2 * count + 1
        )
        return Axis(values[1::2], values[::2])


def find_axes(
    log_density: LogDensity,
    constraints: Constraints,
    weighted_draws: WeightedDraws,
    given: Sequence[Axis | None],
    count: int,
) -> tuple[list[Axis], list[int]] | None:
    """Axes for the elements that have none, and which of those still cut off a tail.

    They are evenly spaced, unless that would blur the posterior. None if they find no mass.
    """
    ranges = {}
    for element in (element for element, axis in enumerate(given) if axis is None):
        own = Constraints(constraints.lower[element : element + 1], constraints.upper[element : element + 1])
        is_held = weighted_draws.weights > 0
        u = own.unconstrain(weighted_draws.points[is_held, element, None])[:, 0]
        low, centre, high = np.quantile(
            u, [0.16, 0.5, 0.84], weights=weighted_draws.weights[is_held], method="inverted_cdf"
        )
        ranges[element] = Range(own, centre, float((high - low) / 2 or np.std(u)), np.array([-2.5, 2.5]))

    def trial() -> tuple[list[Axis], Array]:
        axes = [axis or ranges[i].warped(_TRIAL_POINTS[len(given)]) for i, axis in enumerate(given)]
        masses = log_masses(log_density, axes)
        masses = np.exp(masses - masses.max())
        return axes, masses / masses.sum()

    for _ in range(8):
        axes, masses = trial()
        if np.isnan(masses).any():
            return None
        open_ends = {i: marginal(masses, i)[[0, -1]] > _NEGLIGIBLE for i in ranges}
        if not any(ends.any() for ends in open_ends.values()):
            break
        for i, ends in open_ends.items():
            ranges[i].reach = ranges[i].reach + 0.5 * ends * [-1, 1]
    chosen = list(axes)
    for i, own_range in ranges.items():
        shares, edges = marginal(masses, i), axes[i].edges
        assert edges is not None
        kept = np.flatnonzero((np.cumsum(shares) > _NEGLIGIBLE) & (np.cumsum(shares[::-1])[::-1] > _NEGLIGIBLE))
        own_range.reach = np.linspace(own_range.reach[0], own_range.reach[1], len(edges))[[kept[0], kept[-1] + 1]]
        even = own_range.even(count)
        assert even.edges is not None
        fullest = np.diff(np.interp(even.edges, edges, np.append(0, np.cumsum(shares)))).max()
        is_spiked = np.nanmax((shares / np.diff(edges))[kept]) > 2 * fullest / np.diff(even.edges)[0]
        chosen[i] = own_range.warped(count) if is_spiked or fullest > max(0.12, 6 / count) else even
    return chosen, [i for i, ends in open_ends.items() if ends.any()]


def _log_widths(axis: Axis) -> Array:
    """How much of the line each value stands for. Given values that are evenly spaced all count alike."""
    if axis.edges is not None:
        return np.log(np.diff(axis.edges))
    return np.log(np.gradient(axis.values)) if len(axis.values) > 1 else np.zeros(1)


def blur(masses: Array) -> float:
    """The share of the mass in cells that have no comparable neighbour along some axis."""
    worst = 0.0
    for axis in (axis for axis, length in enumerate(masses.shape) if length > 2):
        lines = np.moveaxis(masses, axis, 0)
        is_alone = np.maximum(lines[:-2], lines[2:]) < 0.05 * lines[1:-1]
        worst = max(worst, float(lines[1:-1][is_alone].sum()))
    return worst
