"""What the models share: labelled columns, and vectors of normal effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.typing import ArrayLike
from numpyro import deterministic, sample
from numpyro.distributions import Beta, Distribution, Normal


class Columns:
    """A table's columns, and a record of the labels that name each vector's elements."""

    def __init__(self, table: pd.DataFrame | Mapping[str, Any]) -> None:
        self.table = table
        self.labels: dict[str, Sequence[Any]] = {}

    def __getitem__(self, column: str) -> np.ndarray:
        return np.asarray(self.table[column])

    def index(self, column: str, *vectors: str) -> tuple[np.ndarray, int]:
        """Each row's position in the vectors that the column indexes, and their length."""
        codes, labels = pd.factorize(self.table[column], sort=True)
        self.labels.update(dict.fromkeys(vectors, labels))
        return codes, len(labels)

    def numbered(self, name: str, prior: Distribution, size: int) -> Array:
        """A vector whose labels count from 1."""
        self.labels[name] = range(1, size + 1)
        return sample(name, prior.expand([size]))


def normals(name: str, size: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Array:
    return sample(name, Normal(mean, sd).expand([size]))


def noncentred(name: str, size: int, mean: ArrayLike, sd: ArrayLike) -> Array:
    return deterministic(name, mean + sd * normals(f"{name}_z", size))


def partner(name: str, first: Array, mean: ArrayLike, sd: ArrayLike, *, eta: float) -> Array:
    """The second of two correlated effects, non-centred, given the first as z-scores.

    In two dimensions, lkj_corr(eta) is beta(eta, eta) stretched over (-1, 1).
    """
    rho = deterministic("Rho[1,2]", 2 * sample("rho_unit", Beta(eta, eta)) - 1)
    return noncentred(name, len(first), mean + rho * sd * first, sd * jnp.sqrt(1 - rho**2))
