"""What differs between kinds of factorisation: the curvature D among the eliminated, or local, elements.

Everything here is in local numbering, 0 to n - 1, and vectors lie on the last axis.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from quappy.arrays import Array


class LocalFactor(Protocol):
    """A root R of the covariance: R R' = inv(D). Under linear constraints it has fewer columns than rows."""

    @property
    def rank(self) -> int: ...

    @property
    def log_volume(self) -> float:
        """1/2 log det of the covariance."""

    @property
    def rising(self) -> Array | None:
        """A direction of negative curvature, if there is one."""

    @property
    def flat(self) -> Array | None:
        """The elements that move along directions with no curvature, if there are any."""

    @property
    def variances(self) -> Array: ...

    @property
    def rough_variances(self) -> Array:
        """No larger than `variances`, and known without inverting anything."""

    def solve(self, vectors: Array) -> Array: ...

    def unwhiten(self, noise: Array) -> Array:
        """R z."""

    def whiten(self, offsets: Array) -> Array:
        """The inverse of `unwhiten`."""

    def whiten_gradient(self, gradients: Array) -> Array:
        """R' g."""

    def regression(self, coupling: Any) -> Any:
        """inv(D) C, for a dense or sparse C."""

    def selected_inverse(self) -> Array:
        """The covariance in each cell of the storage that D came from."""

    def to_arrays(self) -> dict[str, Array]: ...


class LocalMatrix(Protocol):
    def total(self) -> float:
        """The sum of the entries, which is finite only if they all are."""

    def diagonal(self) -> Array: ...

    def transformed(self, scale: Array, bend: Array) -> "LocalMatrix":
        """diag(scale) D diag(scale) + diag(bend)."""

    def factor(self) -> LocalFactor:
        """If D is not positive definite, the factor says so, and is that of a nearby matrix which is."""


class LocalStorage(Protocol):
    @property
    def positions(self) -> Array:
        """The cell to which each contribution is added."""

    @property
    def length(self) -> int: ...

    def unpack(self, cells: Array) -> LocalMatrix: ...


# From the row and the column of every contribution, mirror images and repeats included.
Arrangement: TypeAlias = Callable[[Array, Array], LocalStorage]
