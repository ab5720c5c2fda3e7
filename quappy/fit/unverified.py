"""Fit a multilevel model by nested Laplace approximation, and say where that cannot be trusted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quappy.approximations.approximation import Approximation
from quappy.approximations.mixture import Mixture
from quappy.arrays import Array
from quappy.errors import FitError, listing
from quappy.fit.failures import failure
from quappy.fit.hierarchy import coordinates, hierarchy_of
from quappy.fit.inputs import Inputs
from quappy.fit.progress import progress
from quappy.fit.result import Result
from quappy.inference.nested.approximate import Nested, nest
from quappy.inference.nested.marginal import NoConditionalMode
from quappy.model.groups import Groups
from quappy.model.reader import Reader
from quappy.transforms.constraints import Constraints

_FEWEST_EFFECTIVE = 40
_LARGEST_DOUBT = 1.0


def nested_of(inputs: Inputs, reader: Reader, groups: Groups) -> Nested:
    model = inputs.model
    try:
        with progress("Integrating group effects") as tick:
            nested = nest(hierarchy_of(model, reader, groups, inputs.options.start), tick)
    except NoConditionalMode as stopped:
        if inputs.problem(reader).softened(1.0) is not None:
            raise FitError(
                "The density has a kink or an edge, "
                f"so {listing(groups.effects)} cannot be integrated by a bell curve.",
                remedy="Use qp.nuts, or a smooth model: student_t for laplace, and a link for a rate or a probability.",
            ) from None
        raise failure(model, stopped.optimum.end, stopped.optimum.suspects) from None
    if not np.isfinite(nested.mixture.centres).all():
        raise FitError(f"The posterior of {listing(groups.scales)} could not be integrated.", remedy="Use qp.nuts.")
    return nested


def fit_nested(inputs: Inputs, reader: Reader, groups: Groups) -> Result:
    model, nested = inputs.model, nested_of(inputs, reader, groups)
    peak = coordinates(model, nested.outer).constrain(nested.mode)
    mixture = NestedFit(nested.mixture, nested.outer, groups.effects, nested.is_exact, model)
    return Result("nested", mixture, peak, nested.log_evidence, groups.effects)


@dataclass(frozen=True, eq=False, repr=False)
class NestedFit(Approximation):
    mixture: Mixture
    outer: Array
    integrated: tuple[str, ...]
    by_quadrature: bool
    model: Any
    kind = "mixture"

    def description(self) -> str:
        how = " by quadrature" * self.by_quadrature
        return f"Nested Laplace approximation, with {listing(self.integrated)} integrated{how}"

    @cached_property
    def coordinates(self) -> Constraints:
        return coordinates(self.model, self.outer)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self.coordinates.constrain(self.mixture.draw(rng, count))

    @cached_property
    def _charted(self) -> tuple[Array, Array]:
        """The elements that are transformed jointly, and draws of them."""
        joint = self.coordinates.joint
        elements = np.concatenate([np.empty(0, np.intp), *(transform.elements for transform in joint)])
        draws = self.mixture.outer_draws(np.random.default_rng(0), 20_000, elements)
        return elements, np.hstack(
            [draws[:, :0], *(transform.forward(draws[:, transform.within(elements).elements]) for transform in joint)]
        )

    def moments(self) -> tuple[Array, Array]:
        (means, sds), (elements, draws) = self.mixture.moments(self.coordinates), self._charted
        means[elements], sds[elements] = draws.mean(axis=0), draws.std(axis=0)
        return means, sds

    def quantiles(self, probabilities: Array) -> Array:
        constraints, (elements, draws) = self.coordinates, self._charted
        # A coordinate runs backwards where the only bound is an upper one.
        is_reversed = np.isin(np.arange(constraints.size), constraints.half[constraints.sign < 0])
        ends = constraints.constrain(
            np.array([self.mixture.quantile(np.where(is_reversed, 1 - p, p)) for p in probabilities])
        )
        ends[:, elements] = np.quantile(draws, probabilities, axis=0)
        return ends

    def covariance(self) -> Array:
        covariance = self.mixture.covariance(self.coordinates)
        stretch = self.moments()[1] / np.sqrt(covariance.diagonal())
        return covariance * stretch * stretch[:, None]

    def to_arrays(self) -> dict[str, Array]:
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: Any, constraints: Constraints) -> "NestedFit":
        raise NotImplementedError
