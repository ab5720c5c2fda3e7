"""NumPyro's time to an effective sample size, from one compilation.

Chains advance in blocks, so the same compiled code serves for the warm-up and for any number of draws.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer
from harness.contest import Contestant
from harness.machine import CORES
from harness.timing import Measurement, timed
from workloads.models import Model

from contestants.with_numpyro import Chain, read_chains

ESS = 1000
CHAINS = 2
BLOCK = 500
"""Iterations. The first block is the warm-up."""
MOST_SECONDS = 4
"""Of drawing, after which the time to the rest of the ESS is extrapolated."""
SHORT_SECONDS = 0.5
"""A run shorter than this is made twice, since the first use of compiled code is slower."""


def _compile(program: Callable[[], None], tuning: dict[str, Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A function from a seed to a chain's state, and one from a state to the next and a block of draws."""
    import jax
    from numpyro.infer import NUTS

    kernel = NUTS(program, **tuning)

    def start(seed: int) -> Any:
        return kernel.init(jax.random.key(seed), BLOCK, model_args=(), model_kwargs={})

    def step(state: Any, _: None) -> tuple[Any, Chain]:
        state = kernel.sample(state, (), {})
        return state, state.z

    def advance(state: Any) -> tuple[Any, Chain]:
        state, unconstrained = jax.lax.scan(step, state, length=BLOCK)
        return state, jax.vmap(kernel.postprocess_fn((), {}))(unconstrained)

    lowered = jax.jit(start).lower(0)
    return lowered.compile(), jax.jit(advance).lower(lowered.out_info).compile()


def _run(start: Callable[..., Any], advance: Callable[..., Any], read: Callable[..., Answer]) -> tuple[float, Answer]:
    import jax

    with ThreadPoolExecutor(CORES) as pool:

        def advance_all(states: Any) -> list[Any]:
            return list(zip(*pool.map(lambda state: jax.block_until_ready(advance(state)), states), strict=True))

        warming, (states, _) = timed(lambda: advance_all(map(start, range(CHAINS))))
        blocks = []
        drawing = 0.0
        while True:
            seconds, (states, block) = timed(advance_all, states)
            drawing += seconds
            blocks.append(block)
            answer = read(jax.tree.map(lambda *parts: np.concatenate(parts), *blocks))
            if answer.ess >= ESS or drawing > MOST_SECONDS:
                return warming + drawing * ESS / answer.ess, answer


def _measure(name: str, data: Any) -> Measurement:
    from contestants.numpyro_models.catalogue import PROGRAMS, TUNING
    from contestants.numpyro_models.parts import Columns

    columns = Columns(data)
    compiling, compiled = timed(_compile, partial(PROGRAMS[name], columns), TUNING.get(name, {}))
    run = partial(_run, *compiled, partial(read_chains, columns.labels))
    first, answer = run()
    warm = min(first, run()[0]) if first < SHORT_SECONDS else first
    return Measurement(warm, compiling + first, answer=answer)


@cache
def _start_jax() -> None:
    _measure("warm_up", pd.DataFrame())


def measure(name: str, model: Model) -> Measurement:
    """The first call pays for compiling the model of that name, and not for starting JAX."""
    _start_jax()
    return _measure(name, model.data)


def entry(name: str) -> Contestant:
    return Contestant("NumPyro", partial(measure, name), f"{CHAINS} chains after {BLOCK}", needs="numpyro")
