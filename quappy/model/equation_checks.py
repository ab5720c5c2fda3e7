"""Checks of the rows against the differential equations."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.data.table import Table
from quappy.errors import DataError, Span, listing
from quappy.graph.node import Node
from quappy.language.equation_lowering import START
from quappy.language.leaves import readings
from quappy.language.spec import Spec
from quappy.model.reader import Reader
from quappy.ode.solution import is_state

_TIMES_IN_A_PHASE = 3  # With fewer, labels may follow one another by chance.


def check_times(nodes: Iterable[Node], reader: Reader) -> None:
    """Refuse a row that comes before the start of a state among `nodes`."""
    if (state := next(filter(is_state, nodes), None)) is None:
        return
    time, start = (np.broadcast_to(reader.value(node), reader.table.size) for node in state.args[:2])
    if (is_early := time < start).any():
        row = int(is_early.argmax())
        raise DataError(
            f"{state.args[0].value.name!r} is {time[row]:.15g} in {reader.table.row_name(row)}, "
            f"which is before the equations start, at {start[row]:.15g}.",
            reader.spans.get(START),
            "Start them earlier, or leave the row out.",
        )


def check_series(spec: Spec, table: Table) -> None:
    """A solution holds each column fixed from the start, so one that changes along a series would be misread."""
    dynamics = spec.scope.dynamics
    if dynamics is None:
        return
    roots = [dynamics.start, *dynamics.rates.values(), *dynamics.initial.values()]
    indices = sorted({name for name, reading in readings(roots) if reading == "labels" and name in table})
    series = [table.labels[name].codes for name in indices] or [np.zeros(table.size)]
    outcomes = {name for each in spec.likelihoods for name in each.columns if name not in each.argument_columns}
    outcomes.update(name for each in spec.likelihoods for name in each.names)
    at_start = {spec.scope.spans[START]: dynamics.start, **dynamics.initial}
    for span, node in (dynamics.rates | at_start).items():
        for name, reading in readings([node]):
            if reading == "labels" or name == dynamics.time or name not in table or name in table.scalars:
                continue
            # Without an index, each starting value is a series of its own, as each dose is.
            if indices or span in dynamics.rates or name in outcomes:
                _check_constant(name, table, series, indices, dynamics.time, span)
    started_apart = {name for name, _ in readings(at_start.values())}
    for span, rate in dynamics.rates.items():
        for name, _ in readings([rate]):
            if name in indices and name not in started_apart and dynamics.time in table.numbers:
                _check_not_phases(name, table, dynamics.time, span)


def _check_not_phases(index: str, table: Table, time: str, span: Span) -> None:
    """With beta[phase], each phase would get its own solution from the start, and not go on from the one before."""
    times = pd.Series(table.numbers[time], range(table.size))
    ranges = times.groupby(table.labels[index].codes).agg(["min", "max", "nunique"]).sort_values("min")
    are_in_turn = (ranges["min"].to_numpy()[1:] >= ranges["max"].to_numpy()[:-1]).all()
    if are_in_turn and (ranges["nunique"] >= _TIMES_IN_A_PHASE).sum() > 1:
        raise DataError(
            f"Each label of {index!r} would have its own solution from the start, but they follow one another in time.",
            span,
            f"For the phases of one series, write ifelse({time} < {ranges['min'].iloc[1]:.15g}, b1, b2). "
            f"If they are separate series, give the starting values the index too: x0[{index}].",
        )


def _check_constant(name: str, table: Table, series: list[Array], indices: list[str], time: str, span: Span) -> None:
    values = pd.DataFrame(table.numbers[name] if name in table.numbers else table.matrices[name].values)
    rows = pd.Series(np.arange(table.size)).where(values.notna().all(axis=1))
    first = rows.groupby(series).transform("first").fillna(0).to_numpy(np.intp)
    differs = rows.notna().to_numpy() & (values.to_numpy() != values.to_numpy()[first]).any(axis=1)
    if differs.any():
        row = int(differs.argmax())
        shared = f"share their label of {listing(indices)}" if indices else "belong to one solution"
        raise DataError(
            f"The equations use {name!r}, which differs between {table.row_name(first[row])} and "
            f"{table.row_name(row)} although they {shared}.",
            span,
            f"If it has one value for each series, name the series: mean({name}, by=series). If it changes with time, "
            f"write it as a formula, such as ifelse({time} < 10, 0, 1). An unknown starting value is a parameter.",
        )
