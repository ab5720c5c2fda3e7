"""NumPyro at its fastest: each fit is compiled whole, and chains share one compilation and all the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer, Gap
from harness.contest import Contestant
from harness.machine import CORES
from harness.timing import Measurement, measure
from scipy import stats
from workloads.models import Model
from workloads.regressions import Regression

# Its mode is that of log(sigma), Jacobian included.
TOLERANCE = Gap(mean=0.05, sd=0.05)

Chain = dict[str, np.ndarray]


def _measure_laplace(optimiser: str, model: Regression, *, reuse: bool) -> Measurement:
    import jax
    from numpyro import infer, optim
    from numpyro.infer.autoguide import AutoLaplaceApproximation

    from contestants.numpyro_models.regressions import regression

    search, steps = (optim.Minimize(), 1) if optimiser == "BFGS" else (optim.Adam(0.2), 300)

    def compiled() -> Callable[..., Any]:
        def fit(design: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
            program = partial(regression, design, y, model.prior_sd, model.trials)
            guide = AutoLaplaceApproximation(program, init_loc_fn=infer.init_to_feasible)
            svi = infer.SVI(program, guide, search, infer.Trace_ELBO())
            state = jax.lax.fori_loop(0, steps, lambda _, state: svi.update(state)[0], svi.init(jax.random.key(0)))
            posterior = guide.get_posterior(svi.get_params(state))
            return posterior.mean, posterior.covariance_matrix

        return jax.jit(fit)

    kept, design = compiled(), model.design()
    return measure(
        lambda: jax.block_until_ready((kept if reuse else compiled())(design, model.y)),
        lambda peak: Answer.of(model.names, *peak),
    )


def _sampler(program: Callable[[], None], chains: int, warmup: int, draws: int, **tuning: Any) -> Callable[[], Any]:
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_value

    if start := tuning.pop("start", None):
        tuning["init_strategy"] = init_to_value(values=start)

    @jax.jit
    def chain(seed: int) -> Chain:
        mcmc = MCMC(NUTS(program, **tuning), num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(jax.random.key(seed))
        return mcmc.get_samples()

    def sample() -> list[Chain]:
        compiled = chain.lower(0).compile()  # Cached after the first call.
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(lambda seed: jax.device_get(compiled(seed)), range(chains)))

    return sample


def _bulk_ess(trace: np.ndarray) -> float:
    """Of the ranks' normal scores, so that a long tail does not count against the chains."""
    from numpyro.diagnostics import effective_sample_size

    ranks = stats.rankdata(trace).reshape(trace.shape)
    return float(effective_sample_size(stats.norm.ppf((ranks - 0.5) / trace.size)))


def read_chains(labels: dict[str, Sequence[Any]], chains: Sequence[Chain]) -> Answer:
    elements = {}
    for site in chains[0]:
        trace = np.stack([chain[site] for chain in chains])
        if trace.ndim == 2:
            elements[site] = trace
        elif site in labels:
            elements |= {f"{site}[{label}]": trace[..., i] for i, label in enumerate(labels[site])}
    draws = pd.DataFrame({name: trace.ravel() for name, trace in elements.items()})
    return Answer(draws.mean(), draws.std(), min(map(_bulk_ess, elements.values())))


def _measure_nuts(name: str, settings: dict[str, Any], model: Model) -> Measurement:
    from contestants.numpyro_models.catalogue import PROGRAMS, warm_up
    from contestants.numpyro_models.parts import Columns

    columns = Columns(model.data)
    # The first call then pays for compiling this model, and not for starting JAX.
    _sampler(partial(warm_up, columns), chains=1, warmup=10, draws=10)()
    program = partial(PROGRAMS[name], columns)
    return measure(_sampler(program, **settings), partial(read_chains, columns.labels))


_entry = partial(Contestant, needs="numpyro")


def laplace(name: str, *, reuse: bool) -> list[Contestant]:
    """With `reuse`, the compiled fit is kept and called with the data again. Without, each call builds it anew."""
    return [
        _entry(name, partial(_measure_laplace, optimiser, reuse=reuse), optimiser, tolerance=TOLERANCE)
        for optimiser in ("BFGS", "Adam")
    ]


def nuts(name: str, *, chains: int, warmup: int, draws: int, **tuning: Any) -> Contestant:
    """The model of that name in `numpyro_models`. The first call compiles it, and the warm ones only sample."""
    settings = {"chains": chains, "warmup": warmup, "draws": draws, **tuning}
    description = f"{chains} x {draws:,} after {warmup:,}" + (", dense" if tuning.get("dense_mass") else "")
    return _entry("NumPyro", partial(_measure_nuts, name, settings), description)


def measure_program(program: Callable[[], None], **settings: Any) -> Measurement:
    """NUTS on a model that is written elsewhere. Only its scalars are read."""
    return measure(_sampler(program, **settings), partial(read_chains, {}))
