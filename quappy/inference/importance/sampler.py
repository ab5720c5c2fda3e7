"""Adaptive importance sampling around a posterior's modes. Independent blocks are weighed one by one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from quappy.approximations.weighted_draws import WeightedDraws, resample
from quappy.arrays import Array
from quappy.inference import accuracy
from quappy.inference.importance.proposal import Proposal
from quappy.inference.importance.weights import Weights, sd_error, weighted
from quappy.transforms.constraints import Constraints

_ADAPTATIONS = 6
_ROUNDS = 3
_SURPLUS = 1.15  # So that a round seldom falls just short.
_EVEN_ENOUGH = 0.6  # The share of effective points at which adapting stops. A t around a normal gives about 0.8.
_HOPELESS = 0.08  # A share below which the proposal is of the wrong shape, and would miss a tail.
# Where under half of the points count, the shape is off, and weights must show a finite variance (k < 0.5) with room.
_ROUGH_SHARE, _ROUGH_K = 0.5, 0.4
_CHEAP_CELLS = 2**22  # So much work takes a few milliseconds, and buys more accuracy than was asked for.
_CHEAP_POINTS = 8192
_MOST_CELLS = 2**26


@dataclass(frozen=True)
class Sampling:
    """Arrays of coordinates are points x blocks x width."""

    log_density: Callable[[Array], Array]
    """From points x all coordinates to points x blocks."""
    blocks: Array
    """Blocks x width: the elements."""
    constraints: Constraints
    cost: int
    """The rows that one point visits."""
    stream: int

    def log_weights(self, proposals: Sequence[Proposal], count: int, stream: int) -> tuple[Array, Array, Array]:
        """Points of an equal mixture, their log weights as blocks x points, and each proposal's share of each."""
        each = 2 * math.ceil(count / len(proposals) / 2)
        streams = (self.stream + stream + 16 * number for number in range(len(proposals)))
        us = np.concatenate([proposal.points(each, own) for proposal, own in zip(proposals, streams, strict=True)])
        densities = np.array([proposal.log_density(us) for proposal in proposals])
        mixture = np.logaddexp.reduce(densities, axis=0) if len(proposals) > 1 else densities[0]
        log_weights = self.log_density(self.joined(us)) - mixture + math.log(len(proposals))
        return us, log_weights.T, np.exp(densities - mixture) if len(proposals) > 1 else np.ones(1)

    def joined(self, us: Array) -> Array:
        flat, elements = us.reshape(len(us), -1), self.blocks.ravel()
        return flat if (np.diff(elements) > 0).all() else flat[:, elements.argsort()]


def importance_sample(
    sampling: Sampling, proposals: Sequence[Proposal], ess: int
) -> tuple[WeightedDraws, float] | None:
    """Draws on the model's own scale and the log evidence, or None if the diagnostics do not vouch for them."""
    count, width = sampling.blocks.shape
    pilot = max(256 if count > 1 else 512, 4 * width) * len(proposals)
    proposals, share = _adapted(sampling, proposals, pilot)
    if share * len(proposals) < _HOPELESS:
        return None
    cheap = min(_CHEAP_POINTS, _CHEAP_CELLS / (sampling.cost + 4 * count * width))
    # A rough proposal is often rejected in the end, so less is staked on it.
    points = math.ceil(max(_SURPLUS * ess / share, cheap if share > _ROUGH_SHARE else cheap / 2))
    for _ in range(_ROUNDS):
        if points * count * width > max(_MOST_CELLS, 4 * ess * count * width):
            return None
        # Round counts are the ones that are remembered.
        us, log_weights, _ = sampling.log_weights(proposals, 256 * math.ceil(points / 256), 0)
        values = sampling.constraints.constrain(sampling.constraints.representable(sampling.joined(us)))
        draws, log_evidence, is_reliable = (
            weighted(values, log_weights[0]) if count == 1 else _by_block(sampling, values, log_weights)
        )
        share = draws.ess * len(proposals) / len(us)
        may_miss_a_tail = count == 1 and share < _ROUGH_SHARE and draws.k > _ROUGH_K
        if not is_reliable or share < _HOPELESS or may_miss_a_tail:
            return None
        shortfall = accuracy.shortfall(ess, draws.ess, partial(sd_error, draws) if count == 1 else lambda: 0.0)
        if shortfall <= 1:
            return draws, log_evidence
        points = math.ceil(_SURPLUS**2 * shortfall * len(us))
    return (draws, log_evidence) if draws.ess >= ess else None


def _adapted(sampling: Sampling, proposals: Sequence[Proposal], count: int) -> tuple[Sequence[Proposal], float]:
    """Expectation-maximisation on weighted points. Returns the best round's, and their share of effective points."""
    best, best_share = proposals, 0.0
    for stream in range(1, _ADAPTATIONS + 1):
        us, log_weights, memberships = sampling.log_weights(proposals, count, stream)
        weights = Weights.of(log_weights, smooth=False)
        share = float(weights.ess.min()) / len(us)
        has_settled = stream > 2 and share < 1.2 * best_share
        if share > best_share:
            best, best_share = proposals, share
        if has_settled or not 0 < share < _EVEN_ENOUGH:
            break
        # The root of a weight that is nearly all there is still says where to go, and keeps some spread.
        tempered = np.where(weights.ess[:, None] < 10, np.sqrt(weights.values), weights.values).T
        owned = [membership * tempered for membership in memberships]
        proposals = [
            proposal.adapted(us, own / own.sum(axis=0)) if own.sum(axis=0).min() > 1e-9 else proposal
            for proposal, own in zip(proposals, owned, strict=True)
        ]
    return best, best_share


def _by_block(sampling: Sampling, values: Array, log_weights: Array) -> tuple[WeightedDraws, float, bool]:
    """Each block is resampled on its own, so their number costs no accuracy."""
    weights, rng = Weights.of(log_weights), np.random.default_rng(sampling.stream)
    columns = np.ascontiguousarray(values.T)
    for block, own in zip(sampling.blocks, weights.values, strict=True):
        # In order of value, the resampling is stratified.
        order = columns[block[0]].argsort()
        columns[block] = columns[block][:, order[resample(rng, own[order], len(own))]]
    even = np.full(len(values), 1 / len(values))
    draws = WeightedDraws(columns.T, even, float(weights.k.max()), float(weights.ess.min()))
    return draws, float(weights.log_evidence.sum()), weights.is_reliable
