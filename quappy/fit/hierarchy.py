"""Set a model up for nested Laplace approximation: which elements are integrated, and in what coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder, check_dense_size, eliminable
from quappy.density.field_builder import elimination, has_dense_field
from quappy.density.log_posterior import LogPosterior
from quappy.density.row_term import RowTerm
from quappy.density.structure_pieces import narrow_pieces
from quappy.distributions.continuous import FLAT
from quappy.distributions.correlated import MULTI_NORMAL
from quappy.fit.inputs import Inputs
from quappy.graph.functions import exp, expit, rewrite, softplus
from quappy.graph.node import AFFINE, Node, given, walk
from quappy.graph.primitives import INVERSE_LINKS
from quappy.inference.nested.hierarchical_problem import Hierarchy
from quappy.inference.nested.marginal import Marginal
from quappy.language.leaves import Element, Product, parameters_in
from quappy.language.spec import Density, Nodes
from quappy.model.groups import Groups, spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior, element_reader
from quappy.model.reader import Reader
from quappy.starts.hyperparameters import HierarchyStarts
from quappy.transforms.constraints import Constraints

_LONGEST_SHORT = 12  # A vector with more elements is always latent, since each hyperparameter is dear.
_MOST_MULTIPLIERS = 6
# Its "density" is the log Jacobian, which is given as the outcome.
_JACOBIAN = replace(FLAT, name="jacobian", log_density=lambda log_jacobian: log_jacobian)

Bounds = Mapping[str, tuple[float, float]]


def coordinates(model: Model, hyper: Array) -> Constraints:
    """Those in which a nested posterior is Gaussian. Latent elements keep out of joint transforms."""
    constraints = model.constraints
    plain = [transform.elements for transform in constraints.all_joint if transform.elements[0] not in hyper]
    return constraints.keeping_plain(np.concatenate(plain)) if plain else constraints


def hierarchy_of(inputs: Inputs, reader: Reader, groups: Groups, tick: Callable[[], object]) -> Hierarchy:
    model, survey = inputs.model, inputs.survey
    spec, layout = model.spec, model.layout
    multipliers = multipliers_of(model, groups)
    hyper, bounded = _roles(model, groups, multipliers)
    local = eliminable(model, lambda name: name in groups.effects and name not in hyper, fewest=0)
    local, storage = elimination(model, set(groups.effects) - hyper, local)
    check_dense_size(model, local)
    builder = TermBuilder(outer=frozenset(hyper))
    likelihoods = [_in_coordinates(each, bounded) for each in spec.likelihoods]
    full = [builder.term(each, reader, model.rows_of(each)) for each in likelihoods]
    shrunk = [builder.shrunk(*pair, is_sampled=True) for pair in zip(likelihoods, full, strict=True)]
    if model.learned.fields:
        shrunk = [piece for term in shrunk for piece in narrow_pieces(term)]
    of_rows = shrunk if survey is None else survey.on_all_rows(full, builder, partial(_in_coordinates, bounded=bounded))
    terms = [*of_rows, *_prior_terms(model, builder, bounded)]

    hyper_elements = layout.elements(sorted(hyper))
    natural = coordinates(model, hyper_elements)
    # The graph applies the latent elements' bounds, so the search sees them as unbounded.
    is_bounded = layout.mask(bounded)
    lower = np.where(is_bounded, -np.inf, natural.lower)
    upper = np.where(is_bounded, np.inf, natural.upper)
    constraints = Constraints(lower, upper, natural.all_joint, natural.plain)

    written = [builder.term(each, reader, model.rows_of(each)) for each in spec.likelihoods] if bounded else full
    starts = HierarchyStarts(model, groups, written)
    return Hierarchy(
        Marginal(LogPosterior(terms, layout.size, local, storage), constraints, natural, hyper_elements, tick=tick),
        coefficients=layout.elements(sorted(_short_parameters(model, groups) - hyper)),
        starts=[natural.unconstrain(point) for point in starts.first(inputs.options.start)],
        further_starts=lambda: map(natural.unconstrain, starts.further()),
        is_linear=multipliers <= set(groups.scales) and _is_linear(model, hyper),
        has_products=bool(multipliers)
        or has_dense_field(model)
        or (bool(groups.scales) and len(groups.centred) < len(groups.effects)),
        rows=sum(term.size for term in terms),
    )


def _roles(model: Model, groups: Groups, multipliers: set[str]) -> tuple[set[str], Bounds]:
    """The hyperparameters, and the bounds of the latent parameters that have any."""
    spec, constraints = model.spec, model.constraints
    joint = {transform.elements[0]: transform for transform in constraints.all_joint}
    ordered = {leaf.name for chain in spec.orderings for leaf in chain}
    spreads = {name for likelihood in spec.likelihoods for name in spread_parameters(likelihood)}
    short = _short_parameters(model, groups)
    covariances = (each for each in spec.likelihoods if each.family.name == MULTI_NORMAL.name)
    hyper = {*groups.scales, *multipliers, *(name for each in covariances for name in spread_parameters(each))}
    bounded = {}
    for name, parameter in model.layout.parameters.items():
        if name in hyper or name in ordered:
            continue
        lower, upper = constraints.lower[parameter.elements], constraints.upper[parameter.elements]
        has_bounds = bool(np.isfinite(lower).any() or np.isfinite(upper).any())
        are_alike = (lower == lower[0]).all() and (upper == upper[0]).all()
        can_map = are_alike and not spec.shapes[name].matrices and parameter.start not in joint
        if has_bounds and can_map and name not in short:
            bounded[name] = (float(lower[0]), float(upper[0]))
        elif has_bounds or (name in short and name in spreads):
            hyper.add(name)
    # An ordering is transformed as a whole, or not at all.
    for chain in spec.orderings:
        if not hyper.isdisjoint(leaf.name for leaf in chain):
            hyper.update(leaf.name for leaf in chain)
    return hyper, bounded


def _is_linear(model: Model, hyper: set[str]) -> bool:
    """Whether, given the hyperparameters, it is a generalised linear model, in which latent elements have one mode."""

    def held(node: Node) -> Node:
        return given(node.value) if isinstance(node.value, Element | Product) and node.value.name in hyper else node

    for density in (*model.spec.likelihoods, *model.spec.priors):
        if not density.family.log_concave and not (density.names and hyper.issuperset(density.names)):
            return False
        inner = (_behind_link(node) for node in density.argument_nodes if node.degree > AFFINE)
        if any(node.degree > AFFINE for node in rewrite([node for node in inner if node.degree > AFFINE], held)):
            return False
    return True


def _behind_link(node: Node) -> Node:
    """In exposure*exp(x), the exposure is an offset of x."""
    if node.op == "multiply":
        factor, other = sorted(node.args, key=lambda arg: arg.degree)
        node = other if other.op == "exp" and not factor.degree else node
    return node.args[0] if node.op in INVERSE_LINKS else node


def _short_parameters(model: Model, groups: Groups) -> set[str]:
    sizes = {name: parameter.size for name, parameter in model.layout.parameters.items() if name not in groups.effects}
    return {name for name, size in sizes.items() if size <= _LONGEST_SHORT}


def multipliers_of(model: Model, groups: Groups) -> set[str]:
    """Short parameters that multiply a latent vector. Given them, the predictor is linear again."""
    short, found = _short_parameters(model, groups), set[str]()
    for node in walk(node for each in (*model.spec.likelihoods, *model.spec.priors) for node in each.argument_nodes):
        if node.op == "multiply" and all(arg.degree for arg in node.args):
            first, second = ({leaf.name for leaf in parameters_in([arg])} for arg in node.args)
            if (first <= short) != (second <= short):
                found |= first if first <= short else second
    return found if len(model.layout.elements(found)) <= _MOST_MULTIPLIERS else set()


def _transform(u: Node, lower: float, upper: float) -> tuple[Node, Node]:
    """As `Constraints.constrain`, with the log Jacobian."""
    if upper == np.inf or lower == -np.inf:
        return (lower + exp(u) if upper == np.inf else upper - exp(u)), u
    return lower + (upper - lower) * expit(u), u - 2 * softplus(u) + float(np.log(upper - lower))


def _in_coordinates(density: Density, bounded: Bounds) -> Density:
    def constrained(node: Node) -> Node:
        is_mapped = isinstance(node.value, Element) and node.value.name in bounded
        return _transform(node, *bounded[node.value.name])[0] if is_mapped else node

    def mapped(value: Nodes) -> Nodes:
        return tuple(rewrite(value, constrained)) if isinstance(value, tuple) else rewrite([value], constrained)[0]

    return (
        replace(density, outcome=mapped(density.outcome), arguments=tuple(map(mapped, density.arguments)))
        if bounded
        else density
    )


def _prior_terms(model: Model, builder: TermBuilder, bounded: Bounds) -> list[RowTerm]:
    priors: list[Prior] = []
    for prior in model.priors:
        density = prior.density
        if bounded.keys().isdisjoint([*density.names, *density.parents]):
            priors.append(prior)
            continue
        own = replace(prior, reader=element_reader(density, prior.elements, model.reader()), constants=None)
        priors.append(replace(own, density=_in_coordinates(density, bounded)))
        for name, node in zip(density.names, density.nodes, strict=False):
            if name in bounded:
                log_jacobian = _transform(node, *bounded[name])[1]
                priors.append(replace(own, density=Density(density.span, (name,), _JACOBIAN, log_jacobian, (), ())))
    return builder.priors(priors)
