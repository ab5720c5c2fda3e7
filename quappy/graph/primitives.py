"""What each operation of the graph computes, in forms that hold up in the tails."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special


def expit(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def softplus(x: Any) -> Any:
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def log1mexp(x: Any) -> Any:
    """log(1 - exp(-x))."""
    return np.log(-np.expm1(-x))


def times(a: Any, b: Any) -> Any:
    """A product in which a zero `a` absorbs an infinite or undefined `b`, as in 0 log 0."""
    return np.where(a == 0, 0.0, a * b)[()]


def polygamma(x: Any, order: Any) -> Any:
    """The derivatives of lgamma, counted so that order -1 is lgamma itself."""
    if order < 0:
        return special.gammaln(x)
    if order == 0:
        return special.digamma(x)
    return (-1.0) ** (order + 1) * special.gamma(order + 1) * special.zeta(order + 1, x)


def rising(x: Any, count: Any, order: Any) -> Any:
    """polygamma(x + count) - polygamma(x), for a whole `count`. Order -1 is the log of the rising factorial."""
    if np.ndim(x) == 0 and np.size(count) > 200 and np.min(count) >= 0 and np.max(count) < np.size(count):
        # Counts repeat, and special functions are dear.
        return rising(np.atleast_1d(x), np.arange(np.max(count) + 1), order)[count.astype(np.intp)]
    if order < 0:
        # The plain difference cancels to nothing when x is huge, as for a gamma-Poisson that is nearly Poisson.
        return np.where(count == 0, 0.0, special.gammaln(count) - special.betaln(x, count))[()]
    return polygamma(x + count, order) - polygamma(x, order)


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
