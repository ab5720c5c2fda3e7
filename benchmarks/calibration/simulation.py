"""One simulated data set, and the designs and random draws that several kinds share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Simulation:
    text: str
    data: dict[str, Any]
    truth: dict[str, ArrayLike]
    """By an expression for `draws`, such as `tau` or `Rho[1,2]`. A vector is whole, in label order. Scales go first."""
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords for the fit, such as `constants` or `missing`."""
    row_truth: dict[str, ArrayLike] = field(default_factory=dict)
    """By `link`'s `var`: the true value on each row, for what `draws` cannot read."""


def balanced(groups: int, size: int) -> np.ndarray:
    """An index with `size` rows for each label from 0."""
    return np.repeat(np.arange(groups), size)


def unbalanced(rng: np.random.Generator, groups: int, mean_size: float) -> np.ndarray:
    """An index with at least one row for each label from 0. A few groups are large, and many are small."""
    return np.repeat(np.arange(groups), rng.geometric(1 / mean_size, groups))


def crossed(first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    """Two indices, with a row for each pair of labels."""
    return np.divmod(np.arange(first * second), second)


def half_normal(rng: np.random.Generator, sigma: float, size: int | None = None) -> Any:
    return np.abs(rng.normal(0, sigma, size))


def half_cauchy(rng: np.random.Generator, scale: float, size: int | None = None) -> Any:
    return scale * np.abs(rng.standard_cauchy(size))


def lkj(rng: np.random.Generator, eta: float, dimension: int) -> np.ndarray:
    """A correlation matrix. That of a Wishart matrix with 2 eta + dimension - 1 degrees of freedom is LKJ(eta)."""
    bartlett = np.tril(rng.normal(size=(dimension, dimension)), -1)
    bartlett += np.diag(np.sqrt(rng.chisquare(2 * eta + dimension - 1 - np.arange(dimension))))
    factor = bartlett / np.linalg.norm(bartlett, axis=1, keepdims=True)
    return factor @ factor.T


def correlated(rng: np.random.Generator, correlation: np.ndarray, sds: ArrayLike, groups: int) -> np.ndarray:
    """Normal effects around 0, with the groups on the last axis."""
    standard = np.linalg.cholesky(correlation) @ rng.normal(size=(len(correlation), groups))
    return np.asarray(sds)[:, None] * standard
