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

_MOST_SUGGESTED = 2000  # Comparing a misspelt name with more would delay its error.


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
    wanted = None if pars is None else names_in_pars(pars)
    stems = {name.partition("[")[0].strip() for name in wanted or ()}
    gaps = summed_gaps(model)
    # A misspelt name is compared with all the others.
    is_lost = not stems <= {*model.layout.parameters, *model.spec.derived, *gaps}

    def is_listed(name: str, has_axes: bool, is_default: bool) -> bool:
        """A long vector takes a while to name, so only those that may be picked are."""
        if wanted is not None:
            return name in stems or is_lost
        return (is_default or all_derived) and not (has_axes and depth == 1)

    names: list[str] = []
    places = [np.empty(0, np.intp)]
    for name, parameter in model.layout.parameters.items():
        # The points at which a Gaussian process is held mean nothing to a reader.
        is_process = name in model.learned.fields and process_leaf(model.spec, name) is not None
        if is_listed(name, bool(parameter.axes), not is_process):
            names += element_names(name, parameter.axes, parameter.cells)
            places.append(parameter.elements)
    size, quantities = model.layout.size, {}
    for name, is_end in (model.spec.derived | dict.fromkeys(gaps, True)).items():
        quantity = gaps.get(name) or derived_quantity(model, name)
        if name in gaps and name not in stems and not model.has_rows:
            continue
        if is_listed(name, bool(quantity.axes), is_end):
            quantity.check_size()
            quantities[size] = quantity
            names += element_names(name, quantity.axes, quantity.cells)
            places.append(size + np.arange(quantity.size))
        size += quantity.size
    chosen = pick(names, wanted, depth)
    positions = np.concatenate(places)[chosen]
    derived = {at: each for at, each in quantities.items() if ((positions >= at) & (positions < at + each.size)).any()}
    return Selection([names[at] for at in chosen], positions, derived)


def pick(names: Sequence[str], pars: Pars, depth: int | None = None, *, needs_all: bool = True) -> Array:
    """The positions that `pars` names, in its order. A vector's name picks all its elements."""
    chosen: Sequence[int] = range(len(names))
    if pars is not None:
        places: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            for key in {_plain(name), _plain(name.partition("[")[0])}:
                places.setdefault(key, []).append(position)
        exact = {name: [position] for position, name in enumerate(names) if "[" in name}
        found = {name: exact.get(name) or places.get(_plain(name), []) for name in names_in_pars(pars)}
        if needs_all and (lost := [name for name, own in found.items() if not own]):
            whole = list(dict.fromkeys(each.partition("[")[0] for each in names))
            remedy = suggest(lost[0], [*whole, *names[:_MOST_SUGGESTED]], f"The names are {listing(whole, 12)}.")
            raise QuappyError(f"pars names {lost[0]!r}, which is no parameter or derived quantity.", remedy=remedy)
        chosen = list(dict.fromkeys(position for own in found.values() for position in own))
    if depth is not None and check_count("depth", depth) == 1:
        chosen = [position for position in chosen if not names[position].endswith("]")]
    return np.array(chosen, np.intp)


def names_in_pars(pars: Pars) -> list[str]:
    return [str(each) for each in pars] if isinstance(pars, Iterable) and not isinstance(pars, str) else [str(pars)]


def _plain(name: str) -> str:
    """An element may be named as in model text: a["x", 2] is a[x,2]."""
    return name.replace('"', "").replace("'", "").replace(", ", ",").strip()
