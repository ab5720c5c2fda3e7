"""Weighted points that integrate the hyperparameters' marginal density: a lattice, or for many axes a sample."""

import math
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quappy.arrays import Array
from quappy.inference.importance import pareto
from quappy.inference.importance.proposal import Proposal
from quappy.inference.nested.frame import Frame
from quappy.inference.nested.marginal import FOR_WEIGHTS, Conditional
from quappy.inference.nested.probes import REACH
from quappy.inference.nested.scale_tails import scale_tails
from quappy.inference.nested.tolerance import ALLOWED, SMALL, share_of_tolerance
from quappy.linalg.cholesky import Cholesky

# By the number of axes, in sds. For a smooth density, the trapezoid rule's error falls as exp(-2 pi² / step²).
_LATTICE_STEPS = {1: 0.5, 2: 0.95, 3: 1.35}
LATTICE_AXES = max(_LATTICE_STEPS)
_FINER = 0.65
_STRETCH = 3.0  # Beyond this many sds the lattice spreads out, to follow a long tail cheaply.
_MOST_POINTS = 1500
# How far below the highest a point's importance may be, in nats, for its neighbours to be visited, and to be kept.
_EDGE = {1: 7.0, 2: 4.5, 3: 4.5}
_NEGLIGIBLE = 12.0
_ENDLESS = 14.0  # The log leverage of a point 2,000 sds out. If such points still matter, no sd can be trusted.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))

_ASTRAY = 25.0  # The squared detour, in sds, of a point as heavy as any.

_ROUNDS = (128, 128, 256, 512)  # How many more points each adds to a sample.
_EXCESS = 1.5  # In nats. A tail whose points would weigh so much more than one at the mode gets its own.
_IN_A_TAIL = 4  # Each tail gets so many times fewer.
_LARGEST_K = 0.7
_LEVEL = 10.0  # Weights under this many times their even share can have any k.
_REPLICATES = 8


@dataclass(frozen=True)
class Point:
    """A value of θ, and the latent elements' distribution there."""

    log_weight: float
    mean: Array
    factor: Cholesky
    skews: Array
    slopes: Array
    detour: float
    """The squared length of the step along the Gaussian axes, in sds."""
    subset: int
    """Each subset is a coarser rule by itself."""


class Rule:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.points: list[Point] = []
        self.highest = -math.inf
        self.error = 0.0
        """The share of the tolerance that the choice of points uses."""

    def add(self, conditional: Conditional | None, log_volume: float, subset: int = 0) -> tuple[float, float]:
        """Returns the log of its weight, and of its leverage."""
        if conditional is None:
            return -math.inf, 0.0
        log_density, step = self.frame.integrand(conditional)
        log_weight = log_density + log_volume
        log_leverage = self._log_leverage(conditional)
        if not math.isfinite(log_weight + log_leverage):
            return -math.inf, 0.0
        self.highest = max(self.highest, log_weight)
        if log_weight + log_leverage > self.highest - _NEGLIGIBLE:
            mean, factor, skews = conditional.moments
            slopes = conditional.slopes + self.frame.slope_correction
            mean = mean + step @ self.frame.gaussian_axes @ slopes
            self.points.append(Point(log_weight, mean, factor, skews, slopes, float(step @ step), subset))
        return log_weight, log_leverage

    def reweighted(self, log_factors: Array) -> "Rule":
        rule = Rule(self.frame)
        pairs = zip(self.points, log_factors, strict=True)
        rule.points = [replace(point, log_weight=point.log_weight + factor) for point, factor in pairs]
        return rule

    def _log_leverage(self, conditional: Conditional) -> float:
        """By what factor a point counts for more in some element's variance than one 2 sds out does."""
        centre, variances = self._yardstick
        offsets = conditional.marginal.constraints.constrain(conditional.u) - centre
        return math.log(max(((offsets**2 + conditional.laplace.conditional_variances) / variances).max() / 4, 1))

    @cached_property
    def _yardstick(self) -> tuple[Array, Array]:
        probes = self.frame.probes
        constrain = probes.mode.marginal.constraints.constrain
        spreads = np.square(probes.first_differences(lambda each: constrain(each.u))).sum(axis=0)
        return constrain(probes.mode.u), spreads + probes.mode.laplace.conditional_variances

    @cached_property
    def log_total(self) -> float:
        return float(np.logaddexp.reduce([point.log_weight for point in self.points]))

    @cached_property
    def weights(self) -> Array:
        return np.exp(np.array([point.log_weight for point in self.points]) - self.log_total)

    @cached_property
    def means(self) -> Array:
        return np.array([point.mean for point in self.points])

    def disagreement(self, subsets: int) -> float:
        """The standard error of the hyperparameters' moments, from their subsets, as a share of the tolerance."""
        marginal = self.frame.probes.mode.marginal
        values = marginal.constraints.constrain(self.means)[:, marginal.hyper]
        offsets = values - self.weights @ values
        # What the Gaussian axes spread counts too, or an element that lies along them would be judged on noise.
        moves = self.frame.gaussian_axes @ self.frame.probes.mode.slopes
        centre = self.weights @ self.means
        spreads = (marginal.constraints.constrain(centre + moves) - marginal.constraints.constrain(centre)) ** 2
        between = self.weights @ offsets**2
        variances = between + spreads.sum(axis=0)[marginal.hyper]
        members = np.equal.outer(np.arange(subsets), [point.subset for point in self.points]) * self.weights
        scale = math.sqrt(subsets / (subsets - 1))
        return share_of_tolerance(
            mean=scale * np.linalg.norm(members @ offsets, axis=0) / np.sqrt(variances),
            sd=scale * np.linalg.norm(members @ (offsets**2 - between), axis=0) / variances / 2,
        )

    @property
    def has_gone_astray(self) -> bool:
        """Whether the last point alone puts `detour_error` far beyond what is allowed."""
        last = self.points[-1]
        return last.detour * math.exp(last.log_weight - self.highest) > _ASTRAY

    @property
    def detour_error(self) -> float:
        """A step along the Gaussian axes uses the mode's curvature, which may be a tenth off for each sd stepped."""
        return share_of_tolerance(mean=0.1 * self.weights @ [point.detour for point in self.points])


