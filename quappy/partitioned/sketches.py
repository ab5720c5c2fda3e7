"""Summaries of a column that can be taken in parts and then merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.labels import Labelled, sorted_levels

_QUANTILES = 2048  # Each merger moves a quantile's rank by under 1/2,000 of the rows.


@dataclass(frozen=True)
class Moments:
    table: pd.DataFrame
    """A row for each combination of labels. Its squares are about its own mean, which keeps a timestamp's digits."""

    @classmethod
    def of(cls, values: Array, by: Sequence[Labelled] = ()) -> "Moments":
        if not by:
            mean = values.mean()
            row = [len(values), mean, np.square(values - mean).sum(), values.min(), values.max()]
            return cls(pd.DataFrame([row], columns=["count", "mean", "squares", "min", "max"]))
        table = pd.Series(values).groupby([column.codes for column in by]).agg(["count", "mean", "var", "min", "max"])
        table["squares"] = table.pop("var").fillna(0) * (table["count"] - 1)
        codes = [table.index.get_level_values(axis) for axis in range(len(by))]
        labels = [np.array(column.levels.labels, object)[own] for column, own in zip(by, codes, strict=True)]
        return cls(table.set_axis(pd.MultiIndex.from_arrays(labels)))

    @classmethod
    def merged(cls, parts: Sequence["Moments"]) -> "Moments":
        stacked = pd.concat([part.table for part in parts])
        group, labels = stacked.index.factorize()
        counts, means = stacked["count"].to_numpy(), stacked["mean"].to_numpy()
        table = stacked.groupby(group).agg({"count": "sum", "mean": "first", "min": "min", "max": "max"})
        offsets = means - table["mean"].to_numpy()[group]
        shift = np.bincount(group, counts * offsets) / table["count"].to_numpy()
        table["mean"] += shift
        table["squares"] = np.bincount(group, stacked["squares"] + counts * np.square(offsets - shift[group]))
        return cls(table.set_axis(labels))

    def statistic(self, kind: str) -> Array:
        table = self.table
        if kind == "sd":
            return np.sqrt(table["squares"] / (table["count"] - 1)).to_numpy()
        return (table["mean"] * table["count"] if kind == "sum" else table[kind]).to_numpy()

    def tabulated(self, kind: str) -> dict[str, Any]:
        """The fields of a `Tabulated`."""
        columns = [self.table.index.get_level_values(axis).tolist() for axis in range(self.table.index.nlevels)]
        axes = [sorted_levels(labels) for labels in columns]
        positions = [[axis.position(label) for label in labels] for axis, labels in zip(axes, columns, strict=True)]
        cells = np.ravel_multi_index(positions, [len(axis) for axis in axes])
        order = cells.argsort()
        return {"axes": axes, "values": self.statistic(kind)[order], "cells": cells[order]}


@dataclass(frozen=True)
class Quantiles:
    """Sorted values that stand for `count` rows: all of them if they are few, or else evenly spaced quantiles."""

    count: int
    values: Array

    @classmethod
    def of(cls, values: Array) -> "Quantiles":
        ranks = np.linspace(0, len(values) - 1, min(len(values), _QUANTILES))
        return cls(len(values), np.sort(values)[np.rint(ranks).astype(np.intp)])

    @classmethod
    def merged(cls, parts: Sequence["Quantiles"]) -> "Quantiles":
        count = sum(part.count for part in parts)
        values = np.concatenate([part.values for part in parts])
        weights = np.concatenate([np.full(len(part.values), part.count / len(part.values)) for part in parts])
        order = values.argsort()
        ranks = np.linspace(0.5, count - 0.5, min(count, _QUANTILES))
        return cls(count, values[order[weights[order].cumsum().searchsorted(ranks)]])
