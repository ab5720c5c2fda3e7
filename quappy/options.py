"""Checks of the plain arguments that many public functions share."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from quappy import limits
from quappy.arrays import Seed
from quappy.errors import QuappyError, listing, suggest

_DEFAULT_SEED = 20_200_316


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


def generator(seed: Seed, stream: int = 0) -> np.random.Generator:
    """One int gives independent streams, so that outcome noise never disturbs the parameter draws."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is not None and (not isinstance(seed, numbers.Integral) or seed < 0):
        raise QuappyError(f"seed must be a whole number, 0 or more, or a NumPy Generator, not {brief(seed)}.")
    return np.random.default_rng([_DEFAULT_SEED if seed is None else int(seed), stream])
