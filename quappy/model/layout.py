"""The parameter vector: which position holds which element."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from quappy import limits
from quappy.arrays import Array
from quappy.data.labels import Label, Levels
from quappy.errors import ModelError, Span, listing, suggest
from quappy.language.leaves import Column, Key
from quappy.model.tabulated import offsets_in

_AGAINST_THE_FIRST = "In terms, labels are coded against the first, which has no element."


def element_names(name: str, axes: Sequence[Levels], cells: Array | None = None) -> list[str]:
    if not axes:
        return [name]
    return [f"{name}[{labels}]" for labels in joined_labels(axes, cells)]


def joined_labels(axes: Sequence[Levels], cells: Array | None = None) -> list[str]:
    """Every combination of labels, or those at some flat positions."""
    if cells is None:
        return [",".join(map(str, labels)) for labels in product(*(axis.labels for axis in axes))]
    positions = np.unravel_index(cells, [len(axis) for axis in axes])
    columns = [np.array(axis.labels, object)[own] for axis, own in zip(axes, positions, strict=True)]
    return [",".join(map(str, labels)) for labels in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Parameter:
    name: str
    start: int
    axes: tuple[Levels, ...] = ()
    cells: Array | None = field(default=None, compare=False)
    """If only some combinations of labels have an element, their flat positions, sorted."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes)) if self.cells is None else self.cells.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape) if self.axes else 1

    def locate(self, positions: Sequence[Any]) -> Array:
        """The element at a position along each axis. -1 where one of those is, or there is no such element."""
        offsets = offsets_in(self.axes, self.cells, positions)
        return np.where(offsets < 0, -1, self.start + offsets)

    def positions(self, elements: Array) -> tuple[Array, ...]:
        """The inverse of `locate`."""
        offsets = elements - self.start
        return np.unravel_index(offsets if self.cells is None else self.cells[offsets], [*map(len, self.axes)])

    @property
    def elements(self) -> Array:
        return np.arange(self.start, self.start + self.size)

    def select(self, keys: Sequence[Key]) -> Array:
        """The elements that `keys` can pick, with the parameter's axes. A column can pick any label."""
        if self.cells is not None:
            is_picked = np.ones(self.size, bool)
            for axis, own, key in zip(self.axes, self.positions(self.elements), keys, strict=False):
                is_picked &= isinstance(key, Column) or own == axis.position(key)
            return self.elements[is_picked]
        elements = self.elements.reshape(self.shape)
        for number, key in enumerate(keys):
            if not isinstance(key, Column):
                elements = elements.take([self.axes[number].position(key)], number)
        return elements

    def check_label(self, axis: int, label: Label, span: Span | None) -> None:
        levels = self.axes[axis]
        if levels.position(label) < 0:
            remedy = "An index is a label, not a position."
            if isinstance(label, str):
                remedy = _AGAINST_THE_FIRST if "=" in label else suggest(label, map(str, levels.labels))
            raise ModelError(
                f"{self.name!r} has no element {label!r}. Its labels are {listing(levels.labels)}.", span, remedy
            )


class Layout:
    def __init__(self, axes: Mapping[str, tuple[Levels, ...]], cells: Mapping[str, Array] | None = None) -> None:
        self.cells = cells or {}
        self.parameters: dict[str, Parameter] = {}
        self.size = 0
        for name, own in axes.items():
            self.parameters[name] = parameter = Parameter(name, self.size, own, self.cells.get(name))
            self.size += parameter.size
            if self.size > limits.ELEMENTS:
                raise ModelError(
                    f"With {name!r} the model has {self.size:,} elements, and the limit is {limits.ELEMENTS:,}.",
                    remedy="With a declared size or a fixed label, a two-way index has an element for every pair. "
                    "Index by one column of the pairs that occur.",
                )

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[name]

    @cached_property
    def names(self) -> list[str]:
        return [name for each in self.parameters.values() for name in element_names(each.name, each.axes, each.cells)]

    @property
    def index(self) -> pd.Index:
        """The names, for a table of its own."""
        return (_index_of(tuple(self.names)) if self.size < 1000 else pd.Index(self.names)).view()

    def elements(self, names: Iterable[str]) -> Array:
        return np.concatenate([np.empty(0, np.intp), *(self[name].elements for name in names)])

    def mask(self, names: Iterable[str]) -> Array:
        mask = np.zeros(self.size, bool)
        for name in names:
            mask[self[name].start : self[name].start + self[name].size] = True
        return mask

    def describe(self, elements: Iterable[int]) -> str:
        return listing([self.names[element] for element in elements])


@lru_cache(maxsize=64)
def _index_of(names: tuple[str, ...]) -> pd.Index:
    """Building an index of strings takes a tenth as long as a refit."""
    return pd.Index(names)
