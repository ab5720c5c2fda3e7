"""Why a fit failed, in the names of the model. Each message says only what has been established."""

import numpy as np

from quappy.approximations.gaussian import Gaussian
from quappy.arrays import Array
from quappy.errors import FitError, Span
from quappy.fit.compiled_problem import CompiledProblem
from quappy.inference.mcmc.run import LARGEST_RHAT, Run
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode
from quappy.inference.problem import Problem
from quappy.model.model import Model

_SAMPLED = 'Leave out method="laplace", and the posterior is sampled.'
_FAILURES = {
    End.RIDGE: (
        "{names} {are} not identified: the posterior is level along some direction, so it has no single peak.",
        "Remove a redundant term or a predictor that separates the outcomes, or use priors such as normal(0, 1).",
    ),
    End.RUNAWAY: (
        "{names} {run} off to infinity: the posterior keeps rising, and has no peak.",
        "A predictor may separate the outcomes perfectly, or a group have only zeros. "
        "Use a prior such as normal(0, 1).",
    ),
    End.SPIKE: (
        "The density grows without limit as {names} {near} a bound, so there is no mode to approximate.",
        "If that is a scale, the model may fit the data exactly. Give it a prior such as lognormal(0, 1).",
    ),
    End.STUCK: ("The search found no peak: {names} did not settle.", f"Pass start=. Or l{_SAMPLED[1:]}"),
    End.BOUND: ("The mode has {names} on a bound, where the posterior has no bell curve.", _SAMPLED),
    End.KINK: (
        "The mode has {names} at a kink or an edge of the density, where the posterior has no bell curve.",
        _SAMPLED,
    ),
    End.PEAK: ("The curvature at the mode is not that of a peak in {names}.", _SAMPLED),
}
_ONE = {"are": "is", "run": "runs", "near": "nears"}
_SEVERAL = {"are": "are", "run": "run", "near": "near"}


def refuse_hopeless(model: Model, problem: Problem, best: Mode) -> None:
    """Raise if the search shows that no method can integrate the density."""
    if best.end is End.NO_DENSITY:
        raise no_density(model, problem)
    # With an element for each row any data is fitted exactly, but in so small a volume that it holds no mass.
    if len(collapsed := problem.collapsed(best.point)) and model.layout.size <= model.table.size:
        raise failure(model, End.SPIKE, collapsed)
    # A proper prior leaves any ridge or slope with a finite mass.
    can_run = problem.has_flat_prior & ~problem.constraints.edge_above
    if best.end in (End.RIDGE, End.RUNAWAY) and can_run[best.suspects if len(best.suspects) else ...].any():
        raise failure(model, best.end, best.suspects)


def failure(model: Model, end: End, suspects: Array) -> FitError:
    suspects = suspects if len(suspects) else np.arange(model.layout.size)
    cause, remedy = _FAILURES[end]
    cause = cause.format(names=model.layout.describe(suspects), **(_SEVERAL if len(suspects) > 1 else _ONE))
    return FitError(cause, span_of(model, suspects[0]), remedy)


def no_density(model: Model, problem: Problem) -> FitError:
    if isinstance(problem, CompiledProblem) and (impossible := problem.impossible_row()) is not None:
        likelihood, row = impossible
        return FitError(
            f"{likelihood.names[0]!r} is impossible in {row}, at every value of the parameters that was tried.",
            likelihood.span,
            "Look in that row for a value that fixes an argument, as an exposure of 0 does a rate. "
            "Mend or remove the row.",
        )
    risky = [each for each in (*model.spec.likelihoods, *model.spec.priors) if each.risks or each.walls]
    names = [name for each in risky or model.spec.likelihoods for name in each.parents] or model.layout.parameters
    return FitError(
        f"No values of {model.layout.describe(model.layout.elements(dict.fromkeys(names)))} were found that give "
        "the data a finite density.",
        risky[0].span if risky else None,
        "Use a link that keeps each argument in range, such as log(...) or logit(...), or pass start=.",
    )


def improper(model: Model, elements: Array) -> FitError:
    return FitError(
        f"The posterior is improper: however far {model.layout.describe(elements)} goes, there is as much mass beyond.",
        span_of(model, elements[0]),
        "Give it a proper prior, such as normal(0, 1), or exponential(1) for a scale.",
    )


def unconverged(model: Model, run: Run, ess: int) -> tuple[str, str]:
    """The cause, and the remedy."""
    describe, faults = model.layout.describe, ["Sampling did not converge."]
    worst_first = np.argsort(run.ess)
    if len(unmixed := worst_first[run.rhat[worst_first] > LARGEST_RHAT]):
        faults.append(f"The chains disagree about {describe(unmixed)} (R-hat up to {run.rhat.max():.2f}).")
    elif len(scarce := worst_first[run.ess[worst_first] < ess]):
        faults.append(f"The effective sample size of {describe(scarce)} is as low as {run.ess.min():,.0f}.")
    if run.diverging.any():
        faults.append(f"{run.diverging.sum():,} of {run.diverging.size:,} transitions diverged.")
    return " ".join(faults), "Tighter priors usually help. The error's .posterior holds the attempt, for traceplot."


def span_of(model: Model, element: int) -> Span | None:
    """Where an element gets its prior."""
    return next((prior.density.span for prior in model.priors if element in prior.elements), None)


def no_bell_curve(model: Model, mode: Mode) -> str:
    """Why a search's end has none, as the start of a sentence."""
    names = model.layout.describe(mode.suspects if len(mode.suspects) else range(model.layout.size))
    return {
        End.RIDGE: f"The posterior is level in {names}",
        End.BOUND: f"The mode has {names} on a bound",
        End.SPIKE: f"The density of {names} is infinite on a bound",
        End.KINK: f"The mode has {names} at a kink or an edge of the density",
        End.PEAK: "The curvature at the mode is not that of a peak",
    }.get(mode.end, f"The search found no peak in {names}")


def place_of(model: Model, point: Array, gaussian: Gaussian) -> str:
    """The values in which a point differs most from a mode."""
    distances = np.abs(point - gaussian.mean) / gaussian.sds
    apart = np.flatnonzero(distances >= 0.3 * distances.max())[:3]
    return ", ".join(f"{model.layout.names[element]} = {point[element]:.3g}" for element in apart)
