"""A move between the components of a prior that is a mixture.

With a spike and a slab, each element is in one or the other, on scales that no single bell curve or step size spans.
So an element is drawn afresh from its prior several times, and one of these values, or the one that it held, is chosen
in proportion to all the other terms. This is iterated sampling importance resampling, which keeps the posterior.
"""

from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.density.kernel import grouping_of, regroup
from quappy.density.objective import Objective
from quappy.density.values import value_at
from quappy.distributions.family import Family
from quappy.distributions.mixtures import find_mixture
from quappy.distributions.tails import on_arrays
from quappy.model.model import Model
from quappy.model.priors import Prior

_MOST_ELEMENTS = 16  # For each prior and transition. Each costs one evaluation of the posterior.
_MOST_DRAWS = 24
_CELLS = 2**16  # Of such an evaluation, beyond which more candidates are no longer nearly free.


def mixture_priors(model: Model) -> list[Prior]:
    return [prior for prior in model.priors if find_mixture(prior.density.family)]


@dataclass(frozen=True)
class Redraws:
    model: Model
    objective: Objective
    cost: int
    """How many rows an evaluation visits."""

    def __call__(self, u: Array, rng: np.random.Generator) -> Array:
        """From chains x unconstrained coordinates to the same. Random orders make the sweep reversible."""
        constraints, priors = self.model.constraints, mixture_priors(self.model)
        points = constraints.constrain(u)
        for position in rng.permutation(len(priors)):
            points = self._sweep(priors[position], points, rng)
        moved = constraints.unconstrain(points)
        # The values do not hold a simplex's spare coordinate.
        for simplex in constraints.with_spares:
            moved[:, simplex.elements] = u[:, simplex.elements]
        return moved

    def _sweep(self, prior: Prior, points: Array, rng: np.random.Generator) -> Array:
        family, elements = prior.density.family, prior.elements
        assert family.sample is not None
        chains, rows = len(points), elements.shape[1]
        nodes = prior.density.argument_nodes
        flat = prior.constants or [value_at(node, prior.reader, rows, points) for node in nodes]
        arguments = regroup(flat, grouping_of(prior.density.arguments))
        # Components x candidates x chains x rows. The value that a chain holds is the first candidate.
        size = (1 + int(np.clip(_CELLS // (chains * (self.cost + points.shape[1])), 1, _MOST_DRAWS)), chains, rows)
        candidates = np.reshape(family.sample(rng, size, *arguments), (len(elements), *size))
        candidates[:, 0] = points[:, elements].swapaxes(0, 1)
        x = candidates[0] if family.shape == "scalar" else tuple(candidates)
        # Adding Gumbel noise to log weights, and taking the largest, chooses in proportion to the weights.
        handicaps = rng.gumbel(size=size) - on_arrays(Family.log_density_at, family, x, *arguments)
        for row in rng.permutation(rows)[:_MOST_ELEMENTS]:
            trials = np.tile(points, (size[0], 1, 1))
            trials[..., elements[:, row]] = np.moveaxis(candidates[..., row], 0, -1)
            scores = self.objective.log_density(np.concatenate(trials)).reshape(size[:2]) + handicaps[..., row]
            scores = np.where(np.isfinite(scores) & self.model.constraints.contains(trials), scores, -np.inf)
            points = trials[scores.argmax(axis=0), np.arange(chains)]
        return points
