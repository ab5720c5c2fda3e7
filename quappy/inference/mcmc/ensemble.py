"""Chains that advance together, and learn their step size, path length, coordinates and metric from each other."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from quappy.arrays import Array
from quappy.inference.mcmc.hmc import State, jump, trajectory
from quappy.inference.mcmc.leaps import Leaps
from quappy.inference.mcmc.metric import Metric, NearestMetrics, typical_points
from quappy.inference.mcmc.reparameterisation import Reparameterised
from quappy.inference.mirror_side import Side

# A quarter turn, π/2 sds, takes a normal to an independent draw. Paths are jittered around that, against resonance.
_PATH = math.pi / 2
_PATH_JITTER = (0.5, 1.5)
_SHORTEST, _SHORT = 0.02, 0.4
_STEP_JITTER = (0.8, 1.15)
_LONGEST_STEP = 1.5  # Leapfrog on a standard normal is unstable beyond 2.
_MOST_WALLS = 0.4  # The share of paths that may end at a wall before paths are shortened.
_LEARNING_CELLS = 2**22
_LEARNING_POINTS = 1024
_LEAP_COST = 4  # In gradients.
_CENTRING_POINTS = 128
_APART = 8.0  # In sds within a chain: two chains so far apart in some coordinate are in different modes.
_MOST_MODES = 8
_NEGLIGIBLE = 15.0  # In nats of mass, beyond the noise of its estimate.


@dataclass
class Ensemble:
    target: Reparameterised
    side: Side | None
    rng: np.random.Generator
    tick: Callable[[], object]
    redraw: Callable[[Array, np.random.Generator], Array] | None = None
    """A further transition in u, for what HMC cannot cross."""
    state: State = field(init=False)
    metric: Metric = field(init=False)
    modes: list[Metric] = field(default_factory=list)
    leaps: Leaps | None = None
    step_size: float = 0.0
    widest: float = 1.0
    """The posterior's largest sd under the metric."""
    has_walls: bool = False
    reach: float = 1.0
    """The path length as a share of the usual one."""
    acceptance: float = 0.84
    most_steps: int = 12
    short_share: float = 0.05
    """The share of step sizes that are much shorter, so that no chain is stuck where the density is stiff."""
    gradients: int = 0
    divergences: int = 0
    """At any step size."""

    def start(self, draws: Array, chains: int) -> None:
        """From draws of u that have a density. There are more of them than chains, to learn the first metric from."""
        self._learn(draws, np.zeros(len(draws), np.intp), draws[:chains], has_mixed=False)

    def advance(self, *, tuning: float = 0.0) -> Array:
        """One transition. `tuning` is the rate at which the step size learns.

        Returns which chains diverged even at a shortened step. At a full one, that is only a rejection: a place that
        short steps can leave is entered as often, so it is not missed.
        """
        rng, count = self.rng, len(self.state.z)
        path = _PATH * self.widest * self.reach * rng.uniform(*_PATH_JITTER)
        step_size = min(self.step_size, path)
        steps = min(math.ceil(path / step_size), self.most_steps)
        sizes = step_size * rng.uniform(*_STEP_JITTER, count)
        is_short = rng.random(count) < self.short_share
        sizes[is_short] *= np.exp(rng.uniform(math.log(_SHORTEST), math.log(_SHORT), int(is_short.sum())))
        if len(self.modes) > 1:
            metrics = NearestMetrics.of(self.modes, self.state.z)
            moved = trajectory(self.target, metrics, self.state, steps, sizes, rng)
            self._accept(moved.end, np.where(metrics.still_hold(moved.end.z), moved.acceptance, 0.0))
            self._accept(*jump(self.target, self.modes, self.state, rng))
        else:
            moved = trajectory(self.target, self.metric, self.state, steps, sizes, rng)
            self._accept(moved.end, moved.acceptance)
        if self.leaps is not None:
            self._accept(State.at(self.target, self.leaps(self.state.z, self.target.log_density, rng)), np.ones(count))
            self.gradients += _LEAP_COST
        if self.redraw is not None:
            self._accept(State.at(self.target, self.target.inverse(self.redraw(self.state.u, rng))), np.ones(count))
        self.gradients += steps
        self.tick()
        if tuning:
            # A wall is met whatever the step size, so it tunes the path instead.
            walls = moved.has_met_a_wall.mean()
            self.has_walls |= walls > _MOST_WALLS / 2
            if walls > _MOST_WALLS or self.reach < 1:
                self.reach = min(self.reach * math.exp(tuning * (_MOST_WALLS - walls)), 1.0)
            if (is_telling := ~(moved.has_met_a_wall | is_short)).any():
                surplus = moved.acceptance[is_telling].mean() - self.acceptance
                self.step_size = min(self.step_size * math.exp(tuning * surplus), _LONGEST_STEP)
        self.divergences += int(moved.has_diverged.sum())
        return moved.has_diverged & is_short

    def allows(self, u: Array) -> Array:
        if self.side is None:
            return np.ones(len(u), bool)
        return self.side.is_within_walls(self.values(u))

    def values(self, u: Array) -> Array:
        """Draws to report, on the model's own scale."""
        points = self.target.unconstrained.constrain(u)
        return points if self.side is None else self.side.folded(points)

    def _accept(self, proposal: State, acceptance: Array) -> None:
        is_accepted = self.rng.random(len(acceptance)) < acceptance
        if self.side is not None:
            is_accepted &= self.allows(proposal.u)
        self.state = proposal.where(is_accepted, self.state)

    def tune(self, iterations: int) -> list[State]:
        """Advance while the step size learns, ever more slowly."""
        states = []
        for iteration in range(iterations):
            self.advance(tuning=2 / math.sqrt(1 + iteration))
            states.append(self.state)
        return states

    def adapt(self, states: list[State], *, has_mixed: bool) -> None:
        """Learn from recent states. Once chains have mixed, those with no mass are replaced, and modes noted."""
        z, log_density, gradient, u = (np.stack(each, axis=1) for each in zip(*states, strict=True))
        chains = np.arange(len(z))
        log_masses = _log_masses(z, log_density, gradient)
        kept = _worth_keeping(log_masses, z.shape[2]) if has_mixed else chains
        kept = kept[np.argsort(-log_masses[kept], kind="stable")]
        groups = _modes_of(z[kept])
        successors = np.where(np.isin(chains, kept), chains, self.rng.choice(kept, len(chains)))
        draws = u[kept].reshape(-1, u.shape[2])
        self._learn(draws, groups.repeat(len(states)), self.state.u[successors], has_mixed=has_mixed)

    def learn_leaps(self, states: list[State]) -> None:
        draws = np.concatenate([state.u for state in states])
        z = self.target.inverse(self.rng.permutation(draws)[: 2 * _LEARNING_POINTS])
        self.leaps = Leaps.of(z, self.rng) if z.std(axis=0).min() > 0 else None

    def _learn(self, draws: Array, groups: Array, current: Array, *, has_mixed: bool) -> None:
        """`groups` numbers the draws' modes, from 0 for the heaviest."""
        size = draws.shape[1]
        some = self.rng.permutation(len(draws))[: max(min(_LEARNING_POINTS, _LEARNING_CELLS // size), len(current))]
        groups = groups[some]
        is_one_mode = not groups.any()
        mixed = draws[some[groups == 0]] if has_mixed and not groups.all() else None
        self.target = self.target.adapted(draws[some[:_CENTRING_POINTS]], mixed)
        z = self.target.inverse(draws[some])
        parts = np.array_split(z, max(len(z) // len(current), 1))
        gradient = np.concatenate([self.target.gradient(part)[1] for part in parts])
        self.gradients += len(parts)
        self.modes = []
        offsets, slopes = [], []
        for group in np.unique(groups):
            own = np.flatnonzero(groups == group)
            own = own[typical_points(gradient[own])]
            offsets.append(z[own] - z[own].mean(axis=0))
            slopes.append(gradient[own] - gradient[own].mean(axis=0))
            if has_mixed and not is_one_mode:
                self.modes.append(Metric.of(z[own], gradient[own], has_walls=self.has_walls))
        self.metric = Metric.of(np.concatenate(offsets), np.concatenate(slopes), has_walls=self.has_walls)
        self.widest = self.modes[0].widest(offsets[0]) if self.modes else self.metric.widest(np.concatenate(offsets))
        # For a standard normal, the energy's error is about step^2 sqrt(size) / 4.
        self.step_size = self.step_size if has_mixed else max(self.step_size, 0.5 * size**-0.25)
        self.state = State.at(self.target, self.target.inverse(current))


def _log_masses(z: Array, log_density: Array, gradient: Array) -> Array:
    """Of each chain's region: its density times its volume. It is -inf for a chain that has not moved."""
    widths = np.sqrt(z.std(axis=1) / gradient.std(axis=1))
    log_masses = log_density.mean(axis=1) + np.nan_to_num(np.log(widths), posinf=0, neginf=0).sum(axis=1)
    return np.where(np.ptp(log_density, axis=1) > 0, log_masses, -np.inf)


def _worth_keeping(log_masses: Array, size: int) -> Array:
    """The chains whose region may hold mass."""
    return np.flatnonzero(log_masses >= log_masses.max() - _NEGLIGIBLE - 3 * math.sqrt(size))


def _modes_of(z: Array) -> Array:
    """A number for each chain, shared by those near each other. All are 0 if there are too many to be modes."""
    means = z.mean(axis=1) / np.sqrt(z.var(axis=1).mean(axis=0))
    is_near = np.array([np.nanmax(np.abs(means - each), axis=1, initial=0) < _APART for each in means])
    for _ in range(len(means).bit_length()):
        is_near = is_near @ is_near
    groups = np.unique(is_near.argmax(axis=1), return_inverse=True)[1]
    return groups if groups.max() < _MOST_MODES else np.zeros_like(groups)
