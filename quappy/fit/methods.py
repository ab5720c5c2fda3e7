"""Each method, by the name that `Options.method` gives it."""

from collections.abc import Callable

from quappy.fit.cross_check import by_nuts
from quappy.fit.gridded import on_grid
from quappy.fit.inputs import Inputs
from quappy.fit.quadratic import plain, unverified_nested, verified
from quappy.fit.result import PriorDraws, Result
from quappy.fit.sampled import sample_posterior
from quappy.model.reader import Reader
from quappy.predictive.prior_draws import require_proper


def _from_prior(inputs: Inputs, reader: Reader | None) -> Result:
    require_proper(inputs.model, "the prior cannot be drawn from")
    return Result("prior", PriorDraws(inputs.model))


METHODS: dict[str, Callable[[Inputs, Reader | None], Result]] = {
    "auto": verified,
    "laplace": plain,
    "nested": unverified_nested,
    "ulam": sample_posterior,
    "nuts": by_nuts,
    "grid": on_grid,
    "prior": _from_prior,
}
