"""Turn what a user passes to a plot into named sets of draws."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from quappy.analysis.precis import precis
from quappy.analysis.samples import draws_table, extract_samples
from quappy.errors import DataError, QuappyError, listing
from quappy.posterior.base import Posterior
from quappy.posterior.selection import Pars, pick, select


@dataclass(frozen=True)
class Chosen:
    """Some quantities of a posterior or of a table. Nothing is drawn until a plot has checked how many there are."""

    origin: Posterior | pd.DataFrame
    names: list[str]

    def draws(self) -> pd.DataFrame:
        if isinstance(self.origin, Posterior):
            return extract_samples(self.origin, pars=self.names)
        return self.origin[self.names]

    def summary(self, prob: float) -> pd.DataFrame:
        if isinstance(self.origin, Posterior):
            return precis(self.origin, prob, pars=self.names).iloc[:, :4]
        # As a mapping, because columns of unequal length are padded with gaps that deserve no warning.
        return precis(dict(self.draws().items()), prob)


def choose(x: Any, function: str, pars: Pars, depth: int | None = None) -> dict[Any, Chosen]:
    """By name where `x` maps names to posteriors or tables, and otherwise one set under the name None.

    A name in `pars` needs to be in only one of them. By default a posterior gives the rows of `precis`.
    """
    is_overlay = isinstance(x, Mapping) and any(isinstance(v, Posterior | pd.DataFrame | Mapping) for v in x.values())
    origins = {name: _origin(each, function) for name, each in (x if is_overlay else {None: x}).items()}
    known = {name: _names(origin, everything=pars is not None) for name, origin in origins.items()}
    wanted = (
        None if pars is None else list(pars) if isinstance(pars, Iterable) and not isinstance(pars, str) else [pars]
    )
    if wanted is not None:
        pick([name for names in known.values() for name in names], wanted)
    chosen = {name: Chosen(origins[name], _among(names, wanted, depth)) for name, names in known.items()}
    if not any(each.names for each in chosen.values()):
        raise QuappyError(f"{function} has nothing to draw.", remedy="Name something in pars=, or leave out depth=.")
    return {name: each for name, each in chosen.items() if each.names}


def check_size(function: str, count: int, most: int, things: str) -> None:
    if count > most:
        raise QuappyError(
            f"{function} draws up to {most} {things}, and this would be {count:,}.",
            remedy='Choose some with pars=, as in pars=["a", "b[1]"].',
        )


def _origin(x: Any, function: str) -> Posterior | pd.DataFrame:
    if isinstance(x, Posterior):
        return x
    if isinstance(x, list | tuple) and any(isinstance(each, Posterior) for each in x):
        raise QuappyError(f"{function} cannot take a list of posteriors.", remedy='Name them: {"m1": m1, "m2": m2}.')
    table = draws_table(x, function).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = list(table.columns[table.columns.duplicated()].unique())
        raise DataError(f"Several columns are named {listing(repeated)}.", remedy="Give each its own name.")
    return table


def _names(origin: Posterior | pd.DataFrame, everything: bool) -> list[str]:
    if isinstance(origin, Posterior):
        return select(origin.model, None, all_derived=everything).names
    return list(origin.columns)


def _among(names: list[str], wanted: list[str] | None, depth: int | None) -> list[str]:
    if wanted is None:
        return [names[at] for at in pick(names, None, depth)]
    positions: list[int] = []
    for name in wanted:
        with suppress(QuappyError):
            positions.extend(pick(names, name))
    return _among([names[at] for at in dict.fromkeys(positions)], None, depth)
