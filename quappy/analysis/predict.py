"""`predict`: a summary for each row, in memory that does not grow with draws x rows."""

import math
from typing import Any

import numpy as np
import pandas as pd

from quappy.analysis.intervals import percentiles
from quappy.arrays import Array, Seed, quietly
from quappy.errors import ModelError
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.options import check_choice, tails_of
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.evaluator import Block
from quappy.predictive.noise import shared_noise
from quappy.predictive.outcomes import outcome_named
from quappy.predictive.prepared_rows import Groups, check_rows, prepare_rows
from quappy.predictive.sampling import sample_from

_COLUMNS = pd.Index(["mean", "lower", "upper", "sim_lower", "sim_upper"])


@quietly
def predict(
    x: Posterior,
    data: Any = None,
    *,
    var: str | None = None,
    prob: float = 0.89,
    n: int = 1000,
    missing: str = "raise",
    groups: Groups = None,
    seed: Seed = None,
) -> pd.DataFrame:
    """A row for each row of `data`, on its index.

    `mean`, `lower` and `upper` describe the expected outcome, and `sim_lower` and `sim_upper` a new one.
    A row gets the same numbers alone as in any batch. ``missing="nan"`` leaves incomplete rows blank.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a + b*x, 10); c(a, b) ~ flat()", {"x": [0, 1] * 500, "y": [100, 200] * 500})
    >>> qp.predict(fit, {"x": [0.5]}, n=10_000).round()
        mean  lower  upper  sim_lower  sim_upper
    0  150.0  149.0  151.0      134.0      166.0
    """
    check_choice("missing", missing, ("raise", "nan"))
    (posterior, model), tails = model_of(x, "predict"), tails_of(prob)
    likelihood, name = outcome_named(model, var)
    scores, component = _scores(model, likelihood, name), likelihood.names.index(name)
    prepared = prepare_rows(model, data, likelihood.argument_nodes, groups=groups, missing=missing)
    if prepared.size and (data is not None or model.is_prior_only):
        check_rows(prepared, likelihood)
    points = posterior.points(n, seed)
    table = np.empty((len(_COLUMNS), prepared.size))
    # Order statistics, so that the ends for a count are counts.
    ranks = [max(math.ceil(round(tail * points.shape[1], 6)) - 1, 0) for tail in tails]

    def summarise(block: Block, rng: Any) -> None:
        arguments = block.arguments(likelihood)
        simulated = sample_from(likelihood, rng, block.shape, arguments)[component]
        simulated = _sorted(simulated if scores is None else scores[simulated.astype(np.intp)], block)
        expected = _sorted(_expected(likelihood, arguments, component, scores), block)
        table[0, block.rows], table[1:3, block.rows] = expected.mean(axis=1), percentiles(expected, tails)
        table[3:, block.rows] = simulated[:, ranks].T

    list(prepared.run(summarise, points, shared_noise(seed), seed))
    if prepared.is_complete is not None:
        table, complete = np.full((len(_COLUMNS), len(prepared.is_complete)), np.nan), table
        table[:, prepared.is_complete] = complete
    return pd.DataFrame(table.T, prepared.index.copy(), _COLUMNS.copy(), copy=False)


def _sorted(values: Array, block: Block) -> Array:
    ordered = np.empty(block.shape)
    ordered[:] = values
    ordered.sort(axis=1)
    return ordered


def _expected(likelihood: Density, arguments: list[Any], component: int, scores: Array | None) -> Any:
    family = likelihood.family
    if scores is not None and family.probabilities is not None:
        return sum(score * p for score, p in zip(scores, family.probabilities(*arguments), strict=True))
    mean = family.mean or family.centre
    assert mean is not None
    values = mean(*arguments)
    if isinstance(values, tuple):
        return values[component]
    # Where the tails are too heavy for a mean, the centre stands in.
    return (
        np.where(np.isnan(values), family.centre(*arguments), values)
        if family.centre and np.isnan(values).any()
        else values
    )


def _scores(model: Model, likelihood: Density, name: str) -> Array | None:
    """The numbers that an ordered outcome's categories stand for."""
    if (levels := model.learned.categories.get(name)) is None:
        return None
    if likelihood.family.arguments[-1].shape == "scores" or any(isinstance(label, str) for label in levels.labels):
        raise ModelError(
            f"The categories of {name!r} are not amounts, so it has no mean.", likelihood.span, "Use probs or sim."
        )
    return np.array(levels.labels, float)
