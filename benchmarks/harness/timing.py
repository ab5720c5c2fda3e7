"""The stopwatch."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from time import perf_counter
from typing import Any

from harness.answers import Answer
from harness.memory import watch_memory

MOST_CALLS = 300


@dataclass(frozen=True)
class Measurement:
    warm: float
    """The median seconds of the calls after the first."""
    first: float | None = None
    memory: int | None = None
    answer: Answer | None = None


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = perf_counter()
    result = call(*arguments)
    return perf_counter() - start, result


def measure(
    call: Callable[..., Any],
    read: Callable[[Any], Answer] | None = None,
    *,
    fresh: Callable[[], tuple[Any, ...]] = tuple,
    seconds: float = 2.0,
) -> Measurement:
    """Call once, and then again and again for about so many seconds.

    `fresh` makes the arguments of each call, and `read` takes the answer from the first result. Neither is timed.
    """
    arguments = fresh()
    extra_memory = watch_memory()
    first, result = timed(call, *arguments)
    memory = extra_memory()
    answer = read(result) if read else None
    del result
    times, deadline = [], perf_counter() + seconds
    while not times or (perf_counter() < deadline and len(times) < MOST_CALLS):
        times.append(timed(call, *fresh())[0])
    return Measurement(median(times), first, memory, answer)
