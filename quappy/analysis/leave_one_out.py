"""Each row's log probability given the others: by importance sampling, and by other means where that fails."""

from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array, Seed
from quappy.errors import FitError, silenced
from quappy.posterior.base import Posterior
from quappy.posterior.second_opinions import fitted_alike
from quappy.predictive.leaving_out import can_leave_out, without_observation
from quappy.predictive.observations import Observations
from quappy.predictive.own_effects import own_effects
from quappy.predictive.own_gaps import with_gaps_summed
from quappy.predictive.own_lines import OwnLines, line_cost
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
_MOST_LINE_COST = 3 * 10**8  # In rows visited, which take about ten seconds.
_SWAYING_K = 0.3  # A thousand draws can give this k where the true one is 0.7.
_MOST_ALIKE = 3  # For each row whose k shows that it is too high. Fewer than this escape by chance.
_FEWER_DRAWS = 4  # With its own effect integrated out, a row's weights vary little, and this many times fewer will do.
_FEWEST_DRAWS = 250
_REFIT_ESS = 250  # Longer chains add little: the draws that bridge the two fits limit the accuracy.


@dataclass(frozen=True)
class LeftOut:
    lppd: Array
    """With every row in."""
    log_density: Array
    k: Array
    """Of the plain importance weights."""
    is_unreliable: Array
    is_mended: Array
    is_indispensable: Array
    """Whether a fit without the row was tried, and failed."""

    def offer(self, rows: Array, values: Array) -> None:
        """Score rows by their draws of log p(yᵢ | y₋ᵢ, θ). Their weights are better than before, if not yet good."""
        _, self.log_density[rows], k, peak = psis_terms(values)
        self.trust(rows[are_reliable(k, peak, values.shape[1])])

    def trust(self, rows: Array | int) -> None:
        self.is_unreliable[rows] = False
        self.is_mended[rows] = True


def leave_one_out(
    posterior: Posterior, observations: Observations, n: int, seed: Seed, *, is_thorough: bool
) -> LeftOut:
    """Unless it `is_thorough`, it tries only what takes a time in proportion to the rows."""
    points = posterior.points(n, seed)
    lppd, log_density, k, peak = by_observation(observations, psis_terms, points, seed)
    if posterior.method != "prior":
        for rows, values in with_gaps_summed(observations, points):
            _, log_density[rows], k[rows], peak[rows] = psis_terms(values)
    counts = observations.weights > 0
    k[~counts] = np.nan
    found = LeftOut(lppd, log_density, k, counts & ~are_reliable(k, peak, n), *np.zeros((2, len(k)), bool))
    if found.is_unreliable.any() and posterior.method != "prior":
        _integrate_effects(found, posterior, observations, points)
    if found.is_unreliable.any() and posterior.method != "prior" and is_thorough:
        # Refitting a bell curve is quicker than integrating along a line.
        if posterior.method != "laplace" or not _can_refit(found, posterior, observations):
            _integrate_lines(found, posterior, observations, points)
        if _can_refit(found, posterior, observations):
            _refit(found, posterior, observations, n, seed)
    return found


def can_finish(found: LeftOut, posterior: Posterior, observations: Observations) -> bool:
    """Whether a thorough `leave_one_out` could afford the rows that are still unreliable."""
    if not (count := np.count_nonzero(found.is_unreliable)):
        return True
    if posterior.method == "prior":
        return False
    if _can_refit(found, posterior, observations):
        return True
    can_integrate = _can_integrate(observations)[found.is_unreliable].all()
    return bool(can_integrate and count <= _affordable_lines(posterior, observations))


def _integrate_effects(found: LeftOut, posterior: Posterior, observations: Observations, points: Array) -> None:
    fewer = points[:, : max(points.shape[1] // _FEWER_DRAWS, _FEWEST_DRAWS)]
    for effects in own_effects(observations, posterior.inputs.model):
        if not found.is_unreliable.any():
            return
        # Like rows are taken too. Where their k came out low, the draws missed the tail and the score is too good.
        is_wanted = found.is_unreliable | (effects.rows_with_few_others() & ~found.is_mended)
        for rows, values in effects.log_likelihoods(np.flatnonzero(is_wanted), fewer):
            found.offer(rows, values)


def _integrate_lines(found: LeftOut, posterior: Posterior, observations: Observations, points: Array) -> None:
    can_integrate = _can_integrate(observations)
    unreliable = np.flatnonzero(found.is_unreliable & can_integrate)
    if not len(unreliable):
        return
    affordable = _affordable_lines(posterior, observations)
    if len(unreliable) > affordable:
        return
    # As for effects, but only k says which rows are alike.
    alike = np.flatnonzero((found.k > _SWAYING_K) & ~found.is_unreliable & ~found.is_mended & can_integrate)
    alike = alike[np.argsort(-found.k[alike])][: _MOST_ALIKE * len(unreliable)]
    lines = OwnLines(observations, posterior.inputs.problem(is_sampled=True), points)
    for row in [*unreliable, *alike][:affordable]:
        if (values := lines.log_likelihoods(row)) is not None:
            found.offer(np.array([row]), values)


def _can_integrate(observations: Observations) -> Array:
    return (observations.weights >= 1) & ~observations.has_summed_gaps


def _affordable_lines(posterior: Posterior, observations: Observations) -> int:
    problem = posterior.inputs.problem(is_sampled=True)
    return int(_MOST_LINE_COST // line_cost(observations.prepared.model, problem))


def _can_refit(found: LeftOut, posterior: Posterior, observations: Observations) -> bool:
    count, model = np.count_nonzero(found.is_unreliable), posterior.model
    most_refits, most_cells = _AFFORDABLE[posterior.method]
    is_affordable = count <= most_refits and count * model.table.size * model.layout.size <= most_cells
    return bool(is_affordable) and can_leave_out(observations)


def _refit(found: LeftOut, posterior: Posterior, observations: Observations, n: int, seed: Seed) -> None:
    for row in np.flatnonzero(found.is_unreliable).tolist():
        model = without_observation(posterior.inputs.model, observations, row)
        try:
            with silenced():
                without = fitted_alike(posterior, model, _REFIT_ESS)
        except FitError:
            found.is_indispensable[row] = True
            continue
        share = min(observations.weights[row], 1)
        found.log_density[row] = _log_mass_ratio(posterior, without, observations, row, share, n, seed) / share
        found.trust(row)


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
