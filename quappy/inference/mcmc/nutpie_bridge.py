"""NUTS through nutpie."""

import math
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array, quietly
from quappy.errors import FitError
from quappy.inference.mcmc.ensemble import Ensemble

_TILT = 1e-9
_TUNING = 200  # Iterations. The chains start in the bulk, and in coordinates that are already nearly round.
_USUAL, _CAREFUL = 0.8, 0.9  # Acceptance rates.


@dataclass(frozen=True)
class Settings:
    draws: int
    shows_progress: bool
    is_difficult: bool


def sample(ensemble: Ensemble, chains: int, settings: Settings) -> tuple[Array, Array]:
    """Elements x chains x draws on the model's own scale, and which transitions diverged.

    nutpie starts where the ensemble's chains are, in their whitened coordinates.
    """
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    target, metric = ensemble.target, ensemble.metric
    size = len(metric.centre)

    @quietly
    def log_density(y: Array) -> tuple[float, Array]:
        values, gradient, u = target.gradient(metric.unwhiten(y[None]))
        whitened = metric.whiten_gradient(gradient)[0]
        # nutpie divides by the gradient at the start, and panics at an exact zero, as between two kinks.
        whitened[whitened == 0] = _TILT
        is_allowed = math.isfinite(values[0]) and ensemble.allows(u)[0]
        return float(values[0]) if is_allowed else -math.inf, whitened

    initial = list(metric.whiten(ensemble.state.z))

    def initial_point(seed: int) -> Array:
        initial.append(initial.pop(0))
        return np.ascontiguousarray(initial[-1])

    model = from_pyfunc(
        size,
        lambda: log_density,
        lambda *seeds: lambda y: {"y": np.array(y)},
        [np.dtype(float)],
        [(size,)],
        ["y"],
        make_initial_point_fn=initial_point,
    )
    # One core is the faster, since the gradient holds the GIL. In the foreground, nutpie would swallow a Ctrl-C.
    running = nutpie.sample(
        model,
        draws=settings.draws,
        tune=_TUNING,
        chains=chains,
        cores=1,
        seed=int(ensemble.rng.integers(2**62)),
        save_warmup=False,
        progress_bar=settings.shows_progress,
        target_accept=_CAREFUL if settings.is_difficult else _USUAL,
        blocking=False,
    )
    try:
        result = running.wait()
    except KeyboardInterrupt:
        running.cancel()
        raise
    except RuntimeError as error:
        raise FitError(f"nutpie stopped: {str(error).splitlines()[0]}", remedy="Use qp.ulam.") from None
    u = target.forward(metric.unwhiten(result.posterior["y"].to_numpy().reshape(-1, size)))[0]
    points = ensemble.values(u)
    return np.ascontiguousarray(points.T).reshape(size, chains, -1), result.sample_stats["diverging"].to_numpy()
