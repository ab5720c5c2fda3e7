"""What a posterior is the posterior of: a model, its data, and the options that it was fitted with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from quappy import limits
from quappy.approximations.approximation import Approximation
from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.data.partitions import Partitions, is_partitioned
from quappy.data.source import Source
from quappy.density.builder import check_dense_size, eliminable
from quappy.distributions.continuous import FLAT
from quappy.errors import ModelError, QuappyError, warn
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.numerical import NumericalProblem, has_density, nears_an_edge
from quappy.fit.progress import progress
from quappy.inference.problem import Problem
from quappy.model.groups import Groups, find_groups, interpolating
from quappy.model.model import Model, Text, bind, parse
from quappy.model.reader import Reader
from quappy.options import check_choice
from quappy.partitioned.survey import Survey, bind_partitions
from quappy.predictive.prior_draws import allowed_draws, log_prior_mass
from quappy.predictive.rows import fitted_rows


@dataclass(frozen=True)
class Options:
    constants: tuple[str, ...] = ()
    start: dict[str, Any] = field(default_factory=dict)
    missing: str = "raise"
    method: str = "auto"
    """That of `quap`, or else the name of the call: "ulam", "nuts", "grid" or "prior"."""
    integrate: tuple[str, ...] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The call's own arguments, such as ``ess`` and ``seed``, as plain numbers and lists."""


@dataclass(frozen=True, eq=False)
class AbsentRows:
    """What a posterior that was saved without its rows still knows of them."""

    count: int
    allowed_draws: Array | None = None
    """Elements x draws, if the rows ruled some draws out. All later draws are taken from these."""


@dataclass(frozen=True, eq=False)
class Inputs:
    model: Model
    options: Options
    function: Callable[[Array], float] | None = None
    """A log-density written in Python. The model then only names its parameters."""
    absent_rows: AbsentRows | None = None
    partitions: Partitions | None = None
    """The Dask DataFrame that was fitted. The model has a sample of its rows while it is fitted, and none after."""
    survey: Survey | None = None
    """While the model has only a sample, what joins it with the other rows."""

    @property
    def row_count(self) -> int:
        return self.model.table.size if self.survey is None else self.survey.count

    def with_rows(self) -> "Inputs":
        """Ready to be fitted again. For a Dask DataFrame, that takes a pass."""
        if self.partitions is not None and self.absent_rows is not None:
            return self.with_data(self.partitions.frame, None)[0]
        fitted_rows(self.model)
        return self

    def problem(self, reader: Reader | None = None, *, is_sampled: bool = False) -> Problem:
        if self.function is None:
            whole = self.with_rows()
            return CompiledProblem(whole.model, reader, self.options.start, is_sampled=is_sampled, survey=whole.survey)
        start = np.concatenate([np.ravel(values) for values in self.options.start.values()])
        return NumericalProblem(self.function, self.model.constraints, start)

    def check_searchable(self) -> None:
        """Newton's method needs a Hessian that fits in memory."""
        if self.model.layout.size > limits.DENSE_ELEMENTS:
            check_dense_size(self.model, eliminable(self.model))

    def has_flat_prior(self, names: Collection[str]) -> bool:
        return any(each.family is FLAT and each.names[0] in names for each in self.model.spec.priors)

    def groups(self) -> Groups | None:
        return find_groups(self.model, self.options.integrate)

    def integrated(self) -> Groups | None:
        """The group effects, or else any weights whose joint mode would leave no noise."""
        groups = self.groups()
        if groups is None and (weights := interpolating(self.model)):
            return find_groups(self.model, tuple(sorted(weights)))
        return groups

    @property
    def rows_limit_draws(self) -> bool:
        """As in poisson(a + b*x), where a draw counts only if it gives every fitted row a positive rate."""
        return any(likelihood.risks for likelihood in self.model.spec.likelihoods)

    def draw_filter(self, approximation: Approximation) -> Callable[[Array], Array]:
        """The test of which draws the model allows."""
        if self.function and isinstance(approximation, Gaussian) and nears_an_edge(self.function, approximation):
            return partial(has_density, self.function)
        return partial(allowed_draws, self.model)

    def log_likelihood(self, point: Array) -> float:
        self._require_text("log-likelihood of its own")
        whole = self.with_rows()
        return CompiledProblem(whole.model, survey=whole.survey).log_likelihood(point)

    def with_data(self, data: Any, constants: Mapping[str, Any] | None) -> tuple["Inputs", Reader]:
        """The same text and options. Constants that are not given again keep their values."""
        self._require_text("data to replace")
        options = self.options
        if options.constants:
            given = Source(Partitions(data).empty if is_partitioned(data) else data, constants)
            kept = {name: self.model.as_given(name) for name in options.constants if name not in given}
            constants = kept | given.constants
        return inputs_of(
            self.model.text,
            data,
            constants=constants,
            start=options.start,
            missing=options.missing,
            method=options.method,
            integrate=options.integrate,
            settings=options.settings,
        )

    def _require_text(self, lacking: str) -> None:
        if self.function:
            raise QuappyError(
                f"A fit of a Python function has no {lacking}.", remedy="Write the model as text for quap."
            )

    def log_prior_mass(self) -> float:
        if self.rows_limit_draws:
            fitted_rows(self.model)
        return 0.0 if self.function else log_prior_mass(self.model)


def inputs_of(
    text: str | Text,
    data: Any,
    *,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
    method: str = "auto",
    integrate: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> tuple[Inputs, Reader]:
    """The reader already holds the columns' values that checking the model needed."""
    check_choice("missing", missing, ("raise", "drop", "impute"))
    start = plain_start(start)
    partitions = Partitions(data, progress) if is_partitioned(data) and method != "prior" else None
    source = Source(data if partitions is None else partitions.empty, constants)
    text = text if isinstance(text, Text) else parse(text, start)
    # To prior, data={} says that there are no outcomes, and no data at all that they are yet to come.
    may_be_priors_alone = method in ("ulam", "nuts") or (method == "prior" and isinstance(data, Mapping) and not data)
    survey = None
    if partitions is not None:
        model, reader, survey = bind_partitions(text, partitions, source, missing)
    else:
        model, reader = bind(
            text,
            source,
            drop=missing == "drop",
            impute=missing == "impute",
            prior_only=method == "prior",
            needs_likelihood=not may_be_priors_alone,
        )
    for notice in model.spec.warnings:
        warn(*notice)
    chosen = None if integrate is None else (integrate,) if isinstance(integrate, str) else tuple(integrate)
    used = tuple(name for name in source.constants if model.holds(name))
    options = Options(used, start, missing, method, chosen, dict(settings or {}))
    return Inputs(model, options, partitions=partitions, survey=survey), reader


def plain_start(start: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy in plain floats and lists."""
    if start is None:
        return {}
    if not hasattr(start, "items"):
        raise ModelError("start must map names to values.", remedy='Write start={"a": 0, "sigma": 1}.')
    plain = {}
    for name, value in start.items():
        try:
            plain[str(name)] = np.asarray(value, float).tolist()
        except (TypeError, ValueError):
            raise ModelError(f"The start value of {name!r} must be a number, or numbers in label order.") from None
    return plain
