"""`grid`: the exact posterior of a few elements, on a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy import limits
from quappy.arrays import Array, quietly
from quappy.errors import FitError, ModelError, QuappyError, suggest, warn
from quappy.fit.failures import failure
from quappy.fit.inputs import Inputs, inputs_of
from quappy.inference.grid_axes import Axis, blur, closed_log_density, find_axes, log_masses, marginal, points_of
from quappy.inference.importance.sampler import resample
from quappy.inference.optimize.search import find_modes
from quappy.inference.problem import Problem
from quappy.options import check_count
from quappy.posterior.base import Posterior
from quappy.posterior.refinement import refined_around
from quappy.predictive.selection import select

_POINTS = {1: 1000, 2: 150, 3: 50, 4: 26}
_MOST_BLUR = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Posterior):
    axes: Sequence[Axis]
    masses: Array
    log_mass: float
    method = "grid"

    @property
    @quietly
    def table(self) -> pd.DataFrame:
        """A row for each cell: the parameters, the derived quantities, and `posterior`, which sums to 1."""
        selection = select(self.model, None, all_derived=True)
        values = selection.values(points_of(self.axes, np.arange(self.masses.size)).T)
        return pd.DataFrame(np.column_stack([values.T, self.masses.ravel()]), columns=[*selection.names, "posterior"])

    def headline(self) -> str:
        return f"Grid of {' x '.join(f'{length:,}' for length in self.masses.shape)} points"

    def log_normaliser(self) -> float:
        return self.log_mass

    def propose(self, rng: np.random.Generator, count: int) -> Array:
        places = np.unravel_index(resample(rng, self.masses.ravel(), count), self.masses.shape)
        return np.column_stack([axis.within(place, rng) for axis, place in zip(self.axes, places, strict=True)])

    def is_allowed(self, draws: Array) -> Array:
        # Given values may lie on a bound.
        if all(axis.edges is None for axis in self.axes):
            return np.ones(len(draws), bool)
        constraints = self.model.constraints
        return super().is_allowed(
            np.clip(draws, np.nextafter(constraints.lower, np.inf), np.nextafter(constraints.upper, -np.inf))
        )

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return self._means, np.sqrt(self.covariance().diagonal())

    @cached_property
    def _means(self) -> Array:
        return np.array([marginal(self.masses, i) @ axis.values for i, axis in enumerate(self.axes)])

    def quantiles(self, probabilities: Array) -> Array:
        return np.column_stack(
            [axis.quantiles(marginal(self.masses, i), probabilities) for i, axis in enumerate(self.axes)]
        )

    def covariance(self) -> Array:
        offsets = np.ix_(*(axis.values - mean for axis, mean in zip(self.axes, self._means, strict=True)))
        return np.array([[(self.masses * (a * b)).sum() for a in offsets] for b in offsets])

    def joint_density(self, first: int, second: int) -> tuple[Array, Array, Array]:
        masses = np.einsum(self.masses, range(self.masses.ndim), [first, second])
        return self.axes[first].values, self.axes[second].values, masses


@quietly
def grid(
    model: str,
    data: Any,
    *,
    points: int | None = None,
    axes: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    missing: str = "raise",
) -> Grid:
    """The exact posterior of up to four elements, on a grid.

    Parameters
    ----------
    points
        How many values each element gets. Their ranges are found from the posterior.
    axes
        The values to use for some or all elements, by name. Draws of those are then these values.

    Examples
    --------
    >>> posterior = qp.grid("k ~ binomial(2, p); p ~ uniform(0, 1)", {"k": 2}, axes={"p": [0, 0.5, 1]})
    >>> posterior.table
         p  posterior
    0  0.0        0.0
    1  0.5        0.2
    2  1.0        0.8
    """
    inputs, reader = inputs_of(model, data, constants=constants, missing=missing)
    layout = inputs.model.layout
    if layout.size > limits.GRID_ELEMENTS:
        raise ModelError(
            f"The model has {layout.size:,} elements, and a grid takes up to {limits.GRID_ELEMENTS}.",
            remedy="Use qp.refine(qp.quap(model, data)), or qp.nuts.",
        )
    given = _given_axes(layout.names, axes)
    count = _POINTS[layout.size] if points is None else check_count("points", points, 2)
    if (cells := math.prod(len(axis.values) if axis else count for axis in given)) > limits.GRID_CELLS:
        raise QuappyError(
            f"The grid would have {cells:,} cells, and the limit is {limits.GRID_CELLS:,}.",
            remedy="Use fewer points, or qp.refine(qp.quap(model, data)).",
        )
    problem = inputs.problem(reader, is_sampled=True)
    log_density = partial(closed_log_density, problem.objective, problem.constraints)
    chosen = [axis for axis in given if axis] if all(given) else _found_axes(inputs, problem, given, count)
    masses = log_masses(log_density, chosen)
    if not np.isfinite(total := special.logsumexp(masses)):
        raise FitError(
            f"The density is {'infinite at a' if total > 0 else 'zero at every'} point of the grid.",
            remedy="Give values inside the parameters' bounds, or leave out axes=.",
        )
    masses = special.softmax(masses)
    if not all(given) and points is None and blur(masses) > _MOST_BLUR:
        warn(
            "The posterior is a ridge that is narrower than the grid's cells.",
            remedy="Centre the predictors, raise points=, or use qp.refine(qp.quap(model, data)).",
        )
    return Grid(inputs, chosen, masses, float(total))


def _given_axes(names: Sequence[str], axes: Mapping[str, Any] | None) -> list[Axis | None]:
    if axes is not None and not isinstance(axes, Mapping):
        raise QuappyError("axes must map names to values.", remedy='Write axes={"p": numpy.linspace(0, 1, 20)}.')
    given: dict[str, Axis | None] = dict.fromkeys(names)
    for name, values in (axes or {}).items():
        if name not in given:
            remedy = suggest(str(name), names, f"The elements are {', '.join(names)}.")
            raise ModelError(f"axes names {name!r}, which is not an element of the model.", remedy=remedy)
        values = pd.to_numeric(np.ravel(values), errors="coerce").astype(float)
        if not len(values) or not np.isfinite(values).all():
            raise QuappyError(f"The axis of {name!r} must be finite numbers.")
        given[name] = Axis(np.unique(values))
    return list(given.values())


def _found_axes(inputs: Inputs, problem: Problem, given: Sequence[Axis | None], count: int) -> list[Axis]:
    modes = find_modes(problem)
    best = modes[0]
    if best.is_improper(problem.constraints):
        raise failure(inputs.model, best.end, best.suspects)
    try:
        weighted_draws = refined_around(inputs, problem, modes).weighted_draws
    except FitError:
        raise failure(inputs.model, best.end, best.suspects) from None
    found = find_axes(
        partial(closed_log_density, problem.objective, problem.constraints),
        problem.constraints,
        weighted_draws,
        given,
        count,
    )
    if found is None:
        raise failure(inputs.model, best.end, best.suspects)
    axes, cut_off = found
    if cut_off:
        warn(
            f"The posterior of {inputs.model.layout.describe(cut_off)} has a tail that no grid can hold.",
            remedy="Its mean and sd may not exist. Report the interval, or tighten the prior.",
        )
    return axes
