"""The exact posterior of a few elements, on a grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy import limits
from quappy.approximations.grid_masses import Axis, Grid
from quappy.errors import FitError, ModelError, QuappyError, suggest, warn
from quappy.fit.failures import no_density
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.fit.sampled import Sampler
from quappy.inference.grid_axes import Cells, blur, find_cells, log_masses
from quappy.model.reader import Reader
from quappy.options import check_count

_POINTS = {1: 1000, 2: 150, 3: 50, 4: 26}
_MOST_BLUR = 0.05


def on_grid(inputs: Inputs, reader: Reader | None) -> Result:
    layout = inputs.model.layout
    if layout.size > limits.GRID_ELEMENTS:
        raise ModelError(
            f"The model has {layout.size:,} elements, and a grid takes up to {limits.GRID_ELEMENTS}.",
            remedy="Use qp.ulam.",
        )
    points = inputs.options.settings.get("points")
    given = _given_axes(layout.names, inputs.options.settings.get("axes", {}))
    count = points or _POINTS[layout.size]
    if (total_cells := math.prod(len(axis.values) if axis else count for axis in given)) > limits.GRID_CELLS:
        raise QuappyError(
            f"The grid would have {total_cells:,} cells, and the limit is {limits.GRID_CELLS:,}.",
            remedy="Use fewer points, or qp.ulam.",
        )
    if inputs.model.constraints.with_spares:
        raise ModelError("A simplex has no volume on a grid of its shares.", remedy="Use qp.ulam.")
    sampler = Sampler(inputs, reader)
    problem = sampler.problem
    cells = [Cells.of(axis) for axis in given if axis] if all(given) else _found_cells(sampler, given, count)
    masses = log_masses(problem.objective, problem.constraints, cells)
    if not np.isfinite(total := special.logsumexp(masses)):
        raise FitError(
            f"The density is {'infinite at a' if total > 0 else 'zero at every'} point of the grid.",
            remedy="Give values inside the parameters' bounds, or leave out axes=.",
        )
    masses = special.softmax(masses)
    if not all(given) and points is None and blur(masses) > _MOST_BLUR:
        raise FitError(
            "The posterior is a ridge that is narrower than the grid's cells.",
            remedy="Centre the predictors, raise points=, or use qp.ulam.",
        )
    return Result("grid", Grid([each.axis for each in cells], masses, problem.constraints), log_mass=float(total))


def grid_settings(points: Any, axes: Any) -> dict[str, Any]:
    """The user's arguments, checked and in plain lists."""
    if axes is not None and not isinstance(axes, Mapping):
        raise QuappyError("axes must map names to values.", remedy='Write axes={"p": numpy.linspace(0, 1, 20)}.')
    plain = {}
    for name, given in (axes or {}).items():
        values = pd.to_numeric(np.ravel(given), errors="coerce").astype(float)
        if not len(values) or not np.isfinite(values).all():
            raise QuappyError(f"The axis of {name!r} must be finite numbers.")
        plain[str(name)] = np.unique(values).tolist()
    return {"points": None if points is None else check_count("points", points, 2), "axes": plain}


def _given_axes(names: Sequence[str], axes: Mapping[str, list[float]]) -> list[Axis | None]:
    for name in axes.keys() - set(names):
        remedy = suggest(name, names, f"The elements are {', '.join(names)}.")
        raise ModelError(f"axes names {name!r}, which is not an element of the model.", remedy=remedy)
    return [Axis(np.array(axes[name])) if name in axes else None for name in names]


def _found_cells(sampler: Sampler, given: Sequence[Axis | None], count: int) -> list[Cells]:
    model, problem = sampler.inputs.model, sampler.problem
    found = find_cells(problem.objective, problem.constraints, sampler.rough_draws(), given, count)
    if found is None:
        raise no_density(model, problem)
    cells, cut_off = found
    if cut_off:
        warn(
            f"The posterior of {model.layout.describe(cut_off)} has a tail that no grid can hold.",
            remedy="Its mean and sd may not exist. Report the interval, or tighten the prior.",
        )
    return cells
