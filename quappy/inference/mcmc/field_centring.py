"""Gaussian fields without their funnel.

A field u has the mean m and the precision Q(θ). Take the rest of the posterior as a bell curve, exp(h'u - u'Pu / 2).
Then z is a standard normal at every θ, in

    u = m + inv(A) (h - P m) + R z,    A = Q + P,    R R' = inv(A)

A field can stand in for an intercept or a slope, whose spread then follows θ too. So u may end with such
coefficients, for which m and Q are 0. Arrays are elements x points, unless they hold a matrix for each point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from quappy.arrays import Array
from quappy.structures.covariance import Covariance, contract, inverse_roots

_STEP = 1e-4  # For the curvature, as a share of the draws' spread.
_LEAST_PRECISION = 1e-12  # As a share of A's, for a trend that neither Q nor P holds.
_LOOSEST = 0.1  # A coefficient's precision is at least this share of that of its draws.
_PROBES = 256  # A longer series has only the diagonal of its curvature measured.
_LONGEST_REFITTED = 500  # A longer series keeps its first basis, which is dear to find.

Gradient: TypeAlias = Callable[[Array], Array]
"""Points to the gradients of the log-posterior without the field's prior."""


class Functions(Protocol):
    """Expressions of the coordinates, which broadcast to elements x points."""

    @property
    def elements(self) -> Array: ...

    def forward(self, u: Array) -> tuple[Sequence[Any], Any]: ...

    def pull_back(self, tape: Any, adjoints: Sequence[Array], gradient: Array) -> None: ...


@dataclass(frozen=True)
class _Centring:
    blocks: Array
    """Series x elements. Only a single series can end with coefficients."""
    length: int
    """Of a series, without them."""
    prior: Functions
    """m, and then what decides Q."""

    @property
    def elements(self) -> Array:
        return self.blocks.ravel()

    @property
    def parents(self) -> Array:
        return self.prior.elements

    @property
    def is_settled(self) -> bool:
        """Whether it adapts no further."""
        return False

    def _on_field(self, values: Any) -> Array:
        """0 for the coefficients."""
        return (np.arange(self.blocks.size) % self.blocks.shape[1] < self.length)[:, None] * values

    def _bell_curve(self, u: Array, rest: Gradient) -> tuple[Array, Array]:
        """P and h for each series, at the middle of the draws. Where the density curves upward, P is 0."""
        count, width = self.blocks.shape
        middle = np.median(u, axis=0)
        middle[self.elements] = u[:, self.elements].mean(axis=0)
        sds = u[:, self.blocks].std(axis=0)
        sds = np.where(sds > 0, sds, 1.0)
        places = np.arange(width)
        is_coefficient = places >= self.length
        probes = np.where(is_coefficient, places - max(self.length - _PROBES, 0), places % _PROBES)
        points = np.tile(middle, (probes.max() + 2, 1))
        points[probes, self.blocks] += _STEP * sds
        slopes = np.nan_to_num(rest(points)[:, self.blocks], posinf=0, neginf=0)
        # In units of the draws' sds: series x the element that was moved x the one whose slope fell.
        scaled = ((slopes[-1] - slopes[probes]) * sds / _STEP).swapaxes(0, 1)
        if count > 1 or self.length > _PROBES:
            # Elements that shared a probe cannot be told apart.
            scaled = np.where(is_coefficient[:, None] | np.eye(width, dtype=bool), scaled, 0)
            scaled[:, : self.length, self.length :] = scaled[:, self.length :, : self.length].mT
        scaled = (scaled + scaled.mT) / 2
        if count == 1 and self.length <= _PROBES:
            values, vectors = np.linalg.eigh(scaled)
            scaled = vectors * values.clip(0)[:, None] @ vectors.mT
        else:
            scaled = _semidefinite_arrow(scaled, self.length)
        scaled[:, places, places] += np.where(is_coefficient, _LOOSEST, 0)
        curvature = scaled / sds[:, None] / sds[..., None]
        return curvature, slopes[-1] + (curvature @ middle[self.blocks, None])[..., 0]


