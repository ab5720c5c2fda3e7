"""Recognise group effects: the vectors for which a joint mode means nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from quappy.distributions.continuous import NORMAL
from quappy.errors import ModelError, suggest
from quappy.graph.derivative import gradients
from quappy.graph.functions import rewrite
from quappy.graph.node import NONLINEAR, ZERO, Node, leaves, variable, walk
from quappy.language.domains import is_positive, positive_parameters
from quappy.language.leaves import Column, Element, Product, parameters_in
from quappy.language.spec import Density, Spec, flatten

_ARITHMETIC = ("add", "negative", "multiply", "divide", "where")


@dataclass(frozen=True)
class Groups:
    effects: tuple[str, ...]
    scales: tuple[str, ...]
    """The parameters that set the effects' spread."""
    centred: tuple[str, ...]


def find_groups(spec: Spec, integrate: Sequence[str] | None) -> Groups | None:
    vectors = [name for name, shape in spec.shapes.items() if shape.axes and not shape.labels]
    if not vectors and not integrate:
        return None
    centred: dict[str, list[str]] = {}
    for prior in spec.priors:
        if prior.parents and (scales := spread_parameters(prior)):
            centred |= {name: [*centred.get(name, ()), *scales] for name in prior.names if name in vectors}
    found = _non_centred(spec, [name for name in vectors if name not in centred]) | centred
    if integrate is not None:
        names = [integrate] if isinstance(integrate, str) else list(integrate)
        for name in names:
            if name not in vectors:
                remedy = suggest(str(name), vectors, "List the names of indexed parameters, without their index.")
                raise ModelError(
                    f"integrate names {name!r}, which is not a vector parameter of the model.", remedy=remedy
                )
        found = {name: found.get(name, []) for name in names}
    if not found:
        return None
    scales = sorted({scale for own in found.values() for scale in own} - found.keys())
    return Groups(
        tuple(name for name in vectors if name in found),
        tuple(scales),
        tuple(name for name in found if name in centred),
    )


def pooled_scalars(spec: Spec) -> Groups | None:
    """Scalars whose prior's scale is a parameter. They need integrating only if the joint mode collapses it."""
    scales = {name: own for prior in spec.priors if (own := spread_parameters(prior)) for name in prior.names}
    outer = sorted({scale for own in scales.values() for scale in own})
    effects = tuple(name for name in scales if name not in outer)
    return Groups(effects, tuple(outer), effects) if effects else None


def spread_parameters(density: Density) -> list[str]:
    nodes = flatten(density.arguments[position] for position in density.family.spread)
    return [leaf.name for leaf in parameters_in(nodes)]


def _non_centred(spec: Spec, vectors: Collection[str]) -> dict[str, list[str]]:
    """Vectors with a fixed, zero-mean normal prior, every use of which is scaled by one positive expression."""
    standard = {name for name in vectors if all(_is_standard(prior) for prior in spec.priors if name in prior.names)}
    if not standard:
        return {}
    arguments = [
        node for density in (*spec.likelihoods, *spec.priors) for node in density.argument_nodes if node.degree
    ]
    if not any(node.op in ("multiply", "divide") and node.degree == NONLINEAR for node in walk(arguments)):
        return {}
    multipliers: dict[str, set[frozenset[Node]]] = {}
    for gradient in gradients(_predictors(arguments, standard)):
        for leaf, slope in gradient.items():
            if isinstance(leaf.value, Element | Product) and leaf.value.name in standard:
                multipliers.setdefault(leaf.value.name, set()).add(_parameter_factors(slope))
    positive = positive_parameters(spec.priors, spec.uses)
    found = {}
    for name, options in multipliers.items():
        factors = options.pop()
        if options or not factors or not all(is_positive(factor, positive) for factor in factors):
            continue
        parts = leaves(factors)
        is_shared = not any(isinstance(part, Product) or getattr(part, "name", None) == name for part in parts)
        if is_shared and not any(isinstance(part, Column) and spec.scope.kinds[part.name] == "rows" for part in parts):
            found[name] = [part.name for part in parts if isinstance(part, Element)]
    return found


def _predictors(arguments: Sequence[Node], names: Collection[str]) -> list[Node]:
    """The arguments, cut apart at each link or other function that one of `names` passes through."""
    inner: list[Node] = []

    def cut(node: Node) -> Node:
        if node.args and node.op not in _ARITHMETIC and any(leaf.name in names for leaf in parameters_in([node])):
            inner.extend(node.args)
            return variable(node)
        return node

    return [*rewrite(arguments, cut), *inner]


def _is_standard(prior: Density) -> bool:
    return prior.family is NORMAL and prior.arguments[0] is ZERO and not prior.parents


def _parameter_factors(slope: Node) -> frozenset[Node]:
    """The factors of a slope that involve parameters. A sum shares its terms' factors if they agree."""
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
            known[node] = parts[0] if len(set(parts)) == 1 else frozenset([node])
    return known[slope]
