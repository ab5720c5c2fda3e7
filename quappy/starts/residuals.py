"""Starts that the data informs: least squares, and scales read off the residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import form_of
from quappy.density.design import Dense, Design
from quappy.density.objective import Objective
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.values import joined
from quappy.distributions.continuous import LOGNORMAL, NORMAL
from quappy.distributions.family import POSITIVE, REAL
from quappy.graph.node import Node
from quappy.language.spec import Density, flatten
from quappy.transforms.constraints import Constraints

_SAMPLE_ROWS = 400
_ROUNDING = 2e-14  # Relative to the outcome: residuals this small are the rounding of a hundred operations.
_SMALL_SCALE = 0.03  # Of the outcome's sd. The rows then outweigh the priors a thousand times more than at the sd.
_TOWARD_BOUND = 0.9  # The share of the way that an element goes to a bound which least squares would cross.


class Residuals:
    """A likelihood with a location and a scale. Its scale can be read off its residuals."""

    def __init__(self, density: Density, term: RowTerm, rows: int = _SAMPLE_ROWS) -> None:
        self.density = density
        self.term = subsample(term, rows)
        self.family = density.family.plain
        self.skeleton = form_of(density)[0].skeleton[: 1 + len(self.family.arguments)]
        outcome = np.atleast_1d(joined(self.skeleton[0], [], self.term.inputs))
        self.target = np.log(outcome) if self.family is LOGNORMAL else outcome
        self.middle = float(self.target.sum()) / len(self.target)
        self.sd = float(_rms(self.target - self.middle))
        self.is_logged = self.skeleton[-1].op == "exp"
        slot = self.skeleton[-1].args[0] if self.is_logged else self.skeleton[-1]
        self.design = self.term.designs[slot.value[1]] if slot.op == "leaf" and slot.degree else None
        self.intercepts = self.design and intercepts_of(self.design)

    @staticmethod
    def apply_to(density: Density) -> bool:
        family = density.family.plain
        has_scale = family.shape == "scalar" and len(family.arguments) > 1 and family.arguments[-1].domain is POSITIVE
        is_observed = not any(node.degree for node in flatten([density.outcome]))
        return has_scale and is_observed and not family.parts and family.arguments[family.main].domain is REAL

    def _value(self, position: int, x: Array) -> Any:
        return joined(self.skeleton[position], [design.value(x) for design in self.term.designs], self.term.inputs)

    def location(self, x: Array) -> Any:
        return self._value(1 + self.density.family.main, x)

    def spread(self, x: Array) -> Any:
        return _rms(self.target - self.location(x))

    def has_collapsed(self, x: Array) -> bool:
        return bool((self._value(-1, x) < _ROUNDING * (abs(self.middle) + 2 * self.sd)).any())

    def set_scale(self, x: Array, scale: Any, constraints: Constraints) -> None:
        """Move the scale's intercept, in one point or in many, so that the scale is about `scale`."""
        design, elements = self.design, self.intercepts
        if design is None or elements is None:
            return
        now, moved = x.take(elements, -1), np.asarray(np.log(scale) if self.is_logged else scale)[..., None]
        if design.offset is not None or sum(len(part.elements) for part in design.parts) > len(elements):
            moved = moved + now - np.atleast_1d(design.value(x)).mean(axis=-1, keepdims=True)
        x[..., elements] = np.where(
            (moved > constraints.lower[elements]) & (moved < constraints.upper[elements]), moved, now
        )


def residuals_of(likelihoods: Sequence[Density], terms: Sequence[RowTerm]) -> list[Residuals]:
    return [Residuals(*pair) for pair in zip(likelihoods, terms, strict=True) if Residuals.apply_to(pair[0])]


def _rms(values: Array) -> Any:
    return np.sqrt(np.vecdot(values, values) / values.shape[-1])


def intercepts_of(design: Design) -> Array | None:
    """Elements that move every row of a predictor alike."""
    for part in design.parts:
        if not isinstance(part, Dense):
            if part.coefficient is None:
                return part.elements
        elif all(piece.ndim < 2 for piece in part.pieces):
            for position, piece in enumerate(part.pieces):
                if not piece.ndim and piece == 1:
                    return part.elements[position : position + 1]
    return None


def with_scales_fitted(points: Array, residuals: Sequence[Residuals], constraints: Constraints) -> Array:
    points = points.copy()
    for each in residuals:
        each.set_scale(points, each.spread(points), constraints)
    return points


def least_squares(
    point: Array, residuals: Sequence[Residuals], objective: Objective, constraints: Constraints, is_spread: Array
) -> Array:
    """One Newton step with the scales held small, which for a linear Gaussian model is nearly least squares."""
    point, free = point.copy(), ~is_spread
    for each in residuals:
        each.set_scale(point, _SMALL_SCALE * (each.sd or 1.0), constraints)
    for _ in range(2):
        here = objective.hessian(point)
        if not (here.is_finite and free.any()):
            break
        curvature = here.curvature
        if curvature.arrow is not None and not free[curvature.arrow.local].all():
            # `factor` holds no eliminated element, such as a sigma[g], so those are cut loose from the others.
            curvature = curvature.transformed(free.astype(float), (~free).astype(float), ())
        moved = point + curvature.factor(free).solve(np.where(free, here.gradient, 0.0))
        outside = ~((moved > constraints.lower) & (moved < constraints.upper))
        if not outside.any():
            return moved
        # Hold what left its bounds near the bound that it crossed, and solve for the others again.
        point[outside] += _TOWARD_BOUND * (np.clip(moved, constraints.lower, constraints.upper) - point)[outside]
        free = free & ~outside
    return point


def is_linear_gaussian(density: Density) -> bool:
    return density.family in (NORMAL, LOGNORMAL) and isinstance(mean := density.arguments[0], Node) and mean.degree == 1