def _semidefinite_arrow(matrices: Array, length: int) -> Array:
    """Matrices that are diagonal up to `length`, with that diagonal and its Schur complement clipped at 0."""
    places = np.arange(length)
    diagonal = matrices[:, places, places].clip(0)
    border = np.where(diagonal[:, None] > 0, matrices[:, length:, :length], 0)
    explained = border / np.where(diagonal > 0, diagonal, 1)[:, None] @ border.mT
    values, vectors = np.linalg.eigh(matrices[:, length:, length:] - explained)
    corner = explained + vectors * values.clip(0)[:, None] @ vectors.mT
    return np.block([[diagonal[:, None] * np.eye(length), border.mT], [border, corner]])


@dataclass(frozen=True)
class _Basis:
    """For each series, a basis V in which P and the typical Q are both diagonal, and what is seen in it."""

    vectors: Array
    duals: Array
    """inv(V)."""
    forms: Sequence[Array]
    """The diagonal of V'MV for each shape M."""
    p: Array
    h: Array
    pushes: Array
    """V'P."""


@dataclass(frozen=True)
class SpectralCentring(_Centring):
    """For Q = Σ c(θ) M with fixed shapes M. In a basis that is fixed too, A is taken to be diagonal."""

    shapes: Sequence[Array]
    """Each M, for one series."""
    spare: Array
    """Length x some: orthonormal directions that move nothing, and have a standard normal density of their own."""
    has_mean: bool
    basis: _Basis | None = None

    @property
    def is_settled(self) -> bool:
        return self.basis is not None and self.length > _LONGEST_REFITTED

    def forward(self, u: Array) -> tuple[Array, Any]:
        mean, precision, centre, tape = self._conditional(u)
        assert self.basis is not None
        sd = precision**-0.5
        spread = sd * u.T[self.elements]
        u.T[self.elements] = mean + self._times(self.basis.vectors, centre + spread)
        return np.log(sd).sum(axis=0) + np.zeros(len(u)), (tape, precision, centre, sd, spread)

    def inverse(self, u: Array, z: Array) -> None:
        mean, precision, centre, _ = self._conditional(u)
        assert self.basis is not None
        z.T[self.elements] = (self._times(self.basis.duals, u.T[self.elements] - mean) - centre) * np.sqrt(precision)

    def pull_back(self, tape: Any, gradient: Array) -> None:
        prior_tape, precision, centre, sd, spread = tape
        assert self.basis is not None
        d_mean = gradient.T[self.elements]
        d_in_basis = self._times(self.basis.vectors.mT, d_mean)
        gradient.T[self.elements] = d_in_basis * sd
        d_precision = -(d_in_basis * (centre + spread / 2) + 0.5) / precision
        if self.has_mean:
            d_mean = self._on_field(d_mean - self._times(self.basis.pushes.mT, d_in_basis / precision))
        self.prior.pull_back(prior_tape, [d_mean, *(d_precision * form for form in self.basis.forms)], gradient)

    def adapted(self, u: Array, rest: Gradient) -> Self:
        count, width = self.blocks.shape
        curvature, slope = self._bell_curve(u, rest)
        shapes = [np.pad(shape, (0, width - self.length)) for shape in self.shapes]
        spare = np.pad(self.spare, ((0, width - self.length), (0, 0)))
        spares = spare.shape[1]
        weights = [np.broadcast_to(each, (self.blocks.size, len(u))) for each in self.prior.forward(u)[0][1:]]
        typical = [np.median(each[::width], axis=1)[:, None, None] for each in weights]
        kept = np.linalg.qr(spare, "complete").Q[:, spares:] if spares else np.eye(width)
        precision = kept.T @ sum(weight * shape for weight, shape in zip(typical, shapes, strict=True)) @ kept
        whole = precision + kept.T @ curvature @ kept
        whitener = inverse_roots(whole + _LEAST_PRECISION * whole * np.eye(width - spares))
        vectors = kept @ whitener.mT @ np.linalg.eigh(whitener @ precision @ whitener.mT)[1]
        whole_basis = np.concatenate([vectors, np.broadcast_to(spare, (count, width, spares))], axis=2)
        # Neither Q nor P sees the spare directions.
        seen = np.concatenate([vectors, np.zeros((count, width, spares))], axis=2).mT
        pushes = seen @ curvature
        p = np.where(np.arange(width) < width - spares, np.vecdot(pushes, seen).clip(_LEAST_PRECISION), 1.0)
        basis = _Basis(
            vectors=whole_basis,
            duals=np.linalg.inv(whole_basis),
            forms=[np.vecdot(seen @ shape, seen).clip(0).reshape(-1, 1) for shape in shapes],
            p=p.reshape(-1, 1),
            h=(seen @ slope[..., None]).reshape(-1, 1),
            pushes=pushes,
        )
        return replace(self, basis=basis)

    def _conditional(self, u: Array) -> tuple[Any, Array, Array, Any]:
        """m, and the precision and the mean along each vector of the basis."""
        assert self.basis is not None
        (mean, *weights), tape = self.prior.forward(u)
        precision = self.basis.p + sum(weight * form for weight, form in zip(weights, self.basis.forms, strict=True))
        pull = self.basis.h
        if self.has_mean:
            mean = self._on_field(mean)
            pull = pull - self._times(self.basis.pushes, mean)
        return mean, precision, pull / precision, tape

    def _times(self, matrices: Array, values: Array) -> Array:
        return (matrices @ values.reshape(*self.blocks.shape, -1)).reshape(values.shape)


