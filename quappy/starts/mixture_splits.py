"""Ways to share a mixture's rows among its components. A split is an array of components x rows, of shares."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from quappy.arrays import Array

_SEEDINGS = 6
_LLOYD_STEPS = 10
_FEWEST_ROWS = 2.0


def first_splits(outcomes: Array, residuals: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """By level, and by spread. `outcomes` and their `residuals` from one pooled component are dimensions x rows."""
    everyone = np.ones(outcomes.shape[1])
    yield _clusters(residuals, count, rng)
    yield _by_rank(_main_axis(residuals, everyone), everyone, count)
    yield _by_rank(np.linalg.norm(residuals, axis=0), everyone, count)
    if varies_by_row(outcomes, residuals):
        yield _clusters(outcomes, count, rng)


def varies_by_row(outcomes: Array, residuals: Array) -> bool:
    return bool((np.ptp(outcomes - residuals, axis=1) > 1e-9 * np.ptp(outcomes, axis=1)).any())


def random_split(rows: int, count: int, each: int, rng: np.random.Generator) -> Array:
    """A few rows stand for each component. Lines that cross have the same level and spread, but are found so."""
    split = np.zeros((count, rows))
    for shares in split:
        shares[rng.choice(rows, min(each, rows), replace=False)] = max(rows / (count * each), 1)
    return split


def rearrangements(shares: Array, residuals: list[Array]) -> Iterator[Array]:
    """Free a component that is least needed, and give it half of another: where two share a cluster, one covers two."""
    count, sizes = len(shares), shares.sum(axis=1)
    overlap = shares @ shares.T / np.sqrt(np.outer(*[np.square(shares).sum(axis=1) + 1e-300] * 2))
    first, second = max(combinations(range(count), 2), key=lambda pair: overlap[pair])
    for freed in dict.fromkeys([first if sizes[first] < sizes[second] else second, int(sizes.argmin())]):
        heirs = np.where(np.arange(count)[:, None] == freed, 0.0, shares + 1e-12)
        heirs /= heirs.sum(axis=0)
        for halved in np.argsort(-heirs.sum(axis=1))[:-1]:
            if heirs[halved].sum() >= 2 * _FEWEST_ROWS:
                split = heirs.copy()
                split[[halved, freed]] = _by_rank(_main_axis(residuals[halved], heirs[halved]), heirs[halved], 2)
                yield split


def swaps(shares: Array) -> Iterator[Array]:
    for pair in map(list, combinations(range(len(shares)), 2)):
        split = shares.copy()
        split[pair] = shares[pair[::-1]]
        yield split


def _by_rank(values: Array, weights: Array, count: int) -> Array:
    """Equal parts of the weight, from the lowest values to the highest."""
    order = np.argsort(values, kind="stable")
    part = np.empty(len(values), int)
    part[order] = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum() * count
    return np.where(np.minimum(part, count - 1) == np.arange(count)[:, None], weights, 0.0)


def _standardized(values: Array) -> Array:
    sd = values.std(axis=1, keepdims=True)
    return (values - values.mean(axis=1, keepdims=True)) / np.where(sd > 0, sd, 1)


def _main_axis(values: Array, weights: Array) -> Array:
    if len(values) == 1:
        return values[0]
    values = _standardized(values)
    return np.linalg.eigh(np.cov(values, aweights=weights, ddof=0))[1][:, -1] @ values


def _clusters(values: Array, count: int, rng: np.random.Generator) -> Array:
    """The best of several runs of k-means, seeded as in k-means++, in the order of the first dimension."""
    points = _standardized(values).T

    def distances(centres: Array) -> Array:
        return np.square(points - centres[:, None]).sum(axis=2)

    def run() -> Array:
        centres = points[[rng.integers(len(points))]]
        while len(centres) < count:
            gaps = distances(centres).min(axis=0) + 1e-300
            centres = np.vstack([centres, points[rng.choice(len(points), p=gaps / gaps.sum())]])
        for _ in range(_LLOYD_STEPS):
            members = distances(centres).argmin(axis=0) == np.arange(count)[:, None]
            centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
        return distances(centres[np.argsort(centres[:, 0])])

    best = min((run() for _ in range(_SEEDINGS)), key=lambda squares: squares.min(axis=0).sum())
    return (best.argmin(axis=0) == np.arange(count)[:, None]).astype(float)
