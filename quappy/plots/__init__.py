"""Plots. None changes matplotlib's settings or calls `show`, and each returns what it drew on."""

from quappy.plots.coefficients import plot_coefs
from quappy.plots.densities import dens
from quappy.plots.histogram import simplehist
from quappy.plots.pairwise import pairs
from quappy.plots.ranking import plot_compare
from quappy.plots.regression import plot_fit
from quappy.plots.retrodiction import postcheck
from quappy.plots.ribbon import shade
from quappy.plots.traces import traceplot, trankplot

__all__ = [
    "dens",
    "pairs",
    "plot_coefs",
    "plot_compare",
    "plot_fit",
    "postcheck",
    "shade",
    "simplehist",
    "traceplot",
    "trankplot",
]
