"""Warm an ensemble up, and sample until its diagnostics pass or its budget is spent."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quappy.arrays import Array
from quappy.inference import accuracy
from quappy.inference.mcmc.diagnostics import convergence, sd_errors
from quappy.inference.mcmc.ensemble import Ensemble
from quappy.inference.mcmc.hmc import State
from quappy.inference.mcmc.reparameterisation import Reparameterised

LARGEST_RHAT = 1.02
MOST_DIVERGENT = 0.03
"""Of the transitions with a shortened step."""

# Iterations, the most steps in each, and whether the chains are taken to have mixed by then.
_WINDOWS = ((6, 8, False), (8, 12, False), (12, 24, False), (16, 40, True))
_SETTLING = 8
_MOST_STEPS = 256
_FIRST_DRAWS = 1280
_POOR = 0.04  # Effective draws for each draw, below which tuning again is likely to pay.
_STIFF = 0.002  # Where more of all transitions diverge, slow chains are taken to need shorter steps.
_MOST_SHORT = 0.2
_MOST_ACCEPTANCE = 0.98
_RETUNINGS = 3
_MOST_LEAPED = 16  # Elements. In more, few candidates land anywhere likely.
_WORTH_LEAPING = 1500  # Gradients that would be needed without.
_STEPS_BESIDE_LEAPS = 8  # HMC then only has to reach beyond the mixture.
_SURPLUS = 1.1  # So that a run seldom falls just short.
_MOST_GROWTH = 2.2  # Short chains understate their effective size, so they are judged again before long.
_HOPELESS = 4
_BUDGET = 100  # Batched gradients for each effective draw.
_KEPT_CELLS = 2**24
_MOST_REMEMBERED = 64


@dataclass(frozen=True)
class Run:
    trace: Array
    """Elements x chains x draws, on the model's own scale."""
    diverging: Array
    rhat: Array
    ess: Array
    has_converged: bool


def chain_count(rows: int, target: Reparameterised) -> int:
    """A call costs as much as some thousands of cells, and every chain must warm up, so dear models get few."""
    constraints = target.unconstrained.constraints
    # Each of these adds a round of calls, which more chains can share.
    rounds = 1 + (len(target.changes) + sum(len(each.elements) for each in constraints.joint) / 2) / 3
    cells = (rows + 4 * constraints.size) / rounds
    return 64 if cells < 200 else 32 if cells < 2000 else 16 if cells < 20_000 else 8


