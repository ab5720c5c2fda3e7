"""`traceplot` and `trankplot`: whether the chains of a sampler have mixed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import stats

from quappy.analysis.precis import precis
from quappy.arrays import Array
from quappy.errors import QuappyError
from quappy.plots.sources import check_size, choose
from quappy.plots.style import GREY, INK, PALETTE, literal, panels
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.second_opinions import with_chains
from quappy.predictive.selection import Pars, select

_MOST_PANELS = 60
_DEFAULT_PANELS = 12
_COLOURED_CHAINS = 4  # More colours than this cannot be followed through one another.
_DRAWS_A_BIN = 20  # With fewer, a histogram of ranks shows only noise.
_FEWEST_BINS = 4
_MOST_BINS = 20


def traceplot(x: Posterior, *, pars: Pars = None) -> Figure:
    """Draw each chain's path after warm-up. Chains that have mixed overlap, in a band that does not drift.

    Four chains are in colour, and any others in grey. Ticks at the foot mark divergent transitions.

    Parameters
    ----------
    x
        What `ulam` or `nuts` returned. Where `ulam` needed only importance sampling, its chains are run now.
    pars
        The quantities to show, up to 60. By default, the 12 with the smallest effective sample sizes, in their order.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> posterior = qp.ulam("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> qp.traceplot(posterior).axes[0].get_title("left")
    'p'
    """
    posterior = _sampled(x, "traceplot")
    figure, traces = _lay_out(posterior, pars, "traceplot")
    diverging = posterior.sample_statistics()["diverging"]
    for ax, trace in traces:
        _draw_chains(ax, np.arange(1, trace.shape[1] + 1), trace, width=0.6)
        if diverging.any():
            draws = 1 + np.flatnonzero(diverging.any(axis=0))
            ax.vlines(draws, 0, 0.06, color=INK, lw=0.8, transform=ax.get_xaxis_transform())
    figure.supxlabel(f"draw{_chains_note(posterior, x)}", fontsize="medium")
    return figure


def trankplot(x: Posterior, *, pars: Pars = None) -> Figure:
    """Draw a histogram for each chain of its draws' ranks among all draws. Chains that have mixed are level.

    It takes what `traceplot` takes.

    Examples
    --------
    >>> posterior = qp.ulam("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> len(qp.trankplot(posterior).axes)
    1
    """
    posterior = _sampled(x, "trankplot")
    figure, traces = _lay_out(posterior, pars, "trankplot")
    for ax, trace in traces:
        draws = trace.shape[1]
        edges = np.linspace(0, 1, 1 + int(np.clip(draws // _DRAWS_A_BIN, _FEWEST_BINS, _MOST_BINS)))
        densities = np.array([np.histogram(ranks, edges, density=True)[0] for ranks in _ranks(trace)])
        _draw_chains(ax, np.repeat(edges, 2)[1:-1], np.repeat(densities, 2, axis=1), width=1.2)
        ax.axhline(1, color=INK, lw=0.8, ls="--")
        ax.set_ylim(0, max(2, 1.05 * densities.max()))
    figure.supxlabel(f"rank among all draws{_chains_note(posterior, x)}", fontsize="medium")
    figure.supylabel("density", fontsize="medium")
    return figure


def _sampled(x: Any, function: str) -> Posterior:
    posterior = as_posterior(x, function)
    if posterior.method == "refined":
        return with_chains(posterior)
    if not posterior.sample_statistics():
        raise QuappyError(
            f"{function} draws Markov chains, and this posterior has none. Its method is {posterior.method!r}.",
            remedy="Only sampling has mixing to check. To see chains, fit the model with qp.ulam.",
        )
    return posterior


def _chains_note(shown: Posterior, given: Posterior) -> str:
    count = len(shown.sample_statistics()["diverging"])
    colours = f" ({count} chains, of which {_COLOURED_CHAINS} are in colour)" if count > _COLOURED_CHAINS else ""
    origin = "" if shown is given else "\nThe fit needed only importance sampling, so these were run for this plot."
    return colours + origin


def _ranks(trace: Array) -> Array:
    """From 0 to 1. Ties are broken at random, so that a quantity with few values is level too."""
    order = np.random.default_rng(0).permutation(trace.size)
    ranks = np.empty(trace.size)
    ranks[order] = stats.rankdata(trace.ravel()[order], "ordinal")
    return (ranks.reshape(trace.shape) - 0.5) / trace.size


def _lay_out(posterior: Posterior, pars: Pars, function: str) -> tuple[Figure, Iterator[tuple[Axes, Array]]]:
    """A titled panel for each quantity, and its chains x draws."""
    table = precis(posterior, pars=choose(posterior, function, pars)[None].names)
    count = len(table)
    if pars is None:
        table = table[table["ess"].rank(method="first") <= _DEFAULT_PANELS]
    check_size(function, len(table), _MOST_PANELS, "panels")

    chains = posterior.chains(1)
    values = select(posterior.model, list(table.index), all_derived=True).values(chains.reshape(len(chains), -1))
    figure, axes = panels(len(table), width=3.4, height=1.7, most_columns=4, sharex=True)
    for ax, (name, row) in zip(axes, table.iterrows(), strict=True):
        ax.set_title(literal(name), loc="left", fontsize="medium")
        ax.set_title(f"ess {row['ess']:,.0f}, R-hat {row['rhat']:.2f}", loc="right", fontsize="x-small", color=GREY)
    if len(table) < count:
        figure.suptitle(f"The {len(table)} of {count:,} with the smallest effective sample sizes", fontsize="medium")
    return figure, zip(axes, values.reshape(-1, *chains.shape[1:]), strict=True)


def _draw_chains(ax: Axes, places: Array, heights: Array, width: float) -> None:
    others = [np.column_stack([places, chain]) for chain in heights[_COLOURED_CHAINS:]]
    ax.add_collection(LineCollection(others, color=GREY, lw=0.5, alpha=0.25, zorder=1))
    for chain, colour in zip(heights[:_COLOURED_CHAINS], PALETTE, strict=False):
        ax.plot(places, chain, color=colour, lw=width, alpha=0.8)
    ax.set_xlim(places[0], places[-1])
