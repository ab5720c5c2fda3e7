"""Draws x rows of a model's definitions, outcomes and category probabilities."""

from typing import Any, TypedDict, Unpack, overload

import numpy as np

from quappy.analysis.samples import extract_samples
from quappy.arrays import Array, Seed, quietly
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.chances import chances_of
from quappy.predictive.noise import independent_noise
from quappy.predictive.outcomes import names_asked, outcome_named
from quappy.predictive.prepared_rows import PreparedRows, prepare_rows
from quappy.predictive.rows import Groups, Rows
from quappy.predictive.simulation import plan_simulation
from quappy.predictive.supplied_draws import points_from
from quappy.predictive.targets import target_named

_TOO_LARGE = "predict summarises any number of rows. Otherwise use fewer draws or rows."

_Names = list[str] | tuple[str, ...]


class _Options(TypedDict, total=False):
    n: int
    post: Any
    groups: Groups
    seed: Seed


@overload
def link(x: Posterior, data: Any = None, *, var: str | None = None, **options: Unpack[_Options]) -> Array: ...
@overload
def link(x: Posterior, data: Any = None, *, var: _Names, **options: Unpack[_Options]) -> dict[str, Array]: ...
@quietly
def link(
    x: Posterior,
    data: Any = None,
    *,
    var: str | _Names | None = None,
    n: int = 1000,
    post: Any = None,
    groups: Groups = None,
    seed: Seed = None,
) -> Array | dict[str, Array]:
    """Draws x rows of a definition, with its link undone.

    Parameters
    ----------
    data
        New rows, with the columns that `var` needs. Scalars broadcast. By default, the fitted rows.
    var
        A definition, or an outcome for its main argument. By default the outcome's. A list gives a dict.
    post
        The draws to use, all of them, as `extract_samples` gives them.
    groups
        For index columns with labels that were not fitted: ``{"actor": "new", "block": "average"}``.
        ``"all new"`` and ``"all average"`` treat the fitted labels so too.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a + b*x, 0.1); c(a, b) ~ flat()", {"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> qp.link(fit, {"x": [1.5, 3]}).mean(axis=0).round(1)
    array([4., 7.])
    """
    posterior, model = model_of(x, "link")
    rows = Rows(model, data, groups)
    targets = {name: target_named(model, name, rows.has) for name in names_asked(var)}
    prepared = prepare_rows(rows, [piece for target in targets.values() for piece in target.pieces])
    for target in targets.values():
        target.check(prepared)
    points = _points(posterior, prepared, n, post, seed, len(targets))
    values = prepared.fill(lambda block: [each.value(block) for each in targets.values()], len(targets), points, seed)
    return _as_asked(var, dict(zip(targets, (each.T for each in values), strict=True)))


@overload
def sim(x: Posterior, data: Any = None, *, var: str | None = None, **options: Unpack[_Options]) -> Array: ...
@overload
def sim(x: Posterior, data: Any = None, *, var: _Names, **options: Unpack[_Options]) -> dict[str, Array]: ...
@quietly
def sim(
    x: Posterior,
    data: Any = None,
    *,
    var: str | _Names | None = None,
    n: int = 1000,
    post: Any = None,
    groups: Groups = None,
    seed: Seed = None,
) -> Array | dict[str, Array]:
    """Draws x rows of new outcomes. The arguments are those of `link`, with `var` naming outcomes.

    An upstream outcome that `data` has is held fixed, and one that it lacks is simulated first.
    Without a seed, the noise is fresh at each call.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(n, p); p ~ beta(2, 2)", {"k": 60, "n": 100})
    >>> qp.sim(fit, {"n": [10, 50]}, seed=1).mean(axis=0).round()
    array([ 6., 30.])
    """
    posterior, model = model_of(x, "sim")
    outcomes = {asked: outcome_named(model, asked) for asked in names_asked(var)}
    prepared, work = plan_simulation(Rows(model, data, groups, are_independent=True), [*outcomes.values()])
    points = _points(posterior, prepared, n, post, seed, len(outcomes))
    values = prepared.fill(work, len(outcomes), points, seed, independent_noise(seed, is_fresh=seed is None))
    labelled = [outcome.labelled(each).T for outcome, each in zip(outcomes.values(), values, strict=True)]
    return _as_asked(var, dict(zip(outcomes, labelled, strict=True)))


@quietly
def probs(
    x: Posterior,
    data: Any = None,
    *,
    cumulative: bool = False,
    var: str | None = None,
    n: int = 1000,
    post: Any = None,
    groups: Groups = None,
    seed: Seed = None,
) -> Array:
    """Draws x rows x categories: the probabilities of an ordered or categorical outcome, in label order.

    For a mixture, they are the probabilities that the row is from each component, given its outcome.

    Examples
    --------
    >>> fit = qp.quap("r ~ ordered_logistic(0, cut); cut ~ flat()", {"r": [1]*200 + [2]*500 + [3]*300})
    >>> qp.probs(fit, cumulative=True).mean(axis=(0, 1)).round(1)
    array([0.2, 0.7, 1. ])
    """
    posterior, model = model_of(x, "probs")
    chances = chances_of(Rows(model, data, groups), outcome_named(model, var, is_joint=True))
    points = _points(posterior, chances.prepared, n, post, seed, chances.count)
    values = chances.prepared.fill(chances.values, chances.count, points, seed)
    return (np.cumsum(values, axis=0, out=values) if cumulative else values).T


def _as_asked(var: Any, results: dict[Any, Array]) -> Array | dict[str, Array]:
    return results[var] if var is None or isinstance(var, str) else results


def _points(posterior: Posterior, prepared: PreparedRows, n: int, post: Any, seed: Seed, arrays: int) -> Array:
    if post is None or isinstance(post, Posterior):
        check_output(check_count("n", n), arrays * prepared.size, _TOO_LARGE)
    if post is None:
        return posterior.points_for(prepared.size, n, seed)
    if isinstance(post, Posterior):
        post = extract_samples(post, n, pars=post.model.layout.parameters, seed=seed)
    points = points_from(post, prepared)
    check_output(points.shape[1], arrays * prepared.size, _TOO_LARGE)
    return points
