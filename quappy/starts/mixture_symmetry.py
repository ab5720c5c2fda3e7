"""Which components of a mixture can swap places and leave the posterior as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from quappy.arrays import Array
from quappy.density.objective import Objective
from quappy.distributions.mixtures import find_mixture
from quappy.graph.node import AFFINE, Node
from quappy.language.leaves import Element, Product, parameters_in
from quappy.language.spec import Density, Nodes, flatten
from quappy.model.model import Model
from quappy.transforms.constraints import NO_ELEMENTS
from quappy.transforms.ordered import Ordered

_TRIALS = 3  # Points in general position at which a swap must change nothing.


@dataclass(frozen=True)
class Exchangeable:
    """Components that can take one another's places."""

    elements: Array
    """Components x their own elements, in matching order. The first column is the one to order by."""
    reflected: Array = field(default_factory=lambda: NO_ELEMENTS)
    """With two components, the elements of the weight. A swap takes each from x to ``total - x``."""
    total: float = 1.0
    """1 for a chance, and 0 for the coefficients of its logit."""

    def permuted(self, points: Array, order: Array) -> Array:
        """Each point, with component ``order[..., k]`` in place k."""
        result = points.copy()
        result[..., self.elements] = np.take_along_axis(points[..., self.elements], order[..., None], axis=-2)
        weight = points[..., self.reflected]
        result[..., self.reflected] = np.where(order[..., :1] == 0, weight, self.total - weight)
        return result

    def ordered(self, points: Array) -> Array:
        """The mirror image of each point in which the components increase."""
        return self.permuted(points, np.argsort(points[..., self.elements[:, 0]], axis=-1))


def exchangeable(model: Model, objective: Objective, point: Array) -> list[Exchangeable]:
    """The sets of components that nothing tells apart: not their priors, an ordering, or another likelihood.

    `point` is any point with a finite density.
    """
    ordered = [each.elements for each in model.constraints.all_joint if isinstance(each, Ordered)]
    return [
        group
        for density in (*model.spec.likelihoods, *model.spec.priors)
        for group in _alike_in_form(model, density)
        if not any(np.isin(group.elements, elements).any() for elements in ordered)
        and _changes_nothing(group, model, objective, point)
    ]


def own_elements(model: Model, likelihood: Density) -> list[Array]:
    """For each component, the elements in it that are in no other."""
    used = [_elements_of(model, parameters_in(flatten(arguments))) for arguments in _components(likelihood)[1]]
    counts = np.bincount(np.concatenate(used), minlength=1)
    return [elements[counts[elements] == 1] for elements in used]


def _components(likelihood: Density) -> tuple[Nodes, list[tuple[Nodes, ...]]]:
    """The weight, and each component's arguments with the main one first."""
    found = find_mixture(likelihood.family)
    assert found is not None
    family, place = found
    arguments = likelihood.arguments[place]
    return arguments[0], [(arguments[at][each.main], *arguments[at]) for each, at in family.parts]


def _elements_of(model: Model, leaves: Sequence[Element | Product]) -> Array:
    parts = [_select(model, leaf) for leaf in leaves]
    return np.unique(np.concatenate([NO_ELEMENTS, *parts]))


def _select(model: Model, leaf: Element | Product) -> Array:
    parameter = model.layout[leaf.name]
    return np.ravel(parameter.select(leaf.keys) if isinstance(leaf, Element) else parameter.elements)


def _alike_in_form(model: Model, likelihood: Density) -> Iterator[Exchangeable]:
    if (found := find_mixture(likelihood.family)) is None:
        return
    families = [family for family, _ in found[0].parts]
    weight, components = _components(likelihood)
    if isinstance(weight, tuple):
        components = [(*arguments, log_weight) for arguments, log_weight in zip(components, weight, strict=True)]
    for family in dict.fromkeys(families):
        first, *others = (flatten(each) for each, own in zip(components, families, strict=True) if own is family)
        matches = [match for other in others if (match := _counterparts(model, first, other))]
        matches = [match for match in matches if match.keys() == matches[0].keys()]
        if not matches:
            continue
        elements = np.array([list(matches[0]), *([match[key] for key in matches[0]] for match in matches)])
        if len(np.unique(elements)) < elements.size:
            continue
        if isinstance(weight, tuple) or not weight.degree:
            yield Exchangeable(elements)
        else:
            yield Exchangeable(elements, _elements_of(model, parameters_in([weight])), float(weight.degree == AFFINE))


def _counterparts(model: Model, first: Sequence[Node], second: Sequence[Node]) -> dict[int, int]:
    """From the elements of one component to those in the same places of another. Empty if their forms differ."""
    priors = {name: prior for prior in model.spec.priors for name in prior.names}
    counterparts: dict[int, int] = {}
    pending = list(zip(first, second, strict=False))[::-1]
    seen = set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.op != b.op or len(a.args) != len(b.args):
            return {}
        pending += list(zip(a.args, b.args, strict=True))[::-1]
        if isinstance(a.value, Element | Product) and isinstance(b.value, Element | Product):
            own, other = _select(model, a.value), _select(model, b.value)
            if len(own) != len(other):
                return {}
            counterparts |= zip(own.tolist(), other.tolist(), strict=True)
            # Each component's effects may have a population of their own, which comes last.
            parents = (priors[node.value.name].argument_nodes for node in pair)
            pending[:0] = [(c, d) for c, d in zip(*parents, strict=False) if c.degree and d.degree]
    return counterparts


def _changes_nothing(group: Exchangeable, model: Model, objective: Objective, point: Array) -> bool:
    """A swap of two components and a rotation of all generate every permutation."""
    constraints, count = model.constraints, len(group.elements)
    u = constraints.unconstrain(point)
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (_TRIALS, len(u)))
    points = constraints.constrain(u + noise * np.maximum(np.abs(u), 0.1).clip(max=3))
    before = objective.log_density(points)
    for order in (np.r_[1, 0, 2:count], np.roll(np.arange(count), 1)):
        after = group.permuted(points, np.tile(order, (_TRIALS, 1)))
        is_same = np.isclose(objective.log_density(after), before, rtol=1e-12, atol=1e-9)
        if not (
            np.isfinite(before).any()
            and is_same.all()
            and (constraints.contains(after) >= constraints.contains(points)).all()
        ):
            return False
    return True
