"""Gaussian fields without their funnel.

A field u has the mean m and the precision Q(θ). Take the likelihood as a bell curve, exp(h'u - u'Pu / 2). Then

    u = m + inv(A) (h - P m) + R z,    A = Q + P,    R R' = inv(A)

makes z a standard normal at every θ. Arrays are elements x points, unless they hold a matrix for each point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.structures.covariance import Covariance, contract, inverse_roots

_STEP = 1e-4  # For the likelihood's curvature, as a share of the draws' spread.
_PROBES = 256  # A longer series has only the diagonal of its curvature measured.
_LONGEST_REFITTED = 500  # A longer series keeps its first basis, which is dear to find.


class Functions(Protocol):
    """Expressions of the coordinates, which broadcast to elements x points."""

    @property
    def elements(self) -> Array: ...

    def forward(self, u: Array) -> tuple[Sequence[Any], Any]: ...

    def pull_back(self, tape: Any, adjoints: Sequence[Array], gradient: Array) -> None: ...


@dataclass(frozen=True)
class _Centring:
    blocks: Array
    """Series x length: the elements."""
    prior: Functions
    """m, and then what decides Q."""
    likelihood: Unconstrained
    """The log-posterior without this prior."""

    @property
    def elements(self) -> Array:
        return self.blocks.ravel()

    @property
    def parents(self) -> Array:
        return self.prior.elements

    def _bell_curve(self, u: Array) -> tuple[Array, Array]:
        """P and h for each series, at the middle of the draws. Where the likelihood curves upward, P is 0."""
        count, length = self.blocks.shape
        middle = np.median(u, axis=0)
        middle[self.elements] = u[:, self.elements].mean(axis=0)
        probes = min(length, _PROBES)
        steps = _STEP * u[:, self.blocks].std(axis=0)
        points = np.tile(middle, (1 + probes, 1))
        points[1 + np.arange(length) % probes, self.blocks] += steps
        slopes = np.nan_to_num(self.likelihood.gradient(points)[1][:, self.blocks], posinf=0, neginf=0)
        falls = slopes[0] - slopes[1:]
        if probes == length and count == 1:
            values, vectors = np.linalg.eigh((falls[:, 0] / steps.T + falls[:, 0].T / steps) / 2)
            curvature = (vectors * values.clip(0) @ vectors.T)[None]
        else:
            diagonal = falls[np.arange(length) % probes, :, np.arange(length)].T / steps
            curvature = diagonal.clip(0)[:, :, None] * np.eye(length)
        return curvature, slopes[0] + (curvature @ middle[self.blocks, None])[..., 0]


@dataclass(frozen=True)
class _Basis:
    """For each series, a basis V in which P and the typical Q are both diagonal, and what is seen in it."""

    vectors: Array
    duals: Array
    """inv(V)."""
    forms: Array
    """Shapes x elements x 1: the diagonal of V'MV for each shape M."""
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
    basis: _Basis | None = None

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
        d_u = gradient.T[self.elements]
        d_coefficients = self._times(self.basis.vectors.mT, d_u)
        gradient.T[self.elements] = d_coefficients * sd
        d_precision = -(d_coefficients * (centre + spread / 2) + 0.5) / precision
        has_mean = prior_tape[1]
        d_mean = d_u - self._times(self.basis.pushes.mT, d_coefficients / precision) if has_mean else d_u
        self.prior.pull_back(prior_tape[0], [d_mean, *(d_precision * form for form in self.basis.forms)], gradient)

    def adapted(self, u: Array, gradient: Array) -> Self:
        count, length = self.blocks.shape
        if self.basis is not None and length > _LONGEST_REFITTED:
            return self
        curvature, slope = self._bell_curve(u)
        weights = [np.broadcast_to(each, (self.blocks.size, len(u))) for each in self.prior.forward(u)[0][1:]]
        typical = [np.median(each[::length], axis=1)[:, None, None] for each in weights]
        precision = sum(weight * shape for weight, shape in zip(typical, self.shapes, strict=True))
        spares = self.spare.shape[1]
        kept = np.linalg.qr(self.spare, "complete").Q[:, spares:] if spares else np.eye(length)
        precision = kept.T @ precision @ kept
        whole = precision + kept.T @ curvature @ kept
        # A trend that neither prior nor bell curve holds would leave this singular.
        whitener = inverse_roots(whole + 1e-12 * whole * np.eye(length - spares))
        vectors = kept @ whitener.mT @ np.linalg.eigh(whitener @ precision @ whitener.mT)[1]
        pushes = np.concatenate([vectors.mT @ curvature, np.zeros((count, spares, length))], axis=1)
        padding = np.zeros((count, spares))
        forms = [np.hstack([(vectors * (shape @ vectors)).sum(axis=1).clip(0), padding]) for shape in self.shapes]
        p = np.hstack([(vectors.mT * pushes[:, : length - spares]).sum(axis=2).clip(1e-12), padding + 1])
        h = np.hstack([(slope[:, None] @ vectors)[:, 0], padding])
        vectors = np.concatenate([vectors, np.broadcast_to(self.spare, (count, length, spares))], axis=2)
        forms_by_element = np.reshape(forms, (len(forms), -1, 1))
        basis = _Basis(vectors, np.linalg.inv(vectors), forms_by_element, p.reshape(-1, 1), h.reshape(-1, 1), pushes)
        return replace(self, basis=basis)

    def _conditional(self, u: Array) -> tuple[Any, Array, Array, Any]:
        """m, and the precision and the mean of each coefficient."""
        assert self.basis is not None
        (mean, *weights), tape = self.prior.forward(u)
        precision = self.basis.p + sum(weight * form for weight, form in zip(weights, self.basis.forms, strict=True))
        pull = self.basis.h
        if has_mean := bool(np.ndim(mean) or mean):
            pull = pull - self._times(self.basis.pushes, np.broadcast_to(mean, (self.blocks.size, len(u))))
        return mean, precision, pull / precision, (tape, has_mean)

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
            mean, whiteners, pull, (_, precisions, _) = self._conditional(u[some])
            offsets = (u[some, self.elements] - mean)[..., None]
            z[some, self.elements] = (whiteners @ ((precisions + self.curvature) @ offsets) - pull)[..., 0]

    def pull_back(self, tape: Any, gradient: Array) -> None:
        """With S = W dA W', the factor moves by Φ(S), its lower triangle with half its diagonal; and dA = -Q dK Q."""
        prior_tape, precisions, slopes, whiteners, pull, z = tape
        d_u = gradient[:, self.elements, None]
        d_z = whiteners @ d_u
        gradient[:, self.elements] = d_z[..., 0]
        identity = np.eye(self.field.size)
        inner = z * d_z.mT * (np.tri(self.field.size) - identity / 2) + d_z * pull.mT + identity / 2
        loadings = whiteners @ precisions
        d_scalars = contract(loadings.mT @ inner @ loadings, slopes)
        d_mean = (d_u - self.curvature @ (whiteners.mT @ d_z))[..., 0]
        self.prior.pull_back(prior_tape, [d_mean.T, *d_scalars.T[:, None]], gradient)

    def adapted(self, u: Array, gradient: Array) -> Self:
        (curvature,), (slope,) = self._bell_curve(u)
        return replace(self, curvature=curvature, slope=slope)

    def _conditional(self, u: Array) -> tuple[Array, Array, Array, tuple[Any, Array, Sequence[Array]]]:
        """m, W and W (h - P m), with the points first."""
        (mean, *scalars), tape = self.prior.forward(u)
        mean = np.broadcast_to(mean, (self.field.size, len(u))).T
        matrices, *slopes = self.field.first_order(
            *(np.broadcast_to(each, (1, len(u))).T[..., None] for each in scalars)
        )
        roots = inverse_roots(matrices)
        precisions = roots.mT @ roots
        whiteners = inverse_roots(precisions + self.curvature)
        return mean, whiteners, whiteners @ (self.slope - mean @ self.curvature)[..., None], (tape, precisions, slopes)
