"""Carry many lanes through time, each with its own step size, method and fate.

All lanes begin with the explicit method. Those whose steps are held back by stability, not by accuracy, go on with the
stiff one. A lane that blows up, or would need too many steps, is dropped, and is NaN from there on.
"""

from dataclasses import dataclass, fields

import numpy as np

from quappy.arrays import BLOCK_CELLS, Array, blocks
from quappy.ode.steppers import EXPLICIT, STIFF, Lanes, Stepper, stacked

_TOLERANCE = 1e-8  # For a state's relative error in one step.
_SENSITIVITY_TOLERANCE = 1e-5  # Looser, so that a value and its derivatives nearly always take the same steps.
_DEPTH = 1e-6  # Below this share of its own peak, a state's error is absolute: it may be rounding error by then.
_FIRST_STEP = 1 / 32  # As a share of the lane's span of time, like the next two.
_LONGEST_FORCED_STEP = 1 / 16  # A longer step could pass over a pulse in a rate that uses the time.
_FIRST_MOVE = 1e-9  # A state that leaves 0 as a high power of t has the same relative error however short the step.
_SHORTEST_STEP = 1e-12  # As a share of the time elapsed. Steps shrink past this on the way to a singularity.
_AT_A_STOP = 1e-6  # As a share of the interval between stops, for the rounding of their times.
_SAFETY = 0.8
_STEP_CHANGE = (0.1, 6.0)
_STIFFNESS_EVERY, _PACE_EVERY = 40, 200  # Steps between reviews. A transient can take a hundred.
_GATHERING_SPEED = 3  # The growth in elapsed time between two reviews of pace. At a steady pace it is at most 2.
_NOISE = 100 * _TOLERANCE * _DEPTH  # The error that many steps leave in a decayed state, as a share of its peak.
_NEAR_INSTABILITY = 2.5  # Of step size x decay rate. The explicit method is accurate to about 1, and stable to 6.
_WORTH_SWITCHING = 100  # Explicit steps still to go. A stiff step costs about five.


@dataclass
class _Front:
    """Where the unfinished lanes have got to. Times count from each lane's start."""

    lane: Array
    elapsed: Array
    span: Array
    stops: Array
    """The times that no step may cross."""
    intervals: Array
    """At which each of those recurs, or 0."""
    step: Array
    y: Array
    peak: Array
    """The largest size that each component has had."""
    per_input: Array
    """For each derivative, 1 over the product of its inputs: the size of a sensitivity, in units of its state."""
    reviewed: Array
    """The time elapsed at the last review of pace."""
    pending: Array
    """The first output that has not been passed."""

    def take(self, keep: Array) -> "_Front":
        return _Front(*(getattr(self, field.name)[..., keep] for field in fields(self)))

    @staticmethod
    def join(fronts: list["_Front"]) -> "_Front":
        names = [field.name for field in fields(_Front)]
        return _Front(*(np.concatenate([getattr(front, name) for front in fronts], axis=-1) for name in names))


