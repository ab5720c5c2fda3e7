"""The posterior itself, by the quickest route that passes its own diagnostics: importance sampling, or else MCMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy import limits
from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import BLOCK_CELLS, Array, blocks, single_threaded_blas
from quappy.density.objective import GroupedObjective
from quappy.density.unconstrained import Unconstrained
from quappy.fit import failures
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.field_route import conditional_sampler, has_dear_gradients
from quappy.fit.hierarchy import hierarchy_of
from quappy.fit.inputs import Inputs
from quappy.fit.mixture_priors import Redraws, mixture_priors
from quappy.fit.peaks import (
    Peak,
    are_peaks_affordable,
    is_collapsed,
    one_of_each,
    peaks_at_marginal_modes,
    peaks_from_modes,
    peaks_with_scales_held,
    population,
)
from quappy.fit.progress import progress
from quappy.fit.reparameterise import reparameterised
from quappy.fit.result import NotConverged, Result
from quappy.inference.accuracy import DEFAULT_ESS
from quappy.inference.importance.proposal import Proposal
from quappy.inference.importance.sampler import Sampling, importance_sample
from quappy.inference.mcmc import run
from quappy.inference.mcmc.diagnostics import convergence
from quappy.inference.mcmc.ensemble import Ensemble
from quappy.inference.mcmc.reparameterisation import Reparameterised
from quappy.inference.mirror_side import Side
from quappy.inference.optimize.search import MODES, Mode, find_modes
from quappy.inference.problem import Problem
from quappy.inference.propriety import endless_elements
from quappy.model.reader import Reader
from quappy.options import check_output, generator
from quappy.predictive.selection import select
from quappy.starts.far_groups import has_heavy_tails

_FEW_ELEMENTS = 4  # So few are sampled together, even if they are independent, which gives an exact k.
_POPULATION = 256
_POPULATION_CELLS = 2**22


def sample_posterior(inputs: Inputs, reader: Reader | None) -> Result:
    return Sampler(inputs, reader).result()


@dataclass
class Sampler:
    """Each step is taken when it is first needed."""

    inputs: Inputs
    reader: Reader | None
    known_modes: Sequence[Mode] | None = None
    """Those of a search that has been made already."""
    sketch: Approximation | None = None
    """An approximation to start the chains from."""

    @cached_property
    def problem(self) -> Problem:
        return self.inputs.problem(self.reader, is_sampled=True)

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self.inputs.options.settings.get("seed"))

    @property
    def ess(self) -> int:
        return int(self.inputs.options.settings.get("ess", DEFAULT_ESS))

    @cached_property
    def unconstrained(self) -> Unconstrained:
        return Unconstrained(self.problem.objective, self.problem.constraints, jacobian=True)

    @cached_property
    def target(self) -> Reparameterised:
        problem = self.problem
        return reparameterised(problem) if isinstance(problem, CompiledProblem) else Reparameterised(self.unconstrained)

    @cached_property
    def redraws(self) -> Redraws | None:
        model = self.inputs.model
        return Redraws(model, self.problem.objective, self.problem.cost) if mixture_priors(model) else None

    @cached_property
    def is_multilevel(self) -> bool:
        return bool(self.target.changes) or self.inputs.integrated() is not None

    @cached_property
    def modes(self) -> Sequence[Mode]:
        """None are sought in a multilevel model, whose joint mode means nothing."""
        if self.known_modes is not None or self.is_multilevel:
            return self.known_modes or []
        self.inputs.check_searchable()
        modes = find_modes(self.problem)
        failures.refuse_hopeless(self.inputs.model, self.problem, modes[0])
        return modes

    @cached_property
    def starts(self) -> tuple[list[Peak], Side | None]:
        problem, free = self.problem, None
        peaks = [] if self.is_multilevel else peaks_from_modes(problem, self.modes)
        if isinstance(problem, CompiledProblem):
            has_collapsed = bool(peaks) and all(is_collapsed(problem, peak) for peak in peaks)
            peaks = [peak for peak in peaks if not is_collapsed(problem, peak)]
            if self.is_multilevel or has_collapsed:
                is_reset = self._is_pooling(problem) | (has_collapsed & problem.is_spread)
                free = ~(problem.is_spread | is_reset)
                peaks = self._under_heavy_tails(problem, ~free) or peaks_with_scales_held(problem, ~free, is_reset)
        if not peaks:
            raise failures.no_density(self.inputs.model, problem)
        return one_of_each(problem, peaks, free)

    def _under_heavy_tails(self, problem: CompiledProblem, is_held: Array) -> list[Peak]:
        inputs, model = self.inputs, problem.model
        groups = inputs.groups() if any(map(has_heavy_tails, model.spec.likelihoods)) else None
        if groups is None or not are_peaks_affordable(problem):
            return []
        hierarchy = hierarchy_of(inputs, problem.reader, groups, lambda: None)
        return peaks_at_marginal_modes(problem, hierarchy, is_held)

    def _is_pooling(self, problem: CompiledProblem) -> Array:
        """For each element, whether it sets the spread of group effects."""
        groups = self.inputs.groups()
        is_pooling = problem.model.layout.mask(groups.scales if groups else ())
        for change in self.target.changes:
            is_pooling[change.parents] |= problem.constraints.edge_below[change.parents]
        return is_pooling

    def result(self) -> Result:
        check_output(self.ess, self.inputs.model.layout.size, 'Ask for a smaller ess, or use method="nested".')
        if not (self.is_multilevel or self.redraws) and (weighted := self.by_importance()) is not None:
            draws, log_mass = weighted
            return Result("refined", draws, self._mode(draws.points), log_mass)
        with progress("Sampling") as tick, single_threaded_blas():
            if not self.redraws and (result := self.by_conditionals(tick)) is not None:
                return result
        return self.by_chains()

    def by_chains(self) -> Result:
        with progress("Sampling") as tick, single_threaded_blas():
            ensemble = self.ensemble(tick)
            run.warm_up(ensemble)
            self.refuse_improper(ensemble.target, ensemble.state.u)
            finished = run.sample(ensemble, self.ess)
        result = self.as_result("sampled", finished.trace, finished.diverging, finished.rhat, finished.ess)
        if not finished.has_converged:
            raise NotConverged(*failures.unconverged(self.inputs.model, finished, self.ess), result)
        return result

    def by_conditionals(self, tick: Callable[[], object]) -> Result | None:
        """For a model with a field. If chains are the better route, it leaves them a sketch."""
        inputs = self.inputs
        sampler = conditional_sampler(inputs, self.reader, self.rng, tick)
        if sampler is None or (groups := inputs.integrated()) is None:
            return None
        is_better = has_dear_gradients(inputs.model) and not inputs.has_flat_prior(groups.scales)
        if is_better and (weighted := sampler.sample(self.ess)) is not None:
            mode = sampler.modes[0].conditional
            return Result("refined", weighted[0], mode.marginal.natural.constrain(mode.u), weighted[1], groups.effects)
        self.sketch = sampler.sketch()
        return None

    def by_importance(self) -> tuple[WeightedDraws, float] | None:
        problem, (peaks, side) = self.problem, self.starts
        size, unconstrained = problem.constraints.size, self.unconstrained
        choleskys = [peak.cholesky for peak in peaks if peak.cholesky is not None and peak.cholesky.rank == size]
        if len(choleskys) < len(peaks):
            return None
        stream = int(self.rng.integers(2**32)) if self.inputs.options.settings.get("seed") is not None else 0
        independent = problem.independent_blocks() if size > _FEW_ELEMENTS and len(peaks) == 1 and not side else None
        if independent is not None and independent.local is not None:
            by_block = Unconstrained(independent, problem.constraints, jacobian=True)
            elimination = by_block.hessian(peaks[0].u).curvature.factor().elimination
            assert elimination is not None
            proposals = [Proposal.around(peaks[0].u[independent.local], elimination.block_roots)]
            log_density, local = _by_block(independent, by_block), independent.local
        elif size <= limits.REFINED_ELEMENTS:
            proposals = [
                Proposal.around(peak.u[None], cholesky.dense_root()[None])
                for peak, cholesky in zip(peaks, choleskys, strict=True)
            ]
            log_density, local = _on_one_side(unconstrained, side), np.arange(size)[None]
        else:
            return None
        sampling = Sampling(log_density, local, problem.constraints, problem.cost, stream)
        weighted = importance_sample(sampling, proposals, self.ess)
        if weighted is not None and problem.has_flat_prior.any():
            draws = weighted[0].sample(np.random.default_rng(0), 32)
            self.refuse_improper(self.target, problem.constraints.unconstrain(draws))
        return weighted

    def ensemble(self, tick: Callable[[], object], chains: int | None = None) -> Ensemble:
        constraints = self.problem.constraints
        chains = chains or run.chain_count(self.problem.cost, self.target)
        draws, side = self._population(max(min(_POPULATION, _POPULATION_CELLS // constraints.size), 2 * chains))
        ensemble = Ensemble(self.target, side, self.rng, tick, self.redraws)
        ensemble.start(draws, chains)
        self.refuse_improper(ensemble.target, draws)
        return ensemble

    def rough_draws(self) -> Array:
        """Enough to show where the mass lies, on the model's own scale."""
        peaks = self.starts[0]
        if self.is_multilevel or len(peaks) > 1 or peaks[0].cholesky is None:
            return self.result().approximation.sample(self.rng, _POPULATION)
        draws = population(self.unconstrained, peaks, None, self.rng, _POPULATION)
        self.refuse_improper(self.target, draws)
        return self.unconstrained.constrain(draws)

    def _population(self, count: int) -> tuple[Array, Side | None]:
        unconstrained = self.unconstrained
        if self.sketch is not None:
            draws = unconstrained.constraints.unconstrain(self.sketch.sample(self.rng, count))
            draws = draws[np.isfinite(unconstrained.log_density(draws))]
            if len(draws) > count // 2:
                return draws, None
        peaks, side = self.starts
        return population(unconstrained, peaks, side, self.rng, count), side

    def refuse_improper(self, target: Reparameterised, draws: Array) -> None:
        """Only an element with a flat prior and room to run can be at fault."""
        suspects = np.flatnonzero(self.problem.has_flat_prior & ~self.problem.constraints.edge_above)
        if len(endless := endless_elements(target, draws, suspects)):
            raise failures.improper(self.inputs.model, endless)

    def as_result(self, method: str, trace: Array, diverging: Array, rhat: Array, ess: Array) -> Result:
        """With the diagnostics of the derived quantities added."""
        points = trace.reshape(len(trace), -1)
        everything = select(self.inputs.model, None, all_derived=True)
        derived = everything.only(everything.positions >= len(trace))
        if derived.names:
            more = convergence(derived.values(points).reshape(-1, *trace.shape[1:]))
            rhat, ess = np.append(rhat, more[0]), np.append(ess, more[1])
        groups = self.inputs.groups()
        mode = self._mode(points.T) if method == "sampled" else None
        return Result(method, Chains(trace, diverging, rhat, ess), mode, None, groups.effects if groups else ())

    def _mode(self, points: Array) -> Array:
        if self.modes and self.modes[0].end in MODES:
            side = self.starts[1]
            inside = [mode.point for mode in self.modes if side is None or side.contains(mode.point)]
            if inside:
                return inside[0]
        some = points[:: max(len(points) // 500, 1)]
        return some[
            np.nan_to_num(np.abs(some - np.median(some, axis=0)) / some.std(axis=0)).sum(axis=1).argmin()
        ].copy()


def _on_one_side(unconstrained: Unconstrained, side: Side | None) -> Callable[[Array], Array]:
    def log_density(us: Array) -> Array:
        values = unconstrained.log_density(us)
        if side is not None:
            values[~side.contains(unconstrained.constraints.constrain(us))] = -np.inf
        return values[:, None]

    return log_density


def _by_block(objective: GroupedObjective, unconstrained: Unconstrained) -> Callable[[Array], Array]:
    constraints, local = unconstrained.constraints, objective.local

    def of_some(us: Array) -> Array:
        values = objective.block_log_densities(constraints.constrain(us))
        values += constraints.log_slopes(us)[:, local].sum(axis=2)
        return np.where(np.isfinite(values), values, -np.inf)

    return lambda us: np.concatenate([of_some(us[some]) for some in blocks(len(us), 4 * BLOCK_CELLS // us.shape[1])])
