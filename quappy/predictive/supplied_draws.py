"""`post=`: draws that the user supplies in place of the posterior's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.distributions.correlated import dimension_of
from quappy.errors import DataError
from quappy.graph.node import variable
from quappy.language.leaves import Element, Product, parameters_in, readings
from quappy.model.model import Model
from quappy.options import as_numbers, check_output
from quappy.predictive.prepared_rows import PreparedRows

_REMEDY = "Start from extract_samples."
# A field that does not sum to zero still predicts, so it may be set at will.
_FAULTS = {
    "ordered": "not in rising order",
    "bounded ordered": "not in rising order",
    "correlation": "no correlation matrix",
    "simplex": "no simplex",
}


def points_from(post: Any, prepared: PreparedRows) -> Array:
    """Elements x draws. Only the elements that the rows use are read, and the others are NaN."""
    model, layout = prepared.model, prepared.model.layout
    columns, used = _columns(post, model), _used_elements(prepared)
    if lacking := [element for element in used if layout.names[element] not in columns]:
        raise DataError(f"post has no draws of {layout.describe(lacking)}.", remedy=_REMEDY)
    names = [layout.names[element] for element in used]
    values = [np.atleast_1d(as_numbers(columns[name], f"For {name!r}, post")) for name in names]
    # An element that is not used still says how many draws there are.
    given = (columns[name] for name in layout.names if name in columns and hasattr(columns[name], "__len__"))
    shapes = {each.shape for each in values} | {(len(each),) for each in given if getattr(each, "ndim", 1)}
    shape, *others = shapes - {(1,)} or {(1,)}
    if others or len(shape) > 1:
        raise DataError("The draws in post differ in number or shape.", remedy=_REMEDY)
    check_output(shape[0], layout.size, "Pass fewer draws.")
    points = np.full((layout.size, shape[0]), np.nan)
    for element, each in zip(used, values, strict=True):
        points[element] = each
    _check_possible(model, points, used)
    return points


def _columns(post: Any, model: Model) -> dict[Any, Any]:
    if not isinstance(post, pd.DataFrame | pd.Series | Mapping):
        raise DataError(f"post must be a DataFrame of draws, not a {type(post).__name__}.", remedy=_REMEDY)
    columns, whole, layout = dict[Any, Any](), dict[str, Any](), model.layout
    for name, values in post.items():
        if name in columns:
            raise DataError(f"post has two columns named {name!r}.", remedy=_REMEDY)
        columns[name] = values
        if name in layout.parameters and layout[name].axes:
            names = [layout.names[element] for element in layout[name].elements]
            # One column or one number, as in post.assign(a=0), stands for every element.
            is_shared = isinstance(post, pd.DataFrame) or np.isscalar(values)
            whole |= zip(names, [values] * len(names) if is_shared else _split(model, name, values), strict=True)
    return columns | whole


def _split(model: Model, name: str, raw: Any) -> Array:
    """Elements x draws, from one draw of a whole vector, or from many as `draws` gives them."""
    parameter, values = model.layout[name], as_numbers(raw, f"For {name!r}, post")
    if name in model.spec.scope.correlations and values.shape[-2:] == (size := dimension_of(parameter.size),) * 2:
        values = values[..., *np.triu_indices(size, 1)]
    if parameter.shape not in (values.shape, values.shape[1:]):
        raise DataError(
            f"post's {name!r} has the shape {values.shape}, but a draw of it has the shape {parameter.shape}.",
            remedy="Put the draws on the first axis.",
        )
    return values.reshape(-1, parameter.size).T


def _used_elements(prepared: PreparedRows) -> Array:
    layout, is_used = prepared.model.layout, np.zeros(prepared.model.layout.size, bool)
    for leaf in parameters_in(prepared.nodes):
        is_used[layout[leaf.name].select(leaf.keys if isinstance(leaf, Element) else ())] = True
        if _may_be_drawn(leaf, prepared):
            priors = [prior for prior in prepared.model.spec.priors if leaf.name in prior.names]
            is_used |= layout.mask([leaf.name, *(name for prior in priors for name in prior.parents)])
    return np.flatnonzero(is_used)


def _may_be_drawn(leaf: Element | Product, prepared: PreparedRows) -> bool:
    """Whether new rows may need the prior without `groups` saying so: for a field, or a new pair of fitted labels."""
    model, reader = prepared.model, prepared.reader
    if prepared.source is None:
        return False
    if not isinstance(leaf, Element) or leaf.name not in model.layout.cells:
        return leaf.name in model.learned.fields
    is_known = all(column in reader.table for column, _ in readings([variable(leaf)]))
    return is_known and bool((reader.gather(leaf).elements < 0).any())


def _check_possible(model: Model, points: Array, used: Array) -> None:
    constraints, describe, values = model.constraints, model.layout.describe, points[used]
    if len(lacking := used[~np.isfinite(values).all(axis=1)]):
        raise DataError(f"post has draws of {describe(lacking)} that are missing or infinite.", remedy=_REMEDY)
    inside = (values >= constraints.lower[used, None]) & (values <= constraints.upper[used, None])
    if len(outside := used[~inside.all(axis=1)]):
        raise DataError(f"post has draws of {describe(outside)} that are outside its bounds.", remedy=_REMEDY)
    for transform in constraints.all_joint:
        fault = _FAULTS.get(transform.kind)
        if fault and np.isin(transform.elements, used).all() and not np.all(transform.contains(points.T)):
            raise DataError(f"post has draws of {describe(transform.elements)} that are {fault}.", remedy=_REMEDY)
