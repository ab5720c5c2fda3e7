"""Why a search found no bell curve, in the names of the model."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from quappy.arrays import Array
from quappy.errors import FitError, Span
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import Mode
from quappy.model.model import Model

_Z_89 = float(special.ndtri(0.945))
_NOTABLE_SHARE = 0.05

_FAILURES = {
    End.RIDGE: (
        "{names} {are} not identified: the posterior is level along some direction, so it has no single peak.",
        "Remove a redundant term or a predictor that separates the outcomes, or use priors such as normal(0, 1).",
    ),
    End.RUNAWAY: (
        "{names} {run} off to infinity: the posterior keeps rising, and has no peak.",
        "A predictor may separate the outcomes perfectly, or a group have only zeros. Use a prior such as normal(0, "
        "1).",
    ),
    End.SPIKE: (
        "The density grows without limit as {names} {near} a bound, so there is no mode to approximate.",
        "If that is a scale, the model fits the data exactly. Give it a prior such as lognormal(0, 1), "
        "or, if a vector has an element for each row, name that vector in integrate=.",
    ),
    End.STUCK: (
        "The search found no peak: {names} did not settle.",
        "The data may say too little about them. Tighten their priors, pass start=, or use qp.nuts.",
    ),
    End.BOUND: (
        "The mode has {names} on a bound, where the posterior has no bell curve.",
        "Use qp.nuts, or a prior that vanishes at the bound. With few elements, the default method refines such a fit.",
    ),
    End.KINK: (
        "The mode has {names} at a kink or an edge of the density, where the posterior has no bell curve.",
        "Use qp.nuts, or smooth the model. With few elements, the default method refines such a fit.",
    ),
    End.PEAK: (
        "The curvature at the mode is not that of a peak in {names}.",
        "Tighten their priors, or use qp.nuts.",
    ),
}


def failure(model: Model, end: End, suspects: Array) -> FitError:
    if end is End.NO_DENSITY:
        risky = [each for each in (*model.spec.likelihoods, *model.spec.priors) if each.risks or each.walls]
        names = [name for each in risky or model.spec.likelihoods for name in each.parents] or model.layout.parameters
        return FitError(
            f"No values of {model.layout.describe(model.layout.elements(dict.fromkeys(names)))} were found that give "
            "the data a finite density.",
            risky[0].span if risky else None,
            "Use a link that keeps each argument in range, such as log(...) or logit(...), or pass start=.",
        )
    suspects = suspects if len(suspects) else np.arange(model.layout.size)
    cause, remedy = _FAILURES[end]
    verbs = (
        {"are": "are", "run": "run", "near": "near"}
        if len(suspects) > 1
        else {"are": "is", "run": "runs", "near": "nears"}
    )
    return FitError(cause.format(names=model.layout.describe(suspects), **verbs), span_of(model, suspects[0]), remedy)


def span_of(model: Model, element: int) -> Span:
    """Where an element gets its prior."""
    return next(prior.density.span for prior in model.priors if element in prior.elements)


def objection(model: Model, mode: Mode) -> str:
    """Why the bell curve at this mode is impossible, if it is."""
    describe, constraints = model.layout.describe, model.constraints
    if mode.end is End.RIDGE:
        return f"The posterior is level in {describe(mode.suspects)}"
    if mode.end is not End.PEAK:
        place = "at a kink or an edge of the density" if mode.end is End.KINK else "on a bound"
        return f"The mode has {describe(mode.suspects)} {place}"
    if mode.gaussian is None:
        return "The curvature at the mode is not that of a peak"
    if not len(at := constraints.bounded):
        return ""
    values, reach = mode.point[at], _Z_89 * np.sqrt(mode.gaussian.variances[at])
    crossing = at[(values - reach < constraints.lower[at]) | (values + reach > constraints.upper[at])]
    return f"The 89% interval of {describe(crossing)} would cross a bound" if len(crossing) else ""


def rival(model: Model, modes: Sequence[Mode]) -> str:
    """A description of the second mode, if the others hold a notable share of the mass."""
    best, *others = modes
    if not others or best.gaussian is None:
        return ""
    masses = np.array([mode.log_mass for mode in modes])
    share = 1 - special.softmax(masses)[0]
    if not share > _NOTABLE_SHARE:
        return ""
    second = others[masses[1:].argmax()]
    distances = np.abs(second.point - best.point) / np.sqrt(best.gaussian.conditional_variances)
    apart = np.flatnonzero(distances >= 0.3 * distances.max())[:3]
    values = ", ".join(f"{model.layout.names[element]} = {second.point[element]:.3g}" for element in apart)
    return f"The posterior has another mode, at {values}. About {share:.0%} of the mass lies outside this fit's mode."
