"""The half of a posterior that analyses are written against: its draws and its summaries, as bare arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy import limits
from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.grid_masses import Grid
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array, Seed, blocks, quietly
from quappy.errors import FitError
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.model.model import Model
from quappy.options import check_count, check_output, generator
from quappy.predictive.on_demand import MOST_SHARED, OnDemand, drawing_on_demand

_BATCH_CELLS = 2**20  # A batch takes 8 MB.
_KEPT_CELLS = 2**24  # Default draws are kept for the next call, up to 128 MB.
_SUMMARY_CELLS = 2**25
_FEWEST_ACCEPTED = 1e-3  # Below this share, rejection would all but never end.


@dataclass(frozen=True, eq=False, repr=False)
class Drawable:
    """Elements are positions here. `Posterior` gives them their names."""

    inputs: Inputs
    result: Result

    @cached_property
    def model(self) -> Model:
        return self.inputs.model.as_written(is_prior=self.result.method == "prior")

    @property
    def approximation(self) -> Approximation:
        return self.result.approximation

    @cached_property
    def _allows(self) -> Callable[[Array], Array]:
        return self.inputs.draw_filter(self.approximation)

    def batches(self, n: int, seed: Seed = None) -> Iterator[Array]:
        """The first `n` draws, as elements x some draws. Batch sizes do not depend on `n`, so neither does draw i."""
        rng = generator(seed)
        absent = self.inputs.absent_rows
        if absent is not None and (kept := absent.allowed_draws) is not None:
            for done in range(0, n, kept.shape[1]):
                yield (rng.permutation(kept, axis=1) if done or seed is not None else kept)[:, : n - done].copy()
            return
        if self._on_demand is not None:
            yield from (batch[:] for batch in self.batches_for(0, n, rng))
            return
        proposed = accepted = 0
        while accepted < n:
            draws = self.approximation.sample(rng, min(9000 if proposed else 1000, self._batch_size))
            allowed = self.approximation.sift(draws, self._allows)
            batch = (draws if allowed.all() else draws[allowed])[: n - accepted]
            proposed, accepted = proposed + len(draws), accepted + len(batch)
            if len(batch):
                yield np.ascontiguousarray(batch.T)
            if accepted < min(n, _FEWEST_ACCEPTED * proposed - 5):
                raise FitError(
                    "Almost every draw breaks a bound or an ordering, or puts an argument outside its domain.",
                    remedy="Use priors and links that keep it in range, such as log(...) or logit(...), "
                    "or use qp.ulam.",
                )

    def points(self, n: int, seed: Seed = None) -> Array:
        """Elements x draws, read-only."""
        n, kept = check_count("n", n), self.__dict__.get("_kept")
        if seed is None and kept is not None and kept.shape[1] >= n:
            return kept[:, :n]
        check_output(n, self.model.layout.size, "Ask for fewer draws with n=.")
        points, filled = np.empty((self.model.layout.size, n)), 0
        for batch in self.batches(n, seed):
            points[:, filled : filled + batch.shape[1]] = batch
            filled += batch.shape[1]
        points.flags.writeable = False
        if seed is None and points.size <= _KEPT_CELLS:
            self.__dict__["_kept"] = points
        return points

    def points_for(self, reads: int, n: int, seed: Seed = None) -> Array:
        """As `points`, for a caller that only indexes it by elements, about `reads` of them."""
        n, size = check_count("n", n), self.model.layout.size
        if self._on_demand is None or (reads > size / 2 and n * size <= limits.OUTPUT_CELLS):
            return self.points(n, seed)
        kept = self.__dict__.get("_kept_on_demand")
        if seed is not None or kept is None or kept.shape[1] != n:
            check_output(n, MOST_SHARED, "Ask for fewer draws with n=.")
            kept = self._on_demand(generator(seed), n)
        if seed is None:
            self.__dict__["_kept_on_demand"] = kept
        return kept

    def batches_for(self, reads: int, n: int, seed: Seed = None) -> Iterator[Array]:
        """As `batches`, for a caller like that of `points_for`."""
        if self._on_demand is None or reads > self.model.layout.size / 2:
            return self.batches(n, seed)
        pending = self._on_demand(generator(seed), n)
        return (pending.during(some) for some in blocks(n, 8 * self._batch_size))

    @property
    def _batch_size(self) -> int:
        return max(_BATCH_CELLS // self.model.layout.size, 8)

    @cached_property
    def _on_demand(self) -> Callable[[np.random.Generator, int], OnDemand] | None:
        return drawing_on_demand(self.approximation, self.model)

    def summary_points(self) -> Array:
        """The draws from which anything without an exact summary is summarised."""
        if isinstance(self.approximation, Chains):
            return self.approximation.points
        width = self.model.layout.size + sum(len(rows.positions) for rows in self.model.summed)
        return self.points(int(np.clip(_SUMMARY_CELLS // width, 400, 10_000)))

    def chains(self, n: int, seed: Seed = None) -> Array:
        """Elements x chains x draws: all of them after MCMC, and otherwise one chain of `n`."""
        if isinstance(self.approximation, Chains):
            return self.approximation.trace.copy()
        return self.points(n, seed)[:, None]

    @cached_property
    @quietly
    def moments(self) -> tuple[Array, Array]:
        """Each element's mean and sd."""
        if (exact := self.approximation.moments()) is not None:
            return exact
        points = self.summary_points()
        return points.mean(axis=1), points.std(axis=1, ddof=1)

    def quantiles(self, probabilities: Array) -> Array:
        """Probabilities x elements."""
        exact = self.approximation.quantiles(probabilities)
        return np.quantile(self.summary_points(), probabilities, axis=1) if exact is None else exact

    def covariance(self) -> Array:
        exact = self.approximation.covariance()
        return np.atleast_2d(np.cov(self.summary_points())) if exact is None else exact

    def diagnostics(self, positions: Array) -> Mapping[str, Array]:
        """More columns for `precis`, at positions among the elements and then the derived quantities' elements."""
        match self.approximation:
            case Chains(rhat=rhat, ess=ess):
                return {"rhat": rhat[positions], "ess": ess[positions]}
            case WeightedDraws(ess=least):
                return {"ess": np.full(len(positions), least)}
        return {}

    def distortion(self) -> float:
        """For a bell curve, the sd over its draws of the log of the true density over its own."""
        if not isinstance(gaussian := self.approximation, Gaussian):
            return 0.0
        noise = np.random.default_rng(0).standard_normal((64, gaussian.cholesky.rank))
        draws = gaussian.mean + gaussian.completed(gaussian.cholesky.unwhiten(noise))
        errors = self.inputs.problem().objective.log_density(draws) + np.vecdot(noise, noise) / 2
        errors = errors[self._allows(draws)]
        return float(errors.std()) if len(errors) > 1 else 0.0

    def sample_statistics(self) -> Mapping[str, Array]:
        """What a sampler recorded, as chains x draws. It is empty but after MCMC."""
        return {"diverging": self.approximation.diverging.copy()} if isinstance(self.approximation, Chains) else {}

    def joint_density(self, first: int, second: int) -> tuple[Array, Array, Array] | None:
        """Two elements' values, and the probability of each pair (first x second), where that is known exactly."""
        return self.approximation.joint_density(first, second) if isinstance(self.approximation, Grid) else None