def warm_up(ensemble: Ensemble) -> None:
    # Fewer chains need longer to make enough draws to learn from.
    longer = max(16 // len(ensemble.state.z), 1)
    for iterations, ensemble.most_steps, has_mixed in _WINDOWS:
        states = ensemble.tune(longer * iterations)
        ensemble.adapt(states[len(states) // 4 :], has_mixed=has_mixed)
    ensemble.tune(_SETTLING)


def sample(ensemble: Ensemble, ess: int) -> Run:
    """From an ensemble that has warmed up."""
    chains, size = ensemble.state.z.shape
    budget = ensemble.gradients + _BUDGET * max(ess, 1000) * max(32 // chains, 1)
    first = max(_FIRST_DRAWS // chains, 40)
    record, iterations, retunings = _Record(ensemble, ess), first, 0
    while True:
        run = record.extend(iterations)
        shortfall = _shortfall(run, ess)
        misses_a_neck = run.diverging.mean() > MOST_DIVERGENT * ensemble.short_share
        is_slow = run.ess.min() < _POOR * chains * record.iterations and shortfall > 2
        is_stiff = misses_a_neck or (is_slow and record.divergent_share > _STIFF)
        is_spent = ensemble.gradients > budget
        needs_leaps = (
            size <= _MOST_LEAPED and shortfall > 2 and shortfall * record.gradients > _WORTH_LEAPING * 2**retunings
        )
        if retunings < _RETUNINGS and (is_stiff or needs_leaps or (is_slow and not retunings)) and not is_spent:
            _retune(ensemble, record.recent, is_stiff=is_stiff, needs_leaps=needs_leaps)
            retunings += 1
            record, iterations = _Record(ensemble, ess), first * (1 + retunings)
        # Chains that would need many times their budget are stopped now.
        elif shortfall <= 1 or is_spent or record.gradients * shortfall > _HOPELESS * budget:
            return replace(run, has_converged=_has_mixed(run, ess) and not misses_a_neck)
        else:
            # An sd's error is often that of one far draw, which fades faster than the others.
            growth = math.sqrt(shortfall) if _has_mixed(run, ess) else shortfall
            iterations = math.ceil(record.iterations * (min(_SURPLUS * growth, _MOST_GROWTH) - 1))


def _retune(ensemble: Ensemble, states: list[State], *, is_stiff: bool, needs_leaps: bool) -> None:
    if is_stiff:
        ensemble.acceptance = min(1 - (1 - ensemble.acceptance) / 3.5, _MOST_ACCEPTANCE)
        ensemble.short_share = _MOST_SHORT
    is_first_leap = needs_leaps and ensemble.leaps is None
    ensemble.most_steps = _STEPS_BESIDE_LEAPS if is_first_leap else min(2 * ensemble.most_steps, _MOST_STEPS)
    # Chains that jump between modes cannot be sorted into them again.
    if len(ensemble.modes) < 2:
        ensemble.adapt(states, has_mixed=True)
    if needs_leaps or ensemble.leaps is not None:
        ensemble.learn_leaps(states)
    ensemble.tune(2 * _SETTLING)


def _has_mixed(run: Run, ess: int) -> bool:
    return bool(run.ess.min() >= ess and run.rhat.max() <= LARGEST_RHAT)


def _shortfall(run: Run, ess: int) -> float:
    """How many times as long the chains should be."""
    shortfall = max(ess / run.ess.min(), (run.rhat.max() - 1) / (LARGEST_RHAT - 1))
    if shortfall > 1:
        return float(shortfall)
    return float(accuracy.shortfall(ess, run.ess.min(), lambda: sd_errors(run.trace).max()))


class _Record:
    """The draws so far, thinned whenever they would take too much memory."""

    def __init__(self, ensemble: Ensemble, ess: int) -> None:
        self.ensemble = ensemble
        chains, size = ensemble.state.z.shape
        self.capacity = max(6 * ess, min(_KEPT_CELLS // size, 50 * ess), _FIRST_DRAWS) // chains
        self._before = ensemble.gradients, ensemble.divergences
        self.iterations = 0
        self.stride = 1
        self.draws: list[Array] = []
        self.diverging: list[Array] = []
        self.recent = [ensemble.state]

    @property
    def gradients(self) -> int:
        return self.ensemble.gradients - self._before[0]

    @property
    def divergent_share(self) -> float:
        return (self.ensemble.divergences - self._before[1]) / (self.iterations * len(self.ensemble.state.z))

    def extend(self, iterations: int) -> Run:
        ensemble = self.ensemble
        remembered = max(min(_MOST_REMEMBERED, _KEPT_CELLS // 4 // ensemble.state.z.size), 8)
        self.recent = []
        for remaining in reversed(range(iterations)):
            diverged = ensemble.advance()
            if not self.iterations % self.stride:
                self.draws.append(ensemble.values(ensemble.state.u).T)
                self.diverging.append(diverged)
            self.iterations += 1
            if not remaining % max(iterations // remembered, 1):
                self.recent.append(ensemble.state)
            if len(self.draws) > self.capacity:
                self.draws, self.diverging, self.stride = self.draws[::2], self.diverging[::2], 2 * self.stride
        trace = np.stack(self.draws, axis=2)
        rhat, ess = convergence(trace)
        # Chains that never move agree perfectly, and are worth one draw.
        has_moved = np.ptp(trace, axis=2).any(axis=0).mean() > 0.5
        return Run(trace, np.stack(self.diverging, axis=1), rhat, ess if has_moved else np.ones_like(ess), False)
