"""A multilevel model as the nested approximation sees it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from quappy.arrays import Array
from quappy.inference.nested.marginal import Marginal

_FEW_ROWS = 10_000


@dataclass(frozen=True)
class Hierarchy:
    marginal: Marginal
    coefficients: Array
    """The latent elements that are neither group effects nor part of a long vector."""
    starts: Sequence[Array]
    further_starts: Callable[[], Iterable[Array]]
    is_linear: bool
    """Whether it is a generalised linear mixed model, for which `starts` are enough."""
    has_products: bool
    """Whether a hyperparameter multiplies latent elements, so that they cannot follow it linearly for far."""
    rows: int

    @property
    def is_small(self) -> bool:
        """Whether a second search costs next to nothing, and sampling only seconds."""
        return self.rows < _FEW_ROWS
