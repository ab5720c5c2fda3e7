"""Transitions that advance every chain at once: a Hamiltonian trajectory, and a jump between modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quappy.arrays import Array
from quappy.inference.mcmc.metric import Metric, NearestMetrics
from quappy.inference.mcmc.reparameterisation import Reparameterised

_DIVERGENCE = 1000.0  # An error in the energy that means the integrator has come apart.
_SOUND = 10.0  # An error below which a trajectory that leaves the support was sound, and met a wall.


class State(NamedTuple):
    """Each array has the chains on its first axis."""

    z: Array
    log_density: Array
    gradient: Array
    u: Array

    @classmethod
    def at(cls, target: Reparameterised, z: Array) -> "State":
        return cls(z, *target.gradient(z))

    def take(self, chains: Array) -> "State":
        return State(*(np.asfortranarray(values[chains]) for values in self))

    def where(self, chosen: Array, other: "State") -> "State":
        return State(*(np.where(chosen, mine.T, theirs.T).T for mine, theirs in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Trajectory:
    end: State
    acceptance: Array
    has_diverged: Array
    has_met_a_wall: Array


def trajectory(
    target: Reparameterised,
    metric: Metric | NearestMetrics,
    start: State,
    steps: int,
    sizes: Array,
    rng: np.random.Generator,
) -> Trajectory:
    """Leapfrog steps, with a step size for each chain.

    A half kick of tan(ε/2), a drift of sin(ε) and another half kick turn a standard normal's orbit by exactly ε. So the
    energy errs only as far as the posterior differs from the metric's bell curve, however many coordinates there are.
    """
    half_kicks = np.tan(sizes / 2)[:, None]
    drifts = np.sin(sizes)[:, None]
    noise = rng.standard_normal(start.z.shape[::-1]).T
    energy = 0.5 * np.square(noise).sum(axis=1) - start.log_density
    momentum = metric.momentum(noise) + half_kicks * start.gradient
    is_lost, has_met_a_wall = np.zeros((2, len(energy)), bool)
    state = start
    for remaining in reversed(range(steps)):
        velocity = metric.velocity(momentum)
        last, state = state, State.at(target, state.z + drifts * velocity)
        if not (is_inside := np.isfinite(state.log_density)).all():
            error = 0.5 * (momentum * velocity).sum(axis=1) - last.log_density - energy
            has_met_a_wall |= ~is_inside & ~is_lost & (np.abs(error) < _SOUND + np.sqrt(noise.shape[1]))
            is_lost |= ~is_inside
            if is_lost.all():
                break
            # Lost chains go on from their start, so that the density is not asked about nonsense.
            state = state.where(is_inside, start)
            momentum[~is_inside] = 0
        momentum += (2 * half_kicks if remaining else half_kicks) * state.gradient
    error = 0.5 * (momentum * metric.velocity(momentum)).sum(axis=1) - state.log_density - energy
    error[is_lost | np.isnan(error)] = np.inf
    return Trajectory(state, np.exp(-error.clip(0)), (error > _DIVERGENCE) & ~has_met_a_wall, has_met_a_wall)


def jump(
    target: Reparameterised, modes: Sequence[Metric], start: State, rng: np.random.Generator
) -> tuple[State, Array]:
    """Propose the place that each chain would have in another mode's bell curve. Returns it, and its acceptance."""
    here = NearestMetrics.of(modes, start.z)
    there = NearestMetrics(modes, (here.nearest + rng.integers(1, len(modes), len(start.z))) % len(modes))
    end = State.at(target, there.unwhiten(here.whiten(start.z)))
    volumes = np.array([mode.log_volume for mode in modes])
    log_ratio = end.log_density - start.log_density + volumes[there.nearest] - volumes[here.nearest]
    can_return = there.still_hold(end.z) & np.isfinite(log_ratio + end.gradient.sum(axis=1))
    return end, np.where(can_return, np.exp(log_ratio.clip(max=0)), 0.0)
