"""Draws x rows of a model's definitions, outcomes and category probabilities."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from quappy.analysis.post import points_from
from quappy.arrays import Array, Seed, quietly
from quappy.errors import ModelError, QuappyError
from quappy.language.spec import flatten
from quappy.options import brief, check_count, check_output
from quappy.posterior.base import Posterior, model_of
from quappy.predictive.evaluator import Block
from quappy.predictive.noise import independent_noise, shared_noise
from quappy.predictive.outcomes import held_fixed, outcome_named, simulate
from quappy.predictive.prepared_rows import Groups, PreparedRows, check_node, check_rows, prepare_rows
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

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a + b*x, 0.1); c(a, b) ~ flat()", {"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> qp.link(fit, {"x": [1.5, 3]}).mean(axis=0).round(1)
    array([4., 7.])
    """
    posterior, model = model_of(x, "link")
    targets = {name: target_named(model, name) for name in _names(var)}
    prepared = prepare_rows(model, data, [target.node for target in targets.values()], groups=groups)
    for target in targets.values():
        if target.likelihood is None:
            check_node(prepared, target.node, target.span)
        elif data is not None or model.is_prior_only:
            check_rows(prepared, target.likelihood, [target.position])

    def work(block: Block, _: Any) -> list[Array]:
        return [target.value(block) for target in targets.values()]

    points = _points(posterior, prepared, n, post, seed, len(targets))
    values = _fill(prepared, points, work, shared_noise(seed), seed, len(targets))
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
    outcomes = {asked: outcome_named(model, asked) for asked in _names(var)}
    wanted = list(dict.fromkeys(likelihood for likelihood, _ in outcomes.values()))
    held = held_fixed(model, wanted, data)
    fresh = [likelihood for likelihood in wanted if likelihood not in held]
    given = {name: node for each in held for name, node in zip(each.names, flatten([each.outcome]), strict=True)}
    nodes = [*given.values(), *(node for likelihood in fresh for node in likelihood.argument_nodes)]
    prepared = prepare_rows(model, data, nodes, groups=groups, afresh=wanted if data is None else ())
    for likelihood in held:
        check_node(prepared, given[likelihood.names[0]], likelihood.span)
    for likelihood in fresh if data is not None or model.is_prior_only else ():
        check_rows(prepared, likelihood)

    def work(block: Block, rng: Any) -> list[Array]:
        drawn = block.simulated | {name: block.value(node) for name, node in given.items()}
        for likelihood in fresh:
            if likelihood.names[0] not in drawn:
                drawn |= simulate(likelihood, block, rng)
        return [drawn[name] for _, name in outcomes.values()]

    points = _points(posterior, prepared, n, post, seed, len(outcomes))
    values = _fill(prepared, points, work, independent_noise(seed), seed, len(outcomes))
    labelled = [
        prepared.reader.outcome_values(name, each).T for (_, name), each in zip(outcomes.values(), values, strict=True)
    ]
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

    Examples
    --------
    >>> fit = qp.quap("r ~ ordered_logistic(0, cut); cut ~ flat()", {"r": [1]*200 + [2]*500 + [3]*300})
    >>> qp.probs(fit, cumulative=True).mean(axis=(0, 1)).round(1)
    array([0.2, 0.7, 1. ])
    """
    posterior, model = model_of(x, "probs")
    likelihood, name = outcome_named(model, var)
    if (probabilities := likelihood.family.probabilities) is None:
        raise ModelError(
            f"{name!r} has no categories.", likelihood.span, "probs is for ordered and categorical outcomes. Use link."
        )
    prepared, categories = (
        prepare_rows(model, data, likelihood.argument_nodes, groups=groups),
        model.spec.categories[name],
    )
    check_rows(prepared, likelihood)

    def work(block: Block, _: Any) -> list[Array]:
        return probabilities(*block.arguments(likelihood))

    points = _points(posterior, prepared, n, post, seed, categories)
    values = _fill(prepared, points, work, shared_noise(seed), seed, categories)
    return (np.cumsum(values, axis=0, out=values) if cumulative else values).T


def _names(var: Any) -> list[Any]:
    if var is None or isinstance(var, str):
        return [var]
    names = list(var) if isinstance(var, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise QuappyError(f"var must be a name or a list of names, not {brief(var)}.", remedy='Write var="mu".')
    return names


def _as_asked(var: Any, results: dict[Any, Array]) -> Array | dict[str, Array]:
    return results[var] if var is None or isinstance(var, str) else results


def _points(posterior: Posterior, prepared: PreparedRows, n: int, post: Any, seed: Seed, arrays: int) -> Array:
    if post is None or isinstance(post, Posterior):
        check_output(check_count("n", n), arrays * prepared.size, _TOO_LARGE)
    if post is None:
        return posterior.points(n, seed)
    points = points_from(post, prepared, n, seed)
    check_output(points.shape[1], arrays * prepared.size, _TOO_LARGE)
    return points


def _fill(
    prepared: PreparedRows,
    points: Array,
    work: Callable[[Block, Any], Sequence[Any]],
    noise: Callable[[Block], Any],
    seed: Seed,
    count: int,
) -> Array:
    """`count` x rows x draws, from `work` on each block."""
    values = np.empty((count, prepared.size, points.shape[1]))

    def fill(block: Block, rng: Any) -> None:
        for whole, part in zip(values, work(block, rng), strict=True):
            whole[block.rows] = part

    list(prepared.run(fill, points, noise, seed))
    return values
