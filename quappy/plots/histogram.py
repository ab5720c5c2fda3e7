"""`simplehist`: how often each value occurs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from quappy.data.columns import BadColumn, read_labels
from quappy.data.labels import Labelled, pooled
from quappy.errors import DataError, QuappyError
from quappy.plots.style import add_legend, canvas, colours, legend_entry, literal, name_columns, side_by_side
from quappy.posterior.base import Posterior

_MOST_NUMBERS = 1000
_MOST_LABELS = 60


def simplehist(x: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a bar for each whole number or label.

    Parameters
    ----------
    x
        The values, in any shape, so the result of `sim` will do. An array's columns are pooled: for one row's
        outcomes, pass ``sims[:, 0]``. A DataFrame or ``{name: values}`` puts several side by side, as proportions.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = qp.simplehist([0, 1, 1, 1, 3, 3])
    >>> [int(bar.get_height()) for bar in ax.patches]
    [1, 3, 2]
    """
    is_named = isinstance(x, Mapping | pd.DataFrame)
    named = list(x.items()) if is_named else [(getattr(x, "name", None), x)]
    columns = [_labelled(values) for _, values in named]
    if not columns:
        raise DataError("simplehist was given no values.")
    levels = pooled([column.levels for column in columns])
    is_numeric = all(type(label) is int for label in levels.labels) and not levels.is_declared
    if len(levels) > (most := _MOST_NUMBERS if is_numeric else _MOST_LABELS):
        raise DataError(
            f"simplehist draws up to {most:,} different values, and there are {len(levels):,}.",
            remedy="Use qp.dens." if is_numeric else "Merge the rare ones.",
        )
    ax, places = canvas(ax), np.array(levels.labels, float) if is_numeric else np.arange(len(levels))
    offsets, width = side_by_side(len(columns))
    for (name, _), column, offset, colour in zip(named, columns, offsets, colours(len(columns)), strict=True):
        counts = np.bincount(levels.positions(column.levels)[column.codes], minlength=len(levels))
        heights, entry = (counts / counts.sum(), legend_entry(name)) if is_named else (counts, None)
        # The edge keeps a bar visible when the range makes it thinner than a pixel.
        edges = np.where(counts > 0, 0.5, 0)
        ax.bar(places + offset, heights, width, color=colour, edgecolor=colour, linewidth=edges, label=entry)
    if is_numeric:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    else:
        name_columns(ax, levels.labels)
    if is_named:
        ax.set(xlabel="value", ylabel="proportion")
        add_legend(ax)
    else:
        pooled_columns = math.prod(np.shape(x)[1:])
        ax.set_xlabel("value" if named[0][0] is None else literal(named[0][0]))
        ax.set_ylabel(f"count, over all {pooled_columns:,} columns" if pooled_columns > 1 else "count")
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return ax


def _labelled(values: Any) -> Labelled:
    if isinstance(values, Posterior):
        raise QuappyError("simplehist needs values, not a posterior.", remedy="Pass qp.sim(fit) for its outcomes.")
    flat = values if isinstance(values, pd.Series | pd.Categorical) else np.ravel(np.asarray(values, _dtype(values)))
    if not len(flat):
        raise DataError("simplehist was given no values.")
    try:
        column = read_labels(flat)
    except BadColumn:
        raise DataError(
            "simplehist counts whole numbers or labels.", remedy="For other numbers, use qp.dens."
        ) from None
    if column.codes.min() < 0:
        raise DataError("simplehist was given missing values.", remedy="Drop them first, if that is meant.")
    return column


def _dtype(values: Any) -> Any:
    """NumPy would turn a list of words and gaps into text."""
    return None if isinstance(values, np.ndarray) else object
