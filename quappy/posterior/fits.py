"""The posteriors that `quap` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from quappy.approximations.mixture import Mixture
from quappy.approximations.truncation import cut_draws, expected_violations
from quappy.arrays import Array, quietly
from quappy.errors import QuappyError, listing
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.hierarchy import coordinates
from quappy.fit.numerical import densities
from quappy.inference.importance.sampler import WeightedDraws, resample
from quappy.linalg.cholesky import Cholesky
from quappy.posterior.base import Posterior
from quappy.transforms.constraints import Constraints

_MOST_VIOLATIONS = 1.5  # Beyond this, rejection keeps under a quarter of the draws.


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Posterior):
    """A posterior that was found from its mode.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(n, p); p ~ uniform(0, 1)", {"k": 6, "n": 9})
    >>> fit.refit({"k": 30, "n": 60}).mode.round(2).to_dict()
    {'p': 0.5}
    """

    peak: Array
    log_mass: float
    """The log of the integral of prior times likelihood, as they are written."""

    @property
    def mode(self) -> pd.Series:
        """The most probable value of each element."""
        return self._labelled(self.peak)

    @cached_property
    @quietly
    def log_posterior(self) -> float:
        """Log prior plus log-likelihood at the mode, with every constant."""
        return float(self.inputs.problem().objective.log_density(self.peak[None])[0])

    @cached_property
    @quietly
    def log_likelihood(self) -> float:
        """The log-likelihood at the mode."""
        self._require_data("log-likelihood of its own")
        return CompiledProblem(self.model).log_likelihood(self.peak)

    def refit(self, data: Any, *, constants: Mapping[str, Any] | None = None) -> "Fit":
        """What `quap` would give on other data with the same options, without parsing or compiling again."""
        from quappy.posterior.fitting import refit

        self._require_data("data to replace")
        return refit(self.inputs, data, constants)

    def log_normaliser(self) -> float:
        return self.log_mass

    def _require_data(self, lacking: str) -> None:
        if self.inputs.function:
            raise QuappyError(
                f"A fit of a Python function has no {lacking}.", remedy="Write the model as text for quap."
            )


@dataclass(frozen=True, eq=False, repr=False)
class LaplaceFit(Fit):
    gaussian: Cholesky
    method = "laplace"

    def headline(self) -> str:
        return "Quadratic approximation"

    def propose(self, rng: np.random.Generator, count: int) -> Array:
        if self._violations > _MOST_VIOLATIONS:
            return cut_draws(rng, count, self.peak, self.gaussian, self.model.constraints)
        return self.peak + self.gaussian.unwhiten(rng.standard_normal((count, self.gaussian.rank)))

    def is_allowed(self, draws: Array) -> Array:
        if self.inputs.function and self._nears_an_edge:
            return np.isfinite(densities(self.inputs.function, draws))
        return super().is_allowed(draws)

    def distortion(self) -> float:
        noise = np.random.default_rng(0).standard_normal((64, self.gaussian.rank))
        draws = self.peak + self.gaussian.unwhiten(noise)
        errors = (self.inputs.problem().objective.log_density(draws) + np.vecdot(noise, noise) / 2)[
            self.is_allowed(draws)
        ]
        return float(errors.std()) if len(errors) > 1 else 0.0

    @cached_property
    def _violations(self) -> float:
        return expected_violations(self.peak, self.gaussian, self.model.constraints)

    @cached_property
    def _nears_an_edge(self) -> bool:
        """A Python function has no stated bounds, and is too slow to ask about every draw without a reason."""
        assert self.inputs.function is not None
        reach = 6 * np.vstack([self.gaussian.root.T, self.covariance() / self.moments[1][:, None]])
        return not np.isfinite(densities(self.inputs.function, self.peak + np.vstack([reach, -reach]))).all()

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return self.peak, np.sqrt(self.gaussian.variances)

    def quantiles(self, probabilities: Array) -> Array:
        ends = self.peak + special.ndtri(probabilities)[:, None] * self.moments[1]
        return np.clip(ends, self.model.constraints.lower, self.model.constraints.upper)

    def covariance(self) -> Array:
        return self.gaussian.covariance()


@dataclass(frozen=True, eq=False, repr=False)
class RefinedFit(Fit):
    weighted_draws: WeightedDraws
    method = "refined"

    @property
    def k(self) -> float:
        """The Pareto shape of the importance weights. Above 0.7 they cannot be trusted."""
        return self.weighted_draws.k

    @property
    def ess(self) -> float:
        """How many independent draws the weighted points are worth."""
        return self.weighted_draws.ess

    def headline(self) -> str:
        return f"Refined by importance sampling (k = {self.k:z.2f}, effective sample size {self.ess:,.0f})"

    def propose(self, rng: np.random.Generator, count: int) -> Array:
        return self.weighted_draws.points[resample(rng, self.weighted_draws.weights, count)]

    @cached_property
    @quietly
    def moments(self) -> tuple[Array, Array]:
        points, weights = self.weighted_draws.points, self.weighted_draws.weights
        mean = weights @ points
        return mean, np.sqrt(weights @ np.square(points - mean))

    def quantiles(self, probabilities: Array) -> Array:
        return np.quantile(
            self.weighted_draws.points,
            probabilities,
            axis=0,
            weights=self.weighted_draws.weights,
            method="inverted_cdf",
        )

    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.weighted_draws.points.T, aweights=self.weighted_draws.weights, ddof=0))


@dataclass(frozen=True, eq=False, repr=False)
class NestedFit(Fit):
    mixture: Mixture
    outer: Array
    integrated: tuple[str, ...]
    by_quadrature: bool
    method = "nested"

    def headline(self) -> str:
        how = " by quadrature" * self.by_quadrature
        return f"Nested Laplace approximation, with {listing(self.integrated)} integrated{how}"

    @cached_property
    def coordinates(self) -> Constraints:
        return coordinates(self.model, self.outer)

    def propose(self, rng: np.random.Generator, count: int) -> Array:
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

    @cached_property
    @quietly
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
        stretch = self.moments[1] / np.sqrt(covariance.diagonal())
        return covariance * stretch * stretch[:, None]
