"""Recognise group effects: the vectors for which a joint mode means nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled
from quappy.distributions.continuous import LOGNORMAL, NORMAL
from quappy.distributions.family import REAL
from quappy.errors import ModelError, suggest
from quappy.graph.derivative import gradients
from quappy.graph.functions import rewrite
from quappy.graph.node import AFFINE, NONLINEAR, ZERO, Node, leaves, variable, walk
from quappy.language.domains import is_positive, positive_parameters
from quappy.language.leaves import Column, Element, Product, parameters_in
from quappy.language.spec import Density, Spec, flatten
from quappy.model.model import Model
from quappy.model.priors import Prior

_ARITHMETIC = ("add", "negative", "multiply", "divide", "where")
_NEARLY_ALL = 0.9  # With fewer elements for each row, those left over keep the noise away from 0.


@dataclass(frozen=True)
class Groups:
    effects: tuple[str, ...]
    scales: tuple[str, ...]
    """The parameters that set the effects' spread."""
    centred: tuple[str, ...]


def find_groups(model: Model, integrate: tuple[str, ...] | None) -> Groups | None:
    spec = model.spec
    vectors = [name for name, shape in spec.shapes.items() if shape.axes and not shape.labels]
    if not vectors and not integrate:
        return None
    centred: dict[str, list[str]] = {}
    for prior in spec.priors:
        if (scales := spread_parameters(prior)) or prior.names[0] in model.learned.fields:
            centred |= {name: [*centred.get(name, ()), *scales] for name in prior.names if name in vectors}
    imputed: dict[str, list[str]] = {each.name: [] for each in model.unknowns if each.treatment == "estimated"}
    found = _non_centred(model) | centred | imputed
    if integrate is not None:
        for name in integrate:
            if name not in vectors:
                remedy = suggest(str(name), vectors, "List the names of indexed parameters, without their index.")
                raise ModelError(
                    f"integrate names {name!r}, which is not a vector parameter of the model.", remedy=remedy
                )
        found = {name: found.get(name, []) for name in (*integrate, *model.learned.fields)}
    if not found:
        return None
    scales = sorted({scale for own in found.values() for scale in own} - found.keys())
    return Groups(
        tuple(name for name in vectors if name in found),
        tuple(scales),
        tuple(name for name in found if name in centred),
    )


def interpolating(model: Model) -> set[str]:
    """Fields and a matrix's normal weights, if they could take all the noise of a normal outcome.

    The scale of that noise then has a funnel of its own.
    """
    spec = model.spec
    normals = (name for prior in spec.priors if prior.family is NORMAL for name in prior.names)
    names = {*model.learned.fields, *(name for name in normals if spec.shapes[name].matrices)}
    if sum(model.layout[name].size for name in names) <= _NEARLY_ALL * model.table.size:
        return set()
    spreads = {name for each in spec.likelihoods for name in spread_parameters(each)}
    is_normal = all(each.family in (NORMAL, LOGNORMAL) for each in spec.likelihoods)
    return names if is_normal and spreads and spreads.isdisjoint(names) else set()


def pooled_scalars(spec: Spec) -> Groups | None:
    """Scalars whose prior's scale is a parameter. They need integrating only if the joint mode collapses it."""
    scales = {name: own for prior in spec.priors if (own := spread_parameters(prior)) for name in prior.names}
    outer = sorted({scale for own in scales.values() for scale in own})
    effects = tuple(name for name in scales if name not in outer)
    return Groups(effects, tuple(outer), effects) if effects else None


def spread_parameters(density: Density) -> list[str]:
    nodes = flatten(density.arguments[position] for position in density.family.spread)
    return [leaf.name for leaf in parameters_in(nodes)]


def unsigned_scale(model: Model) -> tuple[str, str] | None:
    """A vector and a scalar that multiplies every use of it, as a scale would, but may be negative."""
    for name, factors in common_factors(model).items():
        for leaf in (factor.value for factor in factors if isinstance(factor.value, Element)):
            if not leaf.keys and model.constraints.lower[model.layout[leaf.name].start] < 0:
                return name, leaf.name
    return None


