"""`quap_function`: the quadratic approximation of a log-density that is written in Python."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quappy.arrays import Array, quietly
from quappy.errors import FitError, ModelError
from quappy.fit.inputs import Options, inputs_of, plain_start
from quappy.posterior.base import Fit, fitted

_NO_PEAK = "Check that the function falls away in every direction, or write the model as text for quap."


@quietly
def quap_function(log_density: Callable[..., Any], start: Mapping[str, Any]) -> Fit:
    """The quadratic approximation of a Python function, by numerical derivatives.

    As with `quap`, the posterior is sampled where a bell curve is no fair sketch.

    Parameters
    ----------
    log_density
        Called with the keys of `start` as keyword arguments. Outside its domain it may return ``-inf`` or NaN.
    start
        A number or an array for each parameter, at which the density is finite.

    Examples
    --------
    >>> fit = qp.quap_function(lambda x: -0.5 * ((x - 3) / 2) ** 2, {"x": 0})
    >>> qp.precis(fit).round(2)
       mean   sd  5.5%  94.5%
    x   3.0  2.0  -0.2    6.2
    """
    start = plain_start(start)
    shapes = {name: np.shape(value) for name, value in start.items()}
    if not callable(log_density) or not shapes or not all(name.isidentifier() for name in shapes):
        raise ModelError(
            "quap_function needs a function, and a start value for each of its arguments.",
            remedy='Write quap_function(log_density, {"mu": 0, "sigma": 1}).',
        )
    function = _OfVector(log_density, shapes)
    inputs, _ = inputs_of(_naming_text(shapes), None, method="prior")
    inputs = replace(inputs, options=Options(start=start), function=function)
    first = np.concatenate([np.ravel(values) for values in start.values()])
    if not np.isfinite(value := function(first)):
        raise FitError(f"The log-density is {value} at the start values.", remedy="Start where it is finite.")
    try:
        return Fit(inputs, fitted(inputs))
    except FitError as error:
        # The text that names the elements is not the user's, so its place and its priors are left out.
        raise FitError(str(error).splitlines()[0], remedy=_NO_PEAK, posterior=error.posterior) from None


@dataclass(frozen=True)
class _OfVector:
    log_density: Callable[..., Any]
    shapes: dict[str, tuple[int, ...]]

    def __call__(self, point: Array) -> float:
        parts = np.split(point.copy(), np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])[:-1])
        arguments = {
            name: part.reshape(shape)[()] for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        try:
            value = self.log_density(**arguments)
        except (ArithmeticError, np.linalg.LinAlgError):
            return -np.inf
        except ValueError as error:
            # This is how the math module says what NumPy says with NaN.
            if "math domain" in str(error) or str(error).startswith("expected a"):
                return -np.inf
            raise
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiu":
            raise ModelError("The log-density must return one number.", remedy="Return the sum over the observations.")
        return float(np.asarray(value).item())


def _naming_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    """A model that only names the elements, numbered from 1, so that they are labelled as any others are."""
    keys = {
        name: [str([i + 1 for i in key]) if key else "" for key in np.ndindex(shape)] for name, shape in shapes.items()
    }
    return "\n".join(f"`{name}`{key} ~ flat()" for name, own in keys.items() for key in own)
