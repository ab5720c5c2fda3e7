"""Turn what a user passes to a plot into named sets of draws."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from quappy.analysis.precis import precis
from quappy.analysis.samples import draws_table, extract_samples
from quappy.errors import DataError, QuappyError, listing
from quappy.plots.style import percent
from quappy.posterior.base import Posterior
from quappy.predictive.selection import Pars, names_in_pars, pick, select


@dataclass(frozen=True)
class Chosen:
    """Some quantities of a posterior or of a table. Nothing is drawn until a plot has checked how many there are."""

    origin: Posterior | pd.DataFrame
    names: list[str]
    ends: tuple[str, ...] = ()
    """If the origin is a table of `precis`, transposed, the labels of its interval."""

    def draws(self) -> pd.DataFrame:
        if isinstance(self.origin, Posterior):
            return extract_samples(self.origin, pars=self.names)
        return self.origin[self.names]

    def interval(self, prob: float) -> str:
        """The name of the interval that `summary` gives."""
        if not self.ends:
            return f"{percent(prob)} interval"
        if self.ends[0] == "lower":
            return "HPDI"
        lower, upper = (float(end.removesuffix("%")) for end in self.ends)
        return f"{percent((upper - lower) / 100)} interval"

    def summary(self, prob: float) -> pd.DataFrame:
        """The mean, the lower end and the upper end."""
        if isinstance(self.origin, Posterior):
            return precis(self.origin, prob, pars=self.names).iloc[:, [0, 2, 3]]
        if self.ends:
            return self.origin.loc[["mean", *self.ends], self.names].T
        # As a mapping, because columns of unequal length are padded with gaps that deserve no warning.
        return precis(dict(self.draws().items()), prob).iloc[:, [0, 2, 3]]


def choose(x: Any, function: str, pars: Pars, depth: int | None = None) -> dict[Any, Chosen]:
    """By name where `x` maps names to posteriors or tables, and otherwise one set under the name None.

    A name in `pars` needs to be in only one of them. By default a posterior gives the rows of `precis`.
    """
    is_overlay = isinstance(x, Mapping) and any(isinstance(v, Posterior | pd.DataFrame | Mapping) for v in x.values())
    given = x if is_overlay else {None: x}
    origins = {name: _origin(each, function) for name, each in given.items()}
    wanted = None if pars is None else names_in_pars(pars)
    known = {name: _names(origin, depth, everything=pars is not None) for name, origin in origins.items()}
    if wanted is not None:
        pick([name for names in known.values() for name in names], wanted)
    chosen = {
        name: Chosen(
            origins[name], [names[at] for at in pick(names, wanted, depth, needs_all=False)], _ends(given[name])
        )
        for name, names in known.items()
    }
    if not any(each.names for each in chosen.values()):
        raise QuappyError(f"{function} has nothing to draw.", remedy="Name something in pars=, or leave out depth=.")
    return {name: each for name, each in chosen.items() if each.names}


def check_size(function: str, count: int, most: int, things: str) -> None:
    if count > most:
        raise QuappyError(
            f"{function} draws up to {most} {things}, and this would be {count:,}.",
            remedy='Choose some with pars=, as in pars=["a", "b[1]"].',
        )


def _ends(x: Any) -> tuple[str, ...]:
    """The columns of the interval, if this is a table of `precis`."""
    if not isinstance(x, pd.DataFrame) or "mean" not in x:
        return ()
    ends = tuple(name for name in map(str, x) if re.fullmatch(r"\d+(\.\d+)?(e-\d+)?%|lower|upper", name))
    # A model may have parameters named mean, lower and upper, but its draws are numbered.
    return ends if len(ends) == 2 and (ends[0] not in ("lower", "upper") or x.index.inferred_type == "string") else ()


def _origin(x: Any, function: str) -> Posterior | pd.DataFrame:
    if isinstance(x, Posterior):
        return x
    if isinstance(x, list | tuple) and any(isinstance(each, Posterior) for each in x):
        raise QuappyError(f"{function} cannot take a list of posteriors.", remedy='Name them: {"m1": m1, "m2": m2}.')
    if not (ends := _ends(x)):
        table = draws_table(x, function).rename(columns=str)
    elif function == "plot_coefs":
        table = x[["mean", *ends]].T.rename(columns=str)
    else:
        raise QuappyError(
            f"{function} needs draws, and this is a summary from precis.",
            remedy="Pass the posterior itself, or draw the summary with qp.plot_coefs.",
        )
    if function == "plot_coefs" and not ends and isinstance(x, pd.DataFrame) and x.index.inferred_type == "string":
        raise QuappyError(
            "This table has named rows and no intervals, so it is neither draws nor a summary from precis.",
            remedy='For coeftab, pass the fits: {"m1": m1, "m2": m2}. If the rows are draws, use .reset_index().',
        )
    if table.columns.has_duplicates:
        repeated = list(table.columns[table.columns.duplicated()].unique())
        raise DataError(f"Several columns are named {listing(repeated)}.", remedy="Give each its own name.")
    return table


def _names(origin: Posterior | pd.DataFrame, depth: int | None, everything: bool) -> list[str]:
    if isinstance(origin, Posterior):
        return select(origin.model, None, None if everything else depth, all_derived=everything).names
    return list(origin.columns)