@dataclass(frozen=True)
class CholeskyCentring(_Centring):
    """For any dense covariance K(θ), with a factorisation for each point. W is the inverse of A's Cholesky factor."""

    field: Covariance
    curvature: Any = 0.0
    slope: Any = 0.0

    def forward(self, u: Array) -> tuple[Array, Any]:
        mean, whiteners, pull, tape = self._conditional(u)
        z = u[:, self.elements, None]
        u[:, self.elements] = mean + (whiteners.mT @ (pull + z))[..., 0]
        return np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1), (*tape, whiteners, pull, z)

    def inverse(self, u: Array, z: Array) -> None:
        for some in self.field.chunks(len(u)):
            mean, whiteners, pull, _ = self._conditional(u[some])
            offsets = (u[some, self.elements] - mean)[..., None]
            is_finite = np.isfinite(whiteners).all(axis=(1, 2), keepdims=True)
            whitened = np.linalg.solve(np.where(is_finite, whiteners.mT, np.eye(self.blocks.size)), offsets)
            z[some, self.elements] = (whitened - pull)[..., 0]

    def pull_back(self, tape: Any, gradient: Array) -> None:
        """With S = W dA W', the factor moves by Φ(S), its lower triangle with half its diagonal; and dA = -Q dK Q."""
        prior_tape, precisions, slopes, whiteners, pull, z = tape
        d_u = gradient[:, self.elements, None]
        d_z = whiteners @ d_u
        gradient[:, self.elements] = d_z[..., 0]
        identity = np.eye(self.blocks.size)
        inner = z * d_z.mT * (np.tri(self.blocks.size) - identity / 2) + d_z * pull.mT + identity / 2
        loadings = whiteners[..., : self.length] @ precisions
        d_scalars = contract(loadings.mT @ inner @ loadings, slopes)
        d_mean = (d_u - self.curvature @ (whiteners.mT @ d_z))[..., 0]
        self.prior.pull_back(prior_tape, [self._on_field(d_mean.T), *d_scalars.T[:, None]], gradient)

    def adapted(self, u: Array, rest: Gradient) -> Self:
        (curvature,), (slope,) = self._bell_curve(u, rest)
        return replace(self, curvature=curvature, slope=slope)

    def _conditional(self, u: Array) -> tuple[Array, Array, Array, tuple[Any, Array, Sequence[Array]]]:
        """m, W and W (h - P m), with the points first."""
        (mean, *scalars), tape = self.prior.forward(u)
        mean = self._on_field(mean).T
        scalars = [np.broadcast_to(each, (1, len(u))).T[..., None] for each in scalars]
        matrices, *slopes = self.field.first_order(*scalars)
        roots = inverse_roots(matrices)
        precisions = roots.mT @ roots
        whole = np.tile(self.curvature, (len(u), 1, 1))
        whole[:, : self.length, : self.length] += precisions
        whiteners = inverse_roots(whole)
        return mean, whiteners, whiteners @ (self.slope - mean @ self.curvature)[..., None], (tape, precisions, slopes)
