"""The record that describes a distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quappy.graph.node import Node


@dataclass(frozen=True)
class Domain:
    """A set of values. It drives checks on data, bounds on parameters and the inputs of tests."""

    description: str
    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False
    whole: bool = False

    def contains(self, values: Any) -> Any:
        if self.closed:
            inside = (values >= self.lower) & (values <= self.upper) & (values < math.inf)
        else:
            inside = (values > self.lower) & (values < self.upper)
        return inside & (values == np.rint(values)) if self.whole else inside

    @property
    def is_bounded(self) -> bool:
        return self.lower > -math.inf or self.upper < math.inf


REAL = Domain("a finite number")
POSITIVE = Domain("above 0", 0)
NON_NEGATIVE = Domain("0 or more", 0, closed=True)
UNIT = Domain("strictly between 0 and 1", 0, 1)
PROBABILITY = Domain("between 0 and 1", 0, 1, closed=True)
CORRELATION = Domain("strictly between -1 and 1", -1, 1)
COUNT = Domain("a whole number, 0 or more", 0, closed=True, whole=True)
BINARY = Domain("0 or 1", 0, 1, closed=True, whole=True)
CATEGORY = Domain("one of the categories", 0, closed=True, whole=True)

# An argument that is not a scalar reaches a family's functions as a tuple.
Shape = Literal["scalar", "vector", "cutpoints", "scores", "correlation"]


@dataclass(frozen=True)
class Argument:
    name: str
    domain: Domain
    aliases: tuple[str, ...] = ()
    default: float | None = None
    shape: Shape = "scalar"
    reciprocal: str | None = None
    """A keyword that gives one over this argument, as ``scale=`` does for a rate."""


@dataclass(frozen=True, eq=False)
class Family:
    """A distribution. Fitting, simulation, checks and the generic tests all work from this record alone."""

    name: str
    arguments: tuple[Argument, ...]
    support: Domain
    log_density: Callable[..., Node]
    """``(x, *arguments)`` as nodes, with every constant."""
    sample: Callable[..., Any] | None
    """``(rng, size, *arguments)`` as arrays. None for an improper family."""
    mean: Callable[..., Any] | None
    """``(*arguments)`` as arrays. NaN or None where there is no mean."""
    aliases: tuple[str, ...] = ()
    main: int = 0
    """The argument that `link` reports."""
    spread: tuple[int, ...] = ()
    """The arguments that set the spread. A parameter in one of them makes a prior multilevel."""
    limits: Callable[..., tuple[Any, Any]] | None = None
    """``(*arguments)`` to the ends of the support, where they move with the arguments."""
    log_concave: bool = False
    """Whether, under its usual link, the density has one peak in its main argument. If not, more starts are tried."""
    shape: Shape = "scalar"
    focus: Callable[..., tuple[Any, ...]] | None = None
    """Reduces ``(x, *arguments)`` to the few quantities that `log_density` takes, so that its code stays small."""
    probabilities: Callable[..., list[Any]] | None = None
    """``(*arguments)`` to the probability of each category."""
    centre: Callable[..., Any] | None = None
    """``(*arguments)`` to a typical value, where the mean is missing or lies far out in a tail."""
