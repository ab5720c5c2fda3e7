"""Leave a row out along one line through each draw, by quadrature.

Write a draw as (u, θ), with u its place on the line. Where a row is most of what is known about u, leaving the row out
moves u too far for importance sampling. But u is one number, so

    p(yᵢ | y₋ᵢ, θ) = ∫ p(u, θ, y) du / ∫ p(u, θ, y₋ᵢ) du

is cheap, and importance sampling has only θ to move (Vehtari, Mononen, Tolvanen, Sivula and Winther).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from quappy.arrays import Array

# From places, as lines x draws, to log p(u, θ, y) on each line, and log p(u, θ, y₋ᵢ) for each row.
Integrands: TypeAlias = Callable[[Array], tuple[Array, Array]]

IMPOSSIBLE = -1e8  # Low enough to vanish, and high enough to be subtracted from a sum again.
_REACH = 30  # In spreads. The nodes thin out with distance, so a long reach is cheap.
_MOST_AT_THE_ENDS = 1e-3  # With more of an integral on its end nodes, the reach was too short.


def log_ratios(
    integrands: Integrands, centre: Array, step: Array, spread: Array, lines: Array, nodes: int
) -> tuple[Array, Array]:
    """Rows x draws of log p(yᵢ | y₋ᵢ, θ), and whether the nodes reached far enough for each row.

    The draws lie at `centre`, with the sd `step`. Without a row, they may have the sd `spread`. Row i is on `lines[i]`.
    """
    at_centre, without_at_centre = integrands(centre)
    sides = integrands(centre - step)[0] + integrands(centre + step)[0]
    # A draw is near its own conditional mode. Nodes at centre + scale sinh(t) resolve that peak,
    # and still span the far wider integrand that lacks the row.
    scale = 0.7 * step / np.sqrt(np.fmax(2 * at_centre - sides, 1))
    extent = np.arcsinh(_REACH * np.maximum(spread, step) / scale)
    whole = np.zeros(centre.shape)
    without, at_the_ends = np.zeros((2, *without_at_centre.shape))
    for node in np.linspace(-1, 1, nodes):
        with_all, with_others = integrands(centre + scale * np.sinh(extent * node))
        width = np.cosh(extent * node)
        whole += width * np.exp(with_all - at_centre)
        term = width[lines] * np.exp(with_others - without_at_centre)
        without += term
        if abs(node) == 1:
            at_the_ends += term
    ratios = (np.log(whole) + at_centre)[lines] - np.log(without) - without_at_centre
    return ratios, ((at_the_ends / without).mean(axis=1) < _MOST_AT_THE_ENDS) & np.isfinite(ratios).all(axis=1)
