"""A posterior, fitted again: to have chains to show, something to be checked against, or a row less."""

from dataclasses import replace

from quappy.arrays import quietly
from quappy.errors import FitError
from quappy.fit.result import NotConverged
from quappy.fit.sampled import Sampler
from quappy.inference.accuracy import DEFAULT_ESS
from quappy.model.model import Model
from quappy.posterior.base import Fit, Posterior, fitted, posterior_of


@quietly
def with_chains(fit: Posterior) -> Posterior:
    """What `ulam` would have given by MCMC. Chains that did not converge are the ones most worth seeing."""
    inputs = fit.inputs.with_rows()
    try:
        return Fit(inputs, Sampler(inputs, None).by_chains())
    except NotConverged as error:
        return Posterior(inputs, error.attempt)


def sampled_again(fit: Posterior) -> Fit:
    """What `ulam` gives with other random numbers, and no smaller a sample than by default."""
    options = fit.inputs.options
    ess = max(options.settings.get("ess", DEFAULT_ESS), DEFAULT_ESS)
    seed = (options.settings.get("seed") or 0) + 1
    inputs = replace(fit.inputs, options=replace(options, method="ulam", settings={"ess": ess, "seed": seed}))
    return Fit(inputs, fitted(inputs))


def fitted_alike(fit: Posterior, model: Model, ess: int) -> Posterior:
    """Of a slightly different model. If the fit needed chains, so will that, and they run until they reach `ess`."""
    inputs, options = replace(fit.inputs, model=model), fit.inputs.options
    if fit.method != "sampled":
        return posterior_of(inputs, fitted(inputs))
    inputs = replace(inputs, options=replace(options, settings=options.settings | {"ess": ess}))
    try:
        return Fit(inputs, Sampler(inputs, None).by_chains())
    except NotConverged as error:
        raise FitError(str(error)) from None
