"""NUTS by another library, as a check on quappy's own sampler."""

import numpy as np

from quappy.fit import failures
from quappy.fit.inputs import Inputs
from quappy.fit.progress import is_watched, progress
from quappy.fit.result import NotConverged, Result
from quappy.fit.sampled import Sampler
from quappy.inference.mcmc import nutpie_bridge, run
from quappy.inference.mcmc.diagnostics import convergence
from quappy.model.reader import Reader
from quappy.options import check_output, require_extra

_FEWEST_WARMED = 16  # Chains, which learn their coordinates from each other.
_LARGEST_RHAT = 1.05


def by_nuts(inputs: Inputs, reader: Reader | None) -> Result:
    require_extra("nuts", "nutpie", extra="mcmc")
    settings = inputs.options.settings
    chains, draws = settings.get("chains", 4), settings.get("draws", 1000)
    check_output(chains * draws, inputs.model.layout.size, "Ask for fewer draws.")
    sampler = Sampler(inputs, reader)
    is_difficult = sampler.is_multilevel or not sampler.problem.is_linear or sampler.starts[0][0].cholesky is None
    with progress("Warming up") as tick:
        ensemble = sampler.ensemble(tick, max(chains, _FEWEST_WARMED))
        if is_difficult:
            run.warm_up(ensemble)
            sampler.refuse_improper(ensemble.target, ensemble.state.u)
    trace, diverging = nutpie_bridge.sample(ensemble, chains, nutpie_bridge.Settings(draws, is_watched(), is_difficult))
    rhat, ess = convergence(trace)
    result = sampler.as_result("nuts", trace, diverging, rhat, ess)
    # Short chains, which the user has asked for, differ by chance alone.
    has_mixed = rhat.max() < _LARGEST_RHAT + 10 / draws and np.ptp(trace, axis=(1, 2)).all()
    if not has_mixed or diverging.mean() > run.MOST_DIVERGENT:
        cause, _ = failures.unconverged(inputs.model, run.Run(trace, diverging, rhat, ess, has_converged=False), 0)
        raise NotConverged(cause, "Ask for more draws, or use qp.ulam, which goes on until it is right.", result)
    return result
