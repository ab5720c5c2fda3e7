"""`prior`: what a model believes before it has seen the outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from quappy.arrays import quietly
from quappy.errors import QuappyError
from quappy.fit.inputs import inputs_of
from quappy.posterior.base import Posterior, fitted


@quietly
def prior(
    model: str | Posterior, data: Any = None, *, constants: Mapping[str, Any] | None = None, missing: str = "raise"
) -> Posterior:
    """The prior of a fit or of a model's text, to use wherever a posterior goes.

    The data needs no outcome, unless a prior uses it. Draws obey the bounds and orderings that a fit would.

    Examples
    --------
    >>> before = qp.prior("y ~ normal(a + b*x, 1); a ~ normal(10, 1); b ~ lognormal(0, 1)", {"x": [0, 1, 2]})
    >>> qp.sim(before, n=50).shape
    (50, 3)
    """
    if not isinstance(model, Posterior):
        inputs, _ = inputs_of(model, data, constants=constants, missing=missing, method="prior")
    elif data is not None or constants is not None:
        raise QuappyError(
            "A fit brings its own data.", remedy="Give new rows to link or sim, or pass the model's text."
        )
    elif model.inputs.function:
        raise QuappyError("A Python function has no prior of its own.", remedy="Write the model as text.")
    else:
        inputs = replace(model.inputs, options=replace(model.inputs.options, method="prior"))
    return Posterior(inputs, fitted(inputs))
