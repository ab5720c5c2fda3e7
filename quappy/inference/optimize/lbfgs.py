"""Steps that reuse an old curvature, for objectives whose Hessian costs many gradients."""

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.linalg.cholesky import Cholesky

_MOST_STEPS = 30
_ROUNDING = 1e-4  # In nats. Close to the mode, rounding in the log-density can hide a gain this small.


def lbfgs(unconstrained: Unconstrained, u: Array, factor: Cholesky, tolerance: float) -> Array:
    """L-BFGS from `factor`'s covariance, until a step is under `tolerance` sds or gains nothing."""
    (value,), (gradient,) = unconstrained.gradient(u[None])
    history: list[tuple[Array, Array]] = []
    for _ in range(_MOST_STEPS):
        step = _direction(gradient, history, factor)
        if not (promised := gradient @ step) > tolerance**2:
            break
        (new_value,), (new_gradient,) = unconstrained.gradient((u + step)[None])
        if not (np.isfinite(new_value) and (new_value > value or promised < _ROUNDING)):
            break
        if step @ (gradient - new_gradient) > 0:
            history.append((step, gradient - new_gradient))
        u, value, gradient = u + step, new_value, new_gradient
    return u


def _direction(gradient: Array, history: list[tuple[Array, Array]], factor: Cholesky) -> Array:
    """Nocedal's two-loop recursion."""
    shares = []
    for step, change in reversed(history):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    direction = factor.solve(gradient)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (step @ change)) * step
    return direction
