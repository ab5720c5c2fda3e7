"""How far the latent elements' true distribution, given θ, is from the one that stands for it.

For Laplace's method, draw u = mean + R z, and take the residual of the whitened gradient, r = R' ∇f(u) + z. It is 0 for
a Gaussian. Split it into its even and odd parts in z. By Stein's identities, the next terms of Laplace's series are

    the mean          R E[r]
    the variances     E[(R r_odd)(R z)] + E[(R r_even)²]
    log p(θ)          E[f(u) - f(û) + |z|²/2] + E|r_even|²/6

Unlike importance weights, these do not degenerate with the number of elements: each has a residual of its own.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from quappy.approximations.skewed import natural_moments, skewness_of
from quappy.arrays import Array
from quappy.inference.nested.block_quadrature import BlockQuadrature
from quappy.inference.nested.marginal import Conditional
from quappy.inference.nested.marginal_mode import MarginalMode
from quappy.inference.nested.probes import REACH, Probes
from quappy.inference.nested.tolerance import INTERVAL_SHIFT, share_of_tolerance
from quappy.linalg.cholesky import Cholesky

# Pairs of draws. Within these limits, as many as take about as long as the search for the mode.
_FEWEST_PAIRS = 12
_MOST_PAIRS = 128
_ROW_EVALUATIONS = 400_000

# Laplace's series falls by about this many times the relative error of the worst variance, from one term to the next.
# So it did against quadrature, for logistic and Poisson groups of 1 to 30 rows.
_SERIES_RATIO = 2.5
_DIVERGENT = 1.5  # At such a ratio, not even the size of the next term says anything.
_COUPLING = 0.25  # Blocks meet the other latent elements in their rows too, not only through their variance.
_STEEPEST = 0.8  # It lets a correction grow ninefold from the mode to a probe.

_FARTHEST = 100.0  # In sds.
_FAR_POINTS = 24


@dataclass(frozen=True)
class NextTerms:
    """For each coordinate: the error of its mean or its interval in sds, and the relative error of its variance."""

    log_density: float
    mean: Array
    variance: Array
    conditional_variances: Array


@dataclass(frozen=True)
class Correction:
    """Of the marginal log-density, in the probes' coordinates z.

    It is about a power of a scale, and so levels off toward 0: along each axis it is ``tilt expm1(rate z) / rate``.
    """

    level: float
    tilt: Array
    rates: Array
    error: float
    """The share of the tolerance that is left uncorrected."""

    @classmethod
    def none(cls, axes: int, error: float) -> "Correction":
        return cls(0.0, np.zeros(axes), np.zeros(axes), error)

    def at(self, z: Array, is_linear: Array) -> float:
        return float(self.level + self.tilt @ (z * special.exprel(np.where(is_linear, 0, self.rates * z))))


def paired_noise(rank: int, rows: int) -> Array:
    """Half of a set of mirrored draws. Every coordinate takes each magnitude once, as in a quadrature."""
    magnitudes = _magnitudes(int(np.clip(_ROW_EVALUATIONS // (2 * rows), _FEWEST_PAIRS, _MOST_PAIRS)))
    rng = np.random.default_rng(0)
    shuffled = rng.permuted(np.tile(magnitudes[:, None], rank), axis=0)
    return np.where(rng.random(shuffled.shape) < 0.5, shuffled, -shuffled)


@cache
def _magnitudes(count: int) -> Array:
    """Half-normal quantiles, raised to the power that gives them a normal's second and fourth moments."""
    quantiles = special.ndtri(0.5 + (np.arange(count) + 0.5) / (2 * count))
    powers = np.linspace(1, 1.5, 51)
    squares = quantiles ** (2 * powers[:, None])
    magnitudes = quantiles ** np.interp(3, np.square(squares).mean(axis=1) / squares.mean(axis=1) ** 2, powers)
    return magnitudes / np.sqrt(np.square(magnitudes).mean())


