"""`pairs`: every quantity against every other."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from quappy.arrays import Array, quietly
from quappy.errors import QuappyError
from quappy.plots.curves import Curve, curve_of
from quappy.plots.sources import Chosen, check_size, choose
from quappy.plots.style import BLUE, GREY, INK, VERMILION, literal
from quappy.posterior.base import Posterior
from quappy.predictive.selection import Pars

_MOST_QUANTITIES = 30
_MOST_WITH_SCALES = 12  # Ticks take most of the time, and past this they are too small to read.
_CONTOUR_MASSES = (0.99, 0.89, 0.5)
_HIDDEN_TAIL = 0.001


def pairs(x: Any, *, pars: Pars = None) -> Figure:
    """Draw densities on the diagonal, clouds of draws above it, and correlations below.

    A grid has contours in place of clouds. They hold 50%, 89% and 99% of the mass.

    In a notebook, end the line with ``;``, or the returned figure is shown a second time.

    Parameters
    ----------
    x
        A posterior, or a table, mapping or matrix of draws.
    pars
        The quantities to show, up to 30. By default, those that `precis` would. Over 12 are drawn without scales,
        and take some seconds.

    Returns
    -------
    matplotlib.figure.Figure
        With k * k axes for k quantities, row by row.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a + b*x, 1); c(a, b) ~ normal(0, 10)", {"x": [1, 2, 3], "y": [2, 4, 5]})
    >>> len(qp.pairs(fit).axes)
    4
    """
    sources = choose(x, "pairs", pars)
    if None not in sources:
        raise QuappyError("pairs draws one posterior at a time.", remedy="dens and plot_coefs overlay several.")
    chosen = sources[None]
    names, size = chosen.names, len(chosen.names)
    check_size("pairs", size, _MOST_QUANTITIES, "quantities")
    table = chosen.draws()
    curves = [curve_of(table[name], name) for name in names]
    correlations, limits = table.corr().to_numpy(), [*map(_limits, curves)]
    cloud = table.to_numpy()[:: max(len(table) // int(np.clip(8000 // size, 300, 2000)), 1)]
    figure, panels, inches = _lay_out(names)
    for (row, column), ax in np.ndenumerate(panels):
        ax.set_xlim(limits[column])
        if row == column:
            _density(ax, curves[row])
        elif row > column:
            _correlation(ax, correlations[row, column], inches)
        else:
            ax.set_ylim(limits[row])
            if not _contours(ax, chosen, names[column], names[row]):
                ax.plot(cloud[:, column], cloud[:, row], ".", color=BLUE, ms=1.5 + 1.5 * inches, mew=0, alpha=0.3)
    return figure


def _lay_out(names: list[str]) -> tuple[Figure, Array, float]:
    """The panels, and the side of one in inches. Margins are set here: a layout engine is slow for so many."""
    size, has_scales = len(names), len(names) <= _MOST_WITH_SCALES
    inches = float(np.clip(8 / size, 0.5, 2.4 if size > 1 else 3))
    points = 10 if size <= 6 else 8
    longest = 0.009 * points * max(map(len, names))
    is_turned = longest > inches
    near, far = (longest + 0.25 if is_turned else 0.45), 0.75 if has_scales else 0.15
    side = near + size * inches + far
    figure = plt.figure(figsize=(side, side), layout="none")
    box = {"left": near / side, "right": 1 - far / side, "bottom": far / side, "top": 1 - near / side}
    cells, panels = figure.add_gridspec(size, size, wspace=0.08, hspace=0.08, **box), np.empty((size, size), object)
    for row, column in np.ndindex(size, size):
        ax = panels[row, column] = figure.add_subplot(cells[row, column])
        ax.xaxis.set_visible(has_scales and row == size - 1)
        ax.yaxis.set_visible(has_scales and row < column == size - 1)
        ax.spines[:].set(color="#BBBBBB", linewidth=0.6)
        if has_scales and size - 1 in (row, column):
            _scales(ax, points, is_narrow=inches < 1.5)
        if row == 0:
            # A given y spares matplotlib from measuring the panel to place its title.
            ax.set_title(literal(names[column]), fontsize=points, rotation=90 * is_turned, y=1)
        if column == 0:
            place: dict[str, Any] = {"rotation": 90 * (not is_turned), "ha": "right", "va": "center"}
            ax.text(-0.08 / inches, 0.5, literal(names[row]), fontsize=points, transform=ax.transAxes, **place)
    return figure, panels, inches


def _scales(ax: Axes, points: int, is_narrow: bool) -> None:
    ax.yaxis.tick_right()
    ax.yaxis.set_offset_position("right")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axis.get_offset_text().set_fontsize(points - 2)
    ax.grid(False)
    ax.tick_params(labelsize=points - 2, color=GREY)
    ax.tick_params(axis="x", labelrotation=90 * is_narrow)


def _limits(curve: Curve) -> tuple[float, float]:
    low, high = curve.places[[0, -1]]
    inner = np.quantile(curve.draws, [_HIDDEN_TAIL, 1 - _HIDDEN_TAIL])
    if inner[0] < inner[1]:
        low, high = max(low, inner[0]), min(high, inner[1])
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _density(ax: Axes, curve: Curve) -> None:
    ax.set_ylim(0, 1.1 * curve.heights.max())
    ax.plot(curve.places, curve.heights, color=BLUE, lw=1.2, marker=curve.marker, ms=3)
    ax.fill_between(curve.places, curve.heights, color=BLUE, alpha=0.15, lw=0)


def _correlation(ax: Axes, value: float, inches: float) -> None:
    strength = 0.0 if np.isnan(value) else abs(value)
    ax.spines[:].set_visible(False)
    ax.set_facecolor(to_rgba(VERMILION if value < 0 else BLUE, 0.03 + 0.45 * strength))
    text = "n/a" if np.isnan(value) else f"{value:z.2f}".replace("-", "−")
    points = min(5 + 5 * inches, 13) * (1 + 0.35 * strength)
    ax.text(0.5, 0.5, text, ha="center", va="center", color=INK, fontsize=points, transform=ax.transAxes)


@quietly
def _contours(ax: Axes, chosen: Chosen, across: str, up: str) -> bool:
    """Draw the exact joint density, and say whether there was one."""
    if not isinstance(posterior := chosen.origin, Posterior):
        return False
    elements = posterior.model.layout.names
    is_pair = across in elements and up in elements
    joint = posterior.joint_density(elements.index(across), elements.index(up)) if is_pair else None
    if joint is None or min(joint[2].shape) < 2:
        return False
    xs, ys, masses = joint
    # Cells differ in area, so their masses alone would bend the contours.
    density = masses / np.outer(np.gradient(xs), np.gradient(ys))
    order = np.argsort(-density, axis=None)
    reached = np.searchsorted(np.cumsum(masses.ravel()[order]), _CONTOUR_MASSES)
    levels = np.unique(density.ravel()[order[reached]])
    shades = [to_rgba(BLUE, alpha) for alpha in (0.12, 0.35, 0.7)][-len(levels) :]
    ax.contourf(xs, ys, density.T, [*levels, 2 * density.max()], colors=shades)
    return True
