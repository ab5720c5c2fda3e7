"""A system's solution as an elementwise function, for the graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from quappy import limits
from quappy.arrays import Array
from quappy.graph.functions import exp
from quappy.graph.node import Node, Output, external
from quappy.ode.integrator import integrate
from quappy.ode.sensitivities import Augmented, augmented, with_lower_orders
from quappy.ode.steppers import Lanes
from quappy.ode.system import System, system_of

_LARGEST_KEPT = 2**19  # Cells of a solution that is kept for the next likelihood, which usually asks for the same.
_TIMES = 2  # The arguments before the inputs.

_most_steps = ContextVar("most_steps", default=limits.SOLVER_STEPS)


@contextmanager
def step_limit(steps: int) -> Iterator[None]:
    """Give up sooner than usual, where a point that is slow to solve may as well be passed over."""
    token = _most_steps.set(steps)
    try:
        yield
    finally:
        _most_steps.reset(token)


@dataclass(frozen=True)
class Solution:
    """The states, given the time, the starting time and the inputs. They are NaN where there is no solution."""

    system: System

    def __call__(self, outputs: Sequence[Output], *arguments: Any) -> list[Any]:
        wanted = [tuple(position - _TIMES for position in output.derivative) for output in outputs]
        equations = augmented(self.system, with_lower_orders(wanted))
        arrays = [np.asarray(argument, float) for argument in arguments]
        cells = np.prod(np.broadcast_shapes(*{array.shape for array in arrays}))
        if cells * equations.states * len(equations.derivatives) > _LARGEST_KEPT:
            values = _solve(equations, _most_steps.get(), *arrays)
        else:
            values = _solve_once(equations, _most_steps.get(), *((array.shape, array.tobytes()) for array in arrays))
        position = {derivative: number for number, derivative in enumerate(equations.derivatives)}
        return [values[position[each], output.component] for each, output in zip(wanted, outputs, strict=True)]


def solved(
    states: Sequence[Node], rates: Sequence[Node], initial: Sequence[Node], time: Node, start: Node
) -> list[Node]:
    """Each state at `time`. `states` are the leaves that stand for them in `rates`, and `start` is data."""
    system, inputs = system_of(states, rates, initial, time)
    nodes = [external(Output(Solution(system), number), time, start, *inputs) for number in range(len(states))]
    return [
        value * exp(node) if is_log else node for node, value, is_log in zip(nodes, initial, system.is_log, strict=True)
    ]


def is_state(node: Node) -> bool:
    return node.op == "external" and isinstance(node.value.function, Solution)


@lru_cache(maxsize=16)
def _solve_once(equations: Augmented, most_steps: int, *arguments: tuple[tuple[int, ...], bytes]) -> Array:
    return _solve(equations, most_steps, *(np.frombuffer(data).reshape(shape) for shape, data in arguments))


def _solve(equations: Augmented, most_steps: int, time: Array, *settings: Array) -> Array:
    """Derivatives x states x the arguments' shape. Cells with the same start and inputs share a lane."""
    lane, distinct = _distinct(settings)
    times, rank = np.unique(time, return_inverse=True)
    keys = lane * len(times) + rank.reshape(time.shape)
    outputs, cell = np.unique(keys, return_inverse=True)
    output_lane, output_rank = np.divmod(outputs, len(times))
    lanes = Lanes(equations, distinct[0], distinct[1:])
    with np.errstate(all="ignore"):
        values = integrate(lanes, output_lane, times[output_rank] - lanes.start[output_lane], most_steps)
    values = values.take(cell.ravel(), axis=1).reshape(len(equations.derivatives), equations.states, *keys.shape)
    values.flags.writeable = False
    return values


def _distinct(settings: Sequence[Array]) -> tuple[Array, Array]:
    """Each cell's number among the distinct combinations of values, and those as settings x combinations."""
    columns = np.broadcast_arrays(*settings)
    codes = np.zeros(columns[0].size, np.intp)
    for setting, column in zip(settings, columns, strict=True):
        if setting.size > 1:
            own, values = pd.factorize(column.ravel(), use_na_sentinel=False)
            codes, _ = pd.factorize(codes * len(values) + own)
    example = np.empty(codes.max(initial=-1) + 1, np.intp)
    example[codes] = np.arange(len(codes))
    return codes.reshape(columns[0].shape), np.array([column.flat[example] for column in columns])
