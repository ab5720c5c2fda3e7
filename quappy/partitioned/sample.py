"""A sample of the rows that the model can be bound to as if it were the whole table.

Besides rows drawn at random, it has *witnesses*: a row for every label, and for every other thing that binding would
learn or object to. They are found in each partition, and again among the witnesses whenever samples are joined.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from quappy import limits
from quappy.arrays import Array
from quappy.errors import DataError, listing
from quappy.graph.node import leaves
from quappy.language.leaves import Column, Element, Lookup, readings
from quappy.language.spec import Spec
from quappy.model.reader import Reader

# No column of the user's can have these names.
WEIGHT, PARTITION, _PATTERN = "\nweight", "\npartition", "\nconditions"

FEWEST_ROWS = 20_000
_SHARE = 1 / 64
_MOST_CELLS = 2**23  # Its mode is then near enough for two or three Newton steps, even on a billion rows.
_FEWEST_FROM_EACH = 4


class Witness(NamedTuple):
    """A row is wanted for each combination of `keys`, and a second if that has other `values`."""

    keys: tuple[str, ...]
    values: tuple[str, ...] = ()


class Plan(NamedTuple):
    """What each partition is to give."""

    fewest: int
    most: int
    witnesses: list[Witness]


def plan_of(spec: Spec, columns: Sequence[str], partitions: int) -> Plan:
    pattern = [_PATTERN] if any(each.condition is not None for each in spec.likelihoods) else []
    found = [Witness(tuple(pattern))]
    for keys, values in _constant_within(spec):
        own = [name for name in dict.fromkeys(keys) if name in columns]
        others = [name for name in dict.fromkeys(values) if name in columns and name not in own]
        found.append(Witness((*own, *pattern), tuple(others)))
    most = max(_MOST_CELLS // max(len(columns), 1) // partitions, _FEWEST_FROM_EACH)
    fewest = min(max(FEWEST_ROWS // partitions, _FEWEST_FROM_EACH), most)
    return Plan(fewest, most, [each for each in dict.fromkeys(found) if each.keys or each.values])


def _constant_within(spec: Spec) -> Iterator[tuple[list[str], list[str]]]:
    """Columns of labels that are used together, and the columns that must not vary within their combinations."""
    for name in spec.needs.labels:
        yield [name], []
    for leaf in leaves(node for each in spec.likelihoods for node in each.nodes):
        if isinstance(leaf, Element | Lookup):
            yield [key.name for key in leaf.keys if isinstance(key, Column)], []
    for prior in spec.priors:
        yield [key.name for key in prior.keys if isinstance(key, Column)], prior.argument_columns
    if (dynamics := spec.scope.dynamics) is not None:
        read = list(readings([dynamics.start, *dynamics.rates.values(), *dynamics.initial.values()]))
        indices = [name for name, reading in read if reading == "labels"]
        for name, _ in read:
            yield indices, [] if name == dynamics.time else [name]


def sample_of(rows: pd.DataFrame, number: int, plan: Plan, spec: Spec, reader: Reader) -> pd.DataFrame:
    """From partition `number`. Each drawn row has the weight of those that it stands for, and other witnesses 0."""
    size = min(max(plan.fewest, int(_SHARE * len(rows))), plan.most, len(rows))
    drawn = np.random.default_rng(number).choice(len(rows), size, replace=False, shuffle=False)
    is_drawn = np.zeros(len(rows), bool)
    is_drawn[drawn] = True
    conditions = [each.condition for each in spec.likelihoods if each.condition is not None]
    if conditions:
        holds = pd.DataFrame({k: reader.value(each) != 0 for k, each in enumerate(conditions)}, range(len(rows)))
        rows = rows.assign(**{_PATTERN: pd.util.hash_pandas_object(holds, index=False).to_numpy()})
    kept = np.flatnonzero(is_drawn | _is_witness(rows, plan.witnesses))
    return rows.take(kept).assign(**{WEIGHT: np.where(is_drawn[kept], len(rows) / size, 0.0), PARTITION: number})


def witnesses_in(witnesses: Sequence[Witness], rows: pd.DataFrame, _: int) -> pd.DataFrame:
    return rows[_is_witness(rows, witnesses)].assign(**{WEIGHT: 0.0})


def joined(witnesses: Sequence[Witness], samples: Sequence[pd.DataFrame]) -> pd.DataFrame:
    from dask.dataframe.dispatch import concat

    rows = concat(list(samples))  # Unlike pandas', it unites the categories of categoricals.
    return rows[(rows[WEIGHT].to_numpy() > 0) | _is_witness(rows, witnesses)]


def _is_witness(rows: pd.DataFrame, witnesses: Sequence[Witness]) -> Array:
    is_witness = np.zeros(len(rows), bool)
    for keys, values in witnesses:
        first = np.flatnonzero(~rows.duplicated([*keys, *values]).to_numpy())
        if values:
            distinct = rows.take(first).reset_index(drop=True)
            grouped = distinct.groupby(list(keys) or np.zeros(len(first)), dropna=False, observed=True, sort=False)
            first = first[grouped.cumcount().to_numpy() < 2]
        if len(first) > limits.ELEMENTS:
            raise DataError(
                f"{listing([name for name in keys if name != _PATTERN])} has over {limits.ELEMENTS:,} labels.",
                remedy="Merge the rare ones.",
            )
        is_witness[first] = True
    return is_witness
