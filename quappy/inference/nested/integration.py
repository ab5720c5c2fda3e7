"""Weighted points that integrate a multilevel model's marginal density: a lattice, or for many axes a sample."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from quappy.arrays import Array
from quappy.inference.importance.sampler import Proposal
from quappy.inference.nested.marginal import Conditional, NoConditionalMode
from quappy.inference.nested.marginal_mode import LogDensity, Tick
from quappy.inference.optimize.newton import End
from quappy.linalg.cholesky import Cholesky

# By the number of axes, in sds. For a smooth density, the trapezoid rule's error falls as exp(-2 pi^2 / step^2).
LATTICE_STEPS = {0: 1.0, 1: 0.5, 2: 0.95, 3: 1.35}

_STRETCH = 3.0  # Beyond this many sds the lattice spreads out, to follow a long tail cheaply.
_MOST_POINTS = 2000
_NEGLIGIBLE = 14.0
_ENDLESS = 30.0  # A rise in a log scale that only an improper posterior allows.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@dataclass
class Rule:
    """Values of theta, and for each the latent elements' mean, spread, skew and response to theta."""

    log_density: LogDensity
    tick: Tick
    thetas: list[Array] = field(default_factory=list)
    log_weights: list[float] = field(default_factory=list)
    parts: list[tuple[Array, Cholesky, Array, Array]] = field(default_factory=list)
    highest: float = -math.inf
    ess: float = math.inf
    """How many independent points a sample is worth. A lattice has no such error."""

    def add(self, conditional: Conditional | None, log_volume: float) -> float:
        """Returns the log weight."""
        self.tick()
        if conditional is None or not math.isfinite(log_weight := self.log_density(conditional) + log_volume):
            return -math.inf
        self.highest = max(self.highest, log_weight)
        if log_weight > self.highest - _NEGLIGIBLE:
            self.thetas.append(conditional.theta)
            self.log_weights.append(log_weight)
            self.parts.append((*conditional.moments, conditional.skews, conditional.slopes))
        return log_weight

    @property
    def log_total(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights))

    @property
    def weights(self) -> Array:
        return np.exp(np.array(self.log_weights) - self.log_total)


def on_lattice(rule: Rule, centre: Conditional, axes: Array) -> Rule:
    """Spread outward from the centre for as long as points matter. `axes` are rows, one sd long."""
    size, origin, marginal = len(axes), centre.theta, centre.marginal
    step, is_log = LATTICE_STEPS[size], np.isin(marginal.outer, marginal.constraints.half)
    axes, home = _askew(size) @ axes, (0,) * size
    pending, seen = deque([(home, centre)]), {home}
    while pending:
        place, neighbour = pending.popleft()
        radius = step * math.hypot(*place) / _STRETCH
        stretch = math.sinh(radius) / radius if radius else 1.0
        offset = step * stretch * np.array(place) @ axes
        here = neighbour.moved(origin + offset - neighbour.theta, tolerance=1e-2) if radius else centre
        log_weight = rule.add(here, math.log(step**size * math.cosh(radius) * stretch ** (size - 1)))
        # A large scale counts for more, because its square sets the variances.
        rise = float(offset[is_log].max(initial=0))
        if here is None or log_weight + min(2 * rise, 5) < rule.highest - (4.5 if size > 1 else 7):
            continue
        if rise > _ENDLESS or len(seen) > _MOST_POINTS:
            suspects = marginal.outer[is_log & (offset == rise)] if rise > _ENDLESS else marginal.outer
            raise NoConditionalMode(
                replace(here.optimum, end=End.RUNAWAY if rise > _ENDLESS else End.STUCK, suspects=suspects)
            )
        for axis in range(size):
            for onward in ((*place[:axis], place[axis] + way, *place[axis + 1 :]) for way in (1, -1)):
                if onward not in seen:
                    seen.add(onward)
                    pending.append((onward, here))
    return rule


def _askew(size: int) -> Array:
    """A rotation after which no two points of a lattice share a coordinate, so that quantiles are not coarse."""
    rotation = np.eye(size)
    for axis in range(size - 1):
        cosine, sine = math.cos((axis + 1) * _GOLDEN_ANGLE / 4), math.sin((axis + 1) * _GOLDEN_ANGLE / 4)
        rotation[axis : axis + 2] = np.array([[cosine, sine], [-sine, cosine]]) @ rotation[axis : axis + 2]
    return rotation


def by_sampling(empty: Rule, centre: Conditional, axes: Array, count: int) -> Rule:
    """Quasi-random points of a t, bent to the density's skew along `axes`, and adapted until their weights are even."""
    size = len(axes)
    reaches = np.array([[_reach(empty.log_density, centre, way * axis) for axis in axes] for way in (1, -1)])
    scales, skews = reaches.mean(axis=0), np.clip(1.5 * (reaches[0] - reaches[1]) / reaches.sum(axis=0), -0.6, 0.6)
    proposal = Proposal(np.zeros(size), np.eye(size), freedom=max(8.0, 2.0 * size))
    for attempt in range(3):
        rule, places, kept = Rule(empty.log_density, empty.tick), proposal.points(count, attempt), list[Array]()
        steps = scales * (places + skews * (np.hypot(1, places) - 1)) @ axes
        log_volumes = np.log(scales * (1 + skews * places / np.hypot(1, places))).sum(axis=1) - proposal.log_density(
            places
        )
        for place, step, log_volume in zip(places, steps, log_volumes, strict=True):
            rule.add(centre.moved(step, tolerance=1e-2), log_volume - math.log(count))
            kept += [place] * (len(rule.thetas) - len(kept))
        rule.ess = float(1 / np.square(rule.weights).sum())
        if rule.ess > min(0.5 * count, 100 if attempt or size > 12 else 200):
            break
        proposal, count = proposal.adapted(np.array(kept), rule.weights), min(2 * count, 1024)
    return rule


def _reach(log_density: LogDensity, centre: Conditional, axis: Array) -> float:
    """The sd, in lengths of `axis`, of the half bell that falls as far as the density does at twice that length."""
    there = centre.moved(2 * axis, tolerance=1e-2)
    fall = math.inf if there is None else log_density(centre) - log_density(there)
    return math.sqrt(2 / np.clip(np.nan_to_num(fall, nan=8), 0.5, 8))
