"""``v[school, room]``: where most pairs of labels have no row, only those that have one get an element."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.table import Table
from quappy.language.leaves import Column, Element, Key, parameters_in
from quappy.language.spec import Density, Spec

_PREFIX = "cells:"
_FEW_UNUSED = 200  # So few cost no time that shows, and a full table of effects is the easier to read.
_MOST_CELLS = 2**62  # A flat position must fit in an integer.


def cell_facts(spec: Spec, table: Table) -> dict[str, Array]:
    facts: dict[str, Array] = {}
    for prior in spec.priors:
        if len(prior.keys) > 1 and _is_plain(prior, spec) and (cells := _occupied(prior.keys, table)) is not None:
            facts |= {_PREFIX + name: cells for name in prior.names}
    return facts


def cells_in(facts: Mapping[str, Any]) -> dict[str, Array]:
    return {key.removeprefix(_PREFIX): cells for key, cells in facts.items() if key.startswith(_PREFIX)}


def _is_plain(prior: Density, spec: Spec) -> bool:
    """Whether an element without a row is independent of all others, and nothing names it."""
    if prior.family.shape not in ("scalar", "vector") or prior.is_along_last_axis:
        return False
    shape = spec.shapes[prior.names[0]]
    columns = [[key.name] if isinstance(key, Column) else [] for key in prior.keys]
    if shape.is_whole or columns != [axis.columns for axis in shape.axes]:
        return False
    if any(axis.literals or axis.sizes or axis.like for axis in shape.axes):
        return False
    nodes = [node for density in (*spec.likelihoods, *spec.priors) for node in density.argument_nodes]
    uses = [leaf for leaf in parameters_in(nodes) if leaf.name in prior.names]
    return all(isinstance(leaf, Element) and leaf.keys == prior.keys for leaf in uses) and not any(
        name in other.parents for other in spec.priors for name in prior.names
    )


def _occupied(keys: tuple[Key, ...], table: Table) -> Array | None:
    columns = [table.labels[key.name] for key in keys if isinstance(key, Column) and key.name in table.labels]
    shape = [len(column.levels) for column in columns]
    if len(columns) < len(keys) or not _FEW_UNUSED < math.prod(shape) < _MOST_CELLS:
        return None
    codes = np.array([column.codes for column in columns])
    cells = np.unique(np.ravel_multi_index(tuple(codes[:, (codes >= 0).all(axis=0)]), shape))
    return cells if math.prod(shape) - len(cells) > max(len(cells), _FEW_UNUSED) else None
