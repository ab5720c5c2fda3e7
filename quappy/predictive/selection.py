"""Choose elements and derived quantities by name, as `pars=` and `depth=` do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.errors import QuappyError, listing, suggest
from quappy.model.fields import process_leaf
from quappy.model.layout import element_names
from quappy.model.model import Model
from quappy.options import check_count
from quappy.predictive.imputed_quantity import SummedGaps, summed_gaps
from quappy.predictive.quantities import Quantity, derived_quantity

Pars = str | Iterable[str] | None


@dataclass(frozen=True)
class Selection:
    names: list[str]
    positions: Array
    """Into the model's elements, followed by those of all its derived quantities."""
    derived: Mapping[int, Quantity | SummedGaps]
    """Those that are needed, by the position of their first element."""

    def values(self, points: Array) -> Array:
        """Names x draws."""
        values = points[np.minimum(self.positions, points.shape[0] - 1)]
        for start, quantity in self.derived.items():
            own = np.flatnonzero((self.positions >= start) & (self.positions < start + quantity.size))
            values[own] = quantity.values(points)[self.positions[own] - start]
        return values

    @property
    def reads(self) -> int:
        """About how many of the model's elements `values` reads."""
        return len(self.names) + sum(quantity.size for quantity in self.derived.values())

    def only(self, chosen: Array) -> "Selection":
        return Selection([self.names[i] for i in np.flatnonzero(chosen)], self.positions[chosen], self.derived)


def select(model: Model, pars: Pars, depth: int | None = None, *, all_derived: bool = False) -> Selection:
    """By default the elements, and the derived quantities that nothing else uses."""
    names, size = list(model.layout.names), model.layout.size
    places, quantities = [np.arange(size)], {}
    wanted = None if pars is None else _wanted(pars)
    stems = {name.partition("[")[0].strip() for name in wanted or ()}
    # A misspelt name is compared with all the others.
    gaps = summed_gaps(model)
    is_lost = not stems <= {*model.layout.parameters, *model.spec.derived, *gaps}
    for name, is_end in (model.spec.derived | dict.fromkeys(gaps, True)).items():
        quantity = gaps.get(name) or derived_quantity(model, name)
        if name in gaps and name not in stems and not model.has_rows:
            continue
        if (is_end or all_derived) if wanted is None else (name in stems or is_lost):
            quantity.check_size()
            quantities[size] = quantity
            names += element_names(name, quantity.axes, quantity.cells)
            places.append(size + np.arange(quantity.size))
        size += quantity.size
    chosen = pick(names, wanted, depth)
    if wanted is None and not all_derived:
        # The points at which a Gaussian process is held mean nothing to a reader.
        processes = [name for name in model.learned.fields if process_leaf(model.spec, name)]
        chosen = chosen[~np.isin(chosen, model.layout.elements(processes))] if processes else chosen
    positions = np.concatenate(places)[chosen]
    derived = {at: each for at, each in quantities.items() if ((positions >= at) & (positions < at + each.size)).any()}
    return Selection([names[at] for at in chosen], positions, derived)


def pick(names: Sequence[str], pars: Pars, depth: int | None = None) -> Array:
    """The positions that `pars` names, in its order. A vector's name picks all its elements."""
    chosen: Sequence[int] = range(len(names))
    if pars is not None:
        places: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            for key in {_plain(name), _plain(name.partition("[")[0])}:
                places.setdefault(key, []).append(position)
        wanted = _wanted(pars)
        for name in wanted:
            if _plain(name) not in places:
                whole = list(dict.fromkeys(each.partition("[")[0] for each in names))
                remedy = suggest(name, [*whole, *names[:2000]], f"The names are {listing(whole, 12)}.")
                raise QuappyError(f"pars names {name!r}, which is no parameter or derived quantity.", remedy=remedy)
        exact = {name: position for position, name in enumerate(names) if "[" in name}
        chosen = list(
            dict.fromkeys(at for name in wanted for at in ([exact[name]] if name in exact else places[_plain(name)]))
        )
    if depth is not None and check_count("depth", depth) == 1:
        chosen = [position for position in chosen if not names[position].endswith("]")]
    return np.array(chosen, np.intp)


def _wanted(pars: Pars) -> list[str]:
    return [str(each) for each in pars] if isinstance(pars, Iterable) and not isinstance(pars, str) else [str(pars)]


def _plain(name: str) -> str:
    """An element may be named as in model text: a["x", 2] is a[x,2]."""
    return name.replace('"', "").replace("'", "").replace(", ", ",").strip()
