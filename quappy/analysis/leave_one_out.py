"""Each row's log probability given the others: by importance sampling, and by other means where that fails."""

from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array, Seed
from quappy.errors import FitError, silenced
from quappy.posterior.base import Posterior, fitted, posterior_of
from quappy.predictive.leaving_out import can_leave_out, without_observation
from quappy.predictive.observations import Observations
from quappy.predictive.own_effects import own_effects
from quappy.predictive.pointwise import are_reliable, by_observation, log_mean, psis_terms

# For each method, the most refits, and the most rows x elements in them all. Either takes some seconds.
_AFFORDABLE = {
    "laplace": (100, 10**8),
    "refined": (30, 10**6),
    "grid": (30, 10**4),
    "nested": (30, 10**6),
    "sampled": (4, 10**5),
    "nuts": (4, 10**4),
}


@dataclass(frozen=True)
class LeftOut:
    lppd: Array
    """With every row in."""
    log_density: Array
    k: Array
    """Of the plain importance weights."""
    is_unreliable: Array


def leave_one_out(posterior: Posterior, observations: Observations, n: int, seed: Seed, *, may_refit: bool) -> LeftOut:
    points = posterior.points(n, seed)
    lppd, log_density, k, peak = by_observation(observations, psis_terms, points, seed)
    counts = observations.weights > 0
    k[~counts] = np.nan
    found = LeftOut(lppd, log_density, k, counts & ~are_reliable(k, peak, n))
    if found.is_unreliable.any() and posterior.method != "prior":
        _integrate(found, observations, points)
        if may_refit:
            _refit(found, posterior, observations, n, seed)
    return found


def _integrate(found: LeftOut, observations: Observations, points: Array) -> None:
    is_mended = np.zeros(len(found.k), bool)
    for effects in own_effects(observations):
        if not found.is_unreliable.any():
            return
        # Like rows are taken too. Where their k came out low, the draws missed the tail and the score is too good.
        is_wanted = found.is_unreliable | (effects.rows_with_few_others() & ~is_mended)
        for rows, values in effects.log_likelihoods(np.flatnonzero(is_wanted), points):
            _, log_density, k, peak = psis_terms(values)
            is_good = are_reliable(k, peak, points.shape[1])
            found.log_density[rows[is_good]] = log_density[is_good]
            is_mended[rows[is_good]] = True
        found.is_unreliable[is_mended] = False


def _refit(found: LeftOut, posterior: Posterior, observations: Observations, n: int, seed: Seed) -> None:
    rows, model = np.flatnonzero(found.is_unreliable), posterior.model
    most_refits, most_cells = _AFFORDABLE[posterior.method]
    if len(rows) > most_refits or len(rows) * model.table.size * model.layout.size > most_cells:
        return
    if not can_leave_out(observations):
        return
    for row in rows.tolist():
        inputs = replace(posterior.inputs, model=without_observation(posterior.inputs.model, observations, row))
        try:
            with silenced():
                without = posterior_of(inputs, fitted(inputs))
        except FitError:
            continue
        share = min(observations.weights[row], 1)
        found.log_density[row] = _log_mass_ratio(posterior, without, observations, row, share, n, seed) / share
        found.is_unreliable[row] = False


def _log_mass_ratio(
    whole: Posterior, without: Posterior, observations: Observations, row: int, share: float, n: int, seed: Seed
) -> float:
    """p(yᵢ | y₋ᵢ) is p(y) / p(y₋ᵢ). An outlier's hangs on a tail, which draws of one posterior would miss."""
    masses = whole.result.log_mass, without.result.log_mass
    if masses[0] is not None and masses[1] is not None and whole.method == without.method:
        # The errors of two like approximations mostly cancel (Tierney and Kadane).
        return masses[0] - masses[1]
    # The geometric bridge (Meng and Wong): E[√likelihood] without the row, over E[1 / √likelihood] with it.
    halves = [share / 2 * observations.of_row(row, each.points(n, seed)) for each in (without, whole)]
    return float(log_mean(halves[0])[0] - log_mean(-halves[1])[0])
