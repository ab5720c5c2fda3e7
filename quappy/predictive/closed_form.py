"""`predict` without draws, for a normal, Poisson or binomial outcome with one linear model, under a bell curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from quappy.approximations.approximation import Approximation
from quappy.approximations.gaussian import Gaussian
from quappy.approximations.truncation import expected_violations
from quappy.arrays import BLOCK_CELLS, Array, blocks, in_parallel
from quappy.density.design import Design, design_of, take
from quappy.density.form import split
from quappy.distributions.continuous import NORMAL
from quappy.distributions.counts import BERNOULLI, BINOMIAL, POISSON
from quappy.graph.node import AFFINE, ONE, Node, evaluate
from quappy.graph.primitives import PRIMITIVES
from quappy.language.leaves import Element, parameters_in, readings
from quappy.language.spec import Density
from quappy.model.model import Model
from quappy.predictive.count_quantiles import binomial_quantile, poisson_quantile
from quappy.predictive.forecast import Forecast
from quappy.predictive.normal_predictor import NormalPredictor, normal_predictor
from quappy.predictive.prepared_rows import PreparedRows

Tails: TypeAlias = tuple[float, float]
# From the predictor's mean and variance, and the value of the other argument, to predict's five columns.
Summary: TypeAlias = Callable[[Array, Array, Any], Sequence[Array]]
# From a probability and the same three, to that quantile of a count.
Quantile: TypeAlias = Callable[[float, Array, Array, Any], Array]

_MOST_VIOLATIONS = 0.005  # Cutting this share of a bell curve away moves its mean by 0.015 sd.
_FEWEST_ROWS = 256  # In a block, so that the products of a wide model run at BLAS's speed.
_COUNTED_ROWS = 2**18  # The quantiles of so many counts share one look-up table and one search.
_MOST_COUPLING = 0.03  # A scale's relative sd times its correlation. Ignoring it moves an end by under 0.025 sd.


def _normal_rule(count: int) -> tuple[Array, Array]:
    nodes, weights = hermegauss(count)
    return nodes, weights / weights.sum()


_EVEN = np.linspace(-8, 8, 161)
# Quadrature over a normal predictor, each with the largest sd at which it has four digits. For a wide one,
# a link is nearly a step, which even nodes follow better than Hermite's.
_RULES = (
    (0.1, _normal_rule(3)),
    (0.7, _normal_rule(9)),
    (np.inf, (_EVEN, special.softmax(-(_EVEN**2) / 2))),
)


@dataclass(frozen=True)
class _Plan:
    predictor: NormalPredictor
    summary: Summary
    other: Node
    """The argument beside the linear model, where that is data."""
    quantile: Quantile | None = None
    """For a count. The summary then leaves the predictor's mean and variance in the last two columns."""


_plans: WeakKeyDictionary[Gaussian, dict[tuple[Any, ...], _Plan | None]] = WeakKeyDictionary()


