"""The floor: Newton's method in plain NumPy, written for one model at a time and with no safeguards."""

import numpy as np
from harness.answers import Answer
from harness.contest import Contestant, Role
from harness.timing import Measurement, measure
from scipy.special import expit
from workloads.regressions import Labelled, Regression

NAME = "NumPy by hand"
BLOCK = 8192
# A Newton step's squared length in sds. After a step of 0.01 sd, the error left is far smaller again.
CONVERGED = 1e-4

Peak = tuple[np.ndarray, np.ndarray]


def linear(columns: np.ndarray, y: np.ndarray, precision: np.ndarray) -> Peak:
    """The coefficients and then sigma, from the cross-products alone."""
    rows, xx, xy, yy = len(y), columns @ columns.T, columns @ y, y @ y
    beta = np.linalg.solve(xx, xy)
    point = np.append(beta, np.sqrt((yy - beta @ xy) / rows))
    curvature = np.empty((len(point), len(point)))
    while True:
        beta, sigma = point[:-1], point[-1]
        score = xy - xx @ beta
        squares = yy - beta @ (xy + score)
        gradient = np.append(score / sigma**2 - precision * beta, squares / sigma**3 - rows / sigma - 1)
        curvature[:-1, :-1] = xx / sigma**2 + np.diag(precision)
        curvature[:-1, -1] = curvature[-1, :-1] = 2 * score / sigma**3
        curvature[-1, -1] = 3 * squares / sigma**4 - rows / sigma**2
        step = np.linalg.solve(curvature, gradient)
        point = point + step
        if step @ gradient < CONVERGED:
            return point, np.linalg.inv(curvature)


def generalised(family: str, columns: np.ndarray, y: np.ndarray, trials: np.ndarray, precision: np.ndarray) -> Peak:
    """Binomial or Poisson, summed over blocks that fit the cache, from the fit of the first rows if they are many."""
    beta, few = np.zeros(len(columns)), len(y) // 16
    if few > 300 * len(columns):
        beta, _ = generalised(family, columns[:, :few], y[:few], trials[:few], precision)
    while True:
        gradient, curvature = -precision * beta, np.diag(precision)
        for start in range(0, len(y), BLOCK):
            rows = slice(start, start + BLOCK)
            x = columns[:, rows]
            if family == "poisson":
                mean = variance = np.exp(beta @ x)
            else:
                p = 1 / (1 + np.exp(-beta @ x))
                mean = trials[rows] * p
                variance = mean * (1 - p)
            weighted = x * np.sqrt(variance)
            gradient += x @ (y[rows] - mean)
            curvature += weighted @ weighted.T
        step = np.linalg.solve(curvature, gradient)
        beta = beta + step
        if step @ gradient < CONVERGED:
            return beta, np.linalg.inv(curvature)


def labelled(g: np.ndarray, x: np.ndarray, y: np.ndarray, precision: float) -> np.ndarray:
    """The intercepts and then the slope. The intercepts' curvature is diagonal, so they are eliminated first."""
    a, b = np.zeros(g.max() + 1), 0.0
    while True:
        p = expit(a[g] + b * x)
        residual, weight = y - p, p * (1 - p)
        a_gradient, b_gradient = np.bincount(g, residual) - precision * a, x @ residual - precision * b
        aa, ab, bb = np.bincount(g, weight) + precision, np.bincount(g, weight * x), (weight * x) @ x + precision
        b_step = (b_gradient - ab @ (a_gradient / aa)) / (bb - ab @ (ab / aa))
        a_step = (a_gradient - ab * b_step) / aa
        a, b = a + a_step, b + b_step
        if a_step @ a_gradient + b_step * b_gradient < CONVERGED:
            return np.append(a, b)


def _measure_regression(model: Regression) -> Measurement:
    columns, y = np.ascontiguousarray(model.design().T), model.y.astype(float)
    precision = np.ones(len(columns)) / model.prior_sd**2
    trials = np.ones(len(y)) if model.trials is None else model.trials

    def fit() -> Peak:
        if model.family == "normal":
            return linear(columns, y, precision)
        return generalised(model.family, columns, y, trials, precision)

    return measure(fit, lambda peak: Answer.of(model.names, *peak))


def _measure_labelled(model: Labelled) -> Measurement:
    g, x, y = (model.data[column].to_numpy() for column in "gxy")
    return measure(lambda: labelled(g, x, y, model.prior_sd**-2), lambda mode: Answer.of(model.names, mode))


REGRESSION = Contestant(NAME, _measure_regression, role=Role.YARDSTICK)
LABELLED = Contestant(NAME, _measure_labelled, "no sds", Role.YARDSTICK)
