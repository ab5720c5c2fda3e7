"""What a posterior is the posterior of: a model, its data, and the options that it was fitted with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.source import Source
from quappy.errors import ModelError, warn
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.numerical import NumericalProblem
from quappy.inference.problem import Problem
from quappy.model.groups import Groups, find_groups
from quappy.model.model import Model, Text, bind, parse
from quappy.model.reader import Reader
from quappy.options import check_choice
from quappy.predictive.prior_draws import allowed_draws, log_prior_mass


@dataclass(frozen=True)
class Options:
    constants: tuple[str, ...] = ()
    start: dict[str, Any] = field(default_factory=dict)
    missing: str = "raise"
    method: str = "auto"
    integrate: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Inputs:
    model: Model
    options: Options
    function: Callable[[Array], float] | None = None
    """A log-density written in Python. The model then only names its parameters."""

    def problem(self, reader: Reader | None = None, *, is_sampled: bool = False) -> Problem:
        if self.function is None:
            return CompiledProblem(self.model, reader, self.options.start, is_sampled=is_sampled)
        start = np.concatenate([np.ravel(values) for values in self.options.start.values()])
        return NumericalProblem(self.function, self.model.constraints, start)

    def groups(self) -> Groups | None:
        return find_groups(self.model, self.options.integrate)

    def allows(self, draws: Array) -> Array:
        return allowed_draws(self.model, draws)

    def log_prior_mass(self) -> float:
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
    prior_only: bool = False,
) -> tuple[Inputs, Reader]:
    """The reader already holds the columns' values that checking the model needed."""
    check_choice("missing", missing, ("raise", "drop"))
    start = plain_start(start)
    source = Source(data, constants)
    text = text if isinstance(text, Text) else parse(text, start)
    model, reader = bind(text, source, drop=missing == "drop", prior_only=prior_only)
    for notice in model.spec.warnings:
        warn(*notice)
    chosen = None if integrate is None else (integrate,) if isinstance(integrate, str) else tuple(integrate)
    options = Options(tuple(name for name in source.constants if name in model.table), start, missing, method, chosen)
    return Inputs(model, options), reader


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
