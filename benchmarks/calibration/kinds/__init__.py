"""The kinds of model. Each public function of a module here is one: it takes a generator and returns a `Simulation`.

A kind draws every parameter from the prior that its text states, in plain NumPy, and never calls quappy.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.calibration.simulation import Simulation

Kind = Callable[[np.random.Generator], Simulation]


@cache
def all_kinds() -> dict[str, Kind]:
    """By "module.function"."""
    kinds = {}
    for area in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{area.name}")
        for name, member in vars(module).items():
            if inspect.isfunction(member) and member.__module__ == module.__name__ and not name.startswith("_"):
                kinds[f"{area.name}.{name}"] = member
    return kinds
