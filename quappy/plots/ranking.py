"""`plot_compare`: the table of `compare` as a picture."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from quappy.analysis.comparison import compare
from quappy.analysis.criteria import WAIC
from quappy.errors import QuappyError
from quappy.plots.style import BLUE, GREY, VERMILION, add_legend_above, canvas, name_rows
from quappy.posterior.base import Posterior


def plot_compare(
    x: pd.DataFrame | Mapping[str, Posterior], func: Callable[..., Any] = WAIC, *, ax: Axes | None = None
) -> Axes:
    """Draw each model's criterion and its standard error, best first.

    The second bar is the standard error of the difference from the best model. It is the one to judge by:
    if it is far from the dashed line, the two predict differently. The open circle is the deviance in sample.

    Parameters
    ----------
    x
        The table of `compare`, or ``{name: posterior}``.
    func
        `WAIC` or `PSIS`, where `x` is not yet a table.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = {"x": [0, 1, 2, 3], "y": [0.1, 2.2, 3.9, 6.1]}
    >>> level = qp.quap("y ~ normal(a, 0.5); a ~ normal(0, 5)", data)
    >>> line = qp.quap("y ~ normal(a + b*x, 0.5); c(a, b) ~ normal(0, 5)", data)
    >>> ax = qp.plot_compare({"level": level, "line": line})
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['line', 'level']
    """
    table = compare(x, func) if isinstance(x, Mapping) else x
    name = _criterion(table)
    table = table.sort_values(name, kind="stable")
    score, error, gap, gap_error, penalty = table[_columns(name)].to_numpy(float).T
    ax, rows = canvas(ax, height=1.4 + 0.42 * len(table)), np.arange(len(table))
    ax.hlines(rows, score - error, score + error, color=BLUE, lw=1.8)
    ax.plot(score, rows, "o", color=BLUE, label=f"{name} ± SE")
    ax.plot(score - 2 * penalty, rows, "o", color=GREY, mfc="white", label="in sample")
    if (is_worse := gap > 0).any():
        above = rows[is_worse] - 0.28
        ax.hlines(above, (score - gap_error)[is_worse], (score + gap_error)[is_worse], color=VERMILION, lw=1.4)
        ax.plot(score[is_worse], above, "^", color=VERMILION, ms=5, label="± SE of the difference from the best")
    ax.axvline(score[0] - gap[0], color=GREY, lw=0.8, ls="--", zorder=1)
    name_rows(ax, list(table.index))
    ax.set_xlabel(f"deviance by {name} (lower is better)")
    add_legend_above(ax, columns=3)
    return ax


def _columns(name: str) -> list[str]:
    return [name, "SE", f"d{name}", "dSE", f"p{name}"]


def _criterion(table: Any) -> str:
    for name in ("WAIC", "PSIS"):
        if isinstance(table, pd.DataFrame) and len(table) and set(_columns(name)) <= set(table.columns):
            return name
    raise QuappyError(
        "plot_compare needs the table that compare returns, with its columns, or posteriors by name.",
        remedy='Write qp.plot_compare({"m1": m1, "m2": m2}).',
    )
