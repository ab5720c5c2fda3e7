"""Numerical derivatives, to check the symbolic ones against."""

import numpy as np

from quappy.graph.codegen import generate
from quappy.graph.derivative import gradients
from quappy.graph.node import ZERO


def compiled(node, variables, known=None):
    """The generated function of the variables' values. `known` maps each given leaf to its value."""
    known = known or {}
    program = generate([node], list(known), variables)

    def function(*point):
        with np.errstate(all="ignore"):
            return program(*map(np.float64, known.values()))(*map(np.float64, point))[0]

    return function


def slope(function, point, axis, step):
    """A five-point derivative, and a bound on its error from rounding and from the size of the step."""

    def at(steps):
        return function(*(value + steps * step * (k == axis) for k, value in enumerate(point)))

    def five_point(width):
        return (8 * (at(width) - at(-width)) - (at(2 * width) - at(-2 * width))) / (12 * width * step)

    fine, coarse = five_point(1), five_point(2)
    return fine, abs(fine - coarse) + 1e-14 * abs(at(0)) / step


def assert_derivatives(node, variables, points, *, known=None, order=2, steps=None, noise=0.0):
    """Each derivative up to `order` is the slope of the one before it, to seven digits.

    `steps` maps a point to a step for each axis. `noise` is the rounding error of terms that cancel in the values.
    """
    if not order:
        return
    function, (derivatives,) = compiled(node, variables, known), gradients([node])
    for axis, variable in enumerate(variables):
        derivative = derivatives.get(variable, ZERO)
        symbolic = compiled(derivative, variables, known)
        for point in points:
            step = steps(point)[axis] if steps else 1e-4 * (abs(point[axis]) or 1)
            expected, error = slope(function, point, axis, step)
            actual, tolerance = symbolic(*point), 1e-7 * abs(expected) + error + noise / step
            assert abs(actual - expected) <= tolerance, f"slope in {variable.value} at {point}: {actual} != {expected}"
        assert_derivatives(derivative, variables, points, known=known, order=order - 1, steps=steps, noise=noise)


def nested(function, values):
    """Apply a function to each number of a list whose items are numbers or tuples."""
    return [tuple(map(function, value)) if isinstance(value, tuple) else function(value) for value in values]