def next_terms(conditional: Conditional, noise: Array, factor: Cholesky | None = None) -> NextTerms:
    """With another `factor` than the conditional's own, for just the elements that it moves."""
    mean = conditional.laplace_mean
    factor = factor or conditional.laplace
    marginal = conditional.marginal
    offsets = factor.unwhiten(noise)
    values, gradients = marginal.unconstrained.gradient(mean + np.vstack([offsets, -offsets]))
    gradients[:, marginal.hyper] = 0
    forward, back = np.split(factor.whiten_gradient(gradients), 2)
    even = (forward + back) / 2
    odd = (forward - back) / 2 + noise
    log_density = values.mean() - conditional.joint_log_density + factor.rank / 2 + np.vecdot(even, even).mean() / 6

    variances = np.where(offsets.any(axis=0), np.square(offsets).mean(axis=0), 1)
    pulls = factor.unwhiten(even) / np.sqrt(variances)
    # For a skewness of s, r_even = s (z² - 1)/2.
    half_squared_skews = np.square(pulls).mean(axis=0)
    variance = (factor.unwhiten(odd) * offsets).mean(axis=0) / variances + half_squared_skews
    # Over thousands of elements, the largest of pure noise would be three standard errors.
    shift = np.maximum(np.abs(pulls.mean(axis=0)) - 3 * np.sqrt(half_squared_skews / len(noise)), 0)

    # Skew moves the ends of an interval, and the sd of a bounded element on its own scale.
    skews = np.sqrt(2 * half_squared_skews)
    shift = np.where(np.isfinite(log_density), np.maximum(shift, INTERVAL_SHIFT * skews), np.inf)
    variance = np.abs(variance) + np.where(marginal.natural.edge_below, skews * np.sqrt(variances), 0)
    return NextTerms(float(log_density), shift, variance, variances)


def uncorrected_shares(conditional: Conditional) -> Array:
    """For each coordinate, how much of Laplace's error is left once quadrature has given the blocks' moments."""
    factor = conditional.laplace
    shares = np.ones(factor.size)
    if factor.elimination is not None and conditional.marginal.block_nodes:
        local = factor.elimination.local
        shares[local] = np.maximum(1 - factor.conditional_variances[local] / factor.variances[local], _COUPLING)
    return shares


def _parts_of_correction(conditional: Conditional, terms: NextTerms, noise: Array) -> Array:
    """What is added to Laplace's log-density, how much of it is a series' first term, and what more nodes add."""
    if not conditional.marginal.block_nodes:
        return np.array([terms.log_density, terms.log_density, 0.0])
    # For the blocks, quadrature sums the whole series.
    blocks = conditional.blocks_alone
    of_the_rest = terms.log_density - next_terms(conditional, noise[:, -blocks.rank :], blocks).log_density
    (at_mean,) = conditional.marginal.unconstrained.log_density(conditional.laplace_mean[None])
    coarse = conditional.held_quadrature
    finer = BlockQuadrature(coarse.objective, coarse.point, coarse.laplace, conditional.node_ladder[2])
    of_the_blocks = at_mean - conditional.joint_log_density + finer.correction
    return np.array([of_the_blocks + of_the_rest, of_the_rest, finer.correction - coarse.correction])


