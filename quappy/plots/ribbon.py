"""`shade`: an interval as a band."""

import numbers
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like

from quappy.errors import DataError, QuappyError
from quappy.options import as_numbers, brief
from quappy.plots.style import BLUE, canvas, legend_entry, literal


def shade(
    interval: Any, x: Any, *, color: Any = BLUE, alpha: float = 0.25, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Add a band between the lower and upper ends of an interval.

    Parameters
    ----------
    interval
        2 x rows, as `PI` and `HPDI` give for the result of `link` or `sim`.
    x
        Each row's place along the horizontal axis, as numbers or dates, in any order.
    color, alpha
        The band's colour and opacity.
    label
        Its name, for a later ``ax.legend()``.
    ax
        The axes to add to. By default, the current ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = {"x": [3, 1, 2], "y": [5, 2, 4]}
    >>> fit = qp.quap("y ~ normal(a + b*x, 1); c(a, b) ~ normal(0, 10)", data)
    >>> ax = qp.shade(qp.PI(qp.link(fit)), data["x"])
    >>> ax.figure.savefig("band.png")
    """
    ends = as_numbers(interval, "shade")
    places = np.asarray(x) if getattr(getattr(x, "dtype", None), "kind", "") == "M" else as_numbers(x, "shade")
    if ends.ndim != 2 or len(ends) != 2:
        is_turned = ends.ndim == 2 and ends.shape[1] == 2
        raise DataError(
            f"shade needs an interval of shape 2 x rows, not {ends.shape}.",
            remedy="Transpose it with .T." if is_turned else "Pass qp.PI(draws), where draws is from link or sim.",
        )
    if places.shape != ends.shape[1:]:
        raise DataError(
            f"The interval has {ends.shape[1]:,} rows, but x has the shape {places.shape}.",
            remedy="Pass the values that link or sim was given.",
        )
    if (places != places).any():
        raise DataError("x has missing values.", remedy="Leave those rows out of both x and the interval.")
    if not is_color_like(color):
        raise QuappyError(f"color cannot be {brief(color)}.", remedy='Pass a matplotlib colour, such as "grey".')
    if not isinstance(alpha, numbers.Real) or not 0 <= alpha <= 1:
        raise QuappyError(f"alpha must be a number from 0 to 1, not {brief(alpha)}.")
    ax, order = canvas(plt.gca() if ax is None else ax), np.argsort(places, kind="stable")
    entry = None if label is None else legend_entry(label)
    ax.fill_between(places[order], ends[0, order], ends[1, order], color=color, alpha=alpha, lw=0, label=entry)
    if not ax.get_xlabel() and getattr(x, "name", None) is not None:
        ax.set_xlabel(literal(x.name))
    return ax