class _Outputs:
    """The wanted (lane, elapsed time) pairs, sorted, each with the beginning of the step that passed it.

    They are reached afterwards, all at once, by one shorter step from there. So they cost no steps along the way.
    """

    def __init__(self, lane: Array, elapsed: Array, components: int) -> None:
        self.lane = lane
        self.elapsed = elapsed
        # Complex numbers sort by their real part first.
        self.keys = lane + 1j * elapsed
        self.origin = np.empty(len(lane))
        self.y = np.empty((components, len(lane)))
        self.peak = np.empty_like(self.y)
        self.passed = np.zeros(len(lane), np.intp)
        """At the first output of a step, how many the step passed. Only there are the other arrays filled."""

    def record(self, front: _Front, reached: Array, is_accepted: Array) -> None:
        after = np.where(is_accepted, self.keys.searchsorted(front.lane + 1j * reached, "right"), front.pending)
        (passing,) = (after > front.pending).nonzero()
        first = front.pending[passing]
        self.passed[first] = after[passing] - first
        self.origin[first] = front.elapsed[passing]
        self.y[:, first] = front.y[:, passing]
        self.peak[:, first] = front.peak[:, passing]
        front.pending = after

    def reach(self, lanes: Lanes, stepper: Stepper, values: Array) -> None:
        """Fill in `values` for the outputs that were recorded since the last call."""
        first = np.repeat(np.arange(len(self.passed)), self.passed)
        outputs = first + np.arange(len(first)) - first.searchsorted(first)
        states = lanes.equations.states
        for some in blocks(len(first), max(BLOCK_CELLS // (4 * len(values)), 1024)):
            at = outputs[some]
            origin = self.origin[first[some]]
            y, _ = stepper.step(lanes.take(self.lane[at]), origin, self.y[:, first[some]], self.elapsed[at] - origin)
            # A state that has decayed to within its error of 0 would have a random sign, and so no logarithm.
            is_noise = np.abs(y[:states]) < _NOISE * self.peak[:states, first[some]]
            y[:states] = np.where(is_noise, np.abs(y[:states]), y[:states])
            values[:, at] = y
        self.passed[:] = 0


def integrate(lanes: Lanes, lane: Array, elapsed: Array, most_steps: int) -> Array:
    """Components x outputs. The outputs are sorted by `lane`, then by the time `elapsed`, and every lane has some."""
    front = _at_start(lanes, lane, elapsed)
    outputs = _Outputs(lane, elapsed, len(front.y))
    values = np.full(outputs.y.shape, np.nan)
    initial = front.y
    is_defined = np.isfinite(initial).all(axis=0)
    stiff = _advance(front.take(is_defined & (front.span > 0)), lanes, EXPLICIT, outputs, most_steps)
    outputs.reach(lanes, EXPLICIT, values)
    if stiff:
        _advance(_Front.join(stiff), lanes, STIFF, outputs, most_steps)
        outputs.reach(lanes, STIFF, values)
    values[:, elapsed == 0] = initial[:, lane[elapsed == 0]]
    values[:, elapsed < 0] = np.nan
    return values


def _at_start(lanes: Lanes, lane: Array, elapsed: Array) -> _Front:
    equations = lanes.equations
    numbers = np.arange(len(lanes.start))
    span = elapsed[lane.searchsorted(numbers, "right") - 1]
    y = stacked(equations.initial(*lanes.inputs), len(span))
    landmarks = stacked(equations.landmarks(*lanes.inputs), len(span))
    sizes = np.maximum(np.abs(lanes.inputs), 1e-30)
    return _Front(
        lane=numbers,
        elapsed=np.zeros(len(span)),
        span=span,
        stops=np.vstack([landmarks[::2] - lanes.start, span]),
        intervals=np.vstack([np.abs(landmarks[1::2]), np.zeros(len(span))]),
        step=_FIRST_STEP * span,
        y=y,
        peak=np.abs(y),
        per_input=np.array([1 / sizes[list(each)].prod(axis=0) for each in equations.derivatives]),
        reviewed=np.zeros(len(span)),
        pending=lane.searchsorted(numbers),
    )


def _advance(front: _Front, all_lanes: Lanes, stepper: Stepper, outputs: _Outputs, most_steps: int) -> list[_Front]:
    """Step until each lane has finished or failed. Returns those that turned out to be stiff."""
    stiff = []
    lanes = all_lanes.take(front.lane)
    for count in range(1, most_steps + 1):
        if not len(front.lane):
            break
        _try_step(front, lanes, stepper, outputs)
        goes_on = (front.elapsed < front.span) & (front.step > _SHORTEST_STEP * front.elapsed + 1e-30 * front.span)
        if stepper is EXPLICIT and count % _STIFFNESS_EVERY == 0:
            is_stiff = goes_on & _is_stiff(front, lanes)
            stiff += [front.take(is_stiff)] if is_stiff.any() else []
            goes_on &= ~is_stiff
        if count % _PACE_EVERY == 0:
            goes_on &= ~_is_hopeless(front, count, most_steps)
            front.reviewed = front.elapsed
        if not goes_on.all():
            front = front.take(goes_on)
            lanes = all_lanes.take(front.lane)
    return stiff


def _try_step(front: _Front, lanes: Lanes, stepper: Stepper, outputs: _Outputs) -> None:
    wanted = front.step
    stop = front.span
    if lanes.equations.system.uses_time:
        wanted = np.minimum(wanted, _LONGEST_FORCED_STEP * front.span)
        stop = _next_stop(front)
    reached = np.minimum(front.elapsed + wanted, stop)
    step = reached - front.elapsed
    y, error = stepper.step(lanes, front.elapsed, front.y, step)
    peak = np.maximum(front.peak, np.abs(y))
    ratios = error / _allowed_error(front, lanes, y, peak)
    if (is_short := step < _FIRST_MOVE * front.span).any():
        ratios[is_short & (front.peak == 0) & np.isfinite(y)] = 0
    ratio = ratios.max(axis=0)
    is_accepted = ratio <= 1
    outputs.record(front, reached, is_accepted)
    # fmax passes over the NaN of a step that overflowed, which therefore shrinks all that it may.
    change = np.minimum(np.fmax(_SAFETY * ratio ** (-1 / stepper.order), _STEP_CHANGE[0]), _STEP_CHANGE[1])
    front.step = np.where(is_accepted & (reached == stop), wanted, step * change)
    front.elapsed = np.where(is_accepted, reached, front.elapsed)
    front.y = np.where(is_accepted, y, front.y)
    front.peak = np.where(is_accepted, peak, front.peak)


def _next_stop(front: _Front) -> Array:
    stops = front.stops
    if front.intervals.any():
        passed = np.floor((front.elapsed - stops) / front.intervals + _AT_A_STOP)
        stops = np.where(front.intervals > 0, stops + (passed + 1) * front.intervals, stops)
    return np.where(stops > front.elapsed, stops, np.inf).min(axis=0)


def _allowed_error(front: _Front, lanes: Lanes, y: Array, peak: Array) -> Array:
    """For each component. It depends on no units."""
    states = lanes.equations.states
    is_log = np.array(lanes.equations.system.is_log)[:, None]
    size = np.maximum(np.abs(y[:states]), np.abs(front.y[:states]))
    allowed = _TOLERANCE * np.where(is_log, 1 + _DEPTH * size, size + _DEPTH * peak[:states])
    if len(y) > states:
        typical = front.per_input[1:, None] * np.where(is_log, 1.0, peak[:states])
        allowed = np.vstack([allowed, _SENSITIVITY_TOLERANCE * (peak[states:] + typical.reshape(-1, y.shape[1]))])
    return allowed + 1e-300


def _is_stiff(front: _Front, lanes: Lanes) -> Array:
    is_stiff = front.span - front.elapsed > _WORTH_SWITCHING * front.step
    (far,) = is_stiff.nonzero()
    jacobians = lanes.take(far).jacobian(front.elapsed[far], front.y[:, far], front.step[far])
    fastest_decay = -np.linalg.eigvals(jacobians).real.min(axis=1)
    is_stiff[far] = fastest_decay * front.step[far] > _NEAR_INSTABILITY
    return is_stiff


def _is_hopeless(front: _Front, count: int, most_steps: int) -> Array:
    """Whether a lane would run out of steps at its pace so far, and is not gathering speed, as after a transient."""
    return (count * front.span > most_steps * front.elapsed) & (front.elapsed < _GATHERING_SPEED * front.reviewed)
