"""Draws x rows of a model's definitions, outcomes and category probabilities."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from quappy.analysis.noise import independent_noise, shared_noise
from quappy.analysis.samples import points_of
from quappy.analysis.scene import (
    Groups,
    Scene,
    check_node,
    check_post,
    check_rows,
    model_of,
    outcome_named,
    simulate,
    stage,
)
from quappy.arrays import Array, Seed, quietly
from quappy.compiler.scorer import Block
from quappy.errors import DataError, ModelError, Span, listing, suggest
from quappy.graph.node import Node, variable
from quappy.language.leaves import Column, Element
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior

_TOO_LARGE = "predict summarises any number of rows. Otherwise use fewer draws or rows."


@overload
def link(x: Posterior, data: Any = None, *, var: str | None = None, **options: Any) -> Array: ...
@overload
def link(x: Posterior, data: Any = None, *, var: list[str] | tuple[str, ...], **options: Any) -> dict[str, Array]: ...
@quietly  # type: ignore[misc]
def link(
    x: Posterior,
    data: Any = None,
    *,
    var: str | Sequence[str] | None = None,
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
    targets = {name: _target(model, name) for name in _names(var)}
    nodes = [target.node for target in targets.values()]
    scene = stage(model, data, nodes, groups=groups)
    for target in targets.values():
        if target.likelihood is None:
            check_node(scene, target.node, target.span)
        elif data is not None:
            check_rows(scene, target.likelihood, [target.position])
    points = _points(posterior, scene, nodes, n, post, seed, len(targets))
    values = _fill(
        scene,
        points,
        lambda block, _: [t.value(block) for t in targets.values()],
        shared_noise(seed),
        seed,
        len(targets),
    )
    return _as_asked(var, dict(zip(targets, (each.T for each in values), strict=True)))


@overload
def sim(x: Posterior, data: Any = None, *, var: str | None = None, **options: Any) -> Array: ...
@overload
def sim(x: Posterior, data: Any = None, *, var: list[str] | tuple[str, ...], **options: Any) -> dict[str, Array]: ...
@quietly  # type: ignore[misc]
def sim(
    x: Posterior,
    data: Any = None,
    *,
    var: str | Sequence[str] | None = None,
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
    nodes = [node for likelihood in wanted for node in likelihood.argument_nodes]
    scene = stage(model, data, nodes, groups=groups, afresh=wanted if data is None else ())
    for likelihood in wanted if data is not None or model.is_prior_only else ():
        check_rows(scene, likelihood)
    used = {column for likelihood in wanted for column in likelihood.argument_columns if column not in likelihood.names}

    def work(block: Block, rng: Any) -> list[Array]:
        drawn = dict(block.simulated)
        for likelihood in wanted:
            if data is not None and likelihood.names[0] in used - drawn.keys():
                drawn |= {name: block.observed(name) for name in likelihood.names}
            elif likelihood.names[0] not in drawn:
                drawn |= zip(likelihood.names, simulate(likelihood, block, rng), strict=True)
        return [drawn[name] for _, name in outcomes.values()]

    points = _points(posterior, scene, nodes, n, post, seed, len(outcomes))
    values = _fill(scene, points, work, independent_noise(seed), seed, len(outcomes))
    labelled = [
        scene.reader.outcome_values(name, each).T for (_, name), each in zip(outcomes.values(), values, strict=True)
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
    scene, categories = stage(model, data, likelihood.argument_nodes, groups=groups), model.spec.categories[name]
    check_rows(scene, likelihood)
    points = _points(posterior, scene, likelihood.argument_nodes, n, post, seed, categories)
    values = _fill(
        scene,
        points,
        lambda block, _: probabilities(*block.arguments(likelihood)),
        shared_noise(seed),
        seed,
        categories,
    )
    return (np.cumsum(values, axis=0, out=values) if cumulative else values).T


@dataclass(frozen=True)
class _Target:
    node: Node
    span: Span
    likelihood: Density | None = None
    """The likelihood of which it is an argument, which gives it a domain."""
    position: int = 0

    def value(self, block: Block) -> Any:
        if self.likelihood is not None:
            return block.arguments(self.likelihood, [self.position])[0]
        values = block.value(self.node)
        if np.isnan(values).any():
            row = block.reader.table.row_name(block.rows.start + int(np.isnan(values).any(axis=1).argmax()))
            raise DataError(
                f"This is undefined for some draws in {row}.",
                self.span,
                "Look for the log or root of a negative number.",
            )
        return values


def _target(model: Model, name: Any) -> _Target:
    scope, outcomes = model.spec.scope, [name for each in model.spec.likelihoods for name in each.names]
    if name is None or name in outcomes:
        likelihood, outcome = outcome_named(model, name)
        family = likelihood.family
        if not family.arguments or family.arguments[family.main].shape == "scores":
            raise ModelError(
                f"{outcome!r} has no single linear model.",
                likelihood.span,
                "Use probs, or name a definition with var=.",
            )
        node = flatten([likelihood.arguments[family.main]])[likelihood.names.index(outcome)]
    elif isinstance(name, str) and name in scope.definitions:
        if not isinstance(node := scope.definitions[name].value, Node):  # type: ignore[assignment]
            raise ModelError(
                f"{name!r} has several values for each row.",
                scope.definitions[name].span,
                "Use probs, or name one of its parts.",
            )
    elif (
        isinstance(name, str)
        and name in model.layout.parameters
        and all(axis.columns for axis in model.spec.shapes[name].axes)
    ):
        node = variable(Element(name, tuple(Column(axis.columns[0]) for axis in model.spec.shapes[name].axes)))
    else:
        known = [*scope.definitions, *outcomes]
        remedy = suggest(str(name), known, f"It has {listing(known)}.")
        raise ModelError(f"var names {name!r}, which is not a definition or an outcome of the model.", remedy=remedy)
    for likelihood in model.spec.likelihoods:
        if node in likelihood.arguments:
            return _Target(node, likelihood.span, likelihood, likelihood.arguments.index(node))
    return _Target(node, scope.definitions[name].span if name in scope.definitions else model.spec.likelihoods[0].span)


def _names(var: Any) -> list[Any]:
    return list(var) if isinstance(var, Iterable) and not isinstance(var, str) else [var]


def _as_asked(var: Any, results: dict[Any, Array]) -> Array | dict[str, Array]:
    return results[var] if var is None or isinstance(var, str) else results


def _points(
    posterior: Posterior, scene: Scene, nodes: Sequence[Node], n: int, post: Any, seed: Seed, arrays: int
) -> Array:
    if post is None:
        check_output(check_count("n", n), arrays * scene.size, _TOO_LARGE)
    points = points_of(posterior, n, post, seed)
    if post is not None:
        check_output(points.shape[1], arrays * scene.size, _TOO_LARGE)
        check_post(scene, points, nodes)
    return points


def _fill(
    scene: Scene,
    points: Array,
    work: Callable[[Block, Any], Sequence[Any]],
    noise: Callable[[Block], Any],
    seed: Seed,
    count: int,
) -> Array:
    """`count` x rows x draws, from `work` on each block."""
    values = np.empty((count, scene.size, points.shape[1]))

    def fill(block: Block, rng: Any) -> None:
        for whole, part in zip(values, work(block, rng), strict=True):
            whole[block.rows] = part

    list(scene.run(fill, points, noise, seed))
    return values
