"""The marginal density of a model's hyperparameters, θ, with its latent elements, u, integrated out.

By Laplace's method, with û the mode of the joint log-density f given θ, and H the latent curvature there:

    log p(θ) = f(û, θ) - ½ log det H + const
    E[u | θ] = û - ½ inv(H) ∇ log det H

Where nothing but independent groups is latent, quadrature over each group can replace both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import GroupedObjective
from quappy.density.unconstrained import Unconstrained
from quappy.inference.nested.block_quadrature import NODES_BY_WIDTH, BlockQuadrature
from quappy.inference.optimize.newton import End, Optimum, newton
from quappy.linalg.cholesky import Cholesky
from quappy.transforms.constraints import Constraints

# Of the inner Newton steps, in sds. Differences of gradients need more than weights do.
FOR_GRADIENTS = 1e-4
FOR_WEIGHTS = 1e-2
# For a Gaussian the last step is exact, and only θ's gradient is left with an error, of the order of its square.
_FOR_GAUSSIANS = 0.5
_MOST_INNER_STEPS = 50


@dataclass(frozen=True)
class Marginal:
    objective: GroupedObjective
    constraints: Constraints
    """From coordinates to what the objective takes. It applies the bounds of latent elements itself."""
    natural: Constraints
    """From coordinates to the model's own scale."""
    hyper: Array
    """The positions of θ."""
    nodes: int = 0
    """Of the quadrature, along each axis of a block. With none, it is Laplace's method."""
    block_nodes: int = 0
    """With Laplace's method, the nodes that give each eliminated block's own moments, if any do."""
    tick: Callable[[], object] = lambda: None
    """Called for each value of θ."""

    @cached_property
    def unconstrained(self) -> Unconstrained:
        return Unconstrained(self.objective, self.constraints, jacobian=True)

    @cached_property
    def is_latent(self) -> Array:
        is_latent = np.ones(self.constraints.size, bool)
        is_latent[self.hyper] = False
        return is_latent

    @cached_property
    def _given_hyperparameters(self) -> Unconstrained:
        """The objective on its own scale. Transforms move only θ, so the inner steps can do without them."""
        constraints = self.constraints
        lower, upper = np.full((2, constraints.size), [[-np.inf], [np.inf]])
        lower[constraints.plain] = constraints.lower[constraints.plain]
        upper[constraints.plain] = constraints.upper[constraints.plain]
        checked = [transform for transform in constraints.all_joint if transform not in constraints.joint]
        return Unconstrained(self.objective, Constraints(lower, upper, checked, constraints.plain))

    def at(self, u: Array, tolerance: float = FOR_GRADIENTS) -> "Conditional | None":
        """Hold `u`'s hyperparameters, and start the latent elements from it. None if they have no mode."""
        self.tick()
        point = self.constraints.constrain(u)
        if self.constraints.is_checked and not self.constraints.contains(point):
            return None
        is_gaussian = self.objective.is_gaussian
        optimum = newton(
            self._given_hyperparameters,
            point,
            free=self.is_latent,
            tolerance=_FOR_GAUSSIANS if is_gaussian else tolerance,
            iterations=_MOST_INNER_STEPS,
            is_quadratic=is_gaussian,
        )
        if optimum.end is not End.PEAK or optimum.factor is None:
            return None
        u = np.where(self.is_latent, optimum.u, u)
        joint = optimum.log_density + float(self.constraints.adjustment(u, True))
        conditional = Conditional(self, u, joint, optimum, optimum.factor)
        return conditional if math.isfinite(conditional.log_density) else None


