"""Stationary series in which each value depends on the past only through the one before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.distributions.continuous import NORMAL
from quappy.distributions.family import Argument, Family
from quappy.graph.codegen import generate
from quappy.graph.functions import LOG_SQRT_TAU, log
from quappy.graph.node import ONE, Node, given
from quappy.structures.field import Links, fresh_noise


@dataclass(frozen=True, eq=False)
class Transition:
    """x[t + gap] given x[t] is normal, with mean ``decay * x[t]``."""

    arguments: tuple[Argument, ...]
    variance: Callable[..., Node]
    """``(*arguments)`` to the variance of a value of which nothing is known."""
    step: Callable[..., tuple[Node, Node]]
    """``(gap, *arguments)`` to the decay and the variance."""


@dataclass(frozen=True, eq=False)
class Markov:
    sites: Array
    """Elements x 2: the series and the time."""
    transition: Transition

    @property
    def sums(self) -> Array:
        return np.full(len(self.sites), -1)

    @cached_property
    def _sequence(self) -> Array:
        return np.lexsort(self.sites.T[::-1])

    def links(self) -> list[Links]:
        first, unit, later = _families(self.transition)
        series, times = self.sites[self._sequence].T
        gaps = np.diff(times)
        follows = np.diff(series) == 0
        is_unit = follows & (gaps == 1)
        is_later = follows & (gaps != 1)
        elements, previous = self._sequence[1:], self._sequence[:-1]
        links = [
            Links(first, self._sequence[np.append(True, ~follows)], None),
            Links(unit, elements[is_unit], previous[is_unit]),
            Links(later, elements[is_later], previous[is_later], (gaps[is_later],)),
        ]
        return [each for each in links if len(each.elements)]

    def sample(self, rng: np.random.Generator, arguments: Sequence[Any], draws: int) -> Array:
        noise = fresh_noise(rng, len(self.sites), draws)
        unknown = Markov(np.empty((0, 2)), self.transition)
        return unknown.conditional(self.sites, noise.__getitem__, arguments, noise, is_joint=True)

    def conditional(
        self, sites: Array, known: Callable[[Array], Array], arguments: Sequence[Any], noise: Array, *, is_joint: bool
    ) -> Array:
        """Each new value is a bridge between its neighbours. Jointly, the earlier one may itself be new."""
        size = len(self.sites)
        everything = np.vstack([self.sites, sites])
        sequence = np.lexsort(everything.T[::-1])
        places = np.flatnonzero(sequence >= size)
        new = sequence[places] - size
        old = np.flatnonzero(sequence < size)
        padded = np.concatenate([[-1], sequence[old], [-1]])
        following = np.searchsorted(old, places) + 1
        earlier = np.append(-1, sequence)[places] if is_joint else padded[following - 1]
        later = padded[following]
        arguments = [np.broadcast_to(each, noise.shape)[new] for each in arguments]

        def toward(neighbours: Array) -> tuple[Array, Array, Array]:
            """The decay, the step's variance, and the neighbour's value if it is known."""
            exists = (neighbours >= 0) & (everything[neighbours, 0] == sites[new, 0])
            gaps = np.where(exists, np.abs(everything[neighbours, 1] - sites[new, 1]), 1.0)
            decay, step, variance = _program(self.transition)(gaps[:, None], *arguments)()
            values = np.zeros(noise.shape)
            is_known = exists & (neighbours < size)
            values[is_known] = known(neighbours[is_known])
            return np.where(exists[:, None], decay, 0.0), np.where(exists[:, None], step, variance), values

        decay, step, before = toward(earlier)
        onward_decay, onward_step, after = toward(later)
        variance = 1 / (1 / step + onward_decay**2 / onward_step)
        carried = variance * decay / step
        values = carried * before + variance * onward_decay / onward_step * after + np.sqrt(variance) * noise[new]
        for row in np.flatnonzero(earlier >= size):
            values[row] += carried[row] * values[row - 1]
        return values[np.argsort(new)]


@cache
def _families(transition: Transition) -> tuple[Family, Family, Family]:
    """For the first value of a series, for a gap of 1, which needs no powers, and for any other gap."""
    count = len(transition.arguments)

    def normal(residual: Node, variance: Node) -> Node:
        return -0.5 * (residual**2 / variance + log(variance)) - LOG_SQRT_TAU

    def first(x: Node, *arguments: Node) -> Node:
        return normal(x, transition.variance(*arguments))

    def later(x: Node, *others: Node) -> Node:
        previous, gap = others[count:]
        decay, variance = transition.step(gap, *others[:count])
        return normal(x - decay * previous, variance)

    def family(log_density: Callable[..., Node]) -> Family:
        return replace(NORMAL, name="transition", arguments=transition.arguments, log_density=log_density)

    return family(first), family(lambda *values: later(*values, ONE)), family(later)


@cache
def _program(transition: Transition) -> Callable[..., Callable[[], tuple[Any, ...]]]:
    gap, *arguments = (given(("slot", number)) for number in range(1 + len(transition.arguments)))
    return generate([*transition.step(gap, *arguments), transition.variance(*arguments)], [gap, *arguments], [])
