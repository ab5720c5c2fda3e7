"""The rows that decide whether a draw is allowed. Mostly that is all of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quappy.arrays import Array
from quappy.graph.node import Node, variable, walk
from quappy.language.domains import positive_parameters, with_risks
from quappy.language.leaves import Element, readings
from quappy.language.spec import Density, Spec, flatten
from quappy.model.reader import Reader
from quappy.model.summed_gaps import rewritten
from quappy.ode.solution import is_state


def deciding_rows(density: Density, reader: Reader, spec: Spec) -> Reader:
    """If the only risk is that equations have no solution, one that reaches its last time has passed the others."""
    states = [*filter(is_state, walk(density.argument_nodes))]
    if not states or _has_other_risks(density, states, spec):
        return reader
    if not {name for state in states for name, _ in readings(state.args)}.isdisjoint(reader.table.matrices):
        return reader
    rows = np.unique(np.concatenate([_last_rows(state, reader) for state in states]))
    return Reader(reader.learned, reader.table.take(rows), reader.spans)


def _has_other_risks(density: Density, states: list[Node], spec: Spec) -> bool:
    solved = rewritten(density, {state: variable(Element(f"\0{number}")) for number, state in enumerate(states)})
    judged = with_risks(replace(solved, walls=(), risks=()), positive_parameters(spec.priors, spec.uses))
    # To the model's own analysis, a bare parameter is held in its domain by a bound. A state is not.
    bounded = [
        value for value, each in zip(density.arguments, density.family.arguments, strict=True) if each.domain.is_bounded
    ]
    return bool(judged.risks) or any(node in states for node in flatten(bounded))


def _last_rows(state: Node, reader: Reader) -> Array:
    """One for each solution: rows share one if they agree in all that its start and its rates read."""
    table, (time, *settings) = reader.table, state.args
    columns = [
        table.labels[name].codes if name in table.labels else table.numbers[name] for name, _ in readings(settings)
    ]
    keys = [np.broadcast_to(column, table.size) for column in (0, *columns)]
    return pd.Series(np.broadcast_to(reader.value(time), table.size)).groupby(keys).idxmax().to_numpy()
