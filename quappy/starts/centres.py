"""Where to start a search: the priors' centres, and the values that a user gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.values import value_at
from quappy.errors import ModelError, suggest
from quappy.graph.node import Node
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.transforms.ordered import Ordered

_CUTPOINT_SPAN = 8.0  # In logits: from a cumulative probability of 2% to 98%.


def prior_centres(model: Model) -> Array:
    """A typical value of each element under its prior, inside its bounds."""
    point, constraints = np.zeros(model.layout.size), model.constraints
    used = {leaf.name for leaf, _, _ in model.spec.uses}
    used.update(name for each in model.spec.likelihoods if each.risks for name in each.parents)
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
        point[prior.elements] = (
            np.broadcast_arrays(*values, prior.elements[0])[:-1] if isinstance(values, tuple) else values
        )
        if not used.isdisjoint(prior.density.names) or prior.constants is None:
            at = prior.elements
            point[at] = _inside(point[at], constraints.lower[at], constraints.upper[at], arguments[-1:])
    for transform in constraints.all_joint:
        if isinstance(transform, Ordered) and not transform.contains(point):
            shares = np.arange(1, len(transform.elements) + 1) / (len(transform.elements) + 1)
            low, high = constraints.lower[transform.elements].max(), constraints.upper[transform.elements].min()
            spread = np.log(shares / (1 - shares))
            width = min(high - low, _CUTPOINT_SPAN)
            inside = low + shares * width if low > -np.inf else high - shares[::-1] * width
            point[transform.elements] = spread if low < spread[0] and spread[-1] < high else inside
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
    return value_at(value, prior.reader, prior.elements.shape[1], point)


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
    if not (np.isfinite(point).all() and model.constraints.contains(point)):
        outside = np.flatnonzero(~((point > model.constraints.lower) & (point < model.constraints.upper)))
        raise ModelError(
            f"The start value of {layout.describe(outside) if len(outside) else 'the cutpoints or correlations'} is "
            "not allowed by the model.",
            remedy="Give a value strictly inside its bounds, or none.",
        )
    return point
