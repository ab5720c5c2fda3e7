"""A field, and the parameter whose prior it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.model.layout import Parameter
from quappy.structures.field import Field
from quappy.transforms.structure_sums import SumToZero


@dataclass(frozen=True, eq=False)
class BoundField:
    """A field runs along its parameter's last axis. Each label of the other axes has a series of its own."""

    parameter: Parameter
    of_series: Callable[[int], Field]
    """The field of so many series."""
    locate: Callable[[Levels], Array]
    """Labels of the last axis to their places in a series, or NaN."""

    @property
    def length(self) -> int:
        return self.parameter.shape[-1]

    @cached_property
    def field(self) -> Field:
        return self.of_series(self.parameter.size // self.length)

    def sums(self) -> list[SumToZero]:
        sums = self.field.sums
        sets = np.split(self.parameter.elements[np.argsort(sums, kind="stable")], np.bincount(sums + 1).cumsum()[:-1])
        return [SumToZero(elements) for elements in sets[1:]]
