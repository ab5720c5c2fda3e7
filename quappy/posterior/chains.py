"""`nuts`: Markov chain Monte Carlo, on the compiled gradient."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array, Seed, quietly
from quappy.density.unconstrained import Unconstrained
from quappy.errors import FitError, listing, warn
from quappy.fit.failures import failure
from quappy.fit.hierarchy import coordinates
from quappy.fit.inputs import Inputs, inputs_of
from quappy.fit.progress import is_watched
from quappy.inference.importance.sampler import centres_of
from quappy.inference.mcmc import nutpie_bridge
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import find_modes, interior_points
from quappy.inference.problem import Problem
from quappy.linalg.cholesky import Cholesky
from quappy.model.groups import Groups
from quappy.options import check_count, check_output, generator
from quappy.posterior.base import Posterior
from quappy.posterior.multilevel import nested_of
from quappy.predictive.selection import select

_MOST_WHITENED = 300
_STRAY_SHARE = 0.001
_LARGEST_RHAT = 1.01
_FEWEST_EFFECTIVE_PER_CHAIN = 100


@dataclass(frozen=True, eq=False, repr=False)
class Chains(Posterior):
    trace: Array
    """Elements x chains x draws."""
    diverging: Array
    """Chains x draws."""
    rhats: Array
    sample_sizes: Array
    method = "nuts"

    @property
    def divergences(self) -> int:
        """How many transitions diverged after warm-up."""
        return int(self.diverging.sum())

    def headline(self) -> str:
        _, chains, draws = self.trace.shape
        return (
            f"NUTS, {chains} x {draws:,} draws (R-hat up to {np.nanmax(self.rhats):.3f}, effective sample size "
            f"from {np.nanmin(self.sample_sizes):,.0f}, {self.divergences:,} divergences)"
        )

    def propose(self, rng: np.random.Generator, count: int) -> Array:
        # Every draw is used once before any is used twice.
        return rng.permutation(self.summary_points().T)

    def summary_points(self) -> Array:
        return self.trace.reshape(len(self.trace), -1)

    def chains(self, n: int, seed: Seed = None) -> Array:
        return self.trace.copy()

    def diagnostics(self) -> Mapping[str, Array]:
        return {"rhat": self.rhats, "ess": self.sample_sizes}

    def sample_statistics(self) -> Mapping[str, Array]:
        return {"diverging": self.diverging.copy()}


@quietly
def nuts(
    model: str,
    data: Any,
    *,
    chains: int = 4,
    draws: int = 1000,
    seed: Seed = None,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
) -> Chains:
    """Sample the posterior with the No-U-Turn sampler. It needs the extra ``quappy[mcmc]``.

    `precis` gains `rhat` and `ess`, and there is a warning if they or the divergences are bad.

    Examples
    --------
    >>> posterior = qp.nuts("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, seed=1)
    >>> qp.precis(posterior).loc["p", ["mean", "rhat"]].round(1).tolist()
    [0.6, 1.0]
    """
    nutpie_bridge.require_extra("nuts")
    chains, draws = check_count("chains", chains), check_count("draws", draws, 10)
    inputs, reader = inputs_of(model, data, constants=constants, start=start, missing=missing)
    check_output(chains * draws, inputs.model.layout.size, "Ask for fewer draws.")
    problem, groups = inputs.problem(reader, is_sampled=True), inputs.groups()
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    starts, gaussian = _starts(inputs, problem, groups)
    settings = nutpie_bridge.Settings(
        chains, draws, generator(seed), is_watched(), is_difficult=gaussian is None or groups is not None
    )
    trace, diverging = nutpie_bridge.sample(unconstrained, starts, gaussian, settings)
    selection = select(inputs.model, None, all_derived=True)
    values = selection.values(trace.reshape(len(trace), -1)).reshape(-1, chains, draws)
    posterior = Chains(inputs, trace, diverging, *nutpie_bridge.convergence(values))
    _report(posterior, groups)
    return posterior


def _starts(inputs: Inputs, problem: Problem, groups: Groups | None) -> tuple[list[Array], Cholesky | None]:
    """Where the chains start, in unconstrained coordinates, and the bell curve to whiten by, if one fits."""
    inner, constraints = list[Array](), problem.constraints
    if groups is None:
        modes = find_modes(problem)
        best = modes[0]
        if best.is_improper(constraints):
            raise failure(inputs.model, best.end, best.suspects)
        if peaks := centres_of(problem, modes):
            masses = np.array([peak.log_density + peak.factor.log_volume for peak in peaks if peak.factor])
            # Chains start at every notable mode, so that R-hat shows if they cannot pass between them.
            kept = [peaks[i] for i in np.argsort(-masses) if masses[i] > masses.max() - 4]
            return [peak.u for peak in kept], kept[0].factor
        inner = interior_points(modes)
    elif constraints.size <= _MOST_WHITENED:
        with suppress(FitError):
            return _from_nested(inputs, groups)
    starts = [
        start for start in inner or problem.first_starts() if np.isfinite(problem.objective.log_density(start[None])[0])
    ]
    if not starts:
        raise failure(inputs.model, End.NO_DENSITY, np.empty(0, np.intp))
    return [constraints.unconstrain(starts[0])], None


def _from_nested(inputs: Inputs, groups: Groups) -> tuple[list[Array], Cholesky]:
    model = inputs.model
    nested = nested_of(inputs, model.reader(), groups)
    draws = coordinates(model, nested.outer).constrain(nested.mixture.draw(np.random.default_rng(0), 4000))
    us = np.array([model.constraints.unconstrain(draw) for draw in draws[model.constraints.contains(draws)]])
    if len(us) < 10 * model.constraints.size:
        raise FitError("Too few draws obey the bounds.")
    root = np.linalg.cholesky(np.cov(us.T))
    return [us.mean(axis=0)], Cholesky(root, float(np.log(root.diagonal()).sum()))


def _report(posterior: Chains, groups: Groups | None) -> None:
    size, chains, _ = posterior.trace.shape
    rhats, sample_sizes, describe = (
        posterior.rhats[:size],
        posterior.sample_sizes[:size],
        posterior.model.layout.describe,
    )
    if len(stuck := np.flatnonzero(np.ptp(posterior.summary_points(), axis=1) == 0)):
        raise FitError(f"The chains never moved in {describe(stuck)}.", remedy="Tighten the priors, or pass start=.")
    faults, remedy = [], "Ask for more draws, or tighten the priors."
    # Among many elements, some exceed the usual limit by chance alone.
    if len(unmixed := np.flatnonzero(rhats > _LARGEST_RHAT + 0.005 * np.log10(size))):
        faults.append(f"The chains disagree about {describe(unmixed)} (R-hat up to {rhats[unmixed].max():.2f}).")
    if len(scarce := np.flatnonzero(sample_sizes < _FEWEST_EFFECTIVE_PER_CHAIN * min(chains, 2))):
        faults.append(f"The effective sample size of {describe(scarce)} is as low as {sample_sizes[scarce].min():.0f}.")
    # In a funnel, a few divergences mean a region that was missed. Elsewhere they are stray steps in a far tail.
    if posterior.diverging.mean() > (0 if groups and groups.centred else _STRAY_SHARE):
        faults.append(f"The sampler diverged in {posterior.divergences:,} of {posterior.diverging.size:,} transitions.")
        remedy = "Tighten the priors, or use a link that keeps each argument in range."
    if faults and groups and groups.centred:
        name = groups.centred[0]
        remedy = (
            f"Rewrite {listing(groups.centred)} in non-centred form. In place of {name}[g] ~ normal(centre, scale), "
            f"write {name}[g] = centre + z[g]*scale and z[g] ~ normal(0, 1)."
        )
    if faults:
        warn(" ".join(faults), remedy=remedy)
