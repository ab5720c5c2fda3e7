"""What each operation of the graph computes, in forms that hold up in the tails."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from quappy.graph.gamma_functions import polygamma, rising
from quappy.graph.incomplete import log_tail, tail_table

INVERSE_LINKS = ("exp", "expit", "ndtr", "inv_cloglog")
"""The operations that take a linear model to a rate or a probability."""


def expit(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def softplus(x: Any) -> Any:
    return softplus_from(x, lesser_odds(x))


def lesser_odds(x: Any) -> Any:
    """The odds of the less likely side of a logit."""
    return np.exp(-np.abs(x))


def softplus_from(x: Any, odds: Any) -> Any:
    return np.maximum(x, 0.0) + np.log1p(odds)


def log1mexp(x: Any) -> Any:
    """log(1 - exp(-x))."""
    return np.log(-np.expm1(-x))


def times(a: Any, b: Any) -> Any:
    """A product in which a zero `a` absorbs an infinite or undefined `b`, as in 0 log 0."""
    product = a * b
    return np.where(a == 0, 0.0, product)[()] if np.isnan(product).any() else product


def snap(x: Any) -> Any:
    """Round what is whole but for floating-point error, as 0.07 * 100 is."""
    whole = np.rint(x)
    return np.where(np.abs(x - whole) <= 1e-12 * np.abs(whole), whole, x)[()]


def where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition != 0, yes, no)[()]


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: test(*operands) * np.float64(1)


PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: reduce(operator.add, terms),
    "negative": operator.neg,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": np.power,
    "times": times,
    "exp": np.exp,
    "hazard": lambda x: np.exp(np.clip(x, -300, 300)),  # Never 0 or infinite, so a row with no share in it stays 0.
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "snap": snap,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan": np.arctan,
    "acot": lambda x: np.arctan2(1.0, x),  # pi/2 - atan(x), which does not cancel.
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "atanh": np.arctanh,
    "expit": expit,
    "softplus": softplus,
    "log1mexp": log1mexp,
    "logaddexp": np.logaddexp,
    "ndtr": special.ndtr,
    "log_ndtr": special.log_ndtr,
    "inverse_mills": lambda x: math.sqrt(2 / math.pi) / special.erfcx(-math.sqrt(0.5) * x),  # The slope of log_ndtr.
    "inv_cloglog": lambda x: -np.expm1(-np.exp(x)),
    "polygamma": polygamma,
    "rising": rising,
    "tail": log_tail,
    "tail_table": tail_table,
    "tail_cumulant": lambda i, j, table, *_: table[int(i), int(j)],
    "maximum": np.maximum,
    "peak": lambda *terms: reduce(np.maximum, terms),
    "where": where,
    "wall": lambda slack: np.where(slack >= 0, 0.0, -np.inf)[()],
    "less": _as_number(np.less),
    "less_equal": _as_number(np.less_equal),
    "equal": _as_number(np.equal),
    "both": _as_number(np.logical_and),
    "either": _as_number(np.logical_or),
}
