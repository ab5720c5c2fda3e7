"""`plot_coefs`: the table of `precis` as a picture."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from quappy.errors import QuappyError, listing
from quappy.plots.sources import check_size, choose
from quappy.plots.style import GREY, add_legend_above, canvas, colours, legend_entry, name_rows, side_by_side
from quappy.predictive.selection import Pars

_MOST_ROWS = 200
_MARKERS = "osD^vPX"


def plot_coefs(
    x: Any, *, pars: Pars = None, depth: int | None = None, prob: float = 0.89, ax: Axes | None = None
) -> Axes:
    """Draw each quantity's mean and percentile interval, in the order of `precis`.

    Parameters
    ----------
    x
        A posterior, a table of `precis`, a table or mapping of draws, or ``{name: any of those}`` to set several
        side by side.
    pars
        The quantities to show, up to 200. A model that lacks one leaves a gap.
    depth
        1 leaves out the elements of vectors.
    prob
        The mass inside the interval. A table of `precis` keeps its own.
    ax
        The axes to draw on. By default, those of a new figure that is as tall as it needs to be.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = {"x": [0, 1, 2], "y": [1, 3, 5]}
    >>> level = qp.quap("y ~ normal(a, 1); a ~ normal(0, 5)", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 1); c(a, b) ~ normal(0, 5)", data)
    >>> ax = qp.plot_coefs({"level": level, "line": line})
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a', 'b']
    """
    sources = choose(x, "plot_coefs", pars, depth)
    names = list(dict.fromkeys(name for chosen in sources.values() for name in chosen.names))
    check_size("plot_coefs", len(names), _MOST_ROWS, "rows")
    summaries = [chosen.summary(prob) for chosen in sources.values()]
    intervals = list(dict.fromkeys(chosen.interval(prob) for chosen in sources.values()))
    if len(intervals) > 1:
        raise QuappyError(
            f"These have different kinds of interval: {listing(intervals)}.",
            remedy="Give the same prob= and interval= to each precis, and that prob= to plot_coefs.",
        )
    ax = canvas(ax, height=1.3 + len(names) * (0.1 + 0.14 * len(sources)))
    offsets, _ = side_by_side(len(sources))
    for source, summary, offset, colour, marker in zip(
        sources, summaries, offsets, colours(len(sources)), cycle(_MARKERS)
    ):
        rows, (means, lower, upper) = np.array([*map(names.index, summary.index)]) + offset, summary.to_numpy().T
        ax.hlines(rows, lower, upper, color=colour, lw=1.8)
        ax.plot(means, rows, marker, color=colour, ms=5, label=None if source is None else legend_entry(source))
    left, right = ax.get_xlim()
    if left < 0 < right:
        ax.axvline(0, color=GREY, lw=0.8, ls="--", zorder=1)
    name_rows(ax, names)
    ax.set_xlabel(f"mean and {intervals[0]}")
    if None not in sources:
        add_legend_above(ax, columns=min(len(sources), 3))
    return ax
