"""A Dask DataFrame, as something to make passes over. Dask's active scheduler does the scheduling."""

import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from quappy.arrays import Array, blocks, single_threaded_blas
from quappy.errors import DataError

_Result = TypeVar("_Result")

Tick = Callable[[], object]

_FAN_IN = 8  # Results are combined in a fixed tree, so that rounding does not depend on which worker finishes first.


def is_partitioned(data: Any) -> bool:
    """Whoever has a Dask DataFrame has imported Dask, so nobody else pays for that."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


@dataclass(frozen=True, eq=False)
class Partitions:
    frame: Any
    progress: Callable[[str], AbstractContextManager[Tick]] = lambda _: nullcontext(lambda: None)

    @property
    def empty(self) -> pd.DataFrame:
        """The columns, without rows."""
        return self.frame._meta

    def only(self, names: Collection[str]) -> "Partitions":
        """Dask then reads no other column from the files."""
        kept = [name for name in self.frame.columns.unique() if name in names]
        return self if len(kept) == len(self.frame.columns) else replace(self, frame=self.frame[kept])

    @cached_property
    def tasks(self) -> list[Any]:
        import dask

        # Dask would join partitions of which few columns are read, and their numbers would not be the user's.
        with dask.config.set({"optimization.tune.active": False}):
            return list(self.frame.to_delayed())

    def reduce(
        self, work: Callable[[pd.DataFrame, int], _Result | None], combine: Callable[[Sequence[_Result]], _Result]
    ) -> _Result | None:
        """One pass. `work` gets each partition that has rows, and its number. None if no partition has any."""
        groups = level = _combined(self._each(work), combine)
        while len(level) > 1:
            level = _combined(level, combine)
        with self.progress(f"A pass over {len(self.tasks):,} partitions, in {len(groups):,} steps") as tick:
            result: _Result | None = _compute(level[0], groups, tick)
        return result

    def lazily(self, work: Callable[[pd.DataFrame, int], pd.DataFrame], columns: Sequence[str]) -> Any:
        """A Dask DataFrame of numbers on the same index, which `work` computes for each partition."""
        import dask.dataframe

        empty = pd.DataFrame(columns=columns, index=self.empty.index, dtype=float)
        results = [dask.delayed(_or_else)(result, empty) for result in self._each(work)]
        has_divisions = self.frame.known_divisions and self.frame.npartitions == len(results)
        return dask.dataframe.from_delayed(results, empty, self.frame.divisions if has_divisions else None)

    def _each(self, work: Callable[[pd.DataFrame, int], Any]) -> list[Any]:
        import dask

        shared = dask.delayed(_Task(work), traverse=False)
        return [dask.delayed(_run)(shared, task, number) for number, task in enumerate(self.tasks)]


@dataclass(frozen=True)
class _Place:
    label: Any
    partition: int

    def __str__(self) -> str:
        return f"{repr(self.label) if isinstance(self.label, str) else self.label} of partition {self.partition}"


def with_places(rows: pd.DataFrame, partitions: Array | int) -> pd.DataFrame:
    """On an index that makes a row's name include its partition."""
    places = list(map(_Place, rows.index, np.broadcast_to(partitions, len(rows)).tolist()))
    return rows.set_axis(pd.Index(places, dtype=object))


def naming_partitions(work: Callable[[pd.DataFrame], _Result], rows: pd.DataFrame, partitions: Array | int) -> _Result:
    """`work(rows)`. If a row is at fault, it is run again on an index that makes the error name the partition too."""
    try:
        return work(rows)
    except DataError:
        pass
    return work(with_places(rows, partitions))


class _Task:
    """Opaque to Dask, which then sends it to each worker once."""

    def __init__(self, work: Callable[[pd.DataFrame, int], Any]) -> None:
        self.work = work


def _run(task: _Task, rows: pd.DataFrame, number: int) -> Any:
    if not len(rows):
        return None
    # Dask has the cores. While this is held, nothing in quappy starts threads of its own.
    with single_threaded_blas(), np.errstate(all="ignore"):
        return naming_partitions(lambda named: task.work(named, number), rows, number)


def _or_else(result: Any, default: Any) -> Any:
    return default if result is None else result


def _combined(results: list[Any], combine: Callable[[Sequence[Any]], Any]) -> list[Any]:
    import dask

    return [dask.delayed(_combine)(combine, *results[some]) for some in blocks(len(results), _FAN_IN)]


def _combine(combine: Callable[[Sequence[Any]], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    with np.errstate(all="ignore"):
        return combine(present) if present else None


def _compute(total: Any, groups: Sequence[Any], tick: Tick) -> Any:
    """`tick` is called as each of the `groups` is done."""
    import dask
    from dask.callbacks import Callback

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is None:
        keys = {group.key for group in groups}
        counter = Callback(posttask=lambda key, *_: key in keys and tick())
        return total.compute(callbacks=[*Callback.active, counter._callback], optimize_graph=False)
    future, *parts = client.compute([total, *groups])
    pending = sys.modules["distributed"].as_completed(parts)
    del parts
    for part in pending:
        if part.status == "error":
            break
        tick()
    return future.result()
