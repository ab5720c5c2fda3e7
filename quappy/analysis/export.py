"""`to_arviz`: hand a posterior to ArviZ."""

from typing import Any

import numpy as np

from quappy.analysis.criteria import without_nan
from quappy.arrays import Array, Seed, quietly
from quappy.data.labels import Levels
from quappy.inference.mcmc.nutpie_bridge import require_extra
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior, as_posterior
from quappy.predictive.prepared_rows import prepare_rows
from quappy.predictive.quantities import derived_quantity

_DRAWS = ("chain", "draw")
_TOO_LARGE = "Export fewer draws with n=. WAIC and PSIS take any number of rows."


@quietly
def to_arviz(x: Posterior, *, n: int = 1000, seed: Seed = None) -> Any:
    """Export the draws, the log-likelihood and the observed data. It needs the extra ``quappy[mcmc]``.

    Labels become coordinates. Chains keep all their draws, and any other posterior gives one chain of `n`.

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
    require_extra("to_arviz")
    import arviz
    import xarray

    model = posterior.model
    scored = [each for each in model.spec.likelihoods if all(column in model.table for column in each.columns)]
    check_output(check_count("n", n), sum(map(model.rows_of, scored)), _TOO_LARGE)
    chains = posterior.chains(n, seed)
    points, shape = chains.reshape(len(chains), -1), chains.shape[1:]
    variables = {name: (points[each.elements], each.axes) for name, each in model.layout.parameters.items()}
    for name in model.spec.derived:
        quantity = derived_quantity(model, name)
        variables[name] = quantity.values(points), quantity.axes
    coordinates: dict[str, list[Any]] = {}
    arrays = {
        _legal(name): (
            (*_DRAWS, *_dimensions(model, name, axes, coordinates)),
            values.T.reshape(*shape, *map(len, axes)),
        )
        for name, (values, axes) in variables.items()
    }
    counts = {dimension: np.arange(length) for dimension, length in zip(_DRAWS, shape, strict=True)}
    groups = {"posterior": xarray.Dataset(arrays, coordinates | counts)}
    if statistics := posterior.sample_statistics():
        groups["sample_stats"] = xarray.Dataset({name: (_DRAWS, values) for name, values in statistics.items()}, counts)
    log_likelihood, observed, reader = {}, {}, model.reader()
    for likelihood in scored:
        rows = model.rows_of(likelihood)
        dimension = "row" if rows == model.table.size else "once"
        values = _log_likelihood(model, likelihood, points).T.reshape(*shape, rows)
        log_likelihood[_legal(", ".join(likelihood.names), "row", "once")] = (*_DRAWS, dimension), values
        for name, node in zip(likelihood.names, flatten([likelihood.outcome]), strict=True):
            values = reader.outcome_values(name, np.full(rows, reader.value(node)))
            observed[_legal(name, "row", "once")] = dimension, values
    if observed:
        labels = {"row": model.table.index.to_flat_index().to_numpy(copy=True)}
        groups["log_likelihood"] = xarray.Dataset(log_likelihood, counts | labels)
        groups["observed_data"] = xarray.Dataset(observed, labels)
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(groups)


def _legal(name: str, *taken: str) -> str:
    """A variable cannot share a name with a dimension, and xarray reads a slash as a path."""
    return name.replace("/", "÷") + "_" * (name in (*_DRAWS, *taken))


def _dimensions(model: Model, name: str, axes: tuple[Levels, ...], coordinates: dict[str, list[Any]]) -> list[str]:
    """Each axis is named for its index column, unless that name is taken."""
    spec, chosen = model.spec, list[str]()
    keys = (
        [next(iter(a.columns), "") for a in spec.shapes[name].axes]
        if name in spec.shapes
        else spec.scope.definitions[name].keys
    )
    for number, (key, axis) in enumerate(zip(keys, axes, strict=True)):
        labels = list(axis.labels)
        is_taken = key in ("", *_DRAWS, *chosen, *spec.shapes, *spec.derived) or coordinates.get(key, labels) != labels
        chosen.append(_legal(f"{name}_dim_{number}" if is_taken else key))
        coordinates[chosen[-1]] = labels
    return chosen


def _log_likelihood(model: Model, likelihood: Density, points: Array) -> Array:
    prepared = prepare_rows(model, None, likelihood.nodes).first_rows(model.rows_of(likelihood))
    check_output(points.shape[1], prepared.size, _TOO_LARGE)
    parts = prepared.run(lambda block, _: without_nan(block.log_density(likelihood)), points, lambda _: None, None)
    return np.concatenate(list(parts))