@dataclass(frozen=True, eq=False)
class Conditional:
    """The latent elements given one θ."""

    marginal: Marginal
    u: Array
    """The coordinates of θ and of the latent mode."""
    joint_log_density: float
    optimum: Optimum
    """On the objective's scale."""
    laplace: Cholesky

    @property
    def theta(self) -> Array:
        return self.u[self.marginal.hyper]

    @property
    def log_density(self) -> float:
        laplace = self.joint_log_density + self.laplace.log_volume + self.laplace.rank / 2 * math.log(math.tau)
        return laplace + self.quadrature.correction if self.marginal.nodes else laplace

    @cached_property
    def gradient(self) -> Array:
        marginal = self.marginal
        if marginal.nodes:
            gradient = self.quadrature.gradient
        else:
            gradient = np.zeros(len(self.u))
            gradient[marginal.hyper] = self._responses @ (self.optimum.expansion.gradient + self._volume_gradient)
        return marginal.constraints.gradient(self.u, gradient, True)[marginal.hyper]

    @property
    def _responses(self) -> Array:
        """As `slopes`, on the objective's scale. It is as large as they are, and is not kept."""
        hyper = self.marginal.hyper
        responses = -self.laplace.solve(self.optimum.expansion.curvature.columns(hyper))
        responses[np.arange(len(hyper)), hyper] = 1
        return responses

    @cached_property
    def slopes(self) -> Array:
        """Hyperparameters x all coordinates: how the mode moves with θ."""
        hyper = self.marginal.hyper
        _, scales, _, mixing = self.marginal.constraints.second_order(self.u, np.zeros(len(self.u)), False)
        by_element = np.zeros((len(hyper), len(self.u)))
        by_element[np.arange(len(hyper)), hyper] = scales[hyper]
        for elements, jacobian, _ in mixing:
            by_element[:, elements] = by_element[:, elements] @ jacobian.T
        slopes = by_element[:, hyper] @ self._responses
        slopes[:, hyper] = np.eye(len(hyper))
        return slopes

    def moved(self, step: Array, tolerance: float = FOR_GRADIENTS) -> "Conditional | None":
        held = self.u.copy()
        held[self.marginal.hyper] += step
        return self.marginal.at(self.u + step @ self.slopes, tolerance) or self.marginal.at(held, tolerance)

    def with_nodes(self, nodes: int) -> "Conditional":
        return replace(self, marginal=replace(self.marginal, nodes=nodes))

    @cached_property
    def quadrature(self) -> BlockQuadrature:
        marginal = self.marginal
        return BlockQuadrature(marginal.objective, self.optimum.u, self.laplace, marginal.nodes)

    @cached_property
    def moments(self) -> tuple[Array, Cholesky, Array]:
        """The mean, a root of the covariance, and the skewness of the noise of each eliminated element."""
        if self.marginal.nodes:
            return self.quadrature.moments(self.u, self.marginal.natural)
        e = self.laplace.elimination
        if e is None or not self.marginal.block_nodes:
            return self.laplace_mean, self.laplace, np.zeros(0 if e is None else e.factor.rank)
        mean, factor, skews = self.held_quadrature.moments(self.laplace_mean, self.marginal.natural)
        # A Newton step of the rest, on the exact gradient with the blocks integrated out. To that is added the share of
        # -½ ∇ log det H that comes from the rest's own variance.
        pull = self._volume_gradient - self.marginal.objective.volume_gradient(self.optimum.u, self.blocks_alone)
        pull[e.rest] += self.held_quadrature.gradient[e.rest]
        return mean + self.laplace.solve(pull), factor, skews

    @cached_property
    def blocks_alone(self) -> Cholesky:
        """With the other latent elements held."""
        return replace(self.laplace, root=self.laplace.root[:, :0])

    @cached_property
    def held_quadrature(self) -> BlockQuadrature:
        """Over the blocks, with the other latent elements held at their means."""
        marginal = self.marginal
        point = marginal.constraints.constrain(self.laplace_mean)
        return BlockQuadrature(marginal.objective, point, self.laplace, marginal.block_nodes)

    @cached_property
    def laplace_mean(self) -> Array:
        return self.u if self.marginal.objective.is_gaussian else self.u + self.laplace.solve(self._volume_gradient)

    @property
    def node_ladder(self) -> tuple[int, ...]:
        """The rules that the eliminated blocks can be integrated by, coarsest first."""
        objective = self.marginal.objective
        if objective.local is None or not objective.splits_into_blocks:
            return ()
        return NODES_BY_WIDTH.get(objective.local.shape[1], ())

    def variances_given(self, axes: Array) -> Array:
        """Roughly each coordinate's posterior variance, if the rows of `axes` are a root of θ's covariance."""
        return self.laplace.conditional_variances + np.square(axes @ self.slopes).sum(axis=0)

    @cached_property
    def _volume_gradient(self) -> Array:
        """-½ ∇ log det H."""
        return self.marginal.objective.volume_gradient(self.optimum.u, self.laplace)
