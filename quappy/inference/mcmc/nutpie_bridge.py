"""NUTS through nutpie, and convergence diagnostics through ArviZ."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from quappy.arrays import Array, quietly
from quappy.density.unconstrained import Unconstrained
from quappy.errors import FitError, QuappyError
from quappy.linalg.cholesky import Cholesky


@dataclass(frozen=True)
class Settings:
    chains: int
    draws: int
    rng: np.random.Generator
    shows_progress: bool
    is_difficult: bool


def require_extra(function: str) -> None:
    if not all(map(find_spec, ("nutpie", "arviz"))):
        raise QuappyError(
            f"{function} needs nutpie and ArviZ, which come with the extra quappy[mcmc].",
            remedy='In a clone of quappy, run: pip install ".[mcmc]"',
        )


def sample(
    unconstrained: Unconstrained, starts: Sequence[Array], gaussian: Cholesky | None, settings: Settings
) -> tuple[Array, Array]:
    """Elements x chains x draws on the model's own scale, and which transitions diverged.

    The sampler sees z, where u = starts[0] + bell.colour(z), so a posterior near its bell curve is a standard normal.
    """
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    origin, size = starts[0], len(starts[0])

    def unwhitened(z: Array) -> Array:
        return origin + (gaussian.unwhiten(z) if gaussian else z)

    @quietly
    def log_density(z: Array) -> tuple[float, Array]:
        (value,), (gradient,) = unconstrained.gradient(unwhitened(z)[None])
        return value, gaussian.whiten_gradient(gradient) if gaussian else gradient

    offsets = [np.zeros(size), *(gaussian.whiten(start - origin) for start in starts[1:] if gaussian)]
    initial = [offsets[chain % len(offsets)] for chain in range(settings.chains)]
    initial = [_scattered(z, log_density, settings.rng) for z in initial]

    def initial_point(seed: int) -> Array:
        initial.append(initial.pop(0))
        return initial[-1]

    model = from_pyfunc(
        size,
        lambda: log_density,
        lambda *seeds: lambda z: {"z": np.array(z)},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=initial_point,
    )
    try:
        # One core is the faster, since the gradient holds the GIL.
        result = nutpie.sample(
            model,
            draws=settings.draws,
            tune=600 if settings.is_difficult else 200,
            chains=settings.chains,
            cores=1,
            seed=int(settings.rng.integers(2**62)),
            save_warmup=False,
            progress_bar=settings.shows_progress,
            target_accept=0.95 if settings.is_difficult else 0.85,
        )
    except RuntimeError as error:
        raise FitError(
            f"The sampler stopped: {str(error).splitlines()[0]}", remedy="Pass start=, or tighten the priors."
        ) from None
    points = unconstrained.constraints.constrain(unwhitened(result.posterior["z"].to_numpy().reshape(-1, size)))
    return np.ascontiguousarray(points.T).reshape(size, settings.chains, -1), result.sample_stats[
        "diverging"
    ].to_numpy()


def _scattered(z: Array, log_density: Any, rng: np.random.Generator) -> Array:
    """A start near `z` that has a density."""
    offset = rng.uniform(-1, 1, len(z))
    floor = log_density(z)[0] - 20 * len(z)
    return next(
        (z + scale * offset for scale in 0.25 ** np.arange(20) if log_density(z + scale * offset)[0] > floor), z
    )


def convergence(values: Array) -> tuple[Array, Array]:
    """Rank-normalised split R-hat and bulk effective sample size, for quantities x chains x draws."""
    import arviz
    import xarray

    if values.shape[1] == 1:
        # ArviZ wants two chains, so the halves of one stand in.
        values = values[..., : values.shape[2] // 2 * 2].reshape(len(values), 2, -1)
    trace = xarray.Dataset({"x": (("chain", "draw", "quantity"), values.transpose(1, 2, 0))})
    return arviz.rhat(trace)["x"].to_numpy(), arviz.ess(trace)["x"].to_numpy()
