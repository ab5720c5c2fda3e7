"""Importance sampling of the hyperparameters θ, each with one draw u from the latent elements' bell curve there.

A pair's weight is p(θ, u) / (q(θ) q(u | θ)). Where the latent elements are Gaussian, their part of it is constant,
so their number costs no accuracy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array
from quappy.inference import accuracy
from quappy.inference.importance.proposal import Proposal
from quappy.inference.importance.weights import Weights, sd_error, weighted
from quappy.inference.nested.marginal import FOR_WEIGHTS, Conditional
from quappy.inference.nested.marginal_mode import MarginalMode
from quappy.inference.nested.probes import probe

_PILOT = 128
_ADAPTATIONS = 3
_EVEN_ENOUGH = 0.55  # The share of effective points at which adapting stops.
_HOPELESS = 0.1
_NEGLIGIBLE = 10.0  # In nats of mass.
_ROUNDS = 4
_SURPLUS = 1.1  # So that a round seldom falls just short.
_MOST_TAILS = 2
_CENTRAL = 3.0  # In sds.
_MOST_LOST = 0.02  # The share of the central points whose latent elements may have no mode.


@dataclass
class ConditionalSampler:
    modes: Sequence[MarginalMode]
    """The heaviest first. Each has the proposal at the same position."""
    rng: np.random.Generator
    proposals: list[Proposal] = field(init=False)
    pilot: WeightedDraws | None = field(init=False, default=None)
    """The last points that `adapt` weighed."""
    _is_sound: bool = field(init=False, default=True)

    def __post_init__(self) -> None:
        self.modes = [mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - _NEGLIGIBLE]
        self.proposals = [Proposal.around(mode.conditional.theta, _root(mode)) for mode in self.modes]

    def adapt(self, rounds: int = _ADAPTATIONS) -> float:
        """Returns the share of effective points to expect."""
        share = 0.0
        for attempt in range(rounds):
            thetas, points, log_weights = self._draw(_PILOT)
            weights = Weights.of(log_weights[None], smooth=False)
            share = float(weights.ess[0]) * len(self.proposals) / len(thetas)
            if not share:
                break
            # Any pair will do to start a chain from, and uneven weights would leave too few distinct ones.
            self.pilot = weighted(points, np.where(log_weights > log_weights.max() - 3 * _NEGLIGIBLE, 0, -np.inf))[0]
            densities = np.array([proposal.log_density(thetas) for proposal in self.proposals])
            owned = weights.values * np.exp(densities - np.logaddexp.reduce(densities))
            self.proposals = [
                proposal.adapted(thetas, own / own.sum()) if own.sum() > 1e-9 else proposal
                for proposal, own in zip(self.proposals, owned, strict=True)
            ]
            if share > _EVEN_ENOUGH or (attempt and share < _HOPELESS):
                break
        return share

    def sample(self, ess: int) -> tuple[WeightedDraws, float] | None:
        """Draws on the model's own scale and the log evidence, or None if the diagnostics do not vouch for them."""
        share = self.adapt()
        for _ in range(_MOST_TAILS + 1 if share >= _HOPELESS else 0):
            draws, log_evidence, is_reliable = self._enough(ess, share)
            if is_reliable and draws.ess >= ess:
                return draws, log_evidence
            if not (self._is_sound and self.modes[0].conditional.marginal.objective.is_gaussian):
                break
            self._cover_tail(draws)
            share = _EVEN_ENOUGH * len(self.proposals)
        return None

    def _enough(self, ess: int, share: float) -> tuple[WeightedDraws, float, bool]:
        """`share` is the effective number that is expected for one point from each proposal."""
        count = _SURPLUS * ess / share
        points, log_weights = [], []
        for _ in range(_ROUNDS):
            _, more, more_weights = self._draw(math.ceil(count))
            points.append(more)
            log_weights.append(more_weights)
            total = sum(map(len, points))
            draws, log_evidence, is_reliable = weighted(np.concatenate(points), np.concatenate(log_weights))
            if not (is_reliable and self._is_sound) or draws.ess * len(self.proposals) < _HOPELESS * total:
                return draws, log_evidence, False
            hyper = replace(draws, points=draws.points[:, self.modes[0].conditional.marginal.hyper])
            shortfall = accuracy.shortfall(ess, draws.ess, sd_error(hyper))
            if shortfall <= 1:
                break
            count = (_SURPLUS * shortfall - 1) * total / len(self.proposals)
        return draws, log_evidence, True

    def _cover_tail(self, draws: WeightedDraws) -> None:
        """A scale that may be near 0 has a long tail in its logarithm. The heaviest point shows where that is."""
        marginal = self.modes[0].conditional.marginal
        theta = marginal.natural.unconstrain(draws.points[draws.weights.argmax()])[marginal.hyper]
        nearest = int(np.argmax([proposal.log_density(theta) for proposal in self.proposals]))
        proposal = self.proposals[nearest]
        # It is stretched along the way from the bulk to that point, and centred on that way.
        reach = (theta - proposal.centre) / 2
        root = np.linalg.cholesky(proposal.root @ proposal.root.T + np.outer(reach, reach))
        self.proposals.append(replace(proposal, centre=proposal.centre + reach, root=root))
        self.modes = [*self.modes, self.modes[nearest]]

    def _draw(self, count: int) -> tuple[Array, Array, Array]:
        """`count` from each proposal: θ, the whole points, and their log weights."""
        stream = int(self.rng.integers(2**32))
        thetas = np.concatenate([proposal.points(count + count % 2, stream) for proposal in self.proposals])
        marginal = self.modes[0].conditional.marginal
        points = np.empty((len(thetas), marginal.constraints.size))
        log_weights = np.empty(len(thetas))
        for number, theta in enumerate(thetas):
            here = self.modes[number * len(self.modes) // len(thetas)].conditional
            points[number], log_weights[number] = self._pair(here.moved(theta - here.theta, FOR_WEIGHTS), here)
        densities = np.logaddexp.reduce([proposal.log_density(thetas) for proposal in self.proposals])
        is_central = densities > densities.max() - _CENTRAL**2 / 2 - thetas.shape[1] / 2
        self._is_sound = bool(np.isnan(log_weights[is_central]).mean() <= _MOST_LOST)
        return thetas, points, np.fmax(log_weights - densities + math.log(len(self.proposals)), -np.inf)

    def _pair(self, conditional: Conditional | None, fallback: Conditional) -> tuple[Array, float]:
        """A point, and its log-density less that of its latent elements' draw. NaN if they have no mode."""
        marginal = fallback.marginal
        if conditional is None:
            return marginal.natural.constrain(fallback.u), math.nan
        mean, factor, _ = conditional.moments
        noise = self.rng.standard_normal(factor.rank)
        u = mean + factor.unwhiten(noise)
        point = marginal.natural.constrain(u)
        if not marginal.natural.contains(point):
            return point, -math.inf
        if marginal.objective.is_gaussian:
            return point, conditional.log_density
        log_proposal = -0.5 * (noise @ noise + factor.rank * math.log(math.tau)) - factor.log_volume
        return point, marginal.unconstrained.log_density(u[None])[0] - log_proposal


def _root(mode: MarginalMode) -> Array:
    probes = probe(mode)
    return mode.axes.T if probes is None else probes.axes.T @ np.linalg.cholesky(probes.covariance)
