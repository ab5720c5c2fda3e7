"""Read off a model which effects have a funnel, and build the changes of variable that remove it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quappy.density.row_functions import RowFunctions
from quappy.density.unconstrained import Unconstrained
from quappy.distributions.continuous import NORMAL
from quappy.fit.compiled_problem import CompiledProblem
from quappy.fit.field_reparameterise import field_centring
from quappy.fit.label_likelihoods import exact_site, offsets
from quappy.graph.functions import complement, sqrt
from quappy.graph.node import ONE, ZERO, Node, apply, constant, leaves
from quappy.inference.mcmc.partial_centring import PartialCentring
from quappy.inference.mcmc.reparameterisation import Reparameterisation, Reparameterised
from quappy.language.leaves import Column, Element, Key, parameters_in, reindexed
from quappy.language.spec import Density
from quappy.model.groups import common_factors, find_groups
from quappy.model.model import Model
from quappy.model.priors import Prior, element_reader
from quappy.structures.records import Structure
from quappy.transforms.correlation import Correlation


def _log_gamma(shape: Node) -> tuple[Node, Node]:
    """The mean and variance of the log of a standard gamma."""
    return apply("polygamma", shape, constant(0)), apply("polygamma", shape, constant(1))


def _of_gamma(shape: Node, rate: Node) -> tuple[Node, Node]:
    mean, variance = _log_gamma(shape)
    return mean - apply("log", rate), sqrt(variance)


def _of_inverse_gamma(shape: Node, scale: Node) -> tuple[Node, Node]:
    mean, sd = _of_gamma(shape, scale)
    return -mean, sd


def _of_beta(a: Node, b: Node) -> tuple[Node, Node]:
    # Its log-odds is the difference of the logs of two gammas.
    (mean_a, variance_a), (mean_b, variance_b) = _log_gamma(a), _log_gamma(b)
    return mean_a - mean_b, sqrt(variance_a + variance_b)


# The mean and sd of a bounded family's unconstrained coordinate.
_IN_COORDINATES: dict[str, Callable[..., tuple[Node, Node]]] = {
    "lognormal": lambda mu, sigma: (mu, sigma),
    "gamma": _of_gamma,
    "gamma2": lambda mu, scale: _of_gamma(mu / scale, 1 / scale),
    "inv_gamma": _of_inverse_gamma,
    "beta": _of_beta,
    "beta2": lambda prob, theta: _of_beta(prob * theta, complement(prob) * theta),
}


def reparameterised(problem: CompiledProblem) -> Reparameterised:
    factors = common_factors(problem.model)
    # An effect follows the coarser ones, and only the finest can follow everything else.
    priors = sorted(
        problem.model.priors, key=lambda prior: (-prior.elements.size, isinstance(prior.density.family, Structure))
    )
    changes = [
        field_centring(problem, prior)
        if isinstance(prior.density.family, Structure)
        else _partial_centring(problem, prior, factors, finer=priors[:rank])
        for rank, prior in enumerate(priors)
    ]
    ordered = _in_order_of_dependence([change for change in changes if change])
    counted = [
        prior
        for prior, change in zip(priors, changes, strict=True)
        if isinstance(change, PartialCentring) and change.prior is None and any(change is each for each in ordered)
    ]
    objective = problem.without(*counted) if counted else problem.objective
    return Reparameterised(Unconstrained(objective, problem.constraints, jacobian=True), ordered)


def _in_order_of_dependence(pending: list[Reparameterisation]) -> list[Reparameterisation]:
    ordered: list[Reparameterisation] = []
    while pending:
        changed = np.concatenate([each.elements for each in pending])
        ready = [each for each in pending if not np.isin(each.parents, changed).any()]
        ordered += ready
        # Where two vectors are each other's scale, one is left as it is.
        pending = [each for each in pending if not any(each is other for other in ready)] if ready else pending[1:]
    return ordered


def _partial_centring(
    problem: CompiledProblem, prior: Prior, factors: Mapping[str, frozenset[Node]], finer: Sequence[Prior]
) -> PartialCentring | None:
    model, density = problem.model, prior.density
    if not (components := _locations_and_scales(model, prior)):
        return None
    site = None if finer or problem.survey else exact_site(model, prior)
    factor = ONE if site else _factor(model, density, factors)
    correlation = _correlation(model, density)
    if not (site or factor.degree or any(scale.degree for _, scale in components)):
        return None
    nodes = [node for location, scale in components for node in (location, scale, factor)]
    reader = element_reader(density, prior.elements, model.reader())
    groups = find_groups(model, None)
    following = {name for each in finer if each.elements.shape[1] > 1 for name in each.density.names}
    followed = set(groups.effects if groups and not (site or problem.survey) else ()) - following
    is_normal = (density.family is NORMAL or correlation is not None) and not (density.risks or density.walls)
    nothing = np.zeros((*prior.elements.shape, 1))
    return PartialCentring(
        blocks=prior.elements,
        arguments=RowFunctions(nodes, reader, prior.elements.shape[1], model.constraints),
        correlation=correlation,
        prior=None if is_normal else Unconstrained(problem.only(prior), model.constraints, jacobian=True),
        p=nothing,
        h=nothing,
        site=site,
        offsets=offsets(model, prior, followed, following),
    )


def _locations_and_scales(model: Model, prior: Prior) -> list[tuple[Node, Node]]:
    """For each component, in its unconstrained coordinate. Empty if those are not known."""
    family, constraints = prior.density.family, model.constraints
    arguments: Sequence[Any] = prior.density.arguments
    if any(np.isin(each.elements, prior.elements).any() for each in constraints.joint):
        return []
    support = family.support
    if (constraints.lower[prior.elements] != support.lower).any() or (
        constraints.upper[prior.elements] != support.upper
    ).any():
        return []
    if family.name == "multi_normal" and len(arguments) == 3:
        return list(zip(arguments[0], arguments[2], strict=True))
    if family.name in _IN_COORDINATES:
        return [_IN_COORDINATES[family.name](*arguments)]
    if family.location_scale is None or support.is_bounded:
        return []
    location, scale = family.location_scale
    return [(ZERO if location is None else arguments[location], arguments[scale])]


def _correlation(model: Model, density: Density) -> Correlation | None:
    if density.family.name != "multi_normal":
        return None
    names = [leaf.name for leaf in parameters_in(density.arguments[1])]  # type: ignore[arg-type]
    for transform in model.constraints.joint if len(set(names)) == 1 else ():
        if isinstance(transform, Correlation) and np.array_equal(transform.elements, model.layout[names[0]].elements):
            return transform
    return None


def _factor(model: Model, density: Density, factors: Mapping[str, frozenset[Node]]) -> Node:
    """The scale that multiplies every use of a non-centred vector, for each of its labels."""
    product = ONE
    for factor in sorted(factors.get(density.names[0], ()), key=lambda node: repr(leaves([node]))):
        for swaps in _swaps_to_prior_keys(model, density):
            (own,) = reindexed([factor], swaps)
            if all(_is_known_by_label(leaf, density) for leaf in leaves([own])):
                product = product * own
                break
    return product


def _swaps_to_prior_keys(model: Model, density: Density) -> Iterator[dict[Key, Key]]:
    for leaf in model.spec.scope.spans:
        if isinstance(leaf, Element) and leaf.name == density.names[0] and len(leaf.keys) == len(density.keys):
            yield {old: new for old, new in zip(leaf.keys, density.keys, strict=True) if isinstance(old, Column)}
    yield {}


def _is_known_by_label(leaf: object, density: Density) -> bool:
    if not isinstance(leaf, Element) or leaf.name in density.names:
        return False
    return all(key in density.keys for key in leaf.keys if isinstance(key, Column))
