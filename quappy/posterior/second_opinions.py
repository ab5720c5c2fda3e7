"""The same posterior, sampled again: for a fit that has no chains to show, or nothing else to be checked against."""

from dataclasses import replace

from quappy.arrays import quietly
from quappy.fit.result import NotConverged
from quappy.fit.sampled import Sampler
from quappy.inference.accuracy import DEFAULT_ESS
from quappy.posterior.base import Fit, Posterior, fitted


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
