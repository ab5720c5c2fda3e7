"""Where the noise of simulated outcomes comes from."""

from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from quappy.arrays import Array, Seed
from quappy.options import generator
from quappy.predictive.evaluator import Block

_NOISE_STREAM = 1


def independent_noise(seed: Seed) -> Callable[[Block], np.random.Generator]:
    """A generator for each block, so that the result does not depend on threads. Fresh if there is no seed."""
    entropy = None if seed is None else int(generator(seed, _NOISE_STREAM).integers(2**62))
    return lambda block: np.random.default_rng(None if entropy is None else [entropy, block.rows.start])


def shared_noise(seed: Seed) -> Callable[[Block], "SharedNoise"]:
    streams = _Streams(seed)
    return lambda block: SharedNoise(streams)


class _Streams:
    def __init__(self, seed: Seed) -> None:
        self.seed, self.known = seed, dict[tuple[int, str], Array]()
        if isinstance(seed, np.random.Generator):
            self.seed = int(seed.integers(2**62))

    @cached_property
    def entropy(self) -> int:
        return int(generator(self.seed, _NOISE_STREAM).integers(2**62))

    def at(self, call: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, call])


class SharedNoise:
    """Stands in for a Generator, and gives every row the same random numbers.

    A row's summary is then the same alone as in any batch, and bands are smooth from row to row.
    """

    def __init__(self, streams: _Streams) -> None:
        self.streams, self.calls = streams, count()

    def __getattr__(self, method: str) -> Callable[..., Array]:
        return lambda *arguments: self._draw(method, arguments[:-1], arguments[-1])

    def _draw(self, method: str, arguments: tuple[Any, ...], size: tuple[int, int]) -> Array:
        call, known, draws = next(self.calls), self.streams.known, size[1]
        if not arguments and (call, method) in known:
            return known[call, method]
        rng = self.streams.at(call)
        if not any(np.ndim(argument) == 2 and len(argument) > 1 for argument in arguments):
            values: Array = getattr(rng, method)(*arguments, (1, draws))
            return values if arguments else known.setdefault((call, method), values)
        # How many random numbers these samplers use depends on their arguments, so each row starts afresh.
        state, values = rng.bit_generator.state, np.empty(size)
        for row, own in enumerate(zip(*(np.broadcast_to(argument, size) for argument in arguments), strict=True)):
            rng.bit_generator.state = state
            values[row] = getattr(rng, method)(*own)
        return values
