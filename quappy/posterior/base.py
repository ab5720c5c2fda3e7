"""The interface that every posterior has. An implementation supplies draws, and any summary that it knows exactly."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.data.labels import Label
from quappy.errors import FitError, QuappyError
from quappy.fit.inputs import Inputs
from quappy.model.model import Model
from quappy.options import check_count, check_output, generator
from quappy.posterior import printout

_BATCH_CELLS = 2**20
_KEPT_CELLS = 2**24
_SUMMARY_CELLS = 2**25
_FEWEST_ACCEPTED = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(ABC):
    """What `quap`, `refine`, `grid`, `nuts` and `prior` return. It never changes, so threads can share it.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> fit.method, fit.nobs, fit.coef.round(2).to_dict()
    ('laplace', 1, {'p': 0.67})
    """

    inputs: Inputs
    method: ClassVar[str]

    @property
    def coef(self) -> pd.Series:
        """The posterior mean of each element."""
        return self._labelled(self.moments[0])

    @property
    @quietly
    def vcov(self) -> pd.DataFrame:
        """The posterior covariance."""
        layout = self.model.layout
        check_output(
            layout.size, layout.size, "precis gives the sds, and extract_samples(fit, pars=...) any covariance."
        )
        return pd.DataFrame(self.covariance(), layout.index, layout.index, copy=False)

    @property
    def corr(self) -> pd.DataFrame:
        """The posterior correlations."""
        covariance = self.vcov
        sds = np.sqrt(np.diag(covariance))
        return covariance / sds / sds[:, None]

    @property
    def nobs(self) -> int:
        """How many rows were used."""
        model = self.model
        has_data = any(name in model.table for name in model.spec.needs.spans())
        return model.table.size if model.spec.likelihoods and has_data else 0

    @property
    def index(self) -> pd.Index:
        """The labels of those rows."""
        return self.model.table.index[: self.nobs].copy(deep=True)

    @property
    def levels(self) -> dict[str, list[Label]]:
        """The labels of each column that is used as an index."""
        shapes, layout = self.model.spec.shapes, self.model.layout
        return {
            column: list(levels.labels)
            for name, shape in reversed(shapes.items())
            for axis, levels in zip(shape.axes, layout[name].axes, strict=True)
            for column in axis.columns
        }

    @property
    @quietly
    def log_evidence(self) -> float:
        """The log marginal likelihood."""
        return float(self.log_normaliser() - self.inputs.log_prior_mass())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the posterior, its model and its columns into one file, for `quappy.load`."""
        from quappy.storage import archive

        archive.save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from quappy.storage import archive

        return archive.from_bytes, (archive.to_bytes(self), self.inputs.function)

    def __repr__(self) -> str:
        return printout.as_text(self._description())

    def _repr_html_(self) -> str:
        return printout.as_html(self._description())

    @quietly
    def _description(self) -> printout.Description:
        text = "" if self.inputs.function else self.model.spec.text
        return printout.Description(self.headline(), text, self.nobs, self.model.layout.names, *self.moments)

    def _labelled(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.layout.index, copy=True)

    # The rest is the interface that analyses are written against.

    @property
    def model(self) -> Model:
        return self.inputs.model

    @abstractmethod
    def headline(self) -> str:
        """How it was computed."""

    @abstractmethod
    def propose(self, rng: np.random.Generator, count: int) -> Array:
        """About `count` draws x elements. Those that the model forbids are then rejected."""

    def is_allowed(self, draws: Array) -> Array:
        return self.inputs.allows(draws)

    def log_normaliser(self) -> float:
        raise QuappyError(f"What {self.method} returns has no estimate of the evidence.", remedy="Use quap or grid.")

    def batches(self, n: int, seed: Seed = None) -> Iterator[Array]:
        """The first `n` draws, as elements x some draws. Batch sizes do not depend on `n`, so neither does draw i."""
        rng, largest = generator(seed), max(_BATCH_CELLS // self.model.layout.size, 8)
        proposed = accepted = 0
        while accepted < n:
            draws = self.propose(rng, min(9000 if proposed else 1000, largest))
            allowed = self.is_allowed(draws)
            batch = (draws if allowed.all() else draws[allowed])[: n - accepted]
            proposed, accepted = proposed + len(draws), accepted + len(batch)
            if len(batch):
                yield np.ascontiguousarray(batch.T)
            if accepted < min(n, _FEWEST_ACCEPTED * proposed - 5):
                raise FitError(
                    "Almost every draw breaks a bound or an ordering, or puts an argument outside its domain.",
                    remedy="Use priors and links that keep it in range, such as log(...) or logit(...), "
                    "or use qp.nuts.",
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

    def summary_points(self) -> Array:
        """The draws from which anything without an exact summary is summarised."""
        return self.points(int(np.clip(_SUMMARY_CELLS // self.model.layout.size, 400, 10_000)))

    def chains(self, n: int, seed: Seed = None) -> Array:
        """Elements x chains x draws."""
        return self.points(n, seed)[:, None]

    @cached_property
    @quietly
    def moments(self) -> tuple[Array, Array]:
        """Each element's mean and sd."""
        points = self.summary_points()
        return points.mean(axis=1), points.std(axis=1, ddof=1)

    def quantiles(self, probabilities: Array) -> Array:
        """Probabilities x elements."""
        return np.quantile(self.summary_points(), probabilities, axis=1)

    def covariance(self) -> Array:
        return np.atleast_2d(np.cov(self.summary_points()))

    def diagnostics(self) -> Mapping[str, Array]:
        """More columns for `precis`: a value for each element, then for each element of the derived quantities."""
        return {}

    def distortion(self) -> float:
        """The sd of the log of the true density over the draws' own, where the method leaves one."""
        return 0.0

    def sample_statistics(self) -> Mapping[str, Array]:
        """What a sampler recorded, as chains x draws."""
        return {}

    def joint_density(self, first: int, second: int) -> tuple[Array, Array, Array] | None:
        """Two elements' values, and the probability of each pair (first x second), where that is known exactly."""
        return None


def as_posterior(x: Any, function: str) -> Posterior:
    if not isinstance(x, Posterior):
        raise QuappyError(
            f"{function} needs a posterior, not a {type(x).__name__}.",
            remedy="Pass what quap, refine, grid, nuts or prior returned.",
        )
    return x


def model_of(x: Any, function: str) -> tuple[Posterior, Model]:
    posterior = as_posterior(x, function)
    if posterior.inputs.function:
        raise QuappyError(
            f"{function} needs a model with data, and this is the fit of a Python function.",
            remedy="Compute it from qp.extract_samples(fit).",
        )
    return posterior, posterior.model
