"""Checks of the plain arguments that many public functions share."""

import math
import numbers
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from quappy import limits
from quappy.arrays import Array, Seed
from quappy.errors import DataError, QuappyError, listing, suggest

_DEFAULT_SEED = 20_200_316
_NOT_NUMBERS = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)


def brief(value: Any) -> str:
    """A wrong argument, for a message: its repr if that is short, and otherwise its type."""
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else f"a {type(value).__name__}"


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        remedy = suggest(str(value), choices, f"The choices are {listing(list(choices))}.")
        raise QuappyError(f"{name} cannot be {brief(value)}.", remedy=remedy)


def check_count(name: str, value: Any, fewest: int = 1) -> int:
    """A whole number, which may be written as R users do: 1e4."""
    number: Any = value if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
    if not fewest <= number < math.inf or number % 1:
        raise QuappyError(f"{name} must be a whole number, {fewest} or more, not {brief(value)}.")
    return int(number)


def tails_of(prob: Any) -> tuple[float, float]:
    """The probabilities at the two ends of a central interval."""
    if not isinstance(prob, numbers.Real) or not 0 < float(prob) < 1:
        raise QuappyError(
            f"prob must be one number between 0 and 1, not {brief(prob)}.", remedy="For 89%, write prob=0.89."
        )
    return (1 - float(prob)) / 2, (1 + float(prob)) / 2


def check_output(draws: int, width: int, remedy: str) -> None:
    if draws * width > limits.OUTPUT_CELLS:
        raise QuappyError(
            f"This needs {draws:,} x {width:,} numbers, and the limit is {limits.OUTPUT_CELLS:,}.", remedy=remedy
        )


def check_seed(seed: Any) -> None:
    if not (
        seed is None or isinstance(seed, np.random.Generator) or (isinstance(seed, numbers.Integral) and int(seed) >= 0)
    ):
        raise QuappyError(f"seed must be a whole number, 0 or more, or a NumPy Generator, not {brief(seed)}.")


def generator(seed: Seed, stream: int = 0) -> np.random.Generator:
    """One int gives independent streams, so that outcome noise never disturbs the parameter draws."""
    check_seed(seed)
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng([_DEFAULT_SEED if seed is None else int(seed), stream])


def plain_seed(seed: Seed) -> int | None:
    """One that can be saved, used twice, or sent to workers. A generator is asked once for a number."""
    check_seed(seed)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**53))
    return None if seed is None else int(seed)


def as_numbers(x: Any, function: str) -> Array:
    """Floats, with NaN for what is missing. NumPy would cast dates, text and complex numbers, but they are refused."""
    try:
        values = x.to_numpy() if isinstance(x, pd.Series | pd.DataFrame | pd.Index) else np.asarray(x)
        if values.dtype.kind == "O" and not any(isinstance(each, _NOT_NUMBERS) for each in values.flat):
            values = np.where(pd.isna(values), np.nan, values).astype(float)
        is_numeric = values.dtype.kind in "fiub"
    except (TypeError, ValueError, OverflowError):
        is_numeric = False
    if not is_numeric:
        raise DataError(f"{function} needs numbers, in an array, a Series or a DataFrame.")
    if not values.size:
        raise DataError(f"{function} was given no values.")
    values = values.astype(float, copy=False)
    return np.where(np.ma.getmask(x), np.nan, values) if isinstance(x, np.ma.MaskedArray) else values


def require_extra(function: str, *modules: str, extra: str) -> None:
    if absent := [module for module in modules if find_spec(module) is None]:
        raise QuappyError(
            f"{function} needs {listing(absent)}, from the extra quappy[{extra}].",
            remedy=f'In a clone of quappy, run: pip install ".[{extra}]"',
        )
