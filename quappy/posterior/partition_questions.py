"""Put a question to a posterior on each partition of a Dask DataFrame."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from quappy import limits
from quappy.data.columns import read_labels
from quappy.data.labels import Label, sort_key
from quappy.data.partitions import Partitions, is_partitioned
from quappy.errors import DataError
from quappy.fit.progress import progress
from quappy.partitioned.replica import Replica
from quappy.posterior.base import Posterior, as_posterior
from quappy.predictive.rows import Groups, Rows

_Result = TypeVar("_Result")

EVERY_ELEMENT = limits.ELEMENTS
"""For `Posterior.points_for`, so that all partitions get the same draws whatever their sizes."""

# It is given the posterior, one partition's rows, and that partition's number.
Work = Callable[[Posterior, Rows, int], _Result]


@dataclass(frozen=True)
class PartitionedRows:
    posterior: Posterior
    """Without rows, since it is sent to every worker."""
    partitions: Partitions
    groups: Groups
    fitted: Replica | None
    """How the rows were read, if they are those that were fitted."""

    def reduce(self, work: Work[_Result], combine: Callable[[Sequence[_Result]], _Result]) -> _Result:
        result = self.partitions.reduce(self._on_partition(work), combine)
        if result is None:
            raise DataError("The data has no rows.", remedy="Check the filter or the files that it came from.")
        return result

    def lazily(self, work: Work[pd.DataFrame], columns: Sequence[str]) -> Any:
        return self.partitions.lazily(self._on_partition(work), columns)

    def _on_partition(self, work: Work[_Result]) -> Callable[[pd.DataFrame, int], _Result | None]:
        return partial(_answer, work, self.posterior, self.groups, self.fitted)


def partitioned_rows(
    posterior: Posterior, data: Any, groups: Groups = None, also: Collection[str] = ()
) -> PartitionedRows | None:
    """None if the rows in question are in memory. The columns that the model names are read, and `also` some."""
    inputs = posterior.inputs
    if is_partitioned(data):
        partitions, fitted = Partitions(data, progress), None
    elif data is None and inputs.partitions is not None:
        partitions, fitted = inputs.partitions, Replica.of(inputs.model, drop=inputs.options.missing == "drop")
    else:
        return None
    columns = {*inputs.model.spec.needs.spans(), *also}
    if fitted is not None and (others := columns - {*inputs.model.spec.needs.spans()}):
        raise DataError(f"The model does not use {others.pop()!r}.", remedy="Pass data that has it.")
    return PartitionedRows(posterior.without_rows(), partitions.only(columns), groups, fitted)


def in_label_order(rows: PartitionedRows, column: str, labels: Sequence[Label]) -> list[Label]:
    """As a categorical declares them, or else sorted."""
    fitted = rows.posterior.model.table.labels.get(column) if rows.fitted else None
    declared = (fitted or read_labels(rows.partitions.empty[column])).levels
    return sorted(labels, key=lambda label: (declared.position(label), sort_key(label)))


def refuse_partitions(x: Any, function: str, remedy: str) -> None:
    """For a call that needs the fitted rows, and takes no others."""
    if as_posterior(x, function).inputs.partitions is not None:
        raise DataError(f"{function} needs the fitted rows in memory, and these are a Dask DataFrame.", remedy=remedy)


def _answer(
    work: Work[_Result], posterior: Posterior, groups: Groups, fitted: Replica | None, rows: pd.DataFrame, number: int
) -> _Result | None:
    if fitted is None:
        return work(posterior, Rows(posterior.model, rows, groups), number)
    table, _ = fitted.read(rows)
    return work(posterior, Rows(replace(posterior.model, table=table), None, groups), number) if table.size else None
