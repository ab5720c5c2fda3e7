"""Correlated normals, and the prior for their correlations.

A correlation matrix is the tuple of its entries above the diagonal, row by row.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from quappy.distributions.family import CORRELATION, POSITIVE, REAL, Argument, Family
from quappy.graph.functions import LOG_SQRT_TAU, log, log_beta, sqrt
from quappy.graph.node import ONE, Node, add


def dimension_of(correlations: int) -> int:
    return (1 + math.isqrt(1 + 8 * correlations)) // 2


def cholesky(correlations: Sequence[Any], root: Callable[[Any], Any], one: Any) -> list[list[Any]]:
    """The rows of the lower Cholesky factor. It serves nodes and arrays alike."""
    size = dimension_of(len(correlations))
    entries = dict(zip(combinations(range(size), 2), correlations, strict=True))
    rows: list[list[Any]] = []
    for i in range(size):
        row: list[Any] = []
        for j, earlier in enumerate(rows):
            row.append((entries[j, i] - _dot(row, earlier)) / earlier[j])
        rows.append([*row, root(one - _dot(row, row))])
    return rows


def from_partials(partials: Sequence[Any], root: Callable[[Any], Any]) -> list[Any]:
    """The correlations that have these canonical partial correlations. Any values in (-1, 1) give a valid matrix."""
    size = dimension_of(len(partials))
    entries = dict(zip(combinations(range(size), 2), partials, strict=True))
    rows: list[list[Any]] = []
    for i in range(size):
        row, remaining = [], 1.0
        for j in range(i):
            row.append(entries[j, i] * remaining)
            remaining = remaining * root(1 - entries[j, i] ** 2)
        rows.append([*row, remaining])
    return [_dot(rows[i], rows[j]) for i, j in entries]


def lkj_shapes(size: int, eta: Any) -> list[Any]:
    """Under LKJ, each partial correlation is an independent beta(shape, shape) stretched over (-1, 1)."""
    return [eta + (size - 2 - i) / 2 for i, _ in combinations(range(size), 2)]


def _dot(left: Sequence[Any], right: Sequence[Any]) -> Any:
    return sum(a * b for a, b in zip(left, right, strict=False))


def _multi_normal(residuals: Sequence[Node], correlations: Sequence[Node], scales: Sequence[Node]) -> Node:
    whitened: list[Node] = []
    terms = []
    for residual, scale, row in zip(residuals, scales, cholesky(correlations, sqrt, ONE), strict=True):
        whitened.append((residual / scale - _dot(row, whitened)) / row[-1])
        terms.append(-0.5 * whitened[-1] ** 2 - (log(scale * row[-1]) + LOG_SQRT_TAU))
    return add(*terms)


def _sample_multi_normal(
    rng: np.random.Generator, size: Any, mu: Any, correlations: Any, scales: Any
) -> tuple[Any, ...]:
    noise = [rng.standard_normal(size) for _ in mu]
    rows = cholesky(correlations, np.sqrt, 1.0)
    return tuple(centre + scale * _dot(row, noise) for centre, scale, row in zip(mu, scales, rows, strict=True))


def _lkj(correlations: Sequence[Node], eta: Node) -> Node:
    rows = cholesky(correlations, sqrt, ONE)
    log_volumes = [(2 * shape - 1) * math.log(2) + log_beta(shape, shape) for shape in lkj_shapes(len(rows), eta)]
    # Written so that a matrix that is not positive definite stays undefined when eta is 1.
    half_log_det = add(*(log(row[-1]) for row in rows))
    return add(2 * eta * half_log_det, -2 * half_log_det, -add(*log_volumes))


def _sample_lkj(rng: np.random.Generator, size: Any, eta: Any) -> tuple[Any, ...]:
    """The first axis of `size` counts the correlations, since no argument does."""
    partials = [2 * rng.beta(shape, shape, size[1:]) - 1 for shape in lkj_shapes(dimension_of(size[0]), eta)]
    return tuple(from_partials(partials, np.sqrt))


MULTI_NORMAL = Family(
    name="multi_normal",
    arguments=(
        Argument("mu", REAL, ("Mu",), shape="vector"),
        Argument("Rho", CORRELATION, shape="correlation"),
        Argument("sigma", POSITIVE, ("tau",), shape="vector"),
    ),
    support=REAL,
    shape="vector",
    focus=lambda x, mu, rho, sigma: (tuple(a - b for a, b in zip(x, mu, strict=True)), rho, sigma),
    log_density=_multi_normal,
    sample=_sample_multi_normal,
    mean=lambda mu, rho, sigma: mu,
    spread=(1, 2),
    log_concave=True,
)

LKJ_CORR = Family(
    name="lkj_corr",
    aliases=("dlkjcorr",),
    arguments=(Argument("eta", POSITIVE, default=1),),
    support=CORRELATION,
    shape="correlation",
    log_density=_lkj,
    sample=_sample_lkj,
    mean=lambda eta: 0.0,
    log_concave=True,
)
