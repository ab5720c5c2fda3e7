"""`nuts`: Markov chain Monte Carlo, on the compiled gradient."""

from contextlib import suppress

import numpy as np

from quappy.approximations.chains import Chains
from quappy.arrays import Array
from quappy.density.unconstrained import Unconstrained
from quappy.errors import FitError
from quappy.fit.failures import failure
from quappy.fit.hierarchy import coordinates
from quappy.fit.inputs import Inputs
from quappy.fit.progress import is_watched
from quappy.fit.result import Result
from quappy.fit.unverified import nested_of
from quappy.inference.importance.sampler import centres_of
from quappy.inference.mcmc import nutpie_bridge
from quappy.inference.optimize.newton import End
from quappy.inference.optimize.search import find_modes, interior_points
from quappy.inference.problem import Problem
from quappy.linalg.cholesky import Cholesky
from quappy.model.groups import Groups
from quappy.model.reader import Reader
from quappy.options import check_output, generator
from quappy.predictive.selection import select

_MOST_WHITENED = 300
_STRAY_SHARE = 0.001
_LARGEST_RHAT = 1.01
_FEWEST_EFFECTIVE_PER_CHAIN = 100


def by_nuts(inputs: Inputs, reader: Reader | None) -> Result:
    nutpie_bridge.require_extra("nuts")
    chains, draws, seed = (inputs.options.settings[name] for name in ("chains", "draws", "seed"))
    check_output(chains * draws, inputs.model.layout.size, "Ask for fewer draws.")
    problem, groups = inputs.problem(reader, is_sampled=True), inputs.groups()
    unconstrained = Unconstrained(problem.objective, problem.constraints, jacobian=True)
    starts, gaussian = _starts(inputs, problem, groups)
    settings = nutpie_bridge.Settings(
        chains, draws, generator(seed), is_watched(), is_difficult=gaussian is None or groups is not None
    )
    trace, diverging = nutpie_bridge.sample(unconstrained, starts, gaussian, settings)
    selection = select(inputs.model, None, all_derived=True)
    values = selection.values(trace.reshape(len(trace), -1)).reshape(-1, chains, draws)
    posterior = Chains(trace, diverging, *nutpie_bridge.convergence(values))
    return Result("nuts", posterior)


def _starts(inputs: Inputs, problem: Problem, groups: Groups | None) -> tuple[list[Array], Cholesky | None]:
    """Where the chains start, in unconstrained coordinates, and the bell curve to whiten by, if one fits."""
    inner, constraints = list[Array](), problem.constraints
    if groups is None:
        modes = find_modes(problem)
        best = modes[0]
        if best.is_improper(constraints):
            raise failure(inputs.model, best.end, best.suspects)
        if peaks := centres_of(problem, modes):
            masses = np.array([peak.log_density + peak.factor.log_volume for peak in peaks if peak.factor])
            # Chains start at every notable mode, so that R-hat shows if they cannot pass between them.
            kept = [peaks[i] for i in np.argsort(-masses) if masses[i] > masses.max() - 4]
            return [peak.u for peak in kept], kept[0].factor
        inner = interior_points(modes)
    elif constraints.size <= _MOST_WHITENED:
        with suppress(FitError):
            return _from_nested(inputs, groups)
    starts = [
        start for start in inner or problem.first_starts() if np.isfinite(problem.objective.log_density(start[None])[0])
    ]
    if not starts:
        raise failure(inputs.model, End.NO_DENSITY, np.empty(0, np.intp))
    return [constraints.unconstrain(starts[0])], None


def _from_nested(inputs: Inputs, groups: Groups) -> tuple[list[Array], Cholesky]:
    model = inputs.model
    nested = nested_of(inputs, model.reader(), groups)
    draws = coordinates(model, nested.outer).constrain(nested.mixture.draw(np.random.default_rng(0), 4000))
    us = np.array([model.constraints.unconstrain(draw) for draw in draws[model.constraints.contains(draws)]])
    if len(us) < 10 * model.constraints.size:
        raise FitError("Too few draws obey the bounds.")
    root = np.linalg.cholesky(np.cov(us.T))
    return [us.mean(axis=0)], Cholesky(root, float(np.log(root.diagonal()).sum()))
