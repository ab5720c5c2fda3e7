"""`to_arviz`: hand a posterior to ArviZ."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.options import check_count, check_output, require_extra
from quappy.posterior.base import Posterior, as_posterior
from quappy.predictive.noise import independent_noise
from quappy.predictive.observations import Observations, fitted_observations
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.rows import Rows
from quappy.predictive.simulation import plan_simulation
from quappy.predictive.variables import Variable, variables_of

_DRAWS = ("chain", "draw")
_ROWS = ("row", "once")
_MOST_UNTHINNED = 5 * 10**7
_TOO_LARGE = "Export fewer draws with n=. WAIC and PSIS take any number of rows."


@quietly
def to_arviz(x: Posterior, *, n: int = 1000, seed: Seed = None) -> Any:
    """Export the draws, the log-likelihood, simulated and observed outcomes, and a sampler's statistics.

    Labels become coordinates. Chains keep all their draws, unless the result would pass 400 MB: then they are
    thinned to about `n`. Any other posterior gives one chain of `n`. It needs the extra ``quappy[mcmc]``.

    Returns
    -------
    An ``InferenceData`` before ArviZ 1.0, and an xarray ``DataTree`` from then on.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a[sex], 1); a ~ normal(0, 10)", {"y": [1, 2, 5, 6], "sex": list("ffmm")})
    >>> qp.to_arviz(fit).posterior["a"].sel(sex="m").shape
    (1, 1000)
    """
    posterior = as_posterior(x, "to_arviz")
    require_extra("to_arviz", "arviz", extra="mcmc")
    import arviz
    import xarray

    model = posterior.model
    scored = fitted_observations(model)
    width = 2 * sum(observations.prepared.size for observations in scored)
    n = check_count("n", n)
    check_output(n, width, _TOO_LARGE)
    chains = posterior.chains(n, seed)
    step = max(chains[0].size // n, 1) if chains[0].size * width > _MOST_UNTHINNED else 1
    chains = chains[:, :, ::step]
    points = chains.reshape(len(chains), -1)
    check_output(points.shape[1], width, _TOO_LARGE)
    counts = {dimension: np.arange(length) for dimension, length in zip(_DRAWS, chains.shape[1:], strict=True)}

    def by_chain(values: Array, dimensions: dict[str, int]) -> tuple[tuple[str, ...], Array]:
        return (*_DRAWS, *dimensions), values.T.reshape(*chains.shape[1:], *dimensions.values())

    variables = list(variables_of(model, points))
    coordinates: dict[str, list[Any]] = {}
    names = [variable.name for variable in variables]
    arrays = {_legal(each.name): by_chain(each.values, _dimensions(each, names, coordinates)) for each in variables}
    plain = {dimension: _storable(pd.Index(labels)) for dimension, labels in coordinates.items()}
    groups = {"posterior": xarray.Dataset(arrays, plain | counts)}
    if statistics := posterior.sample_statistics():
        kept = {name: (_DRAWS, values[:, ::step]) for name, values in statistics.items()}
        groups["sample_stats"] = xarray.Dataset(kept, counts)

    log_likelihood, observed, simulated = {}, {}, {}
    for observations in scored:
        size = observations.prepared.size
        rows = {"row" if size == model.table.size else "once": size}
        (outcome,) = observations.outcomes
        values = _log_likelihood(observations, points)
        log_likelihood[_legal(", ".join(outcome.names), *_ROWS)] = by_chain(values, rows)
        for name, values in zip(outcome.names, observations.values(), strict=True):
            observed[_legal(name, *_ROWS)] = [*rows], values
        for name, values in _simulated(observations, points, seed).items():
            simulated[_legal(name, *_ROWS)] = by_chain(values[:size], rows)
    if scored:
        labels = {"row": _storable(model.table.index)}
        groups["log_likelihood"] = xarray.Dataset(log_likelihood, counts | labels)
        groups["observed_data"] = xarray.Dataset(observed, labels)
        if simulated:
            groups["posterior_predictive"] = xarray.Dataset(simulated, counts | labels)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def _log_likelihood(observations: Observations, points: Array) -> Array:
    return observations.prepared.fill(lambda block: [observations.log_likelihood(block)], 1, points, None)[0]


def _simulated(observations: Observations, points: Array, seed: Seed) -> dict[str, Array]:
    """Each component, given the observed values of any other outcome, as its log-likelihood is."""
    (outcome,) = observations.outcomes
    if not outcome.can_be_simulated:
        return {}
    components = [outcome_named(outcome.model, name) for name in outcome.names]
    prepared, work = plan_simulation(Rows(outcome.model), components)
    values = prepared.fill(work, len(components), points, seed, independent_noise(seed))
    return {each.name: each.labelled(own) for each, own in zip(components, values, strict=True)}


def _legal(name: str, *taken: str) -> str:
    """A variable cannot share a name with a dimension, and xarray reads a slash as a path."""
    legal = name.replace("/", "÷")
    return f"{legal}_" if name in (*_DRAWS, *taken) else legal


def _dimensions(variable: Variable, names: Collection[str], coordinates: dict[str, list[Any]]) -> dict[str, int]:
    """Each axis is named for its index column, unless that name is taken. Its labels are added to `coordinates`."""
    chosen: dict[str, int] = {}
    for number, (column, labels) in enumerate(variable.axes):
        is_taken = column in ("", *_DRAWS, *chosen, *names) or coordinates.get(column, labels) != labels
        dimension = _legal(f"{variable.name}_dim_{number}" if is_taken else column)
        chosen[dimension] = len(labels)
        coordinates[dimension] = labels
    return chosen


def _storable(labels: pd.Index) -> Array:
    """netCDF holds numbers, text and dates without a zone. Zoned dates become UTC, and anything else its text."""
    if isinstance(labels, pd.MultiIndex):
        return np.array([", ".join(map(str, parts)) for parts in labels])
    if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
        labels = labels.tz_convert(None)
    values = labels.to_numpy(copy=True)
    return values if values.dtype.kind in "biufmM" else np.array([*map(str, labels)])
