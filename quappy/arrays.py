"""Array types, and the one way that work is cut into blocks and shared among cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from threading import Lock, Thread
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

_MOST_THREADS = 8  # Beyond this, threads mostly wait for the interpreter's lock.
_FEWEST_SHARED = 4  # Fewer items do not repay starting a thread.
_cores_taken = Lock()


def blocks(size: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if OMP_NUM_THREADS asks for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # The variable may list a count for each level of nesting.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        allowed = min(allowed, int(asked))
    return min(allowed, _MOST_THREADS)


def in_parallel(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """``map``, in order, on all cores if there is enough to share and no other call has them."""
    if len(items) >= _FEWEST_SHARED and (cores := usable_cores()) > 1:
        with single_threaded_blas() as has_cores:
            if has_cores:
                return iter(_shared_among(cores, function, items))
    return map(function, items)


def _shared_among(cores: int, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """The caller works too, so the job is done however few threads can start."""
    futures = [Future[_Result]() for _ in items]
    pending = deque(zip(items, futures, strict=True))

    def work() -> None:
        # NumPy's error state belongs to a thread, and so does the limit on a BLAS that is built on OpenMP.
        with np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
            while True:
                try:
                    item, future = pending.popleft()
                except IndexError:
                    return
                try:
                    future.set_result(function(item))
                except Exception as error:
                    future.set_exception(error)
                    pending.clear()

    started = []
    try:
        with suppress(RuntimeError):
            for helper in [Thread(target=work) for _ in range(cores - 1)]:
                helper.start()
                started.append(helper)
        work()
    finally:
        pending.clear()
        for helper in started:
            helper.join()
    # Items are taken in order, so the first error comes before any item that was abandoned.
    return [future.result(timeout=0) for future in futures]


@contextmanager
def single_threaded_blas() -> Iterator[bool]:
    """BLAS threads spin while they wait, which takes the cores from ours. Yields False if another call has them."""
    if not _cores_taken.acquire(blocking=False):
        yield False
        return
    try:
        with one_blas_thread:
            yield True
    finally:
        _cores_taken.release()


class _OneBlasThread:
    """Leaves the cores to `in_parallel`. The limit is the process's, so of calls that overlap, the last lifts it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
