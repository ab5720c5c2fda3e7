"""A Metropolis move between the components of a prior that is a mixture.

With a spike and a slab, each element is in one or the other, on scales that no single bell curve or step size spans.
Proposing an element afresh from its prior crosses between them, and is accepted by the ratio of all the other terms.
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

_MOST_PROPOSALS = 32  # For each prior and transition. Each costs one evaluation of the posterior.


def mixture_priors(model: Model) -> list[Prior]:
    return [prior for prior in model.priors if find_mixture(prior.density.family)]


@dataclass(frozen=True)
class Redraws:
    model: Model
    objective: Objective

    def __call__(self, u: Array, rng: np.random.Generator) -> Array:
        """From chains x unconstrained coordinates to the same. Random orders make the sweep reversible."""
        constraints, priors = self.model.constraints, mixture_priors(self.model)
        points = constraints.constrain(u)
        for position in rng.permutation(len(priors)):
            points = self._sweep(priors[position], points, rng)
        moved = constraints.unconstrain(points)
        # The values do not hold a simplex's spare coordinate.
        for simplex in constraints.simplexes:
            moved[:, simplex.elements] = u[:, simplex.elements]
        return moved

    def _sweep(self, prior: Prior, points: Array, rng: np.random.Generator) -> Array:
        family, elements = prior.density.family, prior.elements
        assert family.sample is not None
        size = (len(points), elements.shape[1])
        flat = prior.constants or [
            value_at(node, prior.reader, size[1], points) for node in prior.density.argument_nodes
        ]
        arguments = regroup(flat, grouping_of(prior.density.arguments))
        drawn = family.sample(rng, size, *arguments)
        proposed = np.reshape(drawn, (len(elements), *size))
        held = points[:, elements].swapaxes(0, 1)

        def log_prior(values: Array) -> Array:
            x = values[0] if family.shape == "scalar" else tuple(values)
            return on_arrays(Family.log_density_at, family, x, *arguments)

        thresholds = log_prior(proposed) - log_prior(held) - rng.standard_exponential(size)
        current = self.objective.log_density(points)
        for row in rng.permutation(size[1])[:_MOST_PROPOSALS]:
            trial = points.copy()
            trial[:, elements[:, row]] = proposed[:, :, row].T
            log_density = self.objective.log_density(trial)
            is_accepted = (log_density - current > thresholds[:, row]) & self.model.constraints.contains(trial)
            points = np.where(is_accepted[:, None], trial, points)
            current = np.where(is_accepted, log_density, current)
        return points
