"""SciPy's least squares on the decay curve, given an analytic Jacobian and a start. It gives a covariance."""

from functools import partial
from typing import Any

import numpy as np
from harness.answers import Answer
from harness.contest import Contestant
from harness.timing import Measurement, measure
from workloads.models import Model

NAMES, START = ["base", "height", "rate"], [1.0, 1.0, 1.0]
# The default tolerances ask for far more digits than the data has.
SETTINGS = {
    "curve_fit, lm": {"method": "lm", "ftol": 1e-6, "col_deriv": True},
    "least_squares, trf": {"method": "trf", "ftol": 1e-6},
}


def _curve(t: np.ndarray, base: float, height: float, rate: float) -> np.ndarray:
    return base + height * np.exp(-rate * t)


def _derivatives(t: np.ndarray, base: float, height: float, rate: float) -> np.ndarray:
    decayed = np.exp(-rate * t)
    return np.array([np.ones_like(t), decayed, -height * t * decayed])


def _measure(options: dict[str, Any], model: Model) -> Measurement:
    from scipy.optimize import curve_fit

    t, y = model.data["t"].to_numpy(), model.data["y"].to_numpy()
    jacobian = _derivatives if "col_deriv" in options else lambda *point: _derivatives(*point).T
    fit = partial(curve_fit, _curve, t, y, START, jac=jacobian, check_finite=False, **options)
    return measure(fit, lambda peak: Answer.of(NAMES, *peak))


CURVE_FITS = [Contestant("SciPy", partial(_measure, options), setting) for setting, options in SETTINGS.items()]
