"""`simplehist`: how often each value occurs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from quappy.errors import DataError, QuappyError
from quappy.plots.style import add_legend, canvas, colours, legend_entry, literal, name_columns, side_by_side
from quappy.posterior.base import Posterior
from quappy.predictive.tally import tally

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
    if any(isinstance(values, Posterior) for _, values in named):
        raise QuappyError("simplehist needs values, not a posterior.", remedy="Pass qp.sim(fit) for its outcomes.")
    counted = tally([values for _, values in named])
    labels = counted.labels
    is_numeric = counted.is_numeric
    most = _MOST_NUMBERS if is_numeric else _MOST_LABELS
    if len(labels) > most:
        raise DataError(
            f"simplehist draws up to {most:,} different values, and there are {len(labels):,}.",
            remedy="Use qp.dens." if is_numeric else "Merge the rare ones.",
        )
    ax = canvas(ax)
    places = np.array(labels, float) if is_numeric else np.arange(len(labels))
    offsets, width = side_by_side(len(named))
    for (name, _), counts, offset, colour in zip(named, counted.counts, offsets, colours(len(named)), strict=True):
        heights, entry = (counts / counts.sum(), legend_entry(name)) if is_named else (counts, None)
        # The edge keeps a bar visible when the range makes it thinner than a pixel.
        edges = np.where(counts > 0, 0.5, 0)
        ax.bar(places + offset, heights, width, color=colour, edgecolor=colour, linewidth=edges, label=entry)
    if is_numeric:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    else:
        name_columns(ax, labels)
    if is_named:
        ax.set(xlabel="value", ylabel="proportion")
        add_legend(ax)
    else:
        pooled_columns = math.prod(np.shape(x)[1:])
        ax.set_xlabel("value" if named[0][0] is None else literal(named[0][0]))
        ax.set_ylabel(f"count, over all {pooled_columns:,} columns" if pooled_columns > 1 else "count")
        ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return ax
