"""Set a model up for nested Laplace approximation: which elements are integrated, and in what coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder, check_dense_size, eliminable
from quappy.density.log_posterior import LogPosterior
from quappy.density.row_term import RowTerm
from quappy.distributions.continuous import FLAT
from quappy.graph.functions import exp, expit, rewrite, softplus
from quappy.graph.node import Node, walk
from quappy.inference.nested.approximate import Hierarchy
from quappy.language.leaves import Element, parameters_in
from quappy.language.spec import Density, Nodes
from quappy.model.groups import Groups, spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior, element_reader
from quappy.model.reader import Reader
from quappy.starts import centres
from quappy.starts.residuals import Residuals, residuals_of, with_scales_fitted
from quappy.transforms.constraints import Constraints

_LONGEST_SHORT = 12
_MOST_MULTIPLIERS = 6
# Its "density" is the log Jacobian, which is given as the outcome.
_JACOBIAN = replace(FLAT, name="jacobian", log_density=lambda log_jacobian: log_jacobian)

Bounds = Mapping[str, tuple[float, float]]


def coordinates(model: Model, outer: Array) -> Constraints:
    """The space in which a nested posterior is Gaussian: every bound is transformed, and orderings only if outer."""
    constraints = model.constraints
    plain = [transform.elements for transform in constraints.all_joint if transform.elements[0] not in outer]
    return constraints.keeping_plain(np.concatenate(plain)) if plain else constraints


def hierarchy_of(model: Model, reader: Reader, groups: Groups, start: Mapping[str, Any] | None) -> Hierarchy:
    spec, layout = model.spec, model.layout
    outer, unbounded = _roles(model, groups)
    local = eliminable(model, lambda name: name in groups.effects, fewest=0)
    check_dense_size(model, local)
    builder = TermBuilder(outer=frozenset(outer))
    likelihoods = [_in_coordinates(each, unbounded) for each in spec.likelihoods]
    full = [builder.term(each, reader, model.rows_of(each)) for each in likelihoods]
    shrunk = [builder.shrunk(*pair, is_sampled=True) for pair in zip(likelihoods, full, strict=True)]
    terms = [*shrunk, *_prior_terms(model, builder, unbounded)]

    outer_elements = layout.elements(sorted(outer))
    whole = coordinates(model, outer_elements)
    # The graph applies the latent elements' transforms, so the search sees them as unbounded.
    is_unbounded = layout.mask(unbounded)
    lower, upper = np.where(is_unbounded, -np.inf, whole.lower), np.where(is_unbounded, np.inf, whole.upper)
    is_plain = ~layout.mask(outer) & ~is_unbounded & model.constraints.edge_below
    is_plain[
        [transform.elements[0] for transform in model.constraints.joint if transform.elements[0] not in outer_elements]
    ] = True
    constraints = Constraints(lower, upper, model.constraints.all_joint, np.flatnonzero(is_plain))

    centre = centres.prior_centres(model)
    plain = [TermBuilder().term(each, reader, model.rows_of(each)) for each in spec.likelihoods] if unbounded else full
    residuals = residuals_of(spec.likelihoods, plain)
    candidates = [
        _scaled_to_data(model, groups, centre, residuals),
        with_scales_fitted(centre, residuals, model.constraints),
    ]
    if start:
        candidates.insert(0, centres.user_start(model, start, centre))
    is_fixed = layout.mask(_short_parameters(model, groups) - outer)
    return Hierarchy(
        objective=LogPosterior(terms, layout.size, local),
        constraints=constraints,
        outer=outer_elements,
        fixed=np.flatnonzero(is_fixed),
        logs=whole.half[is_unbounded[whole.half]],
        starts=[whole.unconstrain(point) for point in candidates],
        rows=sum(term.size for term in terms),
        has_products=len(groups.centred) < len(groups.effects) or bool(_multipliers(model, groups)),
    )


def _roles(model: Model, groups: Groups) -> tuple[set[str], Bounds]:
    """The parameters to integrate numerically, and the bounded ones among the rest."""
    spec, constraints = model.spec, model.constraints
    ordered = {leaf.name for chain in spec.orderings for leaf in chain}
    spreads = {name for likelihood in spec.likelihoods for name in spread_parameters(likelihood)}
    outer, short, unbounded = {*groups.scales, *_multipliers(model, groups)}, _short_parameters(model, groups), {}
    for name, parameter in model.layout.parameters.items():
        if name in outer or name in ordered:
            continue
        lower, upper = constraints.lower[parameter.elements], constraints.upper[parameter.elements]
        is_bounded = bool(np.isfinite(lower).any() or np.isfinite(upper).any())
        if name in spec.scope.correlations or (name in short and (is_bounded or name in spreads)):
            outer.add(name)
        elif (
            is_bounded
            and np.ptp(np.nan_to_num(lower)) == 0 == np.ptp(np.nan_to_num(upper))
            and not spec.shapes[name].matrices
        ):
            unbounded[name] = (float(lower[0]), float(upper[0]))
        elif is_bounded:
            outer.add(name)
    return outer, unbounded


def _short_parameters(model: Model, groups: Groups) -> set[str]:
    sizes = {name: parameter.size for name, parameter in model.layout.parameters.items() if name not in groups.effects}
    return {name for name, size in sizes.items() if size <= _LONGEST_SHORT}


def _multipliers(model: Model, groups: Groups) -> set[str]:
    """Short parameters that multiply a latent vector. Given them, the predictor is linear again."""
    short, found = _short_parameters(model, groups), set[str]()
    for node in walk(node for each in (*model.spec.likelihoods, *model.spec.priors) for node in each.argument_nodes):
        if node.op == "multiply" and all(arg.degree for arg in node.args):
            first, second = ({leaf.name for leaf in parameters_in([arg])} for arg in node.args)
            if (first <= short) != (second <= short):
                found |= first if first <= short else second
    return found if len(model.layout.elements(found)) <= _MOST_MULTIPLIERS else set()


def _transform(u: Node, lower: float, upper: float) -> tuple[Node, Node]:
    """As `Space.constrain`, with the log Jacobian."""
    if upper == np.inf or lower == -np.inf:
        return (lower + exp(u) if upper == np.inf else upper - exp(u)), u
    return lower + (upper - lower) * expit(u), u - 2 * softplus(u) + float(np.log(upper - lower))


def _in_coordinates(density: Density, unbounded: Bounds) -> Density:
    def constrained(node: Node) -> Node:
        is_mapped = isinstance(node.value, Element) and node.value.name in unbounded
        return _transform(node, *unbounded[node.value.name])[0] if is_mapped else node

    def mapped(value: Nodes) -> Nodes:
        return tuple(rewrite(value, constrained)) if isinstance(value, tuple) else rewrite([value], constrained)[0]

    return (
        replace(density, outcome=mapped(density.outcome), arguments=tuple(map(mapped, density.arguments)))
        if unbounded
        else density
    )


def _prior_terms(model: Model, builder: TermBuilder, unbounded: Bounds) -> list[RowTerm]:
    priors: list[Prior] = []
    for prior in model.priors:
        density = prior.density
        if unbounded.keys().isdisjoint([*density.names, *density.parents]):
            priors.append(prior)
            continue
        own = replace(prior, reader=element_reader(density, prior.elements, model.reader()), constants=None)
        priors.append(replace(own, density=_in_coordinates(density, unbounded)))
        for name, node in zip(density.names, density.nodes, strict=False):
            if name in unbounded:
                log_jacobian = _transform(node, *unbounded[name])[1]
                priors.append(replace(own, density=Density(density.span, (name,), _JACOBIAN, log_jacobian, (), ())))
    return builder.priors(priors)


def _scaled_to_data(model: Model, groups: Groups, centre: Array, residuals: Sequence[Residuals]) -> Array:
    """The priors' centres, with the scales at the outcome's own spread, or at 1 behind a link."""
    point, constraints = centre.copy(), model.constraints
    spread = next((each.sd for each in residuals), 0.0) or 1.0
    for each in residuals:
        each.set_scale(point, (each.sd or 1.0) / 2, constraints)
    at = model.layout.elements(groups.scales)
    at = at[(constraints.lower[at] == 0) & (constraints.upper[at] > spread)]
    point[at] = spread / 2
    return point