def integrate(frame: Frame, *, may_give_up: bool) -> Rule:
    """If it `may_give_up`, it does so as soon as it sees that the rule cannot be verified."""
    size = len(frame.axes)
    if not size:
        rule = Rule(frame)
        rule.add(frame.probes.mode, 0.0)
        return rule
    if size not in _LATTICE_STEPS:
        return _by_sampling(frame, may_give_up=may_give_up)
    rule = _on_lattice(frame, _LATTICE_STEPS[size])
    can_refine = rule.detour_error <= SMALL and len(rule.points) < _MOST_POINTS * _FINER**size
    if ALLOWED < rule.error < math.inf and can_refine:
        return _on_lattice(frame, _FINER * _LATTICE_STEPS[size])
    return rule


def _on_lattice(frame: Frame, step: float) -> Rule:
    """Spread outward from the centre for as long as points matter."""
    size = len(frame.axes)
    centre = frame.probes.mode
    rule = Rule(frame)
    axes = _askew(size) @ frame.axes
    home = (0,) * size
    pending = deque([(home, centre, -math.inf)])
    seen = {home}
    lost = -math.inf
    while pending:
        place, neighbour, neighbour_weight = pending.popleft()
        radius = step * math.hypot(*place) / _STRETCH
        stretch = math.sinh(radius) / radius if radius else 1.0
        theta = centre.theta + step * stretch * np.array(place) @ axes
        here = neighbour.moved(theta - neighbour.theta, FOR_WEIGHTS) if radius else centre
        log_volume = math.log(step**size * math.cosh(radius) * stretch ** (size - 1))
        log_weight, log_leverage = rule.add(here, log_volume, sum(place) % 2)
        if here is None or log_weight == -math.inf:
            lost = np.logaddexp(lost, neighbour_weight)
        elif rule.has_gone_astray:
            lost = math.inf
            break
        elif log_weight + log_leverage < rule.highest - _EDGE[size]:
            continue
        elif log_leverage > _ENDLESS or len(seen) > _MOST_POINTS:
            lost = math.inf
        else:
            for onward in _neighbours(place):
                if onward not in seen:
                    seen.add(onward)
                    pending.append((onward, here, log_weight))
    # The black and the white points err in opposite ways, and together by far less than half as much as either.
    # A point with no mode may have weighed as much as its neighbour, and lain 3 sds out.
    rule.error = max(rule.disagreement(2) / 2, share_of_tolerance(sd=4.5 * np.exp(lost - rule.log_total)))
    return rule


def _neighbours(place: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(*place[:axis], at + way, *place[axis + 1 :]) for axis, at in enumerate(place) for way in (1, -1)]


def _askew(size: int) -> Array:
    """A rotation after which no two points of a lattice share a coordinate, so that quantiles are not coarse."""
    rotation = np.eye(size)
    for axis in range(size - 1):
        angle = (axis + 1) * _GOLDEN_ANGLE / 4
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        rotation[axis : axis + 2] = turn @ rotation[axis : axis + 2]
    return rotation