def closed_form(approximation: Approximation, forecast: Forecast, tails: Tails) -> Array | None:
    """The columns of `predict` x rows, or None if they need draws. That depends on the model, and never on the rows."""
    prepared = forecast.prepared
    law, *others = forecast.outcome.likelihoods
    if not isinstance(approximation, Gaussian) or others or law.condition is not None or not prepared.size:
        return None
    linear = _linear_model(law)
    if linear is None or _needs_more_draws(prepared, linear):
        return None
    reader = prepared.reader
    design = design_of(split((linear,)).predictors[0], reader, prepared.size)
    known = _plans.setdefault(approximation, {})
    key = (law.family, law.arguments, tails)
    if key not in known:
        known[key] = _plan(approximation, prepared.model, law, design, tails)
    if (plan := known[key]) is None:
        return None
    other = reader.value(plan.other)
    table = np.empty((5, prepared.size))

    def summarise(rows: slice) -> None:
        size = rows.stop - rows.start
        mean, variance = plan.predictor.moments(design.take(rows, size), size)
        for column, values in zip(table, plan.summary(mean, variance, take(other, rows)), strict=True):
            column[rows] = values

    def count(quantile: Quantile, rows: slice) -> None:
        mean, variance = table[3:, rows]
        table[3, rows], table[4, rows] = [quantile(tail, mean, variance, take(other, rows)) for tail in tails]

    step = min(max(4 * BLOCK_CELLS // (len(plan.predictor.loadings) + 1), _FEWEST_ROWS), BLOCK_CELLS)
    list(in_parallel(summarise, blocks(prepared.size, step)))
    if plan.quantile is not None:
        list(in_parallel(partial(count, plan.quantile), blocks(prepared.size, _COUNTED_ROWS)))
    return table


def _needs_more_draws(prepared: PreparedRows, linear: Node) -> bool:
    """Whether a row may depend on something random besides the parameters: a mediator, a gap, or a new effect."""
    model = prepared.model
    may_lack_pairs = any(leaf.name in model.layout.cells for leaf in parameters_in([linear]))
    return bool(prepared.upstream or prepared.imputed or prepared.groups or model.has_structures or may_lack_pairs)


def _linear_model(law: Density) -> Node | None:
    links = {NORMAL: (), POISSON: ("exp",), BERNOULLI: ("expit", "ndtr", "inv_cloglog"), BINOMIAL: ("expit",)}
    if law.family not in links:
        return None
    node = law.argument_nodes[law.family.main]
    if law.family is not NORMAL:
        if node.op not in links[BERNOULLI if _is_one_trial(law) else law.family]:
            return None
        (node,) = node.args
    return node if node.degree == AFFINE else None


def _is_one_trial(law: Density) -> bool:
    return law.family is BERNOULLI or (law.family is BINOMIAL and law.arguments[0] is ONE)


def _plan(gaussian: Gaussian, model: Model, law: Density, design: Design, tails: Tails) -> _Plan | None:
    constraints = gaussian.constraints
    if (
        constraints.all_joint
        or any(density.risks for density in (*model.spec.likelihoods, *model.spec.priors))
        or expected_violations(gaussian.mean, gaussian.cholesky, constraints) > _MOST_VIOLATIONS
        or (predictor := normal_predictor(gaussian, design)) is None
    ):
        return None
    if law.family is POISSON:
        return _Plan(predictor, partial(_poisson, tails), ONE, lambda p, m, v, _: poisson_quantile(p, m, v))
    if _is_one_trial(law):
        return _Plan(predictor, partial(_one_trial, tails, PRIMITIVES[law.argument_nodes[-1].op]), ONE)
    if law.family is BINOMIAL:
        return _Plan(predictor, partial(_binomial, tails), law.argument_nodes[0], binomial_quantile)
    sigma = law.argument_nodes[1]
    if not sigma.degree:
        return _Plan(predictor, partial(_normal, tails, 1.0, 0.0), sigma)
    scale = _uncertain_scale(gaussian, model, sigma, tails)
    return None if scale is None else _Plan(predictor, partial(_normal, tails, *scale), ONE)


def _uncertain_scale(gaussian: Gaussian, model: Model, sigma: Node, tails: Tails) -> tuple[float, float] | None:
    """For a scale that follows one element: E σ², and how far past z lies the quantile of σZ / √E σ²."""
    (leaf, *others), reader = parameters_in([sigma]), model.reader()
    if others or any(readings([sigma])) or not isinstance(leaf, Element):
        return None
    element = reader.position(leaf)
    assert element is not None
    nodes, weights = _normal_rule(15)
    places = gaussian.mean[element] + gaussian.sds[element] * nodes
    values = evaluate(sigma, lambda each: places if each == leaf else reader.leaf(each))
    weights, values = weights[values > 0] / weights[values > 0].sum(), values[values > 0]
    square = weights @ values**2
    correlations = gaussian.covariances_with(np.array([element]))[0] / gaussian.sds / gaussian.sds[element]
    relative_sd = np.sqrt(max(square / (weights @ values) ** 2 - 1, 0))
    if not relative_sd * np.abs(np.delete(correlations, element)).max(initial=0) <= _MOST_COUPLING:
        return None
    z = special.ndtri(tails[1])
    ends = z * np.geomspace(values.min(), values.max(), 200)
    scores = -special.ndtri(special.ndtr(-ends[:, None] / values) @ weights)
    return square, np.interp(z, scores, ends) / np.sqrt(square) - z


def _normal(tails: Tails, square: float, excess: float, mean: Array, variance: Array, sigma: Any) -> list[Array]:
    """An uncertain scale adds kurtosis, which falls with the square of the noise's share of the variance."""
    z = special.ndtri(tails[1])
    noise = square * sigma**2
    total = variance + noise
    reach = z * np.sqrt(variance)
    outer_reach = np.sqrt(total) * (z + excess * np.square(noise / total))
    return [mean, mean - reach, mean + reach, mean - outer_reach, mean + outer_reach]


def _poisson(tails: Tails, mean: Array, variance: Array, _: Any) -> list[Array]:
    return [np.exp(mean + variance / 2), *_linked_ends(np.exp, tails, mean, variance), mean, variance]


def _one_trial(tails: Tails, link: Callable[[Array], Array], mean: Array, variance: Array, _: Any) -> list[Array]:
    p = _linked_mean(link, mean, variance)
    return [p, *_linked_ends(link, tails, mean, variance), *(p > 1 - tail for tail in tails)]


def _binomial(tails: Tails, mean: Array, variance: Array, trials: Any) -> list[Array]:
    link = PRIMITIVES["expit"]
    shares = [_linked_mean(link, mean, variance), *_linked_ends(link, tails, mean, variance)]
    return [*(trials * share for share in shares), mean, variance]


def _linked_ends(link: Callable[[Array], Array], tails: Tails, mean: Array, variance: Array) -> list[Array]:
    reach = special.ndtri(tails[1]) * np.sqrt(variance)
    return [link(mean - reach), link(mean + reach)]


def _linked_mean(link: Callable[[Array], Array], mean: Array, variance: Array) -> Array:
    sd = np.sqrt(variance)
    values = np.empty(len(mean))
    rows: Array | slice = slice(None)
    for largest, (nodes, weights) in _RULES:
        values[rows] = weights @ link(mean[rows] + nodes[:, None] * sd[rows])
        rows = np.flatnonzero(sd > largest)
        if not len(rows):
            break
    return values
