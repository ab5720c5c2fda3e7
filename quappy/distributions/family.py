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
    infinite: bool = False
    """Whether it holds the infinities at its ends."""

    def contains(self, values: Any) -> Any:
        if self.closed:
            inside = (values >= self.lower) & (values <= self.upper) & (self.infinite | (values < math.inf))
        else:
            inside = (values > self.lower) & (values < self.upper)
        return inside & (values == np.rint(values)) if self.whole else inside

    @property
    def is_bounded(self) -> bool:
        return self.lower > -math.inf or self.upper < math.inf


REAL = Domain("a finite number")
EXTENDED = Domain("a number, or infinite", closed=True, infinite=True)
POSITIVE = Domain("above 0", 0)
NON_NEGATIVE = Domain("0 or more", 0, closed=True)
UNIT = Domain("strictly between 0 and 1", 0, 1)
PROBABILITY = Domain("between 0 and 1", 0, 1, closed=True)
CORRELATION = Domain("strictly between -1 and 1", -1, 1)
COUNT = Domain("a whole number, 0 or more", 0, closed=True, whole=True)
BINARY = Domain("0 or 1", 0, 1, closed=True, whole=True)
CATEGORY = Domain("one of the categories", 0, closed=True, whole=True)

# An argument that is not a scalar reaches a family's functions as a tuple.
Shape = Literal[
    "scalar", "vector", "cutpoints", "scores", "log_weights", "correlation", "field", "simplex", "concentrations"
]


@dataclass(frozen=True)
class Argument:
    name: str
    domain: Domain
    aliases: tuple[str, ...] = ()
    default: float | None = None
    shape: Shape = "scalar"
    reciprocal: str | None = None
    """A keyword that gives one over this argument, as ``scale=`` does for a rate."""


@dataclass(frozen=True)
class Rule:
    """Something that each row's outcome and data must satisfy together."""

    holds: Callable[..., Node]
    """``(x, *arguments)`` to a node that is 0 where the rule is broken. It reads no parameter."""
    fault: str
    """Finishes the sentence "'y' is 3 in row 5, ..."."""
    remedy: str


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
    location_scale: tuple[int | None, int] | None = None
    """The positions of a location, if it has one, and a scale: x is location + scale * z, and z is free of both."""
    log_tail: Callable[..., Node] | None = None
    """``(x, side, *arguments)`` to log P(X <= x) if `side` is -1, and log P(X > x) if it is 1, for x in the support.

    `tails.log_cdf` and `tails.log_ccdf` take any x.
    """
    log_excess: Callable[..., Node] | None = None
    """``(x, *arguments)`` to log E[(X - mean) 1(X >= x)], which gives the mean between any two limits."""
    mean_between: Callable[..., Any] | None = None
    """``(low, high, *arguments)`` as arrays, to the mean between those limits, where there is no `log_excess`."""

    # The rest describe a family that is built from others. It has their arguments as its own.
    parts: tuple[tuple["Family", slice], ...] = ()
    """The families inside it, each with the place of its arguments."""
    rules: tuple[Rule, ...] = ()
    has_zero_mass: bool = False
    """Whether a family of amounts gives 0 a probability of its own."""
    memberships: Callable[..., list[Node]] | None = None
    """``(x, *arguments)`` to the log probability that the row is from each component of a mixture."""
    memberships_between: Callable[..., list[Node]] | None = None
    """``(low, high, *arguments)`` to the same, given only that the value lies there."""
    is_censored: Callable[..., Node] | None = None
    """``(x, *arguments)`` to a node that is 1 where the true value was not seen."""
    is_weighted: bool = False
    """Whether the last argument says how many times a row counts."""

    @property
    def unweighted(self) -> "Family":
        """The family of one observation. Its arguments are the first of this one's."""
        return self.parts[0][0] if self.is_weighted else self

    @property
    def uncensored(self) -> "Family":
        """The family of the true value, without weights or censoring. Its arguments are the first of this one's."""
        single = self.unweighted
        return single.parts[0][0] if single.is_censored else single

    @property
    def plain(self) -> "Family":
        """The same without truncation too. Its arguments are the first of this one's."""
        family = self
        while family.parts and not family.parts[0][1].start:
            family = family.parts[0][0]
        return family

    @property
    def is_ordinal(self) -> bool:
        return any(argument.shape == "cutpoints" for argument in self.arguments)

    def log_density_at(self, x: Any, *arguments: Any) -> Node:
        """`log_density`, after any `focus`."""
        return self.log_density(*(self.focus(x, *arguments) if self.focus else (x, *arguments)))
