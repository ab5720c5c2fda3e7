"""Warm an ensemble up, and sample until its diagnostics pass or its budget is spent."""

import math
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.inference import accuracy
from quappy.inference.mcmc.diagnostics import convergence, sd_errors
from quappy.inference.mcmc.ensemble import Ensemble

LARGEST_RHAT = 1.02
MOST_DIVERGENT = 0.02

# Iterations, the most steps in each, and whether the chains are taken to have mixed by then.
_WINDOWS = ((6, 8, False), (8, 12, False), (12, 24, False), (16, 40, True))
_SETTLING = 8
_MOST_STEPS = 400
_FIRST_DRAWS = 1280
_POOR = 0.08  # Effective draws for each draw, below which tuning again is likely to pay.
_RETUNINGS = 4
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


def chain_count(rows: int, size: int) -> int:
    """A call costs as much as some thousands of cells, and every chain must warm up, so dear models get few."""
    cells = rows + 4 * size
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
    chains = len(ensemble.state.z)
    budget = ensemble.gradients + _BUDGET * max(ess, 1000) * max(32 // chains, 1)
    first = max(_FIRST_DRAWS // chains, 40)
    for retunings_left in reversed(range(_RETUNINGS + 1)):
        record = _Record(ensemble, ess)
        run = record.extend(first)
        is_diverging = run.diverging.mean() > MOST_DIVERGENT / 2
        if not retunings_left or not (is_diverging or run.ess.min() < _POOR * run.diverging.size):
            break
        if is_diverging:
            ensemble.acceptance = 1 - (1 - ensemble.acceptance) / 2
        else:
            ensemble.reach *= 1.5
        ensemble.most_steps = min(2 * ensemble.most_steps, _MOST_STEPS)
        # Chains that jump between modes cannot be sorted into them again.
        if len(ensemble.modes) < 2:
            ensemble.adapt(record.recent, has_mixed=True)
        ensemble.tune(2 * _SETTLING)
        first = first * 3 // 2
    while (shortfall := _shortfall(run, ess)) > 1:
        # Chains that would need many times their budget are stopped now.
        if (
            ensemble.gradients > budget
            or (ensemble.gradients - record.gradients_before) * shortfall > _HOPELESS * budget
        ):
            if run.ess.min() >= ess and run.rhat.max() <= LARGEST_RHAT:
                break
            return run
        run = record.extend(math.ceil(record.iterations * (min(1.1 * shortfall, 4) - 1)))
    return Run(run.trace, run.diverging, run.rhat, run.ess, has_converged=run.diverging.mean() <= MOST_DIVERGENT)


def _shortfall(run: Run, ess: int) -> float:
    """How many times as long the chains should be."""
    shortfall = max(ess / run.ess.min(), (run.rhat.max() - 1) / (LARGEST_RHAT - 1))
    return float(shortfall if shortfall > 1 else accuracy.shortfall(ess, run.ess.min(), sd_errors(run.trace).max()))


class _Record:
    """The draws so far, thinned whenever they would take too much memory."""

    def __init__(self, ensemble: Ensemble, ess: int) -> None:
        self.ensemble = ensemble
        chains, size = ensemble.state.z.shape
        self.capacity = max(6 * ess, min(_KEPT_CELLS // size, 50 * ess), _FIRST_DRAWS) // chains
        self.gradients_before = ensemble.gradients
        self.iterations = 0
        self.stride = 1
        self.draws: list[Array] = []
        self.diverging: list[Array] = []
        self.recent = [ensemble.state]

    def extend(self, iterations: int) -> Run:
        ensemble = self.ensemble
        remembered = max(min(_MOST_REMEMBERED, _KEPT_CELLS // 4 // ensemble.state.z.size), 8)
        self.recent = []
        for remaining in reversed(range(iterations)):
            diverged = ensemble.advance()
            if not self.iterations % self.stride:
                self.draws.append(ensemble.target.unconstrained.constrain(ensemble.state.u).T)
                self.diverging.append(diverged)
            self.iterations += 1
            if not remaining % max(iterations // remembered, 1):
                self.recent.append(ensemble.state)
            if len(self.draws) > self.capacity:
                self.draws, self.diverging, self.stride = self.draws[::2], self.diverging[::2], 2 * self.stride
        trace = np.stack(self.draws, axis=2)
        return Run(trace, np.stack(self.diverging, axis=1), *convergence(trace), has_converged=False)