def _by_sampling(frame: Frame, *, may_give_up: bool) -> Rule:
    """Quasi-random points of a t, bent to the density's skew along each axis, and adapted until they suffice."""
    size = len(frame.axes)
    bend = _Bend.of(frame)
    proposal = Proposal(np.zeros(size), np.eye(size), freedom=max(8.0, 2.0 * size))
    tails = _missed_tails(frame, bend, proposal)
    if tails and frame.is_gaussian.any():
        # A step along the Gaussian axes from so far out would go astray.
        return _by_sampling(replace(frame, is_gaussian=np.zeros_like(frame.is_gaussian)), may_give_up=may_give_up)
    found = Rule(frame)
    used: list[tuple[Proposal, int]] = []
    places = np.empty((0, size))
    is_kept: list[bool] = []
    for done, count in enumerate(_ROUNDS, 1):
        for each, share in [(proposal, count), *((tail, count // _IN_A_TAIL) for tail in tails)]:
            new = each.points(share, stream=len(used))
            steps = bend.forward(new) @ frame.axes
            log_jacobians = np.log(bend.slopes(new)).sum(axis=1)
            for number, (step, log_jacobian) in enumerate(zip(steps, log_jacobians, strict=True)):
                before = len(found.points)
                found.add(frame.probes.mode.moved(step, FOR_WEIGHTS), log_jacobian, number * _REPLICATES // share)
                is_kept.append(len(found.points) > before)
            used.append((each, share))
            places = np.vstack([places, new])

        # All rounds together are one sample from the mixture of their proposals.
        densities = np.logaddexp.reduce([each.log_density(places[is_kept]) + math.log(n) for each, n in used])
        rule = found.reweighted(-densities)
        if not rule.points:
            break
        log_weights = np.full(len(places), -np.inf)
        log_weights[is_kept] = [point.log_weight for point in rule.points]
        weights, k = pareto.smooth(log_weights)
        has_tail = k > _LARGEST_K and weights.max() * len(places) > _LEVEL
        rule.error = math.inf if has_tail else 1.5 * rule.disagreement(_REPLICATES)
        is_hopeless = done > 1 and rule.error > ALLOWED * math.sqrt(sum(_ROUNDS) / sum(_ROUNDS[:done]))
        if rule.error <= math.sqrt(ALLOWED**2 - SMALL**2) or (may_give_up and is_hopeless):
            break
        proposal = proposal.adapted(places, weights)
    return rule


@dataclass(frozen=True)
class _Bend:
    """Along each axis, z + b (sqrt(1 + z²) - 1)."""

    b: Array

    @classmethod
    def of(cls, frame: Frame) -> "_Bend":
        """That which gives a Gaussian the skew that the probes saw."""
        probes = frame.probes
        falls = [[probes.mode.log_density - each.log_density for each in pair] for pair in probes.pairs]
        up, down = (REACH / np.sqrt(2 * np.clip(falls, 0.3, 8)))[~frame.is_gaussian].T
        return cls((REACH * (up - down) / (up + down)).clip(-0.6, 0.6))

    def forward(self, z: Array) -> Array:
        return z + self.b * (np.hypot(1, z) - 1)

    def inverse(self, bent: Array) -> Array:
        b, shifted = self.b, bent + self.b
        return (shifted - b * np.sqrt(shifted**2 + 1 - b**2)) / (1 - b**2)

    def slopes(self, z: Array) -> Array:
        return 1 + self.b * z / np.hypot(1, z)


def _missed_tails(frame: Frame, bend: _Bend, proposal: Proposal) -> list[Proposal]:
    """One for each tail that the `proposal` would seldom reach."""
    mode = frame.probes.mode
    axes = np.vstack([frame.axes, frame.gaussian_axes])
    to_frame = np.linalg.inv(axes)[:, : len(frame.axes)]
    missed = []
    for tail in scale_tails(mode, axes.T @ axes):
        centre = bend.inverse((tail.centre - mode.theta) @ to_frame)
        slopes = bend.slopes(centre)
        at_mode, in_tail = proposal.log_density(np.stack([proposal.centre, centre]))
        if tail.log_height + np.log(slopes).sum() > in_tail - at_mode + _EXCESS:
            root = np.linalg.cholesky(to_frame.T @ tail.covariance @ to_frame)
            missed.append(Proposal.around(centre, root / slopes[:, None]))
    return missed
