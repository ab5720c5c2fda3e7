"""`dens`: densities of draws, overlaid or stacked."""

import math
import numbers
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from quappy.analysis.intervals import PI
from quappy.errors import QuappyError
from quappy.options import brief, tails_of
from quappy.plots.curves import Curve, curve_of
from quappy.plots.sources import check_size, choose
from quappy.plots.style import BLUE, PALETTE, add_legend, canvas, legend_entry, literal, name_rows, percent
from quappy.predictive.selection import Pars

_MOST_CURVES = 60
_DASHES = ("-", "--", "-.", ":")  # So that curves which coincide can all be seen, in print too.


def dens(
    x: Any,
    *,
    pars: Pars = None,
    prob: float | None = None,
    adjust: float = 1.0,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the density of some draws, or overlay several. More than seven are stacked, each at its own height.

    Parameters
    ----------
    x
        An array of draws, a table of them, a posterior, or ``{name: any of those}``.
    pars
        The quantities to show. By default, those that `precis` would.
    prob
        Shade the percentile interval that holds this mass.
    adjust
        Multiplies the bandwidth: below 1 shows more detail.
    label
        The legend's name for a single curve.
    ax
        The axes to add to. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ beta(2, 2)", {"k": 6})
    >>> ax = qp.dens({"prior": qp.prior(fit), "posterior": fit}, pars="p")
    >>> ax.get_xlabel(), [line.get_label() for line in ax.lines]
    ('p', ['prior', 'posterior'])
    """
    if not isinstance(adjust, numbers.Real) or not 0 < float(adjust) <= 100:
        raise QuappyError(f"adjust must be a number above 0 and up to 100, not {brief(adjust)}.")
    if prob is not None:
        tails_of(prob)
    sources = choose(x, "dens", pars)
    count = sum(len(chosen.names) for chosen in sources.values())
    check_size("dens", count, _MOST_CURVES, "curves")
    if label is not None and count > 1:
        raise QuappyError(f"label names one curve, and there are {count}.", remedy="Pass {name: draws} to name each.")
    quantities = list(dict.fromkeys(name for chosen in sources.values() for name in chosen.names))
    curves = [
        (label or _curve_name(source, name, len(quantities)), curve_of(column, name, adjust))
        for source, chosen in sources.items()
        for name, column in chosen.draws().items()
    ]
    if count > len(PALETTE):
        ax = canvas(ax, height=1.2 + 0.28 * count)
        _stack(ax, curves, prob)
    else:
        ax = canvas(ax)
        _overlay(ax, curves, prob)
        if len(ax.lines) > 1 or label is not None or None not in sources:
            add_legend(ax)
    if not ax.get_xlabel():
        ax.set_xlabel(literal(quantities[0]) if len(quantities) == 1 else "value")
    if prob is not None:
        ax.set_title(f"Shaded: {percent(prob)} interval", fontsize="small")
    return ax


def _curve_name(source: Any, quantity: str, quantities: int) -> str:
    return quantity if source is None else str(source) if quantities == 1 else f"{source}: {quantity}"


def _overlay(ax: Axes, curves: list[tuple[str, Curve]], prob: float | None) -> None:
    for number, (name, curve) in enumerate(curves, len(ax.lines)):
        colour, dashes = PALETTE[number % len(PALETTE)], _DASHES[number % len(_DASHES)]
        (line,) = ax.plot(
            curve.places, curve.heights, color=colour, ls=dashes, marker=curve.marker, ms=4, label=legend_entry(name)
        )
        # Unlike set_ylim, this leaves the top free to grow for a later curve.
        line.sticky_edges.y.append(0)
        ax.fill_between(*_shaded(curve, prob), color=colour, alpha=0.08 if prob is None else 0.25, lw=0)
    ax.set_ylabel("density")


def _stack(ax: Axes, curves: list[tuple[str, Curve]], prob: float | None) -> None:
    for row, (_, curve) in enumerate(curves):
        scale = 0.9 / curve.heights.max()
        places, heights = _shaded(curve, prob)
        ax.plot(curve.places, row - scale * curve.heights, color=BLUE, lw=1)
        ax.fill_between(places, row, row - scale * heights, color=BLUE, alpha=0.25, lw=0)
    name_rows(ax, [name for name, _ in curves])
    ax.set(ylim=(len(curves) - 0.6, -1.1), ylabel="density, scaled to equal heights")


def _shaded(curve: Curve, prob: float | None) -> tuple[Any, Any]:
    ends = (-math.inf, math.inf) if prob is None else PI(curve.draws, prob)
    places = np.unique(np.clip(curve.places, *ends))
    return places, np.interp(places, curve.places, curve.heights)
