"""One summand of a log-posterior: a kernel over rows, a Gaussian field, partitions on a cluster."""

from typing import Protocol, runtime_checkable

from quappy.arrays import Array


class Term(Protocol):
    """`points` is points x elements, and `point` is one of them. Both hold all the model's elements."""

    @property
    def elements(self) -> Array:
        """The positions of the gradient's entries in `hessian` and `volume_gradient`. Repeats are summed."""

    @property
    def size(self) -> int:
        """About how many rows an evaluation visits."""

    @property
    def is_gaussian(self) -> bool:
        """Whether it is quadratic in the latent elements."""

    @property
    def is_rough(self) -> bool:
        """Whether it has a kink or a wall."""

    def cells(self, size: int) -> Array:
        """``row * size + column`` for the Hessian's entries, on both sides of the diagonal. Repeats are summed."""

    def log_density(self, points: Array) -> Array:
        """One value for each point. NaN or -inf where there is no density."""

    def gradient(self, points: Array, total: Array) -> Array:
        """As `log_density`, and adds the gradients to `total`. Both arrays are in column-major order."""

    def hessian(self, point: Array) -> list[Array]:
        """Arrays that join into the value, the gradient on `elements`, and minus the Hessian on `cells`."""

    def along(self, point: Array, basis: Array) -> Array:
        """Minus the Hessian between the rows of `basis`."""

    def volume_gradient(self, point: Array, covariance: Array) -> Array:
        """On `elements`, the gradient of -1/2 tr(V C): C is minus the latent Hessian, and V is fixed on `cells`."""


@runtime_checkable
class BlockTerm(Protocol):
    """A term each of whose rows uses at most one block of elements, so that quadrature can take a block at a time.

    `block_of` gives each element's block. The last block stands for all elements that are in none.
    """

    def block_log_densities(self, points: Array, block_of: Array, count: int) -> Array:
        """Points x the `count` blocks."""

    def mixed_gradient(self, points: Array, weights: Array, block_of: Array) -> Array:
        """In all elements: the gradient summed over points, with each block's own `weights` (points x blocks)."""
