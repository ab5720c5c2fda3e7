"""Importance sampling of the hyperparameters θ, each with one draw u from the latent elements' bell curve there.

A pair's weight is p(θ, u) / (q(θ) q(u | θ)). Where the latent elements are Gaussian, their part of it is constant,
so their number costs no accuracy. q(θ) adapts from round to round, and no point is wasted: all are weighed against the
mixture of every proposal so far, as in adaptive multiple importance sampling.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array
from quappy.inference import accuracy
from quappy.inference.importance.proposal import Proposal
from quappy.inference.importance.weights import Weights, sd_error, weighted
from quappy.inference.nested.field_proposal import MixedProposal, Warp
from quappy.inference.nested.marginal import FOR_WEIGHTS, Conditional
from quappy.inference.nested.marginal_mode import MarginalMode
from quappy.inference.nested.probes import probe
from quappy.inference.nested.scale_tails import scale_tails

_PILOT = 128
_TRIAL = 3 * _PILOT  # Until there are so many points, the first proposal may be to blame for their weights.
_HOPELESS = 0.1  # The share of effective points. Under it, the latent elements' bell curve is at fault.
_MOST_POINTS = 12  # For each effective one that is asked for.
_SURPLUS = 1.05  # So that a round seldom falls just short.
_FOR_A_TAIL = 1.3  # How the number of points grows when there are enough, but for their tail.
_IN_A_TAIL = 0.15  # The points for a stretch of a scale's tail, as a share of a mode's.
_NEGLIGIBLE = 10.0  # In nats of mass.
_MOST_LOST = 0.02  # The share of the central points whose latent elements may have no mode.


class ConditionalSampler:
    """The heaviest of the `modes` comes first."""

    def __init__(self, modes: Sequence[MarginalMode], rng: np.random.Generator) -> None:
        self.modes = [mode for mode in modes if mode.log_mass > modes[0].log_mass - _NEGLIGIBLE]
        self.rng = rng
        self.marginal = marginal = modes[0].conditional.marginal
        self._warp = Warp.around(modes[0].conditional.theta, np.isin(marginal.hyper, marginal.constraints.half))
        roots = [_root(mode) for mode in self.modes]
        self._first = [self._around(mode.conditional.theta, root) for mode, root in zip(self.modes, roots, strict=True)]
        self._covariance = roots[0] @ roots[0].T
        self._next = MixedProposal(self._first, np.ones(len(self.modes)))
        self._used = MixedProposal([], np.empty(0))
        self._vs = np.empty((0, len(marginal.hyper)))
        self._points = np.empty((0, marginal.constraints.size))
        self._log_densities = np.empty(0)

    def _around(self, theta: Array, root: Array) -> Proposal:
        return Proposal.around(self._warp.forward(theta), self._warp.slopes(theta)[:, None] * root)

    def _cover_tails(self) -> None:
        for tail in scale_tails(self.modes[0].conditional, self._covariance):
            proposal = self._around(tail.centre, np.linalg.cholesky(tail.covariance))
            self._next += MixedProposal([proposal], np.array([_IN_A_TAIL]))

    def sketch(self) -> WeightedDraws | None:
        """Points to start chains from. Any will do, and their own weights would leave too few distinct ones."""
        if not len(self._vs):
            self._draw(_PILOT)
        log_weights = self._log_weights()
        is_usable = log_weights > log_weights.max(initial=-np.inf) - 3 * _NEGLIGIBLE
        return weighted(self._points, np.where(is_usable, 0, -np.inf))[0] if is_usable.any() else None

    def sample(self, ess: int) -> tuple[WeightedDraws, float] | None:
        """Draws on the model's own scale and the log evidence, or None if the diagnostics do not vouch for them."""
        self._cover_tails()
        count: float = _PILOT * self._next.shares.sum()
        while len(self._vs) < max(_MOST_POINTS * ess, _TRIAL):
            self._draw(count)
            total = len(self._vs)
            log_weights = self._log_weights()
            if not (np.isfinite(log_weights).any() and self._is_sound()):
                return None
            draws, log_mean, is_reliable = weighted(self._points, log_weights)
            hyper = replace(draws, points=draws.points[:, self.marginal.hyper])
            shortfall = accuracy.shortfall(ess, draws.ess, partial(sd_error, hyper))
            if is_reliable and shortfall <= 1 and total >= _TRIAL:
                return draws, log_mean + math.log(total / self._used.shares.sum())
            if draws.ess < _HOPELESS * min(total / _TRIAL, 1) * total and not self.marginal.objective.is_gaussian:
                return None
            self._next = self._next.adapted(self._vs, Weights.of(log_weights[None]).values[0])
            growth = _SURPLUS * shortfall if shortfall > 1 else _FOR_A_TAIL
            count = max(total * min(growth - 1, 1), _PILOT / 2)
        return None

    def _draw(self, count: float) -> None:
        allotted = self._next.allotted(count)
        self._used += allotted
        vs = allotted.points(self.rng)
        # The others have no density, and cost nothing.
        vs = vs[self._warp.contains(vs)]
        thetas = self._warp.inverse(vs)
        points = np.empty((len(vs), self._points.shape[1]))
        log_densities = np.empty(len(vs))
        nearest = np.argmax([each.log_density(vs) for each in self._first], axis=0)
        for number, theta in enumerate(thetas):
            here = self.modes[nearest[number]].conditional
            points[number], log_densities[number] = self._pair(here.moved(theta - here.theta, FOR_WEIGHTS), here)
        self._vs = np.vstack([self._vs, vs])
        self._points = np.vstack([self._points, points])
        self._log_densities = np.append(self._log_densities, log_densities - np.log(self._warp.slopes(thetas)).sum(1))

    def _log_weights(self) -> Array:
        return np.fmax(self._log_densities - self._used.log_density(self._vs), -np.inf)

    def _is_sound(self) -> bool:
        """Whether the latent elements have a mode nearly everywhere but in the proposal's outermost tenth."""
        densities = self._used.log_density(self._vs)
        return bool(np.isnan(self._log_densities[densities >= np.quantile(densities, 0.1)]).mean() <= _MOST_LOST)

    def _pair(self, conditional: Conditional | None, fallback: Conditional) -> tuple[Array, float]:
        """A point, and its log-density less that of its latent elements' draw. NaN if they have no mode."""
        marginal = self.marginal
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
