"""Under a bell curve, an affine predictor is exactly normal. This gives its mean and variance on each row."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.density.design import Dense, Design, Indexed

_MOST_CELLS = 2**23  # Of what is kept with a fit. Beyond it, draws take less memory.


@dataclass(frozen=True)
class NormalPredictor:
    """The elements are mean + loadings z + residual, where z spans the elements that every row uses.

    A variance is then mostly a sum of squares, which keeps its digits however collinear the columns are.
    """

    mean: Array
    loadings: Array
    """Factors x elements."""
    residual: Array
    """Its variances or, if a row has several indexed elements, its covariance."""

    def moments(self, design: Design, size: int) -> tuple[Array, Array]:
        """On the `size` rows of a design that has the same elements as the one that this was made for."""
        mean = np.zeros(size) if design.offset is None else np.full(size, design.offset)
        scores = np.zeros((len(self.loadings), size))
        variance = np.zeros(size)
        indexed = [(part, part.elements[part.codes]) for part in design.parts if isinstance(part, Indexed)]
        for part in design.parts:
            if isinstance(part, Dense):
                mean += self.mean[part.elements] @ part.matrix
                scores += self.loadings[:, part.elements] @ part.matrix
        for part, elements in indexed:
            mean += part.scaled(self.mean[elements])
            scores += part.scaled(self.loadings[:, elements])
            own = self.residual[elements] if self.residual.ndim == 1 else self.residual[elements, elements]
            variance += part.scaled(part.scaled(own))
        for (first, rows), (second, columns) in combinations(indexed, 2):
            variance += 2 * first.scaled(second.scaled(self.residual[rows, columns]))
        return mean, np.einsum("fr,fr->r", scores, scores) + np.maximum(variance, 0)


def normal_predictor(gaussian: Gaussian, design: Design) -> NormalPredictor | None:
    """None if it would take too much memory."""
    cholesky, size = gaussian.cholesky, len(gaussian.mean)
    dense = [part.elements for part in design.parts if isinstance(part, Dense)]
    shared = np.unique(np.concatenate([np.empty(0, np.intp), *dense]))
    is_crossed = len(design.parts) - len(dense) > 1
    if size * (size if is_crossed else len(shared)) > _MOST_CELLS:
        return None
    loadings = np.zeros((len(shared), size))
    if len(shared):
        units = np.zeros((len(shared), size))
        units[np.arange(len(shared)), shared] = 1
        directions, _ = np.linalg.qr(cholesky.whiten_gradient(units).T)
        loadings = cholesky.unwhiten(directions.T)
    if is_crossed:
        return NormalPredictor(gaussian.mean, loadings, cholesky.covariance() - loadings.T @ loadings)
    return NormalPredictor(gaussian.mean, loadings, cholesky.variances - np.square(loadings).sum(axis=0))