def _non_centred(model: Model) -> dict[str, list[str]]:
    """Vectors with a fixed prior around 0, every use of which is multiplied by one scale."""
    found = {}
    for name, factors in common_factors(model).items():
        scales = [leaf.name for factor in factors if _is_scale(factor, name, model) for leaf in parameters_in([factor])]
        if scales:
            found[name] = scales
    return found


def common_factors(model: Model) -> dict[str, frozenset[Node]]:
    spec = model.spec
    vectors = {name for name, shape in spec.shapes.items() if shape.axes and not shape.labels}
    arguments = [
        node for each in (*spec.likelihoods, *spec.priors) for node in each.argument_nodes if node.degree == NONLINEAR
    ]
    if not vectors or not any(
        node.op in ("multiply", "divide") and node.degree == NONLINEAR for node in walk(arguments)
    ):
        return {}
    arguments = [node for each in (*spec.likelihoods, *spec.priors) for node in each.argument_nodes if node.degree]
    common = {}
    for name in sorted(
        vectors - {name for prior in model.priors if not _is_standard(prior) for name in prior.density.names}
    ):
        slopes = (pair for gradient in gradients(_predictors(arguments, name)) for pair in gradient.items())
        uses = [
            _parameter_factors(slope)
            for leaf, slope in slopes
            if isinstance(leaf.value, Element | Product) and leaf.value.name == name
        ]
        common[name] = frozenset.intersection(*uses) if uses else frozenset()
    return common


def _is_scale(factor: Node, effect: str, model: Model) -> bool:
    """Whether it is positive, and is one number for each label. A growth curve such as 1 - exp(-b*age) is not."""
    parameters, positive = parameters_in([factor]), positive_parameters(model.spec.priors, model.spec.uses)
    if any(isinstance(leaf, Product) or leaf.name == effect for leaf in parameters):
        return False
    if not (
        is_positive(factor, positive) or (factor.degree == AFFINE and all(leaf.name in positive for leaf in parameters))
    ):
        return False
    table, indices = model.table, [column for axis in model.spec.shapes[effect].axes for column in axis.columns]
    columns = [
        table.numbers[leaf.name]
        for leaf in leaves([factor])
        if isinstance(leaf, Column) and leaf.name not in table.scalars
    ]
    return all(any(_is_constant_within(values, table.labels[index]) for index in indices) for values in columns)


def _is_constant_within(values: Array, labels: Labelled) -> bool:
    example = np.empty(len(labels.levels))
    example[labels.codes] = values
    return np.array_equal(example[labels.codes], values)


def _predictors(arguments: Sequence[Node], name: str) -> list[Node]:
    """The arguments, cut apart at each link or other function that the parameter passes through."""
    inner: list[Node] = []

    def cut(node: Node) -> Node:
        if node.args and node.op not in _ARITHMETIC and any(leaf.name == name for leaf in parameters_in([node])):
            inner.extend(node.args)
            return variable(node)
        return node

    return [*rewrite(arguments, cut), *inner]


def _is_standard(prior: Prior) -> bool:
    family = prior.density.family
    return (
        family.support is REAL
        and bool(family.spread)
        and prior.constants is not None
        and not np.any(prior.constants[family.main])
    )


def _parameter_factors(slope: Node) -> frozenset[Node]:
    """The factors of a slope that involve parameters. A sum has those that its terms share."""
    known: dict[Node, frozenset[Node]] = {}

    def descend(node: Node) -> bool:
        return bool(node.degree) and node.op in _ARITHMETIC

    for node in walk([slope], descend):
        if not descend(node):
            known[node] = frozenset([node] if node.degree else [])
            continue
        parts = [known[arg] for arg in node.args[node.op == "where" :] if arg is not ZERO]
        if node.op == "multiply":
            known[node] = parts[0] | parts[1]
        elif node.op == "divide":
            known[node] = parts[0] | {1 / factor for factor in parts[1]}
        else:
            known[node] = parts[0] if len(set(parts)) == 1 else frozenset.intersection(*parts) | {node}
    return known[slope]
