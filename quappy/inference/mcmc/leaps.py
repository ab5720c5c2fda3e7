"""Leaps across a posterior with few elements, where it is too bent or branched for HMC to cross quickly.

A mixture of t distributions is fitted to earlier draws. Each chain draws some candidates from it, and chooses among
those and its own place by their importance weights. This iterated sampling importance resampling keeps the posterior,
however poor the mixture is.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.inference.importance.proposal import Proposal

_MOST_COMPONENTS = 32
_DRAWS_PER_DIMENSION = 10  # For each component.
_EM_STEPS = 15
_FIRST_WIDTH = 0.5  # As a share of the draws' own.
_CANDIDATES = 8


@dataclass(frozen=True)
class Leaps:
    components: Proposal
    shares: Array

    @classmethod
    def of(cls, z: Array, rng: np.random.Generator) -> "Leaps":
        """By expectation-maximisation, from components around some of the draws."""
        count = int(np.clip(len(z) // (_DRAWS_PER_DIMENSION * z.shape[1]), 1, _MOST_COMPONENTS))
        roots = np.tile(np.diag(_FIRST_WIDTH * z.std(axis=0)), (count, 1, 1))
        leaps = cls(Proposal.around(rng.choice(z, count, replace=False), roots), np.full(count, 1 / count))
        for _ in range(_EM_STEPS):
            memberships = special.softmax(leaps._log_joint(z), axis=1) + 1e-300
            totals = memberships.sum(axis=0)
            # Half of the shares are even, since the sparse tails need candidates most.
            shares = (totals / len(z) + 1 / count) / 2
            leaps = cls(leaps.components.adapted(z[:, None], memberships / totals), shares)
        return leaps

    def __call__(self, z: Array, log_density: Callable[[Array], Array], rng: np.random.Generator) -> Array:
        """From each chain's place to its next."""
        candidates = np.concatenate([z, self._sample(_CANDIDATES * len(z), rng)])
        log_weights = log_density(candidates) - special.logsumexp(self._log_joint(candidates), axis=1)
        # Adding Gumbel noise to log weights, and taking the largest, chooses in proportion to the weights.
        scores = np.where(np.isfinite(log_weights), log_weights, -np.inf) + rng.gumbel(size=len(candidates))
        chosen = scores.reshape(-1, len(z)).argmax(axis=0)
        return np.asfortranarray(candidates[chosen * len(z) + np.arange(len(z))])

    def _log_joint(self, z: Array) -> Array:
        return self.components.log_density(z[:, None]) + np.log(self.shares)

    def _sample(self, count: int, rng: np.random.Generator) -> Array:
        centres, roots, freedom = self.components.centre, self.components.root, self.components.freedom
        chosen = rng.choice(len(centres), count, p=self.shares)
        noise = rng.standard_normal((count, centres.shape[1], 1))
        radii = np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))
        return centres[chosen] + radii * (roots[chosen] @ noise)[..., 0]
