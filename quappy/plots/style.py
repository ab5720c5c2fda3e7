"""The look that the plots share, and the one way that a user's text gets onto them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.dates
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from quappy.arrays import Array
from quappy.errors import QuappyError

# Okabe and Ito's colour-blind-safe set, without the yellow, which is faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, VERMILION = PALETTE[:2]
INK, GREY, FAINT = "#222222", "#777777", "#E6E6E6"

_LEGEND_ROWS = 18
_CHARACTERS_AN_INCH = 14
_INCHES_A_LABEL = 0.17
_INCHES_A_MARK = 0.12
_MOST_INCHES = 30
_WIDER_THAN_TALL = 1.5


def colours(count: int) -> list[Any]:
    return list(PALETTE[:count] if count <= len(PALETTE) else mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def literal(text: Any) -> str:
    """Text that matplotlib shows as it stands: a pair of dollar signs would start its math mode."""
    return str(text).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(text)


def legend_entry(text: Any) -> str:
    """A legend leaves out a label that is empty or starts with an underscore."""
    return f" {literal(text)}" if str(text)[:1] in ("", "_") else literal(text)


def percent(prob: float) -> str:
    return f"{100 * prob:.10g}%"


def canvas(ax: Axes | None, *, width: float = 6.4, height: float = 4.2) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is None:
        ax = plt.figure(figsize=(width, height), layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise QuappyError(
            f"ax must be one matplotlib Axes, not a {type(ax).__name__}.",
            remedy="After figure, axes = plt.subplots(1, 2), pass ax=axes[0].",
        )
    return ax


def panels(count: int, *, width: float, height: float, most_columns: int, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels of about this size, row by row."""
    rows = math.ceil(count / min(math.ceil(math.sqrt(_WIDER_THAN_TALL * count)), most_columns))
    columns = math.ceil(count / rows)
    size = max(columns * width + 0.5, 6.4), max(rows * height + 0.7, 3)
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **sharing)
    axes = list(grid.flat)
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small")
    for lowest in axes[count - columns : count]:
        lowest.tick_params(labelbottom=True)
    return figure, axes[:count]


def add_legend(ax: Axes, extra: Iterable[Artist] = (), *, beside: bool = False) -> None:
    handles = [*ax.get_legend_handles_labels()[0], *extra]
    columns = -(-len(handles) // _LEGEND_ROWS)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": "best"}
    ax.legend(handles=handles, **place, ncols=columns, fontsize="small", edgecolor="none")


def add_legend_above(ax: Axes, columns: int, extra: Iterable[Artist] = ()) -> None:
    """For plots whose marks leave no corner free."""
    ax.legend(
        handles=[*extra, *ax.get_legend_handles_labels()[0]],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        fontsize="small",
        frameon=False,
        columnspacing=1.2,
    )


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """Row i is at height i, and the first is on top, as in a table."""
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=FAINT)
    ax.set_axisbelow(True)


def width_for(labels: int, marks_each: int, least: float) -> float:
    """The inches that give each label along the horizontal axis room for its name and its marks."""
    return float(np.clip(labels * max(_INCHES_A_LABEL, marks_each * _INCHES_A_MARK), least, _MOST_INCHES))


def name_columns(ax: Axes, names: Sequence[Any]) -> None:
    room = _CHARACTERS_AN_INCH * ax.bbox.width / ax.figure.dpi
    is_crowded = len(names) * (1 + max(len(str(name)) for name in names)) > room
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    if is_crowded and len(names) > 20:
        slant = {"rotation": 90, "fontsize": "x-small"}
    ax.set_xticks(range(len(names)), [literal(name) for name in names], **slant)
    ax.set_xlim(-0.6, len(names) - 0.4)


def mark_dates(ax: Axes) -> None:
    """For a horizontal axis of matplotlib's date numbers."""
    dates: Any = matplotlib.dates
    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    ax.xaxis_date()
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


def side_by_side(count: int, room: float = 0.7) -> tuple[Array, float]:
    """The offsets of `count` marks that share one place, and the width that each gets."""
    return (np.arange(count) - (count - 1) / 2) * room / count, room / count
