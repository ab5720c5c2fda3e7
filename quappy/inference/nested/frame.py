"""Which axes of θ need points along them. The others are near enough to Gaussian for Laplace's method again.

Along a Gaussian axis, with T the third derivatives that `Probes` measures, in sds,

    the mean moves by ½ Σ_k T[k, i]     the skewness is T[i, i]     the variance errs by about ½ Σ_kl T_ikl²
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.inference.nested.conditional_error import Correction
from quappy.inference.nested.marginal import Conditional
from quappy.inference.nested.probes import REACH, Probes
from quappy.inference.nested.tolerance import INTERVAL_SHIFT, SMALL, share_of_tolerance


@dataclass(frozen=True)
class Frame:
    probes: Probes
    correction: Correction
    is_gaussian: Array
    """For each axis of the probes."""

    @cached_property
    def _root(self) -> Array:
        """Rows in the probes' coordinates: a root of the covariance, in which the Gaussian axes come last."""
        order = np.argsort(self.is_gaussian, kind="stable")
        return np.linalg.cholesky(self.probes.covariance[np.ix_(order, order)]).T[:, np.argsort(order)]

    @cached_property
    def axes(self) -> Array:
        """To integrate along: rows in θ, one sd long."""
        return self._root[: np.count_nonzero(~self.is_gaussian)] @ self.probes.axes

    @cached_property
    def gaussian_axes(self) -> Array:
        return self._root[len(self.axes) :] @ self.probes.axes

    @cached_property
    def log_volume(self) -> float:
        """Of the unit cube of `axes`, times the integral along the Gaussian axes."""
        log_determinant = np.linalg.slogdet(self._root @ self.probes.axes)[1]
        return float(log_determinant) + len(self.gaussian_axes) / 2 * math.log(math.tau)

    @cached_property
    def _volume_tilt(self) -> Array:
        """The gradient of the log volume of the Gaussian axes, in the probes' coordinates."""
        variances = np.square(self._root[len(self.axes) :]).sum(axis=0)
        return variances @ self.probes.third_derivatives / 2

    @cached_property
    def _to_probes(self) -> Array:
        return np.linalg.inv(self.probes.axes)

    @cached_property
    def slope_correction(self) -> Array:
        """Along the Gaussian axes: how the latent mean follows θ, less how the mode does."""
        probes = self.probes
        if not self.is_gaussian.any():
            return np.zeros(())
        excess = probes.first_differences(lambda each: each.moments[0]) - probes.axes @ probes.mode.slopes
        return self._to_probes[:, self.is_gaussian] @ excess[self.is_gaussian]

    def integrand(self, conditional: Conditional) -> tuple[float, Array]:
        """The log-density with the Gaussian axes integrated out, and the step along those to their mean, in sds."""
        z = (conditional.theta - self.probes.mode.theta) @ self._to_probes
        tilt = self.correction.tilt
        # Corrections are not followed far beyond where it was measured.
        z = z.clip(-2 * REACH, 2 * REACH)
        log_density = conditional.log_density + self.correction.at(z, self.is_gaussian)
        if not len(self.gaussian_axes):
            return log_density, np.empty(0)
        rows = self._root[len(self.axes) :]
        newton_step = self.gaussian_axes @ conditional.gradient + rows @ tilt
        log_density += newton_step @ newton_step / 2 + self._volume_tilt @ z
        return log_density, newton_step + rows @ self._volume_tilt

    @cached_property
    def error(self) -> float:
        """The share of the tolerance that the Gaussian axes use."""
        probes, is_gaussian = self.probes, self.is_gaussian
        if not is_gaussian.any():
            return 0.0
        sds = np.sqrt(probes.covariance.diagonal())
        third = probes.third_derivatives * sds[:, None] ** 2 * sds
        squares = np.square(third[is_gaussian])
        skews = squares[:, is_gaussian].diagonal() ** 0.5
        variances = squares[:, is_gaussian].sum(axis=0) / 2 + squares.sum(axis=1) - skews**2
        # A bounded element's own sd depends on the skew of its logarithm.
        is_bounded = probes.mode.marginal.constraints.edge_below[probes.mode.marginal.hyper]
        variances += skews * sds[is_gaussian] * np.abs(probes.axes[is_gaussian][:, is_bounded]).max(axis=1, initial=0)
        # The tilt of the other axes is measured only near the mode. Half of it is doubted.
        tilt = (self._volume_tilt * sds)[~is_gaussian] / 2
        # The latent elements follow the Gaussian axes linearly, and with a constant variance.
        weights = np.where(is_gaussian, sds**2 / 2, 0)
        latent_means = weights @ probes.mean_bends / np.sqrt(probes.variances)
        latent_variances = weights @ probes.variance_bends / probes.variances
        return share_of_tolerance(
            mean=np.concatenate([INTERVAL_SHIFT * skews, tilt, latent_means]),
            sd=np.append(variances, latent_variances / 2),
        )


def fewest_axes(probes: Probes, correction: Correction) -> Frame:
    """The most skewed axes are integrated, until the others err little."""
    sds = np.sqrt(probes.covariance.diagonal())
    third = np.abs(probes.third_derivatives * sds[:, None] ** 2 * sds)
    ranks = np.argsort(np.argsort(-(third.diagonal() + np.linalg.norm(third, axis=1) / 2), kind="stable"))
    frames = (Frame(probes, correction, ranks >= count) for count in range(len(ranks) + 1))
    return next(frame for frame in frames if frame.error <= SMALL)