def laplace_correction(probes: Probes, at_mode: NextTerms, noise: Array) -> Correction:
    """Every θ gets the same noise, so that it cancels from the differences."""
    terms = {each: next_terms(each, noise) for pair in probes.pairs for each in pair} | {probes.mode: at_mode}
    parts = {each: _parts_of_correction(each, terms[each], noise) for each in terms}
    tilt, series_tilt, node_tilt = probes.first_differences(parts.__getitem__).T
    curvature = probes.second_differences(parts.__getitem__)[:, 0]
    relative = np.mean([each.variance for each in terms.values()], axis=0)
    ratio = _SERIES_RATIO * relative.max()
    if not (np.isfinite(tilt).all() and ratio < _DIVERGENT):
        return Correction.none(len(tilt), math.inf)

    excess = np.mean([each.variance * each.conditional_variances for each in terms.values()], axis=0)
    through_theta = probes.variances - probes.mode.laplace.conditional_variances
    variances = np.mean([each.conditional_variances for each in terms.values()], axis=0) + through_theta
    shares = uncorrected_shares(probes.mode)
    latent = share_of_tolerance(
        mean=shares * np.mean([each.mean for each in terms.values()], axis=0),
        sd=shares * excess / variances / 2 * (1 + _SERIES_RATIO * relative),
    )
    drift = probes.drift(tilt)[1]
    bends = np.abs(curvature) * probes.covariance.diagonal()
    # The density was measured around the old mode, and its curvature changes on the way to the new one.
    change = bends.max(initial=0) + drift * np.abs(probes.third_derivatives).max(initial=0) / 2
    doubtful = ratio * np.abs(series_tilt) + np.abs(node_tilt) / 2
    doubt = math.sqrt(doubtful @ probes.covariance @ doubtful) + drift * change
    hyper = share_of_tolerance(mean=doubt, sd=bends / 2)
    # An exponential through the probes has curvature / tilt = 2 tanh(rate h / 2) / h.
    half_turns = np.arctanh(np.nan_to_num(REACH * curvature / (2 * tilt)).clip(-_STEEPEST, _STEEPEST))
    slopes = tilt * np.exp(2 * half_turns) / special.exprel(4 * half_turns)
    return Correction(parts[probes.mode][0], slopes, 2 * half_turns / REACH, max(latent, hyper))


def quadrature_error(mode: MarginalMode, conditional: Conditional, nodes: int) -> float:
    """What would change with more `nodes`, at a θ in the bulk around `mode`."""
    finer = conditional.with_nodes(nodes)
    marginal = conditional.marginal
    local = finer.quadrature.local
    drift = np.linalg.norm(mode.axes @ (finer.gradient - conditional.gradient))
    true_mean, true_sd = finer.quadrature.natural_moments(marginal.natural)
    centre, factor, skews = conditional.moments
    sds = np.sqrt(factor.conditional_variances)
    skewness = skewness_of(factor, skews, sds)
    mean, sd = (each[local] for each in natural_moments(marginal.natural, centre, sds, skewness))
    # Quadrature converges slowly enough that the finer rule may have covered only two thirds of the way.
    return 1.5 * share_of_tolerance(mean=np.append((mean - true_mean) / true_sd, drift), sd=sd / true_sd - 1)


def far_error(conditional: Conditional) -> float:
    """What a group's variance has beyond the reach of the nodes or the draws, in a second mode or a long tail."""
    marginal = conditional.marginal
    elimination = conditional.laplace.elimination
    if elimination is None or marginal.objective.is_gaussian or not marginal.objective.splits_into_blocks:
        return 0.0
    local = elimination.local
    # The outermost of n Gauss-Hermite nodes is about 2 sqrt(n) - 1.5 sds out.
    ends = np.geomspace(max(2 * math.sqrt(marginal.nodes) - 1, 4), _FARTHEST, _FAR_POINTS + 1)
    distances = np.append([0, 1], np.sqrt(ends[1:] * ends[:-1]))
    lengths = np.diff(ends)[:, None] / math.sqrt(math.tau)
    shares = np.zeros(local.shape)
    for axis in elimination.block_roots.transpose(2, 0, 1):
        for way in (axis, -axis):
            points = np.tile(conditional.optimum.u, (len(distances), 1))
            points[:, local] += distances[:, None, None] * way
            log_densities = marginal.objective.block_log_densities(points)
            masses = np.nan_to_num(np.exp(log_densities[2:] - log_densities[0])) * lengths
            values = marginal.natural.constrain(points)[:, local]
            unit = np.abs(values[1] - values[0]) * np.linalg.norm(elimination.block_roots, axis=2) / np.abs(way)
            shares += np.nansum(masses[:, :, None] * np.square((values[2:] - values[0]) / unit), axis=0)
    return share_of_tolerance(sd=shares / 2)
