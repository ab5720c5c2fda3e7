"""Where to start climbing: the priors' centres, informed by the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.compiler.design import Dense, Design, design_of
from quappy.compiler.form import split
from quappy.compiler.shortcuts import subsample
from quappy.compiler.term import Term
from quappy.compiler.terms import form_of
from quappy.distributions.continuous import LOGNORMAL, NORMAL
from quappy.distributions.family import POSITIVE, REAL
from quappy.errors import ModelError, suggest
from quappy.graph.node import Node, evaluate
from quappy.inference.objective import Objective
from quappy.inference.space import Space
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.model.priors import Prior

_SAMPLE_ROWS = 400
_ROUNDING = 2e-14


def prior_centres(model: Model) -> Array:
    """A typical value of each element under its prior, inside its bounds."""
    point, space = np.zeros(model.layout.size), model.space
    for prior in model.priors:
        family = prior.density.family
        centre = family.centre or family.mean
        arguments = (
            prior.constants
            if prior.constants is not None
            else [_at(value, prior, point) for value in prior.density.arguments]
        )
        assert centre is not None
        values = centre(*arguments)
        for elements, value in zip(
            prior.elements, values if isinstance(values, tuple) else [values] * len(prior.elements), strict=True
        ):
            point[elements] = value
            if len(space.bounded):
                point[elements] = _inside(point[elements], space.lower[elements], space.upper[elements], arguments[-1:])
    for chart in space.all_charts:
        if chart.kind == "ordered" and not chart.contains(point):
            shares = np.arange(1, len(chart.elements) + 1) / (len(chart.elements) + 1)
            low, high = space.lower[chart.elements].max(), space.upper[chart.elements].min()
            spread = np.log(shares / (1 - shares))
            point[chart.elements] = (
                spread if low < spread[0] and spread[-1] < high else max(low, high - 8) + shares * min(high - low, 8)
            )
    return point


def _inside(values: Array, lower: Array, upper: Array, scale: Sequence[Any]) -> Array:
    if ((values > lower) & (values < upper)).all():
        return values
    width = np.abs(scale[0]) if scale and not isinstance(scale[0], tuple) else 1.0
    fallback = np.where(
        upper < np.inf,
        np.where(lower > -np.inf, (lower + upper) / 2, upper - width),
        np.where(lower > -np.inf, lower + width, 0),
    )
    return np.where((values > lower) & (values < upper), values, fallback)


def _at(value: Node | tuple[Node, ...], prior: Prior, point: Array) -> Any:
    if isinstance(value, tuple):
        return tuple(_at(node, prior, point) for node in value)
    form, size = split((value,)), prior.elements.shape[1]
    slots = {
        "predictor": [design_of(each, prior.reader, size).value(point) for each in form.predictors],
        "input": [prior.reader.value(each) for each in form.inputs],
    }
    return evaluate(form.skeleton[0], lambda slot: slots[slot[0]][slot[1]])


def user_start(model: Model, start: Mapping[str, Any], point: Array) -> Array:
    """`point`, with the values that the user gave."""
    layout, point = model.layout, point.copy()
    for name, value in start.items():
        if name in layout.parameters:
            elements = layout[name].elements
        elif name in layout.names:
            elements = np.array([layout.names.index(name)])
        else:
            remedy = suggest(
                str(name), [*layout.parameters, *layout.names[:1000]], "Remove it. No start value is needed."
            )
            raise ModelError(f"start names {name!r}, which is not a parameter of the model.", remedy=remedy)
        try:
            point[elements] = np.ravel(np.asarray(value, float))
        except (TypeError, ValueError):
            raise ModelError(
                f"The start value of {name!r} must be one number, or {len(elements)} in label order."
            ) from None
    if not (np.isfinite(point).all() and model.space.contains(point)):
        outside = np.flatnonzero(~((point > model.space.lower) & (point < model.space.upper)))
        raise ModelError(
            f"The start value of {layout.describe(outside) if len(outside) else 'the cutpoints or correlations'} is "
            "not allowed by the model.",
            remedy="Give a value strictly inside its bounds, or none.",
        )
    return point


@dataclass(frozen=True)
class Residuals:
    """A likelihood with a location and a scale. Its scale can be read off its residuals."""

    density: Density
    term: Term

    @classmethod
    def of(cls, density: Density, term: Term) -> "Residuals | None":
        family = density.family
        has_scale = family.shape == "scalar" and family.arguments[-1].domain is POSITIVE and len(family.arguments) > 1
        if not has_scale or family.arguments[family.main].domain is not REAL:
            return None
        return cls(density, subsample(term, _SAMPLE_ROWS))

    @cached_property
    def target(self) -> Any:
        outcome = self._value(0, np.empty(0))
        return np.log(outcome) if self.density.family is LOGNORMAL else outcome

    def _value(self, position: int, x: Array) -> Any:
        def read(slot: tuple[str, int]) -> Any:
            return self.term.inputs[slot[1]] if slot[0] == "input" else self.term.designs[slot[1]].value(x)

        return evaluate(form_of(self.density)[0].skeleton[position], read)

    def spread(self, x: Array) -> Any:
        residuals = self.target - self._value(1 + self.density.family.main, x)
        return np.sqrt(np.square(np.atleast_1d(residuals)).mean(axis=-1))

    def has_collapsed(self, x: Array) -> bool:
        return bool(np.min(self._value(-1, x)) < _ROUNDING * np.abs(self.target).max())

    def set_scale(self, x: Array, scale: Any, space: Space) -> None:
        """Move the scale's intercept, in one point or in many, so that the scale is about `scale`."""
        node = form_of(self.density)[0].skeleton[-1]
        slot = node.args[0] if node.op == "exp" else node
        if slot.op != "leaf" or not slot.degree:
            return
        design = self.term.designs[slot.value[1]]
        if (elements := _intercepts(design)) is None:
            return
        wanted, now = np.log(scale) if node.op == "exp" else scale, design.value(x)
        is_alone = design.offset is None and len(design.parts) == 1 and len(elements) == len(design.parts[0].elements)
        moved = np.asarray(wanted)[..., None] + (
            0 if is_alone else x[..., elements] - np.atleast_1d(now).mean(axis=-1, keepdims=True)
        )
        x[..., elements] = np.where(
            (moved > space.lower[elements]) & (moved < space.upper[elements]), moved, x[..., elements]
        )


def _intercepts(design: Design) -> Array | None:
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


def with_scales_fitted(points: Array, residuals: Sequence[Residuals], space: Space) -> Array:
    points = points.copy()
    for each in residuals:
        each.set_scale(points, each.spread(points), space)
    return points


def least_squares(
    point: Array, residuals: Sequence[Residuals], objective: Objective, space: Space, is_spread: Array
) -> Array:
    """One Newton step with the scales held small, which for a linear Gaussian model is nearly least squares."""
    point, free = point.copy(), ~is_spread
    for each in residuals:
        each.set_scale(point, 0.03 * (np.std(each.target) or 1.0), space)
    for _ in range(2):
        here = objective.expand(point)
        if not (here.is_finite and free.any()):
            break
        moved = point + here.curvature.factor(free).solve(here.gradient)
        outside = ~((moved > space.lower) & (moved < space.upper))
        if not outside.any():
            return moved
        # Hold what left its bounds near the bound that it crossed, and solve for the others again.
        point[outside] += 0.9 * (np.clip(moved, space.lower, space.upper) - point)[outside]
        free = free & ~outside
    return point


def is_linear_gaussian(density: Density) -> bool:
    return density.family in (NORMAL, LOGNORMAL) and isinstance(mean := density.arguments[0], Node) and mean.degree == 1
