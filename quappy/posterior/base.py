"""`Posterior`: an approximation under the names of its model, as users see it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from quappy.approximations.approximation import Approximation
from quappy.approximations.chains import Chains
from quappy.approximations.grid_masses import Grid, points_of
from quappy.approximations.weighted_draws import WeightedDraws
from quappy.arrays import Array, quietly
from quappy.data.labels import Label
from quappy.errors import FitError, QuappyError
from quappy.fit.field_grids import on_fine_grids
from quappy.fit.inputs import Inputs
from quappy.fit.methods import METHODS
from quappy.fit.result import NotConverged, Result
from quappy.language.imputable import KEY_PREFIX
from quappy.model.model import Model
from quappy.model.reader import Reader
from quappy.options import check_output
from quappy.posterior import printout
from quappy.posterior.drawable import Drawable
from quappy.predictive.rows import fitted_rows
from quappy.predictive.selection import select
from quappy.storage import archive
from quappy.storage.absent_rows import without_rows

_Kind = TypeVar("_Kind", bound=Approximation)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Drawable):
    """What `quap`, `ulam`, `refine`, `grid`, `nuts` and `prior` return. It never changes, so threads can share it.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> fit.method, fit.nobs, fit.coef.round(2).to_dict()
    ('laplace', 1, {'p': 0.67})
    """

    def __post_init__(self) -> None:
        partitions = self.inputs.partitions
        if partitions is not None and self.inputs.absent_rows is None:
            # The sample that the fit started from is let go.
            bare = self._inputs_without_rows(self.inputs.row_count)
            object.__setattr__(self, "inputs", replace(bare, partitions=partitions))

    def without_rows(self) -> Self:
        """With the same draws."""
        return replace(self, inputs=self._inputs_without_rows(self.nobs))

    def _inputs_without_rows(self, count: int) -> Inputs:
        local = replace(self.inputs, partitions=None, survey=None)
        return without_rows(local, count, lambda each: replace(self, inputs=each).summary_points())

    @property
    def method(self) -> str:
        """How it was computed: "laplace", "nested", "refined", "sampled", "nuts", "grid" or "prior"."""
        return self.result.method

    @property
    def text(self) -> str:
        """The model, as it was written. It is empty for a Python function."""
        return "" if self.inputs.function else self.model.spec.text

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
        if self.inputs.absent_rows is not None:
            return self.inputs.absent_rows.count
        model = self.model
        has_data = any(name in model.table for name in model.spec.needs.spans())
        return self.inputs.row_count if model.spec.likelihoods and has_data else 0

    @property
    def index(self) -> pd.Index:
        """The labels of those rows."""
        return fitted_rows(self.model).index[: self.nobs].copy(deep=True)

    @property
    def levels(self) -> dict[str, list[Label]]:
        """The labels of each column that is used as an index."""
        shapes, layout = self.model.spec.shapes, self.model.layout
        return {
            column: list(levels.labels)
            for name, shape in reversed(shapes.items())
            for axis, levels in zip(shape.axes, layout[name].axes, strict=True)
            for column in axis.columns
            if not column.startswith(KEY_PREFIX)
        }

    @property
    @quietly
    def log_evidence(self) -> float:
        """The log marginal likelihood."""
        if self.result.log_mass is None:
            raise QuappyError(
                f"A posterior with the method {self.method!r} has no estimate of the evidence.",
                remedy='Use grid, or quap with method="laplace" or "nested".',
            )
        return float(self.result.log_mass - self.inputs.log_prior_mass())

    @property
    def integrated(self) -> tuple[str, ...]:
        """The names of the group effects."""
        return self.result.integrated

    @property
    def k(self) -> float:
        """After importance sampling, the Pareto shape of the weights."""
        return self._as(WeightedDraws, "k").k

    @property
    def ess(self) -> float:
        """After any sampling, the least effective sample size of an element."""
        if isinstance(self.approximation, Chains):
            return float(np.nanmin(self.approximation.ess[: self.model.layout.size]))
        return self._as(WeightedDraws, "ess").ess

    @property
    def divergences(self) -> int:
        """After MCMC, how many transitions diverged after warm-up."""
        return int(self._as(Chains, "divergences").diverging.sum())

    @property
    @quietly
    def table(self) -> pd.DataFrame:
        """For a grid, a row for each cell: the parameters, the derived quantities, and `posterior`, which sums to 1."""
        grid = self._as(Grid, "table")
        selection = select(self.model, None, all_derived=True)
        values = selection.values(points_of(grid.axes, np.arange(grid.masses.size)).T)
        return pd.DataFrame(np.column_stack([values.T, grid.masses.ravel()]), columns=[*selection.names, "posterior"])

    def _as(self, kind: type[_Kind], attribute: str) -> _Kind:
        if not isinstance(self.approximation, kind):
            raise AttributeError(f"A posterior with the method {self.method!r} has no {attribute!r}.")
        return self.approximation

    @quietly
    def refit(self, data: Any, *, constants: Mapping[str, Any] | None = None) -> Self:
        """What the same call would give on other data, without parsing or compiling again."""
        inputs, reader = self.inputs.with_data(data, constants)
        inputs, result = on_fine_grids(inputs, reader, fitted)
        return replace(self, inputs=inputs, result=result)

    def save(self, path: str | os.PathLike[str], *, data: bool = False) -> None:
        """Write the posterior and its model into one file, for `quappy.load`. With `data`, the fitted rows too."""
        if not isinstance(data, bool | np.bool_):
            raise QuappyError("data must be True or False.", remedy="data=True keeps the rows that were fitted.")
        if data:
            fitted_rows(self.model)
        archive.save((self if data else self.without_rows()).inputs, self.result, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (archive.to_bytes(self.inputs, self.result), self.inputs.function)

    def __repr__(self) -> str:
        return printout.as_text(self._description())

    def _repr_html_(self) -> str:
        return printout.as_html(self._description())

    @quietly
    def _description(self) -> printout.Description:
        headline = self.approximation.description()
        shown = printout.leading_elements(self.model, self.inputs.groups())
        return printout.Description(headline, self.text, self.nobs, self.model.layout.names, *self.moments, shown)

    def _labelled(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.layout.index, copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Posterior):
    """What `quap`, `ulam` and `refine` return: a posterior with a mode.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(n, p); p ~ uniform(0, 1)", {"k": 6, "n": 9})
    >>> fit.refit({"k": 30, "n": 60}).mode.round(2).to_dict()
    {'p': 0.5}
    """

    @property
    def mode(self) -> pd.Series:
        """The most probable value of each element. Where the search found no mode, the draw nearest the medians."""
        return self._labelled(self.result.mode)

    @cached_property
    @quietly
    def log_posterior(self) -> float:
        """Log prior plus log-likelihood at the mode, with every constant."""
        return float(self.inputs.problem().objective.log_density(np.array([self.result.mode]))[0])

    @cached_property
    @quietly
    def log_likelihood(self) -> float:
        """The log-likelihood at the mode."""
        return self.inputs.log_likelihood(self.result.mode)


def fitted(inputs: Inputs, reader: Reader | None = None) -> Result:
    """Run the method that the options name."""
    if inputs.options.method != "prior" or inputs.rows_limit_draws:
        inputs = inputs.with_rows()
    try:
        return METHODS[inputs.options.method](inputs, reader)
    except NotConverged as error:
        raise FitError(str(error), posterior=posterior_of(inputs, error.attempt)) from None


def posterior_of(inputs: Inputs, result: Result) -> Posterior:
    return Posterior(inputs, result) if result.mode is None else Fit(inputs, result)


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a posterior that `save` wrote. No code in the file is run.

    Examples
    --------
    >>> qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}).save("globe.quap")
    >>> qp.load("globe.quap").coef.round(2).to_dict()
    {'p': 0.67}
    """
    return posterior_of(*archive.load(path))


def _unpickled(content: bytes, function: Callable[[Array], float] | None) -> Posterior:
    return posterior_of(*archive.from_bytes(content, function))


def as_posterior(x: Any, function: str) -> Posterior:
    if not isinstance(x, Posterior):
        raise QuappyError(
            f"{function} needs a posterior, not a {type(x).__name__}.",
            remedy="Pass what quap, ulam, refine, grid, nuts or prior returned.",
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
