"""The values at which `plot_fit` predicts: one column varied, one split into groups, and the rest held."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.errors import DataError, ModelError, listing, suggest
from quappy.graph.node import leaves, walk
from quappy.language.leaves import Column, Element, Matches
from quappy.plots.outcome import Outcome

_POINTS = 200
_POINTS_FOR_COUNTS = 50  # The ends of an interval of counts are noisy, and more points would only show that.
_FEW_VALUES = 5
_MOST_CODES = 20
_SPLIT_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Varied:
    """The values that a column takes in the plot."""

    values: Array
    places: Array
    """Where each value is drawn."""
    rows: Array
    """Where each fitted row is drawn."""
    is_labelled: bool


@dataclass(frozen=True)
class Held:
    values: dict[str, Any]
    groups: dict[str, str]
    notes: list[str]


def check_predictor(outcome: Outcome, name: Any, role: str) -> None:
    table, own = outcome.model.table, outcome.name
    used = [column for column in outcome.likelihood.argument_columns if column != own]
    if absent := [column for column in used if column not in table]:
        raise DataError(f"plot_fit needs the column {absent[0]!r}.", remedy="Give prior data that has it.")
    choices = [column for column in used if column not in table.scalars and column not in table.matrices]
    if not isinstance(name, str) or name not in choices:
        shown = repr(name) if isinstance(name, str) else f"a {type(name).__name__}"
        otherwise = f"Name one of {listing(choices, 12)}." if choices else "It has none. Use qp.postcheck, or qp.link."
        raise ModelError(
            f"{role} is {shown}, which is not a column that the model of {own!r} predicts from.",
            remedy=suggest(name, choices, otherwise) if isinstance(name, str) else otherwise,
        )


def along(outcome: Outcome, name: str) -> Varied:
    """The whole range of a number, or each value where those between mean nothing."""
    table = outcome.model.table
    if name in table.labels:
        column = table.labels[name]
        used, rows = np.unique(column.codes, return_inverse=True)
        return Varied(np.array(column.levels.labels, object)[used], np.arange(len(used)), rows, is_labelled=True)
    numbers = table.numbers[name]
    if np.isin(numbers, (0, 1)).all() or np.ptp(numbers) == 0 or _is_code(outcome, name):
        values, rows = np.unique(numbers, return_inverse=True)
        return Varied(values, np.arange(len(values)), rows, is_labelled=True)
    points = _POINTS_FOR_COUNTS if outcome.likelihood.family.support.whole else _POINTS
    values = np.linspace(numbers.min(), numbers.max(), points)
    if name in outcome.size_columns:
        values = np.unique(values.round())
    return Varied(values, values, numbers, is_labelled=False)


def split(outcome: Outcome, name: str) -> Varied:
    """Each label, each of a few numbers, or a low, a middle and a high one. A row goes with the nearest."""
    if name in outcome.model.table.labels:
        return along(outcome, name)
    numbers = outcome.model.table.numbers[name]
    if len(values := np.unique(numbers)) > _FEW_VALUES:
        values = np.unique(np.quantile(numbers, _SPLIT_QUANTILES, method="nearest"))
    rows = np.searchsorted((values[1:] + values[:-1]) / 2, numbers)
    return Varied(values, np.arange(len(values)), rows, is_labelled=False)


def hold(outcome: Outcome, varied: list[str], count: int) -> Held:
    """Medians, commonest labels and average groups for the other columns, for `count` rows."""
    table, held = outcome.model.table, Held({}, {}, [])
    # A row of no trials has no proportion, so it is not typical of any.
    rows = np.broadcast_to(outcome.trials() > 0, table.size)
    for name in outcome.likelihood.argument_columns:
        if name in varied:
            continue
        if name in table.scalars:
            held.values[name] = outcome.model.as_given(name)
        elif name in table.matrices:
            matrix = table.matrices[name]
            held.values[name] = pd.DataFrame([np.median(matrix.values, axis=0)] * count, columns=matrix.names)
            held.notes.append(f"{name} at its medians")
        elif _has_average(outcome, name):
            held.groups[name] = "average"
            held.notes.append(f"an average {name}")
        else:
            if name in table.labels:
                column = table.labels[name]
                held.values[name] = column.levels.labels[np.bincount(column.codes).argmax()]
            else:
                # A value that occurs, so that a count stays whole and an indicator stays 0 or 1.
                held.values[name] = np.quantile(table.numbers[name][rows], 0.5, method="lower")
            held.notes.append(setting(name, held.values[name]))
    return held


def setting(name: str, value: Any) -> str:
    return f"{name} = {brief(value)}"


def brief(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:z.0f}" if 1000 <= abs(value) < 1e9 else f"{value:z.3g}"


def _is_code(outcome: Outcome, name: str) -> bool:
    """Whether the model tests the column for equality, as in ``arm == 2``, and it has few enough values to list."""
    tests = (node for node in walk(outcome.likelihood.argument_nodes) if node.op == "equal")
    is_tested = any(side.value == Column(name) for node in tests for side in node.args)
    return is_tested and len(np.unique(outcome.model.table.numbers[name])) <= _MOST_CODES


def _has_average(outcome: Outcome, name: str) -> bool:
    """Whether the column picks only group effects, from a population that is the same for all rows."""
    groups, picked = outcome.posterior.inputs.groups(), set()
    for leaf in leaves(outcome.likelihood.argument_nodes):
        if leaf == Column(name) or (isinstance(leaf, Matches) and leaf.column == name):
            return False
        if isinstance(leaf, Element) and Column(name) in leaf.keys:
            picked.add(leaf.name)
    priors = [prior for prior in outcome.model.spec.priors if picked & set(prior.names)]
    is_pooled = groups is not None and picked <= set(groups.effects)
    return bool(picked) and is_pooled and not any(prior.argument_columns for prior in priors)
