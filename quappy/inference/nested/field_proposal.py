"""A mixture of t distributions for the hyperparameters θ, which learns from weighted points.

A scale that may be near 0 has a long tail in its logarithm, and one that may be large has a long tail in itself. So
the components live in v = log(1 + scale / knee), which is linear below the knee and logarithmic above it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.inference.importance.proposal import Proposal

_KNEE = 0.5  # In nats under the scale's mode.
_EM_STEPS = 4
_MOST_COMPONENTS = 6
_POINTS_FOR_AN_AXIS = 12  # Effective ones, for each axis of each component.
_LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Warp:
    is_scale: Array
    log_knees: Array

    @classmethod
    def around(cls, theta: Array, is_scale: Array) -> "Warp":
        return cls(is_scale, theta - _KNEE)

    def forward(self, thetas: Array) -> Array:
        return np.where(self.is_scale, np.logaddexp(0, thetas - self.log_knees), thetas)

    def contains(self, vs: Array) -> Array:
        return (vs[:, self.is_scale] > 0).all(axis=1)

    def inverse(self, vs: Array) -> Array:
        thetas = vs.copy()
        scales = vs[:, self.is_scale]
        thetas[:, self.is_scale] = self.log_knees[self.is_scale] + scales + np.log(-np.expm1(-scales))
        return thetas

    def slopes(self, thetas: Array) -> Array:
        """dv/dθ."""
        return np.where(self.is_scale, special.expit(thetas - self.log_knees), 1.0)


@dataclass(frozen=True)
class MixedProposal:
    components: Sequence[Proposal]
    shares: Array
    """They may be counts of points, and need not sum to 1."""

    def __add__(self, other: "MixedProposal") -> "MixedProposal":
        return MixedProposal([*self.components, *other.components], np.append(self.shares, other.shares))

    def allotted(self, count: float) -> "MixedProposal":
        """With about so many points in all, and an even number for each component."""
        return replace(self, shares=2 * np.ceil(count * self.shares / self.shares.sum() / 2).astype(int))

    def points(self, rng: np.random.Generator) -> Array:
        """As many as were allotted."""
        pairs = zip(self.components, self.shares.tolist(), strict=True)
        return np.concatenate([each.points(count, int(rng.integers(2**32))) for each, count in pairs])

    def log_density(self, vs: Array) -> Array:
        return np.logaddexp.reduce(self._log_parts(vs))

    def _log_parts(self, vs: Array) -> Array:
        """Components x points."""
        return np.log(self.shares / self.shares.sum())[:, None] + [each.log_density(vs) for each in self.components]

    def adapted(self, vs: Array, weights: Array) -> "MixedProposal":
        """By expectation-maximisation. If the points can pay for another component, it starts at the heaviest."""
        affordable = 1 / np.square(weights).sum() / (_POINTS_FOR_AN_AXIS * vs.shape[1])
        mixture = self
        if len(self.components) + 1 <= min(affordable, _MOST_COMPONENTS):
            heaviest = vs[weights.argmax()]
            owner = self.components[int(self._log_parts(heaviest[None]).argmax())]
            mixture += MixedProposal([replace(owner, centre=heaviest)], self.shares.mean(keepdims=True))
        # Each step starts from the same components, so that few points move them only a little.
        first = mixture.components
        for _ in range(_EM_STEPS):
            owned = weights * special.softmax(mixture._log_parts(vs), axis=0)
            totals = owned.sum(axis=1)
            components = [
                each.adapted(vs, own / total) if total > 1e-9 else each
                for each, own, total in zip(first, owned, totals, strict=True)
            ]
            mixture = MixedProposal(components, np.maximum(totals, _LEAST_SHARE))
        return mixture
