"""How the likelihood of each label's effect depends on the other elements, as `PartialCentring` needs it."""

from collections.abc import Collection, Iterator

import numpy as np

from quappy.arrays import Array
from quappy.density.row_functions import RowFunctions
from quappy.distributions.continuous import NORMAL
from quappy.graph.derivative import gradients
from quappy.graph.functions import rewrite
from quappy.graph.node import ZERO, Node, add, variable, walk
from quappy.inference.mcmc.label_sums import LabelSums
from quappy.language.leaves import Element, parameters_in
from quappy.language.spec import Density
from quappy.model.groups import spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior

_FEW_ROWS = 5  # For each label. With more, they keep the noise away from 0.
_FEW_PARTNERS = 3  # Coarser labels that a label meets. With more, their mean hardly varies from label to label.


def exact_site(model: Model, prior: Prior) -> LabelSums | None:
    """p and h, for effects with few rows each that enter only the means of normal likelihoods, and those linearly.

    A row y ~ normal(c u + rest, sigma) adds c²/sigma² to p, and c (y - rest)/sigma² to h. Where a label has a row or
    two, sigma can be near 0 and pin its effect. This takes that funnel out too.
    """
    name = prior.density.names[0]
    labels = prior.elements.shape[1]
    users = [each for each in model.spec.likelihoods if any(leaf.name == name for leaf in parameters_in(each.nodes))]
    if (
        prior.density.family is not NORMAL
        or labels != model.layout[name].size
        or any(name in each.parents for each in model.spec.priors)
        or not any(map(spread_parameters, users))
        or max(map(model.rows_of, users)) > _FEW_ROWS * labels
    ):
        return None
    shares, codes = [], []
    for likelihood in users:
        found = _shares_of(likelihood, name)
        if found is None or (elements := _elements_on_rows(model, likelihood, found[0])) is None:
            return None
        codes.append(elements - model.layout[name].start)
        shares.append(_on_rows(model, likelihood, found[1]))
    return LabelSums(shares, codes, labels)


def _shares_of(likelihood: Density, name: str) -> tuple[Element, list[Node]] | None:
    """The one way in which a normal likelihood reads the vector, and a row's shares of p and h."""
    leaf, *others = (leaf for leaf in parameters_in(likelihood.nodes) if leaf.name == name)
    if likelihood.family is not NORMAL or others or not isinstance(leaf, Element):
        return None
    outcome, mean, sigma = likelihood.nodes
    effect, residual = variable(leaf), outcome - mean
    slope = -gradients([residual])[0].get(effect, ZERO)
    if leaf in parameters_in([slope, sigma]):
        return None
    (rest,) = rewrite([residual], lambda node: ZERO if node is effect else node)
    return leaf, [(slope / sigma) ** 2, slope * rest / sigma**2]


def offsets(model: Model, prior: Prior, coarser: Collection[str], finer: Collection[str]) -> LabelSums | None:
    """For intercepts that are nested in `coarser` ones: the mean over each label's rows of what is added to them.

    The data fixes only the sum, so they must follow. Terms with the `finer` effects, which follow these, are left out.
    """
    places = np.full(model.layout.size, -1)
    places[prior.elements.ravel()] = np.arange(prior.elements.size)
    functions, codes = [], []
    for likelihood in model.spec.likelihoods:
        for leaf, rest in _sums_with(likelihood, prior.density.names, finer):
            elements = _elements_on_rows(model, likelihood, leaf)
            if elements is None or places[elements].min() < 0:
                continue
            partners = [leaf for leaf in parameters_in([rest]) if isinstance(leaf, Element) and leaf.name in coarser]
            if any(_is_nested(elements, _elements_on_rows(model, likelihood, each)) for each in partners):
                functions.append(_on_rows(model, likelihood, [rest]))
                codes.append(places[elements])
    return LabelSums(functions, codes, prior.elements.size, are_means=True) if functions else None


def _sums_with(likelihood: Density, names: Collection[str], finer: Collection[str]) -> Iterator[tuple[Element, Node]]:
    """Each effect that is a term of a sum, alone or times its scale, and the other terms that have parameters."""
    for node in walk(likelihood.argument_nodes):
        terms = [(term, parameters_in([term])) for term in node.args if term.degree] if node.op == "add" else []
        rest = [term for term, used in terms if not any(leaf.name in (*names, *finer) for leaf in used)]
        for term, _ in terms if rest else ():
            factors = term.args if term.op == "multiply" and all(arg.degree for arg in term.args) else [term]
            for factor in factors:
                if isinstance(factor.value, Element) and factor.value.name in names:
                    yield factor.value, add(*rest)


def _is_nested(elements: Array, partners: Array | None) -> bool:
    if partners is None:
        return False
    pairs = elements * (partners.max() + 1) + partners
    return len(np.unique(pairs)) <= _FEW_PARTNERS * len(np.unique(elements))


def _elements_on_rows(model: Model, likelihood: Density, leaf: Element) -> Array | None:
    """None if it is the same element on all rows."""
    reader = model.reader_of(likelihood)
    if reader.position(leaf) is not None:
        return None
    gather = reader.gather(leaf)
    return gather.elements[gather.codes]


def _on_rows(model: Model, likelihood: Density, nodes: list[Node]) -> RowFunctions:
    return RowFunctions(nodes, model.reader_of(likelihood), model.rows_of(likelihood), model.constraints)
