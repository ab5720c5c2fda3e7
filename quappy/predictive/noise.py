"""Where the noise of simulated outcomes comes from."""

from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from quappy.arrays import Array, Seed
from quappy.options import generator

# From a block's first row and a statement's number, to a Generator or a stand-in for one.
Noise: TypeAlias = Callable[[int, int], Any]

_NOISE_STREAM = 1


def independent_noise(seed: Seed, *, is_fresh: bool = False) -> Noise:
    """A generator for each block, so that the result does not depend on threads."""
    source = np.random.default_rng() if is_fresh else generator(seed, _NOISE_STREAM)
    entropy = int(source.integers(2**62))
    return lambda row, statement: np.random.default_rng([entropy, row, statement])


def shared_noise(seed: Seed) -> Noise:
    streams = _Streams(seed)
    return lambda row, statement: SharedNoise(streams, statement)


class _Streams:
    def __init__(self, seed: Seed) -> None:
        self.seed = int(seed.integers(2**62)) if isinstance(seed, np.random.Generator) else seed
        self.known: dict[tuple[int, int, str], Array] = {}

    @cached_property
    def entropy(self) -> int:
        return int(generator(self.seed, _NOISE_STREAM).integers(2**62))


class SharedNoise:
    """Stands in for a Generator, and gives every row the same random numbers.

    A row's summary is then the same alone as in any batch, and bands are smooth from row to row.
    """

    def __init__(self, streams: _Streams, statement: int) -> None:
        self.streams = streams
        self.statement = statement
        self.calls = count()

    def __getattr__(self, method: str) -> Callable[..., Array]:
        return lambda *arguments: self._draw(method, arguments[:-1], arguments[-1])

    def _draw(self, method: str, arguments: tuple[Any, ...], size: tuple[int, int]) -> Array:
        call = next(self.calls)
        key = (self.statement, call, method)
        if not arguments and key in self.streams.known:
            return self.streams.known[key]
        rng = np.random.default_rng([self.streams.entropy, call, self.statement])
        if not any(np.ndim(argument) == 2 and len(argument) > 1 for argument in arguments):
            values: Array = getattr(rng, method)(*arguments, (1, size[1]))
            return values if arguments else self.streams.known.setdefault(key, values)
        # How many random numbers these samplers use depends on their arguments, so each row starts afresh.
        state = rng.bit_generator.state
        values = np.empty(size)
        for row, own in enumerate(zip(*(np.broadcast_to(argument, size) for argument in arguments), strict=True)):
            rng.bit_generator.state = state
            values[row] = getattr(rng, method)(*own)
        return values
