"""Array types, and the one way that work is cut into blocks and shared among cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# NumPy's annotations give Any for much of its arithmetic, and that is an array too.
Array: TypeAlias = NDArray[Any] | Any
Seed: TypeAlias = int | np.random.Generator | None

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Temporaries of this many floats stay in a core's cache, and still dwarf the cost of a NumPy call.
BLOCK_CELLS = 2**15

# A search visits points where densities overflow. Results are checked, so NumPy's warnings would only be noise.
quietly = np.errstate(all="ignore")

_CORES = min(os.cpu_count() or 1, 8)
_cores_taken = Lock()


def blocks(size: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def in_parallel(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """``map``, in order, on all cores if there is enough to share and no other call has them."""
    if len(items) >= 4 and _CORES > 1:
        with single_threaded_blas() as has_cores:
            if has_cores:
                # NumPy's error state belongs to a thread, so workers do not inherit the caller's.
                with ThreadPoolExecutor(_CORES, initializer=np.seterr, initargs=("ignore",)) as pool:
                    return iter(list(pool.map(function, items)))
    return map(function, items)


@contextmanager
def single_threaded_blas() -> Iterator[bool]:
    """BLAS threads spin while they wait, which takes the cores from ours. Yields False if another call has them."""
    if not _cores_taken.acquire(blocking=False):
        yield False
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield True
    finally:
        _cores_taken.release()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
