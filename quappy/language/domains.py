"""Which arguments are kept inside their domains by the parameters' own bounds, and which need watching."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from quappy.distributions.family import Domain
from quappy.distributions.observed import LEFT, RIGHT, UNTIL
from quappy.errors import Span
from quappy.graph.node import AFFINE, ONE, Node, lift, walk
from quappy.language.leaves import Column, Element, columns_in
from quappy.language.spec import Density, Spec, flatten
from quappy.ode.solution import is_state

# What is known of a node's sign, whatever values the parameters take.
_UNKNOWN, _SET_BY_DATA, _POSITIVE = range(3)
_PROBABILITIES = ("expit", "ndtr", "inv_cloglog")


def direct_uses(densities: Sequence[Density]) -> Iterator[tuple[Element, Domain, Span]]:
    for density in densities:
        for argument, value, span in zip(
            density.family.arguments, density.arguments, density.argument_spans, strict=True
        ):
            for node in flatten([value]) if argument.domain.is_bounded else ():
                # gamma(shape, scale=s) has the rate 1/s.
                is_inverted = argument.reciprocal and node.op == "divide" and node.args[0] is ONE
                leaf = (node.args[1] if is_inverted else node).value
                if isinstance(leaf, Element):
                    yield leaf, argument.domain, span


def positive_parameters(priors: Sequence[Density], uses: Sequence[tuple[Element, Domain, Span]]) -> set[str]:
    signed = {name for prior in priors for name in prior.names if not _is_positive(prior)}
    used = {
        leaf.name for leaf, domain, _ in uses if domain.lower >= 0 and all(isinstance(key, Column) for key in leaf.keys)
    }
    return {name for prior in priors for name in prior.names if name not in signed} | used


def _is_positive(prior: Density) -> bool:
    if prior.family.limits is None:
        return prior.family.support.lower >= 0
    lower = lift(prior.family.limits(*prior.arguments)[0])
    return lower.op == "constant" and bool(lower.value >= 0)


def is_positive(node: Node, positive: Collection[str]) -> bool:
    return _signs(node, positive)[node] == _POSITIVE


def with_risks(density: Density, positive: Collection[str], ordered: Collection[str] = ()) -> Density:
    walls = set()
    risks = set()
    for position, (argument, value) in enumerate(zip(density.family.arguments, density.arguments, strict=True)):
        domain, nodes = argument.domain, flatten([value])
        if argument.shape == "cutpoints" and any(not _is_kept_in_order(node, ordered) for node in nodes):
            risks.add(position)
        for node in nodes:
            if not node.degree or isinstance(node.value, Element) or (node.degree == AFFINE and not domain.is_bounded):
                continue
            signs = _signs(node, positive)
            if any(is_state(part) or (_is_partial(part) and signs[part.args[0]] == _UNKNOWN) for part in signs):
                risks.add(position)
            if domain.is_bounded and node.op not in _PROBABILITIES:
                sign = signs[node] if domain.upper == float("inf") else _UNKNOWN
                if sign != _POSITIVE:
                    walls.add(position)
                if sign == _UNKNOWN:
                    risks.add(position)
    return replace(density, walls=tuple(sorted(walls)), risks=tuple(sorted(risks))) if walls or risks else density


def _is_kept_in_order(node: Node, ordered: Collection[str]) -> bool:
    leaf = node.value
    return isinstance(leaf, Element) and (leaf.name in ordered or Column not in map(type, leaf.keys))


def _is_partial(node: Node) -> bool:
    if node.op == "power":
        return not (node.args[1].op == "constant" and node.args[1].value.is_integer())
    return bool(node.degree) and node.op in ("log", "log1p", "sqrt", "atanh")


def _signs(root: Node, positive: Collection[str]) -> dict[Node, int]:
    signs: dict[Node, int] = {}
    for node in walk([root]):
        of_args = [signs[arg] for arg in node.args]
        if node.op == "constant":
            sign = _POSITIVE if node.value > 0 else _SET_BY_DATA
        elif node.op in ("exp", "abs", "cosh", *_PROBABILITIES) or (
            isinstance(node.value, Element) and node.value.name in positive
        ):
            sign = _POSITIVE
        elif not node.degree:
            sign = _SET_BY_DATA
        elif node.op in ("multiply", "divide"):
            sign = _POSITIVE if node.args[0] is node.args[1] else min(of_args)
        elif node.op in ("power", "sqrt", "log1p"):
            sign = of_args[0]
        elif node.op in ("add", "where"):
            values = of_args[1:] if node.op == "where" else of_args
            sign = _POSITIVE if min(values) == _POSITIVE else _UNKNOWN
        else:
            sign = _UNKNOWN
        signs[node] = sign
    return signs


def with_domains(spec: Spec) -> Spec:
    """The specification, with the bounds that uses imply, and the arguments that need watching."""
    uses = (*spec.uses, *direct_uses([*spec.likelihoods, *spec.priors]))
    positive = positive_parameters(spec.priors, uses)
    ordered = {name for name, shape in spec.shapes.items() if shape.is_whole} & {c[0].name for c in spec.orderings}
    return replace(
        spec,
        uses=uses,
        likelihoods=tuple(with_risks(likelihood, positive, ordered) for likelihood in spec.likelihoods),
        priors=tuple(with_risks(prior, positive) for prior in spec.priors),
    )


def unbounded_columns(densities: Sequence[Density]) -> set[str]:
    """The columns that may be infinite, since only a limit or the end of an interval reads them."""
    if not any(argument.domain.infinite for density in densities for argument in density.family.arguments):
        return set()
    limits: list[Node] = []
    others: list[Node] = []
    for density in densities:
        (limits if UNTIL in density.family.arguments else others).extend(flatten([density.outcome]))
        for argument, value in zip(density.family.arguments, density.arguments, strict=True):
            # A condition can compare an infinity, as in right = high == Inf.
            if argument not in (RIGHT, LEFT):
                (limits if argument.domain.infinite else others).extend(flatten([value]))
    return set(columns_in(limits)).difference(columns_in(others))
