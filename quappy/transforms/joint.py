"""Unconstrained coordinates for elements that constrain each other: orderings and correlation matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, combinations
from typing import Any, Literal

import numpy as np

from quappy.arrays import Array
from quappy.distributions.correlated import cholesky, dimension_of, from_partials
from quappy.graph.codegen import generate
from quappy.graph.derivative import gradients
from quappy.graph.functions import exp, softplus, sqrt, tanh
from quappy.graph.node import ZERO, Node, add, given, variable

Kind = Literal["ordered", "correlation"]


@dataclass(frozen=True)
class JointTransform:
    kind: Kind
    elements: Array

    def within(self, elements: Array) -> "JointTransform":
        """The same chart, for vectors that hold only `elements`."""
        return JointTransform(self.kind, (elements == self.elements[:, None]).argmax(axis=1))

    def contains(self, points: Array) -> Any:
        values = points[..., self.elements]
        if self.kind == "ordered":
            return (np.diff(values) > 0).all(axis=-1)
        return cholesky(list(values.T), np.sqrt, 1.0)[-1][-1] > 0

    def constrain(self, u: Array) -> tuple[Array, Any]:
        """The elements' values, and the log Jacobian."""
        *values, log_jacobian = _forward(self.kind, len(self.elements))(*u[..., self.elements].T)
        return np.array(values).T, log_jacobian

    def unconstrain(self, point: Array) -> Array:
        values = point[self.elements]
        if self.kind == "ordered":
            return np.concatenate([values[:1], np.log(np.diff(values))])
        rows = cholesky(list(values), np.sqrt, 1.0)
        pairs = combinations(range(len(rows)), 2)
        return np.arctanh([rows[i][j] / np.sqrt(1 - np.square(rows[i][:j]).sum()) for j, i in pairs])

    def pull_back(self, u: Array, gradient: Array, weight: float) -> tuple[Array, Array, Array]:
        """The Jacobian, and the gradient and Hessian in `u` of ``gradient . x + weight * log Jacobian``."""
        size = len(self.elements)
        flat = np.array(_backward(self.kind, size)(*gradient[self.elements], weight)(*u[self.elements]))
        return flat[: size * size].reshape(size, size), flat[-size:], flat[size * size : -size].reshape(size, size)


def _graph(kind: Kind, size: int) -> tuple[list[Node], list[Node], Node]:
    u = [variable(("coordinate", i)) for i in range(size)]
    if kind == "ordered":
        return u, list(accumulate([u[0], *map(exp, u[1:])])), add(*u[1:])
    dimension = dimension_of(size)
    # log(1 - tanh(u)^2), to the power that Lewandowski, Kurowicka and Joe derive.
    log_slopes = [2 * (float(np.log(2)) + each - softplus(2 * each)) for each in u]
    powers = [(dimension - i) / 2 for i, _ in combinations(range(dimension), 2)]
    log_jacobian = add(*(power * slope for power, slope in zip(powers, log_slopes, strict=True)))
    return u, from_partials([tanh(each) for each in u], sqrt), log_jacobian


@cache
def _forward(kind: Kind, size: int) -> Callable[..., tuple[Any, ...]]:
    u, values, log_jacobian = _graph(kind, size)
    return generate([*values, log_jacobian], [], u)()


@cache
def _backward(kind: Kind, size: int) -> Callable[..., Callable[..., tuple[Any, ...]]]:
    u, values, log_jacobian = _graph(kind, size)
    weights = [given(("weight", i)) for i in range(size + 1)]
    total = add(*(weight * value for weight, value in zip(weights, [*values, log_jacobian], strict=True)))
    slopes = [gradient.get(each, ZERO) for gradient in gradients([total]) for each in u]
    matrices = [gradient.get(each, ZERO) for gradient in gradients([*values, *slopes]) for each in u]
    return generate([*matrices, *slopes], weights, u)
